"""The fixed point: the scale at which the contexts' leverages add up to the width."""

from collections.abc import Callable

import numpy as np

from rfcube.arrays import spans

# At each of some scales: the leverages' sum, the sum of 1 − leverage, and the second's
# derivative in log(scale).
type Sums = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]

_ENTRIES = 2**17  # to a span of widths, so that its temporaries stay in cache
_BINS = 1000


def cache_spans(count: int, terms: int) -> list[slice]:
    """Slices of `count` widths, each few enough to be set against `terms` terms at once."""
    return spans(count, _ENTRIES // terms + 1)


def solve_scale(
    sums: Sums, odds: np.ndarray, least: float, most: float, start: np.ndarray | None = None
) -> np.ndarray:
    """The scale, between least/odds and most/odds, at which the two sums stand in these odds.

    Newton's method on logarithms, where the curve is nearly straight, inside a bracket. Working
    with both sums keeps the digits whether the width is near 0 or near its greatest value.
    """
    target = np.log(odds)
    low, high = np.log(least) - target - 1, np.log(most) - target + 1
    guess = (low + high) / 2 if start is None else np.log(start)
    active = np.arange(len(odds))
    for attempt in range(200):
        here = guess[active]
        taken, left, slope = sums(np.exp(here))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            excess = np.log(taken / left / odds[active])
            step = excess / (slope / taken + slope / left)
        low[active] = below = np.where(excess > 0, here, low[active])
        high[active] = above = np.where(excess > 0, high[active], here)
        inside = (below <= here + step) & (here + step <= above)
        newton = inside & (attempt < 20 or attempt % 2 == 0)  # in case it circles
        guess[active] = np.where(newton, here + step, (below + above) / 2)
        active = active[~((newton & (np.abs(step) < 1e-8)) | (above - below < 1e-13))]
        if len(active) == 0:
            break
    return np.exp(guess)


def weighted_fixed_point(
    p: np.ndarray, weights: np.ndarray, total: float, widths: np.ndarray
) -> np.ndarray:
    """The ν at which Σ weights · p/(p + ν) is each width. The weights add up to `total`."""

    mass = p * weights

    def sums(nu: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rest = p + nu[:, None]
        np.divide(nu[:, None], rest, out=rest)
        taken, left = rest @ mass / nu, rest @ weights
        return taken, left, np.square(rest, out=rest) @ mass / nu

    distinct, back = np.unique(widths, return_inverse=True)
    nu = np.where(distinct == 0, np.inf, 0.0)
    between = np.flatnonzero((distinct > 0) & (distinct < total))
    start = None
    if len(p) > 8 * _BINS:  # a rough answer, from bins of like p, saves most passes over them
        logs = np.log(p)
        bins = ((logs - logs.min()) * (_BINS / (np.ptp(logs) + 1e-9))).astype(np.intp)
        sizes, masses = np.bincount(bins, weights), np.bincount(bins, mass)
        start = weighted_fixed_point(
            masses[sizes > 0] / sizes[sizes > 0], sizes[sizes > 0], total, distinct
        )
    for part in cache_spans(len(between), len(p)):
        width = distinct[at := between[part]]
        near = None if start is None else start[at]
        nu[at] = solve_scale(sums, width / (total - width), p.min(), p.max(), near)
    return nu[back]


def bias_share(widths: np.ndarray, nu: np.ndarray) -> np.ndarray:
    """Nν, the bias over A. It is 1 at N = 0."""
    return np.multiply(widths, nu, out=np.ones_like(nu), where=widths > 0)
