"""The CuPy branch: on a GPU where there is one, and always on a strict stand-in."""

import runpy
import sys
from pathlib import Path

import dask.array  # noqa: F401 (before the stand-in, which it would take for CuPy)
import pytest
import strict_cupy
import xarray as xr
from numpy.testing import assert_allclose
from oracles import thin_regret

import rfcube
from rfcube.measures.built_in import BUILT_IN_MEASURES
from rfcube.model import fast, principal, targets
from rfcube.model.fast import measured_curve
from rfcube.model.gpu import Gpu, gpu_problem, select_device
from rfcube.run import hosts, schedule

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture(params=["stand-in", "hardware"])
def gpu(request, monkeypatch):
    if request.param == "stand-in":
        for name, module in strict_cupy.modules().items():
            monkeypatch.setitem(sys.modules, name, module)
    gpu_problem.cache_clear()
    if request.param == "hardware" and gpu_problem():
        pytest.skip("no GPU")
    monkeypatch.setattr(Gpu, "tile", lambda self, width: 64)
    yield request.param
    gpu_problem.cache_clear()


def test_auto_takes_a_gpu_that_works(gpu):
    assert (select_device("auto").name, select_device("cpu").name) == ("gpu", "cpu")


@pytest.mark.parametrize("distribution", ["gaussian", "rademacher", "uniform"])
@pytest.mark.parametrize(("d", "alpha"), [(12, 1.0), (300, 1.0), (300, 4.0)])
def test_regret_matches_the_cpu(gpu, distribution, d, alpha):
    arguments = rfcube.sample(d, 10**15, alpha), range(d + 1), 3, distribution
    expected = rfcube.regret_curve(*arguments, device="cpu")
    assert_allclose(rfcube.regret_curve(*arguments, device="gpu"), expected, rtol=1e-7)


@pytest.mark.parametrize("N", [150, 300])
@pytest.mark.parametrize("dependent", [False, True])
def test_a_given_embedding_matches_the_cpu(gpu, N, dependent):
    counts, omega = rfcube.sample(300, 10**6, 1.0), rfcube.embedding(300, N)
    if dependent:
        omega[:, 100] = omega[:, 5]
    curves = [rfcube.regret_curve(counts, range(N), 0, omega, on) for on in ("gpu", "cpu")]
    assert_allclose(*curves, rtol=1e-7)
    assert_allclose(
        *(rfcube.fit(counts, N, 0, omega, on).theta for on in ("gpu", "cpu")), atol=1e-7
    )


@pytest.mark.parametrize("tf32", [False, True])
def test_single_precision_matches_the_cpu_and_is_never_tf32(gpu, tf32, monkeypatch):
    if tf32 and gpu == "hardware":
        pytest.skip("TF32 is set as CuPy is imported")
    if tf32:
        monkeypatch.setattr(strict_cupy.DeviceArray, "__matmul__", strict_cupy.tf32_matmul)
    monkeypatch.setattr("rfcube.model.regret.passes_curve", None)  # it fits on the card
    counts, checked = rfcube.sample(5000, 10**9, 1.0), []
    monkeypatch.setattr(
        fast, "measured_curve", lambda *args: checked.append(measured_curve(*args)) or checked[0]
    )
    found = rfcube.regret_curve(counts, range(513), device="gpu")
    assert len(checked) == (not tf32)
    expected = thin_regret(counts, rfcube.embedding(5000, 512))
    assert_allclose(found, expected, rtol=1e-7)


def test_a_study_fills_the_same_cube(gpu, tmp_path):
    sweep = {"dataset": "zipf", "alpha": [1, 3], "d": 200, "n": 1e9, "N": [5, 150], "seeds": 2}
    cubes = [rfcube.fill({"sweep": sweep}, tmp_path / on, device=on) for on in ("gpu", "cpu")]
    xr.testing.assert_allclose(cubes[0].regret, cubes[1].regret, rtol=1e-8, atol=0)


def test_the_gpu_benchmark_runs(gpu, monkeypatch, capsys):
    monkeypatch.syspath_prepend(BENCHMARKS)
    runpy.run_path(BENCHMARKS / "gpu.py")["main"](shrink=64)
    assert capsys.readouterr().out.count("agrees with the CPU") == 6 + 8


@pytest.mark.parametrize("truncated", [False, True])
def test_every_measure_matches_the_cpu(gpu, tmp_path, monkeypatch, truncated):
    monkeypatch.setattr(principal, "is_small", lambda *sizes: not truncated)
    sweep = {
        "dataset": "zipf",
        "alpha": 1,
        "d": 600,
        "n": 600,
        "N": [5, 130] + [590] * (not truncated),
    }
    study = {"sweep": sweep, "measures": list(BUILT_IN_MEASURES), "k": [1, 4], "steps": 10}
    study |= {"ridge": 1e-3, "rate": 0.01, "batch": 8}
    cubes = [rfcube.fill(study, tmp_path / on, device=on) for on in ("gpu", "cpu")]
    assert [cube.on_gpu.item() for cube in map(xr.Dataset.load, cubes)] == [1, 0]
    xr.testing.assert_allclose(*(cube.drop_vars("on_gpu") for cube in cubes), rtol=1e-6, atol=1e-14)


def test_a_fibre_too_large_for_the_card_runs_on_the_cpu(gpu, tmp_path, monkeypatch):
    card = hosts.Card(None, "card", 160 * 2**20, 1e14)
    monkeypatch.setattr(Gpu, "chunk", 2**17)
    monkeypatch.setattr(Gpu, "least_block", 512)
    monkeypatch.setattr(hosts, "_card", lambda device: card)
    monkeypatch.setattr(schedule.Schedule, "needs_processes", False)
    monkeypatch.setattr(schedule.Schedule, "_is_large", lambda self, job: True)
    study = {"sweep": {"dataset": "zipf", "alpha": 1, "d": [1000, 15_000], "n": 1e9, "N": 900}}
    assert rfcube.fill(study, tmp_path / "auto").on_gpu.values.ravel().tolist() == [1, 0]
    cubes = [rfcube.fill(study, tmp_path / on, device=on) for on in ("gpu", "auto")]
    assert cubes[0].on_gpu.all()  # in passes
    xr.testing.assert_allclose(cubes[0].regret, cubes[1].regret, rtol=1e-7, atol=0)
    with pytest.raises(rfcube.RfcubeError, match="largest N that fits"):
        rfcube.plan(
            {"sweep": study["sweep"] | {"d": 15_000, "N": 4000}}, tmp_path / "x", device="gpu"
        )


def test_a_corpus_goes_to_the_card_once_for_all_seeds(gpu, text_file, tmp_path, monkeypatch):
    sent, block = [], targets.TargetBlock
    monkeypatch.setattr("rfcube.model.regret.is_tiny", lambda *args: False)
    monkeypatch.setattr(
        targets, "TargetBlock", lambda words, *rest: sent.extend(words) or block(words, *rest)
    )
    sweep = {"dataset": "text", "d": 60, "n": "all", "N": 20, "seeds": 6}
    study = {"sweep": sweep, "datasets": {"text": {"files": text_file}}}
    rfcube.fill(study, tmp_path / "cube", device="gpu")
    assert sorted(sent) == list(range(60))


@pytest.mark.parametrize("tf32", [False, True])
def test_a_card_takes_the_blocks_of_a_shared_fit(gpu, client, tmp_path, monkeypatch, tf32):
    if gpu == "hardware":
        pytest.skip("the card is watched through the stand-in")
    types, product = set(), strict_cupy.tf32_matmul if tf32 else strict_cupy.DeviceArray.__matmul__

    def watched(left, right):
        types.update([left.dtype.name] * (left.shape != (512, 512)))  # which is the test for TF32
        return product(left, right)

    monkeypatch.setattr(strict_cupy.DeviceArray, "__matmul__", watched)
    monkeypatch.setattr(hosts, "_usable", lambda memory, processes: 30e6 * processes)
    sweep = {"dataset": "zipf", "alpha": 1, "d": 20_000, "n": 1e9, "N": 256}
    assert "workers share" in str(rfcube.plan({"sweep": sweep}, tmp_path / "cube", client))
    cube = rfcube.fill({"sweep": sweep}, tmp_path / "cube", client, progress=False)
    assert cube.on_gpu.all()
    assert ("float32" in types) != tf32
    expected = rfcube.regret_curve(rfcube.sample(20_000, 1e9, 1), 256, device="cpu")
    assert_allclose(cube.regret.squeeze(), expected, rtol=1e-7)
