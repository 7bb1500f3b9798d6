"""Reading a cube's Zarr store, as of its last commit."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr

from rfcube.cube.blocks import Block, Labels, cell_widths, fibre_labels, spread
from rfcube.cube.schema import (
    CURVE,
    DIMS,
    FIBRE_DIMS,
    FORMAT_KEY,
    FORMAT_VERSION,
    STATUS,
    STORED_NAMES,
)
from rfcube.errors import RfcubeError

Positions = dict[str, np.ndarray]  # along each stored axis; −1 for a label that it lacks


def is_vacant(path: Path) -> bool:
    """Whether a new cube can be made here without touching anything."""
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


class Store:
    """Labels are in the order they were added. The root's consolidated metadata is the commit."""

    def __init__(self, path: str | os.PathLike[str], writable: bool = False) -> None:
        self.path = Path(path).expanduser().resolve()
        if not self.path.exists():
            raise RfcubeError(f"there is no cube at {self.path}")
        try:
            self.root = zarr.open_group(
                self.path, mode="r+" if writable else "r", zarr_format=3, use_consolidated=True
            )
            version = self.root.attrs[FORMAT_KEY]
        except (FileNotFoundError, NotADirectoryError, FileExistsError, KeyError, ValueError):
            raise RfcubeError(f"{self.path} is not an rfcube cube, and was left as it is") from None
        if version != FORMAT_VERSION:
            raise RfcubeError(
                f"{self.path} has format {version}, but this rfcube reads format {FORMAT_VERSION}; "
                "upgrade rfcube"
            )
        self.labels = {
            dim: pd.Index(np.asarray(self.array(STORED_NAMES[dim])[:]).tolist()) for dim in DIMS
        }

    def array(self, name: str) -> Any:
        return self.root[name]

    @property
    def attrs(self) -> dict[str, Any]:
        return self.root.attrs.asdict()

    @property
    def recipes(self) -> dict[str, Any]:
        return {label: self.attrs["recipes"][label] for label in self.labels["dataset"]}

    @property
    def failures(self) -> list[dict[str, Any]]:
        """Coordinates and causes of the fibres that failed, or of the last thousand."""
        fibres: Any = zarr.open_group(self.path / "fibres", mode="r", use_consolidated=False)
        return fibres.attrs.get("failures", [])

    def locate(self, labels: Labels) -> Positions:
        return {dim: self.labels[dim].get_indexer(values) for dim, values in labels.items()}

    def fibres_of(self, blocks: Sequence[Block]) -> Positions:
        return self.locate(fibre_labels(blocks))

    def cells_of(self, blocks: Sequence[Block]) -> Positions:
        return {**spread(self.fibres_of(blocks), blocks), **self.locate({"N": cell_widths(blocks)})}

    def read(self, name: str, positions: Positions) -> np.ndarray:
        """A variable at these cells or fibres, with its fill value where the cube lacks a label."""
        array, index = self.array(name), np.array(ordered(positions))
        present = (index >= 0).all(axis=0)
        values = np.full(index.shape[1], array.fill_value, array.dtype)
        if present.any():
            values[present] = array.vindex[tuple(index[:, present])]
        return values

    def curve(self, fibre: Mapping[str, Any], width: int) -> np.ndarray:
        """The kept regret at widths 0 … `width` of the fibre at these positions."""
        return self.array(CURVE)[(*(int(fibre[dim]) for dim in FIBRE_DIMS), slice(width + 1))]

    def status_chunks(
        self, wanted: Mapping[str, np.ndarray] | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The corner and the values of each status chunk on disk that has wanted positions.

        Listing the chunks makes the cost follow the cells asked for, not the size of the grid.
        """
        array, folder = self.array(STATUS), self.path / STATUS
        shape, size = np.array(array.shape), np.array(array.chunks)
        near = {DIMS.index(d): set(at // size[DIMS.index(d)]) for d, at in (wanted or {}).items()}
        for file in sorted(folder.glob("c.*")):
            if not file.suffix[1:].isdigit():  # a write in progress
                continue
            number = np.array(file.name.split(".")[1:], dtype=np.int64)
            corner = number * size
            if (corner < shape).all() and all(number[axis] in near[axis] for axis in near):
                yield corner, array.get_block_selection(tuple(number.tolist()))


def ordered(positions: Positions) -> tuple[np.ndarray, ...]:
    return tuple(positions[dim] for dim in DIMS if dim in positions)
