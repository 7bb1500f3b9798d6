"""The stable route: regret at every width from Householder reflections, at three times the flops.

The reflections make the S × S orthogonal matrix I − V T Vᵀ. It turns Y into Y − V M, with
M = Tᵀ Vᵀ Y, and the regret at width N is the squared norm of the rows from N on. Rows are sorted
by falling weight, so each keeps its own relative accuracy. The first N are formed outright. The
rest are summed through the Gram matrix of their part of V; they weigh about as much as the regret
itself, so that loses nothing, and no S × d matrix is needed.
"""

from concurrent.futures import Executor, Future
from typing import NamedTuple

import numpy as np

from rfcube.model.cholesky import climb
from rfcube.model.device import Array, Device
from rfcube.model.targets import Block, Targets
from rfcube.model.tiles import column_squares, columns_of, invert_upper, solve, solve_step


class _Tile(NamedTuple):
    step: Array  # of the triangle T⁻¹
    tail_gram: Array  # of V's rows from N on: this tile's columns, doubled above the diagonal


def _reflect(panels: list[Array], device: Device, pool: Executor) -> list[Future[_Tile]]:
    """Overwrite the panels of X with those of V."""
    xp, tiles = device.xp, columns_of(panels)
    width = tiles[-1].stop
    done: list[Future[_Tile]] = []

    def reflect_panel(index: int) -> _Tile:
        panel, tile = panels[index], tiles[index]
        for other, earlier in enumerate(tiles[:index]):
            triangle = done[other].result().step[earlier]
            vectors = panels[other][earlier.start :]
            panel[earlier.start :] -= vectors @ (triangle.T @ (vectors.T @ panel[earlier.start :]))
        packed, tau = xp.linalg.qr(panel[tile.start :], mode="raw")
        panel[tile.start :] = packed.T
        panel[: tile.start] = 0.0
        panel[tile] = xp.tril(panel[tile], -1) + xp.eye(len(tau))
        # τ = 0 marks a column that needs no reflection; flipping its sign keeps T invertible.
        tau = xp.where(tau == 0, 2.0, tau)

        def gram(rows: slice) -> Array:
            return xp.concatenate([other[rows].T @ panel[rows] for other in panels[: index + 1]])

        tail_gram = gram(slice(width, None))
        whole = tail_gram + gram(slice(tile.start, width))
        triangle = invert_upper(xp.triu(whole[tile], 1) + xp.diag(1 / tau), xp)
        tail_gram[: tile.start] *= 2.0
        return _Tile(solve_step(whole[: tile.start], triangle, xp), tail_gram)

    for index in range(len(panels)):
        done.append(pool.submit(reflect_panel, index))
    return done


def stable_curve(
    panels: list[Array], targets: Targets, device: Device, pool: Executor
) -> np.ndarray:
    """Regret at widths 0, 1, …, for fewer independent columns than rows. Overwrites the panels."""
    xp, tiles = device.xp, columns_of(panels)
    width = tiles[-1].stop
    factors = [tile.result() for tile in _reflect(panels, device, pool)]

    def block_squares(words: np.ndarray) -> tuple[Array, float]:
        block = targets.matrix[words]
        head, tail = block[:, :width], block[:, width:]
        from_tail = Block(tail, width, device).times([panel[width:] for panel in panels])
        mixing = Block(head, width, device).times([panel[:width] for panel in panels])
        mixing += from_tail
        solve(mixing, (factor.step for factor in factors))
        reflected, change = xp.asarray(head.toarray()), 0.0
        for tile, panel, factor in zip(tiles, panels, factors, strict=True):
            reflected[:, tile.start :] -= mixing[:, tile] @ panel[tile.start : width].T
            pulled = mixing[:, : tile.stop] @ factor.tail_gram - 2 * from_tail[:, tile]
            change += float((pulled * mixing[:, tile]).sum())
        return column_squares(reflected, xp), tail.data @ tail.data + change

    gains, last = xp.zeros(width), 0.0
    for heads, tails in pool.map(block_squares, targets.word_blocks(width)):
        gains += heads
        last += tails
    return climb(max(last, 0.0), device.to_host(gains))
