"""The laws for a model with an intercept: those of ridge, for rows less their weighted mean."""

from typing import Any

import numpy as np
from scipy import sparse

from rfcube.arrays import spans
from rfcube.counts import Contexts
from rfcube.laws.broadcasting import axis
from rfcube.laws.levels import CountLevels, condensed, joint_of
from rfcube.laws.losses import Losses
from rfcube.laws.mixture import scales

_CELLS = 256  # that share a basis


def _weights(p: np.ndarray, nu: np.ndarray) -> np.ndarray:
    """In proportion to p̂ (1 − h), with a row for each p̂ and a column for each ν, even ∞."""
    return p[:, None] / (p[:, None] + np.minimum(nu, 1e100))


def _intercept_terms(
    contexts: Contexts, levels: CountLevels, joint: sparse.csr_array | None, nu: np.ndarray
) -> tuple[np.ndarray, ...]:
    """With a column for each ν: ‖m‖², and each level's sum of ⟨π̂, m⟩. With test pairs, also each
    level's sums of q ⟨π̂, m⟩ and q ⟨π, m⟩, and the sum of the last over all contexts.

    m changes smoothly with ν, so the pairs are multiplied only by a basis of a few intercepts.
    """
    counts, rows, totals = contexts.counts, contexts.rows, contexts.totals[:, None]
    pooled = _weights(levels.shares, nu)
    sums = levels.number @ pooled
    _, sizes, mixing = np.linalg.svd(pooled / sums, full_matrices=False)
    mixing, weights = mixing[sizes > 1e-9 * sizes[0]], []
    for at in spans(len(rows), 2**16 // len(nu)):
        weights.append(_weights(contexts.totals[at] / contexts.pairs, nu) @ (mixing / sums).T)
    placed = np.zeros((counts.shape[0], len(mixing)))
    placed[rows] = np.concatenate(weights) / totals
    basis = counts.T @ placed
    terms = [along := (counts @ basis)[rows] / totals]
    if joint is not None:
        terms += [joint.sum(axis=1)[rows, None] * along, (joint @ basis)[rows]]
    square = ((basis.T @ basis @ mixing) * mixing).sum(axis=0)
    masses = np.split(condensed(contexts.totals, np.hstack(terms).T)[1], len(terms))
    everywhere = [] if joint is None else [joint.sum(axis=0) @ basis @ mixing]
    return square, *(x.T @ mixing for x in masses), *everywhere


def intercept_laws(
    counts: Any, widths: Any, ridges: Any = 0.0, test: Any = None, rows: int | None = None
) -> Losses:
    """`ridge_laws` for a model with an intercept, which N does not count and λ does not penalise.

    The intercept is m = Σ w_k π̂_k / Σ w_k, with w_k = p̂_k (1 − h_k), and the rest of the model
    fits π̂_k − m. At λ = 0 and N ≥ S the fit is the limit of small λ: the intercept is no part of
    the norm that is least.

    Parameters
    ----------
    counts : matrix
        The sample's pairs, with a row for each context.
    widths, ridges, test, rows
        As for `ridge_laws`.

    Returns
    -------
    Losses
        `regret` and `test_loss`, each of shape (widths, ridges). With no test pairs the loss is
        NaN. The intercept is counted only to first order, so the law's peak is at N = S and the
        fits' at N = S − 1.

    Examples
    --------
    >>> intercept_laws([[2, 0], [1, 1]], [0, 1]).regret.ravel().round(12)
    array([0.125, 0.   ])
    """
    contexts, N, ridge = Contexts.of(counts), axis("N", widths), axis("ridge", ridges)
    N, ridge, shape = N.repeat(len(ridge)), np.tile(ridge, len(N)), (len(N), len(ridge))
    nu, slack = np.full(len(N), np.inf), np.zeros(len(N))
    joint = None if test is None else joint_of(test, contexts.counts.shape)
    levels, losses = CountLevels.of(contexts, joint, rows), np.full((2, len(N)), np.nan)
    nu[N > 0], slack[N > 0] = np.squeeze(scales(levels, N[N > 0], ridge[N > 0, None]), -1)
    p = levels.shares[:, None]
    for at in spans(len(N), _CELLS):
        square, along, *tested = _intercept_terms(contexts, levels, joint, nu[at])
        h = p / (p + nu[at])
        rest = np.divide(nu[at], p + nu[at], out=np.ones_like(h), where=N[at] > 0)
        centred = levels.norms[:, None] - 2 * along + np.outer(levels.number, square)
        room = slack[at] + levels.number @ (h * rest)
        noise = np.maximum((h**2 * centred).sum(axis=0), 0) / np.where(room > 0, room, 1)
        spread = centred + np.outer(levels.number, noise)
        losses[0, at] = np.maximum(levels.shares @ (rest**2 * spread), 0)
        if tested:  # the mean model's rows are h π̂ + (1 − h) m
            tested_along, agreed, everywhere = tested
            norm = levels.tested_norms @ h**2 + 2 * (h * rest * tested_along).sum(axis=0)
            norm += (levels.tested @ rest**2 + levels.unseen) * (square + noise)
            agreement = levels.tested_agreements @ h + everywhere - (h * agreed).sum(axis=0)
            peak = (room == 0) & (N[at] > 0) & (levels.unseen > 0)
            losses[1, at] = np.where(peak, np.inf, 1 + norm - 2 * agreement)
    losses[0, (ridge == 0) & (len(contexts) - 1 <= N)] = 0
    return Losses(*losses.reshape(2, *shape))
