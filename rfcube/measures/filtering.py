"""What ridge and descent share: both learn each direction of X to a degree set by its curvature.

They take the fast route of `Moments`, and the stable one of `spectra` where that is not trusted.
"""

import functools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rfcube.measures.fibre import Fibre, Nest
from rfcube.measures.least_squares import least_regrets
from rfcube.measures.models import Fits, Linear, Model
from rfcube.measures.one_hot import Columns, Shrunk
from rfcube.measures.regret_cost import curve_cost
from rfcube.measures.scores import scoring_cost
from rfcube.measures.shape import Cost, Shape
from rfcube.model.device import Array
from rfcube.model.moments import MOST_AMPLIFIED, Directions, Moments
from rfcube.model.predictor import Fit
from rfcube.model.spectral import Learning, Spectrum, spectra

_WIDEST = 2  # times S. Beyond, N × N matrices cost more than the stable route's, of S × N


def fast_widths(widths: np.ndarray, seen: float) -> int:
    """How many of these ascending widths take the fast route."""
    return int((widths <= _WIDEST * seen).sum())


def _need_factors(scores: tuple[str, ...]) -> bool:
    return not (scores and {*scores} <= {"regret", "test_loss"})


def moments_of(fibre: Fibre, nest: Nest, width: int) -> Moments:
    tested = "test_loss" in fibre.scores and not _need_factors(fibre.scores)
    joint = fibre.pairs(test=True) if tested else None
    return Moments(fibre.contexts, nest.omega, width, fibre.device, fibre.rows, joint)


@dataclass(frozen=True, eq=False)
class _Filtered(Model):
    """Θ = Z diag(f) Zᵀ XᵀY for each filter f. ΩZ and YᵀXZ are made only if a score needs them."""

    fibre: Fibre
    moments: Moments
    directions: Directions
    filters: np.ndarray
    regrets: Any  # None if they were not asked for
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @functools.cached_property
    def _linear(self) -> Linear:
        features, outputs = self.moments.factors(self.directions)
        return Linear(self.fibre, features, outputs, self.filters)

    def regret(self) -> np.ndarray:
        return self.regrets

    def test_loss(self) -> np.ndarray:
        return self._linear.test_loss()

    def word_scores(self, contexts: Array) -> Iterator[Array]:
        with self._lock:  # several threads score at once
            return self._linear.word_scores(contexts)

    def fits(self) -> Iterator[Fit]:
        device, (omega, pulls) = self.fibre.device, self.moments.unturned
        panels = [*map(device.to_host, self.directions.panels)]
        Z = np.hstack([np.pad(x, [(0, omega.shape[1] - len(x)), (0, 0)]) for x in panels])
        for own in self.filters:
            theta = pulls @ device.xp.asarray((Z * own) @ Z.T)
            yield Fit(self.fibre.by_context(omega), device.to_host(theta).T)


def trusted_fits(
    fibre: Fibre, moments: Moments, directions: Directions, filters: np.ndarray
) -> tuple[np.ndarray, Any]:
    """Which filters keep their digits on the fast route, and their models or scores."""
    need_factors = _need_factors(fibre.scores)
    wanted = {*fibre.scores} & {"regret"} if need_factors else fibre.scores
    found, trusted = moments.losses(directions, filters, wanted)
    found = {score: values[trusted] for score, values in found.items()}
    if need_factors and trusted.any():
        return trusted, _Filtered(fibre, moments, directions, filters[trusted], found.get("regret"))
    return trusted, found


class Filtering(NamedTuple):
    """A fit at each label of an axis. `learn(N, labels, curvatures)` says what each one learns."""

    fibre: Fibre
    axis: str
    labels: np.ndarray
    learn: Callable[[int, np.ndarray, np.ndarray], Learning]
    centred: bool = False

    def one_hot(self, nest: Nest, columns: Columns) -> Fits:
        for N, least in zip(nest.widths, least_regrets(self.fibre, nest), strict=True):
            learning = self.learn(N, self.labels, columns.curvatures[:N])
            yield {"N": N, self.axis: self.labels}, Shrunk(columns, learning, least)

    def fast(self, nest: Nest, pending: np.ndarray) -> Fits:
        """An eigendecomposition for each width. It clears the cells of `pending` that it fits."""
        if not (count := fast_widths(nest.columns, len(self.fibre.contexts))):
            return
        moments = moments_of(self.fibre, nest, int(nest.columns[count - 1]))
        for N, columns, own in zip(nest.widths[:count], nest.columns, pending, strict=False):
            directions: Any = moments.principal(columns, self.centred)
            filters = self.learn(N, self.labels, directions.curvatures).filters
            trusted, fitted = trusted_fits(self.fibre, moments, directions, filters)
            if not trusted.all():  # then the stable route is needed here, and serves all labels
                return
            own[:] = False
            yield {"N": N, self.axis: self.labels}, fitted
            del directions, fitted

    def stable(self, nest: Nest, pending: np.ndarray) -> Fits:
        """A singular value decomposition for each width that has cells in `pending`."""
        fibre, at = self.fibre, np.flatnonzero(pending.any(axis=1))
        if not len(at):
            return
        nest = Nest(nest.widths[at], nest.omega, nest.columns[at])
        least = least_regrets(fibre, nest)
        found = spectra(fibre.contexts, nest.omega, nest.columns, fibre.device, self.centred)
        for N, own, regret in zip(nest.widths, pending[at], least, strict=True):
            labels = self.labels[own]
            yield {"N": N, self.axis: labels}, self._fitted(nest, N, labels, next(found), regret)

    def _fitted(
        self, nest: Nest, N: int, labels: np.ndarray, spectrum: Spectrum, least: float
    ) -> Any:
        fibre, device, (s, directions, outputs) = self.fibre, self.fibre.device, spectrum
        filters, left = self.learn(N, labels, s**2)
        regret = least + left**2 @ device.to_host(device.column_squares(outputs))
        if fibre.scores == ("regret",):
            return {"regret": regret}
        features = nest.omega.matrix(fibre.rows, len(directions), device)
        with device.threaded_blas():
            features = features @ directions
        return Linear(fibre, features, outputs, s * filters, None if np.isnan(least) else regret)


def likely_trusted(shape: Shape, ridges: np.ndarray) -> np.ndarray:
    """Which widths and ridges the fast route is expected to serve, from a rough fixed point ν."""
    N, seen, ridges = shape.widths[:, None], shape.expected_seen, ridges * shape.contexts
    tails = np.array([[shape.tail(int(x)) if x < seen else 0.0] for x in shape.widths]) + 1e-30
    rarest = shape.tail(int(seen / 2)) / seen
    nu = np.maximum((tails + ridges) / N, np.sqrt(ridges * np.minimum(rarest, ridges) / N))
    amplified = 1 / nu
    if {"regret", "test_loss"} & {*shape.scores}:
        amplified /= np.minimum(1, tails + N * nu * np.minimum(1, nu / max(rarest, 1e-30)))
    if "test_loss" in shape.scores and shape.contexts > seen + 1:
        amplified *= np.where(seen < N, np.maximum(1, rarest / nu), 1)
    return (amplified < 5 * MOST_AMPLIFIED) & (_WIDEST * seen >= N)


def eigen_flops(shape: Shape, widths: np.ndarray, labels: int) -> float:
    """Of `Filtering.fast`, after the moments."""
    cubic = 13 if "test_loss" in shape.scores else 8
    return ((cubic * widths + 3000 + 4 * labels) * widths**2.0).sum()


def filtering_cost(shape: Shape, trusted: np.ndarray, flops: float, columns: np.ndarray) -> Cost:
    """Given the cells of the fast route, its flops, and the columns of each of its `Directions`.

    The memory is the most of either route, since any cell may turn out to need the stable one.
    """
    seen, words, rows, pairs = shape.expected_seen, shape.words, shape.contexts, shape.pairs
    width = float(shape.widths[: fast_widths(shape.widths, shape.seen)].max(initial=0))
    flops += width * ((seen + words) * width + 600 * rows + 40 * pairs)
    floats = (rows + 2 * shape.seen + 2 * words + 9 * width) * width
    if _need_factors(shape.scores):
        # A label's nested widths share their columns, and an eigenbasis serves every label.
        multiplied = trusted.shape[1] * np.unique(columns).sum()
        scoring = scoring_cost(shape, np.append(columns, width), trusted.sum(), multiplied)
        flops += (rows + words) * (columns**2.0).sum() + scoring.flops
        floats += scoring.floats
    elif "test_loss" in shape.scores:
        flops += width * ((rows + 2 * words) * width + 300 * rows + 40 * pairs)
        floats += rows * width
    stable = _stable_cost(shape, (~trusted).sum(axis=1))
    return Cost(flops + stable.flops, max(floats, stable.floats))


def _stable_cost(shape: Shape, labels: np.ndarray) -> Cost:
    """For this many labels at each width."""
    seen, words, widths = shape.seen, shape.words, shape.widths[labels > 0]
    width, ranks, rank = widths.max(initial=0), np.minimum(widths, seen), min(shape.width, seen)
    flops = (6 * seen * width + 40 * shape.pairs) * min(width, seen) + 900 * seen * width
    flops += ((8 * widths + 10 * ranks + 5000 + 2 * words) * ranks**2.0).sum()
    cost = Cost(flops, (2 * words + 6 * rank) * rank + 4 * rank * shape.width)
    if shape.scores != ("regret",):
        counted = labels[labels > 0]
        scoring = scoring_cost(shape, np.append(ranks, 0), counted.sum(), counted @ ranks)
        held = scoring_cost(shape, np.array([rank]), labels.max(), 0).floats
        flops = scoring.flops + shape.contexts * (widths * (2 * ranks + 500)).sum()
        cost = cost.plus((flops, held + shape.contexts * (shape.width + rank)))
    factorising = (5 * seen + words + rank) * shape.width
    return Cost(cost.flops, max(cost.floats, factorising, curve_cost(shape).floats))
