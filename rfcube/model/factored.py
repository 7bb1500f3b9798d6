"""Fitted models at many widths, as factors of W, for the measures other than the regret."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rfcube.arrays import spans
from rfcube.counts import Contexts
from rfcube.model.cholesky import trusted_steps
from rfcube.model.device import Array, Device
from rfcube.model.embeddings import Embedding
from rfcube.model.rank import DEPENDENT, independent_columns
from rfcube.model.targets import root_weights, targets_of
from rfcube.model.tiles import solve


class FactoredFit(NamedTuple):
    """For each of `widths`, W = features[:, :c] @ (Yᵀ dual[:, :c])ᵀ, with c from `columns`."""

    widths: np.ndarray  # positions among those asked for
    columns: np.ndarray  # ascending
    features: Array  # a row for each seen context, heaviest first, and then for each further one
    dual: Array | None  # a row for each seen context; None where it is √p̂ × features

    def duals(self, contexts: Contexts, device: Device) -> Array:
        if self.dual is not None:
            return self.dual
        return device.xp.asarray(root_weights(contexts))[:, None] * self.features[: len(contexts)]

    def outputs(self, contexts: Contexts, device: Device) -> Array:
        """Yᵀ dual: a row for each next word."""
        return targets_of(contexts, device).times(self.duals(contexts, device))


def least_norm_dual(seen_rows: Array, weights: Array, full_rank: bool, device: Device) -> Array:
    """(X⁺)ᵀ, from Ω on the seen contexts. The rank is read from Ω, where weights cannot hide it."""
    xp = device.xp
    if full_rank and seen_rows.shape[0] <= seen_rows.shape[1]:  # it interpolates
        basis, triangle = xp.linalg.qr(seen_rows.T)
        return device.invert_upper(triangle) @ basis.T / weights[:, None]
    left, values, right = xp.linalg.svd(seen_rows, full_matrices=False)
    rank = max(1, int((values > DEPENDENT * values[0]).sum()))
    basis, triangle = xp.linalg.qr(weights[:, None] * left[:, :rank])
    inverse_values = 1 / xp.where(values[:rank] > 0, values[:rank], np.inf)
    # An empty column gets exactly 0, or rounding would break the ties of the contexts that use it.
    right = right[:rank] * (seen_rows != 0).any(axis=0)
    return basis @ (device.invert_upper(triangle).T @ (inverse_values[:, None] * right))


def _orthonormal_features(
    contexts: Contexts, omega: Embedding, rows: np.ndarray, width: int, device: Device
) -> Array:
    """Ω R⁻¹, whose first N columns serve width N."""
    xp, seen, weights = device.xp, len(contexts), root_weights(contexts)
    with device.tasks(seen * width) as pool:
        steps = trusted_steps(
            omega.panels(contexts.rows, np.arange(width), weights, device, pool), device, pool
        )
    features = omega.matrix(rows, width, device)
    if steps:
        with device.tasks(seen * width) as pool:
            parts = spans(len(rows), device.least_block)
            list(pool.map(lambda part: solve(features[part], steps), parts))
        return features
    with device.threaded_blas():
        scale = xp.asarray(weights)[:, None]
        basis, triangle = xp.linalg.qr(scale * features[:seen])
        features[:seen] = basis / scale
        features[seen:] = features[seen:] @ device.invert_upper(triangle)
    return features


def factored_fits(
    contexts: Contexts,
    omega: Embedding,
    widths: np.ndarray,
    device: Device,
    further_rows: np.ndarray | None = None,
) -> Iterator[FactoredFit]:
    """One factorisation for all widths with a single solution, then one for each other width."""
    seen = len(contexts)
    rows = contexts.rows if further_rows is None else np.append(contexts.rows, further_rows)
    unique_up_to = min(seen, int(widths[-1]))
    if not omega.full_rank(seen):
        kept = independent_columns(omega, contexts.rows, unique_up_to, device)
        unique_up_to = int((kept == np.arange(len(kept))).sum())
    if len(nested := np.flatnonzero(widths <= unique_up_to)):
        features = _orthonormal_features(contexts, omega, rows, int(widths[nested[-1]]), device)
        yield FactoredFit(nested, widths[nested], features, None)
    for index in range(len(nested), len(widths)):
        features = omega.matrix(rows, int(widths[index]), device)
        with device.threaded_blas():
            weights = device.xp.asarray(root_weights(contexts))
            dual = least_norm_dual(features[:seen], weights, omega.full_rank(seen), device)
        yield FactoredFit(np.array([index]), widths[[index]], features, dual)
