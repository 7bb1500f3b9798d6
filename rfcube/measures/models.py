"""Fitted models, as a fitter hands them to the scores."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from rfcube.arrays import spans
from rfcube.errors import RfcubeError
from rfcube.measures.fibre import Fibre
from rfcube.model.device import Array
from rfcube.model.embeddings import GivenEmbedding
from rfcube.model.predictor import Fit
from rfcube.model.targets import Targets

Fits = Iterator[tuple[dict[str, Any], Any]]  # a fitter's cells, each with its model or its scores


class Model(ABC):
    """Some fitted models that share their work, such as one for each width.

    Subclass it for a model whose loss is not the squared one. Each method gives a result for each
    of the models, in order.
    """

    @abstractmethod
    def regret(self) -> np.ndarray:
        """The loss on the sample, less that of the unconstrained model."""

    @abstractmethod
    def test_loss(self) -> np.ndarray:
        """The loss on pairs with the probabilities `fibre.truth`."""

    @abstractmethod
    def word_scores(self, contexts: Array) -> Iterator[Array]:
        """The score of every next word, with a row for each of these positions in `fibre.rows`."""

    def fits(self) -> Iterator[Fit]:
        """Each model as `rfcube.fit` returns it. There `fibre.rows` holds every context."""
        raise RfcubeError(f"rfcube.fit needs the model {type(self).__name__} to define fits()")


class Linear(Model):
    """W = features · diag(filter) · outputsᵀ for each row of `filters`, under the squared loss.

    Parameters
    ----------
    features : array on the fibre's device
        A row for each of `fibre.rows`.
    outputs : array on the fibre's device
        A row for each next word.
    filters : numpy.ndarray, optional
        A row for each model. By default there is one, of ones.
    regrets : numpy.ndarray, optional
        Where a closed form gives them, which keeps more digits than a subtraction.
    """

    def __init__(
        self,
        fibre: Fibre,
        features: Array,
        outputs: Array,
        filters: np.ndarray | None = None,
        regrets: np.ndarray | None = None,
    ) -> None:
        self.fibre, self.features, self.outputs = fibre, features, outputs
        self.filters = np.ones((1, features.shape[1])) if filters is None else filters
        self._regrets = regrets

    def regret(self) -> np.ndarray:
        if self._regrets is not None:
            return self._regrets
        changes = self._loss_changes(self.fibre.pairs(test=False))
        return np.maximum(self.fibre.contexts.baseline + changes, 0)

    def test_loss(self) -> np.ndarray:
        return 1 + self._loss_changes(self.fibre.pairs(test=True))

    def _loss_changes(self, joint: sparse.csr_array) -> np.ndarray:
        """Σ_k q_k ‖W[k]‖² − 2⟨J, W⟩, for pairs of probability J whose contexts have shares q."""
        device, xp, outputs = self.fibre.device, self.fibre.device.xp, self.outputs
        rows, filters = np.flatnonzero(np.diff(joint.indptr)), xp.asarray(self.filters)
        roots = np.sqrt(joint.sum(axis=1)[rows])
        features = self.features[xp.asarray(rows)]
        features *= xp.asarray(roots)[:, None]

        def square(tile: slice) -> Array:
            """The terms of the first sum that pair a column of the tile with one no later."""
            products = features[:, tile].T @ features[:, : tile.stop]
            products *= outputs[:, tile].T @ outputs[:, : tile.stop]
            lower = (filters[:, tile] @ xp.tril(products, tile.start)) * filters[:, : tile.stop]
            return 2 * lower.sum(axis=1) - filters[:, tile] ** 2 @ products[:, tile].diagonal()

        tiles = spans(width := features.shape[1], device.tile(width))
        with device.tasks(features.size) as pool:
            squares = sum(pool.map(square, tiles[::-1]))
        agreed = Targets(joint, rows, 1 / roots, device).times(features)
        return device.to_host(squares - 2 * (filters @ device.column_dots(agreed, outputs)))

    def word_scores(self, contexts: Array) -> Iterator[Array]:
        """A model that differs from the one before only in later columns adds just those."""
        xp, features = self.fibre.device.xp, self.features[contexts]
        before, scores = np.zeros(features.shape[1]), xp.zeros((len(features), len(self.outputs)))
        for own in self.filters:
            if len(changed := np.flatnonzero(own != before)):
                anew = before[changed].any()
                part = slice(None) if anew else slice(changed[0], changed[-1] + 1)
                weights = xp.asarray((own if anew else own - before)[part])
                added = (features[:, part] * weights) @ self.outputs[:, part].T
                scores = added if anew else xp.add(scores, added, out=scores)
            before = own
            yield scores

    def fits(self) -> Iterator[Fit]:
        omega = self.fibre.by_context(self.features)
        for own in self.filters:
            yield Fit(omega, own[:, None] * self.fibre.device.to_host(self.outputs).T)


def first_columns(columns: np.ndarray, total: int) -> np.ndarray:
    """The filters of nested models, which use these numbers of the first columns."""
    return 1.0 * (np.arange(total) < columns[:, None])


def as_model(fibre: Fibre, fitted: Any, N: Any) -> Model:
    """The model that a fitter's result stands for: Θ for the fibre's own Ω, or a pair (Ω, Θ)."""
    if isinstance(fitted, Model):
        return fitted
    xp, (contexts, words) = fibre.device.xp, fibre.contexts.counts.shape
    given, theta = fitted if isinstance(fitted, tuple) else (None, fitted)
    if given is None:
        (nest,) = fibre.nests(np.atleast_1d(N)[-1:])
        features = nest.omega.matrix(fibre.rows, int(nest.columns[0]), fibre.device)
    else:
        columns = np.shape(given)[-1] if np.ndim(given) else 0
        features = GivenEmbedding(given, contexts, 0).matrix(fibre.rows, columns, fibre.device)
    theta = np.asarray(theta.toarray() if sparse.issparse(theta) else theta)
    if theta.shape != (shape := (features.shape[1], words)) or theta.dtype.kind not in "biuf":
        raise RfcubeError(f"a fitter must return Θ, real and of shape {shape}, not {theta.shape}")
    return Linear(fibre, features, xp.asarray(np.ascontiguousarray(theta.T, np.float64)))
