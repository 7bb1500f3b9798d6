"""A cube as a netCDF-4 file, in which only the chunks with filled cells take room."""

import json
import math
import zlib
from typing import Any

import h5netcdf
import h5py
import numpy as np

from rfcube.schema import DIMS
from rfcube.store import names
from rfcube.store.catalogue import Array
from rfcube.store.dataset import axis_attrs, flat_attrs
from rfcube.store.joining import Column, Joined
from rfcube.store.reader import Positions, Tiles, by_chunk

_CHUNK_COST = 4000  # writing any chunk takes as long as compressing this many empty cells


def _chunk_shape(array: Array, cells: Positions) -> tuple[int, ...]:
    """The cube's own, cut to one label along each axis where that leaves less to compress."""
    shape = [max(min(size, end), 1) for size, end in zip(array.chunks, array.shape, strict=True)]
    some = [cells[dim][:: len(cells[dim]) // 2**16 + 1] for dim in array.dims]

    def cost(sizes: list[int]) -> int:
        numbers = np.ravel_multi_index(
            [at // x for at, x in zip(some, sizes, strict=True)], array.shape
        )
        return len(np.unique(numbers)) * (math.prod(sizes) + _CHUNK_COST)

    for axis in range(len(shape) if len(some[0]) else 0):
        shape = min(shape, [*shape[:axis], 1, *shape[axis + 1 :]], key=cost)
    return tuple(shape)


def _write_column(group: Any, raw: h5py.File, column: Column, tiles: Tiles) -> None:
    array = column.array
    fill = {"fillvalue": np.nan} if array.dtype.kind == "f" else {}
    made = group.create_variable(
        array.name.rpartition("/")[2],
        array.dims,
        array.dtype,
        chunks=array.chunks,
        compression="gzip",
        **fill,
    )
    flags = (
        {"flag_values": np.uint8(array.attrs["flag_values"])}
        if "flag_values" in array.attrs
        else {}
    )
    made.attrs.update(array.attrs | flags)
    target = raw[array.name].id
    for chunk, values, held in column.chunks(tiles):
        # Measured values do not compress, but level 0 still gives them a checksum.
        level = 0 if array.dtype.kind == "f" and held.mean() > 0.5 else 1
        target.write_direct_chunk(
            tuple(np.multiply(chunk, array.chunks)), zlib.compress(values.data, level)
        )


def write_netcdf(file: str, joined: Joined) -> None:
    catalogue = joined.catalogue
    with h5py.File(file, "w", track_order=True) as raw, h5netcdf.File(raw, "w") as root:
        root.attrs.update(flat_attrs(catalogue))
        for dim in dict.fromkeys([*DIMS, *catalogue.labels]):
            labels, root.dimensions[dim] = catalogue.labels[dim], len(catalogue.labels[dim])
            kind = h5py.string_dtype() if dim == "dataset" else labels.dtype
            axis = root.create_variable(dim, (dim,), kind, data=labels.to_numpy(kind))
            axis.attrs.update(axis_attrs(catalogue, dim))
        hidden = root.create_group(names.HIDDEN)
        cells: Positions = {}
        for column in joined.columns():
            if column.cells is not cells:
                cells, shape = column.cells, _chunk_shape(column.array, column.cells)
                tiles = by_chunk(column.array._replace(chunks=shape), cells)
            column = column._replace(array=column.array._replace(chunks=shape))
            _write_column(hidden if "/" in column.array.name else root, raw, column, tiles)
        hidden.attrs["failures"] = json.dumps(joined.failures)
