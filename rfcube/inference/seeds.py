"""Uncertainty from seeds. Cells of one seed are correlated, so only whole seeds are resampled."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.typing import SeriesGroupBy
from scipy.special import stdtrit

from rfcube import __version__
from rfcube.errors import RfcubeError, nearest

ONE_SEED = "one seed gives no interval"
_WORDS = ("form", "note")  # the results of a fit that are not numbers


def t_multiple(seeds: Any, confidence: float) -> Any:
    """Standard errors to half an interval. NaN for one seed."""
    distinct, back = np.unique(seeds, return_inverse=True)
    return stdtrit(distinct - 1.0, (1 + confidence) / 2)[back].reshape(np.shape(seeds))


def seed_margin(grouped: SeriesGroupBy, confidence: float = 0.95) -> pd.Series:
    """Half the t-interval of each group's mean, given a value for each seed. NaN for one value."""
    return grouped.sem() * t_multiple(grouped.count().to_numpy(), confidence)


def seeds_for_margin(seeds: Any, margin: Any, wanted: Any, confidence: float = 0.95) -> np.ndarray:
    """How many seeds, at the same spread, would shrink half an interval to `wanted`.

    Above a thousand it is rounded up by at most 2%. NaN with no interval, or if 10⁹ are too few.
    """
    counts = np.append(np.arange(2, 1000), np.geomspace(1e3, 1e9, 700).round())
    with np.errstate(all="ignore"):
        per_spread = wanted / margin * t_multiple(seeds, confidence) / np.sqrt(seeds)
    halves = t_multiple(counts, confidence) / np.sqrt(counts)
    return np.append(counts, np.nan)[np.searchsorted(-halves, -per_spread)]


def jackknife_means(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means of (slice, seed, point) over the seeds with a value, and the same less each seed."""
    known = np.isfinite(values)
    filled = np.where(known, values, 0.0)
    total, count = filled.sum(axis=1, keepdims=True), known.sum(axis=1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        return (total / count)[:, 0], (total - filled) / (count - known)


def jackknife_margin(replicates: np.ndarray, used: np.ndarray, confidence: float) -> np.ndarray:
    """Half an interval, from the (slice, seed) estimates that each leave out one used seed.

    Student's t keeps the coverage with few seeds, where a bootstrap's intervals are too short.
    """
    count = used.sum(axis=1)
    mean = np.where(used, replicates, 0).sum(axis=1) / np.maximum(count, 1)
    squares = np.where(used, (replicates - mean[:, None]) ** 2, 0).sum(axis=1)
    return t_multiple(count, confidence) * np.sqrt(squares * (1 - 1 / np.maximum(count, 1)))


def as_array(data: Any) -> xr.DataArray:
    """A DataArray, or the regret of a cube."""
    if isinstance(data, xr.Dataset) and "regret" in data:
        return data["regret"]
    if not isinstance(data, xr.DataArray):
        raise RfcubeError(f"expected a cube or a DataArray, not {type(data).__name__}")
    return data


def axis_of(values: xr.DataArray, over: str) -> tuple[str, np.ndarray]:
    """The dimension along which a coordinate runs, and its labels."""
    axes = [str(name) for name, coordinate in values.coords.items() if coordinate.ndim == 1]
    if over not in axes:
        raise RfcubeError(f"cannot fit along '{over}', which is not an axis; {nearest(over, axes)}")
    if values[over].dims == ("seed",):
        raise RfcubeError(f"cannot fit along '{over}': seeds are averaged")
    labels = values[over].values
    if len(labels) == 0:
        raise RfcubeError(f"cannot fit along '{over}': the selection has no labels of it")
    if labels.dtype.kind not in "iuf":
        raise RfcubeError(f"cannot fit along '{over}', whose labels are not numbers")
    return str(values[over].dims[0]), labels.astype(np.float64)


def distinct_points(usable: np.ndarray, x: np.ndarray) -> np.ndarray:
    """For each row of (slice, point), how many different x are usable."""
    order = np.argsort(x)
    starts = np.unique(x[order], return_index=True)[1]
    return np.logical_or.reduceat(usable[:, order], starts, axis=1).sum(axis=1)


def for_each_slice(
    fit: Callable[..., Sequence[np.ndarray]],
    values: xr.DataArray,
    dim: str,
    titles: dict[str, str],
    *coordinates: xr.DataArray,
    method: str,
    pointwise: Sequence[str] = (),
) -> xr.Dataset:
    """Lazily fit each slice with data. `fit` takes (slice, seed, point) and each coordinate.

    It returns an array for each title: (slice, point) for those in `pointwise`, else (slice,).
    """
    if "seed" not in values.dims:
        values = values.drop_vars("seed", errors="ignore").expand_dims("seed")
    if values.chunks:
        values = values.chunk({"seed": -1, dim: -1})
    types = [object if name in _WORDS else np.float64 for name in titles]

    def on_block(block: np.ndarray, *others: np.ndarray) -> tuple[np.ndarray, ...]:
        filled = np.asarray(np.isfinite(block).any(axis=(-2, -1)))
        shapes = [filled.shape + block.shape[-1:] * (name in pointwise) for name in titles]
        results = tuple(
            np.full(shape, "" if kind is object else np.nan, kind)
            for shape, kind in zip(shapes, types, strict=True)
        )
        if filled.any():
            own = (np.broadcast_to(other, filled.shape)[filled] for other in others)
            found = fit(block[filled].astype(np.float64, copy=False), *own)
            for result, part in zip(results, found, strict=True):
                result[filled] = part
        return results

    results = xr.apply_ufunc(
        on_block,
        values.variable,
        *(coordinate.variable for coordinate in coordinates),
        input_core_dims=[["seed", dim], *([] for _ in coordinates)],
        output_core_dims=[[dim] * (name in pointwise) for name in titles],
        dask="parallelized",
        output_dtypes=types,
        keep_attrs=False,
    )
    for result, title in zip(results, titles.values(), strict=True):
        result.attrs["long_name"] = title
    gone = {"seed"} if pointwise else {"seed", dim}
    stale = [name for name, c in values.coords.variables.items() if gone & set(c.dims)]
    single = {"note": ONE_SEED} if values.sizes["seed"] == 1 else {}
    attrs = {"method": method, "rfcube": __version__, **single}
    return xr.Dataset(
        dict(zip(titles, results, strict=True)), values.drop_vars(stale).coords, attrs
    )
