"""Sums over the d ranks of Zipf's law, in about a thousand terms however large d is."""

import functools
import math

import numpy as np

from rfcube.errors import whole_number
from rfcube.limits import MAX_LAW_VOCABULARY

_HEAD = 1000
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)


def log_quadrature(start: float, stop: float, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights that integrate a smooth function of x^α from `start` to `stop`."""
    length = math.log(stop / start)
    panels = math.ceil(length * max(1.0, alpha))
    half = length / panels / 2
    points = start * np.exp(half * (2 * np.arange(panels)[:, None] + 1 + _NODES))
    return points.ravel(), (points * half * _WEIGHTS).ravel()


@functools.lru_cache(maxsize=64)
def zipf_terms(d: float, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities and weights such that Σ_k f(p_k) is `f(probabilities) @ weights`.

    The head is exact. The tail is its integral with the first Euler–Maclaurin correction.
    """
    words = whole_number("d", d, 1, MAX_LAW_VOCABULARY)
    if words <= 2 * _HEAD:
        ranks, weights = np.arange(1.0, words + 1), np.ones(words)
    else:
        points, masses = log_quadrature(_HEAD + 0.5, words + 0.5, alpha)
        ends = [_HEAD, _HEAD + 1, words, words + 1]
        ranks = np.concatenate([np.arange(1.0, _HEAD + 1), points, ends])
        weights = np.concatenate([np.ones(_HEAD), masses, np.array([-1, 1, 1, -1]) / 24])
    powers = ranks**-alpha
    return powers / (powers @ weights), weights
