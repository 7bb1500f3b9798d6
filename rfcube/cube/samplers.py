"""Samplers: all that a worker needs to draw the samples of one dataset at one d."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rfcube.counts import Contexts
from rfcube.cube.schema import Point
from rfcube.data import synthetic
from rfcube.data.drawing import stream, subsample
from rfcube.errors import RfcubeError
from rfcube.laws.ranks import zipf_terms


class SampleSize(NamedTuple):
    """What a sample is expected to be like, before it is drawn."""

    seen: float
    distinct_pairs: float
    draws: float
    steepness: float  # the α of its context counts; 0 where they cannot be steep


@dataclass(frozen=True)
class SyntheticSampler:
    rows: synthetic.Rows
    embedding: str

    def draw(self, point: Point, seed: int) -> sparse.csr_array:
        return synthetic.draw(self.rows, point.d, point.n, point.alpha, seed)

    def collision(self, point: Point, contexts: Contexts) -> float:
        return self.rows.true_collision(point.d, point.alpha)

    def size(self, point: Point) -> SampleSize:
        p, weights = zipf_terms(point.d, point.alpha)
        draws = self.rows.expected_draws(point.d, point.n, point.alpha)
        return SampleSize(float(-np.expm1(-point.n * p) @ weights), draws, draws, point.alpha)


@dataclass(frozen=True, eq=False)
class CorpusSampler:
    counts: sparse.csr_array
    rare: str
    embedding: str

    @property
    def pairs(self) -> int:
        return int(self.counts.data.sum())

    def draw(self, point: Point, seed: int) -> sparse.csr_array:
        if point.n == self.pairs:
            return self.counts
        return subsample(stream("corpus", self.rare, point.d, point.n, seed), self.counts, point.n)

    def collision(self, point: Point, contexts: Contexts) -> float:
        return contexts.collision

    def size(self, point: Point) -> SampleSize:
        if point.n > self.pairs:
            within = " of words within d" if self.rare == "drop" else ""
            raise RfcubeError(f"n is above the corpus's {self.pairs:,} pairs{within}")
        share = point.n / self.pairs
        seen = (1 - (1 - share) ** self.counts.sum(axis=1)).sum()
        distinct = np.minimum(share * self.counts.data, 1).sum()
        return SampleSize(float(seen), float(distinct), self.counts.nnz * (share < 1), 0)


Sampler = SyntheticSampler | CorpusSampler
