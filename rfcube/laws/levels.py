"""Contexts pooled by their count: all that the laws of regret and test loss need of the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

from rfcube.arrays import spans
from rfcube.counts import Contexts, as_counts
from rfcube.errors import RfcubeError, whole_number
from rfcube.limits import MAX_LAW_VOCABULARY

_EXACT = 16  # of the largest points, which the spectrum's edge lies close to
_NODES = chebyshev.chebpts1(14)
_TO_WEIGHTS = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))


def condensed(points: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Few points, and masses on them, with the same `masses @ f(points)` for any f smooth in log.

    The points are positive and do not rise. Equal ones are merged. Where many lie within a factor
    of e, f is interpolated from Chebyshev nodes, so some masses may be negative.
    """
    starts = np.flatnonzero(np.diff(points, prepend=np.inf))
    if len(starts) < len(points):
        points, masses = points[starts], np.add.reduceat(masses, starts, axis=1)
    logs = np.log(points[0] / points[_EXACT:])
    cuts = _EXACT + np.flatnonzero(np.diff(np.floor(logs), prepend=-1))
    kept, weights = np.split(points, cuts), np.split(masses, cuts, axis=1)
    for index, (panel, mass) in enumerate(zip(kept, weights, strict=True)):
        if index and len(panel) > len(_NODES):
            half = np.log(panel[0] / panel[-1]) / 2
            x = np.log(panel[0] / panel) / half - 1
            parts = spans(len(x), 2**13)
            moments: Any = sum(
                mass[:, at] @ chebyshev.chebvander(x[at], len(_NODES) - 1) for at in parts
            )
            kept[index] = panel[0] * np.exp(-half * (_NODES + 1))
            weights[index] = moments @ _TO_WEIGHTS
    return np.concatenate(kept), np.concatenate(weights, axis=1)


def joint_of(test: Any, shape: tuple[int, int] = (0, 0)) -> sparse.csr_array:
    """Test pairs as probabilities, checked against the shape of the sample's counts."""
    joint = as_counts(test)
    if joint.shape[0] < shape[0] or shape[1] not in (0, joint.shape[1]):
        raise RfcubeError(
            "the test pairs need the columns of the counts and at least their rows, "
            f"but their shape is {joint.shape} against {shape}"
        )
    return joint / joint.data.sum()


def loss_floor(test: Any) -> float:
    """1 − Σ q_k ‖π_k‖²: the test loss of the test pairs' own rows. The excess is the loss above it.

    Parameters
    ----------
    test : matrix
        Probabilities or counts of the test pairs, with a row for each context.

    Examples
    --------
    >>> loss_floor([[2, 0], [1, 1]])
    0.25
    """
    return 1 - Contexts.of(test).baseline


def agreements(contexts: Contexts, joint: sparse.csr_array) -> np.ndarray:
    """q_k ⟨π̂_k, π_k⟩ for each seen context."""
    counts = contexts.counts
    return counts.multiply(joint[: counts.shape[0]]).sum(axis=1)[contexts.rows] / contexts.totals


@dataclass(frozen=True, eq=False, repr=False)
class CountLevels:
    """The contexts of a sample, or those expected of one, pooled by their share p̂ of the pairs.

    Attributes
    ----------
    shares : numpy.ndarray
        p̂ at each level, falling.
    number, norms : numpy.ndarray
        The contexts at each level, and their sum of a = ‖π̂‖².
    tested, tested_norms, tested_agreements : numpy.ndarray
        Their sums of q, q a and q ⟨π̂, π⟩, for test pairs with context shares q and rows π.
    unseen : float
        The share of the test pairs whose context is not in the sample.
    seen, rows : float
        S, and the rows D of Ω.
    """

    shares: np.ndarray
    number: np.ndarray
    norms: np.ndarray
    tested: np.ndarray
    tested_norms: np.ndarray
    tested_agreements: np.ndarray
    unseen: float
    seen: float
    rows: float

    @classmethod
    def of(cls, counts: Any, test: Any = None, rows: int | None = None) -> CountLevels:
        """Pool a sample, with the arguments of `ridge_laws`. Levels pass through."""
        if isinstance(counts, cls):
            if test is not None or rows is not None:
                raise RfcubeError("test and rows go with counts; levels have their own")
            return counts
        contexts = Contexts.of(counts)
        if test is None:
            unknown = np.full(len(contexts), np.nan)
            return cls.pooled(contexts, unknown, unknown, np.nan, rows)
        joint = joint_of(test, contexts.counts.shape)
        q = joint.sum(axis=1)
        unseen = float(np.delete(q, contexts.rows).sum())
        return cls.pooled(contexts, q[contexts.rows], agreements(contexts, joint), unseen, rows)

    @classmethod
    def pooled(
        cls, contexts: Contexts, q: np.ndarray, qb: np.ndarray, unseen: float, rows: int | None
    ) -> CountLevels:
        """From q and q ⟨π̂, π⟩ for each seen context."""
        rows = contexts.counts.shape[0] if rows is None else rows
        a = contexts.squares / contexts.totals**2
        masses = np.array([np.ones_like(a), a, q, q * a, qb])
        totals, (number, a, q, qa, qb) = condensed(contexts.totals, masses)
        D = whole_number("rows", rows, 1, MAX_LAW_VOCABULARY)
        return cls(totals / contexts.pairs, number, a, q, qa, qb, unseen, len(contexts), D)
