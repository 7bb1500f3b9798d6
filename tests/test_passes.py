"""Fits larger than memory: in passes on one machine, and in blocks on a cluster."""

import os
import platform
import subprocess
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from oracles import least_squares_regret, sound_regret, thin_regret

import rfcube
from rfcube import RfcubeError, embedding, regret_curve, sample
from rfcube.counts import Contexts
from rfcube.model import passes
from rfcube.model.device import Device
from rfcube.model.embeddings import RandomEmbedding, WithIntercept, hashing
from rfcube.model.precision import Precision
from rfcube.run import cost, hosts, schedule


@pytest.mark.parametrize("seed", range(12))
def test_any_cut_into_blocks_gives_the_dense_answer(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    d, N, alpha = int(rng.integers(700, 1100)), int(rng.integers(130, 200)), rng.uniform(0, 1.5)
    counts = sample(d, 10 ** int(rng.integers(4, 7)), alpha, rows=["sparse", "zipf"][seed % 2])
    omega = RandomEmbedding(d, seed, ["gaussian", "rademacher", "uniform"][seed % 3])
    precision = Precision(100, rng.choice([0, 1e-3])) if seed % 4 < 2 else None
    omega = WithIntercept(omega) if seed % 4 == 3 else omega
    monkeypatch.setattr(passes, "PASS_PANEL", 96)
    monkeypatch.setattr(passes, "block_bytes", lambda *args: 8 * N * rng.integers(30, 300))
    found = passes.passes_curve(Contexts.of(counts), omega, N, precision, Device(1 + seed % 2))
    expected = thin_regret(counts, omega.matrix(np.arange(d), N, Device()))
    assert_allclose(found, expected, rtol=1e-7 if precision else 1e-11)


def test_passes_stay_within_the_memory_given():
    counts = Contexts.of(sample(50_000, 10**9, 1.0, collision=0.5))
    expected = regret_curve(counts, range(513), device=Device(1))
    tracemalloc.start()
    found = regret_curve(counts, range(513), device=Device(1), memory=60e6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6 < 4 * 50_000 * 512
    assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize(("alpha", "N"), [(3.0, 600), (4.0, 150)])
def test_steep_weights_keep_the_promise_in_passes(alpha, N):
    counts = sample(1200, 10**15, alpha)
    omega, device = RandomEmbedding(1200, 0, "gaussian"), Device(1)
    found = passes.passes_curve(Contexts.of(counts), omega, N, None, device)
    assert_allclose(found, sound_regret(counts, embedding(1200, 1200))[: N + 1], rtol=2e-7)


def test_what_passes_cannot_do_is_refused():
    with pytest.raises(RfcubeError, match="lose its digits to steep weights"):
        regret_curve(sample(20_000, 10**15, 4.0), 2000, device=Device(1), memory=1.1e8)
    with pytest.raises(RfcubeError, match="even in passes"):
        regret_curve(sample(20_000, 10**9, 1.0), 4000, memory=1e8)
    twice = embedding(40_000, 128)[:, np.arange(200) % 128]
    with pytest.raises(RfcubeError, match="dependent columns"):
        regret_curve(sample(40_000, 10**9, 1.0, 1), 200, 0, twice, Device(1), memory=2e7)
    contexts, omega = Contexts.of(sample(600, 10**15, 5.5)), RandomEmbedding(600, 0, "gaussian")
    with pytest.raises(np.linalg.LinAlgError):
        passes.passes_curve(contexts, omega, 200, None, Device(1))


@pytest.mark.parametrize("name", ["Hashing", "identity"])
def test_hashing_and_the_identity_by_name(name):
    counts, widths = sample(60, 10**4, 1.0), [20, 0, 7, 20]
    for N, found in zip(widths, regret_curve(counts, widths, 3, name), strict=True):
        omega = np.eye(60)
        if name == "Hashing":
            omega = hashing(60, max(N, 1), 3).matrix(np.arange(60), N, Device())
        assert_allclose(found, least_squares_regret(counts, omega, [N]), rtol=1e-10)


SWEEP = {"dataset": "zipf", "alpha": 1, "d": 50_000, "n": 1e9, "N": [16, 512]}
STUDY = {"sweep": SWEEP, "datasets": {"zipf": {"collision": 0.5}}}


@pytest.fixture(scope="module")
def expected():
    return regret_curve(sample(50_000, 10**9, 1.0, collision=0.5), SWEEP["N"])


@pytest.fixture
def small_workers(monkeypatch):
    monkeypatch.setattr(hosts, "_usable", lambda memory, processes: 70e6 * processes)
    monkeypatch.setattr(cost, "_SHARING_SECONDS", 0)  # or so small a fit would not be shared


def test_a_study_runs_in_passes_on_one_machine(tmp_path, monkeypatch, expected):
    host = hosts.local_host(1, "cpu")._replace(memory=70e6, slot_memory=70e6)
    monkeypatch.setattr("rfcube.run.filling.local_host", lambda *args: host)
    monkeypatch.setattr(schedule.Schedule, "needs_processes", False)
    calls, curve = [], passes.passes_curve
    monkeypatch.setattr(
        "rfcube.model.regret.passes_curve", lambda *args: calls.append(1) or curve(*args)
    )
    assert "Fibres fitted in passes" in str(rfcube.plan(STUDY, tmp_path / "cube"))
    assert_allclose(rfcube.fill(STUDY, tmp_path / "cube").regret.squeeze(), expected, rtol=1e-7)
    assert calls == [1]
    with pytest.raises(RfcubeError, match=r"regret at N = 4,000 .* even in passes.* largest N"):
        rfcube.plan(STUDY | {"sweep": SWEEP | {"N": 4000}}, tmp_path / "cube")
    with pytest.raises(RfcubeError, match=r"accuracy at N = \d+ .* no route in passes"):
        rfcube.plan(STUDY | {"measures": ["regret", "accuracy"], "k": 1}, tmp_path / "cube")


def test_a_lost_worker_costs_only_its_blocks(tmp_path, small_workers, monkeypatch, expected):
    solved, of_matrix, stalled = [], passes.Targets.of_matrix, threading.Event()

    def watched(matrix, device):
        solved.append(matrix.shape[1])
        if len(solved) == 3:
            stalled.set()
            time.sleep(1)
        return of_matrix(matrix, device)

    monkeypatch.setattr(passes.Targets, "of_matrix", watched)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):

        def lose_a_worker():
            stalled.wait(60)
            busy = [address for address, tasks in client.processing().items() if tasks]
            client.sync(cluster.scheduler.remove_worker, busy[0], stimulus_id="lost")

        assert "whose blocks 2 workers share: 1" in str(rfcube.plan(STUDY, tmp_path / "c", client))
        (thread := threading.Thread(target=lose_a_worker)).start()
        cube = rfcube.fill(STUDY, tmp_path / "c", client, progress=False)
        thread.join()
        assert len(client.nthreads()) == 1
    assert_allclose(cube.regret.squeeze(), expected, rtol=1e-7)
    words = np.count_nonzero(sample(50_000, 10**9, 1.0, collision=0.5).sum(axis=0))
    assert words < sum(solved) < 1.8 * words


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_a_task_reuses_memory_under_the_nannys_setting():
    script = """
import resource, numpy as np
from rfcube.run.heap import reusing_memory
def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(100):
        np.ones(2**17)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
with reusing_memory():
    inside = faults()
assert 10 * inside < faults()
"""
    env = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    subprocess.run([sys.executable, "-c", script], env=env, check=True)
