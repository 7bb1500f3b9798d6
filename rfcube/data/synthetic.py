"""Synthetic samples in which every row has the same collision probability A."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rfcube.data.drawing import categories, distinct_words, multinomial, sample_stream, stream
from rfcube.data.stacking import stacked
from rfcube.errors import RfcubeError, one_of, real_number, whole_number
from rfcube.laws.ranks import zipf_terms
from rfcube.limits import MAX_ALPHA, MAX_PAIRS, MAX_SAMPLE_DRAWS, MAX_SEED, MAX_VOCABULARY

DEFAULT_COLLISION = 0.1
_BLOCK_DRAWS = 2**20  # rows are drawn in blocks of about this cost; part of the stored format


def zipf_probabilities(d: int, alpha: float) -> np.ndarray:
    powers = np.arange(1.0, d + 1) ** -alpha
    return powers / powers.sum()


def successor_count(collision: Any) -> Any:
    """The fewest next words that can have this collision probability."""
    return np.ceil(1 / collision - 1e-9).astype(np.int64)


def first_weight(m: Any, collision: Any) -> Any:
    """That of one of m successors, which gives this collision probability if the rest are equal."""
    return (1 + np.sqrt(np.maximum(0.0, (m - 1) * (m * collision - 1)))) / m


@dataclass(frozen=True)
class Rows:
    """The next-word distribution that every context has, up to a rearrangement.

    With a collision probability, it is on as few words as that allows. Without, it is Zipf's law.
    """

    collision: float | None

    @classmethod
    def of(cls, rows: Any, collision: Any) -> Rows:
        """From a user's two settings, either of which may be None."""
        if rows is not None and one_of("rows", rows, ("sparse", "zipf")) == "zipf":
            if collision is not None:
                raise RfcubeError("collision cannot be set with rows = 'zipf', where it is Σ p²")
            return cls(None)
        given = DEFAULT_COLLISION if collision is None else collision
        return cls(real_number("collision", given, 1 / MAX_VOCABULARY, 1))

    def successors(self, d: int) -> int:
        if self.collision is None:
            return d
        if (count := int(successor_count(self.collision))) > d:
            raise RfcubeError(f"collision must be at least 1/d, but {self.collision} < 1/{d}")
        return count

    def weights(self, d: int, alpha: float) -> np.ndarray:
        """The probabilities of a row's successors, largest first."""
        if self.collision is None:
            return zipf_probabilities(d, alpha)
        m = self.successors(d)
        first = first_weight(m, self.collision)
        return np.append(first, np.full(m - 1, (1 - first) / max(m - 1, 1)))

    def true_collision(self, d: int, alpha: float) -> float:
        p, weights = zipf_terms(d, alpha)
        return float(p**2 @ weights) if self.collision is None else self.collision

    def expected_draws(self, d: int, n: int, p: np.ndarray, weights: np.ndarray) -> float:
        """The random numbers that a sample needs, which bound its distinct pairs.

        `weights` is the number of contexts that each of the probabilities `p` stands for.
        """
        draws = float(np.minimum(n * p, self.successors(d)) @ weights)
        if draws > MAX_SAMPLE_DRAWS:
            raise RfcubeError(
                f"a sample with d = {d:,}, n = {n:,} and these rows needs {draws:.1e} draws, "
                f"above the limit of {MAX_SAMPLE_DRAWS:.0e}; lower d or n, or use sparser rows"
            )
        return draws


def context_counts(rng: np.random.Generator, n: int, p: np.ndarray) -> np.ndarray:
    """One multinomial draw, for probabilities in any order."""
    falling = np.argsort(-p, kind="stable")[: np.count_nonzero(p)]
    counts = np.zeros(len(p), np.int64)
    counts[falling] = multinomial(rng, np.array([n]), p[falling])[0]
    return counts


class _Successors(NamedTuple):
    """Those that occur after each of some contexts."""

    lengths: np.ndarray  # for each context
    slots: np.ndarray  # their ascending positions in the table of contexts by successors
    counts: np.ndarray


def _successor_counts(
    rng: np.random.Generator, totals: np.ndarray, weights: np.ndarray
) -> _Successors:
    """Each row's counts over its successors: all at once if it has many pairs, else one by one."""
    many = totals >= (m := len(weights))
    dense = multinomial(rng, totals[many], weights)
    slots = np.flatnonzero(dense != 0)
    lengths, counts = np.count_nonzero(dense, axis=1), dense.take(slots)
    if many.all():
        return _Successors(lengths, slots, counts)
    narrow = np.int32 if m * len(totals) < 2**31 else np.int64  # which sorts twice as fast
    edges: Any = m * np.arange(len(totals) + 1, dtype=narrow)
    drawn = edges[:-1].repeat(totals * ~many)
    drawn += categories(rng, len(drawn), weights)
    drawn, repeats = np.unique(drawn, return_counts=True)
    if many.any():
        slots += (edges[:-1][many] - edges[: len(dense)]).repeat(lengths)
        order = (drawn := np.append(slots, drawn)).argsort(kind="stable")  # merges the two runs
        drawn, repeats = drawn[order], np.append(counts, repeats)[order]
    return _Successors(np.diff(drawn.searchsorted(edges)), drawn, repeats)


def _totals(
    rows: Rows, p: np.ndarray, n: int, alpha: float, seed: int
) -> tuple[np.random.Generator, np.ndarray, np.ndarray]:
    """A sample's generator, each context's number of pairs, and the weights of its successors."""
    rng = sample_stream("synthetic", rows.collision, d := len(p), n, alpha, seed=seed)
    return rng, context_counts(rng, n, p), rows.weights(d, alpha)


def _blocks(
    rng: np.random.Generator, totals: np.ndarray, weights: np.ndarray
) -> Iterator[tuple[_Successors, np.ndarray]]:
    """For each block of contexts: its counts by successor, and the word that each of those is."""
    blocks = np.minimum(totals, len(weights)).cumsum() // _BLOCK_DRAWS
    cuts = (blocks[1:] != blocks[:-1]).nonzero()[0] + 1
    for start, stop in itertools.pairwise([0, *cuts.tolist(), d := len(totals)]):
        drawn = _successor_counts(rng, totals[start:stop], weights)
        yield drawn, distinct_words(rng, drawn.lengths, d)


def draw(rows: Rows, p: np.ndarray, n: int, alpha: float, seed: int) -> sparse.csr_array:
    """`sample`, for contexts of any probabilities `p`, and arguments that have been checked."""
    rng, totals, weights = _totals(rows, p, n, alpha, seed)
    blocks = ((x.lengths, words, x.counts) for x, words in _blocks(rng, totals, weights))
    return stacked(blocks, len(p), np.minimum(totals, len(weights)).sum())


def true_pairs(rows: Rows, p: np.ndarray, n: int, alpha: float, seed: int) -> sparse.csr_array:
    """The probabilities p_k π(j|k) that `draw` drew from.

    A sample names only the successors that occur in it, so the others get their words here.
    """
    rng = stream("unseen successors", rows.collision, d := len(p), n, alpha, seed)
    sampled, totals, weights = _totals(rows, p, n, alpha, seed)

    def completed(drawn: _Successors, words: np.ndarray) -> tuple[Any, Any, Any]:
        size, m = len(drawn.lengths), len(weights)
        table, offsets = np.full((size, m), -1), d * np.arange(size)[:, None]
        table.put(drawn.slots, words)
        spare = distinct_words(rng, lengths := np.full(size, m), d).reshape(size, m)
        free, unnamed = ~np.isin(spare + offsets, (table + offsets)[table >= 0]), table < 0
        table[unnamed] = spare[free & (free.cumsum(axis=1) <= unnamed.sum(axis=1, keepdims=True))]
        return lengths, table.ravel(), np.tile(weights, size)

    blocks = itertools.starmap(completed, _blocks(sampled, totals, weights))
    return sparse.csr_array(sparse.diags_array(p) @ stacked(blocks, d, d * len(weights)))


def sample(
    d: int,
    n: int,
    alpha: float,
    collision: float | None = None,
    seed: int = 0,
    rows: str = "sparse",
) -> sparse.csr_array:
    """Counts of n i.i.d. pairs over d words, whose contexts follow p_k ∝ k^−α.

    Parameters
    ----------
    collision : float, default 0.1
        A = Σ_j π(j|k)², between 1/d and 1. Each context gets ⌈1/A⌉ random successors.
    rows : {"sparse", "zipf"}
        With "zipf", each row is a rearrangement of p, and `collision` is left unset.
    seed : int
        With the other arguments, it chooses the sample.

    Examples
    --------
    >>> counts = sample(d=1000, n=10**15, alpha=1.0)
    >>> int(counts.sum()), counts.nnz
    (1000000000000000, 10000)
    """
    kind = Rows.of(rows, collision)
    d, n = whole_number("d", d, 1, MAX_VOCABULARY), whole_number("n", n, 1, MAX_PAIRS)
    alpha = real_number("alpha", alpha, 0, MAX_ALPHA)
    kind.expected_draws(d, n, *zipf_terms(d, alpha))
    return draw(
        kind, zipf_probabilities(d, alpha), n, alpha, whole_number("seed", seed, 0, MAX_SEED)
    )
