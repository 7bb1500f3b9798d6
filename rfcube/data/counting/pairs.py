"""From runs and the ranking to the count matrix, and to a hash of all the pairs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from rfcube.data.counting import storage
from rfcube.data.counting.runs import bytes_of, words_of
from rfcube.splitmix import mix, splitmix

_SORTED_AT_ONCE = 2**22


class Tally(NamedTuple):
    """The pairs within some runs. Those between runs are made later, from the `ends`."""

    pairs: sparse.csr_array
    digest: int
    ends: np.ndarray  # for each run, the ranks of its first and last tokens and then their hashes


def word_hashes(words: pa.Array) -> np.ndarray:
    if pa.types.is_integer(words.type):
        return splitmix(words.to_numpy().astype(np.uint64), np.zeros(1, np.uint64))
    data, offsets = bytes_of(words)
    places = np.arange(1, len(data) + 1) - np.repeat(offsets[:-1], np.diff(offsets))
    sums = np.append(np.uint64(0), mix((places << 8 | data).view(np.uint64)).cumsum())
    return mix(np.diff(sums[offsets]))


def pair_digest(first: np.ndarray, second: np.ndarray) -> int:
    """A sum modulo 2⁶⁴ over pairs of word hashes, so neither order nor sharding changes it."""
    return int(np.einsum("i,i", first >> np.uint64(17), second))


def count_matrix(first: np.ndarray, second: np.ndarray, size: int, kind: Any) -> sparse.csr_array:
    """The counts of pairs of ranks.

    Each change of sparse format is a counting sort, and two put the pairs in order. NumPy's own
    sort is a little faster on most processors, but four times slower on AMD's Zen 4.
    """
    one_row = first, second, np.array([0, len(first)], np.int32)
    by_second = sparse.csr_array(one_row, (1, size)).tocsc()
    entries = np.ones(len(first), kind), by_second.data, by_second.indptr
    matrix = sparse.csc_array(entries, (size, size)).tocsr()
    matrix.sum_duplicates()
    return matrix


def ranked_runs(runs: list[Path], top: pa.Array) -> Iterator[tuple[Path, pa.Array, np.ndarray]]:
    """Each run's words with their ranks, looked up in bunches that repay hashing `top`."""
    bunch: dict[Path, pa.Array] = {}
    for run in runs:
        bunch[run] = words_of(run)
        lengths = list(map(len, bunch.values()))
        if run == runs[-1] or sum(lengths) >= 2 * len(top):
            ranks = pc.index_in(pa.chunked_array(bunch.values()), top).fill_null(len(top))
            places = np.split(ranks.to_numpy(), np.cumsum(lengths[:-1], dtype=int))
            yield from zip(bunch, bunch.values(), places, strict=True)
            bunch = {}


def count_pairs(runs: list[Path], top: pa.Array, size: int, kind: Any) -> Tally:
    """Ranks from len(top) on share one class; `size` is one more than len(top) if there are any."""
    sums: list[sparse.csr_array] = []
    streams, ends, digest = [], [], 0
    for run, words, ranks in ranked_runs(runs, top):
        ids, hashes = storage.load(run, "ids")[0], word_hashes(words)
        ends.append([*ranks[ids[[0, -1]]].tolist(), *hashes[ids[[0, -1]]].tolist()])
        for start in range(0, len(ids), 2**16):  # blocks that stay in cache
            block = ids[start : start + 2**16 + 1].astype(np.intp)
            streams.append(ranks.take(block))
            digest += pair_digest((hashed := hashes.take(block))[:-1], hashed[1:])
        if run == runs[-1] or sum(map(len, streams)) >= _SORTED_AT_ONCE:
            first = np.concatenate([stream[:-1] for stream in streams])
            second = np.concatenate([stream[1:] for stream in streams])
            streams = []
            sums.append(count_matrix(first, second, size, kind))
            # Matrices of like size are added, so that each entry is copied only a few times.
            while len(sums) > 1 and (run == runs[-1] or 2 * sums[-1].nnz >= sums[-2].nnz):
                sums.append(sums.pop() + sums.pop())
    return Tally(sums[0], digest, np.array(ends, np.uint64))


def join(tallies: list[Tally]) -> tuple[sparse.csr_array, str]:
    """The whole count matrix and its hash. The last token of all is followed by the first."""
    size = tallies[0].pairs.shape[0]
    ends = np.concatenate([tally.ends for tally in tallies])
    before = np.roll(ends, 1, axis=0)
    digest = sum(tally.digest for tally in tallies) + pair_digest(before[:, 3], ends[:, 2])
    first, second = before[:, 1].astype(np.int32), ends[:, 0].astype(np.int32)
    pairs = count_matrix(first, second, size, tallies[0].pairs.dtype)
    while tallies:
        pairs = pairs + tallies.pop().pairs
    pairs.data = pairs.data.astype(np.int64, copy=False)
    return pairs, f"{digest % 2**64:016x}"
