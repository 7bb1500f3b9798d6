"""The one writer of a cube. Values are written before their status, and chunks before the root."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rfcube.arrays import spans
from rfcube.errors import RfcubeError
from rfcube.schema import Family, Status
from rfcube.store import layout, names
from rfcube.store.chunks import LOST
from rfcube.store.editor import Editor, Write
from rfcube.store.files import Files, cause_of
from rfcube.store.growth import grown, without_labels
from rfcube.store.layout import DONE
from rfcube.store.lease import Lease, exclusive
from rfcube.store.names import Chunk
from rfcube.store.reader import Positions, Store, by_chunk
from rfcube.store.repair import prepare, repair

_FAILURES_KEPT = 1000


class Writer(Editor):
    def __init__(self, location: str, lease: Lease, sizes: Mapping[str, int]) -> None:
        super().__init__(location, lease)
        self._first_chunk = layout.chunk_shape(sizes)

    def repair(self) -> None:
        """Mend what `find_damage` finds. Cells that were lost become pending."""
        repair(self)

    def _update(self, name: str, chunk: Chunk, places: Any, new: Any) -> np.ndarray:
        """Set some cells of a chunk, and keep of the others what belongs to their labels."""
        piece = self.chunks.piece(name, chunk)
        values, held = piece.values().copy(), piece.held()
        if not (held.ravel()[places].all() and (values.ravel()[places] == new).all()):
            values.ravel()[places], held.ravel()[places] = new, True
            self.put(piece.array, chunk, values, held)
        return values

    def _updates(self, name: str, parts: Any, values: Any, count: int) -> list[Write]:
        values = np.broadcast_to(np.asarray(values, self.arrays[name].dtype), count)
        return [partial(self._update, name, chunk, at, values[own]) for chunk, own, at in parts]

    def _by_chunk(self, name: str, positions: Positions) -> Any:
        parts = by_chunk(self.arrays[name], positions)
        if sum(len(own) for _, own, _ in parts) < len(positions["seed"]):
            raise ValueError(f"some cells of {name} have labels that the cube has not grown to")
        return parts

    def grow(
        self,
        labels: Mapping[str, Sequence[Any]],
        families: Sequence[Family],
        recipes: Mapping[str, Any],
    ) -> Writer:
        """Append the labels and the families that are new, and return a writer that sees them.

        Families and recipes that the cube has already get these descriptions.
        """
        old = replace(self.catalogue, tally=dict(self.tally))
        new = grown(old, labels, families, recipes, self._first_chunk)
        if not old.nodes:  # the root comes first, so that a kill leaves a cube or a vacant place
            self.check_ownership()
            self.files.write(names.ROOT, root := without_labels(new).to_bytes())
            self.root = root
        leftovers = [
            names.chunk_key(name, chunk)
            for name in (new.arrays.keys() - old.arrays.keys() if old.nodes else ())
            for chunk in self.chunks.listed(name)
        ]
        self.run([partial(self.files.delete, key) for key in leftovers])
        sizes = {dim: len(old.labels.get(dim, ())) for dim in new.labels}
        self.run([x for dim, kept in sizes.items() for x in self.axis_writes(new, dim, kept)])
        self.commit(new)
        return self

    def mark(self, family: Family, cells: Positions, status: Status) -> None:
        """Set the status of those of these cells that are not done."""

        def mark_chunk(chunk: Chunk, places: np.ndarray) -> None:
            progress = self.chunks.progress(family, chunk)
            marked = progress.status.copy()
            marked.ravel()[places[marked.ravel()[places] != DONE]] = status
            if not np.array_equal(marked, progress.stored):
                self.put_status(family, chunk, marked)

        parts = self._by_chunk(family.status, cells)
        self.run([partial(mark_chunk, chunk, places) for chunk, _, places in parts])

    def save(
        self, family: Family, cells: Positions, fibres: Positions, values: Mapping[str, np.ndarray]
    ) -> None:
        """Store each variable, at these cells or at their fibres, and mark the cells done."""
        of_cells, writes = self._by_chunk(family.status, cells), []
        for name, variable in family.variables.items():
            parts = self._by_chunk(name, fibres) if variable.per_fibre else of_cells
            count = len((fibres if variable.per_fibre else cells)["seed"])
            writes += self._updates(name, parts, values[name], count)
        # Values without any status would mean that it was lost.
        found = self.chunks.pieces(((family.status, x) for x, _, _ in of_cells), whole=False)
        unmarked = [x for x, piece in zip(of_cells, found, strict=True) if piece.problem == LOST]
        self.run(self._updates(family.status, unmarked, Status.PENDING, len(cells["seed"])))
        self.run(writes)

        def finish(chunk: Chunk, places: np.ndarray) -> None:
            done = np.count_nonzero(self._update(family.status, chunk, places, DONE) == DONE)
            key = names.chunk_key(family.status, chunk)
            self.tally[key] = max(int(done), self.tally.get(key, 0))  # only a repair lowers it

        self.run([partial(finish, chunk, places) for chunk, _, places in of_cells])

    def save_fibres(
        self, fibres: Positions, fingerprints: np.ndarray, curves: Sequence[np.ndarray | None]
    ) -> None:
        """Store what only a later run needs. Call it before saving these fibres' cells."""
        parts = self._by_chunk(names.FINGERPRINT, fibres)
        writes = self._updates(names.FINGERPRINT, parts, fingerprints, len(fibres["seed"]))
        kept = {index: curve for index, curve in enumerate(curves) if curve is not None}
        for index, curve in kept.items():
            chunks = self.curve_chunks(fibres, index, len(curve) - 1)
            parts = spans(len(curve), self.arrays[names.CURVE].chunks[-1])
            for place, span in zip(chunks, parts, strict=True):
                writes.append(partial(self._update, *place, slice(len(curve[span])), curve[span]))
        self.run(writes)
        parts = self._by_chunk(names.CURVE_WIDTH, {x: at[list(kept)] for x, at in fibres.items()})
        widths = [len(curve) - 1 for curve in kept.values()]
        self.run(self._updates(names.CURVE_WIDTH, parts, widths, len(kept)))

    def record_failures(self, failures: Iterable[Mapping[str, Any]]) -> None:
        """Replace the list of failed fibres, of which the last thousand are kept."""
        text = json.dumps(list(failures)[-_FAILURES_KEPT:]).encode()
        self.run([partial(self.files.write, names.FAILURES, text)])


@contextmanager
def writing(location: str, sizes: Mapping[str, int]) -> Iterator[Writer]:
    """Hold a cube against other writers. In a vacant place, the first `grow` makes it.

    `sizes` counts the labels on each axis, and shapes the chunks of a new cube.
    """
    files = Files(location)
    files.check_writable()
    try:
        if not files.is_vacant():
            Store(location)  # refuses a folder that is not a cube, before a lease is put in it
        with exclusive(files) as lease:
            writer = Writer(location, lease, sizes)
            try:
                prepare(writer)
                yield writer
            except BaseException as error:
                if isinstance(error, FileNotFoundError):  # perhaps the whole cube has gone
                    writer.check_ownership()
                with suppress(OSError, RfcubeError):
                    writer.end()
                raise
            writer.end()
    except OSError as error:
        raise RfcubeError(
            f"cannot write to {location}: {cause_of(error)}. "
            "What it holds is unharmed, and running again will go on from there"
        ) from None
