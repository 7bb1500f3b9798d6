"""A formula of a cube's variables, as a sparse array that is worked out only at filled cells.

The formula is run once, on Dask arrays that stand for two cells. Its tasks for one cell then serve
for any list of cells, and hold the values that it used at the time, as plain xarray would.
"""

import uuid
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

import dask
import dask.array
import numpy as np
import pandas as pd
import xarray as xr
from dask.optimization import cull
from dask.task_spec import DataNode, Task

from rfcube.query.lazy import Lazy
from rfcube.query.origin import lazy_of, on_dask
from rfcube.query.places import values_at
from rfcube.query.window import MISSING, Window
from rfcube.store.stored_array import Index

_CELL = "cell of the cube"  # no formula can name this dimension by chance


def _refuse() -> None:
    raise LookupError("a stand-in has no values")


def _stand_in(variable: xr.Variable) -> xr.Variable:
    name = f"stand-in-{uuid.uuid4().hex}"
    tasks = {(name, at): Task((name, at), _refuse) for at in range(2)}
    return xr.Variable(_CELL, dask.array.Array(tasks, name, ((1, 1),), variable.dtype))


def _tasks_for(array: Any, cell: int) -> dict[Any, Any]:
    return cull(dict(array.dask), [(array.name, cell)])[0]


class CellFormula:
    """It has values only where the lazy variable `within` has."""

    def __init__(
        self, cube: xr.Dataset, within: Hashable, result: Any, inputs: dict[Any, str]
    ) -> None:
        self.name, self.dtype, self.placed_by = result.name, result.dtype, result.name
        self._tasks = _tasks_for(result, 0)
        self._inputs = {name: (x, 0) for name, x in inputs.items() if (x, 0) in self._tasks}
        self._cube, self._within = cube.drop_vars(cube.keys() - self._inputs.keys()), within
        self._axes = cube.variables[within].dims
        self.dims = [dim for name in self._inputs for dim in cube.variables[name].dims]

    def _of(self, values: dict[Any, np.ndarray]) -> np.ndarray:
        given = {key: DataNode(key, values[name]) for name, key in self._inputs.items()}
        return dask.get(self._tasks | given, (self.name, 0))

    def _part(self, name: Hashable, wanted: Index) -> xr.Variable:
        positions = dict(zip(self._axes, wanted, strict=True))
        if (lazy := lazy_of(self._cube, name)) is None:
            return self._cube.variables[name].isel(positions, missing_dims="ignore")
        window = lazy.window.isel(positions)
        return xr.Variable(window.dims, Lazy(lazy.array, window)[()])

    def block(self, wanted: Index) -> np.ndarray:
        within = self._part(self._within, wanted)
        found = np.full(within.shape, np.nan, self.dtype)
        if (there := within.notnull().values).any():
            parts = {
                x: within if x == self._within else self._part(x, wanted) for x in self._inputs
            }
            found[there] = self._of(
                {k: x.set_dims(within.sizes).values[there] for k, x in parts.items()}
            )
        return found

    def filled(self, wanted: Index) -> Index:
        lazy = lazy_of(self._cube, self._within)
        assert lazy
        places = lazy.window.isel(dict(zip(self._axes, wanted, strict=True))).places(
            lazy.array.filled
        )
        return [at[places[dim].to_numpy()] for at, dim in zip(wanted, places, strict=True)]

    def at(self, cells: Index, shared: dict[Any, Any]) -> np.ndarray:
        found = np.full(len(cells[0]), np.nan, self.dtype)
        if (there := np.all([at != MISSING for at in cells], axis=0)).any():
            places = pd.DataFrame(dict(zip(self._axes, cells, strict=True)))[there]
            found[there] = self._of(values_at(self._cube, self._inputs, places))
        return found

    def added(self, cube: xr.Dataset, name: str, attrs: Any) -> xr.Dataset:
        window = Window.of({dim: np.arange(cube.sizes[dim]) for dim in self._axes})
        arrays = {name: (Lazy(self, window), attrs)}
        made, origin = on_dask(cube.encoding["origin"], arrays, dict(cube.indexes))
        cube = cube.assign(made)
        cube.encoding = {**cube.encoding, "origin": origin}
        return cube


def traced(
    cube: xr.Dataset, within: Hashable, formula: Callable[[xr.Dataset], xr.DataArray]
) -> CellFormula | None:
    """None unless `within` is lazy, and the formula for a cell needs no other cell."""
    if not ((lazy := lazy_of(cube, within)) and lazy.ndim):
        return None
    stand_ins = {name: _stand_in(x) for name, x in cube.variables.items() if x.ndim}
    variables = {**cube.variables, **stand_ins}
    with suppress(Exception):  # it may name a dimension; and a fault of its own will come again
        result = formula(xr.Dataset(variables, attrs=cube.attrs).set_coords(list(cube.coords)))
        data, inputs = result.data, {name: x.data.name for name, x in stand_ins.items()}
        needs = (_tasks_for(data, at) for at in range(2))
        mixes = any((x, 1 - at) in own for at, own in enumerate(needs) for x in inputs.values())
        if result.dims == (_CELL,) and not mixes:
            return CellFormula(cube, within, data, inputs)
    return None
