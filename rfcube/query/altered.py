"""Reading variables that plain xarray has made or changed, which nothing is known about."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from rfcube.arrays import groups

_READ_WHOLE = 2**16  # cells; a smaller variable is not worth Dask's tasks
type Block = tuple[int, ...]


def _for_blocks(
    array: Any, function: Callable[[np.ndarray, Any], Any], given: dict[Block, Any]
) -> Delayed:
    """A function of some blocks of a Dask array, each with its own second argument, joined."""
    name = f"cells-{uuid.uuid4().hex}"
    parts: dict[Any, Task] = {
        (name, *block): Task(
            (name, *block), function, TaskRef((array.name, *block)), DataNode(None, x)
        )
        for block, x in given.items()
    }
    # One graph: a delayed call for each block would go through all the empty blocks each time.
    tasks = {**parts, name: Task(name, _joined, *map(TaskRef, parts))}
    return Delayed(name, HighLevelGraph.from_collections(name, tasks, [array]))


def _joined(*parts: np.ndarray) -> np.ndarray:
    return np.concatenate(parts)


def _with_values(block: np.ndarray, corner: Any) -> np.ndarray:
    return np.argwhere(pd.notna(block)) + corner


def _readable(variable: xr.Variable) -> xr.Variable:
    """On Dask, or else in memory if it is small or has no chunks to go by."""
    preferred = variable.encoding.get("preferred_chunks")
    if variable.chunks is None and preferred and variable.size > _READ_WHOLE:
        chunks = {dim: preferred.get(dim, -1) for dim in variable.dims}
        return variable.chunk(chunks, name=f"cube-{uuid.uuid4().hex}", inline_array=True)
    return variable if variable.chunks and variable.size else variable.compute()


def _starts(variable: xr.Variable) -> list[np.ndarray]:
    return [np.cumsum((0, *sizes)) for sizes in variable.data.chunks]


def scanned(variable: xr.Variable) -> pd.DataFrame:
    """The places where it has a value."""
    if (variable := _readable(variable)).chunks is None:
        found = _with_values(variable.values, 0)
    else:
        starts = _starts(variable)
        corners = {
            block: np.array([start[at] for start, at in zip(starts, block, strict=True)])
            for block in np.ndindex(variable.data.numblocks)
        }
        found = _for_blocks(variable.data, _with_values, corners).compute()
    return pd.DataFrame(found, columns=list(variable.dims))


def _picking(variable: xr.Variable, places: pd.DataFrame) -> tuple[Any, Any]:
    """Its values at these places, perhaps still to be computed, and the order that they are in."""
    index = tuple(places[dim].to_numpy() for dim in variable.dims)
    if variable.chunks is None:
        return variable.values[index], slice(None)
    starts = _starts(variable)
    numbers = [np.searchsorted(s, at, "right") - 1 for s, at in zip(starts, index, strict=True)]
    members, within = groups(np.ravel_multi_index(numbers, variable.data.numblocks)), {}
    for own in members:
        block = tuple(int(axis[own[0]]) for axis in numbers)
        within[block] = tuple(at[own] - s[i] for at, s, i in zip(index, starts, block, strict=True))
    return _for_blocks(variable.data, np.ndarray.__getitem__, within), np.concatenate(members)


def read(variables: Mapping[Any, xr.Variable], places: pd.DataFrame) -> dict[Any, np.ndarray]:
    """Each variable at these places. Only the chunks that hold some of them are computed."""
    found = {name: np.empty(len(places), x.dtype) for name, x in variables.items()}
    parts = {name: _picking(_readable(x), places) for name, x in variables.items() if len(places)}
    delayed = {name: x for name, (x, _) in parts.items() if isinstance(x, Delayed)}
    computed = dask.compute(delayed)[0] if delayed else {}  # which would load `distributed`
    for name, (values, order) in parts.items():
        found[name][order] = computed.get(name, values)
    return found
