"""A stored cube as a lazy xarray Dataset."""

import os

import xarray as xr

from rfcube.query.lazy import Lazy
from rfcube.query.origin import Origin, lazy_of, on_dask
from rfcube.query.window import Window
from rfcube.store.dataset import check_sound, empty_dataset, sorting, task_shape
from rfcube.store.reader import Store
from rfcube.store.stored_array import StoredArray


def cube_of(store: Store) -> xr.Dataset:
    cube, orders, names = empty_dataset(store), sorting(store), sorted(store.catalogue.family_of)
    windows = {x: Window.of({dim: orders[dim] for dim in x}) for x in set(map(store.dims, names))}
    arrays = {
        x: (Lazy(StoredArray(store, x), windows[store.dims(x)]), store.attrs_of(x)) for x in names
    }
    variables, origin = on_dask(Origin(store, task_shape(store)), arrays, dict(cube.indexes))
    cube.update(variables)
    cube.encoding |= {"origin": origin, "whole": origin}
    return cube


def is_as_opened(cube: xr.Dataset) -> bool:
    """Whether a Dataset is a whole stored cube, with nothing selected, added or changed."""
    whole = cube.encoding.get("whole")
    return (
        whole is not None
        and {x: lazy_of(cube, x) for x in cube} == {x.array.name: x for x in whole.arrays.values()}
        and xr.Coordinates(next(iter(whole.labels.values()))).equals(cube.coords)
    )


def open_sound(store: str | os.PathLike[str]) -> xr.Dataset:
    """A cube, for a command that is about to read it all: any damage is one clear error."""
    check_sound(found := Store(store))
    return cube_of(found)
