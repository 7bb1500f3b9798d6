"""The stable routes, by Householder reflections, for where the Cholesky factor loses digits.

Reflections make an orthogonal matrix I − V T Vᵀ. Rows are sorted by falling weight, so each keeps
its own relative accuracy under it.
"""

from concurrent.futures import Executor, Future

import numpy as np

from rfcube.arrays import spans
from rfcube.counts import Contexts
from rfcube.model.cholesky import Cholesky, checked_curve, falling_curve
from rfcube.model.device import Array, Device
from rfcube.model.targets import (
    TargetBlock,
    Targets,
    root_weights,
    target_matrix,
    target_scale,
    targets_of,
)
from rfcube.model.tiles import columns_of


def is_nearly_square(seen: float, width: int) -> bool:
    return seen <= 1.1 * width + 8


def is_tiny(contexts: Contexts, device: Device) -> bool:
    """Whether tiles, sparse products and an estimate of the error would cost more than the fit."""
    seen, words = len(contexts), contexts.counts.shape[1]
    return seen <= 160 and max(seen, 32) ** 2 * words <= 32 * device.chunk


def tiny_curve(contexts: Contexts, omega: Array, device: Device) -> np.ndarray:
    """`complete_curve` in one library call, from Ω on the seen contexts."""
    xp, counts, rows = device.xp, contexts.counts, contexts.rows
    counts = counts.toarray()[rows] if counts.shape[0] <= 8 * len(rows) else counts[rows].toarray()
    basis = xp.linalg.qr(omega * xp.asarray(root_weights(contexts))[:, None], mode="complete")[0]
    gains = device.column_squares(xp.asarray(counts.T * target_scale(contexts)) @ basis)
    return falling_curve(0.0, device.to_host(gains))[: omega.shape[1] + 1]


def _factorise(panel: Array, device: Device) -> Array:
    """Overwrite a panel with the V that makes it triangular, and return T."""
    xp = device.xp
    packed, tau = xp.linalg.qr(panel, mode="raw")
    panel[:] = packed.T
    panel[: len(tau)] = xp.tril(panel[: len(tau)], -1) + xp.eye(len(tau))
    # τ = 0 marks a column that needs no reflection; flipping its sign keeps T invertible.
    tau = xp.where(tau == 0, 2.0, tau)
    return device.invert_upper(xp.triu(panel.T @ panel, 1) + xp.diag(1 / tau))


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
    triangle = _factorise(vectors, device)

    def deflate(panel: Array) -> Array:
        _reflect(panel, vectors, triangle.T, device)
        panel[:lead] = 0.0
        return vectors.T @ panel

    overlaps = list(pool.map(deflate, panels))
    top = vectors[:lead].copy()
    vectors[:lead] = 0.0
    overlap = xp.concatenate([vectors.T @ vectors, *overlaps], axis=1)
    factor = Cholesky(panels, device, pool) if panels else None

    def squares(block: TargetBlock) -> Array:
        """The gains; then the change in the light rows' squared norm, and its scale."""
        product, heavy = block.times([vectors, *panels]), block.head[:lead].T
        mixing = (product[:, :lead] + heavy @ top) @ triangle
        change = -(mixing * product[:, :lead]).sum()
        product -= mixing @ overlap
        change -= (mixing * product[:, :lead]).sum()
        gains = [factor.gains(product[:, lead:])] if factor else []
        first = device.column_squares(heavy - mixing @ top.T)
        scale = device.column_squares(mixing) @ overlap[:, :lead].diagonal()
        return xp.concatenate([first, *gains, change.reshape(1), scale.reshape(1)])

    sums = device.to_host(sum(targets.map(squares, overlap.shape[1], pool, dense=lead)))
    gains, light, (change, scale) = sums[:-2], energy[lead:].sum(), sums[-2:]
    error = light + scale + (factor.error(light + change, gains[lead:]) if factor else 0)
    return checked_curve(light + change - gains[lead:].sum(), gains, error)


def complete_curve(
    panels: list[Array], contexts: Contexts, device: Device, pool: Executor
) -> np.ndarray:
    """Regret at widths 0, 1, …, as the sum of ‖Yᵀq_j‖² over j > N for the whole S × S orthogonal Q.

    Nothing is subtracted, so it never fails. For a nearly square X it forms Q. Otherwise it
    reflects Y as a dense matrix, which is slow. X is overwritten.
    """
    xp, tiles, seen = device.xp, columns_of(panels), len(panels[0])
    starts, size, width = [tile.start for tile in tiles], tiles[0].stop, tiles[-1].stop
    vectors = [panel[start:] for panel, start in zip(panels, starts, strict=True)]
    triangles: list[Future[Array]] = []

    def factorise(index: int) -> Array:
        for k in range(index):
            _reflect(panels[index][starts[k] :], vectors[k], triangles[k].result().T, device)
        return _factorise(vectors[index], device)

    def columns_of_q(tile: slice) -> Array:
        basis = xp.zeros((seen, tile.stop - tile.start))
        basis[tile] = xp.eye(tile.stop - tile.start)
        for k in reversed([k for k, start in enumerate(starts) if start < tile.stop]):
            _reflect(basis[starts[k] :], vectors[k], triangles[k].result(), device)
        return basis

    def reflected_squares(dense: Array) -> Array:
        for start, own, triangle in zip(starts, vectors, triangles, strict=True):
            _reflect(dense[start:], own, triangle.result().T, device)
        return device.column_squares(dense.T)

    for index in range(len(panels)):
        triangles.append(pool.submit(factorise, index))
    if is_nearly_square(seen, width):
        bases = list(pool.map(columns_of_q, spans(seen, size)))
        targets = targets_of(contexts, device)
        gains = targets.map(lambda block: device.column_squares(block.times(bases)), seen, pool)
    else:
        matrix = target_matrix(contexts).tocsc()
        words = np.flatnonzero(np.diff(matrix.indptr))
        gains = pool.map(
            lambda at: reflected_squares(xp.asarray(matrix[:, words[at]].toarray(order="C"))),
            spans(len(words), size),
        )
    return falling_curve(0.0, device.to_host(sum(gains)))[: width + 1]
