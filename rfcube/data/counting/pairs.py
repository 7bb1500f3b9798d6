"""From runs and the ranking to the count matrix, and to a hash of all the pairs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from rfcube.arrays import spans
from rfcube.data.counting import storage
from rfcube.data.counting.runs import bytes_of, words_of
from rfcube.data.counting.sorting import added_up, count_matrix
from rfcube.splitmix import mix, splitmix

_SORTED_AT_ONCE = 2**22


class Tally(NamedTuple):
    """The pairs within some runs that follow each other. `ends` gives those that join tallies."""

    pairs: sparse.csr_array
    digest: int
    ends: np.ndarray  # the ranks of the first and last tokens and then their hashes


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


def _ranked_runs(runs: list[Path], top: pa.Array) -> Iterator[tuple[Path, pa.Array, np.ndarray]]:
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


def token_blocks(
    runs: list[Path], top: pa.Array, size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The ranks and the hashes of all the tokens, at most `size` at a time."""
    for run, words, ranks in _ranked_runs(runs, top):
        ids, order = storage.load(run, "ids", "order")
        places = np.zeros(int(order.max()) + 1, np.intp)
        places[order] = np.arange(len(order))
        ranks, hashes = ranks[places], word_hashes(words)[places]
        for span in spans(len(ids), size):
            block = ids[span].astype(np.intp)
            yield ranks.take(block), hashes.take(block)


def count_pairs(runs: list[Path], top: pa.Array, size: int, kind: Any) -> Tally:
    """Ranks from len(top) on share one class; `size` is one more than len(top) if there are any."""
    ends, digest = np.zeros(4, np.uint64), 0

    def streams() -> Iterator[np.ndarray]:
        """Each starts with the last rank of the one before."""
        nonlocal digest
        held: list[np.ndarray] = []
        for ranks, hashes in token_blocks(runs, top, 2**16):  # which stay in cache
            if held:
                digest += pair_digest(ends[3:], hashes[:1])
            else:
                ends[0], ends[2] = ranks[0], hashes[0]
            digest += pair_digest(hashes[:-1], hashes[1:])
            ends[1], ends[3] = ranks[-1], hashes[-1]
            if sum(map(len, held)) >= _SORTED_AT_ONCE:
                yield np.concatenate(held)
                held = [held[-1][-1:]]
            held.append(ranks)
        yield np.concatenate(held)

    pairs = added_up(count_matrix(ranks[:-1], ranks[1:], size, kind) for ranks in streams())
    return Tally(pairs, digest, ends)


def join(tallies: list[Tally]) -> tuple[sparse.csr_array, str]:
    """The whole count matrix and its hash. The last token of all is followed by the first."""
    size = tallies[0].pairs.shape[0]
    ends = np.array([tally.ends for tally in tallies])
    before = np.roll(ends, 1, axis=0)
    digest = sum(tally.digest for tally in tallies) + pair_digest(before[:, 3], ends[:, 2])
    first, second = before[:, 1].astype(np.int32), ends[:, 0].astype(np.int32)
    pairs = count_matrix(first, second, size, tallies[0].pairs.dtype)
    while tallies:
        pairs = pairs + tallies.pop().pairs
    pairs.data = pairs.data.astype(np.int64, copy=False)
    return pairs, f"{digest % 2**64:016x}"
