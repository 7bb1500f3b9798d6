"""X = diag(√p̂) Ω in memory, with a type for each block, and its products with itself."""

import math
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from operator import matmul

import numpy as np

from rfcube.arrays import spans
from rfcube.model.device import Array, Device
from rfcube.model.tiles import columns_of

_FLOOR = 1e-28  # a smaller sum of squares has terms that underflow in float32


def check_floor(squares: np.ndarray) -> None:
    """Raise LinAlgError if a column with one of these sums of squares underflows in float32."""
    if not squares.min() >= _FLOOR:
        raise np.linalg.LinAlgError("X is too small for float32")


class Design:
    """Some rows of X, heaviest first, in contiguous panels of columns.

    Panels in float32 come with two things in float64: their first rows again, as `heavy`, and the
    sum of each column's other `squares`. Those sums would round the most, and all the same way.
    """

    def __init__(
        self, panels: list[Array], heavy: list[Array] | None = None, squares: Array = None
    ) -> None:
        self.panels, self.heavy, self.squares = panels, heavy or [], squares
        self.columns, self._lead = columns_of(panels), len(heavy[0]) if heavy else 0

    def check_ceiling(self, device: Device) -> None:
        """Raise LinAlgError if its products could overflow in float32."""
        if self.squares is not None:
            heavy = [float(device.xp.abs(panel).max()) ** 2 for panel in self.heavy]
            if not max([float(self.squares.max()), *heavy]) < 1 / _FLOOR:
                raise np.linalg.LinAlgError("X is too large for float32")

    def gram_rows(self, device: Device, pool: Executor) -> Iterator[Future[Array]]:
        """For each panel, its rows of XᵀX as far as the diagonal block, in float64."""
        # The products run a panel ahead, so that no thread waits for those it has to factorise.
        ahead = self._submit_products(0, device, pool)
        for index in range(len(self.panels)):
            products = ahead
            if self.panels[index + 1 :]:
                ahead = self._submit_products(index + 1, device, pool)
            yield pool.submit(self._gather, index, products, device)

    def _submit_products(
        self, index: int, device: Device, pool: Executor
    ) -> list[list[Future[Array]]]:
        """A panel's product with each up to it, in parts by rows if threads would lack work."""
        panels = [panel[self._lead :] for panel in self.panels[: index + 1]]
        last, wanted = panels[-1], 8 * (device.threads - 1) // len(panels)
        parts = max(1, min(wanted, len(last) // max(2048, 4 * panels[0].shape[1])))
        rows = spans(len(last), max(1, math.ceil(len(last) / parts)))
        return [[pool.submit(matmul, last[at].T, other[at]) for at in rows] for other in panels]

    def _gather(self, index: int, products: list[list[Future[Array]]], device: Device) -> Array:
        xp, own = device.xp, self.columns[index]
        rows = xp.zeros((own.stop - own.start, own.stop), order=device.order)
        for tile, parts in zip(self.columns, products, strict=False):
            while parts:
                rows[:, tile] += parts.pop().result()
        if self.squares is not None:
            diagonal = xp.arange(len(rows))
            rows[diagonal, own.start + diagonal] = self.squares[own]
        for tile, panel in zip(self.columns, self.heavy[: index + 1], strict=False):
            rows[:, tile] += self.heavy[index].T @ panel
        return rows

    def spans(self, size: int) -> list[slice]:
        """Its rows, cut so that each span has one type."""
        light = spans(len(self.panels[0]) - self._lead, size)
        light = [slice(self._lead + at.start, self._lead + at.stop) for at in light]
        return [slice(0, self._lead), *light] if self._lead else light

    def times(self, rows: slice, vectors: Array) -> Array:
        """One of its `spans` times a few float64 columns, at the precision of those rows."""
        panels = self.heavy if rows.start < self._lead else self.panels
        typed = vectors.astype(panels[0].dtype)
        products = (x[rows] @ typed[tile] for tile, x in zip(self.columns, panels, strict=True))
        return sum(product.astype(np.float64) for product in products)
