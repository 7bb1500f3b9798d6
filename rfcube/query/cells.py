"""A Dataset's filled cells as a DataFrame."""

import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.errors import RfcubeError
from rfcube.query.described import RATIOS, axes_of, variable_of, variables_of
from rfcube.query.places import (
    candidates,
    candidates_of,
    crossed,
    filled_places,
    in_order,
    leading_variables,
    ranks,
    values_at,
    with_values,
)
from rfcube.schema import DIMS


def slice_keys(cells: pd.DataFrame) -> list[str]:
    """The columns of a table that tell its cells apart, besides `seed`.

    The table notes them in `attrs`, which pandas keeps through a selection but not a merge. The
    γ, β and φ of `rf.along` are not among them, since they only give N or n another name.
    """
    return [name for name in cells.attrs.get("axes", DIMS) if name in cells and name != "seed"]


def _frame(cube: xr.Dataset, places: pd.DataFrame, values: dict[Any, Any]) -> pd.DataFrame:
    """The labels of these places, then some values. A dimension with no labels has positions."""
    axes = axes_of(cube)
    coords = [name for name in cube.coords if set(cube.variables[name].dims) <= set(places)]
    labels = {str(dim): places[dim].to_numpy() for dim in places} | values_at(cube, coords, places)
    frame = pd.DataFrame(
        {x: labels[x] for x in (*axes, *coords) if x in labels} | values, copy=False
    )
    frame.attrs["axes"] = [name for name, axis in axes.items() if axis != RATIOS.get(name)]
    return frame


def _column_names(cube: xr.Dataset, name: str, dims: Iterable[Hashable]) -> list[str]:
    parts = [
        [
            f"_{dim}{x:.13g}" if isinstance(x, float) else f"_{dim}{x}"
            for x in cube[dim].values.tolist()
        ]
        for dim in dims
    ]
    return [name + "".join(labels) for labels in itertools.product(*parts)]


def table(cube: xr.Dataset, long: bool = False) -> pd.DataFrame:
    """A row for each filled cell, in the order of the axes.

    A variable with axes of its own has a column for each of their labels, such as `accuracy_k5`,
    or if the table is `long`, a row.
    """
    places, spread = in_order(cube, filled_places(cube)), dict[str, Any]()
    by_axes = by_own_axes(cube)
    if long:
        return _long_table(cube, places, by_axes)
    plain = values_at(cube, by_axes.pop((), []), places)
    for own, names in by_axes.items():
        for name, values in values_at(cube, names, crossed(cube, places, own)).items():
            columns = _column_names(cube, name, own)
            spread |= dict(zip(columns, values.reshape(len(places), len(columns)).T, strict=True))
    return _frame(cube, places, plain | spread)


def _long_table(
    cube: xr.Dataset, cells: pd.DataFrame, by_axes: dict[Any, list[str]]
) -> pd.DataFrame:
    """After each cell's row come those of its further labels. Only a fibre's facts are repeated."""
    plain = by_axes.pop((), [])
    facts = [name for name in plain if cube.variables[name].ndim < len(cells.columns)]
    parts = [(cells, plain)] * (plain != facts or not by_axes)
    for own, names in by_axes.items():
        alike = [x for x in names if cube.variables[x].ndim == len(cells.columns) + len(own)]
        found = [with_values(cube, *x) for x in candidates_of(cube, alike)]
        at = pd.concat(found) if alike == names else crossed(cube, cells, own)
        parts.append((in_order(cube, at[[*cells, *own]]), [*facts, *names]))
    frames = [_frame(cube, at, values_at(cube, names, at)) for at, names in parts]
    axes = [*dict.fromkeys(name for frame in frames for name in frame.attrs["axes"])]
    whole = {dim: "Int64" for own in by_axes for dim in own if cube[dim].dtype.kind == "i"}
    order = np.argsort(ranks(cube, pd.concat([at[[*cells]] for at, _ in parts])), kind="stable")
    rows = pd.concat(frames).take(order).reset_index(drop=True).astype(whole)
    rows.attrs["axes"] = axes
    return rows[[*axes, *rows.columns.drop(axes)]]


def by_own_axes(cube: xr.Dataset) -> dict[Any, list[str]]:
    """The variables, by the dimensions that they have besides those of every cell."""
    shared, found = leading_variables(cube)[1], dict[Any, list[str]]()
    for name in variables_of(cube):
        own = tuple(dim for dim in cube.variables[name].dims if dim not in shared)
        found.setdefault(own, []).append(name)
    return found


def only(cube: xr.Dataset, names: Sequence[str]) -> xr.Dataset:
    """With all its coordinates, but only the variables that `cells_of` needs for these."""
    for name in names:
        variable_of(cube, name)
    leading, dims = leading_variables(cube)
    placed = set(dims) <= set(cube.variables[names[0]].dims)
    return cube.drop_vars(set(cube) - {*names, *([] if placed else leading[:1])})


def cells_of(cube: xr.Dataset, names: Sequence[str]) -> pd.DataFrame:
    """A row for each value of the first variable, along its own axes too, with the others beside.

    Rows that agree in every axis but `seed` may be averaged, so a repeated label is refused.
    """
    cube, first = only(cube, names), names[0]
    leading, shared = leading_variables(cube)
    anchor = first if set(shared) <= set(cube.variables[first].dims) else leading[0]
    dims = list(dict.fromkeys(dim for x in (anchor, *names) for dim in cube.variables[x].dims))
    for dim in dims:
        if dim in cube.indexes and not (index := cube.indexes[dim]).is_unique:
            raise RfcubeError(
                f"{dim} has the label {index[index.duplicated()].tolist()[0]!r} twice: select "
                "each once, and join cubes that share labels along a new dimension"
            )
    places = in_order(cube, candidates(cube, anchor))
    places = crossed(cube, places, [dim for dim in dims if dim not in places])
    values = values_at(cube, names, places)
    if not (present := pd.notna(values[first])).all():
        places, values = places[present], {name: x[present] for name, x in values.items()}
    return _frame(cube, places, values)
