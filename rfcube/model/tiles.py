"""Triangular solves made of matrix products alone, since `trsm` runs at half their rate.

An upper triangle R is kept as one *step* for each tile of columns. Step j has a row for every
column up to the tile's last, and turns [solved columns, tile j of B] into tile j of B R⁻¹.
"""

import itertools
from collections.abc import Iterable
from typing import Any

from rfcube.model.device import Array


def columns_of(panels: list[Array]) -> list[slice]:
    """The columns that each panel holds."""
    ends = itertools.accumulate((panel.shape[1] for panel in panels), initial=0)
    return [slice(start, stop) for start, stop in itertools.pairwise(ends)]


def product_like(left: Array, right: Array) -> Array:
    """left @ right, in Fortran order if `left` is, so that it is stored back with no transpose."""
    return (right.T @ left.T).T if left.strides[0] < left.strides[1] else left @ right


def solve_step(above: Array, diagonal_inverse: Array, xp: Any) -> Array:
    """The step for a tile of R, from the part above its diagonal block and that block's inverse."""
    return xp.concatenate([above @ -diagonal_inverse, diagonal_inverse])


def solve(matrix: Array, steps: Iterable[Array]) -> None:
    """Overwrite the columns of `matrix` that the steps cover with matrix R⁻¹."""
    for step in steps:
        stop, size = step.shape
        matrix[:, stop - size : stop] = product_like(matrix[:, :stop], step)


def solve_transposed(matrix: Array, steps: list[Array]) -> None:
    """Overwrite `matrix` with matrix R⁻ᵀ."""
    for step in reversed(steps):
        stop, size = step.shape
        update = product_like(matrix[:, stop - size : stop], step.T)
        matrix[:, : stop - size] += update[:, : stop - size]
        matrix[:, stop - size : stop] = update[:, stop - size :]
