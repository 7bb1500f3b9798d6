"""Draws whose cost does not grow with the number of pairs. Part of the stored format."""

import hashlib
import json
from typing import Any

import numpy as np
from scipy import sparse

from rfcube.arrays import spans
from rfcube.data.earlier_numpy import EarlierBinomials, EarlierSeed


def _bits(key: tuple[str | float | None, ...]) -> np.random.PCG64:
    digest = hashlib.sha256(json.dumps(key).encode()).digest()
    return np.random.PCG64(int.from_bytes(digest, "little"))


def stream(*key: str | float | None) -> np.random.Generator:
    """A generator that depends on the key alone."""
    return np.random.Generator(_bits(key))


def sample_stream(*key: str | float | None, seed: int) -> np.random.Generator:
    """The generator of one of rfcube's own kinds of sample."""
    kind = EarlierBinomials if isinstance(seed, EarlierSeed) else np.random.Generator
    return kind(_bits((*key, seed)))


def multinomial(rng: np.random.Generator, totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A row of counts for each total, over categories of falling weight.

    Categories are taken in blocks of doubling length, so no single draw has a tiny probability
    and a huge total. There NumPy's own multinomial loses the tail's mass to subtraction, and
    its binomial has the wrong variance (by 1% at a mean of 200 in 10¹⁵ trials).
    """
    counts = np.zeros((len(totals), len(weights)), np.int64)
    starts = [0, *(2**power for power in range((len(weights) - 1).bit_length()))]
    masses = np.add.reduceat(weights, starts)
    tails = [*masses[::-1].cumsum()[::-1].tolist(), 0.0]
    left: Any = int(totals[0]) if len(totals) == 1 else totals  # the same draws, with less overhead
    for index, (start, stop) in enumerate(zip(starts, [*starts[1:], len(weights)], strict=True)):
        later = rng.binomial(left, tails[index + 1] / tails[index])
        own = left - later
        if stop - start == 1:  # NumPy would draw nothing
            counts[:, start] = own
        else:
            counts[:, start:stop] = rng.multinomial(own, weights[start:stop] / masses[index])
        if not np.count_nonzero(left := later):
            break
    return counts


def categories(rng: np.random.Generator, size: int, weights: np.ndarray) -> np.ndarray:
    """Independent draws, by inverting the distribution function.

    A table of equal steps of it finds nearly all of them, several times as fast as bisection.
    """
    ends, found = np.append(weights[:-1].cumsum(), np.inf), np.empty(size, np.int32)
    steps = 2 ** min(4 * len(weights), size // 8).bit_length()  # a power of 2 scales exactly
    passed = np.bincount(np.ceil(ends[:-1] * steps).astype(np.intp), minlength=steps)
    table = passed.cumsum(dtype=np.int32)
    for span in spans(size, 2**15):  # which stay in cache
        chances = rng.random(span.stop - span.start)
        at = table.take((chances * steps).astype(np.intp)).astype(np.intp)
        at += ends.take(at) <= chances
        short = np.flatnonzero(ends.take(at) <= chances)
        at[short] = ends.searchsorted(chances[short], side="right")
        found[span] = at
    return found


def _in_order(keys: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both, by key and then by place. `keys` is overwritten."""
    bits = int(places.max(initial=0)).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        order = np.lexsort((places, keys))
        return keys[order], places[order]
    keys <<= bits  # sorting numbers is five times as fast as finding their order
    keys |= places
    keys.sort()
    places = keys & (2**bits - 1)
    keys >>= bits
    return keys, places


def _repeats(keys: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Of those in order: each place that has the key of an earlier place."""
    same = np.flatnonzero(keys[1:] == keys[:-1])
    return places[same[places[same] != places[same + 1]] + 1]


def _redrawn_words(rng: np.random.Generator, lengths: np.ndarray, d: int) -> np.ndarray:
    """A word that occurs earlier in its row is drawn again, until none does."""
    rows = np.arange(0, d * len(lengths), d).repeat(lengths)
    words = rng.integers(d, size=len(rows))
    keys, places = _in_order(rows + words, np.arange(len(rows)))
    again, contested = _repeats(keys, places), places[:0]
    while len(again):
        words[again] = rng.integers(d, size=len(again))
        # A new word can only meet another new one, or the place that drew it first.
        rivals = places.take(keys.searchsorted(rows[again] + words[again]), mode="clip")
        contested = np.concatenate([contested, again, rivals])
        again = _repeats(*_in_order(rows[contested] + words[contested], contested))
    return words


def distinct_words(rng: np.random.Generator, lengths: np.ndarray, d: int) -> np.ndarray:
    """For each row in turn, that many different words in random order."""
    if not (crowded := 4 * lengths > d).any():
        return _redrawn_words(rng, lengths, d)
    words, shuffled = np.empty(lengths.sum(), np.int64), np.tile(np.arange(d), (crowded.sum(), 1))
    rng.permuted(shuffled, axis=1, out=shuffled)
    words[in_crowded := crowded.repeat(lengths)] = shuffled[np.arange(d) < lengths[crowded, None]]
    words[~in_crowded] = _redrawn_words(rng, lengths[~crowded], d)
    return words


def subsample(rng: np.random.Generator, counts: sparse.csr_array, n: int) -> sparse.csr_array:
    """n of the pairs, without replacement.

    Keeping each pair by chance gives a uniform subset of nearly that size; adding or removing the
    difference, about √n pairs, at random leaves it uniform.
    """
    kept = rng.binomial(counts.data, n / counts.data.sum())
    short = n - int(kept.sum())
    ends = np.cumsum(counts.data - kept if short > 0 else kept)
    chosen = np.sort(rng.choice(int(ends[-1]), abs(short), replace=False))
    np.add.at(kept, np.searchsorted(ends, chosen, side="right"), np.sign(short))
    drawn = sparse.csr_array((kept, counts.indices.copy(), counts.indptr.copy()), counts.shape)
    drawn.eliminate_zeros()
    return drawn
