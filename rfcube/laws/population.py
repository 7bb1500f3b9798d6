"""Laws for any population of contexts, at any number of pairs."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from rfcube.counts import Contexts
from rfcube.errors import RfcubeError, real_number
from rfcube.laws.broadcasting import broadcast, checked, combinations
from rfcube.laws.levels import CountLevels, condensed
from rfcube.laws.losses import ridge_laws
from rfcube.laws.ranks import zipf_terms
from rfcube.laws.solver import weighted_fixed_point
from rfcube.limits import MAX_ALPHA

_LARGE_MEAN = 100  # above it, Gauss's rule on six counts is good to 1e-9
_COUNTS = np.arange(220.0, 0, -1)  # all that a smaller mean gives


def estimated_collisions(contexts: Contexts) -> np.ndarray:
    """Â_k for each seen context, without bias. NaN if no context is seen twice.

    A context seen less than twice gets the mean over the rarest quarter of the others.
    """
    repeated = np.count_nonzero(contexts.totals >= 2)
    c = contexts.totals[:repeated]
    known = np.clip((contexts.squares[:repeated] - c) / (c * (c - 1)), 0, 1)
    rare = known[3 * repeated // 4 :].mean() if repeated else np.nan
    return np.append(known, np.full(len(contexts) - repeated, rare))


def _poisson_counts(means: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Falling positive counts, and the masses that Poisson draws with these means put on them."""
    large = means > _LARGE_MEAN
    small, order = means[~large, None], np.arange(6.0)
    chances = np.exp(_COUNTS * np.log(small) - small - gammaln(_COUNTS + 1))
    # Gauss's nodes are the eigenvalues of the recurrence of Charlier's polynomials.
    spread = np.sqrt(means[large, None])
    recurrence = np.diag(order) / spread[..., None] + np.diag(np.sqrt(order[1:]), -1)
    nodes, vectors = np.linalg.eigh(recurrence)
    counts = np.append(_COUNTS, means[large, None] + spread * nodes)
    at_nodes = (masses[:, large, None] * vectors[:, 0] ** 2).reshape(len(masses), -1)
    masses = np.hstack([masses[:, ~large] @ chances, at_nodes])
    falling = np.argsort(-counts)
    kept = falling[np.abs(masses[0, falling]) > 1e-18]
    return counts[kept], masses[:, kept]


class Population:
    """Contexts with a share p_k and a collision probability A_k each, from which pairs are drawn.

    Making one takes time in proportion to the contexts. Its laws then take about a millisecond
    for each n, however many there are.

    Parameters
    ----------
    shares : array
        A weight for each context, in any order. They need not sum to 1, and some may be 0.
    collisions : number or array
        A_k = Σ_j π(j|k)², for all contexts or for each.

    Attributes
    ----------
    rows : int
        The number of contexts, and so of rows of Ω.
    floor : float
        1 − Σ p_k A_k, the test loss of the true rows.

    Examples
    --------
    >>> population = Population(1 / np.arange(1, 1001), 0.1)
    >>> print(f"{population.averaged_law(n=1e9, N=100):.5f}")
    0.04798
    >>> ridge_laws(population.at(3000), [100], [0, 1e-3]).test_loss.round(3)
    array([[0.983, 0.961]])
    """

    def __init__(self, shares: Any, collisions: Any) -> None:
        p, A = checked("shares", shares), checked("A", collisions)
        if p.ndim != 1 or np.isnan(p).any() or not p.any():
            raise RfcubeError("shares must be a vector of numbers, not all 0")
        if A.shape not in ((), p.shape) or np.isnan(A).any():
            raise RfcubeError(
                f"collisions must be one number, or one for each of {len(p):,} shares"
            )
        p = p / p.sum()
        order = np.argsort(-p, kind="stable")[: np.count_nonzero(p > 1e-280)]
        masses = np.array([np.ones(len(order)), np.broadcast_to(A, p.shape)[order]])
        self._set(*condensed(p[order], masses), len(order), len(p))

    def _set(self, p: np.ndarray, masses: np.ndarray, possible: int, rows: int) -> None:
        self._p, (self._number, self._collisions) = p, masses
        self._possible, self.rows, self.floor = possible, rows, float(1 - p @ masses[1])

    def __repr__(self) -> str:
        return f"<Population of {self.rows:,} contexts, A {1 - self.floor:.4g}>"

    @classmethod
    def zipf(cls, d: int, alpha: float, A: float) -> Population:
        """Zipf's law on d words with a constant A. No array of length d is made.

        Parameters
        ----------
        d, alpha, A : number
            Words, Zipf exponent and collision probability.
        """
        p, weights = zipf_terms(d, real_number("alpha", alpha, 0, MAX_ALPHA))
        masses, order = np.outer([1, real_number("A", A, 0, 1)], weights), np.argsort(-p)
        population = cls.__new__(cls)
        population._set(*condensed(p[order], masses[:, order]), int(d), int(d))
        return population

    @classmethod
    def of_counts(cls, counts: Any) -> Population:
        """The population that a sample suggests: its own shares, and unbiased A_k.

        A context seen less than twice gets the mean A_k of the rarest quarter of the others.

        Parameters
        ----------
        counts : matrix
            Pairs: a row for each context and a column for each next word.
        """
        contexts = Contexts.of(counts)
        if contexts.totals[0] < 2:
            raise RfcubeError("no context occurs twice, so these counts say nothing of new pairs")
        shares, collisions = np.zeros((2, contexts.counts.shape[0]))
        shares[: len(contexts)] = contexts.totals
        collisions[: len(contexts)] = estimated_collisions(contexts)
        return cls(shares, collisions)

    def at(self, n: float) -> CountLevels:
        """The contexts expected of n pairs, for `ridge_laws` and `descent_laws`.

        Counts are Poisson, and the test pairs are the population itself.

        Parameters
        ----------
        n : number
            Pairs in the sample.
        """
        n, p, number = real_number("n", n, 1, 1e30), self._p, self._number
        masses = np.array([number, self._collisions, p * number, p * self._collisions])
        counts, (at_level, A, q, qA) = _poisson_counts(n * p, masses)
        missed, _, unseen, _ = masses @ np.exp(-n * p)
        seen = self._possible - missed if missed < self._possible / 2 else at_level.sum()
        # Most samples then miss no context, and have no peak at N = S.
        unseen = unseen if missed > 0.5 else 0.0
        a, qa = A + (at_level - A) / counts, qA + (q - qA) / counts
        return CountLevels(counts / n, at_level, a, q, qa, qA, unseen, seen, self.rows)

    def averaged_law(self, n: Any, N: Any) -> Any:
        """Mean regret, with every sum averaged over Poisson counts. Needs no large n.

        For Zipf's law and a constant A it is `laws.averaged_law`.

        Parameters
        ----------
        n, N : number, array or DataArray
            Pairs and width. They broadcast.
        """

        def law(n: np.ndarray, N: np.ndarray) -> np.ndarray:
            regret = np.empty(len(N))
            for (pairs,), members in combinations(n):
                regret[members] = ridge_laws(self.at(pairs), N[members]).regret[:, 0]
            return regret

        return broadcast(law, n=n, N=N)

    def zipf_law(self, n: Any, N: Any) -> Any:
        """Mean regret with the population's own ν. For n so large that every context is common.

        It is Σ p_k A_k (1 − h_k) + (Σ (1 − A_k)(s_k − h_k))₊ / n, where h_k = p_k/(p_k + ν) and
        s_k is the chance of seeing context k. For Zipf's law and a constant A it is
        `laws.zipf_law`.

        Parameters
        ----------
        n, N : number, array or DataArray
            Pairs and width. They broadcast.
        """
        p, noise = self._p, self._number - self._collisions

        def law(n: np.ndarray, N: np.ndarray) -> np.ndarray:
            nu = weighted_fixed_point(p, self._number, self._possible, N)[:, None]
            with np.errstate(divide="ignore", over="ignore"):  # at ν = 0, and at p = 1
                h, rest = p / (p + nu), 1 / (1 + p / nu)
                log_miss = n[:, None] * np.log1p(-p)
            spare = np.where(h < 0.5, -np.expm1(log_miss) - h, rest - np.exp(log_miss)) @ noise
            return rest @ (p * self._collisions) + np.maximum(spare, 0) / n

        return broadcast(law, n=n, N=N)
