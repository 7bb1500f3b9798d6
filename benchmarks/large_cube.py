"""A cube of a million filled cells: growing it, reading it, and its report."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from timing import options, race, whole_process

import rfcube

COMMAND = sys.executable, "-m", "rfcube"


def grown_cube(store, seeds):
    """Filled in two runs, of which the second adds labels in the middle of three axes."""
    axes = {
        "alpha": [0.5, 0.75, 1.0, 1.25, 1.5][: 5 if seeds > 2 else 2],
        "d": list(range(110, 210 if seeds > 2 else 140, 10)),
        "n": [10 ** (k + 3) for k in range(10 if seeds > 2 else 2)],
    }
    for step in (2, 1):
        sweep = {"dataset": "zipf", "N": list(range(1, 101 if seeds > 2 else 9))}
        sweep |= {dim: labels[::step] for dim, labels in axes.items()}
        cube = rfcube.fill({"seeds": seeds, "sweep": [sweep]}, store, progress=False)
    return cube


def against_plain_xarray(cube, store, rounds):
    plain = store.with_name("plain.zarr")
    regret = cube[["regret"]].drop_attrs().drop_encoding().drop_vars("dataset").rename(N="width")
    regret.load().chunk(d=1).to_zarr(plain, zarr_format=2)  # 800 kB a chunk
    seconds, means = race(
        {
            "ours": lambda: rfcube.open_cube(store).regret.mean("seed").values,
            "plain": lambda: xr.open_zarr(plain).regret.mean("seed").values,
        },
        rounds,
    )
    np.testing.assert_allclose(means["ours"], means["plain"])
    ratio = seconds["ours"] / seconds["plain"]
    print(f"Open and mean: {seconds['ours']:.3f} s, {ratio:.2f} × the time of plain xarray")


def report(store):
    page = store.with_name("report.html")
    seconds, _ = whole_process(*COMMAND, "report", store, "-o", page)
    print(f"Report: {seconds:.1f} s, {page.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    quick = options(__doc__).quick
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "large.zarr"
        cube = grown_cube(store, 2 if quick else 20)
        print(f"{int(cube.regret.count()):,} filled cells")
        against_plain_xarray(cube, store, 1 if quick else 9)
        report(store)
