"""Reading a cube, by the labels that it had when it was opened."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rfcube.arrays import groups
from rfcube.errors import RfcubeError
from rfcube.schema import FIBRE_DIMS, Family, Status
from rfcube.store import names
from rfcube.store.catalogue import Array, Catalogue, parse, root_of
from rfcube.store.chunks import DAMAGED, Chunks
from rfcube.store.files import Files
from rfcube.store.layout import DONE
from rfcube.store.names import Chunk

type Labels = Mapping[str, np.ndarray]  # of some cells or fibres, along each dimension
type Positions = dict[str, np.ndarray]  # along each stored axis; −1 for a label that it lacks
type Tiles = list[tuple[Chunk, np.ndarray, np.ndarray]]

CURE = "Run the cube's study again to repair it; `rfcube info` lists every such file"


class DamageWarning(UserWarning):
    """Some of a cube's files are lost, or are not from the same moment as the rest."""


def by_chunk(array: Array, positions: Positions) -> Tiles:
    """Each chunk that has some of these cells, which they are, and their flat places in it."""
    index = [np.asarray(positions[dim], np.int64) for dim in array.dims]
    kept = np.flatnonzero(np.logical_and.reduce([at >= 0 for at in index]))
    number, place = np.zeros((2, len(kept)), np.int64)
    for at, size, end in zip(index, array.chunks, array.shape, strict=True):
        whole = (at := at if len(kept) == len(at) else at[kept]) // size
        number, place = number * -(-end // size) + whole, place * size + (at - whole * size)
    return [
        (
            tuple(int(at[kept[own[0]]]) // n for at, n in zip(index, array.chunks, strict=True)),
            kept[own],
            place[own],
        )
        for own in groups(number)
    ]


def _load(files: Files) -> tuple[Catalogue, bytes | None, bool]:
    """A cube's catalogue, the bytes of its root, and whether the root's copy had to stand in."""
    where = files.location
    if files.is_vacant():
        raise RfcubeError(f"there is no cube at {where}")
    if catalogue := parse(root := files.read([names.ROOT])[0], where):
        return catalogue, root, False
    if catalogue := parse(files.read([names.ROOT_COPY])[0], where):
        return catalogue, root, True
    if files.read([names.MERGING]) != [None]:
        raise RfcubeError(f"the merge into {where} has not finished; if it stopped, merge again")
    if names.HIDDEN in (present := files.names()) and names.STATUS in present:
        raise RfcubeError(
            f"{where}/{names.ROOT} is {'lost' if root is None else 'damaged'}, and the cube has no "
            "sound copy of it. It held the labels and recipes: restore it from any backup and run "
            "the study again, or fill a new store"
        )
    if root_of(root):
        raise RfcubeError(f"{where} was saved by xarray: open it with xarray.open_zarr")
    raise RfcubeError(f"{where} is not an rfcube cube, and was left as it is")


class Store:
    """Labels are in the order they were added.

    A value that does not belong to its labels reads as missing, with a `DamageWarning`. A chunk of
    values whose checksum fails is an error.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.files = Files(location)
        self.location = self.files.location
        self.surveyed = False  # if so, its damage is known to the caller, and reads are quiet
        self._first_fault: dict[str, str] = {}
        self._open()

    def _open(self) -> None:
        catalogue, self.root, self.root_is_bad = _load(self.files)
        self.chunks = Chunks(self.files, catalogue)

    @property
    def catalogue(self) -> Catalogue:
        return self.chunks.catalogue

    @property
    def attrs(self) -> dict[str, Any]:
        return self.catalogue.attrs

    @property
    def arrays(self) -> dict[str, Array]:
        return self.catalogue.arrays

    @property
    def labels(self) -> dict[str, pd.Index]:
        return self.catalogue.labels

    @property
    def recipes(self) -> dict[str, Any]:
        return self.attrs["recipes"]

    @property
    def families(self) -> dict[str, Family]:
        """By name, as the attributes describe them; regret first."""
        return dict(self.catalogue.families)

    @property
    def failures(self) -> list[dict[str, Any]]:
        """Coordinates and causes of the fibres that failed, or of the last thousand."""
        records = []
        with suppress(ValueError):
            records = json.loads(self.files.read([names.FAILURES])[0] or "[]")
        if not (before := self.attrs.get(names.UNFINISHED)):
            return records
        now = dict(zip(before["dataset"], self.attrs["labels"]["dataset"], strict=True))
        records = [{**x, "dataset": now.get(x["dataset"], x["dataset"])} for x in records]
        kept = [x for x in records if x["dataset"] in self.recipes]
        return [x for x in kept if x.get("measure") not in before["arrays"]]

    def attrs_of(self, name: str) -> dict[str, Any]:
        """The attributes of a variable or a dimension."""
        return dict(self.arrays[names.stored_name(name)].attrs)

    def dims(self, name: str) -> tuple[str, ...]:
        return self.arrays[name].dims

    def locate(self, labels: Labels) -> Positions:
        nothing = pd.Index([])
        return {dim: self.labels.get(dim, nothing).get_indexer(x) for dim, x in labels.items()}

    def report(self, faults: Mapping[str, str], topic: str, outcome: str) -> None:
        """Warn of faults. A topic keeps its first message, so that Python shows it only once."""
        for key, problem in () if self.surveyed else faults.items():
            message = f"{self.location}/{key} {problem}, {outcome}. {CURE}"
            warnings.warn(self._first_fault.setdefault(topic, message), DamageWarning, stacklevel=2)
            return

    def _check_not_dropped(self, name: str, chunk: Chunk) -> None:
        """Files that a `drop` has taken since the cube was opened are no damage to repair."""
        root = self.files.read([names.ROOT])[0]
        now = None if root == self.root else parse(root, self.location)
        if now and now.attrs.get(names.DROPS, 0) > self.attrs.get(names.DROPS, 0):
            is_gone = name not in now.arrays or now.arrays[name].owner != self.arrays[name].owner
            if is_gone or chunk[0] in now.arrays[name].vacated:
                what = name if is_gone else self.labels["dataset"][chunk[0]]
                raise RfcubeError(f"'{what}' has been dropped from {self.location}; open it again")

    def served(self, name: str, chunks: Sequence[Chunk]) -> Iterator[np.ndarray | None]:
        """These chunks of an array, not to be written to; None for one that is empty."""
        family = self.catalogue.family_of.get(name)
        status = family.status if family else name
        served = self.files.stream(partial(self.chunks.served, name), chunks)
        for chunk, (values, faults) in zip(chunks, served, strict=True):
            if faults and not self.surveyed:
                self._check_not_dropped(name, chunk)
            for key, problem in () if self.surveyed else faults.items():
                if problem == DAMAGED and not (family and key.startswith(f"{status}/")):
                    raise RfcubeError(f"{self.location}/{key} {problem}. {CURE}")
            self.report(faults, status, "so cells that were done may read as missing")
            yield values

    def read(self, name: str, positions: Positions) -> np.ndarray:
        """A variable at these cells or fibres, with its fill value where the cube has none."""
        return self.gather(name, by_chunk(self.arrays[name], positions), len(positions["seed"]))

    def gather(self, name: str, tiles: Tiles, count: int) -> np.ndarray:
        """`read`, for so many cells that `by_chunk` has sorted."""
        found = np.full(count, self.arrays[name].fill, self.arrays[name].dtype)
        chunks = self.served(name, [chunk for chunk, _, _ in tiles])
        for (_, own, places), values in zip(tiles, chunks, strict=True):
            if values is not None:
                found[own] = values.ravel()[places]
        return found

    def done(self, family: Family, cells: Positions) -> np.ndarray:
        """Which cells have all of this family's values."""
        stored = self.catalogue.families.get(family.name)
        if stored is None or (stored.dims, stored.code) != (family.dims, family.code):
            return np.zeros(len(cells["seed"]), bool)
        return self.read(family.status, cells) == DONE

    def fingerprints(self, fibres: Positions) -> np.ndarray:
        """The hash of each fibre's sample and embedding, or 0 where none is stored."""
        return self.read(names.FINGERPRINT, fibres)

    def curve_widths(self, fibres: Positions) -> np.ndarray:
        """The largest width of each fibre's kept curve, or 0 where none is kept whole."""
        widths = self.read(names.CURVE_WIDTH, fibres)
        for index in np.flatnonzero(widths):
            widths[index] *= self._curve(fibres, index, widths[index], False).all()
        return widths

    def curves(self, fibres: Positions) -> list[np.ndarray]:
        """Each fibre's kept curve of regret, from width 0. It is empty where none is kept."""
        widths = enumerate(self.curve_widths(fibres))
        return [self._curve(fibres, at, x, True) if x else np.empty(0) for at, x in widths]

    def _curve(self, fibres: Positions, index: Any, width: int, values: bool) -> np.ndarray:
        """One fibre's values up to a width, or else which of them are held."""
        pieces = self.chunks.pieces(self.curve_chunks(fibres, index, width), whole=values)
        return np.ravel([x.values() if values else x.held() for x in pieces])[: width + 1]

    def curve_chunks(self, fibres: Positions, index: Any, width: int) -> list[tuple[str, Chunk]]:
        fibre = tuple(int(fibres[dim][index]) for dim in FIBRE_DIMS)
        count = width // self.arrays[names.CURVE].chunks[-1] + 1
        return [(names.CURVE, (*fibre, at)) for at in range(count)]

    def statuses(self, status: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The corner and the values of each chunk of a status."""
        array, chunks = self.arrays[status], self.chunks.present(self.catalogue.family_of[status])
        for chunk, values in zip(chunks, self.served(status, chunks), strict=True):
            if values is not None:
                yield np.multiply(chunk, array.chunks), values

    def status_counts(self, family: Family) -> dict[str, int]:
        """How many of its cells are pending, done and failed."""
        counts = dict.fromkeys(list(Status)[1:], 0)
        for _, values in self.statuses(family.status):
            for status in counts:
                counts[status] += int(np.count_nonzero(values == np.uint8(status)))
        return {status.name.lower(): count for status, count in counts.items()}

    def state(self) -> int:
        """A number that changes whenever a cell's status does."""
        statuses = [family.status for family in self.families.values()]
        keys = [names.chunk_key(name, x) for name in statuses for x in self.chunks.listed(name)]
        return hash((self.catalogue.checksum, *self.files.read(keys, 8)))  # each ends in its CRC
