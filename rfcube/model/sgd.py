"""SGD from Θ = 0, at a cost for each pair that does not grow with d.

A step is linear: Θ ← (I − ηH)Θ + η Σ ω_x e_yᵀ, with η = rate / batch and H = Σ ω_x ω_xᵀ over the
batch. So a stretch of steps multiplies Θ by one N × N matrix, and each pair adds its ηω_x, times
the factors of the later steps, to one next word. Going through the steps backwards finds both.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rfcube.data.drawing import stream
from rfcube.model.device import Array, Device
from rfcube.model.quadratic import Buckets

_GROUP = 48  # pairs of small batches that are multiplied at once
_FORGOTTEN = 1e-60  # earlier steps, scaled by this, change no digit; and denormal numbers are slow


class Drawn(NamedTuple):
    """The pairs of some consecutive steps."""

    entries: np.ndarray  # positions among the sample's distinct pairs
    contexts: np.ndarray
    words: np.ndarray
    steps: np.ndarray  # from 0


class PairStream:
    """An endless draw from a sample, with replacement. Each batch is its next so many pairs."""

    def __init__(self, sample: sparse.csr_array, seed: int) -> None:
        self._sample, self._seed, self._ends = sample, seed, sample.data.cumsum()

    def batches(self, first: int, count: int, batch: int) -> Drawn:
        """Those of `count` steps, after `first` earlier ones."""
        rng = stream("sgd", self._sample.shape[1], self._seed)
        rng.bit_generator.advance(first * batch)
        order = (places := rng.random(count * batch)).argsort()  # a search in order stays in cache
        entries = self._ends[:-1].searchsorted(places[order] * self._ends[-1], "right")
        contexts = self._sample.indptr.searchsorted(entries, "right") - 1
        return Drawn(entries, contexts, self._sample.indices[entries], order // batch)


class Stretch(ABC):
    """What some steps do: Θ becomes `kept` times Θ, plus `added`. It starts with no steps."""

    pairs_at_once: int
    kept: Array
    added: Array

    @abstractmethod
    def prepend(self, drawn: Drawn, steps: int, batch: int, eta: float) -> None:
        """Put these steps before those that it has."""

    @abstractmethod
    def after(self, theta: Array) -> Array:
        """Θ at its end, from Θ at its start."""


class DenseStretch(Stretch):
    """For any Ω, given on the sample's contexts as `features`. Θ has a row for each next word."""

    def __init__(self, features: Array, words: int, device: Device) -> None:
        self._features, self._device, width = features, device, features.shape[1]
        self.kept, self.added = device.xp.eye(width), device.xp.zeros((words, width))
        self.pairs_at_once = min(max(2048, 4 * device.chunk // width), 2**15)

    def prepend(self, drawn: Drawn, steps: int, batch: int, eta: float) -> None:
        xp, rows, together = self._device.xp, len(self._features), max(1, _GROUP // batch)
        keys = drawn.steps * rows + drawn.contexts  # a context's repeats in a batch are one row
        keys, places, repeats = np.unique(keys, return_inverse=True, return_counts=True)
        carried, weights = self._features[xp.asarray(keys % rows)], xp.asarray(eta * repeats)
        own_steps = xp.asarray(keys // rows)
        edges = keys.searchsorted(rows * np.arange(0, steps + together, together)).tolist()
        for group in map(slice, edges[-2::-1], edges[:0:-1], strict=True):
            weighted, product = weights[group, None] * carried[group], carried[group] @ self.kept
            if together > 1:  # the group's own later steps act through a triangular system
                overlaps = carried[group] @ weighted.T
                overlaps *= own_steps[group, None] < own_steps[group]
                product = xp.linalg.inv(overlaps + xp.eye(len(overlaps))) @ product
            self.kept -= weighted.T @ product
            carried[group] = product
        words, slots = np.unique(drawn.words, return_inverse=True)
        spread = sparse.csr_array((np.full(len(slots), eta), (slots, places)))
        self.added[xp.asarray(words)] += self._device.sparse(spread) @ carried

    def after(self, theta: Array) -> Array:
        return theta @ self.kept + self.added


class BucketStretch(Stretch):
    """H is diagonal, so `kept` is a number for each bucket. Θ holds the entries of `buckets`."""

    def __init__(self, buckets: Buckets, width: int, device: Device) -> None:
        self._buckets, self._xp, self.pairs_at_once = buckets, device.xp, device.chunk // 8
        self.kept, self.added = device.xp.ones(width), device.xp.zeros(len(buckets.keys))

    def prepend(self, drawn: Drawn, steps: int, batch: int, eta: float) -> None:
        xp, buckets = self._xp, self._buckets
        values, keys = buckets.values[drawn.contexts], buckets.columns[drawn.contexts] * steps
        keys, places = np.unique(keys + drawn.steps, return_inverse=True)
        columns, factors = xp.asarray(keys // steps), 1 - eta * np.bincount(places, values**2)
        onward, reach = xp.asarray(factors), 1
        while reach < steps:  # each takes in its bucket's later factors, twice as many each time
            onward[:-reach] *= xp.where(columns[:-reach] == columns[reach:], onward[reach:], 1.0)
            reach *= 2
        later = self.kept[columns]
        later[:-1] *= xp.where(columns[:-1] == columns[1:], onward[1:], 1.0)
        firsts = xp.asarray(np.flatnonzero(np.diff(keys // steps, prepend=-1)))
        self.kept[columns[firsts]] *= onward[firsts]
        slots, which = np.unique(buckets.slots[drawn.entries], return_inverse=True)
        terms = xp.asarray(eta * values) * later[xp.asarray(places)]
        self.added[xp.asarray(slots)] += xp.bincount(xp.asarray(which), terms)

    def after(self, theta: Array) -> Array:
        columns = self._xp.asarray(self._buckets.keys // self._buckets.words)
        return theta * self.kept[columns] + self.added


def train(
    new_stretch: Callable[[], Stretch],
    pairs: PairStream,
    rate: float,
    batch: int,
    steps: np.ndarray,
    device: Device,
) -> Iterator[Array]:
    """Θ after each of these ascending numbers of steps. It ends early if Θ overflows."""
    theta = None
    for first, last in itertools.pairwise([0, *steps.tolist()]):
        stretch = new_stretch()
        stride = max(1, stretch.pairs_at_once // batch)
        with device.threaded_blas(), np.errstate(all="ignore"):
            for end in range(last, first, -stride):
                count = min(stride, end - first)
                drawn = pairs.batches(end - count, count, batch)
                stretch.prepend(drawn, count, batch, rate / batch)
                if not np.isfinite(kept := float(device.xp.abs(stretch.kept).max())):
                    return
                if kept < _FORGOTTEN:
                    break
            theta = stretch.added if theta is None else stretch.after(theta)
        yield theta
