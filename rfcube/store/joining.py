"""The cells of several cubes, laid out for one. Time and memory follow the cells that they have."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rfcube.arrays import spans
from rfcube.errors import RfcubeError
from rfcube.schema import FIBRE_DIMS, Family, Status
from rfcube.store import names
from rfcube.store.catalogue import Array
from rfcube.store.dataset import check_sound
from rfcube.store.layout import DONE
from rfcube.store.names import Chunk
from rfcube.store.reader import Positions, Store, Tiles, by_chunk
from rfcube.store.union import distinct, united

_ABSOLUTE = 1e-12  # for values that are 0 but for rounding
_MAY_DIFFER = "on_gpu"  # it says how a value was computed, not what it is
_PRECEDENCE = np.array([0, 1, 3, 2], np.uint8)  # done prevails over failed; its own inverse

type Places = dict[Chunk, np.ndarray]  # flat, within each chunk


class Column(NamedTuple):
    """An array's values at some cells, which lie in the order of the axes."""

    array: Array
    cells: Positions  # one object for the columns of a family that have the same cells
    values: np.ndarray
    held: np.ndarray

    def chunks(self, tiles: Tiles) -> Iterator[tuple[Chunk, np.ndarray, np.ndarray]]:
        """Each chunk that holds any cell, its values, and which cells it holds."""
        for chunk, own, places in tiles:
            if (known := self.held[own]).any():
                values = np.full(self.array.chunks, self.array.fill, self.array.dtype)
                held = np.zeros(self.array.chunks, bool)
                values.ravel()[places], held.ravel()[places] = self.values[own], known
                yield chunk, values, held


def _joined(parts: Iterable[np.ndarray], dtype: Any) -> np.ndarray:
    return np.concatenate([np.empty(0, dtype), *parts])


def asked_cells(cube: Store, family: Family) -> tuple[Places, np.ndarray]:
    """The cells that a family was ever asked for, and the status of each."""
    size, places, statuses = cube.arrays[family.status].chunks, {}, []
    for corner, status in cube.statuses(family.status):
        places[tuple((corner // size).tolist())] = at = np.flatnonzero(status)
        statuses.append(status.ravel()[at])
    return places, _joined(statuses, np.uint8)


def positions_of(array: Array, places: Places) -> Positions:
    within = np.unravel_index(_joined(places.values(), np.intp), array.chunks)
    corners = np.array(list(places), int).reshape(-1, len(array.dims)) * array.chunks
    counts = [len(at) for at in places.values()]
    return {
        x: at + corners[:, i].repeat(counts)
        for i, (x, at) in enumerate(zip(array.dims, within, strict=True))
    }


def _of_fibres(status: Array, fibres: Array, places: Places) -> Places:
    """The fibres of some cells."""
    found: dict[Chunk, np.ndarray] = {}
    others = tuple(axis for axis, dim in enumerate(status.dims) if dim not in fibres.dims)
    for chunk, at in places.items():
        cells = np.zeros(status.chunks, bool)
        cells.ravel()[at] = True
        shape = found.setdefault(fibres.chunk_under(status, chunk), np.zeros(fibres.chunks, bool))
        shape |= cells.any(others)
    return {chunk: np.flatnonzero(x) for chunk, x in found.items()}


class Joined:
    """One or more cubes as a new one, of the present format and without dropped labels."""

    def __init__(
        self, cubes: Sequence[Store], home: Path | None = None, tolerance: float = 0
    ) -> None:
        for cube in cubes:
            check_sound(cube)
        self._cubes, self.catalogue = cubes, united(cubes, home)
        self._tolerance = tolerance
        self.failures: list[dict[str, Any]] = []  # complete once `columns` has ended

    def _overlaid(
        self, name: str, places: dict[Store, Places]
    ) -> tuple[Positions, dict[Store, np.ndarray]]:
        """The cells that any cube has, and where among them each cube's lie."""
        array, flat = self.catalogue.arrays[name], []
        for cube, own in places.items():
            at = positions_of(cube.arrays[name], own)
            moved = [self.catalogue.labels[x].get_indexer(cube.labels[x])[at[x]] for x in at]
            flat.append(np.ravel_multi_index(moved, array.shape))
        cells, where = np.unique(np.concatenate(flat), return_inverse=True)
        parts = np.split(where, np.cumsum([len(x) for x in flat])[:-1])
        positions = dict(zip(array.dims, np.unravel_index(cells, array.shape), strict=True))
        return positions, dict(zip(places, parts, strict=True))

    def _read(self, cube: Store, name: str, places: Places) -> np.ndarray:
        def pick(chunk: Chunk) -> np.ndarray:
            piece = cube.chunks.piece(name, chunk)
            if name != names.FINGERPRINT and not piece.held().ravel()[places[chunk]].all():
                raise RfcubeError(f"{cube.location}/{piece.key} changed while it was being read")
            return piece.values().ravel()[places[chunk]]

        return _joined(cube.files.stream(pick, list(places)), cube.arrays[name].dtype)

    def _column(
        self,
        name: str,
        cells: Positions,
        places: dict[Store, Places],
        where: dict[Store, np.ndarray],
    ) -> Column:
        """Where cubes agree, the least value is kept, so that no order of merging matters."""
        array, count = self.catalogue.arrays[name], len(cells["seed"])
        low, held = np.full(count, array.fill, array.dtype), np.zeros(count, bool)
        high, found = low.copy(), {}
        for cube, at in where.items():
            values = self._read(cube, name, places[cube])
            if name == names.FINGERPRINT:  # 0 stands for none
                at, values = at[values != 0], values[values != 0]
            found[cube], least, most = (at, values), values, values
            if (again := held[at]).any():
                least = np.where(again, np.fmin(low[at], values), values)
                most = np.where(again, np.maximum(high[at], values), values)
            low[at], high[at], held[at] = least, most, True
        if (
            len(where) > 1
            and name != _MAY_DIFFER
            and len(bad := _disagreeing(low, high, self._relative(name)))
        ):
            raise self._conflict(name, cells, bad, found)
        held |= name == names.FINGERPRINT
        return Column(array, cells, high if name == _MAY_DIFFER else low, held)

    def _relative(self, name: str) -> float:
        families = filter(None, (cube.catalogue.family_of.get(name) for cube in self._cubes))
        return max([self._tolerance, *(x.variables[x.name].tolerance for x in families)])

    def _conflict(self, name: str, cells: Positions, bad: np.ndarray, found: Any) -> RfcubeError:
        labels = ", ".join(
            f"{x} = {self.catalogue.labels[x][at[bad[0]]]}" for x, at in cells.items()
        )
        values = [
            (cube.location, x) for cube, (at, own) in found.items() for x in own[at == bad[0]]
        ]
        if name == names.FINGERPRINT:
            cubes = " and ".join(location for location, _ in values)
            return RfcubeError(f"{cubes} drew different samples or embeddings at {labels}")
        listed = ", and ".join(f"{x:.12g} in {location}" for location, x in values)
        return RfcubeError(
            f"the cubes disagree on {name} in {len(bad):,} of their cells, by more than "
            f"{self._relative(name):g} relative. At {labels} it is {listed}"
        )

    def _family_columns(self, family: Family) -> Iterator[Column]:
        asked = {x: asked_cells(x, family) for x in self._cubes if family.name in x.families}
        places = {cube: own for cube, (own, _) in asked.items()}
        cells, where = self._overlaid(family.status, places)
        rank, done = np.zeros(len(cells["seed"]), np.uint8), {}
        for cube, (own, status) in asked.items():
            rank[where[cube]] = np.maximum(rank[where[cube]], _PRECEDENCE[status])
            where[cube] = where[cube][is_done := status == DONE]
            parts = np.split(is_done, np.cumsum([len(at) for at in own.values()], dtype=int))
            done[cube] = {
                x: at[y] for (x, at), y in zip(own.items(), parts, strict=False) if y.any()
            }
        status = _PRECEDENCE[rank]
        self._keep_failures(
            family, {dim: cells[dim][status == Status.FAILED] for dim in FIBRE_DIMS}
        )
        yield Column(self.catalogue.arrays[family.status], cells, status, status != 0)
        per_fibre = [name for name, x in family.variables.items() if x.per_fibre]
        for name in (x for x in family.variables if x not in per_fibre):
            yield self._column(name, cells, done, where)
        groups = [
            (per_fibre, done),
            ([names.FINGERPRINT] * (family.status == names.STATUS), places),
        ]
        for group, above in (x for x in groups if x[0]):
            below = {
                x: _of_fibres(x.arrays[family.status], x.arrays[group[0]], above[x]) for x in asked
            }
            fibres, at = self._overlaid(group[0], below)
            yield from (self._column(name, fibres, below, at) for name in group)

    def _keep_failures(self, family: Family, failed: Positions) -> None:
        """The causes of those failures that no other cube has made good."""
        labels = (self.catalogue.labels[dim][at].tolist() for dim, at in failed.items())
        wanted = {(*fibre, family.name) for fibre in zip(*labels, strict=True)}
        records = distinct(x for cube in self._cubes for x in cube.failures) if wanted else []
        self.failures += [
            x for x in records if tuple(map(x.get, (*FIBRE_DIMS, "measure"))) in wanted
        ]

    def columns(self) -> Iterator[Column]:
        """Each family's status, and then its variables. Raises at the first disagreement."""
        for family in self.catalogue.families.values():
            yield from self._family_columns(family)

    def _curve_columns(self) -> Iterator[Column]:
        """The longest curve that any cube has kept of each fibre."""
        widths, kept = self.catalogue.arrays[names.CURVE_WIDTH], dict[Any, np.ndarray]()
        for cube in self._cubes:
            array = cube.arrays[widths.name]
            chunks = [(array.name, x) for x in cube.chunks.listed(array.name) if array.has(x)]
            pieces = zip(chunks, cube.chunks.pieces(chunks), strict=True)
            at = positions_of(
                array, {chunk: np.flatnonzero(x.values()) for (_, chunk), x in pieces}
            )
            moved = [self.catalogue.labels[x].get_indexer(cube.labels[x])[at[x]] for x in at]
            for fibre, curve in zip(zip(*moved, strict=True), cube.curves(at), strict=True):
                if len(curve) and min(fibre) >= 0:
                    kept[fibre] = max(
                        kept.get(fibre, curve), curve, key=lambda x: (len(x), x.tobytes())
                    )
        array = self.catalogue.arrays[names.CURVE]
        for fibre, curve in kept.items():
            at = dict(
                zip(array.dims, np.broadcast_arrays(*fibre, np.arange(len(curve))), strict=True)
            )
            yield Column(array, at, curve, np.ones(len(curve), bool))
        if kept:
            at, lengths = (
                dict(zip(FIBRE_DIMS, np.transpose(list(kept)), strict=True)),
                np.array([len(x) for x in kept.values()]),
            )
            yield Column(widths, at, lengths - 1, lengths > 0)

    def files(self) -> Iterator[dict[str, bytes]]:
        """The new cube's files, some at a time. The root comes last, and alone."""
        catalogue, tally = self.catalogue, {}
        cells: Positions = {}
        tiles: Tiles = []
        for column in itertools.chain(self.columns(), self._curve_columns()):
            array = column.array
            if column.cells is not cells:
                cells, tiles = column.cells, by_chunk(array, column.cells)
            for span in spans(len(tiles), 64):
                files = {}
                for chunk, values, held in column.chunks(tiles[span]):
                    key = names.chunk_key(array.name, chunk)
                    files[key] = catalogue.chunk_file(array, chunk, values, held)
                    if array.dtype == np.uint8 and (done := np.count_nonzero(values == DONE)):
                        tally[key] = int(done)
                yield files
        for dim in catalogue.labels:
            yield catalogue.axis_files(dim)
        failures = {names.FAILURES: json.dumps(self.failures).encode()} if self.failures else {}
        yield catalogue.node_files | failures
        yield {names.ROOT: replace(catalogue, tally=tally).to_bytes()}


def _disagreeing(low: np.ndarray, high: np.ndarray, relative: float) -> np.ndarray:
    """`low` passes over NaN and `high` does not, so a NaN beside a number is found too."""
    if low.dtype.kind != "f":
        return np.flatnonzero(low != high)
    at = np.flatnonzero((low != high) & ~np.isnan(low))
    allowed = _ABSOLUTE + relative * np.minimum(abs(low[at]), abs(high[at]))
    return at[~(high[at] - low[at] <= allowed)]
