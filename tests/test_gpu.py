"""The CuPy branch: on a GPU where there is one, and always on a strict stand-in."""

import runpy
import sys
from pathlib import Path

import pytest
import strict_cupy
import xarray as xr
from numpy.testing import assert_allclose

import rfcube
from rfcube.model.device import Gpu, gpu_problem, select_device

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


def test_a_study_fills_the_same_cube(gpu, tmp_path):
    sweep = {"dataset": "zipf", "alpha": [1, 3], "d": 200, "n": 1e9, "N": [5, 150], "seeds": 2}
    cubes = [rfcube.fill({"sweep": sweep}, tmp_path / on, device=on) for on in ("gpu", "cpu")]
    xr.testing.assert_allclose(cubes[0].regret, cubes[1].regret, rtol=1e-8, atol=0)


def test_the_gpu_benchmark_runs(gpu, monkeypatch, capsys):
    monkeypatch.syspath_prepend(BENCHMARKS)
    runpy.run_path(BENCHMARKS / "gpu.py")["main"](shrink=64)
    assert capsys.readouterr().out.count("agrees with the CPU") == 5
