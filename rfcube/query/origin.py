"""Dask arrays that remember the sparse arrays behind them.

Selecting from a Dask array makes a task for each chunk, the empty ones too. So a Dataset keeps the
lazy arrays that its Dask arrays were made from, and `cube.rf` selects and reads from those. Any
change to a Dask array changes its name, by which an altered variable is told from such a one.
"""

import itertools
import math
import uuid
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import dask.array
import numpy as np
import pandas as pd
import xarray as xr
from dask.base import tokenize

from rfcube.query.lazy import Lazy, fill_of
from rfcube.query.window import MISSING, Window, picked
from rfcube.store.reader import Store
from rfcube.store.stored_array import as_slice

_LEAST_TASK_CELLS = 2**16
type Labels = Mapping[Any, pd.Index]


@dataclass(frozen=True, eq=False)
class Origin:
    store: Store
    tasks: Mapping[Any, int]  # the size of a Dask chunk along each dimension that is cut up
    arrays: Mapping[str, Lazy] = field(default_factory=dict)  # by the name of each Dask array
    labels: Mapping[str, Labels] = field(default_factory=dict)  # those that each had when made
    _selected: dict[Any, Lazy | None] = field(default_factory=dict)
    _windows: dict[Any, Window] = field(default_factory=dict)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def behind(self, data: Any, coords: xr.Coordinates) -> Lazy | None:
        """That of one of its Dask arrays, or of one that plain xarray has selected from it."""
        if data.name not in self.arrays and data.name not in self._selected:
            bases = (x for x in data.dask.layers if x in self.arrays)
            self._selected[data.name] = next(
                (self._guessed(x, data.name, coords) for x in bases), None
            )
        return self.arrays.get(data.name) or self._selected[data.name]

    def _guessed(self, base: str, name: str, coords: xr.Coordinates) -> Lazy | None:
        """The labels suggest a selection. It is the right one if Dask gives it the same name."""
        lazy, ways = self.arrays[base], dict[Any, list[Any]]()
        for dim in lazy.window.dims:
            index = self.labels[base].get(dim)
            if dim in coords and index is not None and index.is_unique:
                at = index.get_indexer(np.ravel(coords.variables[dim]))
                if not len(at) or MISSING in at:
                    return None
                if not coords.variables[dim].ndim:
                    ways[dim] = [at.item()]
                elif not np.array_equal(at, range(len(index))):
                    ways[dim] = [at, as_slice(at)]
        twin = dask.array.Array({}, base, tuple((x,) for x in lazy.shape), lazy.dtype)
        for way in itertools.product(*ways.values()):
            positions = dict(zip(ways, way, strict=True))
            if xr.Variable(lazy.window.dims, twin).isel(positions).data.name == name:
                key = lazy.window, tokenize(positions)  # variables that share one are read faster
                return Lazy(lazy.array, self._windows.setdefault(key, lazy.window.isel(positions)))
        return None


def lazy_of(cube: xr.Dataset, name: Hashable) -> Lazy | None:
    """What is behind a variable, if it still holds just those values."""
    variable, origin = cube.variables[name], cube.encoding.get("origin")
    if origin is None or variable.chunks is None:
        return None
    found = origin.behind(variable.data, cube.coords)
    return found if found and found.window.dims == variable.dims else None


def on_dask(
    origin: Origin, arrays: Mapping[Any, tuple[Lazy, Any]], labels: Labels
) -> tuple[dict[Any, xr.Variable], Origin]:
    """Variables of these arrays with their attributes, and the origin that knows them too."""
    made = {}
    for name, (lazy, attrs) in arrays.items():
        # A new name, or a cluster could answer from what it kept of the cube before it filled. With
        # the array inline, Dask finds the tasks that it needs without listing all the others.
        data = dask.array.from_array(
            lazy,
            tuple(origin.tasks.get(dim, -1) for dim in lazy.window.dims),
            name=f"cube-{uuid.uuid4().hex}",
            fancy=False,
            meta=np.empty(0),
            inline_array=True,
        )
        made[name] = xr.Variable(lazy.window.dims, data, attrs)
    known = {made[name].data.name: lazy for name, (lazy, _) in arrays.items()}
    labelled = {**origin.labels, **dict.fromkeys(known, labels)}
    return made, replace(origin, arrays={**origin.arrays, **known}, labels=labelled)


def _worth_a_task(tasks: Mapping[Any, int], windows: list[Window]) -> dict[Any, int]:
    """Longer along the dimensions that a selection has left, if it has made a task small."""
    sizes = [dict(zip(x.dims, x.shape, strict=True)) for x in windows]
    tasks = {dim: tasks.get(dim, size) for own in sizes for dim, size in own.items()}
    for dim, size in reversed(max(sizes, key=len).items()):
        while tasks[dim] < size and all(
            math.prod(min(tasks[x], own[x]) for x in own) < _LEAST_TASK_CELLS for own in sizes
        ):
            tasks[dim] *= 2
    return tasks


def at_positions(cube: xr.Dataset, positions: Mapping[Any, Any]) -> xr.Dataset:
    """`Dataset.isel`, which for lazy variables costs nothing and keeps their origin.

    Positions that vary along other dimensions are a Variable, with `MISSING` for an empty cell.
    """
    lazy = {name: found for name in cube if (found := lazy_of(cube, name))}
    present = {
        dim: x.clip(min=0) if isinstance(x, xr.Variable) else x for dim, x in positions.items()
    }
    coords = cube.coords.to_dataset().isel(present, missing_dims="ignore").coords
    made, encoding = dict[Any, xr.Variable](), dict(cube.encoding)
    if lazy:
        windows = {x: x.isel(positions) for x in {x.window for x in lazy.values()}}
        tasks = _worth_a_task(encoding["origin"].tasks, [windows[x.window] for x in lazy.values()])
        made, encoding["origin"] = on_dask(
            Origin(encoding["origin"].store, tasks),
            {
                k: (Lazy(x.array, windows[x.window]), cube.variables[k].attrs)
                for k, x in lazy.items()
            },
            dict(coords.indexes),
        )
    variables = {
        name: made[name] if name in made else picked(x, positions, fill_of(x.dtype))
        for name, x in cube.data_vars.variables.items()
    }
    selection = xr.Dataset(variables, coords, cube.attrs)
    selection.encoding = encoding
    return selection
