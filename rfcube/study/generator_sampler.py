"""Samples that a user's generator draws whole."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rfcube.counts import as_counts
from rfcube.data.drawing import stream
from rfcube.errors import RfcubeError
from rfcube.laws import Population
from rfcube.measures.fibre import Fibre, PopulationLaws
from rfcube.schema import Point
from rfcube.study.samplers import Sampler, SampleSize, laws_of_population, tail_of
from rfcube.usercode.function import name_of


@functools.lru_cache(maxsize=1)
def _generated(generator: Callable[..., Any], point: Point, seed: int) -> tuple[Any, Any]:
    """Its counts and its truth, if it gives one, both checked."""
    _, d, n, alpha = point
    made = generator(d, n, alpha, stream("generated", d, n, alpha, seed))
    given, truth = made if isinstance(made, tuple) and len(made) == 2 else (made, None)

    def require(holds: Any, what: str) -> None:
        if not holds:
            raise RfcubeError(f"the generator '{name_of(generator)}' must give {what}")

    require(np.shape(given) == (d, d), f"counts of shape (d, d) = {d, d}, or (counts, truth)")
    counts = as_counts(given)
    require(not (counts.data % 1).any(), "counts that are whole numbers")
    total = counts.data.sum()  # a Poisson number of pairs is near enough
    require(abs(total - n) <= 6 * math.sqrt(n), f"n = {n:,} pairs, not {total:,.0f}")
    if truth is not None:
        require(np.shape(truth) == (d, d), f"a truth of shape (d, d) = {d, d}")
        truth = as_counts(truth)
        joint = "a truth that sums to 1: each row times the probability of its context"
        require(abs(truth.data.sum() - 1) < 1e-5, joint)
        require(counts.multiply(truth).nnz == counts.nnz, "only pairs that its truth allows")
        truth = truth / truth.data.sum()
    return counts, truth


@dataclass(frozen=True)
class GeneratedSampler(Sampler):
    """A user's function draws the counts, and may say what it drew them from."""

    generator: Callable[..., Any]

    def draw(self, point: Point, seed: int) -> sparse.csr_array:
        return _generated(self.generator, point, seed)[0]

    def truth(self, point: Point, seed: int) -> sparse.csr_array:
        if (truth := _generated(self.generator, point, seed)[1]) is None:
            raise RfcubeError(
                f"this needs the truth, so '{name_of(self.generator)}' must return (counts, truth)"
            )
        return truth

    def _population(self, fibre: Fibre) -> tuple[np.ndarray, np.ndarray] | None:
        if (truth := _generated(self.generator, fibre.point, fibre.seed)[1]) is None:
            return None
        p = truth.sum(axis=1)
        return p, (truth.power(2).sum(axis=1) / np.maximum(p**2, 1e-300)).clip(max=1)

    def collision(self, fibre: Fibre) -> float:
        known = self._population(fibre)
        return float(known[0] @ known[1]) if known else fibre.contexts.collision

    def population_laws(self, fibre: Fibre, widths: np.ndarray) -> PopulationLaws:
        if known := self._population(fibre):
            return laws_of_population(Population(*known), fibre.n, widths)
        return PopulationLaws(*np.full((2, len(widths)), np.nan))

    def rarest_share(self, fibre: Fibre) -> float:
        known = self._population(fibre)
        return float(known[0][known[0] > 0].min()) if known else np.nan

    def check(self, point: Point, with_truth: bool) -> None:
        """Only a draw could tell."""

    def size(self, point: Point) -> SampleSize:
        counts, truth = _generated(self.generator, point, 0)
        totals, entries = counts.sum(axis=1), (counts if truth is None else truth).nnz
        seen = int(np.count_nonzero(totals))
        return SampleSize(seen, counts.nnz, entries, tail_of(totals), point.d, entries)

    def fewest_words(self, d: int) -> int:
        return 1
