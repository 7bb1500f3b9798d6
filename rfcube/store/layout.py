"""The Zarr metadata of a cube's arrays, and the shapes of their chunks."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rfcube.limits import MAX_WIDTH
from rfcube.schema import DIMS, FIBRE_DIMS, Axis, Family, Status
from rfcube.store import names

type Node = dict[str, Any]  # the zarr.json of an array or a group
DONE = np.uint8(Status.DONE)  # comparing with the enumeration would widen a whole chunk

_LEAST_CHUNK = {"dataset": 1, "d": 2, "n": 2, "N": 16, "alpha": 2, "seed": 8}
_CHUNK_CELLS = 2**16
_MOST_OF_A_FURTHER_AXIS = 1024
_EVERY_WIDTH = "every_width"


def chunk_shape(sizes: Mapping[str, int]) -> dict[str, int]:
    """Chunks of about half a megabyte, shaped like the first study, with room left to grow."""
    chunk = dict(_LEAST_CHUNK)
    while math.prod(chunk.values()) < _CHUNK_CELLS:
        # The axis with most chunks; among those that fit in one, the fullest.
        dim = max(DIMS[1:], key=lambda dim: sizes.get(dim, 0) / chunk[dim])
        if 4 * sizes.get(dim, 0) <= chunk[dim]:
            break
        chunk[dim] *= 2
    return chunk


def chunk_over(fibres: Mapping[str, int]) -> dict[str, int]:
    """The chunk of cells for this chunk of fibres."""
    return {dim: fibres.get(dim, _LEAST_CHUNK[dim]) for dim in DIMS}


def _with_further_axes(
    chunk: Mapping[str, int], family: Family, sizes: Mapping[str, int]
) -> dict[str, int]:
    """A chunk of no more cells than any other, made by halving the axes that fill it least."""
    shape = dict(chunk)
    for axis in family.axes:
        shape[axis.name] = min(
            1 << max(sizes[axis.name] - 1, 1).bit_length(), _MOST_OF_A_FURTHER_AXIS
        )
    while math.prod(shape.values()) > _CHUNK_CELLS:
        emptiest = min((dim for dim in shape if shape[dim] > 1), key=lambda x: sizes[x] / shape[x])
        shape[emptiest] //= 2
    return shape


def group_node(attrs: Mapping[str, Any], members: Mapping[str, Node]) -> Node:
    listed = {"kind": "inline", "must_understand": False, "metadata": members}
    return {
        "attributes": attrs,
        "zarr_format": 3,
        "consolidated_metadata": listed,
        "node_type": "group",
    }


def _array_node(chunk: Mapping[str, int], dtype: str, fill: Any, **attrs: Any) -> Node:
    plain = {"name": "bytes", "configuration": {"endian": "little"}}
    return {
        "shape": [MAX_WIDTH + 1 if dim == _EVERY_WIDTH else 0 for dim in chunk],
        "data_type": dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(chunk.values())}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": fill,
        "codecs": [
            {"name": "vlen-utf8", "configuration": {}} if dtype == "string" else plain,
            {"name": "zstd", "configuration": {"level": 1, "checksum": False}},
            {"name": "crc32c"},
        ],
        "attributes": attrs,
        "dimension_names": list(map(names.stored_name, chunk)),
        "zarr_format": 3,
        "node_type": "array",
    }


def axis_node(axis: Axis) -> Node:
    dtype, fill = {str: ("string", ""), int: ("int64", -1), float: ("float64", "NaN")}[axis.type]
    return _array_node({axis.name: 4096}, dtype, fill, **axis.attrs)


def family_nodes(
    family: Family, chunk: Mapping[str, int], sizes: Mapping[str, int]
) -> dict[str, Node]:
    """A family's variables and its status, in a cube with this chunk of cells and these sizes."""
    chunk = _with_further_axes(chunk, family, sizes)
    fibre = {dim: chunk[dim] for dim in FIBRE_DIMS}
    made = {
        name: _array_node(
            fibre if x.per_fibre else chunk, "float64", "NaN", **family.attrs_of(name)
        )
        for name, x in family.variables.items()
    }
    attrs = {
        "long_name": f"status of {family.name}",
        "flag_values": [int(status) for status in Status],
        "flag_meanings": " ".join(status.name.lower() for status in Status),
    }
    return {**made, family.status: _array_node(chunk, "uint8", 0, **attrs)}


def hidden_nodes(chunk: Mapping[str, int]) -> dict[str, Node]:
    fibre = {dim: chunk[dim] for dim in FIBRE_DIMS}
    whole = {**dict.fromkeys(fibre, 1), _EVERY_WIDTH: 2**14}
    arrays: dict[str, Any] = {
        names.FINGERPRINT: (fibre, "uint64", 0, "hash of the sample and the embedding"),
        names.CURVE_WIDTH: (fibre, "int64", 0, "largest width of the kept curve"),
        names.CURVE: (whole, "float64", "NaN", "regret at every width from 0"),
    }
    return {name: _array_node(*x, long_name=title) for name, (*x, title) in arrays.items()}
