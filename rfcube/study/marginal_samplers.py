"""Samples whose contexts follow Zipf's law or a user's marginal, with rows drawn for each."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rfcube.data import synthetic
from rfcube.data.drawing import sample_stream
from rfcube.data.profiled import draw_profiled
from rfcube.data.synthetic import Rows, successor_count, zipf_probabilities
from rfcube.errors import RfcubeError
from rfcube.laws import Population
from rfcube.laws.ranks import zipf_terms
from rfcube.limits import MAX_SAMPLE_DRAWS
from rfcube.measures.contract import real_array
from rfcube.measures.fibre import Fibre, PopulationLaws
from rfcube.schema import Point
from rfcube.study.samplers import Sampler, SampleSize, laws_of_population, tail_of
from rfcube.usercode.function import name_of


@functools.lru_cache(maxsize=2)
def _probabilities(marginal: Callable[..., Any] | None, d: int, alpha: float) -> np.ndarray:
    if marginal is None:
        return zipf_probabilities(d, alpha)
    what = f"the marginal '{name_of(marginal)}'"
    weights = real_array(what, marginal(d, alpha), ["d"], (d,))
    if not (weights.min() >= 0 and 0 < weights.sum() < math.inf):
        raise RfcubeError(f"{what} must give finite weights, none negative and not all 0")
    return weights / weights.sum()


@functools.lru_cache(maxsize=2)
def _profile_at(profile: Callable[..., Any], d: int) -> np.ndarray:
    what, given = f"the collision profile '{name_of(profile)}'", profile(d)
    A = real_array(what, np.full(d, given) if np.isscalar(given) else given, ["d"], (d,))
    if len(outside := np.flatnonzero(~((d * A >= 1 - 1e-12) & (A <= 1 + 1e-12)))):
        raise RfcubeError(
            f"{what} must give values from 1/d to 1, but gives {A[outside[0]]:g} "
            f"for rank {outside[0]:,} of {d:,}"
        )
    return A.clip(1 / d, 1)


def _check_truth(d: int, entries: float) -> None:
    if entries > MAX_SAMPLE_DRAWS:
        raise RfcubeError(
            f"at d = {d:,} the true rows are too large: they have {entries:.1e} entries, above the "
            f"limit of {MAX_SAMPLE_DRAWS:.0e}"
        )


def _zipf_tail(seen: float, power: float, k: int) -> float:
    return ((seen + 0.5) ** power - (k + 0.5) ** power) / power


@dataclass(frozen=True)
class SyntheticSampler(Sampler):
    """Zipf's law, with rows that are all alike. Its sums need no array of length d."""

    kind: Rows
    marginal: Callable[..., Any] | None = None

    def probabilities(self, point: Point) -> np.ndarray:
        return _probabilities(self.marginal, point.d, point.alpha)

    def _terms(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        return zipf_terms(point.d, point.alpha)

    def _tail(self, point: Point, seen: float) -> Callable[[int], float]:
        return functools.partial(_zipf_tail, seen, 1 - point.alpha or 1e-9)

    def draw(self, point: Point, seed: int) -> sparse.csr_array:
        return synthetic.draw(self.kind, self.probabilities(point), point.n, point.alpha, seed)

    def truth(self, point: Point, seed: int) -> sparse.csr_array:
        p = self.probabilities(point)
        return synthetic.true_pairs(self.kind, p, point.n, point.alpha, seed)

    def collision(self, fibre: Fibre) -> float:
        return self.kind.true_collision(fibre.d, fibre.alpha)

    def check(self, point: Point, with_truth: bool) -> None:
        self.kind.expected_draws(point.d, point.n, *self._terms(point))
        _check_truth(point.d, with_truth * point.d * self.kind.successors(point.d))

    def size(self, point: Point) -> SampleSize:
        p, weights = self._terms(point)
        draws = self.kind.expected_draws(point.d, point.n, p, weights)
        seen, entries = float(-np.expm1(-point.n * p) @ weights), self.kind.successors(point.d)
        return SampleSize(seen, draws, draws, self._tail(point, seen), point.d, point.d * entries)

    def fewest_words(self, d: int) -> int:
        return 1 if self.kind.collision is None else self.kind.successors(d)


@dataclass(frozen=True)
class MarginalSampler(SyntheticSampler):
    """The same rows, for contexts that follow a user's marginal."""

    def _terms(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        return self.probabilities(point), np.ones(point.d)

    def _tail(self, point: Point, seen: float) -> Callable[[int], float]:
        return tail_of(self.probabilities(point))

    def _collisions(self, fibre: Fibre) -> Any:
        return self.collision(fibre)

    def population_laws(self, fibre: Fibre, widths: np.ndarray) -> PopulationLaws:
        population = Population(self.probabilities(fibre.point), self._collisions(fibre))
        return laws_of_population(population, fibre.n, widths)

    def rarest_share(self, fibre: Fibre) -> float:
        p = self.probabilities(fibre.point)
        return float(p[p > 0].min())


@dataclass(frozen=True)
class ProfileSampler(MarginalSampler):
    """Each context has its own collision probability."""

    profile: Any = None

    def _pairs(self, point: Point, seed: int) -> tuple[sparse.csr_array, sparse.csr_array]:
        rng = sample_stream("profiled", *point[1:], seed=seed)
        A = _profile_at(self.profile, point.d)
        return draw_profiled(rng, self.probabilities(point), A, point.n)

    def draw(self, point: Point, seed: int) -> sparse.csr_array:
        return self._pairs(point, seed)[0]

    def truth(self, point: Point, seed: int) -> sparse.csr_array:
        return self._pairs(point, seed)[1]

    def _collisions(self, fibre: Fibre) -> np.ndarray:
        return _profile_at(self.profile, fibre.d)

    def collision(self, fibre: Fibre) -> float:
        return float(self.probabilities(fibre.point) @ self._collisions(fibre))

    def check(self, point: Point, with_truth: bool) -> None:
        _check_truth(point.d, self.size(point).true_pairs)

    def size(self, point: Point) -> SampleSize:
        m, p = successor_count(_profile_at(self.profile, point.d)), self.probabilities(point)
        pairs, entries = float(np.minimum(point.n * p, m).sum()), float(m.sum())
        return super().size(point)._replace(distinct_pairs=pairs, draws=entries, true_pairs=entries)
