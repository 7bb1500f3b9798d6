"""A stored cube as an xarray Dataset that reads nothing until it is asked."""

import json
import math
from typing import Any, Self

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from rfcube.errors import RfcubeError
from rfcube.schema import DIMS, NOT_GAUSSIAN
from rfcube.store.catalogue import Catalogue
from rfcube.store.damage import find_damage, label_faults
from rfcube.store.names import BOOKKEEPING, STATUS, stored_name
from rfcube.store.reader import CURE, Store
from rfcube.store.stored_array import StoredArray

_TASK_CELLS = 2**20
_MOST_TASK_CELLS = 2**22  # with further axes
_FAULTS_NAMED = 3


class _SortedArray(BackendArray):
    """A stored array with its labels in order."""

    def __init__(self, store: Store, name: str, orders: list[np.ndarray]) -> None:
        self._array, self._orders = StoredArray(store, name), orders
        self.shape, self.dtype = tuple(map(len, orders)), self._array.dtype

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # nothing can write to it

    def __getitem__(self, key: Any) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        return self._array.block([order[at] for order, at in zip(self._orders, key, strict=True)])


def task_shape(store: Store) -> dict[str, int]:
    """The stored chunks; or where most of them exist, several to a task, which is quicker."""
    statuses = [store.arrays[family.status] for family in store.families.values()]
    sizes = {dim: len(labels) for dim, labels in store.labels.items()}
    shape: dict[str, int] = {}
    for status in reversed(statuses):
        shape |= dict(zip(status.dims, status.chunks, strict=True))

    def cells(dims: Any) -> int:
        return math.prod(min(shape[dim], sizes[dim]) for dim in dims)

    if statuses and 2 * len(store.chunks.listed(STATUS)) >= math.prod(
        math.ceil(sizes[dim] / shape[dim]) for dim in DIMS
    ):
        for dim in reversed(DIMS[1:]):
            others = cells(other for other in DIMS if other != dim)
            shape[dim] *= max(1, math.ceil(_TASK_CELLS // max(others, 1) / shape[dim]))
    for status in statuses:
        further = status.dims[len(DIMS) :]
        while cells(status.dims) > _MOST_TASK_CELLS and cells(further) > 1:
            shape[max(further, key=lambda dim: cells([dim]))] //= 2
    return shape


def axis_attrs(catalogue: Catalogue, dim: str) -> dict[str, Any]:
    attrs, recipes = dict(catalogue.arrays[stored_name(dim)].attrs), catalogue.attrs["recipes"]
    others = [k for k, x in recipes.items() if x.get("settings", {}).get("embedding") != "gaussian"]
    if others and dim == "dataset":  # on the axis, so that it stays with a single variable
        attrs[NOT_GAUSSIAN] = json.dumps(sorted(others))
    return attrs


def flat_attrs(catalogue: Catalogue) -> dict[str, Any]:
    """The root's attributes, with the nested ones as JSON, which netCDF can hold."""
    attrs = {key: x for key, x in catalogue.attrs.items() if key not in BOOKKEEPING}
    return {
        key: json.dumps(x, sort_keys=True) if isinstance(x, dict | list) else x
        for key, x in attrs.items()
    }


def sorting(store: Store) -> dict[str, np.ndarray]:
    """Along each axis, the stored positions of the labels that readers see."""
    return {dim: store.labels[dim].get_indexer(x) for dim, x in store.catalogue.shown.items()}


def empty_dataset(store: Store) -> xr.Dataset:
    """The cube's sorted axes and its attributes."""
    store.report(label_faults(store), "labels", "but rfcube reads the cube from a second copy")
    axes = {}
    for dim, labels in store.catalogue.shown.items():
        values = labels.to_numpy(store.arrays[stored_name(dim)].dtype)
        axes[dim] = dim, values, axis_attrs(store.catalogue, dim)
    cube = xr.Dataset(coords=axes, attrs=flat_attrs(store.catalogue))
    cube.encoding["source"] = store.location
    return cube


def lazy_dataset(store: Store) -> xr.Dataset:
    """The cube on xarray's own lazy arrays."""
    orders, shape, variables = sorting(store), task_shape(store), {}
    for name in sorted(store.catalogue.family_of):
        dims = store.dims(name)
        lazy = indexing.LazilyIndexedArray(_SortedArray(store, name, [orders[x] for x in dims]))
        encoding = {"preferred_chunks": {dim: shape[dim] for dim in dims}}
        variables[name] = dims, lazy, store.attrs_of(name), encoding
    return empty_dataset(store).assign(variables)


def check_sound(store: Store) -> None:
    """For a command that is about to read a whole cube: any damage is one clear error."""
    faults = [f"{key} {problem}" for key, problem in find_damage(store).faults.items()]
    store.surveyed = False  # what is lost from now on is news
    if faults:
        more = f"; and {len(faults) - _FAULTS_NAMED:,} more" * (len(faults) > _FAULTS_NAMED)
        named = "; ".join(faults[:_FAULTS_NAMED])
        raise RfcubeError(f"{store.location} is damaged: {named}{more}. {CURE}")
