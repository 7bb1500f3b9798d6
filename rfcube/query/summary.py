"""Means over seeds, and over nothing else."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.errors import RfcubeError
from rfcube.query.cells import cells_of
from rfcube.query.described import axes_of, laws_of, measures_of
from rfcube.schema import SUMMARY_COLUMNS

type Margin = Callable[[Any], pd.Series]  # half the interval of each group's mean


def means_over_seeds(
    cells: pd.DataFrame,
    keys: Sequence[str],
    name: str,
    beside: Sequence[str] = (),
    margin: Margin | None = None,
) -> pd.DataFrame:
    """A row for each value of the keys, with the mean of a column and of those beside it.

    A mean with an infinite value in it is infinite and has no interval; `infinite` counts those
    values. A column beside it has a mean only where it has a value for each of the seeds.
    """
    if taken := {*keys, name, *beside} & {*SUMMARY_COLUMNS}:
        raise RfcubeError(f"'{min(taken)}' is the name of a column of means: rename it in the cube")
    values = cells[list(dict.fromkeys([name, *beside]))].astype(float)
    infinite = np.isinf(values)
    by = [cells[key] for key in keys] or [np.zeros(len(cells), int)]
    some_infinite = infinite.to_numpy().any()
    groups = (values.mask(infinite, 0) if some_infinite else values).groupby(by, dropna=False)
    means, seeds, counts = groups.mean(), groups.size(), 0
    if some_infinite:
        above, below = ((values == x).groupby(by, dropna=False).sum() for x in (np.inf, -np.inf))
        means = means.mask(below > 0, -np.inf).mask(above > 0, np.inf)
        counts = above[name] + below[name]
    if values.isna().to_numpy().any():
        means = means.where(groups.count().eq(seeds, axis=0))
    mean = means.pop(name)
    own = {"seeds": seeds, name: mean, "stderr": groups[name].sem().where(np.isfinite(mean))}
    if margin:
        half = margin(groups[name]).where(np.isfinite(mean))
        own |= {"low": mean - half, "high": mean + half}
    return pd.DataFrame({**own, "infinite": counts, **means}).reset_index(drop=not keys)


def means_with_laws(cube: xr.Dataset, name: str, margin: Margin | None = None) -> pd.DataFrame:
    """A variable's means at each filled place along all axes but `seed`, beside its laws'."""
    laws = list(laws_of(cube, name))
    cells = cells_of(cube, [name, *laws])
    axes = dict.fromkeys(["dataset", "alpha", *axes_of(cube)])
    keys = [axis for axis in axes if axis in cells and axis != "seed"]
    return means_over_seeds(cells, keys, name, laws, margin)


def mean_measures(cube: xr.Dataset) -> dict[str, pd.DataFrame]:
    """What a run prints: each measure's mean over seeds, its standard error, and its laws."""
    return {x: means_with_laws(cube, x).drop(columns="infinite") for x in measures_of(cube)}
