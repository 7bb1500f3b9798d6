"""Counts of (context, next word) where a context is one or more words."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rfcube.errors import RfcubeError


def check_fits(size: int, length: int) -> None:
    if size ** (length + 1) >= 2**63:
        most = int(2 ** (63 / (length + 1))) - 2
        raise RfcubeError(f"with context = {length}, d can be at most {most:,}")


@dataclass(frozen=True, eq=False)
class Ngrams:
    """Each key spells a context's ranks and then its next word's, as digits in base `size`."""

    keys: np.ndarray  # ascending
    counts: np.ndarray
    size: int
    length: int

    @classmethod
    def of_pairs(cls, pairs: sparse.csr_array) -> Ngrams:
        entries, size = pairs.tocoo(), pairs.shape[0]
        return cls(entries.row.astype(np.int64) * size + entries.col, entries.data, size, 1)

    @classmethod
    def summed(cls, keys: np.ndarray, counts: np.ndarray, size: int, length: int) -> Ngrams:
        """From keys that may be in any order, and repeat."""
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        return cls(keys[order[starts]], np.add.reduceat(counts[order], starts), size, length)

    @property
    def nnz(self) -> int:
        return len(self.keys)

    def __add__(self, other: Ngrams) -> Ngrams:
        keys, counts = np.append(self.keys, other.keys), np.append(self.counts, other.counts)
        return self.summed(keys, counts, self.size, self.length)

    def cut(self, d: int, rare: str, ranks: np.ndarray | None = None) -> Ngrams:
        """At vocabulary size d. `ranks` first translates each digit into another corpus's rank."""
        check_fits(d, self.length)
        keys, within = np.zeros_like(self.keys), np.ones(len(self.keys), bool)
        for place in range(self.length + 1):
            digits = self.keys // self.size**place % self.size
            digits = digits if ranks is None else ranks[digits]
            within &= (digits < d) | (rare == "merge")
            keys += np.minimum(digits, d - 1) * d**place
        return self.summed(keys[within], self.counts[within], d, self.length)

    def contexts(self) -> np.ndarray:
        """The key of each row of `matrix`: every word, or else the longer contexts that occur."""
        return np.arange(self.size) if self.length == 1 else np.unique(self.keys // self.size)

    def matrix(self, known: np.ndarray | None = None) -> sparse.csr_array:
        """With `known`, the rows are those contexts, and then the others that occur."""
        contexts, words = np.divmod(self.keys, self.size)
        order = self.contexts()
        order = order if known is None else np.append(known, np.setdiff1d(order, known))
        sorter = np.argsort(order)
        rows = sorter[np.searchsorted(order, contexts, sorter=sorter)]
        return sparse.csr_array((self.counts, (rows, words)), (len(order), self.size))
