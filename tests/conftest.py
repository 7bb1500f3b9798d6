import gc
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright
from studies import TEXT, study

import rfcube
from rfcube import RfcubeError
from rfcube.run.cluster import local_client
from rfcube.study.marginal_samplers import SyntheticSampler

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# Hub mirrors ask for a longer wait than the HTTP client can pass to the system.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > 10**6:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(10**6)
SLOW = {
    "test_faults",
    "test_benchmarks",
    "test_report",
    "test_explorer",
    "test_explorer_pages",
    "test_clusters",
    "test_docs",
}


def pytest_collection_modifyitems(items):
    """The slow files go first, so that the workers finish together."""
    items.sort(key=lambda item: item.path.stem not in SLOW)


def pytest_collection_finish():
    """Every library is loaded by now, and the collector need not walk through them again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _cache_of_the_tests(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RFCUBE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("RFCUBE_TEST_DATA")
    if not folder:
        pytest.skip("RFCUBE_TEST_DATA does not name the folder of real corpora")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def wikitext_file(real_data):
    return real_data / "wikitext-2" / "wiki.train.tokens"


@pytest.fixture(scope="session")
def wikitext(wikitext_file):
    return rfcube.read_corpus([wikitext_file])


@pytest.fixture(scope="session")
def client():
    """A real cluster inside this process, so that tests can watch and break its workers."""
    with local_client(2, processes=False) as client:
        yield client


@pytest.fixture
def fill(client, tmp_path):
    """Fills one store from sweeps, each a change to a small default."""

    def fill(*sweeps, store="cube.zarr", **settings):
        return rfcube.fill(study(*sweeps, **settings), tmp_path / store, client, progress=False)

    return fill


@pytest.fixture(scope="session")
def grown_store(client, tmp_path_factory):
    """A ragged cube, grown so that its stored axes are out of order. It is only to be read."""
    path = tmp_path_factory.mktemp("ragged") / "cube.zarr"
    scaled = {"d": [100, 400], "n": {"phi": 0.1}, "N": {"gamma": [0.1, 0.5], "beta": [0.5, 1]}}
    rfcube.fill(study(scaled), path, client)
    flat = {"dataset": "flat", "alpha": 0.5, "N": [3, 7], "seed": 5}
    rfcube.fill(study(flat, datasets={"flat": {"rows": "zipf"}}), path, client)
    return path


@pytest.fixture
def text_file(tmp_path):
    rng = np.random.default_rng(0)
    lines = (" ".join(f"w{k}" for k in rng.zipf(1.5, rng.integers(12)) % 90) for _ in range(600))
    path = tmp_path / "text.txt"
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture
def bucket(monkeypatch):
    s3fs = pytest.importorskip("s3fs")
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
    }
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    (files := s3fs.S3FileSystem(use_listings_cache=False)).mkdir("cubes")
    yield files
    files.rm("cubes", recursive=True)  # moto's servers share their buckets
    server.stop()


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(params=["one seed", "one width", "corpus", "half missing"])
def thin(request, fill, text_file):
    """A cube with little to show, and the name of its case."""
    case = request.param
    if case == "half missing":
        with pytest.MonkeyPatch.context() as patch:
            draw = SyntheticSampler.draw
            patch.setattr(SyntheticSampler, "draw", lambda *at: (at[2] % 2 and 1 / 0) or draw(*at))
            with pytest.raises(RfcubeError, match="2 of the fibres failed"):
                fill(seeds=4)
        cube = fill(seeds=[0, 2])
    else:
        sweep = {"one seed": {"seeds": 1}, "one width": {"N": 8}, "corpus": TEXT}[case]
        cube = fill(sweep, datasets={"text": {"files": str(text_file)}})
    return cube, case
