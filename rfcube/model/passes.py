"""The fast route for an X that is never held: each block draws the rows of Ω that it needs.

XᵀX is a sum over blocks of rows, the gains are a sum over blocks of next words, and the probes'
check is a sum over rows again. A crew computes the blocks: this process, or a cluster's workers.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from rfcube.arrays import spans
from rfcube.counts import Contexts
from rfcube.model import fast
from rfcube.model.cholesky import Cholesky
from rfcube.model.design import Design, check_floor
from rfcube.model.device import Array, Crew, Device
from rfcube.model.embeddings import Embedding
from rfcube.model.memory import PASS_PANEL, block_bytes
from rfcube.model.precision import Precision, heaviest
from rfcube.model.targets import TargetBlock, Targets, root_weights, target_matrix

_DRAWN_COLUMNS = 64  # at once, for a block of next words
_PAIR_BYTES = 100  # of a block's targets, in all their forms
_ROW_BYTES = 48  # of what names and weighs a row


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of X, heaviest first, as what they are drawn from."""

    omega: Embedding
    width: int
    contexts: np.ndarray
    weights: np.ndarray
    heavy: int | None  # how many are in float64 if the rest are in float32

    def __len__(self) -> int:
        return len(self.contexts)

    def take(self, at: Any) -> Rows:
        """Those at a slice, or at ascending positions."""
        at = np.arange(at.start, at.stop) if isinstance(at, slice) else at
        heavy = self.heavy and int(at.searchsorted(self.heavy))
        return replace(self, contexts=self.contexts[at], weights=self.weights[at], heavy=heavy)

    def draw(self, columns: slice, device: Device, pool: Executor) -> Design:
        arguments = self.contexts, np.arange(self.width)[columns], self.weights, device, pool
        return self.omega.design(*arguments, PASS_PANEL, self.heavy)

    def spans(self, room: float) -> list[slice]:
        """As many at a time as fit, or as make adding up N × N matrices cheap."""
        fitting = int(room / self.width / (8 if self.heavy is None else 4))
        return spans(len(self), min(fitting, max(8 * self.width, 2**14)))


@dataclass(frozen=True, eq=False)
class Words:
    """Some next words, their columns of Y on the rows where those are not 0, and these rows."""

    words: np.ndarray
    targets: sparse.csc_array
    rows: Rows
    drawn: int  # columns of X at once


def add_to(total: list[np.ndarray] | None, terms: list[np.ndarray]) -> list[np.ndarray]:
    """The sums of two results of blocks, in the place of `terms`."""
    for own, earlier in zip(terms, total or [], strict=bool(total)):
        own += earlier
    return terms


class Alone:
    """A crew of this process."""

    hands = 1

    def __init__(self, device: Device) -> None:
        self._device, self.name = device, device.name

    def apply(self, task: Callable[..., Any], *args: Any) -> Any:
        return task(self._device, *args)

    def total(self, task: Callable[..., Any], parts: Iterable[Any], *shared: Any) -> Any:
        total = None
        for part in parts:
            total = add_to(total, self.apply(task, part, *shared))
        return total

    def fetch(self, handle: Any) -> Any:
        return handle


def _gram(device: Device, rows: Rows, room: float) -> list[np.ndarray]:
    """The columns' sums of squares on the rows in float32; then each panel's rows of XᵀX."""
    xp, tiles = device.xp, spans(rows.width, PASS_PANEL)
    squares, gram = xp.zeros(rows.width), [xp.zeros((x.stop - x.start, x.stop)) for x in tiles]
    with device.tasks(len(rows) * rows.width) as pool:
        for part in rows.spans(room):
            x = rows.take(part).draw(slice(None), device, pool)
            x.check_ceiling(device)
            squares += 0 if x.squares is None else x.squares
            for own, term in zip(gram, x.gram_rows(device, pool), strict=True):
                own += term.result()
            del x  # before the next is drawn
    return [device.to_host(own) for own in (squares, *gram)]


class _KnownGram:
    def __init__(self, rows: list[np.ndarray]) -> None:
        self._rows, self.columns = rows, spans(rows[-1].shape[1], PASS_PANEL)

    def gram_rows(self, device: Device, pool: Executor) -> Iterator[Future[Array]]:
        """Copies, since the factor overwrites them and a cluster may need them again."""
        return (pool.submit(lambda x: device.xp.asarray(x.copy()), own) for own in self._rows)


def _steps(device: Device, sums: list[np.ndarray], is_single: bool) -> list[np.ndarray]:
    squares, *gram = sums
    if is_single:
        check_floor(squares)
    with device.tasks(len(squares) ** 2) as pool:
        factor = Cholesky(_KnownGram(gram), device, pool)
        fast.check_resolved(factor, device.xp.asarray(squares) if is_single else None)
        return [device.to_host(step) for step in factor.steps()]


def _gains(device: Device, part: Words, steps: list[np.ndarray]) -> list[np.ndarray]:
    """`word_sums` for a part. Its rows of YᵀX are made a few columns at a time."""
    xp, rows, width = device.xp, part.rows, part.rows.width
    precision = None if rows.heavy is None else Precision(rows.heavy, 0.0)
    with device.tasks(len(rows) * width) as pool:
        targets = Targets.of_matrix(part.targets.tocsr(), device)
        blocks = list(targets.map(lambda block: block, width, pool, precision=precision))
        products = [xp.empty((len(block.words), width), block.dtype) for block in blocks]

        def fill(columns: slice) -> None:
            def multiply(block: TargetBlock, product: Array) -> None:
                product[:, columns] = block.times(x.panels, x.heavy)

            x = rows.draw(columns, device, pool)
            list(pool.map(multiply, blocks, products))

        def solved(block: TargetBlock, product: Array) -> Array:
            return fast.word_sums(product, part.words[block.words], typed[block.dtype], device)

        for columns in spans(width, part.drawn):
            fill(columns)
        typed = {
            dtype: [xp.asarray(step.astype(dtype, copy=False)) for step in steps]
            for dtype in {block.dtype for block in blocks}
        }
        return [device.to_host(sum(pool.map(solved, blocks, products)))]


def _solutions(device: Device, sums: np.ndarray, steps: list[np.ndarray]) -> np.ndarray:
    with device.tasks(0):
        own = [device.xp.asarray(step) for step in steps]
        return device.to_host(fast.probe_solutions(sums, own, device))


def _real_gains(
    device: Device, part: tuple[Rows, np.ndarray], solutions: np.ndarray, room: float
) -> list[np.ndarray]:
    (rows, probes), total = part, np.zeros(solutions.shape[1])
    with device.tasks(len(rows) * rows.width) as pool:
        for at in rows.spans(room):
            x = rows.take(at).draw(slice(None), device, pool)
            total += fast.probe_gains(x, probes[at], device.xp.asarray(solutions), device, pool)
            del x
    return [total]


def _cut(costs: np.ndarray, room: float, hands: int) -> list[np.ndarray]:
    """Positions in runs of equal cost that fit the room, and the same number for each hand."""
    ends = np.cumsum(costs)
    count = hands * math.ceil(ends[-1] / room / hands)
    cuts = ends.searchsorted(np.arange(1, count) * ends[-1] / count, side="right")
    return [run for run in np.split(np.arange(len(costs)), cuts) if len(run)]


def _parts_of(
    words: np.ndarray, targets: sparse.csc_array, rows: Rows, room: float, hands: int
) -> Iterator[Words]:
    """As few as fit, since a row is drawn again for each part that needs it."""
    size, pairs = 8 if rows.heavy is None else 4, np.diff(targets.indptr)[words].astype(float)
    held = (
        8 * (rows.width + rows.heavy) if rows.heavy else size * rows.width
    ) + _PAIR_BYTES * pairs
    a_row = size * _DRAWN_COLUMNS + _ROW_BYTES
    runs = _cut(held + a_row * pairs, room, hands)  # a part has no more rows than pairs
    if (left := room - a_row * len(rows)) > room / 4:
        runs = min(runs, _cut(held, left, hands), key=len)
    for run in runs:
        own, is_needed = targets[:, words[run]], np.zeros(len(rows), bool)
        is_needed[own.indices] = True
        needed, position = np.flatnonzero(is_needed), is_needed.cumsum(dtype=np.int32) - 1
        own = sparse.csc_array(
            (own.data, position[own.indices], own.indptr), (len(needed), len(run))
        )
        # One word that follows most contexts can leave room for only a few columns.
        drawn = np.clip((room - held[run].sum()) / size / len(needed), 4, _DRAWN_COLUMNS)
        yield Words(words[run], own, rows.take(needed), int(drawn))


def _word_parts(
    contexts: Contexts, rows: Rows, precision: Precision | None, room: float, hands: int
) -> Iterator[Words]:
    matrix = target_matrix(contexts)
    first = matrix[: precision.heavy if precision else 0]
    energy = np.bincount(first.indices, first.data**2, matrix.shape[1])
    heavy, matrix = heaviest(energy, 1, precision.allowance if precision else 0), matrix.tocsc()
    if len(light := np.flatnonzero((np.diff(matrix.indptr) > 0) & ~heavy)):
        yield from _parts_of(light, matrix, replace(rows, heavy=precision and 0), room, hands)
    if heavy.any():
        yield from _parts_of(np.flatnonzero(heavy), matrix, rows, room, 1)


def passes_curve(
    contexts: Contexts, omega: Embedding, width: int, precision: Precision | None, device: Device
) -> np.ndarray:
    """Regret at widths 0, 1, …, `width`; or LinAlgError, if it has lost its digits."""
    crew: Crew = device.crew or Alone(device)
    room = block_bytes(width, device.room, device, bool(device.crew))
    heavy = precision.heavy if precision else None
    rows = Rows(omega, width, contexts.rows, root_weights(contexts), heavy)
    shares = spans(len(rows), math.ceil(len(rows) / (2 * crew.hands if device.crew else 1)))
    steps = crew.apply(_steps, crew.total(_gram, map(rows.take, shares), room), bool(precision))
    words = _word_parts(contexts, rows, precision, room, crew.hands)
    (sums,) = crew.fetch(crew.total(_gains, words, steps))
    probes, solutions = fast.probe_targets(contexts), crew.apply(_solutions, sums, steps)
    parts = ((rows.take(at), probes[at]) for at in shares)
    (real_gains,) = crew.fetch(crew.total(_real_gains, parts, solutions, room))
    return fast.measured_curve(contexts.baseline, sums, real_gains)
