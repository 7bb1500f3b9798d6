"""From a table of filled cells back to dense arrays, without the empty part of the cube.

`keys` are the columns that tell cells apart, besides `seed`.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.errors import RfcubeError
from rfcube.schema import Point


def stacked(cells: pd.DataFrame, name: str, over: str, keys: Sequence[str]) -> xr.DataArray:
    """A column as (slice, seed, over). Seeds are renumbered within each slice."""
    keys = [key for key in keys if key != over]
    slices = cells.groupby(keys, dropna=False)
    index = slices.ngroup().to_numpy()
    seeds = slices["seed"].rank(method="dense").to_numpy(np.int64) - 1
    x, points = np.unique(cells[over], return_inverse=True)
    values = np.full((slices.ngroups, seeds.max() + 1, len(x)), np.nan)
    values[index, seeds, points] = column = cells[name].to_numpy(np.float64)
    # One cell may come twice, where two values of γ round to one width.
    if not np.array_equal(values[index, seeds, points], column, equal_nan=True):
        raise RfcubeError(
            f"several cells have the same {', '.join([*keys, over])} and seed: select one label "
            "of the dimension that tells them apart"
        )
    first = np.unique(index, return_index=True)[1]
    labels = {key: ("slice", cells[key].to_numpy()[first]) for key in keys}
    return xr.DataArray(values, {**labels, over: x}, ("slice", "seed", over))


def slices_by_width(
    cells: pd.DataFrame, keys: Sequence[str] = Point._fields, name: str = "regret"
) -> Iterator[xr.DataArray]:
    """A column along N for every slice, in arrays that are small or else not mostly empty."""
    if cells.empty:
        return
    sizes = np.unique(cells["d"])
    seeds = cells.groupby([key for key in keys if key != "N"], dropna=False)["seed"].nunique()
    dense = len(seeds) * seeds.max() * cells["N"].nunique()
    if len(sizes) == 1 or dense <= max(2**13, 2 * len(cells)):
        yield stacked(cells, name, "N", keys)
    else:  # widths often follow d
        for _, half in cells.groupby(cells["d"] >= sizes[len(sizes) // 2]):
            yield from slices_by_width(half, keys, name)


def largest_points(cells: pd.DataFrame, keys: Sequence[str] = Point._fields) -> pd.DataFrame:
    """For each dataset, α and further key: the cells of the d and n that best give an exponent.

    That is the largest d, and there the largest n, with four widths of regret above 0, and then
    with two seeds; or with the most that any has. So a first cell at a new size displaces nothing.
    """
    keys = [key for key in keys if key != "N"]
    slices = (
        cells[["N", "seed"]]
        .where(cells["regret"] > 0)
        .groupby([cells[key] for key in keys], dropna=False)
    )
    counts = slices.nunique().clip(upper=[4, 2]).reset_index()
    others = [key for key in keys if key not in ("d", "n")]
    best = counts.sort_values(["N", "seed", "d", "n"]).drop_duplicates(others, keep="last")
    return cells[slices.ngroup().isin(best.index)]
