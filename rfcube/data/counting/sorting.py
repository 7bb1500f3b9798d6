"""Counting pairs of ranks by sorting them, and adding up counts."""

import functools
import timeit
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import sparse

_MOST_KEYED = 2**16 - 1  # words whose pairs have keys of 32 bits


def _by_keys(first: np.ndarray, second: np.ndarray, size: int, kind: Any) -> sparse.csr_array:
    keys = first.view(np.uint32) * size
    keys += second.view(np.uint32)
    keys.sort()
    starts = np.flatnonzero(np.append(len(keys) > 0, keys[1:] != keys[:-1]))
    counts, keys = np.diff(starts, append=len(keys)).astype(kind), keys[starts]
    ends = keys.searchsorted(size * np.arange(size + 1, dtype=np.uint32)).astype(np.int32)
    return sparse.csr_array((counts, (keys % size).view(np.int32), ends), (size, size))


def _by_transposing(
    first: np.ndarray, second: np.ndarray, size: int, kind: Any
) -> sparse.csr_array:
    """Each change of sparse format is a counting sort, and two put the pairs in order."""
    one_row = first, second, np.array([0, len(first)], np.int32)
    by_second = sparse.csr_array(one_row, (1, size)).tocsc()
    entries = np.ones(len(first), kind), by_second.data, by_second.indptr
    matrix = sparse.csc_array(entries, (size, size)).tocsr()
    matrix.sum_duplicates()
    return matrix


@functools.cache
def _quicker_way() -> Callable[..., sparse.csr_array]:
    """By keys, unless NumPy's sort is slow here: on AMD's Zen 4 it takes four times as long.

    On a Xeon the two ways tie in this small trial, and keys win by half beyond the cache.
    """
    first, second = (2 ** (12 * np.random.default_rng(0).random((2, 2**15)))).astype(np.int32)

    def seconds(way: Callable[..., sparse.csr_array]) -> float:
        return min(timeit.repeat(lambda: way(first, second, 2**12, np.uint32), number=1, repeat=3))

    return _by_keys if seconds(_by_keys) < 2 * seconds(_by_transposing) else _by_transposing


def count_matrix(first: np.ndarray, second: np.ndarray, size: int, kind: Any) -> sparse.csr_array:
    """The counts of pairs of int32 ranks below `size`."""
    has_choice = size <= _MOST_KEYED and len(first) >= 2**18
    return (_quicker_way() if has_choice else _by_transposing)(first, second, size, kind)


def added_up[Counts: Any](addends: Iterable[Counts]) -> Counts:
    """Those with like numbers of entries are added first, so each is copied only a few times."""
    sums: list[Counts] = []
    for addend in addends:
        sums.append(addend)
        while len(sums) > 1 and 2 * sums[-1].nnz >= sums[-2].nnz:
            sums.append(sums.pop() + sums.pop())
    while len(sums) > 1:
        sums.append(sums.pop() + sums.pop())
    return sums[0]
