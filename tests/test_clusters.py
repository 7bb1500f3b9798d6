"""A user's own cluster, and a store in S3."""

import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest
import xarray as xr
from distributed import Client, LocalCluster
from studies import TEXT, study

import rfcube
from rfcube import RfcubeError
from rfcube.cli import main
from rfcube.run import dispatch
from rfcube.store import lease
from rfcube.store.facts import facts_of
from rfcube.store.writer import writing

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
POISON = """
import os
from rfcube.study.marginal_samplers import SyntheticSampler
def poisoned(self, point, seed, depth=0, draw=SyntheticSampler.draw):
    if seed == 5:  # a traceback too deep to pickle
        if depth == 5000:
            raise RecursionError
        return poisoned(self, point, seed, depth + 1)
    return os._exit(1) if seed == 3 else draw(self, point, seed)
SyntheticSampler.draw = poisoned
"""


@pytest.fixture
def scheduler(tmp_path):
    options = {"scheduler_kwargs": {"allowed_failures": 1}, "protocol": "tcp://", **LOOPBACK}
    with (
        LocalCluster(n_workers=0, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def worker(client, folder, *options, env=None):
    """A worker process in a folder of its own, with no cache and no corpus."""
    folder.mkdir(exist_ok=True)
    loopback = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"
    command = [sys.executable, "-m", "dask", "worker", client.scheduler.address, "--nthreads", "1"]
    process = subprocess.Popen(
        [*command, *loopback, *options],
        cwd=folder,
        env=os.environ | (env or {}),
        stderr=subprocess.DEVNULL,
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def test_workers_join_late_and_leave_and_never_see_the_files(
    scheduler, fill, text_file, tmp_path, monkeypatch
):
    sweeps, datasets = (
        [{**TEXT, "n": [500, "all"]}, {"d": 2000, "n": 1e7, "N": 500}],
        {"text": {"files": text_file}},
    )
    expected = fill(*sweeps, datasets=datasets, seeds=30)
    shipped, same, collect, outcomes = (
        [],
        dispatch.Dispatcher._ship,
        dispatch.Dispatcher._collect,
        [],
    )

    def sampler(self, key):
        text_file.unlink(missing_ok=True)
        shipped.append(same(self, key))
        return shipped[-1]

    monkeypatch.setattr(dispatch.Dispatcher, "_ship", sampler)
    monkeypatch.setattr(
        dispatch.Dispatcher, "_collect", lambda *a: outcomes.append(1) or collect(*a)
    )
    arguments = study(*sweeps, datasets=datasets, seeds=30), tmp_path / "remote", scheduler
    filling = threading.Thread(target=rfcube.fill, args=arguments, daemon=True)
    filling.start()
    with worker(scheduler, tmp_path / "first", "--no-nanny"):
        while not outcomes and filling.is_alive():
            time.sleep(0.02)
    assert filling.is_alive()
    with worker(scheduler, tmp_path / "second", "--no-nanny"):
        filling.join(90)
    xr.testing.assert_allclose(rfcube.open_cube(tmp_path / "remote"), expected, rtol=1e-9)
    assert len({x.key for x in shipped}) == 1


@pytest.mark.parametrize(
    ("package", "message"),
    [("raise ImportError", "has no rfcube"), ("__version__ = '0.0'", "has rfcube 0.0")],
)
def test_a_worker_with_another_rfcube_is_refused_at_the_start(
    scheduler, tmp_path, package, message
):
    (tmp_path / "rfcube.py").write_text(package)
    with (
        worker(scheduler, tmp_path, "--no-nanny"),
        pytest.raises(RfcubeError, match=f"worker .* {message}"),
    ):
        rfcube.fill(study(), tmp_path / "cube", scheduler)
    assert not (tmp_path / "cube").exists()


def test_a_fibre_that_keeps_killing_workers_is_recorded(scheduler, tmp_path, capsys):
    (tmp_path / "poison.py").write_text(POISON)
    (tmp_path / "s.toml").write_text(
        'seeds = 6\nsweep = {dataset = "zipf", alpha = 1, d = 60, n = 500, N = 8}'
    )
    scheduler.write_scheduler_file(file := str(tmp_path / "scheduler.json"))
    with worker(scheduler, tmp_path, "--preload", "poison.py"):
        assert main(["run", str(tmp_path / "s.toml"), "--scheduler", file]) == 1
    assert main(["info", str(tmp_path / "s.zarr")]) == 0
    printed = capsys.readouterr().out
    assert "seed 3, measure regret: its worker died" in printed
    assert "seed 5, measure regret: RecursionError" in printed
    assert facts_of(tmp_path / "s.zarr")["cells"] == {"pending": 0, "done": 4, "failed": 2}
    assert rfcube.fill(tmp_path / "s.toml").regret.notnull().all()


def test_many_fibres_make_few_tasks_at_a_time(fill, monkeypatch):
    running, submit = [], dispatch.Dispatcher._submit
    monkeypatch.setattr(
        dispatch.Dispatcher,
        "_submit",
        lambda s, *a: running.append(len(s._running)) or submit(s, *a),
    )
    fill({"d": 12, "n": 30, "N": 2}, seeds=600)
    assert max(running) < 6 < len(running) < 30


def test_a_cube_in_s3(bucket, client, fill, monkeypatch):
    url = "s3://cubes/a cube.zarr"
    rfcube.fill(study(), url, client)
    with pytest.raises(RfcubeError, match="lost its lease"), writing(url, {}):  # noqa: PT012
        with pytest.raises(RfcubeError, match=f"on {socket.gethostname()} is writing"):
            rfcube.fill(study(seeds=3), url, client)
        bucket.pipe(f"{url}/regret/c.0.0.0.0.0.0", b"")
        with pytest.raises(RfcubeError, match=r"regret/c\.0.* is damaged"):
            rfcube.open_cube(url).regret_status.load()
        with monkeypatch.context() as patch:  # as if its holder had died
            patch.setattr(lease, "_held_here", set())
            more = {"N": [4, 9, 16], "measures": "learned_regret"}
            cube = rfcube.fill(study(more, seeds=3), url, client)
    xr.testing.assert_allclose(cube, fill(more, seeds=3))
    assert len(cube.rf.sel(seed=2).rf.table()) == 3
    bucket.pipe("cubes/notes/mine.txt", b"mine")
    with pytest.raises(RfcubeError, match="not an rfcube cube"):
        rfcube.fill(study(), "s3://cubes/notes", client)
    assert bucket.find("cubes/notes") == ["cubes/notes/mine.txt"]
    with pytest.raises(RfcubeError, match=r"cannot write to s3://none/cube.*does not exist"):
        rfcube.fill(study(), "s3://none/cube", client)


def test_missing_credentials_are_a_clear_error(bucket, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    type(bucket).clear_instance_cache()
    with pytest.raises(RfcubeError, match=r"cannot read s3://cubes/a: .*credentials"):
        rfcube.open_cube("s3://cubes/a")
