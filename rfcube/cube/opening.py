"""A stored cube as a lazy xarray Dataset."""

import os

import xarray as xr

from rfcube.cube import accessor  # noqa: F401 (registers `.rf`)
from rfcube.cube.damage import find_damage
from rfcube.cube.schema import stored_name
from rfcube.cube.store import Store
from rfcube.errors import RfcubeError


def open_unchunked(store: str | os.PathLike[str]) -> xr.Dataset:
    """The cube with sorted axes, on xarray's own lazy arrays."""
    found = Store(store)
    # The labels come from the commit, and stand in for the axes' own chunks.
    axes = [stored_name(dim) for dim in found.labels]
    cube = xr.open_zarr(
        found.files.store, chunks=None, consolidated=True, zarr_format=3, drop_variables=axes
    ).rename_dims(width="N")
    cube = cube.isel({dim: slice(len(labels)) for dim, labels in found.labels.items()})
    for dim, labels in found.labels.items():
        axis = found.arrays[stored_name(dim)]
        values = labels.to_numpy(object if dim == "dataset" else axis.dtype)
        cube.coords[dim] = dim, values, axis.attrs.asdict()
    # Sorting before Dask is involved costs only the indexes.
    unsorted = {dim: x for dim, x in found.labels.items() if not x.is_monotonic_increasing}
    cube = cube.isel({dim: labels.argsort() for dim, labels in unsorted.items()})
    cube.attrs = {key: value for key, value in found.attrs.items() if key != "labels"}
    for variable in cube.variables.values():
        # Only the chunk sizes are kept: the rest would get in the way of saving a selection.
        chunks = dict(zip(variable.dims, variable.encoding.get("chunks", ()), strict=False))
        variable.encoding = {"preferred_chunks": chunks}
    cube.encoding["source"] = found.location
    return cube


def open_cube(store: str | os.PathLike[str]) -> xr.Dataset:
    """Open a cube, with dimensions (dataset, d, n, N, alpha, seed). No value is read yet.

    Cells that were never computed are NaN. `cube.rf` has the selections that know about them.
    """
    cube = open_unchunked(store)
    chunks = [variable.encoding["preferred_chunks"] for variable in cube.data_vars.values()]
    return cube.chunk({dim: size for sizes in chunks for dim, size in sizes.items()})


def open_sound(store: str | os.PathLike[str]) -> xr.Dataset:
    """`open_cube`, for a command that is about to read it all: any damage is one clear error."""
    if damage := find_damage(found := Store(store)):
        raise RfcubeError(
            f"{found.location} has damaged chunks, in {', '.join(damage)}; "
            "run its study again to recompute them"
        )
    return open_cube(store)
