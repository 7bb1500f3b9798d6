"""Killed processes, full disks and damaged chunks, with real processes and real stores."""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr
from studies import snapshot, study

import rfcube
from rfcube.cli import main
from rfcube.store.facts import facts_of

# Imports once, then forks a client for each line of input, so that thirty of them are quick.
NURSERY = """
import json, os, sys
import rfcube.run.filling as filling
filling._SAVE_SECONDS = 0
for line in sys.stdin:
    if (pid := os.fork()) == 0:
        plan = filling.plan(json.loads(line))
        print(os.getpid(), flush=True)
        filling.run(plan, None, False)
        os._exit(0)
    print(os.waitpid(pid, 0)[1], flush=True)
"""


def growing(step):
    """Each step adds labels in the middle of every axis but two, and some add a measure."""
    order = np.random.default_rng(0).permutation(30)[: step + 1].tolist()
    sweeps = [
        {"d": 40 + k % 6, "N": [1 + k, 35], "alpha": 0.5 + k % 5 / 4, "seed": [k, 30]}
        for k in order
    ]
    more = {"measures": "accuracy", "k": [1 + step // 10]} if step % 10 == 9 else {}
    return study(*sweeps[:-1], sweeps[-1] | more)


def assert_right(cube, reference):
    """Every value that is there is the reference's, and every cell that is done has them all."""
    statuses = [name for name in cube if name.endswith("_status")]
    done = (cube[statuses] == 2).load()  # first, since a writer may be at work
    cube = cube.compute()
    part = reference.sel({dim: cube[dim] for dim in cube.dims})
    for name in [name for name in cube if not name.endswith("_status")]:
        xr.testing.assert_allclose(cube[name].fillna(part[name]), part[name], rtol=1e-10)
        assert not (done[cube[name].status] & cube[name].isnull() & part[name].notnull()).any()


def test_thirty_kills_harm_nothing(fill, tmp_path):
    whole = study(*[sweep for step in (9, 19, 29) for sweep in growing(step)["sweep"]])
    reference = fill(*whole["sweep"], store="reference").load()
    store, rng, done, killed = tmp_path / "cube", np.random.default_rng(1), 0, 0
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", NURSERY], **pipes) as nursery:
        for step in range(30):
            print(
                json.dumps({**growing(step), "store": str(store)}), file=nursery.stdin, flush=True
            )
            client = psutil.Process(int(nursery.stdout.readline()))
            time.sleep(rng.uniform(0, 0.2 if step % 2 else 1.0))  # growth comes first
            if client.is_running():
                client.kill()
            status = int(nursery.stdout.readline())
            assert status in (0, signal.SIGKILL)
            killed += bool(status)
            if store.exists() and (store / "zarr.json").exists():
                assert_right(cube := rfcube.open_cube(store), reference)
                assert done <= (done := int((cube.regret_status == 2).sum()))
                assert xr.open_zarr(store).regret.shape == cube.regret.shape
    assert killed >= 15
    xr.testing.assert_allclose(fill(*whole["sweep"], store="cube"), reference, rtol=1e-10)


def test_a_reader_sees_right_values_while_the_cube_grows(fill, tmp_path):
    reference = fill(*growing(5)["sweep"], store="reference").load()
    early = fill(*growing(0)["sweep"])
    writer = threading.Thread(
        target=lambda: [fill(*growing(step)["sweep"]) for step in range(1, 6)]
    )
    writer.start()
    while writer.is_alive():
        assert_right(rfcube.open_cube(tmp_path / "cube.zarr"), reference)
    assert_right(early, reference)
    assert rfcube.open_cube(tmp_path / "cube.zarr").sizes == reference.sizes


LONG = 'seeds = {seeds}\nsweep = {{dataset = "zipf", alpha = 1, d = 3000, n = 1e8, N = 800}}'


def start_run(folder, seeds):
    """A run on worker processes, once it has stored something."""
    (folder / "study.toml").write_text(LONG.format(seeds=seeds))
    command = [sys.executable, "-m", "rfcube", "run", "study.toml", "--workers", "2"]
    output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    run = psutil.Popen(command, cwd=folder, start_new_session=True, **output)
    deadline = time.monotonic() + 90
    while not list(folder.glob("study.zarr/regret/c.*")):
        assert run.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return run


def assert_gone(processes):
    alive = psutil.wait_procs(processes, timeout=15)[1]
    assert [p for p in alive if p.status() != psutil.STATUS_ZOMBIE] == []


def test_a_run_listens_on_loopback_keeps_others_out_and_stops_cleanly(tmp_path):
    run = start_run(tmp_path, 1000)
    family = [run, *run.children(recursive=True)]
    try:
        sockets = [c for p in family for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
        assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
        with pytest.raises(rfcube.RfcubeError, match=f"process {run.pid} on .* is writing"):
            rfcube.fill(tmp_path / "study.toml")
    finally:
        os.killpg(run.pid, signal.SIGINT)  # as a terminal does
    errors = run.communicate(timeout=30)[1]
    assert (run.returncode, "Traceback" in errors) == (130, False), errors
    assert_gone(family)
    assert 0 < facts_of(tmp_path / "study.zarr")["cells"]["done"] < 1000


def test_a_run_stops_in_the_middle_of_a_long_fit(tmp_path):
    (tmp_path / "study.toml").write_text(
        'sweep = {dataset = "zipf", alpha = 1, d = 30000, n = 1e8, N = 9000}'
    )
    command = [sys.executable, "-m", "rfcube", "run", "study.toml", "--workers", "2"]
    run = psutil.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    while not any(p.memory_info().rss > 6e8 for p in run.children(recursive=True)):
        assert run.poll() is None
        time.sleep(0.1)
    family = run.children(recursive=True)
    run.terminate()  # which has the handler of Ctrl-C
    errors = run.communicate(timeout=30)[1].decode()
    assert (run.returncode, "Traceback" in errors) == (130, False), errors
    assert_gone(family)
    assert facts_of(tmp_path / "study.zarr")["cells"] == {"pending": 1, "done": 0, "failed": 0}


def test_workers_do_not_outlive_a_killed_client(tmp_path):
    run = start_run(tmp_path, 1000)
    family = run.children(recursive=True)
    run.kill()
    run.communicate()
    assert_gone(family)


def test_a_killed_worker_s_fibres_are_redone(tmp_path):
    run = start_run(tmp_path, 30)
    max(run.children(), key=lambda child: child.memory_info().rss).kill()
    errors = run.communicate(timeout=120)[1]
    assert run.returncode == 0, errors
    regret = rfcube.open_cube(tmp_path / "study.zarr").regret.values.ravel()
    assert np.isfinite(regret).all()
    assert regret[29] == pytest.approx(
        rfcube.regret_curve(rfcube.sample(3000, 1e8, 1, seed=29), 800, 29)
    )


def test_a_full_disk_is_a_clear_error_and_harms_nothing(fill, tmp_path):
    before = fill().load()
    (tmp_path / "more.toml").write_text(
        'store = "cube.zarr"\nseeds = 2\n'
        'sweep = {dataset = "zipf", alpha = 1, d = 60, n = 5000, N = 8}'
    )
    result = subprocess.run(
        [sys.executable, "-m", "rfcube", "run", tmp_path / "more.toml"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "cannot write to" in result.stderr
    xr.testing.assert_equal(rfcube.open_cube(tmp_path / "cube.zarr").sel(N=[4, 16]), before)
    assert rfcube.fill(tmp_path / "more.toml").regret.notnull().all()


DAMAGE = {
    "emptied": lambda file: file.write_bytes(b""),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "one bit": lambda file: file.write_bytes(
        bytes(x ^ (i == 20) for i, x in enumerate(file.read_bytes()))
    ),
    "lost": lambda file: file.unlink(),
}


@pytest.mark.parametrize(
    ("array", "damage"),
    [
        *(("regret", damage) for damage in DAMAGE),
        ("law_zipf", "lost"),
        ("baseline", "emptied"),
        ("regret_status", "zeroed"),
        ("width", "emptied"),
        ("accuracy", "one bit"),
        ("fibres/fingerprint", "emptied"),
        ("fibres/curve", "one bit"),
        ("fibres/curve_width", "emptied"),
    ],
)
def test_a_damaged_chunk_is_found_and_recomputed(fill, tmp_path, capsys, array, damage):
    sweep, store = {"d": 1000, "n": 1e7, "N": [5, 550]}, tmp_path / "cube.zarr"
    sweep |= {"measures": "accuracy", "k": 1} if array == "accuracy" else {}
    before = fill(sweep).load()
    DAMAGE[damage](min((store / array).glob("c.*")))
    if array == "regret" and damage != "lost":
        with pytest.raises(rfcube.RfcubeError, match=r"regret/c\.0.* checksum fails.*study again"):
            rfcube.open_cube(store).regret.load()
    assert facts_of(store)["damaged_chunks"] == 1
    assert main(["export", str(store), "-o", str(tmp_path / "out.csv")]) == 1
    assert f"is damaged: {array}/c." in capsys.readouterr().err
    after = fill({**sweep, "N": [5, 9, 550]})
    assert after.regret.notnull().all()
    xr.testing.assert_allclose(after.sel(N=[5, 550]), before, rtol=1e-10)
    assert facts_of(store)["damaged_chunks"] == 0
    assert xr.open_zarr(store).width.values.tolist() == [5, 550, 9]


def test_adding_a_label_rewrites_only_edge_chunks(fill, tmp_path):
    small = {"d": 12, "n": 50, "N": list(range(1, 9))}
    fill(small, seeds=2)
    size = xr.open_zarr(tmp_path / "cube.zarr").regret.encoding["chunks"][-1]
    fill(small, seeds=2 * size + 1)
    before = {path: path.stat().st_mtime_ns for path in snapshot(tmp_path)}
    fill(small, seeds=2 * size + 2)
    changed = [path for path, stamp in before.items() if path.stat().st_mtime_ns != stamp]
    chunks = {path.name[-2:] for path in changed if path.name.count(".") > 1}
    assert chunks == {".2"}


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_cube_of_each_format_opens_whole_and_grows(tmp_path, client, version):
    zipfile.ZipFile(Path(__file__).with_name(f"format-{version}.zip")).extractall(tmp_path)
    stored = rfcube.open_cube(tmp_path / "cube.zarr").load()
    fresh = rfcube.fill(tmp_path / "cube.toml", tmp_path / "fresh", client)
    xr.testing.assert_allclose(stored, fresh[list(stored)], rtol=1e-9)
    (tmp_path / "cube.toml").write_text(
        (tmp_path / "cube.toml").read_text().replace("N = [", "N = [6, ")
    )
    grown = rfcube.fill(tmp_path / "cube.toml", client=client)
    assert (grown.rfcube_format, grown.regret.sel(N=6).count()) == (2, 6)
    xr.testing.assert_allclose(grown.drop_sel(N=6), fresh, rtol=1e-9)  # with the newer laws too
