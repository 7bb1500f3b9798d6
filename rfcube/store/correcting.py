"""`drop` and `rename`. Each takes effect in one write of the root, and moves no value."""

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rfcube.errors import RfcubeError, nearest
from rfcube.schema import DIMS, Family
from rfcube.store import names
from rfcube.store.catalogue import Catalogue
from rfcube.store.editor import Editor
from rfcube.store.layout import DONE
from rfcube.store.reader import Store
from rfcube.store.repair import finish_edit
from rfcube.store.writer import writing
from rfcube.study.settings import check_label


class _Loss(NamedTuple):
    cells: dict[str, int]  # that are done, by family
    families: list[Family]  # that have nothing left
    labels: dict[str, list[Any]]  # that no cell uses any more


def _check_dataset(cube: Store, label: str) -> None:
    if label not in cube.recipes:
        hint = f"; {nearest(label, cube.recipes)}" if cube.recipes else ""
        raise RfcubeError(f"{cube.location} has no dataset '{label}'{hint}")


def _with_its_laws(cube: Store, measure: str) -> list[Family]:
    if (family := cube.catalogue.family_of.get(measure)) is None:
        raise RfcubeError(
            f"{cube.location} has no measure '{measure}'; {nearest(measure, cube.families)}"
        )
    if family.status == names.STATUS:
        raise RfcubeError(f"every cube has '{measure}', so it goes only with its dataset")
    laws = [x for x in cube.families.values() if x.variables[x.name].predicts in family.variables]
    return [family, *(x for x in laws if x is not family)]


def _loss(cube: Store, dataset: str | None, measure: str | None) -> _Loss:
    if dataset is not None:
        _check_dataset(cube, dataset)
    gone = [] if measure is None else _with_its_laws(cube, measure)
    place = -1 if dataset is None else cube.labels["dataset"].get_loc(dataset)
    lost, kept = ({dim: set[int]() for dim in cube.labels} for _ in range(2))
    cells, emptied = dict[str, int](), []
    for family in cube.families.values():
        fates = set()
        for corner, status in cube.statuses(family.status):
            if not status.any():
                continue
            fates.add(is_lost := family in gone or corner[0] == place)
            if is_lost:
                cells[family.name] = cells.get(family.name, 0) + int((status == DONE).sum())
            for axis, dim in enumerate(family.dims):
                used = np.moveaxis(status, axis, 0).reshape(status.shape[axis], -1).any(axis=1)
                (lost if is_lost else kept)[dim].update(corner[axis] + np.flatnonzero(used))
        if family in gone or (fates == {True} and family.status != names.STATUS):
            emptied.append(family)
    unused = {dim: x[sorted(lost[dim] - kept[dim])].tolist() for dim, x in cube.labels.items()}
    return _Loss(cells, emptied, {dim: x for dim, x in unused.items() if x and dim != "dataset"})


def _relabelled(catalogue: Catalogue, old: str, new: str) -> dict[str, Any]:
    """A copy of the root's attributes, with another label in a dataset's place."""
    attrs = copy.deepcopy(catalogue.attrs)
    attrs["labels"]["dataset"][catalogue.labels["dataset"].get_loc(old)] = new
    attrs["recipes"] = {new if x == old else x: recipe for x, recipe in attrs["recipes"].items()}
    sealed = attrs.setdefault(names.SEALED_AS, {})
    sealed[new] = sealed.pop(old, old)
    return attrs


def _without(catalogue: Catalogue, dataset: str | None, loss: _Loss) -> Catalogue:
    attrs, unused = copy.deepcopy(catalogue.attrs), dict(loss.labels)
    if dataset is not None:
        # Its place is never used again, so that even plain xarray cannot mistake another for it.
        marker = f"(dropped {len(catalogue.dropped.get('dataset', ())) + 1})"
        while marker in catalogue.labels["dataset"]:
            marker = f"({marker})"
        attrs, unused["dataset"] = _relabelled(catalogue, dataset, marker), [marker]
        del attrs["recipes"][marker], attrs[names.SEALED_AS][marker]
    attrs[names.DROPS] = attrs.get(names.DROPS, 0) + 1
    dims = {dim for x in catalogue.families.values() if x not in loss.families for dim in x.dims}
    axes = attrs["labels"].keys() - dims - {*DIMS}
    gone = axes | {name for x in loss.families for name in (*x.variables, x.status)}
    attrs["labels"] = {dim: labels for dim, labels in attrs["labels"].items() if dim not in axes}
    dropped = {x: [*catalogue.dropped.get(x, ()), *unused.get(x, ())] for x in attrs["labels"]}
    attrs[names.DROPPED] = {dim: labels for dim, labels in dropped.items() if labels}
    for recipe in attrs["recipes"].values():
        if own := {k: x for k, x in recipe.pop("measures", {}).items() if k not in gone}:
            recipe["measures"] = own
    left = Catalogue(attrs, {name: x for name, x in catalogue.nodes.items() if name not in gone})
    statuses = [left.arrays[family.status] for family in left.families.values()]
    keys = [
        names.chunk_key(x.name, at)
        for x in statuses
        for at in catalogue.tallied(x.name)
        if x.has(at)
    ]
    return replace(left, tally={key: catalogue.tally[key] for key in keys})


def _commit(cube: Editor, new: Catalogue) -> None:
    before = {
        "dataset": cube.attrs["labels"]["dataset"],
        "arrays": sorted(cube.arrays.keys() - new.arrays.keys()),
    }
    cube.commit(replace(new, attrs={**new.attrs, names.UNFINISHED: before}))
    finish_edit(cube)


def drop(
    store: str | os.PathLike[str],
    dataset: str | None = None,
    measure: str | None = None,
    *,
    confirm: Callable[[dict[str, int]], bool] | None = None,
) -> dict[str, int]:
    """Remove a dataset or a measure from a cube, for good.

    Parameters
    ----------
    store : path or URL
    dataset : str, optional
        The label to remove, with all its cells.
    measure : str, optional
        The measure to remove, with its laws and the variables that are computed with it.
    confirm : callable, optional
        It is given what will be lost. Unless it returns true, nothing is changed.

    Returns
    -------
    dict
        The number of filled cells that each measure and law has lost.
    """
    if (dataset is None) == (measure is None):
        raise RfcubeError("name either a dataset or a measure to drop")
    cube = Store(store)
    cube.files.check_writable()
    cube.surveyed = True  # a damaged dataset can be dropped too
    expected = _loss(cube, dataset, measure)
    if confirm and not confirm(dict(expected.cells)):
        raise RfcubeError("nothing was dropped")
    with writing(cube.location, {}) as writer:
        loss = _loss(writer, dataset, measure)
        if confirm and (loss.cells, writer.recipes) != (expected.cells, cube.recipes):
            raise RfcubeError(f"{cube.location} has changed meanwhile, so nothing was dropped")
        _commit(writer, _without(writer.catalogue, dataset, loss))
    return loss.cells


def _check_renaming(cube: Store, old: str, new: str) -> None:
    _check_dataset(cube, old)
    check_label(new)
    if new in cube.labels["dataset"]:
        raise RfcubeError(f"{cube.location} already has a dataset '{new}'")


def rename(store: str | os.PathLike[str], old: str, new: str) -> None:
    """Change a dataset's label. Its values and its recipe stay as they are.

    Parameters
    ----------
    store : path or URL
    old, new : str
        The cube must not have the new label yet.
    """
    _check_renaming(cube := Store(store), old, new)
    with writing(cube.location, {}) as writer:
        _check_renaming(writer, old, new)
        _commit(writer, replace(writer.catalogue, attrs=_relabelled(writer.catalogue, old, new)))
