"""The targets Y = diag(√p̂) π̂, a block of next words at a time, and their product with X."""

import weakref
from typing import Any

import numpy as np
from scipy import sparse

from rfcube.counts import Contexts
from rfcube.model.device import Array, Device
from rfcube.model.tiles import columns_of, spans

_SPLIT_FROM = 128  # on a narrower matrix, a dense part costs more to set up than it saves


def root_weights(contexts: Contexts) -> np.ndarray:
    """√p̂."""
    return np.sqrt(contexts.totals / contexts.pairs)


def _dense_contexts(block: sparse.csr_array, device: Device) -> int:
    """How many of the heaviest contexts it saves most time to multiply as a dense matrix."""
    ends = np.sort(block.indices).astype(np.int64) + 1
    saving = device.sparse_cost * np.arange(1, block.nnz + 1) - block.shape[0] * ends
    return int(ends[saving.argmax()]) if block.nnz and saving.max() > 0 else 0


class Block:
    """Some rows of a sparse matrix on the device: dense where the first columns are crowded."""

    def __init__(self, rows: sparse.csr_array, width: int, device: Device) -> None:
        self._xp, self._rows = device.xp, rows.shape[0]
        self._split = _dense_contexts(rows, device) if width >= _SPLIT_FROM else 0
        self._head = self._xp.asarray(rows[:, : self._split].toarray()) if self._split else None
        rest = rows[:, self._split :] if self._split else rows
        self._tail = device.sparse(rest) if rest.nnz else None

    def times(self, panels: list[Array]) -> Array:
        """The product with the matrix that `panels` holds."""
        tiles, split = columns_of(panels), self._split
        product = self._xp.empty((self._rows, tiles[-1].stop))
        for tile, panel in zip(tiles, panels, strict=True):
            part = self._head @ panel[:split] if split else 0.0
            if self._tail is not None:
                self._xp.add(self._tail @ panel[split:], part, out=product[:, tile])
            else:
                product[:, tile] = part
        return product


class Targets:
    """A sparse matrix with a row for each next word and a column for each context."""

    def __init__(self, matrix: sparse.csr_array, device: Device) -> None:
        self.matrix, self._device = matrix, device
        self._resident: dict[tuple[int, int], Block] = {}

    def word_blocks(self, width: int) -> list[np.ndarray]:
        """The next words that occur, in blocks of like density."""
        lengths, device = np.diff(self.matrix.indptr), self._device
        words = np.argsort(-lengths)[: np.count_nonzero(lengths)]
        largest = max(device.least_block, 2 * device.chunk // width)
        # Density falls fastest among the first words, so blocks start small.
        size = device.least_block // 16 if width >= _SPLIT_FROM else largest
        blocks, start = [], 0
        while start < len(words):
            blocks.append(words[start : start + size])
            start, size = start + size, min(3 * size, largest)
        return sorted(blocks, key=len, reverse=True)  # threads then finish together

    def block(self, words: np.ndarray, width: int) -> Block:
        """One of `word_blocks`. On a GPU it stays there, for the next seed."""
        key = int(words[0]), len(words)
        block = self._resident.get(key) or Block(self.matrix[words], width, self._device)
        if self._device.name == "gpu":
            self._resident[key] = block
        return block

    def times(self, matrix: Array) -> Array:
        """The whole product, with a row for every word."""
        device, width = self._device, matrix.shape[1]
        tiles = spans(width, device.tile(width))
        panels = [device.xp.ascontiguousarray(matrix[:, tile]) for tile in tiles]
        product = device.xp.zeros((self.matrix.shape[0], width))

        def multiply(words: np.ndarray) -> None:
            product[device.xp.asarray(words)] = self.block(words, width).times(panels)

        with device.tasks(matrix.size) as pool:
            list(pool.map(multiply, self.word_blocks(width)))
        return product


_known: weakref.WeakKeyDictionary[Contexts, dict[Any, Targets]] = weakref.WeakKeyDictionary()


def targets_of(contexts: Contexts, device: Device) -> Targets:
    """Yᵀ on the seen contexts, heaviest first. It is kept for as long as the sample is."""
    known, key = _known.setdefault(contexts, {}), (type(device), device.threads)
    if key not in known:
        rows = contexts.counts[contexts.rows]
        rows.data /= np.repeat(np.sqrt(contexts.totals * contexts.pairs), np.diff(rows.indptr))
        known[key] = Targets(rows.T.tocsr(), device)
    return known[key]
