"""Ridge regression: Θ minimises the loss plus λ‖Θ‖². An intercept is not penalised."""

import numpy as np

from rfcube.measures.fibre import Fibre, Nest
from rfcube.measures.filtering import (
    Filtering,
    eigen_flops,
    fast_widths,
    filtering_cost,
    likely_trusted,
    moments_of,
    trusted_fits,
)
from rfcube.measures.fitters import fitter
from rfcube.measures.laws_of_fits import RIDGE_LAWS
from rfcube.measures.least_squares import solutions, solutions_cost
from rfcube.measures.models import Fits, first_columns
from rfcube.measures.one_hot import Columns, one_hot_cost
from rfcube.measures.shape import Cost, Shape
from rfcube.model.spectral import Learning

_RIDGES_TO_A_WIDTH = 6  # Cholesky factors that cost as much as one eigendecomposition


def _is_by_width(columns: np.ndarray, ridges: int) -> bool:
    """Whether an eigendecomposition for each width costs less than a factor for each ridge."""
    return _RIDGES_TO_A_WIDTH * (columns**3.0).sum() < ridges * columns.max(initial=0) ** 3.0


def _by_ridge(fibre: Fibre, nest: Nest, ridges: np.ndarray, pending: np.ndarray) -> Fits:
    """The Cholesky factor at one λ holds those of all narrower widths."""
    seen = len(fibre.contexts)
    if not len(fast := nest.columns[: fast_widths(nest.columns, seen)]):
        return
    moments = moments_of(fibre, nest, int(fast[-1]))
    for ridge, own in zip(ridges, pending.T, strict=True):
        width = (fast if ridge else fast[fast <= seen]).max(initial=0)
        directions = moments.conjugate(ridge * (np.arange(width) >= fibre.intercept))
        if len(reached := fast[fast <= directions.width]):
            filters = first_columns(reached, directions.width)
            trusted, fitted = trusted_fits(fibre, moments, directions, filters)
            if len(at := np.flatnonzero(trusted)):
                own[at] = False
                yield {"N": nest.widths[at], "ridge": ridge}, fitted
            del fitted


def _penalised(fibre: Fibre, widths: np.ndarray, ridge: np.ndarray) -> Fits:
    def learn(N: int, ridges: np.ndarray, curvatures: np.ndarray) -> Learning:
        penalties = np.outer(ridges, np.arange(len(curvatures)) >= fibre.intercept)
        filters = 1 / np.maximum(curvatures + penalties, 1e-290)
        return Learning(filters, penalties * filters)

    positive = slice(int(ridge[0] == 0), None)
    filtering = Filtering(fibre, "ridge", ridge[positive], learn, fibre.intercept)
    for nest in fibre.nests(widths):
        if columns := Columns.of(fibre, nest):
            yield from filtering._replace(labels=ridge).one_hot(nest, columns)
            continue
        pending = np.ones((len(nest.widths), len(ridge)), bool)
        if _is_by_width(nest.columns[: fast_widths(nest.columns, len(fibre.contexts))], len(ridge)):
            yield from filtering.fast(nest, pending[:, positive])
        else:
            yield from _by_ridge(fibre, nest, ridge, pending)
        yield from filtering.stable(nest, pending[:, positive])
        if ridge[0] == 0 and pending[:, 0].any():
            for where, fitted in solutions(fibre, nest.widths[pending[:, 0]]):
                yield {**where, "ridge": 0.0}, fitted
                del fitted


def _cost(shape: Shape) -> Cost:
    if shape.one_hot:
        return one_hot_cost(shape)
    ridges, widths = shape.labels["ridge"], shape.widths
    fast, trusted = widths[: fast_widths(widths, shape.seen)], likely_trusted(shape, ridges)
    trusted[widths >= shape.expected_seen, 0] &= ridges[0] > 0
    if _is_by_width(fast, len(ridges)):
        trusted[:, 0] &= ridges[0] > 0
        columns, flops = fast, eigen_flops(shape, fast, len(ridges))
    else:
        columns = np.full(len(ridges), fast.max(initial=0))
        cubic = 1 + 1.5 * ("regret" in shape.scores) + 2.2 * ("test_loss" in shape.scores)
        flops = ((cubic * columns + 1500 + 4 * len(fast)) * columns**2.0).sum()
    unpenalised = ~trusted[:, 0] & (ridges[0] == 0)
    trusted[unpenalised, 0] = True
    cost = filtering_cost(shape, trusted, flops, columns)
    if ridges[0] > 0:
        return cost
    flops = (
        solutions_cost(shape._replace(widths=widths[unpenalised])).flops if unpenalised.any() else 0
    )
    return Cost(cost.flops + flops, max(cost.floats, solutions_cost(shape).floats))


RIDGE = fitter(_penalised, name="ridge", title="with a ridge", cost=_cost, laws=RIDGE_LAWS)
