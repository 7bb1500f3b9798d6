"""Which of a chunk's values belong to a cube's labels, and which cells of a family are done.

A cube's files may come from different moments, or from another cube. So no file is trusted for
where it lies: its seal is compared with the catalogue, label by label.
"""

import itertools
import json
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rfcube.schema import Family, Status
from rfcube.store import codec, format1, names
from rfcube.store.catalogue import Array, Catalogue, parse
from rfcube.store.files import Files
from rfcube.store.layout import DONE
from rfcube.store.names import Chunk

LOST = "is lost"
DAMAGED = "is damaged: its checksum fails"
FOREIGN = "was written for other labels, recipes or code"
OUTDATED = "is older than the rest of the cube"

_TAIL_BYTES = 4096  # nearly every seal is shorter
type Fit = tuple[tuple[bool, ...], ...]  # along each axis, the labels that are the catalogue's too


class Piece(NamedTuple):
    """A chunk's file as it was found."""

    array: Array
    key: str
    problem: str = ""
    bits: bytes = b""  # the cells that it has values for, packed
    fit: Fit = ()  # empty if all its labels are right
    data: bytes = b""  # the file, or only its end

    def held(self) -> np.ndarray:
        """The cells that have a value which belongs to their labels."""
        if not self.bits:
            return np.zeros(self.array.chunks, bool)
        held = codec.unpack(self.bits, self.array.chunks)
        for axis, right in enumerate(self.fit):
            held.swapaxes(0, axis)[~np.array(right)] = False
        return held

    def values(self) -> np.ndarray:
        """With the fill value in all other cells. Not to be written to."""
        if not self.bits:
            return np.broadcast_to(self.array.fill, self.array.chunks)
        values = codec.decode(self.data, self.array.dtype).reshape(self.array.chunks)
        return np.where(self.held(), values, self.array.fill) if self.fit else values


class Progress(NamedTuple):
    """One chunk of a family, on the word of all its files."""

    status: np.ndarray
    stored: np.ndarray  # what the status's own file says
    faults: dict[str, str]  # by file


class Chunks:
    def __init__(self, files: Files, catalogue: Catalogue) -> None:
        self.files, self.catalogue = files, catalogue
        self.damaged: set[str] = set()  # known from reading them whole; their seals may be sound
        self._fits: dict[tuple[object, ...], tuple[Fit, str] | None] = {}
        self._unsealed: dict[tuple[str, bytes], Piece] = {}
        self._all_done: dict[tuple[str, Chunk], bytes] = {}  # bits that a whole family agreed on

    def __reduce__(self) -> tuple[object, ...]:
        return Chunks, (self.files, self.catalogue), {"damaged": self.damaged}

    def listed(self, name: str) -> list[Chunk]:
        """The chunks in an array's folder, those beyond its labels too."""
        return [chunk for chunk in map(names.chunk_of, self.files.names(name)) if chunk]

    def present(self, family: Family) -> list[Chunk]:
        """Where a family has, or had, any cell. Listing makes a cost follow the cells asked for."""
        status = self.catalogue.arrays[family.status]
        found = {*self.listed(status.name), *self.catalogue.tallied(status.name)}
        for first in [name for name, x in family.variables.items() if not x.per_fibre][:1]:
            found.update(self.listed(first))
        return sorted(filter(status.has, found))

    def pieces(self, wanted: Iterable[tuple[str, Chunk]], whole: bool = True) -> list[Piece]:
        """Unless they are read `whole`, only their seals are checked, and they have no values."""
        wanted = list(wanted)
        keys = [names.chunk_key(*x) for x in wanted]
        found = zip(wanted, keys, self.files.read(keys, 0 if whole else _TAIL_BYTES), strict=True)
        arrays = self.catalogue.arrays
        return [self._piece(arrays[x], chunk, key, data, whole) for (x, chunk), key, data in found]

    def piece(self, name: str, chunk: Chunk) -> Piece:
        return self.pieces([(name, chunk)])[0]

    def _piece(
        self, array: Array, chunk: Chunk, key: str, data: bytes | None, whole: bool
    ) -> Piece:
        if data is None:
            return Piece(array, key, LOST)
        if key in self.damaged or (whole and not codec.is_sound(data)):
            return Piece(array, key, DAMAGED)
        if seal := codec.seal_of(data):
            if (case := (seal.labels, array.dims, array.chunks, chunk)) not in self._fits:
                self._fits[case] = self._fit(array, chunk, seal.labels)
            if seal.owner != array.owner or (found := self._fits[case]) is None:
                return Piece(array, key, FOREIGN)
            return Piece(array, key, found[1], seal.held, found[0], data)
        if known := self._unsealed.get((key, data[-32:])):
            return known._replace(data=data)
        if not whole:
            return self.piece(array.name, chunk)
        if self.catalogue.version > 1:
            return Piece(array, key, FOREIGN)
        known = self._unsealed[key, data[-32:]] = self._without_seal(array, chunk, key, data)
        return known._replace(data=data)

    def _fit(self, array: Array, chunk: Chunk, labels: bytes) -> tuple[Fit, str] | None:
        sealed, ours = json.loads(labels), self.catalogue.labels_in(array, chunk)
        if [axis[:2] for axis in sealed] != [axis[:2] for axis in ours]:
            return None
        dataset, expected = sealed[0][2][0], ours[0][2][0]  # a chunk has one
        if expected.startswith(dataset) or (dataset.startswith(expected) and self._is_now(dataset)):
            sealed[0] = ours[0]  # one of the two is from before the dataset gained test files
        pairs = [(theirs[2], mine[2]) for theirs, mine in zip(sealed, ours, strict=True)]
        if all(theirs == mine[: len(theirs)] for theirs, mine in pairs):
            return (), ""
        fit, problem = [], ""
        for size, (theirs, mine) in zip(array.chunks, pairs, strict=True):
            right = [a == b for a, b in zip(theirs, mine, strict=False)]
            problem = problem if all(right) else FOREIGN
            fit.append((*right, *[False] * (size - len(right))) if mine else (True,) * size)
        return tuple(fit), problem

    def _is_now(self, dataset: str) -> bool:
        """Whether the cube has this dataset by now, though the catalogue is older."""
        now = parse(self.files.read([names.ROOT])[0], self.files.location)
        return now is not None and dataset in now.sealed_labels["dataset"]

    def _without_seal(self, array: Array, chunk: Chunk, key: str, data: bytes) -> Piece:
        """In format 1 a chunk holds what is not its fill value, as far as the labels go."""
        if (values := codec.decode(data, array.dtype)).size != math.prod(array.chunks):
            return Piece(array, key, FOREIGN)
        held = ~np.isnan(values) if array.dtype.kind == "f" else values != array.fill
        attrs = self.catalogue.attrs
        if format1.is_always_nan(
            array.name, attrs["recipes"][attrs["labels"]["dataset"][chunk[0]]]
        ):
            held[:] = True
        axes = zip(chunk, array.chunks, array.shape, strict=True)
        fit = tuple(tuple((at * size + np.arange(size) < end).tolist()) for at, size, end in axes)
        return Piece(array, key, "", codec.pack(held), fit)

    def progress(self, family: Family, chunk: Chunk) -> Progress:
        """A cell is done if each of the family's arrays holds it, whatever its status says."""
        arrays = self.catalogue.arrays
        status = self.piece(family.status, chunk)  # first, since a writer writes it last
        wanted = [(x, arrays[x].chunk_under(status.array, chunk)) for x in names.arrays_of(family)]
        pieces, stored = self.pieces(wanted, whole=False), status.values()
        faults = {x.key: x.problem for x in (*pieces, status) if x.problem in (DAMAGED, FOREIGN)}
        of_cells = [x for x in pieces if x.array.dims == status.array.dims]
        if status.problem == LOST and any(x.bits for x in of_cells[:1]):
            # Asked again, in case a running fill has begun this chunk meanwhile.
            faults |= {status.key: LOST} if self.piece(family.status, chunk).problem == LOST else {}
        claimed = stored == DONE
        done = _held_by_all(pieces, status.array)
        done = done if of_cells else done & claimed
        effective = stored
        if not np.array_equal(done, claimed):
            for piece in pieces:
                if (claimed & ~_held_by_all([piece], status.array)).any():
                    faults[piece.key] = piece.problem or OUTDATED
            effective = np.where(claimed, np.uint8(Status.PENDING), stored)
            effective[done] = Status.DONE
        if not faults and np.count_nonzero(done) < self.catalogue.tally.get(status.key, 0):
            faults = {x.key: x.problem or OUTDATED for x in (*of_cells, status)}
        elif not faults and effective is stored and _are_complete(of_cells, done):
            self._all_done[family.status, chunk] = of_cells[0].bits
        return Progress(effective, stored, faults)

    def served(self, name: str, chunk: Chunk) -> tuple[np.ndarray | None, dict[str, str]]:
        """An array's chunk as readers get it, or None if it is empty; and the faults behind it."""
        family = self.catalogue.family_of.get(name)
        if family and name == family.status:
            progress = self.progress(family, chunk)
            return progress.status, progress.faults
        key, array = names.chunk_key(name, chunk), self.catalogue.arrays[name]
        data = self.files.read([key])[0]
        if data and self._is_of_format_1(key, data):  # to check it would mean decoding its family
            return codec.decode(data, array.dtype).reshape(array.chunks), {}
        piece = self._piece(array, chunk, key, data, True)
        faults = {key: piece.problem} if piece.problem in (DAMAGED, FOREIGN) else {}
        values = piece.values() if piece.bits else None
        if family is None:
            return values, faults
        status = self.catalogue.arrays[family.status]
        if array.dims != status.dims:  # a fibre's value stands by itself, but a loss is reported
            for above in self._above(array, chunk, status):
                if piece.problem or (status.name, above) not in self._all_done:
                    faults |= self.progress(family, above).faults
            return values, faults
        if self._is_all_done(piece, family, chunk):
            return values, faults
        if piece.problem == LOST and self._is_untouched(status, chunk):
            return None, {}
        progress = self.progress(family, chunk)
        if values is not None and not self._is_all_done(piece, family, chunk):
            values = np.where(progress.status == DONE, values, array.fill)
        return values, faults | progress.faults

    def _is_all_done(self, piece: Piece, family: Family, chunk: Chunk) -> bool:
        return not piece.fit and self._all_done.get((family.status, chunk)) == piece.bits

    def _is_of_format_1(self, key: str, data: bytes) -> bool:
        is_old = self.catalogue.version == 1 and key not in self.damaged
        return is_old and codec.is_sound(data) and not codec.seal_of(data)

    def _is_untouched(self, status: Array, chunk: Chunk) -> bool:
        key = names.chunk_key(status.name, chunk)
        return key not in self.catalogue.tally and self.files.read([key], 1) == [None]

    def _above(self, array: Array, chunk: Chunk, status: Array) -> list[Chunk]:
        """The chunks of a status that have cells of the fibres in this chunk."""
        counts = [-(-end // size) for end, size in zip(status.shape, status.chunks, strict=True)]
        at = dict(zip(array.dims, chunk, strict=True))
        spans = [[at[x]] if x in at else range(n) for x, n in zip(status.dims, counts, strict=True)]
        return [x for x in itertools.product(*spans) if not self._is_untouched(status, x)]


def _held_by_all(pieces: list[Piece], status: Array) -> np.ndarray:
    """The cells of a status's chunk that all these pieces hold. Most of them say the same."""
    by_dims: dict[tuple[str, ...], np.ndarray] = {}
    for piece in {(x.array.dims, x.bits, x.fit): x for x in pieces}.values():
        dims, held = piece.array.dims, piece.held()
        by_dims[dims] = by_dims[dims] & held if dims in by_dims else held
    done = by_dims.pop(status.dims) if status.dims in by_dims else np.ones(status.chunks, bool)
    for dims, held in by_dims.items():
        sizes = zip(status.dims, status.chunks, strict=True)
        done &= held.reshape([size if dim in dims else 1 for dim, size in sizes])
    return done


def _are_complete(pieces: list[Piece], done: np.ndarray) -> bool:
    """Whether these pieces hold the same cells, and only cells that are done."""
    alike = {(x.bits, x.fit) for x in pieces}
    return len(alike) == 1 and not pieces[0].fit and np.array_equal(pieces[0].held(), done)
