"""Linear fits for an Ω with at most one entry in a row, such as hashing or the identity.

The columns of X then share no row. They are its singular directions, and nothing is factorised.
"""

import functools
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from rfcube.measures.fibre import Fibre, Nest
from rfcube.measures.models import Model
from rfcube.measures.scores import accuracy_cost
from rfcube.measures.shape import Cost, Shape
from rfcube.model.device import Array
from rfcube.model.predictor import Fit
from rfcube.model.spectral import Learning


class Columns:
    """Those of a nest's widest Ω, on `fibre.rows`.

    Attributes
    ----------
    curvatures : numpy.ndarray
        The diagonal of XᵀX.
    solved : sparse matrix
        Least squares' Θ.
    """

    def __init__(self, fibre: Fibre, width: int, places: np.ndarray, values: np.ndarray) -> None:
        contexts, self.fibre, self.places = fibre.contexts, fibre, places
        rows = np.arange(len(places) + 1)
        self.omega = sparse.csr_array((values, places, rows), (len(places), width))
        seen = self.omega[: len(contexts)].T.tocsr()
        self.curvatures = seen.power(2) @ contexts.totals / contexts.pairs
        self.solved = seen @ contexts.counts[contexts.rows]  # whole counts cancel exactly
        totals = contexts.pairs * np.where(self.curvatures > 1e-290, self.curvatures, np.inf)
        self.solved.data /= totals.repeat(np.diff(self.solved.indptr))

    @classmethod
    def of(cls, fibre: Fibre, nest: Nest) -> Columns | None:
        """None for any other Ω."""
        entries = nest.omega.buckets(fibre.rows, width := int(nest.columns[-1]))
        return entries and cls(fibre, width, *entries)

    @functools.cached_property
    def norms(self) -> np.ndarray:
        return self.solved.power(2).sum(axis=1)

    @functools.cached_property
    def tested(self) -> np.ndarray:
        """Each column's part of Σ q ‖W‖² and of ⟨J, W⟩, for least squares' W."""
        joint, columns = self.fibre.pairs(test=True), self.omega.T.tocsr()
        agreed = (columns @ joint).multiply(self.solved).sum(axis=1)
        return np.array([columns.power(2) @ joint.sum(axis=1) * self.norms, agreed])


class Shrunk(Model):
    """Models that each learn a share of least squares' Θ, in as many columns as `learning` has.

    `least` is the regret of least squares in those columns.
    """

    def __init__(self, columns: Columns, learning: Learning, least: float) -> None:
        self._columns, self._left, self._least = columns, learning.left, least
        self._width = learning.filters.shape[1]
        self._shares = learning.filters * columns.curvatures[: self._width]

    def regret(self) -> np.ndarray:
        gains = self._columns.curvatures * self._columns.norms
        return self._least + self._left**2 @ gains[: self._width]

    def test_loss(self) -> np.ndarray:
        squares, agreed = self._columns.tested[:, : self._width]
        return 1 + self._shares**2 @ squares - 2 * self._shares @ agreed

    def word_scores(self, contexts: Array) -> Iterator[Array]:
        columns, device = self._columns, self._columns.fibre.device
        places = columns.places[rows := device.to_host(contexts)]
        scores = device.xp.asarray((columns.omega[rows] @ columns.solved).toarray())
        for shares in self._shares:
            own = shares.take(places, mode="clip") * (places < self._width)
            yield scores * device.xp.asarray(own)[:, None]

    def fits(self) -> Iterator[Fit]:
        columns, part = self._columns, slice(self._width)
        omega = columns.omega[np.argsort(columns.fibre.rows), part].toarray()
        for shares in self._shares:
            yield Fit(omega, (sparse.diags_array(shares) @ columns.solved[part]).toarray())


def one_hot_cost(shape: Shape) -> Cost:
    """Of a fit at each width and label, with its scores."""
    labels = np.prod([float(len(at)) for at in shape.labels.values()])
    flops = 2500 * shape.pairs * (1 + len(shape.scores)) + 5e7 * (1 + len(shape.widths) / 10)
    cost = Cost(
        flops + 1000 * labels * shape.widths.sum(), 14 * shape.pairs + 8 * labels * shape.width
    )
    return cost.plus(accuracy_cost(shape, len(shape.widths) * (labels + 1), 0))
