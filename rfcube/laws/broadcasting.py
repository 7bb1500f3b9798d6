"""Lets a law be written for flat arrays and called with numbers, arrays or DataArrays."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from rfcube.arrays import groups
from rfcube.errors import RfcubeError
from rfcube.limits import MAX_ALPHA, MAX_LAW_VOCABULARY, MAX_RIDGE

_RANGES = {
    "d": (1, MAX_LAW_VOCABULARY),
    "n": (1, 1e30),
    "N": (0, 1e30),
    "alpha": (0, MAX_ALPHA),
    "A": (0, 1),
    "shares": (0, 1e290),
    "ridge": (0, MAX_RIDGE),
    "steps": (0, 1e18),
    "rate": (1e-100, np.inf),
    "k": (1, 1e18),
    "psi": (1e-30, 1),
    "gamma": (1e-30, 1),
}


def checked(name: str, values: Any) -> np.ndarray:
    """The values of the argument of this name, as floats within its range or NaN."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except TypeError, ValueError:
        raise RfcubeError(f"{name} must be a number or an array of them, not {values!r}") from None
    low, high = _RANGES[name]
    if (outside := array[(array < low) | (array > high)]).size:
        raise RfcubeError(f"{name} must lie between {low:g} and {high:g}, not {outside[0]:g}")
    return array


def axis(name: str, values: Any) -> np.ndarray:
    """`checked`, for the labels along one side of a grid."""
    if (array := np.atleast_1d(checked(name, values))).ndim > 1 or np.isnan(array).any():
        raise RfcubeError(f"{name} must be a number or a vector of them, with no NaN")
    return array


def whole_axis(name: str, values: Any) -> np.ndarray:
    if (parts := (array := axis(name, values)) % 1 > 0).any():
        raise RfcubeError(f"{name} must be whole numbers, not {array[parts][0]:g}")
    return array


def broadcast(law: Callable[..., np.ndarray], **arguments: Any) -> Any:
    """Call `law` on the arguments, checked and flattened. A NaN among them gives NaN."""

    def on_arrays(*values: Any) -> Any:
        arrays = np.broadcast_arrays(*map(checked, arguments, values, strict=True))
        known = ~np.isnan(arrays).any(axis=0)
        result = np.full(known.shape, np.nan)
        if known.any():
            result[known] = law(*(array[known] for array in arrays))
        return result[()]

    xarray = sys.modules.get("xarray")  # whoever holds a DataArray has imported it
    if xarray and any(isinstance(value, xarray.DataArray) for value in arguments.values()):
        return xarray.apply_ufunc(
            on_arrays,
            *arguments.values(),
            dask="parallelized",
            output_dtypes=[np.float64],
            keep_attrs=False,
        ).rename(None)
    return on_arrays(*arguments.values())


def combinations(*keys: np.ndarray) -> list[tuple[list[float], np.ndarray]]:
    """Each distinct combination of the keys, and the positions that have it."""
    return [([float(key[at[0]]) for key in keys], at) for at in groups(*keys)]
