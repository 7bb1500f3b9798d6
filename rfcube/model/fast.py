"""The fast route: regret at every width from the Cholesky factor R of XᵀX.

With Q = X R⁻¹, column j lowers the regret by ‖Yᵀq_j‖². It takes 2SN² + N³/3 flops.

In single precision no bound on the rounding is both safe and useful, so the error is measured. A
few random mixtures of the next words, the *probes*, go through the fit with them. What a probe is
said to gain is then compared with what its Θ really gains on X.
"""

import math
from collections.abc import Iterable
from concurrent.futures import Executor

import numpy as np

from rfcube.arrays import spans
from rfcube.counts import Contexts
from rfcube.model.cholesky import EPSILON, Cholesky, checked_curve, falling_curve
from rfcube.model.design import Design, check_floor
from rfcube.model.device import Array, Device
from rfcube.model.precision import Precision
from rfcube.model.targets import TargetBlock, Targets, target_scale
from rfcube.model.tiles import solve, solve_transposed
from rfcube.splitmix import splitmix

_MEAN_ERROR = 1e-7  # the probes' mean error estimates the regret's
_PROBE_ERROR = 1.5e-7  # their root mean square is seldom below the regret's, and mostly 10 times it
_PROBES = 8
_RESOLVED = 1e-4  # the most that rounding may be of a column's part outside the earlier ones' span


def mixtures(words: np.ndarray) -> np.ndarray:
    """Each word's weight in each probe: the bytes of its hash, scaled to a mean square of 1."""
    bits = splitmix(np.zeros(1, np.uint64), words.astype(np.uint64))
    weights = bits.view(np.int8).reshape(-1, _PROBES) + 0.5
    weights *= np.sqrt(_PROBES / np.einsum("ij,ij->i", weights, weights))[:, None]
    return weights


def probe_targets(contexts: Contexts) -> np.ndarray:
    """Y times the mixtures."""
    mixed = contexts.counts @ mixtures(np.arange(contexts.counts.shape[1]))
    return mixed[contexts.rows] * target_scale(contexts)[:, None]


def word_sums(product: Array, words: np.ndarray, steps: Iterable[Array], device: Device) -> Array:
    """From some words' rows of YᵀX, which it overwrites: a row of gains, then the probes' YᵀQ."""
    xp = device.xp
    solve(product, steps)
    probes = xp.asarray(mixtures(words).T.astype(product.dtype)) @ product
    return xp.concatenate([device.column_squares(product)[None], probes.astype(np.float64)])


def _probed_widths(width: int) -> np.ndarray:
    """Every probe is tried at the full width, and then at a narrower one."""
    narrower = np.ceil(width * np.array([7 / 8, 3 / 4, 1 / 2, 1 / 4, 1 / 8, 1 / 32, 1 / 128, 0]))
    return np.append(np.full(_PROBES, width), np.maximum(narrower, 1).astype(np.int64))


def _trials(sums: np.ndarray) -> np.ndarray:
    width = sums.shape[1]
    return np.tile(sums[1:], (2, 1)) * (np.arange(width) < _probed_widths(width)[:, None])


def probe_solutions(sums: np.ndarray, steps: list[Array], device: Device) -> Array:
    """A column of Θ for each trial of a probe, from the total of `word_sums`."""
    solve_transposed(solutions := device.xp.asarray(_trials(sums)), steps)
    return solutions.T


def probe_gains(
    x: Design, targets: np.ndarray, solutions: Array, device: Device, pool: Executor
) -> np.ndarray:
    """How far each of `probe_solutions` lowers its probe's loss on these rows."""

    def gains(rows: slice) -> np.ndarray:
        fitted = device.to_host(x.times(rows, solutions))
        terms = fitted * (2 * np.tile(targets[rows], 2) - fitted)
        return np.ascontiguousarray(terms.T).sum(axis=1)  # which NumPy sums pairwise

    return np.array(
        [*map(math.fsum, zip(*pool.map(gains, x.spans(4 * device.least_block)), strict=True))]
    )


def check_resolved(factor: Cholesky, light_squares: Array) -> None:
    """Raise LinAlgError if a column's own direction is lost in rounding, which no probe shows."""
    blur = EPSILON * factor.amplification()
    if light_squares is not None:
        blur += np.finfo(np.float32).eps * factor.amplification(light_squares**0.5)
    if not blur.max() < _RESOLVED:
        raise np.linalg.LinAlgError("a column is too close to the span of the earlier ones")


def measured_curve(baseline: float, sums: np.ndarray, real_gains: np.ndarray) -> np.ndarray:
    """Regret at widths 0, 1, …; or LinAlgError, if the probes show that it has lost its digits."""
    curve = falling_curve(baseline - sums[0].sum(), sums[0])
    errors = (_trials(sums) ** 2).sum(axis=1) - real_gains
    errors = (errors / curve[_probed_widths(sums.shape[1])]).reshape(2, _PROBES)
    unseen = 4 * EPSILON * baseline / curve[-1]  # in the subtraction
    mean, spread = np.abs(errors.mean(axis=1)).max(), np.sqrt((errors**2).mean(axis=1).max())
    if not (curve[-1] > 0 and mean + unseen < _MEAN_ERROR and spread < _PROBE_ERROR):
        raise np.linalg.LinAlgError("too many digits were lost")
    return curve


def fast_curve(
    x: Design,
    targets: Targets,
    contexts: Contexts,
    precision: Precision | None,
    device: Device,
    pool: Executor,
) -> np.ndarray:
    """Regret at widths 0, 1, …; or LinAlgError, if it has lost its digits."""
    if precision:
        x.check_ceiling(device)
        check_floor(device.to_host(x.squares))
    factor, baseline = Cholesky(x, device, pool), contexts.baseline
    if precision is None:
        blocks = targets.map(lambda block: factor.gains(block.times(x.panels)), factor.width, pool)
        gains = device.to_host(sum(blocks))
        return checked_curve(baseline - gains.sum(), gains, factor.error(baseline, gains))

    # Words that follow only the first contexts are sums of those rows of Q, and need no solve.
    near = device.xp.empty((targets.near, factor.width), np.float32)

    def fill_near(rows: slice) -> None:
        for tile, panel in zip(x.columns, x.panels, strict=True):
            near[rows, tile] = panel[rows]
        solve(near[rows], factor.steps(np.float32))

    def solved(block: TargetBlock) -> Array:
        if block.rows == len(near):
            for part in filling:
                part.result()
            return word_sums(block.times([near]), block.words, (), device)
        product = block.times(x.panels, x.heavy)
        return word_sums(product, block.words, factor.steps(product.dtype), device)

    probes = pool.submit(probe_targets, contexts)
    filling = [pool.submit(fill_near, rows) for rows in spans(len(near), device.least_block)]
    blocks = targets.map(solved, factor.width, pool, precision=precision._replace(near=len(near)))
    check_resolved(factor, x.squares)
    sums = device.to_host(sum(blocks))
    solutions = probe_solutions(sums, list(factor.steps()), device)
    return measured_curve(baseline, sums, probe_gains(x, probes.result(), solutions, device, pool))
