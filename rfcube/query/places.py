"""Finding a Dataset's filled cells, and reading them, without going through the empty ones.

Places are a DataFrame with a row for each cell, and its position along each dimension.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.errors import RfcubeError
from rfcube.query import altered
from rfcube.query.described import measures_of, variables_of
from rfcube.query.origin import lazy_of
from rfcube.schema import DIMS


def leading_variables(cube: xr.Dataset) -> tuple[list[str], list[str]]:
    """The variables whose values make a cell filled, and the dimensions of such a cell.

    They are the measures, or for want of any, all the variables. A dimension that only some have,
    such as `k`, is their own and no part of a cell's place.
    """
    if not (names := measures_of(cube) or list(variables_of(cube))):
        raise RfcubeError("this Dataset has no variable that holds values")
    dims = {name: set(map(str, cube.variables[name].dims)) for name in names}
    widest = max(names, key=lambda name: len(dims[name] & set(DIMS)))
    peers = [name for name in names if dims[name] >= dims[widest] & set(DIMS)]
    shared = (
        dims["regret"] if "regret" in peers else set.intersection(*map(dims.__getitem__, peers))
    )
    along = [str(dim) for dim in cube.variables[peers[0]].dims if dim in shared]
    return [name for name in peers if dims[name] >= shared], along


def candidates(cube: xr.Dataset, name: Hashable) -> pd.DataFrame:
    """Places that include all where a variable has a value.

    For a stored variable they are those that the store marks done, and no value is read.
    """
    lazy = lazy_of(cube, name)
    return lazy.places() if lazy else altered.scanned(cube.variables[name])


def candidates_of(cube: xr.Dataset, names: Iterable[str]) -> list[tuple[list[str], pd.DataFrame]]:
    """Variables that have the same candidates, with those."""
    alike: dict[Any, list[str]] = {}
    for name in names:
        lazy = lazy_of(cube, name)
        alike.setdefault((lazy.array.placed_by, lazy.window) if lazy else name, []).append(name)
    return [(own, candidates(cube, own[0])) for own in alike.values()]


def ranks(cube: xr.Dataset, places: pd.DataFrame) -> np.ndarray:
    """Numbers that order places as the axes do, and are equal only for the same place."""
    shape = [cube.sizes[dim] for dim in places]
    if places.empty:
        return np.zeros(len(places), int)
    if math.prod(shape) < 2**63:
        return np.ravel_multi_index(tuple(places[dim].to_numpy() for dim in places), shape)
    return places.groupby(list(places)).ngroup().to_numpy()


def in_order(cube: xr.Dataset, places: pd.DataFrame) -> pd.DataFrame:
    """Each place once, in the order of the axes."""
    first = np.unique(ranks(cube, places), return_index=True)[1]
    return places.take(first).reset_index(drop=True)


def filled_places(cube: xr.Dataset) -> pd.DataFrame:
    """The places where some measure has a value, in no order."""
    names, dims = leading_variables(cube)
    # A regret that is done is a number. Any other measure may be NaN, so where it alone is done
    # it is read.
    known, first = pd.DataFrame(columns=dims, dtype=int), lazy_of(cube, names[0])
    if first and first.array.name == "regret":
        known, names = first.places()[dims], names[1:]
    found = [known]
    for own, places in candidates_of(cube, names):
        both = ranks(cube, pd.concat([known, places[dims]]))
        places = places[~np.isin(both[len(known) :], both[: len(known)])]
        found.append(with_values(cube, own, places)[dims])
    return pd.concat(found, ignore_index=True)


def with_values(cube: xr.Dataset, names: Sequence[str], places: pd.DataFrame) -> pd.DataFrame:
    """Those of some variables' candidates where any of them has a value."""
    if not lazy_of(cube, names[0]):  # its candidates came from its values
        return places
    return places[np.any([pd.notna(x) for x in values_at(cube, names, places).values()], axis=0)]


def crossed(cube: xr.Dataset, places: pd.DataFrame, dims: Sequence[Hashable]) -> pd.DataFrame:
    """Each place at every position along some more dimensions, of which the last runs fastest."""
    for dim in dims:
        count, size = len(places), cube.sizes[dim]
        places = places.take(np.arange(count).repeat(size)).reset_index(drop=True)
        places[dim] = np.tile(np.arange(size), count)
    return places


def values_at(
    cube: xr.Dataset, names: Iterable[Any], places: pd.DataFrame
) -> dict[Any, np.ndarray]:
    """Some variables at these places. Each chunk that holds some of them is read once."""
    lazy = {name: lazy_of(cube, name) for name in names}
    found = altered.read({name: cube.variables[name] for name in lazy if not lazy[name]}, places)
    for window in {x.window for x in lazy.values() if x}:
        own = {name: x for name, x in lazy.items() if x and x.window is window}
        if window.dims and math.prod(window.shape) <= 2 * len(places):  # quicker to read whole
            flat = ranks(cube, places[list(window.dims)])
            found |= {name: x[()].take(flat) for name, x in own.items()}
        else:
            cells, shared = window.cells(places), dict[Any, Any]()
            found |= {name: x.array.at(cells, shared) for name, x in own.items()}
    return {name: found[name] for name in lazy}
