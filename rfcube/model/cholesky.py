"""The fast route: regret at every width from the Cholesky factor R of XᵀX.

With Q = X R⁻¹, column j lowers the regret by ‖Yᵀq_j‖². It takes 2SN² + N³/3 flops.
"""

from collections.abc import Iterator
from concurrent.futures import Executor, Future

import numpy as np

from rfcube.model.device import Array, Device
from rfcube.model.targets import Targets
from rfcube.model.tiles import column_squares, columns_of, invert_upper, solve, solve_step

EPSILON = float(np.finfo(np.float64).eps)
TOLERANCE = 1e-8  # a hundredth of the promised accuracy, since errors are only estimated
_PROBES = 8


class Factor:
    """R, computed in the background. Reading a step raises LinAlgError if XᵀX is singular."""

    def __init__(self, panels: list[Array], device: Device, pool: Executor) -> None:
        self._panels, self._device = panels, device
        self._tiles = columns_of(panels)
        self._norms = device.xp.empty(self._tiles[-1].stop)
        self._steps: list[Future[Array]] = []
        self._gram_rows: dict[int, Array] = {}
        # The products run a row ahead, so that no thread waits for the one it has to factorise.
        row = self._submit_gram_row(0, pool)
        for index in range(len(panels)):
            ahead = self._submit_gram_row(index + 1, pool) if index + 1 < len(panels) else []
            self._steps.append(pool.submit(self._factorise, index, row))
            row = ahead

    def _submit_gram_row(self, index: int, pool: Executor) -> list[Future[None]]:
        panel = self._panels[index]
        self._gram_rows[index] = self._device.xp.empty((panel.shape[1], self._tiles[index].stop))

        def multiply(other: int) -> None:
            self._gram_rows[index][:, self._tiles[other]] = panel.T @ self._panels[other]

        return [pool.submit(multiply, other) for other in range(index + 1)]

    def _factorise(self, index: int, products: list[Future[None]]) -> Array:
        xp, tile = self._device.xp, self._tiles[index]
        for product in products:
            product.result()
        row = self._gram_rows.pop(index)
        self._norms[tile] = xp.sqrt(row[:, tile].diagonal())
        solve(row, (step.result() for step in self._steps[:index]))
        above = row[:, : tile.start].T
        upper = xp.linalg.cholesky(row[:, tile] - above.T @ above).T
        return solve_step(above, invert_upper(upper, xp), xp)

    def steps(self) -> Iterator[Array]:
        return (step.result() for step in self._steps)

    def amplification(self) -> np.ndarray:
        """For each q_j, an estimate of its squared coefficients on the unit columns of X.

        Rounding in XᵀX reaches q_j multiplied by this.
        """
        xp, steps = self._device.xp, list(self.steps())
        noise = np.random.default_rng(0).standard_normal((_PROBES, len(self._norms)))
        probes = xp.asarray(noise) * self._norms
        solve(probes, steps)
        return self._device.to_host(column_squares(probes, xp)) / _PROBES


def trusted_steps(panels: list[Array], device: Device, pool: Executor) -> list[Array]:
    """The steps of R, or none if a solve with them would lose too many digits."""
    try:
        factor = Factor(panels, device, pool)
        return list(factor.steps()) if EPSILON * factor.amplification().sum() < TOLERANCE else []
    except np.linalg.LinAlgError:
        return []


def fast_curve(
    panels: list[Array], targets: Targets, baseline: float, device: Device, pool: Executor
) -> np.ndarray | None:
    """Regret at widths 0, 1, …, or None if rounding may have cost any of them its digits."""
    width = columns_of(panels)[-1].stop

    def block_gains(words: np.ndarray) -> Array:
        product = targets.block(words, width).times(panels)
        solve(product, factor.steps())
        return column_squares(product, device.xp)

    try:
        factor = Factor(panels, device, pool)
        gains = device.to_host(sum(pool.map(block_gains, targets.word_blocks(width))))
        amplification = factor.amplification()
    except np.linalg.LinAlgError:
        return None
    # Summed from the far end, so that rounding scales with the regret, not with the baseline.
    last = baseline - gains.sum()
    error = EPSILON * (baseline + gains @ amplification + last * amplification.max())
    return climb(last, gains) if error < TOLERANCE * last else None


def climb(last: float, gains: np.ndarray) -> np.ndarray:
    """The curve from width 0 that falls by `gains` and ends at `last`."""
    return np.cumsum(np.append(gains, last)[::-1])[::-1]
