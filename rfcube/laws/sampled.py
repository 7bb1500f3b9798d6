"""Laws that are given the sample."""

from typing import Any

import numpy as np
from scipy import sparse

from rfcube.counts import Contexts
from rfcube.errors import RfcubeError
from rfcube.laws.broadcasting import broadcast
from rfcube.laws.solver import bias_share, cache_spans, weighted_fixed_point


def fixed_point(p: Any, N: Any) -> Any:
    """The ν ≥ 0 that solves Σ_k p_k / (p_k + ν) = N.

    It is 0 once N reaches the number of positive `p`, and infinite at N = 0.

    Examples
    --------
    >>> fixed_point([0.25, 0.25, 0.25, 0.25], [1, 2, 4]).round(12)
    array([0.75, 0.25, 0.  ])
    """
    weights = np.asarray(p, dtype=np.float64)
    if weights.ndim != 1 or not np.all(np.isfinite(weights) & (weights >= 0)) or not weights.any():
        raise RfcubeError("p must be a vector of finite numbers, none negative and not all 0")
    levels, repeats = np.unique(weights[weights > 0], return_counts=True)
    seen = int(repeats.sum())
    return broadcast(lambda N: weighted_fixed_point(levels, 1.0 * repeats, seen, N), N=N)


class SampleLaws:
    """What one sample predicts at some widths, all from one fixed point."""

    def __init__(self, contexts: Contexts, widths: np.ndarray) -> None:
        self._contexts, self._widths = contexts, widths
        # Contexts of equal count have equal leverage, and most counts are small.
        self._starts = np.flatnonzero(np.diff(contexts.totals, prepend=np.inf))
        self._levels = contexts.totals[self._starts] / contexts.pairs
        self._repeats = np.diff(self._starts, append=float(len(contexts)))
        self.nu = weighted_fixed_point(self._levels, self._repeats, len(contexts), widths)

    def bias(self, A: Any) -> np.ndarray:
        return A * bias_share(self._widths, self.nu)

    def variance(self, A: Any) -> np.ndarray:
        return (1 - A) * np.maximum(len(self._contexts) - self._widths, 0) / self._contexts.pairs

    def by_context(self) -> np.ndarray:
        energy = np.add.reduceat(self._contexts.energy, self._starts)
        law = np.empty(len(self.nu))
        with np.errstate(divide="ignore"):
            for part in cache_spans(len(law), len(energy)):
                ratios = self._levels / self.nu[part, None]
                ratios += 1
                law[part] = np.reciprocal(ratios, out=ratios) @ energy
        return law

    def refined(self) -> np.ndarray:
        """`by_context`, with the next order in 1/N for a Gaussian Ω."""
        energy = np.add.reduceat(self._contexts.energy, self._starts)
        law = np.where(self.nu > 0, energy.sum(), 0.0)
        between = np.flatnonzero((self.nu > 0) & (self.nu < np.inf))
        for part in cache_spans(len(between), len(energy)):
            nu = self.nu[between[part], None]
            h, rest = self._levels / (self._levels + nu), nu / (self._levels + nu)
            w = h * rest
            v = w @ self._repeats
            h -= ((w * h) @ self._repeats / v)[:, None]
            law[between[part]] = rest @ energy + (w * h) @ energy / v
        return law


def context_law(counts: Any, N: Any) -> Any:
    """Mean regret Σ_k ν/(p̂_k + ν) · p̂_k ‖π̂_k‖². It assumes neither Zipf nor a constant A.

    `counts` has a row for each context, and `N` is a width or an array of them.

    Examples
    --------
    >>> context_law([[2, 0], [1, 1]], [0, 1, 2]).round(12)
    array([0.75 , 0.375, 0.   ])
    """
    contexts = Contexts.of(counts)
    return broadcast(lambda N: SampleLaws(contexts, N).by_context(), N=N)


def refined_law(counts: Any, N: Any) -> Any:
    """`context_law` with the next order in 1/N, for a Gaussian Ω.

    With h = p̂/(p̂ + ν), w = h(1 − h) and v = Σ w, a context's mean leverage is taken as
    h − w (h − Σ w h / v) / v. It is an expansion in 1/v, and v is about N/α on Zipf data with
    α > 1. Below v = 1 it can be worse than `context_law`: 36% high at α = 4 and N = 1.

    Parameters
    ----------
    counts : matrix
        Pairs: a row for each context and a column for each next word.
    N : number, array or DataArray
        Widths.

    Examples
    --------
    >>> counts = np.diag(10**6 // np.arange(1, 201) ** 2)
    >>> print(f"{refined_law(counts, 8) / context_law(counts, 8):.3f}")
    1.053
    """
    contexts = Contexts.of(counts)
    return broadcast(lambda N: SampleLaws(contexts, N).refined(), N=N)


def counts_law(counts: Any, N: Any, A: Any = None) -> Any:
    """Mean regret A N ν + (1 − A)(S − N)₊ / n: bias plus variance, for a constant A.

    Parameters
    ----------
    counts : matrix or vector
        Pairs; or, if `A` is given, just the count of each context.
    A : optional
        The collision probability. By default it is estimated from `counts`.
    """
    if not sparse.issparse(counts) and np.ndim(counts) == 1:
        if A is None:
            raise RfcubeError("A cannot be estimated from context counts alone: give it")
        counts = np.asarray(counts)[:, None]
    if (contexts := Contexts.of(counts)).totals[-1] < 1:
        raise RfcubeError("the variance depends on n, so counts_law needs counts, not shares")

    def law(N: np.ndarray, A: np.ndarray) -> np.ndarray:
        laws = SampleLaws(contexts, N)
        return laws.bias(A) + laws.variance(A)

    return broadcast(law, N=N, A=contexts.collision if A is None else A)
