"""The protocol that every kind of data meets, and what a worker needs to make fibres."""

import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rfcube.counts import Contexts
from rfcube.data.earlier_numpy import EarlierSeed
from rfcube.errors import RfcubeError
from rfcube.laws import Population, averaged_law, zipf_law
from rfcube.laws.ranks import zipf_terms
from rfcube.measures.contract import Measure
from rfcube.measures.embedders import Embedder
from rfcube.measures.fibre import Fibre, PopulationLaws
from rfcube.model.device import Device
from rfcube.model.embeddings import RandomEmbedding
from rfcube.model.streams import DISTRIBUTIONS
from rfcube.schema import Point
from rfcube.study.sweeps import ALL, Sweep


class SampleSize(NamedTuple):
    """What a sample is expected to be like, before it is drawn."""

    seen: float
    distinct_pairs: float
    draws: float
    tail: Callable[[int], float]  # the weight of the contexts after the k most frequent
    rows: int  # of its count matrix or its truth: the possible contexts
    true_pairs: float  # entries of its truth


def tail_of(weights: np.ndarray) -> Callable[[int], float]:
    return np.append(np.sort(weights).cumsum()[::-1], 0.0).item


@functools.lru_cache(maxsize=4)  # seeds come one after another
def _zipf_terms_of_laws(point: Point, widths: tuple[int, ...]) -> np.ndarray:
    """The two laws at A = 1 and at A = 0, between which they are linear."""
    arguments = point.d, point.n, np.array(widths), point.alpha, np.array([[1], [0]])
    return np.stack([zipf_law(*arguments), averaged_law(*arguments)], axis=1)


def laws_of_population(population: Population, n: int, widths: np.ndarray) -> PopulationLaws:
    return PopulationLaws(population.zipf_law(n, widths), population.averaged_law(n, widths))


class Sampler(ABC):
    """Draws the samples of one dataset at one d. It travels to the workers."""

    pairs = ALL  # what n = "all" stands for
    nbytes = 0  # of the data that it carries

    @abstractmethod
    def draw(self, point: Point, seed: int) -> sparse.csr_array: ...

    @abstractmethod
    def truth(self, point: Point, seed: int) -> sparse.csr_array: ...

    @abstractmethod
    def size(self, point: Point) -> SampleSize: ...

    @abstractmethod
    def check(self, point: Point, with_truth: bool) -> None:
        """Refuse a point that cannot be drawn."""

    def rows(self, d: int) -> int:
        """The possible contexts."""
        return d

    def contexts(self, point: Point, seed: int) -> Contexts:
        return Contexts.of(self.draw(point, seed))

    def collision(self, fibre: Fibre) -> float:
        return fibre.contexts.collision

    def population_laws(self, fibre: Fibre, widths: np.ndarray) -> PopulationLaws:
        """By default those of Zipf's law, with a constant A."""
        bias, variance = _zipf_terms_of_laws(fibre.point, tuple(widths.tolist()))
        A = self.collision(fibre)
        return PopulationLaws(*(A * bias + (1 - A) * variance))

    def rarest_share(self, fibre: Fibre) -> float:
        return float(zipf_terms(fibre.d, fibre.alpha)[0].min())

    def merged_share(self, fibre: Fibre) -> float:
        return 0.0


class Data(ABC):
    """A dataset's data, ready to be drawn from."""

    alpha: float | None = None  # its own label, if the sweep does not give them
    words = ALL  # what d = "all" stands for

    @abstractmethod
    def sampler(self, d: int) -> Sampler: ...

    @abstractmethod
    def record(self, home: Path) -> dict[str, Any]:
        """Its entry in a cube's attributes: `settings`, and any `source`, `content` or `breaks`."""

    @abstractmethod
    def smaller(self, point: Point, contexts: int) -> tuple[Sampler, Point]:
        """The same data with about this many contexts, or the fewest that it allows."""

    def token_ids(self, d: int) -> np.ndarray | None:
        """The tokeniser's id for each rank, if its words have ids."""
        return None


class DataRecipe(ABC):
    """A dataset's data as a study describes it. Nothing has been read yet."""

    is_bigram = True
    tokenizer: str | None = None

    @abstractmethod
    def check(self, label: str, sweep: Sweep) -> None:
        """Refuse a sweep that this data cannot serve."""

    @abstractmethod
    def ready(self, max_d: int | None, workers: int | None = None, test: bool = False) -> Data:
        """For sizes up to `max_d`, and with its truth if `test`."""


def needs_truth(measures: Any) -> list[Measure]:
    return [x for measure in measures for x in (measure, *measure.laws) if x.needs != "sample"]


def fingerprint(counts: sparse.csr_array, embedding: str, seed: int) -> np.uint64:
    """A hash of a sample and of a corner of a random Ω, to tell if either stream has changed."""
    digest = hashlib.sha256()
    if embedding in DISTRIBUTIONS:
        omega = RandomEmbedding(counts.shape[0], seed, embedding)
        digest.update(omega.block(np.arange(4), np.arange(4), Device(1)).astype("<f4").tobytes())
    for array in (counts.indptr, counts.indices, counts.data):
        digest.update(array.astype("<i8").tobytes())
    return np.uint64(int.from_bytes(digest.digest()[:8], "little") | 1)


def redraw(
    sampler: Sampler, embedding: str, point: Point, seed: int, stored: int
) -> tuple[Contexts, np.uint64, int]:
    """A fibre's sample, its fingerprint, which must be any `stored` one, and the seed for it."""
    for tried in (seed, EarlierSeed(seed)):
        contexts = sampler.contexts(point, tried)
        if (found := fingerprint(contexts.counts, embedding, seed)) == stored or not stored:
            return contexts, found, tried
    raise RfcubeError(
        "this fibre's sample or embedding does not come back as it was stored. Either NumPy's "
        "random streams differ, or a function of the recipe does not depend on its arguments "
        "alone; use the versions that `rfcube info` lists, or a new store"
    )


@dataclass(frozen=True, eq=False)
class FibreMaker:
    """All that a worker needs to make the fibres of one dataset at one d."""

    sampler: Sampler
    embedding: str  # as the cube records it
    embedder: Embedder
    intercept: bool

    @property
    def nbytes(self) -> int:
        return self.sampler.nbytes + self.embedder.nbytes

    def fibre(
        self, point: Point, seed: int, device: Device, stored: int = 0
    ) -> tuple[Fibre, np.uint64]:
        """With its fingerprint."""
        contexts, found, seed = redraw(self.sampler, self.embedding, point, seed, stored)
        made = Fibre(point, seed, contexts, self.sampler, self.embedder, self.intercept, device)
        return made, found
