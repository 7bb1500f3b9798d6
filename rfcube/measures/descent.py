"""t steps of gradient descent from Θ = 0, with step 1/s₁², in closed form."""

import functools

import numpy as np

from rfcube.laws import descent_laws
from rfcube.measures.contract import Extra, Grid
from rfcube.measures.fibre import Fibre
from rfcube.measures.filtering import (
    Filtering,
    eigen_flops,
    fast_widths,
    filtering_cost,
    likely_trusted,
)
from rfcube.measures.fitters import fitter
from rfcube.measures.formulas import Law
from rfcube.measures.laws_of_fits import ASSUMED, levels_of, losses_cost
from rfcube.measures.models import Fits
from rfcube.measures.one_hot import Columns, one_hot_cost
from rfcube.measures.scores import SCORES
from rfcube.measures.shape import Cost, Shape
from rfcube.model.spectral import Learning, by_descent, largest_curvatures
from rfcube.schema import Variable

_TESTED = "descent is tested"  # then one evaluation of the laws serves both scores


def _curvatures(fibre: Fibre) -> dict[int, float]:
    """s₁² at each width where it is known."""
    return fibre.shared("curvatures", dict)


def _descend(fibre: Fibre, widths: np.ndarray, steps: np.ndarray) -> Fits:
    def learn(N: int, steps: np.ndarray, curvatures: np.ndarray) -> Learning:
        _curvatures(fibre)[N] = curvatures.max(initial=0)
        return by_descent(steps, curvatures)

    fibre.shared(_TESTED, lambda: "test_loss" in fibre.scores)
    filtering = Filtering(fibre, "steps", steps, learn)
    for nest in fibre.nests(widths):
        if columns := Columns.of(fibre, nest):
            yield from filtering.one_hot(nest, columns)
            continue
        pending = np.ones((len(nest.widths), len(steps)), bool)
        yield from filtering.fast(nest, pending)
        yield from filtering.stable(nest, pending)


def _cost(shape: Shape) -> Cost:
    """t steps are like a ridge of s₁²/t."""
    if shape.one_hot:
        return one_hot_cost(shape)
    steps, largest = shape.labels["steps"], (1 - shape.tail(1)) * shape.width / shape.contexts
    trusted = likely_trusted(shape, largest / (1.0 + steps[-1:]))[:, 0]
    tried = shape.widths[: min(trusted.sum() + 1, fast_widths(shape.widths, shape.seen))]
    cells = np.outer(trusted, np.ones(len(steps), bool))
    return filtering_cost(shape, cells, eigen_flops(shape, tried, len(steps)), tried)


def _unconstrained(fibre: Fibre, values: np.ndarray, grid: Grid) -> dict[str, np.ndarray]:
    totals, energy = fibre.contexts.totals, fibre.contexts.energy
    left = [by_descent(t, totals).left[0] ** 2 @ energy for t in grid["steps"]]
    return {"descent_regret_unconstrained": np.broadcast_to(left, values.shape)}


def _law(score: str, fibre: Fibre, widths: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """At the fits' own rates, which are found again if the fits are not made with it."""
    known = _curvatures(fibre)
    if len(missing := np.setdiff1d(widths, list(known)).astype(int)):
        for nest in fibre.nests(missing):
            if columns := Columns.of(fibre, nest):
                found = np.maximum.accumulate(columns.curvatures)[nest.columns - 1]
            else:
                found = largest_curvatures(fibre.contexts, nest.omega, nest.columns, fibre.device)
            known.update(zip(nest.widths.tolist(), found, strict=True))
    rates = [1 / max(known[N], 1e-30) for N in widths.tolist()]
    test = SCORES[score].is_test or fibre.shared(_TESTED, bool)
    levels, key = levels_of(fibre, test), ("descent laws", test, widths.tobytes(), steps.tobytes())
    both = fibre.shared(key, lambda: descent_laws(levels, widths, steps, rates=rates))
    return getattr(both, score)


def _law_cost(shape: Shape) -> Cost:
    (flops, floats), entries = (
        losses_cost(shape),
        shape.seen * (1 if shape.one_hot else shape.width),
    )
    return Cost(
        flops + 2e6 * shape.labels["steps"].size * len(shape.widths) + 600 * entries,
        floats + 2 * entries,
    )


_LINE = Variable("unconstrained regret after gradient descent", "detail", legend="unconstrained")
DESCENT = fitter(
    _descend,
    name="descent",
    title="after gradient descent",
    cost=_cost,
    laws={
        score: Law(functools.partial(_law, score), "", (*ASSUMED, "no_intercept"), _law_cost)
        for score in ("regret", "test_loss")
    },
    variables={
        "regret": Variable("regret after gradient descent", beside="descent_regret_unconstrained")
    },
    extras={"regret": Extra({"descent_regret_unconstrained": _LINE}, _unconstrained)},
)
