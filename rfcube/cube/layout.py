"""Making an empty cube on disk."""

import math
import shutil
import uuid
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from rfcube.cube import schema
from rfcube.limits import MAX_WIDTH

_LEAST_CHUNK = {"dataset": 1, "d": 2, "n": 2, "N": 16, "alpha": 2, "seed": 8}
_CHUNK_CELLS = 2**16


def chunk_shape(sizes: Mapping[str, int]) -> dict[str, int]:
    """Chunks of about half a megabyte, shaped like the first study, with room left to grow."""
    chunk = dict(_LEAST_CHUNK)
    while math.prod(chunk.values()) < _CHUNK_CELLS:
        # The axis with most chunks; among those that fit in one, the fullest.
        dim = max(schema.DIMS[1:], key=lambda dim: sizes[dim] / chunk[dim])
        if 4 * sizes[dim] <= chunk[dim]:
            break
        chunk[dim] *= 2
    return chunk


def commit(path: Path) -> None:
    """Publish the arrays' present shapes to readers, all in one write."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        warnings.filterwarnings("ignore", "Object at .* is not recognized")  # such as .DS_Store
        zarr.consolidate_metadata(path)


def _add_arrays(root: zarr.Group, chunk: Mapping[str, int]) -> None:
    def add(name: str, axes: Mapping[str, int], dtype: Any, fill: Any, **attributes: Any) -> None:
        root.create_array(
            name,
            shape=[0 if dim in schema.DIMS else MAX_WIDTH + 1 for dim in axes],
            chunks=tuple(axes.values()),
            dtype=dtype,
            fill_value=fill,
            dimension_names=[schema.STORED_NAMES.get(dim, dim) for dim in axes],
            compressors=[ZstdCodec(level=1), Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            attributes=attributes,
        )

    for dim, (dtype, title) in schema.AXES.items():
        fill = "" if dtype is str else -1
        add(schema.STORED_NAMES[dim], {dim: 4096}, dtype, fill, long_name=title)
    fibre = {dim: chunk[dim] for dim in schema.FIBRE_DIMS}
    for axes, variables in ((chunk, schema.CELL_VARIABLES), (fibre, schema.FIBRE_VARIABLES)):
        for name, title in variables.items():
            add(name, axes, "float64", np.nan, long_name=title)
    flags = {
        "flag_values": [int(status) for status in schema.Status],
        "flag_meanings": " ".join(status.name.lower() for status in schema.Status),
    }
    add(schema.STATUS, chunk, "uint8", 0, long_name="status of the regret", **flags)
    add(schema.FINGERPRINT, fibre, "uint64", 0, long_name="hash of the sample and the embedding")
    add(schema.CURVE_WIDTH, fibre, "int64", 0, long_name="largest width of the kept curve")
    whole = {**dict.fromkeys(fibre, 1), "every_width": 2**14}
    add(schema.CURVE, whole, "float64", np.nan, long_name="regret at every width from 0")


def create(path: Path, sizes: Mapping[str, int]) -> None:
    """Make a cube with no labels at a vacant path. It appears whole or not at all."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        attributes = {schema.FORMAT_KEY: schema.FORMAT_VERSION, "recipes": {}, "versions": []}
        _add_arrays(zarr.create_group(draft, attributes=attributes), chunk_shape(sizes))
        commit(draft)
        if path.exists():
            path.rmdir()
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
