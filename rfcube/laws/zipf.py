"""Finite-size laws that need only d, n, α and A."""

from typing import Any

import numpy as np

from rfcube.laws.broadcasting import broadcast, combinations
from rfcube.laws.ranks import zipf_terms
from rfcube.laws.solver import bias_share, cache_spans, solve_scale, weighted_fixed_point

_STEP = 0.3  # of the trapezoid rule in log s, whose error is about exp(−π²/step)


def _zipf_nu(d: np.ndarray, N: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    nu = np.empty(len(d))
    for (words, exponent), members in combinations(d, alpha):
        nu[members] = weighted_fixed_point(*zipf_terms(words, exponent), words, N[members])
    return nu


def _spare_contexts(
    log_miss: np.ndarray, weights: np.ndarray, d: float, N: np.ndarray
) -> np.ndarray:
    """(E S − N)₊, from the log of the chance that each context is never drawn."""
    unseen = np.exp(log_miss) @ weights
    spare = (d - N) - unseen if unseen < d / 2 else -np.expm1(log_miss) @ weights - N
    return np.maximum(spare, 0)


def zipf_fixed_point(d: Any, N: Any, alpha: Any) -> Any:
    """`fixed_point` at width N for Zipf's law on d words with exponent alpha, at any d."""
    return broadcast(_zipf_nu, d=d, N=N, alpha=alpha)


def zipf_law(d: Any, n: Any, N: Any, alpha: Any, A: Any) -> Any:
    """Mean regret A N ν + (1 − A)(E S − N)₊ / n, with the population's ν. For n ≫ d^α H.

    The arguments broadcast, as arrays or as DataArrays.

    Examples
    --------
    >>> print(f"{zipf_law(d=1000, n=1e9, N=100, alpha=1.0, A=0.1):.5f}")
    0.04798
    """

    def law(d: Any, n: Any, N: Any, alpha: Any, A: Any) -> np.ndarray:
        spare = np.empty(len(d))
        for (words, pairs, exponent), members in combinations(d, n, alpha):
            p, weights = zipf_terms(words, exponent)
            with np.errstate(divide="ignore"):  # d = 1 has p = 1
                log_miss = pairs * np.log1p(-p)
            spare[members] = _spare_contexts(log_miss, weights, words, N[members])
        return A * bias_share(N, _zipf_nu(d, N, alpha)) + (1 - A) * spare / n

    return broadcast(law, d=d, n=n, N=N, alpha=alpha, A=A)


def _poisson_mu(
    means: np.ndarray, weights: np.ndarray, n: float, odds: np.ndarray, refined: bool
) -> np.ndarray:
    """The μ at which Σ E[c/(c + μ)] is N, for Poisson counts, given the odds N : E S − N.

    If `refined`, it is raised by the factor that the next order in 1/N gives the bias.

    c/(c + μ) is the mean of 1 − e^(−sc) over s ~ Exponential(μ), and a Poisson count has
    E e^(−sc) in closed form. So the sum over contexts is taken once for each s, and serves every μ.
    """
    s = np.exp(np.arange(np.log(40), np.log(1e-15 / n), -_STEP))  # μ is at most n/N
    missed = np.expm1(np.outer(np.expm1(-s), means))
    taken = -(missed @ weights)
    left, lossy = taken[0] - taken, taken > taken[0] / 2  # where the difference would lose digits
    left[lossy] = (1 + missed[lossy]) * np.expm1(np.outer(-np.exp(-s[lossy]), means)) @ -weights
    # μ is at least 1/odds. The larger s that a small μ needs change neither sum.
    more = max(0, int(np.log(odds.max()) / _STEP) + 5)
    s = np.append(40 * np.exp(_STEP * np.arange(more, 0, -1)), s)
    taken, left = np.pad(taken, (more, 0), "edge"), np.pad(left, (more, 0))

    def sums(mu: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scaled = np.outer(mu, s)
        density = _STEP * scaled * np.exp(-scaled)
        first, second, change = density @ taken, density @ left, density * (1 - scaled)
        return first, second, np.where(first < second, -change @ taken, change @ left)

    def next_order(mu: np.ndarray) -> np.ndarray:
        # (1 − h)^j is the mean of e^(−sc) over s ~ Gamma(j, μ).
        x = np.outer(mu, s)
        density = _STEP * x * np.exp(-x)
        N = density @ taken
        smaller = density * np.where((density @ left > N)[:, None], -taken, left)
        v = (smaller * (1 - x)).sum(axis=1)  # Σ w, with w = h (1 − h)
        mean = (smaller * (1 - x * (2 - x / 2))).sum(axis=1) / v  # Σ w h / v
        return mu * (1 + (1 - mean) / v - 1 / N)

    most = 1 + means.max()
    mus = [solve_scale(sums, odds[part], 1, most) for part in cache_spans(len(odds), len(s))]
    return np.concatenate([next_order(mu) for mu in mus] if refined else mus)


def averaged_law(d: Any, n: Any, N: Any, alpha: Any, A: Any, refined: bool = False) -> Any:
    """Mean regret with the fixed point averaged over Poisson counts. Needs no large n.

    It is A N μ/n + (1 − A)(E S − N)/n, where Σ_k E[c_k/(c_k + μ)] = N, and 0 for N ≥ E S.

    Parameters
    ----------
    d, n, N, alpha, A : number, array or DataArray
        Words, pairs, width, Zipf exponent and collision probability. They broadcast.
    refined : bool
        Add the next order in 1/N for a Gaussian Ω, as `refined_law` does. For α > 1 that raises
        the bias by about (α − 1)/2N.

    Examples
    --------
    >>> print(f"{averaged_law(d=1000, n=1e9, N=100, alpha=1.0, A=0.1):.5f}")
    0.04798
    """

    def law(d: Any, n: Any, N: Any, alpha: Any, A: Any) -> np.ndarray:
        spare, mu = np.empty(len(d)), np.zeros(len(d))
        for (words, pairs, exponent), members in combinations(d, n, alpha):
            p, weights = zipf_terms(words, exponent)
            spare[members] = _spare_contexts(-pairs * p, weights, words, N[members])
            if len(fitted := members[(spare[members] > 0) & (N[members] > 0)]):
                odds, back = np.unique(N[fitted] / spare[fitted], return_inverse=True)
                mu[fitted] = _poisson_mu(pairs * p, weights, pairs, odds, refined)[back]
        return A * bias_share(N, mu / n) + (1 - A) * spare / n

    return broadcast(law, d=d, n=n, N=N, alpha=alpha, A=A)
