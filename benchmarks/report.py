"""`rfcube report` as a whole process, beside `rfcube check`, which prints only its verdicts."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import ragged
from timing import options, race

import rfcube


def small(store, seeds):
    sweep = {"dataset": "zipf", "alpha": [0.5, 1.0, 1.5], "d": 2000, "n": 1e7}
    sweep["N"] = {"min": 8, "max": 1024, "count": 8}
    rfcube.fill({"seeds": seeds, "sweep": [sweep]}, store, progress=False)
    return store


def broad(store, count):
    """So many datasets, each with seven measures."""
    datasets = {f"data {k}": {"collision": 0.05 + k / 200} for k in range(count)}
    sweep = {"dataset": list(datasets), "alpha": 1.0, "d": 60, "n": 5000, "N": [4, 8, 16, 32]}
    sweep |= {"measures": ["bias", "test_loss", "ridge_test_loss", "accuracy", "descent_regret"]}
    sweep |= {"ridge": [1e-4, 1e-3], "k": [1, 5], "steps": [10, 100]}
    rfcube.fill({"seeds": 2, "datasets": datasets, "sweep": [sweep]}, store, progress=False)
    return store


def measure(name, store, rounds):
    page = store.with_suffix(".html")
    commands = {"report": ["report", store, "-o", page], "check": ["check", store]}
    calls = {
        key: partial(subprocess.check_output, [*ragged.COMMAND, *x]) for key, x in commands.items()
    }
    ours, peer = race(calls, rounds)[0].values()
    figures = page.read_text("utf-8").count("<figure>")
    assert figures > 0
    print(
        f"{name:<24} {ours:5.2f} s, {ours / peer:.2f} × check; "
        f"{figures} figures, {page.stat().st_size / 1e6:.2f} MB",
        flush=True,
    )


if __name__ == "__main__":
    quick = options(__doc__).quick
    with tempfile.TemporaryDirectory() as folder:
        if quick:
            measure("1 dataset, 7 measures", broad(Path(folder) / "broad.zarr", 1), 1)
        else:
            measure("96 cells", small(Path(folder) / "small.zarr", 4), 5)
            for count in (2, 20):
                store = broad(Path(folder) / f"{count}.zarr", count)
                measure(f"{count} datasets, 7 measures", store, 1)
            measure("72 α, ragged", ragged.study(folder, 72, 2, True).with_suffix(".zarr"), 1)
