"""The singular directions of X at many widths, for fits that learn each to its own degree."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from rfcube.counts import Contexts
from rfcube.model.device import Array, Device
from rfcube.model.embeddings import Embedding
from rfcube.model.rank import independent_columns
from rfcube.model.targets import root_weights, targets_of


class Learning(NamedTuple):
    """What some fits make of each direction of X, with a row for each fit."""

    filters: np.ndarray  # what stands for 1/s²
    left: np.ndarray  # the share that is not learned, 1 − s² filter, with no subtraction


def by_descent(steps: np.ndarray, curvatures: np.ndarray) -> Learning:
    """After t steps from Θ = 0 at the rate η = 1/s₁², a share (1 − ηs²)^t is left."""
    largest = max(curvatures.max(initial=0), 1e-290)
    shares = np.clip(curvatures / largest, 1e-200, 1 - 1e-16)
    logs = np.outer(steps, np.log1p(-shares))
    return Learning(-np.expm1(logs) / shares / largest, np.exp(logs))


class Spectrum(NamedTuple):
    """Of X = U diag(s) Vᵀ, with s > 0. A fit has W = ΩV diag(s × filters) (YᵀU)ᵀ."""

    values: np.ndarray  # s
    directions: Array  # V
    outputs: Array  # YᵀU


def with_intercept(directions: Array, means: Array, xp: Any) -> Array:
    """The intercept alone, then these directions of the other columns, once those are centred."""
    whole = xp.zeros((len(directions) + 1, directions.shape[1] + 1))
    whole[0, 0], whole[0, 1:], whole[1:, 1:] = 1, -(means @ directions), directions
    return whole


def _weighted(contexts: Contexts, omega: Embedding, width: int, device: Device) -> Array:
    matrix = omega.matrix(contexts.rows, width, device)
    matrix *= device.xp.asarray(root_weights(contexts))[:, None]
    return matrix


def spectra(
    contexts: Contexts, omega: Embedding, widths: np.ndarray, device: Device, centred: bool = False
) -> Iterator[Spectrum]:
    """For each of these ascending widths, from one QR factorisation, which keeps small s exact.

    If `centred`, the first direction is the intercept, and the rest are of the centred columns.
    """
    xp, ranks, apart = device.xp, np.minimum(widths, len(contexts)), int(centred)
    if not omega.full_rank(len(contexts)):
        kept = independent_columns(omega, contexts.rows, int(widths[-1]), device)
        ranks = kept.searchsorted(widths)
    matrix = _weighted(contexts, omega, int(widths[-1]), device)
    with device.threaded_blas():
        basis, triangle = xp.linalg.qr(matrix)
    used = device.column_squares(matrix) > 0  # rounding must not break the ties of unused columns
    del matrix
    outputs = targets_of(contexts, device).times(basis)
    del basis

    def spectrum(width: int, rank: int) -> Spectrum:
        if rank + apart == 0:  # X is 0, and a model needs a column
            return Spectrum(np.zeros(1), xp.zeros((width, 1)), xp.zeros((len(outputs), 1)))
        with device.threaded_blas():
            U, s, Vt = xp.linalg.svd(triangle[apart:width, apart:width], full_matrices=False)
            s, V, YtU = device.to_host(s[:rank]), Vt[:rank].T, outputs[:, apart:width] @ U[:, :rank]
        V = V * used[apart:width, None]
        if not centred:
            return Spectrum(s, V, YtU)
        sign = triangle[0, 0]
        V = with_intercept(V, triangle[0, 1:width] * sign, xp)
        return Spectrum(np.append(1, s), V, xp.concatenate([outputs[:, :1] * sign, YtU], axis=1))

    return map(spectrum, widths.tolist(), (ranks - apart).tolist(), strict=True)


def largest_curvatures(
    contexts: Contexts, omega: Embedding, widths: np.ndarray, device: Device
) -> np.ndarray:
    """s₁² at each of these ascending widths, by Lanczos steps that share their products with X."""
    xp, matrix = device.xp, _weighted(contexts, omega, int(widths[-1]), device)
    inside = np.arange(widths[-1]) < widths[:, None]
    now = np.random.default_rng(0).standard_normal(widths[-1]) * inside
    now /= np.linalg.norm(now, axis=1, keepdims=True)
    before, found, moving = np.zeros_like(now), np.zeros(len(widths)), np.arange(len(widths))
    diagonal, beside = np.zeros((2, len(widths), 0))
    while len(moving):
        width, product = widths[moving[-1]], np.zeros_like(now)
        with device.threaded_blas():
            scores = xp.asarray(now[moving, :width]) @ matrix[:, :width].T
            product[moving, :width] = device.to_host(scores @ matrix[:, :width])
        product = product * inside - before
        diagonal = np.column_stack([diagonal, (product * now).sum(axis=1)])
        product -= diagonal[:, -1:] * now
        last = found.copy()
        for at in moving:
            found[at] = eigvalsh_tridiagonal(diagonal[at], beside[at])[-1]
        norms = np.hypot.reduce(product, axis=1, keepdims=True, initial=0)
        # A step that gains nothing, or an invariant subspace, ends a width's search.
        moving = np.flatnonzero((found - last > 1e-14 * found) & (norms[:, 0] > 1e-14 * found))
        beside = np.column_stack([beside, norms])
        before, now = norms * now, product / np.where(norms > 0, norms, 1)
    return found
