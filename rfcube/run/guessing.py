"""Guesses at the cost of a user's measure or embedding, from timing small cases."""

import math
import time
import tracemalloc
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from rfcube.measures.contract import Grid, Measure, evaluate
from rfcube.measures.embedders import Embedder
from rfcube.measures.shape import Shape
from rfcube.model.blas import serial_blas
from rfcube.model.device import Device
from rfcube.model.embeddings import Embedding, GivenEmbedding
from rfcube.schema import Point
from rfcube.study.recipes import ReadyRecipe

_SIZES = [(128 * 3**step, 16 * 3**step) for step in range(4)]  # contexts and width


def _measured(function: Callable[..., Any], *args: Any) -> tuple[Any, float, float]:
    """A call's result, its seconds on one core, and the most float64 values that it held."""
    tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        before, start = tracemalloc.get_traced_memory()[0], time.process_time()
        with serial_blas:
            result = function(*args)
        seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    finally:
        if not tracing:
            tracemalloc.stop()
    return result, max(seconds, 1e-5), max(peak - before, 8) / 8


class Making(NamedTuple):
    """An Ω of an embedder's kind, and the cost of making the real one."""

    omega: Embedding
    is_one_hot: bool
    seconds: float
    floats: float

    @classmethod
    def of(cls, omega: Embedding, rows: int, N: int, seconds: float = 0, floats: float = 0) -> Self:
        """Its first `rows` rows tell whether it is one-hot."""
        return cls(omega, omega.buckets(np.arange(rows), N) is not None, seconds, floats)


def usual_making(embedder: Embedder, rows: int, N: int) -> Making:
    """That of dense normal numbers and one copy of them."""
    return Making(GivenEmbedding([[1]], 1, 1), False, 1.5e-8 * rows * N, 2.0 * rows * N)


def tried_making(embedder: Embedder, rows: int, N: int) -> Making:
    """From two cases of this width and few rows. Each further row is taken to cost the same."""
    few = min(rows, max(8, min(1024, 2**18 // N)))
    try:
        less = _measured(embedder.at, few - few // 2, N, 0)[2]
        omega, seconds, floats = _measured(embedder.at, few, N, 0)
        a_row = max(floats - less, 0) / max(few // 2, 1)
        return Making.of(omega, few, N, seconds * rows / few, floats + a_row * (rows - few))
    except Exception, SystemExit:  # it may serve only real sizes; if not, the run says so
        return usual_making(embedder, rows, N)


class _Trial(NamedTuple):
    work: float  # d² N, as for dense arrays
    seconds: float
    floats: float


class Guess:
    """Time and memory are each taken to go on growing as the power of d² N that they grew as."""

    def __init__(
        self, recipe: ReadyRecipe, point: Point, seed: int, grids: Mapping[Measure, Grid]
    ) -> None:
        self.problem = ""
        try:
            self._trial(recipe, point, seed, grids, *_SIZES[0])  # it pays for imports and caches
            self._trials = []
            for size in _SIZES:  # until the work shows above the overhead
                self._trials.append(last := self._trial(recipe, point, seed, grids, *size))
                is_enough = last.seconds > 0.02 or last.floats > 1e6 or size[0] >= point.d
                if len(self._trials) > 1 and is_enough:
                    break
        except (Exception, SystemExit) as error:  # the run reports it, if real sizes fail too
            self.problem, self._trials = type(error).__name__, [_Trial(1, 0.01, 0)] * 2

    @staticmethod
    def _trial(
        recipe: ReadyRecipe,
        point: Point,
        seed: int,
        grids: Mapping[Measure, Grid],
        contexts: int,
        width: int,
    ) -> _Trial:
        maker, small = recipe.smaller(point, contexts)
        fibre, _ = maker.fibre(small, seed, Device(1))
        N = np.minimum(next(iter(grids.values()))["N"][-1:], min(width, small.d))
        first = {x: {dim: at[:1] for dim, at in own.items()} | {"N": N} for x, own in grids.items()}
        return _Trial(small.d**2.0 * N[0], *_measured(evaluate, fibre, first)[1:])

    def _grown(self, field: str, work: np.ndarray, steepest: float) -> np.ndarray:
        small, large = self._trials[-2:]
        value, power = getattr(large, field), 0.0
        if large.work > small.work:
            power = math.log(value / getattr(small, field), large.work / small.work)
        return value * (work / large.work) ** min(max(power, 0), steepest)

    def seconds_and_floats(self, shape: Shape) -> tuple[float, float]:
        work, cells = shape.words**2.0 * shape.widths, math.prod(map(len, shape.labels.values()))
        return cells * self._grown("seconds", work, 1).sum(), self._grown("floats", work, 2 / 3)[-1]
