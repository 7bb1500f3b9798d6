"""A stored cube as a lazy xarray Dataset."""

import os

import xarray as xr

from rfcube.cube import accessor  # noqa: F401 (registers `.rf`)
from rfcube.cube.schema import DIMS
from rfcube.cube.store import Store


def open_unchunked(store: str | os.PathLike[str]) -> xr.Dataset:
    """The cube with sorted axes, on xarray's own lazy arrays."""
    path = Store(store).path
    cube = xr.open_zarr(path, chunks=None, consolidated=True, zarr_format=3).rename(width="N")
    # Sorting before Dask is involved costs only the indexes.
    unsorted = [dim for dim in DIMS if not cube.indexes[dim].is_monotonic_increasing]
    cube = cube.isel({dim: cube.indexes[dim].argsort() for dim in unsorted})
    cube = cube.assign_coords(dataset=cube["dataset"].astype(object))
    for variable in cube.variables.values():
        # Only the chunk sizes are kept: the rest would get in the way of saving a selection.
        chunks = dict(zip(variable.dims, variable.encoding.get("chunks", ()), strict=False))
        variable.encoding = {"preferred_chunks": chunks}
    cube.encoding["source"] = str(path)
    return cube


def open_cube(store: str | os.PathLike[str]) -> xr.Dataset:
    """Open a cube, with dimensions (dataset, d, n, N, alpha, seed). No value is read yet.

    Cells that were never computed are NaN. `cube.rf` has the selections that know about them.
    """
    cube = open_unchunked(store)
    return cube.chunk(cube["regret"].encoding["preferred_chunks"])
