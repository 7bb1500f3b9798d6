"""Clusters as batch systems give them: none at first, in separate jobs, and with limits."""

import os
import subprocess
import sys
import threading
import time

import psutil
import pytest
from dask_jobqueue.local import LocalCluster as JobCluster
from distributed import Client
from numpy.testing import assert_allclose
from studies import study
from test_clusters import scheduler, worker  # noqa: F401
from test_own_code import LAB, OWN

import rfcube
from rfcube import machine
from rfcube.run import demand, dispatch, schedule
from rfcube.run.hosts import Survey

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="cores and limits are Linux's")


def slow_measure():
    @rfcube.measure(cost=lambda shape: (1e12 if shape.words > 60 else 0, 0))
    def process(fibre, widths):
        """Which process ran it. At d above 60 the plan takes it for a large fit."""
        time.sleep(0.3 if fibre.d > 60 else 0.02)
        return widths * 0 + os.getpid()

    return process


def test_a_job_queue_scales_from_none_for_large_fits_and_then_serves_fixed(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(demand, "_FIRST_NOTICE_SECONDS", 0.1)
    monkeypatch.setattr(schedule.Schedule, "_is_large", lambda plan, job: job.block.point.d > 60)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    extra = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    options = {"scheduler_options": loopback, "worker_extra_args": extra, "nanny": False}
    with (
        JobCluster(cores=1, memory="2GB", local_directory=str(tmp_path), **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        scaling = cluster.adapt(minimum=0, maximum=2, interval="200ms", wait_count=50)
        rfcube.fill(study({"d": 61}, measures=slow_measure(), seeds=8), tmp_path / "a", client)
        assert "waiting for a worker to join tcp://127.0.0.1" in capsys.readouterr().err
        assert max(entry["n"] for _, entry in scaling.log if entry["status"] == "up") == 2
        scaling.stop()
        cluster.scale(jobs=2)
        cube = rfcube.fill(study(), tmp_path / "b", client)
        assert not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.unrunnable))
    expected = rfcube.regret_curve(rfcube.sample(60, 5000, 1.0), [4, 16])
    assert_allclose(cube.regret.sel(seed=0).squeeze(), expected)


@pytest.mark.skipif(len(machine.cores()) < 2, reason="needs two cores")
def test_two_jobs_on_a_node_are_two_hosts_and_a_large_fit_keeps_its_own(
    scheduler,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    """The workers cannot see the user's file, and one is killed under a large fit."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "helpers.py").write_text("SHIFT = 2.7\n")
    (tmp_path / "lab.py").write_text(LAB)
    monkeypatch.setattr(schedule.Schedule, "_is_large", lambda plan, job: job.block.point.d > 60)
    monkeypatch.setattr(dispatch, "_SURVEY_SECONDS", 0.2)
    first, second = (worker(scheduler, tmp_path / name, "--no-nanny") for name in "ab")
    with first as one, second as other:
        for process, core in zip((one, other), machine.cores(), strict=False):
            os.sched_setaffinity(process.pid, {core})
        scheduler.wait_for_workers(2, timeout=60)
        assert [host.threads for host in Survey(scheduler, "cpu").hosts()] == [1, 1]

        @rfcube.measure(cost=lambda shape: (0, 0))
        def span(fibre, widths):
            start = time.time()
            time.sleep(2 if fibre.d > 60 else 0.02)
            return [start, os.getpid()]

        sweeps = {"d": 61, "seeds": 1}, {"seeds": 30}
        cells = rfcube.fill(study(*sweeps, measures=span), "spans", scheduler).span.squeeze()
        (start, pid), small = cells.sel(d=61, seed=0).values, cells.sel(d=60).values
        assert not ((small[1] == pid) & (small[0] < start + 2)).any()

        settings = {"measures": ["lab.py:tilted", span], "tau": 1, "datasets": {"zipf": OWN}}
        arguments = study({"d": [60, 61]}, **settings), "own", scheduler
        filling = threading.Thread(target=rfcube.fill, args=arguments, daemon=True)
        filling.start()
        while not all(scheduler.processing().values()):
            time.sleep(0.05)
        one.kill()
        filling.join(60)
    settings["measures"] = "lab.py:tilted"
    here, remote = rfcube.fill(study({"d": [60, 61]}, **settings), "here"), rfcube.open_cube("own")
    for name in ("regret", "tilted", "law_zipf"):
        assert_allclose(remote[name], here[name], rtol=1e-9, equal_nan=False)


def test_a_worker_killed_as_the_local_cluster_starts_is_started_again(tmp_path):
    program = (
        "import rfcube.run.schedule\nrfcube.run.schedule.Schedule.needs_processes = True\n"
        f"print(int(rfcube.fill({study()}, 'cube', workers=1, progress=False).regret.count()))"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    run = psutil.Popen([sys.executable, "-c", program], cwd=tmp_path, **pipes)
    while not (starting := [x for x in run.children() if "spawn_main" in str(x.cmdline())]):
        assert run.poll() is None
        time.sleep(0.02)
    starting[0].kill()
    assert run.communicate(timeout=90) == ("4\n", "")


@pytest.mark.parametrize(
    ("listed", "files"),
    [
        (
            "0::/slurm/job_7/step_0",
            {"slurm/job_7/memory.max": "{}", "slurm/job_7/step_0/memory.max": "max"},
        ),
        ("5:cpu,cpuacct:/a\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": "{}"}),
    ],
)
def test_a_control_group_s_limit_refuses_a_fit(tmp_path, monkeypatch, listed, files):
    for name, text in {"cgroup": listed, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(2**31) + "\n")
    monkeypatch.setattr(machine, "_PROCESS", tmp_path)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "memory", machine.memory.__wrapped__)
    with pytest.raises(rfcube.RfcubeError, match=r"has 2\.0 GiB for this process"):
        rfcube.embedding(10**6, 300)
    with pytest.raises(rfcube.RfcubeError, match="largest N that fits"):
        rfcube.plan(study({"d": 30_000, "n": 1e9, "N": 29_000}), tmp_path / "cube", workers=1)


def test_the_plan_heeds_a_limit_on_addresses(tmp_path):
    asked = study({"d": 30_000, "n": 1e9, "N": 29_000})
    program = (
        "import resource, rfcube\nresource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))\n"
        f"rfcube.plan({asked}, 'cube', workers=1)"
    )
    errors = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True
    ).stderr
    assert b"largest N that fits" in errors
