"""The laws of regret and test loss for least squares, ridge and gradient descent."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rfcube.errors import RfcubeError
from rfcube.laws.broadcasting import axis, checked, whole_axis
from rfcube.laws.levels import CountLevels
from rfcube.laws.mixture import mixed_losses, scales

_FEW_STEPS = 16  # up to here one circle serves every t


class Losses(NamedTuple):
    """Mean regret and mean test loss, with a row for each width."""

    regret: np.ndarray
    test_loss: np.ndarray


def _of_zero_model(levels: CountLevels, widths: int, columns: int) -> np.ndarray:
    regret, loss = levels.shares @ levels.norms, 1 + 0 * levels.unseen
    return np.tile(np.reshape([regret, loss], (2, 1, 1)), (widths, columns))


def ridge_laws(
    counts: Any, widths: Any, ridges: Any = 0.0, test: Any = None, rows: int | None = None
) -> Losses:
    """Mean regret and test loss of ridge regression, and at λ = 0 of least squares.

    Parameters
    ----------
    counts : matrix, or CountLevels
        The sample's pairs, with a row for each context; or `Population.at(n)`.
    widths, ridges : number or vector
        N, and the λ of the penalty λ‖Θ‖². At λ = 0 the fit is that of least norm.
    test : matrix, optional
        Probabilities or counts of the test pairs. Its first rows and its columns are those of
        `counts`. Any further rows are contexts that the sample lacks.
    rows : int, optional
        D, where Ω's entries have variance 1/D. By default it is the number of rows of `counts`.

    Returns
    -------
    Losses
        `regret` and `test_loss`, each of shape (widths, ridges). With no test pairs the loss is
        NaN. It is infinite at λ = 0 and N = S, if a test pair has an unseen context.

    Examples
    --------
    >>> laws = ridge_laws([[2, 0], [1, 1]], [0, 1, 2], test=[[1, 0], [0, 1]])
    >>> laws.regret.ravel().round(12), laws.test_loss.ravel().round(12)
    (array([0.75 , 0.375, 0.   ]), array([1.   , 0.625, 0.25 ]))
    """
    levels, N, ridge = CountLevels.of(counts, test, rows), axis("N", widths), axis("ridge", ridges)
    losses = _of_zero_model(levels, len(N), len(ridge))
    i, j = np.nonzero(np.outer(N > 0, ridge >= 0))
    solved = scales(levels, N[i], ridge[j, None])
    losses[:, i, j] = mixed_losses(levels, solved, np.ones((len(i), 1, 1)))[..., 0]
    return Losses(*losses)


def _top(levels: CountLevels) -> float:
    """The largest share. A population's levels trail off above that of most samples."""
    return levels.shares[np.argmax(np.cumsum(levels.number) >= 0.5)]


def _edge(levels: CountLevels, N: np.ndarray, outlier: float = 0) -> np.ndarray:
    """The top of XᵀX's spectrum: x (N + Σ p̂/(x − p̂))/D, where Σ (p̂/(x − p̂))² = N.

    One more context, with an `outlier` share above that x, has its eigenvalue at x = `outlier`.
    """
    p = np.minimum(levels.shares, top := _top(levels))
    gap = top * np.sqrt(0.5 / N)  # x − top, from below: Newton's method then rises to the root
    for _ in range(100):
        ratios = p / (top - p + gap[:, None])
        squares = ratios**2 @ levels.number
        step = squares * (np.sqrt(squares / N) - 1) / (ratios**3 @ (levels.number / p))
        if (np.abs(step) < 1e-7 * gap).all():
            break
        gap += step
    gap = np.maximum(gap, outlier - top)
    return (top + gap) * (N + p / (top - p + gap[:, None]) @ levels.number) / levels.rows


def _usual_curvature(levels: CountLevels, N: np.ndarray) -> np.ndarray:
    """A fit's usual s₁². The edge takes the heaviest context for a crowd, and so lies above it."""
    if levels.seen < 2:
        return _top(levels) * N / levels.rows
    first = np.diff(np.maximum.accumulate(levels.number.cumsum()).clip(max=1), prepend=0)
    return _edge(replace(levels, number=levels.number - first), N, first @ levels.shares)


def _circle(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ηλ on the upper half of |1 + ηλ| = 1.5, and its weights for each t."""
    z = 1.5 * np.exp(1j * np.pi * (np.arange(20) + 0.5) / 20)  # the error is 1.5⁻⁴⁰
    return z[None] - 1, (z ** (steps[:, None] + 1) / (z - 1))[None]


def _talbot(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each t, ηλ on the upper half of Talbot's contour in log(1 + ηλ), and its weights."""
    angle = np.pi * (np.arange(8) + 0.5) / 8
    cot = 1 / np.tan(0.6407 * angle)
    w = 16 / steps[:, None] * (0.5017 * angle * cot - 0.6122 + 0.2645j * angle)
    tangent = 0.5017 * (cot - 0.6407 * angle * (1 + cot**2)) + 0.2645j
    return np.expm1(w), (np.exp(w * (steps[:, None] + 1)) * tangent / (1j * np.expm1(w)))[:, None]


def descent_laws(
    counts: Any,
    widths: Any,
    steps: Any,
    test: Any = None,
    rows: int | None = None,
    rates: Any = None,
) -> Losses:
    """Mean regret and test loss after t steps of Θ ← Θ − η Xᵀ(XΘ − Y), from Θ = 0.

    Parameters
    ----------
    counts, widths, test, rows
        As for `ridge_laws`.
    steps : number or vector
        Whole numbers t, from 0.
    rates : number or vector, optional
        η for each width: a fit's own 1/s₁². Where it is not given, or NaN, it is that of a usual
        fit. It is held to at most 2 over the edge of the law's spectrum, where that would diverge.

    Returns
    -------
    Losses
        `regret` and `test_loss`, each of shape (widths, steps). With no test pairs the loss is NaN.

    Examples
    --------
    >>> descent_laws([[2, 0], [1, 1]], 1, [0, 1, 10**6]).regret.round(3)
    array([[0.75 , 0.516, 0.375]])
    """
    levels = CountLevels.of(counts, test, rows)
    N, t = axis("N", widths), whole_axis("steps", steps)
    given = checked("rate", np.nan if rates is None else rates)
    if given.shape not in ((), N.shape):
        raise RfcubeError(f"rates must be one number, or one for each of {len(N):,} widths")
    losses, fitted = _of_zero_model(levels, len(N), len(t)), np.flatnonzero(N > 0)
    N, given = N[fitted], np.broadcast_to(given, N.shape)[fitted]
    rate = np.where(np.isnan(given), 1 / _usual_curvature(levels, N), given)
    rate = np.minimum(rate, 2 / _edge(levels, N))
    levels = replace(levels, shares=levels.shares.clip(max=1.5 * _top(levels)))  # or steps diverge
    for contour, chosen in ((_circle, (t > 0) & (t <= _FEW_STEPS)), (_talbot, t > _FEW_STEPS)):
        if chosen.any() and len(N):
            nodes, weights = contour(t[chosen])
            ridges = (nodes / rate[:, None, None]).reshape(-1, nodes.shape[1])
            upper = scales(levels, N.repeat(len(nodes)), ridges)
            weights = np.tile(weights / (2 * weights.real.sum(-1, keepdims=True)), (len(N), 1, 1))
            found = mixed_losses(levels, upper, weights)
            losses[:, fitted[:, None], np.flatnonzero(chosen)] = found.reshape(2, len(N), -1)
    return Losses(*losses)
