"""Least squares, taking the solution of least norm where there are many."""

import functools
from typing import Any

import numpy as np

from rfcube.measures import laws_of_fits
from rfcube.measures.contract import Extra, Grid
from rfcube.measures.fibre import Fibre, Nest
from rfcube.measures.fitters import fitter
from rfcube.measures.models import Fits, Linear, first_columns
from rfcube.measures.one_hot import Columns, Shrunk, one_hot_cost
from rfcube.measures.regret_cost import curve_cost, factor_floats
from rfcube.measures.regret_details import REGRET_DETAILS, REGRET_LAW
from rfcube.measures.scores import SCORES, scoring_cost, top_k_accuracy
from rfcube.measures.shape import Cost, Shape
from rfcube.model.cholesky import falling_curve
from rfcube.model.device import Array
from rfcube.model.factored import FactoredFit, factored_fits
from rfcube.model.regret import fitted_width, read_curve, whole_curve
from rfcube.model.spectral import Learning
from rfcube.schema import Variable

# Orthonormal features are good to 1e-8, so a regret above this share of the baseline keeps 1e-6.
_SAFE_SHARE = 0.02


def regrets(fibre: Fibre, nest: Nest) -> np.ndarray:
    """From the fibre's curve, which is fitted only if it does not reach these widths yet."""
    curve = fibre.curve
    if len(curve) <= fitted_width(len(fibre.contexts), nest.omega, nest.columns):
        curve = whole_curve(fibre.contexts, nest.omega, nest.columns, fibre.device)
        fibre.offer_curve(curve)
    return read_curve(curve, nest.columns)


class _Solutions(Linear):
    def __init__(self, fibre: Fibre, nest: Nest, fit: FactoredFit) -> None:
        firsts = first_columns(fit.columns, fit.features.shape[1])
        super().__init__(fibre, fit.features, fit.outputs(fibre.contexts, fibre.device), firsts)
        self._nest = Nest(nest.widths[fit.widths], nest.omega, fit.columns)
        self._is_orthonormal = fit.dual is None

    def regret(self) -> np.ndarray:
        fibre, baseline = self.fibre, self.fibre.contexts.baseline
        if self._is_orthonormal:
            gains = fibre.device.to_host(fibre.device.column_squares(self.outputs))
            if (last := baseline - gains.sum()) > _SAFE_SHARE * baseline:
                fibre.offer_curve(curve := falling_curve(last, gains))
                return curve[self._nest.columns]
        return regrets(fibre, self._nest)


def least_regrets(fibre: Fibre, nest: Nest) -> np.ndarray:
    """For a fitter that adds to them what it leaves unlearned; NaN if no regret is asked of it."""
    return regrets(fibre, nest) if "regret" in fibre.scores else np.full(len(nest.widths), np.nan)


def solutions(fibre: Fibre, widths: np.ndarray) -> Fits:
    for nest in fibre.nests(widths):
        if fibre.scores == ("regret",):  # it needs no Θ
            yield {"N": nest.widths}, {"regret": regrets(fibre, nest)}
        elif columns := Columns.of(fibre, nest):
            filters = 1 / np.maximum(columns.curvatures, 1e-290)[None]
            for N, least in zip(nest.widths, least_regrets(fibre, nest), strict=True):
                yield {"N": N}, Shrunk(columns, Learning(filters[:, :N], np.zeros((1, N))), least)
        else:
            further = fibre.rows[len(fibre.contexts) :]
            for fit in factored_fits(
                fibre.contexts, nest.omega, nest.columns, fibre.device, further
            ):
                yield {"N": nest.widths[fit.widths]}, _Solutions(fibre, nest, fit)


def solutions_cost(shape: Shape) -> Cost:
    """Each width above S has a factorisation of its own."""
    if shape.scores == ("regret",):
        return curve_cost(shape)
    if shape.one_hot:
        return one_hot_cost(shape)
    seen, rows, width = shape.seen, shape.contexts, shape.width
    nested, beyond = min(width, seen), shape.widths[shape.widths > shape.expected_seen]
    flops = (seen + rows) * nested**2 + 14 * seen**2 * beyond.sum()
    flops += 12 * seen * nested**2 * (nested > 0.9 * seen or not shape.full_rank)
    flops += (40 * shape.pairs + 600 * (seen + rows)) * (nested + beyond.sum())
    floats = (rows + 5 * seen + shape.words + width) * width + factor_floats(shape, min(width, 128))
    columns = np.append(nested, beyond)
    return scoring_cost(shape, columns, len(shape.widths), columns.sum()).plus((flops, floats))


def _unconstrained(score: str, fibre: Fibre, values: np.ndarray, grid: Grid) -> dict[str, Any]:
    counts = fibre.contexts.counts[fibre.contexts.rows]
    counts.resize(len(fibre.rows), counts.shape[1])  # it scores an unseen context's words alike

    def word_scores(contexts: np.ndarray) -> list[Array]:
        return [fibre.device.xp.asarray(counts[contexts].toarray())]

    accuracy = top_k_accuracy(fibre, word_scores, grid["k"], SCORES[score].is_test)
    return {f"{score}_unconstrained": np.broadcast_to(accuracy, values.shape)}


_variables = {"regret": Variable("regret", legend="random embedding")}
_extras = {"regret": REGRET_DETAILS}
for _score in ("accuracy", "test_accuracy"):
    _title, _line = SCORES[_score].title, f"{_score}_unconstrained"
    _variables[_score] = Variable(_title, scale="linear", beside=_line)
    _detail = Variable(f"unconstrained {_title}", "detail", "linear", legend="unconstrained")
    _extras[_score] = Extra({_line: _detail}, functools.partial(_unconstrained, _score))

LEAST_SQUARES = fitter(
    solutions,
    name="",
    title="",
    cost=solutions_cost,
    laws={**laws_of_fits.RIDGE_LAWS, "regret": REGRET_LAW},
    variables=_variables,
    extras=_extras,
)
