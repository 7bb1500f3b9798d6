"""The targets Y = diag(√p̂) π̂, a block of next words at a time, and their product with X."""

import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rfcube.arrays import spans
from rfcube.counts import Contexts
from rfcube.model.device import Array, Device
from rfcube.model.precision import Precision, heaviest
from rfcube.model.tiles import columns_of

_CROWDED = 8  # a row with one entry in this many costs more to transpose than to make dense
_SPLIT_FROM = 128  # on a narrower matrix, a dense part costs more to set up than it saves


def root_weights(contexts: Contexts) -> np.ndarray:
    """√p̂."""
    return np.sqrt(contexts.totals / contexts.pairs)


def _best_prefix(entries: np.ndarray, cost: float, size: float) -> int:
    """How many of the first rows save most by being dense, if an entry costs `cost` of `size`."""
    return int(np.append(0, np.cumsum(cost * entries.astype(np.float64) - size)).argmax())


def _scaled(rows: sparse.csr_array, scale: np.ndarray) -> sparse.csr_array:
    """Each row times its scale, in place."""
    rows.data *= np.repeat(scale, np.diff(rows.indptr))
    return rows


def _slicer(
    counts: sparse.csr_array, rows: np.ndarray, starts: list[int]
) -> Callable[[int, int], sparse.csr_array]:
    """A way to take these rows on the columns from one of `starts` to the next.

    SciPy would go through all the entries for each slice. So each row is cut, once and in place,
    into a row for each slice.
    """
    pieces, first = counts, rows
    if len(starts) > 1:
        ordered, edges = np.sort(rows), np.array(starts[1:], counts.indices.dtype)
        ends = zip(counts.indptr[ordered], counts.indptr[ordered + 1], strict=True)
        cuts = np.ravel([low + counts.indices[low:high].searchsorted(edges) for low, high in ends])
        pointers = np.insert(counts.indptr, np.repeat(ordered + 1, len(edges)), cuts)
        shape = len(pointers) - 1, counts.shape[1]
        pieces = sparse.csr_array((counts.data, counts.indices, pointers), shape)
        first = rows + len(edges) * ordered.searchsorted(rows)

    def take(start: int, size: int) -> sparse.csr_array:
        part = pieces[first + starts.index(start)]
        part.indices -= start
        return sparse.csr_array((part.data, part.indices, part.indptr), (len(rows), size))

    return take


class TargetBlock:
    """The targets of some next words, on the device.

    `head` is dense, with a row for each of the heaviest contexts. The rest is sparse. Where both
    are in float32, a `corner` in float64 may hold the rows that come before them.
    """

    def __init__(
        self,
        words: np.ndarray,
        head: np.ndarray,
        tail: sparse.csr_array,
        device: Device,
        corner: np.ndarray | None = None,
    ) -> None:
        self.words, self.head, self._xp = words, device.xp.asarray(head), device.xp
        self._order = device.order
        self._tail = device.sparse(tail) if tail.nnz else None
        self._corner = None if corner is None else device.xp.asarray(corner)
        self.rows = len(head) + tail.shape[1] + (0 if corner is None else len(corner))
        self.dtype = (head if corner is None else corner).dtype  # of its products

    def _dense_times(self, dense: Array, panel: Array) -> Array:
        # OpenBLAS is up to twice as fast when the product's rows are its longer side.
        narrow = 2 * panel.shape[1] < len(self.words) or self._order == "F"
        return (panel.T @ dense).T if narrow else dense.T @ panel

    def times(self, panels: list[Array], heavy: Sequence[Array] = ()) -> Array:
        """These words' rows of YᵀX, for the X that `panels` holds, and `heavy` for a corner."""
        tiles, lead = columns_of(panels), 0 if self._corner is None else len(self._corner)
        split = lead + len(self.head)
        if len(panels) == 1 and not split and self._tail is not None:
            return self._tail @ panels[0]
        product = self._xp.empty((len(self.words), tiles[-1].stop), self.dtype, self._order)
        for index, (tile, panel) in enumerate(zip(tiles, panels, strict=True)):
            part = self._dense_times(self.head, panel[lead:split]) if split > lead else 0.0
            if self._tail is None:
                product[:, tile] = part
            else:
                self._xp.add(self._tail @ panel[split:], part, out=product[:, tile])
            if lead:
                product[:, tile] += self._dense_times(self._corner, heavy[index])
        return product


class _Words(NamedTuple):
    """What one block will hold."""

    words: np.ndarray
    dtype: Any
    lead: int  # rows in its corner
    rows: int | None = None  # if it needs only the first


def _growing(words: np.ndarray, size: int, largest: int) -> list[np.ndarray]:
    blocks, start = [], 0
    while start < len(words):
        blocks.append(words[start : start + size])
        start, size = start + size, min(3 * size, largest)
    return blocks


def _with_type(matrix: sparse.csr_array, dtype: Any) -> sparse.csr_array:
    """In place: SciPy's `astype` would copy the indices, and sort them."""
    matrix.data = matrix.data.astype(dtype, copy=False)
    return matrix


class Targets:
    """Some `rows` of a sparse matrix, heaviest first, each times its `scale`.

    Crowded rows are read from the matrix as they are needed. The others are kept transposed.
    """

    def __init__(
        self, counts: sparse.csr_array, rows: np.ndarray, scale: np.ndarray, device: Device
    ) -> None:
        counts = counts if counts.has_sorted_indices else counts.sorted_indices()
        self._counts, self._device, self.words = counts, device, counts.shape[1]
        entries = np.diff(counts.indptr)[rows]
        crowded = _best_prefix(entries, _CROWDED, self.words)
        crowded *= bool(4 * entries[:crowded].sum() > entries.sum())  # a few are not worth slicing
        self._rows, self._scale, self._crowded = rows, scale, rows[:crowded]
        self._rest = _scaled(counts[rows[crowded:]], scale[crowded:]).T.tocsr()
        self._resident: dict[tuple[Any, ...], TargetBlock] = {}

    @classmethod
    def of_matrix(cls, matrix: sparse.csr_array, device: Device) -> Targets:
        rows = matrix.shape[0]
        return cls(matrix, np.arange(rows), np.ones(rows), device)

    def energy(self, rows: int) -> np.ndarray:
        """For each word, the sum of its squares on the first rows."""
        first = _scaled(self._counts[self._rows[:rows]], self._scale[:rows])
        return np.bincount(first.indices, first.data**2, self.words)

    def _last_rows(self, words: np.ndarray) -> np.ndarray:
        return self._rest.indices[self._rest.indptr[words + 1] - 1]

    @functools.cached_property
    def near(self) -> int:
        """The number of first rows whose own next words outnumber them most, if by many.

        In text most rare words follow only frequent ones.
        """
        words, most = np.flatnonzero(np.diff(self._rest.indptr)), len(self._rows) // 12
        if len(self._crowded) or not most:
            return 0
        last = self._last_rows(words)
        saved = np.bincount(last[last < most], minlength=most).cumsum() - np.arange(most)
        return int(saved.argmax()) + 1 if saved.max() > len(words) / 20 else 0

    def _word_blocks(self, width: int, precision: Precision | None) -> list[_Words]:
        """The next words in blocks of like density, which a corpus's own order gives."""
        lengths, device = np.diff(self._rest.indptr), self._device
        words = np.arange(self.words) if (crowded := len(self._crowded)) else lengths.nonzero()[0]
        if width >= _SPLIT_FROM and not crowded:
            words = words[np.argsort(-lengths[words], kind="stable")]
        largest = device.block(max(width, crowded))
        # Density falls fastest among the first words, so blocks start small.
        least = device.least_block // 16 if width >= _SPLIT_FROM and self._rest.nnz else largest
        if precision is None:
            return [_Words(own, np.float64, 0) for own in _growing(words, least, largest)]
        energy, near = self.energy(precision.heavy), []
        if crowded:  # their rows are sliced, so a block's words must be neighbours
            blocks = _growing(words, device.least_block // 8, 2 * largest)
            sums = np.add.reduceat(energy, [own[0] for own in blocks])
            is_heavy = heaviest(sums, [*map(len, blocks)], precision.allowance).tolist()
        else:
            heavy = heaviest(energy, 1, precision.allowance)[words]
            blocks = _growing(words[heavy], 2 * least, largest)
            is_heavy = [True] * len(blocks)
            is_near = ~heavy & (self._last_rows(words) < precision.near)
            blocks += _growing(words[~heavy & ~is_near], 2 * least, 2 * largest)
            near = _growing(words[is_near], largest, largest)
        leads = [precision.heavy * exact for exact in is_heavy] + [0] * len(blocks)
        solved = [_Words(own, np.float32, lead) for own, lead in zip(blocks, leads, strict=False)]
        return solved + [_Words(own, np.float32, 0, precision.near) for own in near]

    def _block(self, chosen: _Words, slicer: Any, width: int, dense: int) -> TargetBlock:
        words, dtype, lead, reach = chosen
        crowded, tail, cost = len(self._crowded), self._rest[words], self._device.sparse_cost
        tail = tail[:, :reach] if reach else tail
        split = max(0, max(dense, lead) - crowded)
        if width >= _SPLIT_FROM:
            early = tail.indices[tail.indices < cost * tail.nnz / len(words)]
            split = max(split, _best_prefix(np.bincount(early), cost, len(words)))
        head = np.empty((crowded + split, len(words)), np.float64 if lead else dtype)
        if crowded:
            rows = _scaled(slicer(words[0], len(words)), self._scale[:crowded])
            _with_type(rows, head.dtype).toarray(out=head[:crowded])
        if split:
            _with_type(tail[:, :split], head.dtype).T.tocsr().toarray(out=head[crowded:])
            tail = tail[:, split:]
        corner, head = head[:lead].copy() if lead else None, head[lead:].astype(dtype, copy=False)
        return TargetBlock(words, head, _with_type(tail, dtype), self._device, corner)

    def map(
        self,
        task: Callable[[TargetBlock], Any],
        width: int,
        pool: Executor,
        dense: int = 0,
        precision: Precision | None = None,
    ) -> Iterator[Any]:
        """Run a task on each block, made for an X of this width, with at least `dense` in its head.

        Blocks are in float64 unless a precision is given. The device may keep them.
        """
        blocks = self._word_blocks(width, precision)
        starts = [int(block.words[0]) for block in blocks]
        slicer = _slicer(self._counts, self._crowded, starts) if len(self._crowded) else None

        def run(chosen: _Words) -> Any:
            if not self._device.keeps_targets:
                return task(self._block(chosen, slicer, width, dense))
            if (key := (chosen.words.tobytes(), *chosen[1:], dense)) not in self._resident:
                self._resident[key] = self._block(chosen, slicer, width, dense)
            return task(self._resident[key])

        # The longest go first, so that threads finish together.
        blocks.sort(key=lambda block: (not block.lead, bool(block.rows), -len(block.words)))
        return pool.map(run, blocks)

    def times(self, matrix: Array) -> Array:
        """The whole product Yᵀ matrix, with a row for every word."""
        device, width = self._device, matrix.shape[1]
        tiles = spans(width, device.panel(width))
        panels = [device.xp.ascontiguousarray(matrix[:, tile]) for tile in tiles]
        product = device.xp.zeros((self.words, width))

        def multiply(block: TargetBlock) -> None:
            product[device.xp.asarray(block.words)] = block.times(panels)

        with device.tasks(matrix.size) as pool:
            list(self.map(multiply, width, pool))
        return product


def target_scale(contexts: Contexts) -> np.ndarray:
    """What turns each seen row of the counts into its row of Y."""
    return 1 / np.sqrt(contexts.totals * contexts.pairs)


def target_matrix(contexts: Contexts) -> sparse.csr_array:
    """Y on the seen contexts, heaviest first."""
    return _scaled(contexts.counts[contexts.rows], target_scale(contexts))


_known: weakref.WeakKeyDictionary[Contexts, dict[Any, Targets]] = weakref.WeakKeyDictionary()


def targets_of(contexts: Contexts, device: Device) -> Targets:
    """The same, ready for products. It is kept for as long as the sample is."""
    known, key = _known.setdefault(contexts, {}), (type(device), device.threads)
    if key not in known:
        known[key] = Targets(contexts.counts, contexts.rows, target_scale(contexts), device)
    return known[key]
