"""The squared loss as L(Θ) − L(0) = ⟨Θ, GΘ − 2B⟩, with G = XᵀX and B = XᵀY.

No next word's part of Θ affects another's, so a block of them can be trained alone, in cache.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy import sparse

from rfcube.arrays import spans
from rfcube.model.device import Array, Device
from rfcube.model.targets import Targets

Part = slice | Array  # of the first axis of Θ
type Product = Callable[[Part], Callable[[Array], Array]]
_ROUNDING = 1e-13  # of a sum, as a share of the sizes of its terms


class Quadratic(ABC):
    """Θ is laid out as B, the `pull`, is. `blocks` cut their first axis into independent parts."""

    device: Device
    pull: Array
    blocks: list[slice]

    @abstractmethod
    def curvature(self, scale: float) -> Product:
        """Given a part, the function from that part of Θ to that part of scale × GΘ."""

    @abstractmethod
    def rounding(self, part: Part) -> Array:
        """The size below which an entry of the gradient cannot be told from 0."""

    def change(self, theta: Array) -> float:
        """L(Θ) − L(0)."""
        times, xp = self.curvature(1.0), self.device.xp

        @np.errstate(all="ignore")  # Θ may have diverged
        def summed(block: slice) -> float:
            own = theta[block]
            return float(xp.vdot(times(block)(own), own) - 2 * xp.vdot(self.pull[block], own))

        with self.device.tasks(theta.size) as pool:
            return sum(pool.map(summed, self.blocks))


class WeightedPairs:
    """Probabilities of pairs, ready for products at many widths."""

    def __init__(self, joint: sparse.csr_array, device: Device) -> None:
        self.contexts = device.xp.asarray(joint.sum(axis=1))
        self.words = device.xp.asarray(joint.sum(axis=0))
        self.targets = Targets.of_matrix(joint, device)


class DenseQuadratic(Quadratic):
    """For any Ω, given on the pairs' contexts as `features`. Θ has a row for each next word."""

    def __init__(self, features: Array, pairs: WeightedPairs, device: Device) -> None:
        xp, width = device.xp, features.shape[1]
        self.device, self._pairs, self._features = device, pairs, features[: len(pairs.contexts)]
        self.pull = pairs.targets.times(self._features)
        self.blocks = spans(len(self.pull), max(192, device.chunk // 4 // width))

        def rows(tile: slice) -> Array:
            return (pairs.contexts[:, None] * self._features[:, tile]).T @ self._features

        with device.tasks(features.size) as pool:
            self._gram = xp.concatenate(list(pool.map(rows, spans(width, 2 * device.tile(width)))))
        norms = xp.sqrt(self._gram.diagonal())
        self._gram *= xp.abs(self._gram) > _ROUNDING * norms[:, None] * norms
        # Buckets with an intercept leave it an arrow.
        self._is_sparse = 4 * device.sparse_cost * int((self._gram != 0).sum()) < width**2

    def curvature(self, scale: float) -> Product:
        gram, xp = scale * self._gram, self.device.xp
        if not self._is_sparse:
            return lambda part: lambda theta: theta @ gram
        arrow = self.device.sparse(sparse.csr_array(self.device.to_host(gram)))
        return lambda part: lambda theta: xp.ascontiguousarray((arrow @ theta.T).T)

    @functools.cached_property
    def _sizes(self) -> tuple[Array, Array]:
        sizes = _ROUNDING * self.device.xp.abs(self._features)
        return sizes.max(axis=0), self._pairs.contexts @ sizes

    def rounding(self, part: Part) -> Array:
        largest, mean = self._sizes  # each gives a bound on |X|ᵀY
        return self.device.xp.minimum(self._pairs.words[part][:, None] * largest, mean)


class Buckets:
    """An Ω with one entry in a row, and the entries of Θ that a sample's pairs can move.

    Attributes
    ----------
    columns, values
        Of each context's entry in Ω.
    keys
        column × d + next word for each entry of Θ, ascending.
    slots
        The entry of Θ for each of the sample's distinct pairs.
    """

    def __init__(self, columns: np.ndarray, values: np.ndarray, sample: sparse.csr_array) -> None:
        self.columns, self.values, self.words = columns, values, sample.shape[1]
        # Asking for the indices makes the sort a merge, and rows are sorted already.
        self.keys, _, self.slots = np.unique(self.keys_of(sample), True, True)

    def keys_of(self, pairs: sparse.csr_array) -> np.ndarray:
        starts = self.words * self.columns[: pairs.shape[0]].astype(np.int64)
        return starts.repeat(np.diff(pairs.indptr)) + pairs.indices

    def matrix(self, theta: np.ndarray, width: int) -> sparse.csr_array:
        """Θ, from its entries."""
        ends = self.keys.searchsorted(self.words * np.arange(width + 1))
        return sparse.csr_array((theta, self.keys % self.words, ends), (width, self.words))


class BucketQuadratic(Quadratic):
    """G is diagonal, so an entry of Θ with no pairs stays 0. Θ holds only the others."""

    def __init__(
        self, buckets: Buckets, joint: sparse.csr_array, is_sample: bool, device: Device
    ) -> None:
        xp, keys, values = device.xp, buckets.keys, buckets.values[: joint.shape[0]]
        terms, slots = joint.data * values.repeat(np.diff(joint.indptr)), buckets.slots
        if not is_sample:
            slots = keys.searchsorted(own := buckets.keys_of(joint)) % len(keys)
            terms *= keys[slots] == own
        diagonal = np.bincount(buckets.columns[: len(values)], joint.sum(axis=1) * values**2)
        self.device, self.blocks = device, spans(len(keys), device.chunk // 2)
        self.diagonal = xp.asarray(diagonal[keys // buckets.words])
        self.pull = xp.asarray(np.bincount(slots, terms, len(keys)))
        self._rounding = xp.asarray(_ROUNDING * np.bincount(slots, np.abs(terms), len(keys)))

    def curvature(self, scale: float) -> Product:
        return lambda part: functools.partial(self.device.xp.multiply, scale * self.diagonal[part])

    def rounding(self, part: Part) -> Array:
        return self._rounding[part]

    def above_least(self, theta: Array) -> float:
        """L(Θ) − min L, as a sum of squares, which keeps its digits as it nears 0."""
        xp, total = self.device.xp, 0.0
        for block in self.blocks:
            diagonal = self.diagonal[block]
            gradient = diagonal * theta[block] - self.pull[block]
            total += float(xp.vdot(gradient / xp.maximum(diagonal, 1e-300), gradient))
        return total
