"""The Cholesky factor R of XᵀX, in float64, and an estimate of what rounding does to it."""

from collections.abc import Iterator
from concurrent.futures import Executor, Future
from typing import Any, Protocol

import numpy as np

from rfcube.arrays import spans
from rfcube.model.design import Design
from rfcube.model.device import Array, Device
from rfcube.model.tiles import solve, solve_step

EPSILON = float(np.finfo(np.float64).eps)
TOLERANCE = 1e-8  # a hundredth of the promised accuracy, since errors are only estimated
_PROBES = 8


class Gram(Protocol):
    """XᵀX, as `Design` gives it."""

    columns: list[slice]

    def gram_rows(self, device: Device, pool: Executor) -> Iterator[Future[Array]]: ...


class Cholesky:
    """R, computed in the background. Reading a step raises LinAlgError if XᵀX is singular."""

    def __init__(self, x: list[Array] | Gram, device: Device, pool: Executor) -> None:
        x = Design(x) if isinstance(x, list) else x
        self._device, self.width = device, x.columns[-1].stop
        self._norms = device.xp.empty(self.width)
        self._steps: list[Future[Array]] = []
        self._rounded: dict[int, Array] = {}
        for own, gram in zip(x.columns, x.gram_rows(device, pool), strict=True):
            for tile in spans(own.stop - own.start, device.tile(self.width)):
                self._steps.append(pool.submit(self._factorise, gram, tile, own, self._steps[:]))

    def _factorise(
        self, gram: Future[Array], tile: slice, panel: slice, earlier: list[Future[Array]]
    ) -> Array:
        xp, own = self._device.xp, slice(panel.start + tile.start, panel.start + tile.stop)
        row = gram.result()[tile]
        self._norms[own] = xp.sqrt(row[:, own].diagonal())
        solve(row, (step.result() for step in earlier))
        above = row[:, : own.start].T
        upper = xp.linalg.cholesky(row[:, own] - above.T @ above).T
        return solve_step(above, self._device.invert_upper(upper), xp)

    def steps(self, dtype: Any = np.float64) -> Iterator[Array]:
        for index, step in enumerate(self._steps):
            if dtype != np.float64 and index not in self._rounded:
                self._rounded[index] = step.result().astype(dtype)
            yield step.result() if dtype == np.float64 else self._rounded[index]

    def amplification(self, norms: Array = None) -> np.ndarray:
        """For each q_j, an estimate of its squared coefficients on the unit columns of X.

        Rounding in XᵀX reaches q_j multiplied by this. If only some rows are rounded, give the
        `norms` of the columns on those.
        """
        xp, steps = self._device.xp, list(self.steps())
        if self._device.to_host(self._norms).min() < 1e-140:
            raise np.linalg.LinAlgError("XᵀX underflows")
        noise = np.random.default_rng(0).standard_normal((_PROBES, self.width))
        probes = xp.asarray(noise) * (self._norms if norms is None else norms)
        solve(probes, steps)
        return self._device.to_host(self._device.column_squares(probes)) / _PROBES

    def gains(self, product: Array) -> Array:
        """‖Yᵀq_j‖² over some next words, from their rows of YᵀX, which it overwrites."""
        solve(product, self.steps())
        return self._device.column_squares(product)

    def error(self, baseline: float, gains: np.ndarray) -> float:
        """About how many times ε rounding may have moved the regret that these gains leave."""
        amplification = self.amplification()
        return baseline + gains @ amplification + abs(baseline - gains.sum()) * amplification.max()


def trusted_steps(panels: list[Array], device: Device, pool: Executor) -> list[Array]:
    """The steps of R, or none if a solve with them would lose too many digits."""
    try:
        factor = Cholesky(panels, device, pool)
        return list(factor.steps()) if EPSILON * factor.amplification().sum() < TOLERANCE else []
    except np.linalg.LinAlgError:
        return []


def checked_curve(last: float, gains: np.ndarray, error: float) -> np.ndarray:
    """`falling_curve`; or LinAlgError, if ε × `error` would cost the last regret its digits."""
    if not EPSILON * error < TOLERANCE * last:
        raise np.linalg.LinAlgError("too many digits were lost")
    return falling_curve(last, gains)


def falling_curve(last: float, gains: np.ndarray) -> np.ndarray:
    """The curve from width 0 that falls by `gains` and ends at `last`.

    Summed from the far end, its rounding scales with the regret, not with the baseline.
    """
    return np.cumsum(np.append(gains, last)[::-1])[::-1]
