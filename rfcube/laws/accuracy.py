"""The law of top-k accuracy: that of scores drawn as the fits' scores are distributed."""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rfcube.arrays import spans
from rfcube.counts import Contexts
from rfcube.errors import real_number
from rfcube.laws.broadcasting import axis, whole_axis
from rfcube.laws.levels import CountLevels, joint_of
from rfcube.laws.mixture import scales
from rfcube.limits import MAX_RIDGE
from rfcube.topk import top_k_hits

_DRAWS = 128  # and as many again, of the opposite sign
_SCORED = 4096  # rows of scores at a width, beyond one for each context
_LISTED_COST = 40  # words of a whole row that take as long as one more on each short list


def _repeats(q: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows of scores: each one's context, its draw, and its share of that context.

    A context is scored under more draws the more pairs it has, and draws are dealt in turn.
    """
    times = np.minimum(np.ceil(q * _SCORED), 2 * _DRAWS).astype(np.intp)
    context = np.repeat(np.arange(len(q)), times)
    return context, np.arange(len(context)) % (2 * _DRAWS), 1 / times[context]


def listed_words(guesses: int, words: int) -> int:
    """The length of a row's short lists, or 0 if scoring every word is as fast."""
    listed = int(1.25 * guesses) + 4
    return listed if _LISTED_COST * listed < words else 0


class _Table:
    """A sparse matrix whose entries can be read at many places at once."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        self.matrix, self._lengths = matrix, np.diff(matrix.indptr)
        self._rows = np.arange(matrix.shape[0]).repeat(self._lengths)
        self._keys = self._rows * matrix.shape[1] + matrix.indices

    def at(self, rows: np.ndarray, words: np.ndarray) -> np.ndarray:
        keys = rows * self.matrix.shape[1] + words
        places = self._keys[:-1].searchsorted(keys)
        return self.matrix.data[places] * (self._keys[places] == keys)

    def leaders(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The words of each row's largest entries, filled up with word 0; and its next entry."""
        order, ranks = np.lexsort((-self.matrix.data, self._rows)), np.arange(count + 1)
        places = order.take(self.matrix.indptr[:-1, None] + ranks, mode="clip")
        exist = ranks < self._lengths[:, None]
        return (self.matrix.indices[places] * exist)[:, :-1], (self.matrix.data[places] * exist)[
            :, -1
        ]


class _Scores(NamedTuple):
    """At one width. Context k has signal_k π̂_k + spread_k noise[draw]."""

    signal: np.ndarray
    spread: np.ndarray
    noise: np.ndarray


class _Scorer:
    """Counts the hits of `_repeats`' rows. A row's top k is sought in a short list first."""

    def __init__(self, fitted: sparse.csr_array, joint: sparse.csr_array, ks: np.ndarray) -> None:
        self._fitted, self._joint, self._ks = _Table(fitted), _Table(joint), ks
        self._context, self._draw, self._share = _repeats(joint.sum(axis=1))
        self._words, self._listed = joint.shape[1], listed_words(ks.max(), joint.shape[1])

    @functools.cached_property
    def _leaders(self) -> tuple[np.ndarray, np.ndarray]:
        return self._fitted.leaders(self._listed)

    def hits(self, scores: _Scores) -> np.ndarray:
        hits, left = np.zeros(len(self._ks)), np.arange(len(self._context))
        if self._listed:
            loudest = np.argpartition(scores.noise, -self._listed - 1)[
                :, -self._listed - 1 :
            ].copy()
            parts = spans(len(left), 2**16 // self._listed + 1)
            found, unsure = zip(
                *(self._by_lists(scores, loudest, left[x]) for x in parts), strict=True
            )
            hits += np.sum(found, axis=0)
            left = np.concatenate(unsure)
        parts = spans(len(left), max(32, 2**19 // self._words))
        return hits + sum(self._by_all_words(scores, left[part]) for part in parts)

    def _by_all_words(self, scores: _Scores, at: np.ndarray) -> np.ndarray:
        context = self._context[at]
        own, pairs = (x.matrix[context].tocoo() for x in (self._fitted, self._joint))
        dense = scores.noise[self._draw[at]]
        dense *= scores.spread[context, None]
        dense[own.row, own.col] += scores.signal[context][own.row] * own.data
        weights = pairs.data * self._share[at][pairs.row]
        return top_k_hits(dense, (pairs.row, pairs.col, weights), self._ks, np)

    def _by_lists(
        self, scores: _Scores, loudest: np.ndarray, at: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The hits of those rows that a short list settles, and the other rows.

        It lists the leaders in π̂ and in noise. No other word beats the next in each, combined.
        """
        context, draw, (leaders, following) = self._context[at], self._draw[at], self._leaders
        signal, spread = scores.signal[context, None], scores.spread[context, None]
        bound = signal * following[context, None]
        bound += spread * scores.noise[draw[:, None], loudest[draw, :1]]
        words = np.sort(np.hstack([leaders[context], loudest[draw, 1:]]))
        listed = spread * scores.noise[draw[:, None], words]
        listed += signal * self._fitted.at(context[:, None], words)
        listed = np.where(np.diff(words, prepend=-1) > 0, listed, bound)  # each counts once
        ranked = np.sort(listed)
        least = ranked[:, -self._ks.max(), None] - 1e-6 * np.abs(ranked[:, -1:])  # with any ties
        rows, places = np.nonzero((listed >= least) & (is_settled := least > bound))
        weights = self._joint.at(context[rows], words[rows, places]) * self._share[at][rows]
        return top_k_hits(listed, (rows, places, weights), self._ks, np), at[~is_settled[:, 0]]


def accuracy_law(
    counts: Any,
    widths: Any,
    ks: Any,
    rng: np.random.Generator,
    test: Any = None,
    ridge: float = 0.0,
    rows: int | None = None,
) -> np.ndarray:
    """Mean top-k accuracy on the sample's pairs, or on test pairs. Ties count by expected share.

    Context k is given the scores h_k π̂_k + (1 − h_k) Σ_l g_l h_l π̂_l / √(N − Σ h²), with
    standard normal g. All widths share the draws of g, so a cell does not depend on which others
    are asked for.

    Parameters
    ----------
    counts : matrix
        The sample's pairs, with a row for each context.
    widths, ks : number or vector
        N, and the number of guesses.
    rng : numpy.random.Generator
        The source of g.
    test, rows : optional
        As for `ridge_laws`. With no test pairs, the sample's own are scored.
    ridge : float
        λ. The default is least squares.

    Returns
    -------
    numpy.ndarray
        Of shape (widths, ks).

    Examples
    --------
    >>> accuracy_law([[3, 1], [0, 4]], [0, 2], 1, np.random.default_rng(0)).ravel().round(12)
    array([0.5  , 0.875])
    """
    contexts, N, ks = Contexts.of(counts), axis("N", widths), whole_axis("k", ks)
    joint = joint_of(contexts.counts if test is None else test, contexts.counts.shape)
    fitted, words = contexts.counts.copy(), joint.shape[1]
    fitted.resize(joint.shape)
    totals, p = fitted.sum(axis=1), contexts.totals / contexts.pairs
    fitted.data /= np.repeat(totals, np.diff(fitted.indptr))
    by_word = fitted[contexts.rows].T.tocsr()
    g, noise = rng.standard_normal((len(contexts), _DRAWS)), np.empty((2 * _DRAWS, words))
    scorer = _Scorer(fitted, joint, np.minimum(ks, words).astype(np.int64))

    accuracy = np.tile(np.minimum(ks / words, 1), (len(N), 1))  # at N = 0 all words tie
    ridges = np.full((np.count_nonzero(N), 1), real_number("ridge", ridge, 0, MAX_RIDGE))
    solved = scales(CountLevels.of(contexts, rows=rows), N[N > 0], ridges)
    for index, (nu,), (slack,) in zip(np.flatnonzero(N), *solved, strict=True):
        h = p / (p + nu)
        room = slack + h @ (nu / (p + nu))
        np.divide((by_word @ (g * h[:, None])).T, np.sqrt(room or 1), out=noise[:_DRAWS])
        np.negative(noise[:_DRAWS], out=noise[_DRAWS:])
        signal, spread = np.zeros(len(totals)), np.ones(len(totals))
        signal[contexts.rows], spread[contexts.rows] = h, nu / (p + nu)
        accuracy[index] = scorer.hits(_Scores(signal, spread, noise))
    return accuracy
