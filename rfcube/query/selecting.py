"""Selections that know about empty cells, real-valued labels and labels already selected."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.errors import RfcubeError, nearest
from rfcube.query.described import RATIOS
from rfcube.query.origin import at_positions
from rfcube.query.places import candidates_of, filled_places, leading_variables, with_values
from rfcube.schema import DIMS, real_label
from rfcube.study.sweeps import ratios, scaled_pairs, scaled_width

_OPTIONS = ("method", "tolerance", "drop")


class MissingLabelError(RfcubeError, KeyError):
    """A KeyError, as xarray's own, which reads as a sentence."""

    __str__ = RfcubeError.__str__


def _meant(given: Any, axis: np.ndarray) -> Any:
    """The labels of a real-valued axis that some numbers stand for."""
    if isinstance(given, slice):
        return slice(_meant(given.start, axis), _meant(given.stop, axis), given.step)
    if axis.dtype.kind != "f" or (numbers := np.asarray(given)).dtype.kind not in "fiu":
        return given
    known = np.array([real_label(label) for label in axis])

    def one(number: float) -> float:
        # Format 1 kept 12 decimals of α, which is a little coarser.
        close = np.isclose(known, real_label(number), 1e-11, 0)
        return axis[close][np.abs(axis[close] - number).argmin()] if close.any() else number

    found = np.reshape([one(number) for number in numbers.ravel().tolist()], numbers.shape)
    return given.copy(data=found) if isinstance(given, xr.DataArray) else found[()]


def _at_labels(cube: xr.Dataset, labels: Mapping[str, Any], **options: Any) -> xr.Dataset:
    for dim, at in labels.items():
        axis = cube[dim].values
        own = options if axis.dtype.kind in "iuf" else {}  # names have no nearest
        try:
            cube = cube.sel({dim: _meant(at, axis)}, **own)
        except KeyError, IndexError:
            raise MissingLabelError(
                f"cannot find {dim} = {at}: this Dataset has {dim}: {np.ravel(axis)[:30].tolist()}"
            ) from None
    return cube


def _check_held(cube: xr.Dataset, name: str, given: Any, **options: Any) -> None:
    """A coordinate that is no longer a dimension can only be asked for the labels that it has."""
    held = np.unique(cube[name])
    if _at_labels(xr.Dataset(coords={name: held}), {name: given}, **options)[name].size < len(held):
        raise MissingLabelError(
            f"{name} is no longer a dimension, so {name} = {given!r} cannot be selected. "
            f"This Dataset has {name}: {held[:30].tolist()}"
        )


def _follow(cube: xr.Dataset, dim: str, labels: xr.DataArray) -> xr.Dataset:
    """Select labels that vary with d, with empty cells where the axis lacks one."""
    if dim not in cube.dims:
        raise RfcubeError(f"{dim} has already been selected, so it cannot follow d")
    if not cube.sizes[dim] or not cube.indexes[dim].is_unique:
        raise RfcubeError(f"to follow d, {dim} needs labels, and each only once")
    found = cube.indexes[dim].get_indexer(labels.values.ravel()).reshape(labels.shape)
    followed = xr.Variable(labels.dims, labels.values.astype(np.int64), cube[dim].attrs)
    ratios = {name: x for name, x in labels.coords.variables.items() if name not in cube.coords}
    cube = at_positions(cube.assign_coords(ratios), {dim: xr.Variable(labels.dims, found)})
    return cube.assign_coords({dim: followed})


def _without_empty_labels(
    cube: xr.Dataset, positions: dict[str, Any], largest: list[str]
) -> xr.Dataset:
    """Those of these positions that have filled cells. Along each of `largest`, the greatest."""
    measures = at_positions(cube[leading_variables(cube)[0]], positions)
    found = filled_places(measures)
    follow: dict[str, Any] = {}
    for dim in [dim for dim in largest if dim in found and len(found)]:
        keys = [key for key in found if key not in (*DIMS[2:], *RATIOS, dim, *follow)]
        labels = pd.Series(measures[dim].values[found[dim]], found.index)
        top = (
            labels.groupby([found[key] for key in keys]).transform("max") if keys else labels.max()
        )
        found, follow[dim] = found[labels == top], (keys, labels)
    kept = {dim: np.sort(found[dim].unique()) for dim in found}
    kept = {dim: positions[dim][at] if dim in positions else at for dim, at in kept.items()}
    cube = at_positions(cube, positions | kept)
    for dim, (keys, labels) in follow.items():
        if cube.sizes[dim] == 1:
            cube = at_positions(cube, {dim: 0})
            continue
        keys = [key for key in keys if cube.sizes[key] > 1]
        greatest = labels[found.index].groupby([found[key] for key in keys]).max()
        grid = greatest.to_xarray().fillna(greatest.max()).drop_vars(keys)
        cube = _follow(cube, dim, grid)
    return cube


def _without_empty_own_labels(cube: xr.Dataset) -> xr.Dataset:
    """Along the axes that only some measures have. One with no value at all stays as it is.

    With no labels it would also empty whatever is crossed with it, as in `to_dataframe`.
    """
    names, shared = leading_variables(cube)
    further = [name for name in names if cube.variables[name].ndim > len(shared)]
    used: dict[Any, set[int]] = defaultdict(set)
    for own, places in candidates_of(cube, further):
        for dim in places.columns.drop(shared):
            for some in (
                places.drop_duplicates(dim),
                places,
            ):  # a cell for each label may settle it
                used[dim].update(with_values(cube, own, some[~some[dim].isin(used[dim])])[dim])
    kept = {dim: sorted(at) for dim, at in used.items() if 0 < len(at) < cube.sizes[dim]}
    return at_positions(cube, kept) if kept else cube


def select(cube: xr.Dataset, labels: Mapping[str, Any], keep_empty: bool = False) -> xr.Dataset:
    """`rf.sel`. With `keep_empty`, labels with no filled cell may stay, which is quicker."""
    labels, known = dict(labels), [str(name) for name in (*cube.coords, *cube.dims)]
    options = {key: labels.pop(key) for key in _OPTIONS if key in labels and key not in known}
    drop = options.pop("drop", False)
    if unknown := labels.keys() - known:
        name = min(unknown)
        raise MissingLabelError(f"unknown axis '{name}'; {nearest(name, dict.fromkeys(known))}")
    largest = [dim for dim in ("d", "n") if isinstance(labels.get(dim), str)]
    for dim in largest:
        if (word := labels.pop(dim)).lower() != "max":
            raise RfcubeError(
                f"{dim} = '{word}' is no label of a cube: give a number, or 'max' for the "
                "largest that has data, which is 'all' if the study asked for that"
            )
    free = {dim: at for dim, at in labels.items() if dim in cube.dims or dim in cube.indexes}
    positions: dict[str, Any] = {}
    if any(isinstance(at, xr.DataArray) and at.ndim for at in free.values()) or any(
        isinstance(cube.indexes.get(dim), pd.MultiIndex) or dim not in cube.dims for dim in free
    ):  # xarray may make new dimensions of these
        cube = _at_labels(cube, free, **options)
    else:
        for dim, at in free.items():
            axis = xr.Dataset({"place": (dim, np.arange(cube.sizes[dim]))}, {dim: cube[dim].values})
            positions[dim] = _at_labels(axis, {dim: at}, **options)["place"].values[()]
    if largest or not keep_empty:
        cube = _without_empty_own_labels(_without_empty_labels(cube, positions, largest))
    elif positions:
        cube = at_positions(cube, positions)
    for name in labels.keys() - free.keys():
        if cube[name].size:
            _check_held(cube, name, labels[name], **options)
    return cube.drop_vars([dim for dim in free if drop and not cube[dim].ndim])


def _ratio_axis(name: str, values: Any) -> xr.DataArray:
    checked = ratios(name, values)
    axis = xr.DataArray(checked, coords={name: (name, checked, RATIOS[name].attrs)})
    return axis.squeeze() if np.ndim(values) == 0 else axis


def along(cube: xr.Dataset, gamma: Any = None, beta: Any = None, phi: Any = None) -> xr.Dataset:
    """`rf.along`."""
    if gamma is None and beta is None and phi is None:
        raise RfcubeError("along needs gamma, beta or phi")
    if "d" not in cube.coords:
        raise RfcubeError("along needs a cube that still has d")
    by_width = gamma is not None or beta is not None
    if taken := {*["gamma", "beta"] * by_width, *["phi"] * (phi is not None)} & set(cube.coords):
        raise RfcubeError(f"the cube already has an axis '{min(taken)}': rename it first")
    d = cube["d"].reset_coords(drop=True) if cube["d"].ndim else cube["d"].item()
    if by_width:
        gammas = _ratio_axis("gamma", 1 if gamma is None else gamma)
        betas = _ratio_axis("beta", 1 if beta is None else beta)
        cube = _follow(cube, "N", scaled_width(d, gammas, betas))
    if phi is not None:
        cube = _follow(cube, "n", scaled_pairs(d, _ratio_axis("phi", phi)))
    return cube
