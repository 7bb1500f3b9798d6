"""Merge, drop, rename and export cubes of 10⁶ and 10⁷ filled cells, beside plain xarray."""

import itertools
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
from pyarrow import csv
from timing import options, race

import rfcube
from rfcube.measures.built_in import BUILT_IN_MEASURES
from rfcube.schema import DIMS, FIBRE_DIMS
from rfcube.store.facts import facts_of
from rfcube.store.writer import writing

FAMILY = BUILT_IN_MEASURES["regret"].family


def write_cube(path, labels):
    """Every variable of the regret, with random values, which compress no better than real ones."""
    index, rng = pd.MultiIndex.from_product(labels.values(), names=DIMS), np.random.default_rng(0)
    settings = {"rows": "zipf", "embedding": "gaussian"}
    recipes = {label: {"settings": settings} for label in labels["dataset"]}
    with writing(str(path), {dim: len(x) for dim, x in labels.items()}) as writer:
        cells = writer.grow(labels, [FAMILY], recipes).locate(dict(index.to_frame()))
        fibres = {dim: cells[dim][cells["N"] == 0] for dim in FIBRE_DIMS}
        counts = {False: len(index), True: len(fibres["seed"])}
        values = {name: rng.random(counts[x.per_fibre]) for name, x in FAMILY.variables.items()}
        writer.save_fibres(fibres, np.ones(counts[True], np.uint64), [])
        writer.save(FAMILY, cells, fibres, values)
    return path


def write_halves(folder, sizes):
    d, n, N, seed = (list(range(1, size + 1)) for size in sizes)
    labels = {"dataset": ["a", "b"], "d": d, "n": n, "N": N, "alpha": [1.0], "seed": seed}
    halves = [write_cube(folder / f"half{at}", labels | {"seed": seed[at::2]}) for at in (0, 1)]
    rfcube.merge(halves, folder / "whole")
    for kind in ("zip", "nc"):
        count = rfcube.export(folder / "whole", folder / f"whole.{kind}")
    print(f"{count:,} filled cells")


def show(seconds):
    """The first is the peer."""
    for name, taken in seconds.items():
        print(f"  {name:<22}{taken:7.2f} s  {taken / next(iter(seconds.values())):5.2f} × its time")


def whole_cubes(folder, rounds):
    whole, halves, numbers = folder / "whole", sorted(folder.glob("half*")), itertools.count()
    spare = [shutil.copytree(whole, folder / f"spare{at}") for at in range(rounds)]
    renamed = iter(spare.copy())

    def new(suffix="zarr"):
        return folder / f"{next(numbers)}.{suffix}"

    def copy():
        cube = xr.open_zarr(whole, chunks=None).load()
        cube.to_zarr(new(), consolidated=False)
        return cube.rename(width="N")

    seconds, results = race(
        {
            "xarray reads, writes": copy,
            "merge two halves": lambda: rfcube.merge(halves, new()),
            "rename": lambda: rfcube.rename(next(renamed), "b", "c"),
            "drop a dataset": lambda: rfcube.drop(spare.pop(0), "a"),
            "export .zip": lambda: rfcube.export(whole, new("zip")),
            "export .nc": lambda: rfcube.export(whole, new("nc")),
            "read .zip": lambda: rfcube.open_cube(folder / "whole.zip").load(),
            "read .nc": lambda: rfcube.open_cube(folder / "whole.nc").load(),
            "study": lambda: rfcube.study_of(whole),
            "info": lambda: facts_of(whole),
        },
        rounds,
    )
    expected = results["xarray reads, writes"]
    for name in ("read .zip", "read .nc"):
        xr.testing.assert_equal(results[name], expected)
    np.testing.assert_array_equal(expected.regret[..., 1::2], rfcube.open_cube(halves[1]).regret)
    show(seconds)


def tables(folder, rounds):
    whole = folder / "whole"

    def cells():
        cube = xr.open_zarr(whole, chunks=None).drop_vars("regret_status")
        return cube.to_dataframe(cube.regret.dims).dropna(subset="regret").reset_index()

    def means():
        cube = xr.open_zarr(whole, chunks=None).filter_by_attrs(predicts="regret")
        regret = xr.open_zarr(whole, chunks=None).regret
        cube = cube.assign(regret=regret).mean("seed").assign(std=regret.std("seed", ddof=1))
        return cube.to_dataframe(cube.regret.dims).dropna(subset="regret")

    pairs = {
        "rf.table": (cells, lambda: rfcube.open_cube(whole).rf.table()),
        "rf.summary": (means, lambda: rfcube.open_cube(whole).rf.summary()),
        "export .csv": (
            lambda: csv.write_csv(pa.Table.from_pandas(cells()), folder / "peer.csv"),
            lambda: rfcube.export(whole, folder / "ours.csv"),
        ),
        "export .parquet": (
            lambda: cells().to_parquet(folder / "peer.parquet"),
            lambda: rfcube.export(whole, folder / "ours.parquet"),
        ),
    }
    for name, (peer, ours) in pairs.items():
        seconds, results = race({"xarray and Arrow": peer, name: ours}, rounds)
        if name.startswith("rf."):
            np.testing.assert_allclose(*(x.regret for x in results.values()))
        show(seconds)


if __name__ == "__main__":
    quick, large = options(__doc__).quick, [((5, 10, 100, 100), 3), ((50, 10, 100, 100), 1)]
    for sizes, rounds in [((2, 2, 2, 4), 1)] if quick else large:
        with tempfile.TemporaryDirectory() as scratch:
            write_halves(Path(scratch), sizes)
            whole_cubes(Path(scratch), rounds)
            tables(Path(scratch), rounds)
