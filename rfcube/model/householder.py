"""The stable routes, by Householder reflections, for where the Cholesky factor loses digits.

Reflections make an orthogonal matrix I − V T Vᵀ. Rows are sorted by falling weight, so each keeps
its own relative accuracy under it.
"""

from concurrent.futures import Executor, Future
from typing import Any

import numpy as np

from rfcube.model.cholesky import Factor, climb
from rfcube.model.device import Array, Device
from rfcube.model.targets import Block, Targets
from rfcube.model.tiles import column_squares, columns_of, invert_upper, spans


def _factorise(panel: Array, xp: Any) -> Array:
    """Overwrite a panel with the V that makes it triangular, and return T."""
    packed, tau = xp.linalg.qr(panel, mode="raw")
    panel[:] = packed.T
    panel[: len(tau)] = xp.tril(panel[: len(tau)], -1) + xp.eye(len(tau))
    # τ = 0 marks a column that needs no reflection; flipping its sign keeps T invertible.
    tau = xp.where(tau == 0, 2.0, tau)
    return invert_upper(xp.triu(panel.T @ panel, 1) + xp.diag(1 / tau), xp)


def _reflect(matrix: Array, vectors: Array, triangle: Array, device: Device) -> None:
    """Multiply `matrix` by I − V T Vᵀ, in place."""
    mixing = triangle @ (vectors.T @ matrix)
    for rows in spans(len(matrix), 2 * device.chunk // matrix.shape[1] + 1):
        matrix[rows] -= vectors[rows] @ mixing


def deflated_curve(
    vectors: Array,
    panels: list[Array],
    targets: Targets,
    energy: np.ndarray,
    device: Device,
    pool: Executor,
) -> np.ndarray:
    """Regret at widths 0, 1, …, for steep weights. `vectors` holds the first columns of X.

    Reflecting those h columns takes the h heaviest rows out of the problem. The rest, in `panels`,
    is flat enough for the fast route, and this raises as that does. Its targets are the light
    rows of Y less a matrix of rank h, which is never formed. X is overwritten.
    """
    xp, lead = device.xp, vectors.shape[1]
    triangle = _factorise(vectors, xp)

    def deflate(panel: Array) -> Array:
        _reflect(panel, vectors, triangle.T, device)
        panel[:lead] = 0.0
        return vectors.T @ panel

    overlaps = list(pool.map(deflate, panels))
    top = vectors[:lead].copy()
    vectors[:lead] = 0.0
    overlap = xp.concatenate([vectors.T @ vectors, *overlaps], axis=1)
    factor = Factor(panels, device, pool) if panels else None

    def squares(block: Block) -> Array:
        """Each column's gain; then the change in the light rows' squared norm."""
        product, heavy = block.times([vectors, *panels]), block.head[:lead].T
        mixing = (product[:, :lead] + heavy @ top) @ triangle
        change = -(mixing * product[:, :lead]).sum()
        product -= mixing @ overlap
        change -= (mixing * product[:, :lead]).sum()
        gains = [factor.gains(product[:, lead:])] if factor else []
        first = column_squares(heavy - mixing @ top.T, xp)
        return xp.concatenate([first, *gains, change.reshape(1)])

    sums = device.to_host(sum(targets.map(squares, overlap.shape[1], pool, dense=lead)))
    left = max(energy[lead:].sum() + sums[-1], 0.0)
    rest = factor.curve(left, sums[lead:-1]) if factor else np.array([left])
    return np.append(climb(rest[0], sums[:lead]), rest[1:])


def complete_curve(
    panels: list[Array], targets: Targets, device: Device, pool: Executor
) -> np.ndarray:
    """Regret at widths 0, 1, …, for a nearly square X, from the whole S × S orthogonal Q.

    Nothing is subtracted: the regret at N is the sum of ‖Yᵀq_j‖² over j > N. X is overwritten.
    """
    xp, tiles, seen = device.xp, columns_of(panels), len(panels[0])
    starts = [tile.start for tile in tiles]
    vectors = [panel[start:] for panel, start in zip(panels, starts, strict=True)]
    triangles: list[Future[Array]] = []

    def factorise(index: int) -> Array:
        for k in range(index):
            _reflect(panels[index][starts[k] :], vectors[k], triangles[k].result().T, device)
        return _factorise(vectors[index], xp)

    def columns_of_q(tile: slice) -> Array:
        basis = xp.zeros((seen, tile.stop - tile.start))
        basis[tile] = xp.eye(tile.stop - tile.start)
        for k in reversed([k for k, start in enumerate(starts) if start < tile.stop]):
            _reflect(basis[starts[k] :], vectors[k], triangles[k].result(), device)
        return basis

    for index in range(len(panels)):
        triangles.append(pool.submit(factorise, index))
    bases = list(pool.map(columns_of_q, spans(seen, tiles[0].stop)))
    gains = sum(targets.map(lambda block: column_squares(block.times(bases), xp), seen, pool))
    return climb(0.0, device.to_host(gains))[: tiles[-1].stop + 1]
