"""The fitted model itself, at one width."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rfcube.counts import Contexts
from rfcube.errors import RfcubeError, whole_number
from rfcube.limits import MAX_WIDTH
from rfcube.model.cholesky import EPSILON, TOLERANCE, Factor
from rfcube.model.device import Array, Device, select_device
from rfcube.model.embeddings import GivenEmbedding, as_embedding, whole_matrix
from rfcube.model.rank import DEPENDENT
from rfcube.model.targets import root_weights, times_panels, transposed_targets, word_blocks
from rfcube.model.tiles import invert_upper, solve, solve_transposed, spans


@dataclass(frozen=True, eq=False)
class Fit:
    """The model W = `omega` @ `theta`, whose row k scores the words that may follow context k."""

    omega: np.ndarray
    theta: np.ndarray

    def predict(self, contexts: Any, k: int = 1) -> np.ndarray:
        """The k next words of highest score for each context, best first, along a new last axis."""
        known, words = len(self.omega), self.theta.shape[1]
        k, asked = whole_number("k", k, 1, words), np.asarray(contexts)
        if asked.size and (asked.dtype.kind not in "iu" or asked.min() < 0 or asked.max() >= known):
            raise RfcubeError(f"contexts must be row numbers from 0 to {known - 1}")
        rows, best = asked.ravel(), np.empty((asked.size, k), np.int64)
        for part in spans(len(rows), 2**23 // words + 1):
            costs = -self.omega[rows[part]] @ self.theta
            top = costs.argmin(1, keepdims=True) if k == 1 else costs.argpartition(k - 1)[:, :k]
            order = np.lexsort((top, np.take_along_axis(costs, top, 1)))
            best[part] = np.take_along_axis(top, order, 1)
        return best.reshape(*asked.shape, k)


def _pseudo_inverse(seen_rows: np.ndarray, weights: np.ndarray, device: Device) -> Array:
    """(X⁺)ᵀ. The rank is read from Ω, where the weights cannot hide it."""
    xp = device.xp
    left, values, right = xp.linalg.svd(xp.asarray(seen_rows), full_matrices=False)
    rank = max(1, int((values > DEPENDENT * values[0]).sum()))
    basis, triangle = xp.linalg.qr(xp.asarray(weights)[:, None] * left[:, :rank])
    inverse_values = 1 / xp.where(values[:rank] > 0, values[:rank], np.inf)
    return basis @ (invert_upper(triangle, xp).T @ (inverse_values[:, None] * right[:rank]))


def _coefficients(contexts: Contexts, omega: np.ndarray, device: Device) -> np.ndarray:
    width, rows, weights = omega.shape[1], contexts.rows, root_weights(contexts)
    targets = transposed_targets(contexts)
    theta = np.zeros((targets.shape[0], width))
    panels: list[Array] = []
    steps: list[Array] = []
    if width < len(rows):
        given = GivenEmbedding(omega, *omega.shape)
        with device.tasks(len(rows) * width) as pool:
            panels = given.panels(rows, np.arange(width), weights, device, pool)
            try:
                factor = Factor(panels, device, pool)
                if EPSILON * factor.amplification().sum() < TOLERANCE:
                    steps = list(factor.steps())
            except np.linalg.LinAlgError:
                pass
    if not steps:
        panels = [_pseudo_inverse(omega[rows], weights, device)]

    def solve_block(words: np.ndarray) -> None:
        product = times_panels(targets[words], panels, device)
        solve(product, steps)
        solve_transposed(product, steps)
        theta[words] = device.to_host(product)

    with device.tasks(len(rows) * width) as pool:
        list(pool.map(solve_block, word_blocks(targets, width, device)))
    return theta.T


def fit(
    counts: Any, N: int, seed: int = 0, embedding: Any = "gaussian", device: str | Device = "auto"
) -> Fit:
    """Fit Θ at width N by least squares, taking the solution of least norm where there are many.

    The arguments are those of `regret_curve`.

    Examples
    --------
    >>> fit([[1, 5, 0], [0, 1, 4], [7, 0, 2]], N=3).predict([0, 1, 2], k=2).tolist()
    [[1, 0], [2, 1], [0, 2]]
    """
    chosen, contexts = select_device(device), Contexts.of(counts)
    N, rows = whole_number("N", N, 1, MAX_WIDTH), contexts.counts.shape[0]
    omega = whole_matrix(as_embedding(embedding, rows, N, seed), rows, N)
    return Fit(omega, _coefficients(contexts, omega, chosen))
