"""Laws that are given the sample."""

from typing import Any

import numpy as np
from scipy import sparse

from rfcube.counts import Contexts
from rfcube.errors import RfcubeError
from rfcube.laws.broadcasting import broadcast
from rfcube.laws.solver import batches, bias_share, weighted_fixed_point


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
    return broadcast(lambda N: weighted_fixed_point(levels, 1.0 * repeats, repeats.sum(), N), N=N)


class SampleLaws:
    """What one sample predicts at some widths, all from one fixed point."""

    def __init__(self, contexts: Contexts, widths: np.ndarray) -> None:
        self._contexts, self._widths = contexts, widths
        # Contexts of equal count have equal leverage, and most counts are small.
        self._starts = np.flatnonzero(np.diff(contexts.totals, prepend=np.inf))
        self._levels = contexts.totals[self._starts] / contexts.pairs
        repeats = np.diff(self._starts, append=float(len(contexts)))
        self.nu = weighted_fixed_point(self._levels, repeats, len(contexts), widths)

    def bias(self, A: Any) -> np.ndarray:
        return A * bias_share(self._widths, self.nu)

    def variance(self, A: Any) -> np.ndarray:
        return (1 - A) * np.maximum(len(self._contexts) - self._widths, 0) / self._contexts.pairs

    def by_context(self) -> np.ndarray:
        energy = np.add.reduceat(self._contexts.energy, self._starts)
        law = np.empty(len(self.nu))
        with np.errstate(divide="ignore"):
            for batch in batches(len(law), len(energy)):
                ratios = self._levels / self.nu[batch, None]
                ratios += 1
                law[batch] = np.reciprocal(ratios, out=ratios) @ energy
        return law


def context_law(counts: Any, N: Any) -> Any:
    """Mean regret Σ_k ν/(p̂_k + ν) · p̂_k ‖π̂_k‖². It assumes neither Zipf nor a constant A.

    Examples
    --------
    >>> context_law([[2, 0], [1, 1]], [0, 1, 2]).round(12)
    array([0.75 , 0.375, 0.   ])
    """
    contexts = Contexts.of(counts)
    return broadcast(lambda N: SampleLaws(contexts, N).by_context(), N=N)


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
