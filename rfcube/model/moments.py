"""Losses of many fits from a few N × N matrices, whose leading blocks serve every width.

The fits are Θ = Z diag(f) Zᵀ XᵀY, for directions Z and filters f. Once the matrices are made,
nothing grows with the contexts or the words. Squaring X loses digits, so each fit is checked.
"""

import contextlib
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rfcube.arrays import spans
from rfcube.counts import Contexts
from rfcube.model.device import Array, Device
from rfcube.model.embeddings import Embedding
from rfcube.model.spectral import with_intercept
from rfcube.model.targets import Targets, root_weights, targets_of
from rfcube.model.tiles import columns_of

MOST_AMPLIFIED = 1e9  # times that rounding may grow, in the regret or the excess test loss


class Directions(NamedTuple):
    """Z, in panels of columns. A panel leaves out its last rows if they are zero."""

    panels: list[Array]
    curvatures: np.ndarray | None = None  # the diagonal of ZᵀXᵀXZ, where that is all of it

    @property
    def width(self) -> int:
        return sum(panel.shape[1] for panel in self.panels)


def _gram(matrix: Array, device: Device) -> Array:
    """In tiles, since OpenBLAS cannot square a very wide matrix."""
    gram = device.xp.empty((width := matrix.shape[1], width))
    with device.threaded_blas():
        for tile in spans(width, 1024):
            gram[tile, tile] = matrix[:, tile].T @ matrix[:, tile]
            gram[tile, : tile.start] = matrix[:, tile].T @ matrix[:, : tile.start]
            gram[: tile.start, tile] = gram[tile, : tile.start].T
    return gram


def _applied(matrix: Array, panel: Array) -> Array:
    return matrix[: len(panel), : len(panel)] @ panel


def _projected(panels: list[Array], block: Array, xp: Any) -> Array:
    """Zᵀ block."""
    return xp.concatenate([panel.T @ block[: len(panel)] for panel in panels])


class Moments:
    """Of the first `width` columns of Ω. `rows` are the seen contexts and then any others.

    With `joint`, the test pairs' probabilities on those rows, it gives test losses. With none, it
    keeps Ω and YᵀX as `unturned`, which `factors` needs.
    """

    def __init__(
        self,
        contexts: Contexts,
        omega: Embedding,
        width: int,
        device: Device,
        rows: np.ndarray,
        joint: sparse.csr_array | None,
    ) -> None:
        self._device, self._baseline, xp = device, contexts.baseline, device.xp
        features = omega.matrix(rows, width, device)
        weighted = features[: len(contexts)] * xp.asarray(root_weights(contexts))[:, None]
        self._gram, outputs = _gram(weighted, device), targets_of(contexts, device).times(weighted)
        del weighted
        self._energy = _gram(outputs, device)
        if joint is None:
            self.unturned = features, outputs
            return
        self._attainable = Contexts.of(joint).baseline  # by the test pairs' own rows
        tested = np.flatnonzero(np.diff(joint.indptr))
        roots, features = np.sqrt(joint.sum(axis=1)[tested]), features[xp.asarray(tested)]
        features *= xp.asarray(roots)[:, None]
        self._spread = _gram(features, device)
        features = Targets(joint, tested, 1 / roots, device).times(features)
        with device.threaded_blas():
            self._agreement = features.T @ outputs

    def conjugate(self, penalties: np.ndarray) -> Directions:
        """R⁻¹, for RᵀR = XᵀX + diag(penalties). It stops short where that is singular."""
        device, xp, panels = self._device, self._device.xp, list[Array]()
        with contextlib.suppress(np.linalg.LinAlgError), device.tasks(0), device.threaded_blas():
            for tile in spans(len(penalties), device.tile(len(penalties))):
                block = self._gram[tile, tile] + xp.diag(xp.asarray(penalties[tile]))
                if panels:
                    above = _projected(panels, self._gram[:, tile], xp)
                    block -= above.T @ above
                panel = xp.zeros((tile.stop, len(block)))
                panel[tile] = device.invert_upper(xp.linalg.cholesky(block).T)
                if panels:
                    above = above @ panel[tile]
                    for earlier, own in zip(panels, columns_of(panels), strict=True):
                        panel[: own.stop] -= earlier @ above[own]
                panels.append(panel)
        return Directions(panels)

    def principal(self, width: int, centred: bool) -> Directions:
        """The eigenvectors of XᵀX; or an intercept, and then those of the centred columns."""
        device, xp, gram = self._device, self._device.xp, self._gram[:width, :width]
        means = gram[0, 1:]
        with device.threaded_blas():
            values, vectors = xp.linalg.eigh(
                gram[1:, 1:] - xp.outer(means, means) if centred else gram
            )
        if centred:
            values, vectors = (
                xp.concatenate([xp.ones(1), values]),
                with_intercept(vectors, means, xp),
            )
        vectors *= gram.diagonal()[:, None] > 0  # rounding must not break unused columns' ties
        panels = [vectors[:, tile] for tile in spans(width, 2 * device.tile(width))]
        return Directions(panels, np.maximum(device.to_host(values), 0))

    def factors(self, directions: Directions) -> list[Array]:
        """ΩZ and YᵀXZ."""
        xp, panels = self._device.xp, directions.panels
        with self._device.threaded_blas():
            return [
                xp.concatenate([factor[:, : len(x)] @ x for x in panels], axis=1)
                for factor in self.unturned
            ]

    def _diagonal(self, matrix: Array, panels: list[Array]) -> np.ndarray:
        """That of Zᵀ matrix Z."""
        xp = self._device.xp
        parts = [self._device.column_dots(panel, _applied(matrix, panel)) for panel in panels]
        return self._device.to_host(xp.concatenate(parts))

    def _squares(
        self, spreads: list[Array], panels: list[Array], filters: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """tr(Θᵀ spread Θ) for each spread and fit; and the diagonals for the energy and spreads."""
        xp, weights = self._device.xp, self._device.xp.asarray(filters)
        squares = xp.zeros((len(spreads), len(filters)))
        diagonals = xp.empty((1 + len(spreads), filters.shape[1]))
        for count, (panel, tile) in enumerate(zip(panels, columns_of(panels), strict=True), 1):
            for index, matrix in enumerate([self._energy, *spreads]):
                column = _projected(panels[:count], _applied(matrix, panel), xp)
                diagonals[index, tile] = column[tile].diagonal()
                if index == 0:
                    energy = column
                    energy[: tile.start] *= 2  # for the tiles below the diagonal
                else:
                    column *= energy
                    squares[index - 1] += (weights[:, : tile.stop] @ column * weights[:, tile]).sum(
                        1
                    )
        return self._device.to_host(squares), self._device.to_host(diagonals)

    @np.errstate(all="ignore")  # what overflows is not trusted
    def losses(
        self, directions: Directions, filters: np.ndarray, wanted: Collection[str]
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Those wanted of "regret" and "test_loss" for each filter, and which fits to trust."""
        device, (panels, curvatures), found = self._device, directions, {}
        norms = self._gram.diagonal()
        each = device.to_host(device.xp.concatenate([norms[: len(x)] @ (x * x) for x in panels]))
        amplified, baseline = filters @ each, self._baseline
        if curvatures is not None:  # an eigenvalue is good only to a share of the largest
            amplified += filters.max(axis=1) * curvatures.max()
        trusted = amplified < MOST_AMPLIFIED
        if not (wanted and trusted.any()):
            return dict.fromkeys(wanted, np.full(len(filters), np.nan)), trusted
        spreads = [self._gram] if "regret" in wanted and curvatures is None else []
        spreads += [self._spread] if "test_loss" in wanted else []
        with device.threaded_blas():
            if spreads:
                squares, (energies, *diagonals) = self._squares(spreads, panels, filters)
            else:
                energies = self._diagonal(self._energy, panels)
            if "test_loss" in wanted:
                change = squares[-1] - 2 * filters @ self._diagonal(self._agreement, panels)
                # Directions that the sample lacks and the test has amplify a second time.
                again, excess = (filters * diagonals[-1]).max(axis=1), self._attainable + change
                trusted &= amplified * (1 + again) * baseline < MOST_AMPLIFIED * excess
                found["test_loss"] = 1 + change
        if "regret" in wanted:
            square = squares[0] if curvatures is None else filters**2 @ (curvatures * energies)
            found["regret"] = baseline + square - 2 * filters @ energies
            trusted &= (1 + amplified) * baseline < MOST_AMPLIFIED * found["regret"]
        return found, trusted
