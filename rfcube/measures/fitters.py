"""Fitters. A fitter and a score make a measure, and one fit serves all the scores asked of it."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rfcube.errors import RfcubeError, nearest, one_of, real_number, whole_number
from rfcube.laws import loss_floor
from rfcube.measures.contract import (
    Computed,
    CostFunction,
    Extra,
    Grid,
    Measure,
    Needs,
    real_array,
)
from rfcube.measures.fibre import Fibre
from rfcube.measures.formulas import Law, as_law, needs_of
from rfcube.measures.models import Model, as_model
from rfcube.measures.parameters import axes_of
from rfcube.measures.scores import SCORES
from rfcube.schema import Axis, Family, Variable
from rfcube.usercode.function import code_of, name_of, portable


class FitFailedError(RfcubeError):
    """Raised, or yielded in place of a model, to fail some cells of a fibre and keep the rest."""


class DivergedError(FitFailedError):
    """Raised, or yielded in place of a model, for a run that blew up. Its cells do not fail.

    They are stored as infinitely bad: +inf for a loss, and −inf for an accuracy.
    """


def _unless_diverged(fitted: Any) -> Any:
    """A Θ that has overflowed would give NaN, which stands for an empty cell."""
    theta = fitted[-1] if isinstance(fitted, tuple) and fitted else fitted
    if isinstance(theta, np.ndarray) and theta.dtype.kind == "f" and not np.isfinite(theta).all():
        return DivergedError("the fitter diverged: its Θ is not finite")
    return fitted


def _label(axis: Axis, value: Any) -> float:
    check: Any = whole_number if axis.type is int else real_number
    return check(axis.name, value, axis.least, axis.most)


def _floor(name: str, fibre: Fibre, values: np.ndarray, grid: Grid) -> dict[str, float]:
    return {name: fibre.shared("loss floor", lambda: loss_floor(fibre.truth))}


def _on_the_excess(law: Law, measure: str) -> Law:
    """A few percent of a loss near 1 would pass any law."""
    name = f"{measure}_floor"
    floor = Variable("test loss of the test pairs' own rows", "detail", per_fibre=True)
    return replace(law, floor=name, extra=Extra({name: floor}, functools.partial(_floor, name)))


@dataclass(frozen=True, eq=False, repr=False)
class Fitter:
    """What `rfcube.fitter` makes. Calling it calls its function.

    In a study, `f.regret`, `f.test_loss`, `f.accuracy` and `f.test_accuracy` are its measures.
    """

    function: Callable[..., Any]
    name: str
    title: str
    axes: tuple[Axis, ...]
    defaults: Mapping[str, float]
    yields: bool
    cost: CostFunction | None
    laws: Mapping[str, Law]
    extras: Mapping[str, Extra]
    variables: Mapping[str, Variable]
    skip: Callable[..., str | None] | None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Fitter {self.name}({', '.join(axis.name for axis in self.axes)})>"

    regret = property(lambda self: self.scored("regret"))
    test_loss = property(lambda self: self.scored("test_loss"))
    accuracy = property(lambda self: self.scored("accuracy"))
    test_accuracy = property(lambda self: self.scored("test_accuracy"))

    def scored(self, score: str) -> Measure:
        """The measure of this fitter and a score, with a user's code as it is now."""
        own, function = SCORES[score], portable(self.function)
        name = f"{self.name}_{score}" if self.name else score
        default = Variable(f"{own.title} {self.title}".strip(), scale=own.scale)
        axes, variable = (*self.axes, *own.axes), self.variables.get(score, default)
        family = Family(name, {name: variable}, axes, code_of(function))
        needs: Needs = needs_of(function, "truth" if own.is_test else "sample")
        law = self.laws.get(score)
        law = _on_the_excess(law, name) if law and score == "test_loss" else law
        others: Any = {"cost": portable(self.cost), "skip": portable(self.skip), "laws": {}}
        method = replace(self, function=function, **others)
        laws = (law.beside(family, needs),) if law else ()
        return Measure(family, method, needs, score, laws=laws).with_extra(self.extras.get(score))

    def _fits(self, fibre: Fibre, grid: Grid) -> Iterator[tuple[Mapping[str, Any], Any]]:
        if self.yields:
            labels = {dim: at.copy() for dim, at in grid.items()}
            yield from self.function(fibre, labels.pop("N"), **labels)
            return
        for N, *cell in itertools.product(*(at.tolist() for at in grid.values())):
            labels = dict(zip(list(grid)[1:], cell, strict=True))
            try:
                fitted = self.function(fibre.afresh(fibre.scores, fibre.is_tested), N, **labels)
            except FitFailedError as error:
                fitted = error
            yield {"N": N, **labels}, fitted

    def model(self, fibre: Fibre, N: int, given: Mapping[str, Any]) -> Model:
        """The model of one cell, from a label for each axis that has no default."""
        names = [axis.name for axis in self.axes]
        if unknown := sorted(given.keys() - names):
            hint = nearest(unknown[0], names) if names else "it has no settings"
            raise RfcubeError(f"the fitter '{self.name}' takes no '{unknown[0]}'; {hint}")
        given = {**self.defaults, **given}
        if missing := [name for name in names if name not in given]:
            raise RfcubeError(f"the fitter '{self.name}' needs {' and '.join(missing)}")
        labels = {axis.name: _label(axis, given[axis.name]) for axis in self.axes}
        if self.skip and (reason := self.skip(**labels)):
            raise RfcubeError(f"the fitter '{self.name}' has no model at {labels}: {reason}")
        grid = {dim: np.array([x]) for dim, x in {"N": N, **labels}.items()}
        _, fitted = next(self._fits(fibre, grid), (None, {}))
        if isinstance(fitted := _unless_diverged(fitted), FitFailedError):
            raise fitted
        if isinstance(fitted, Mapping):
            raise RfcubeError(f"the fitter '{self.name}' gave no model")
        return as_model(fibre, fitted, N)

    def compute(self, fibre: Fibre, grids: Mapping[Measure, Grid]) -> Computed:
        scores = tuple(measure.score for measure in grids)
        fibre = fibre.afresh(scores, any(SCORES[score].is_test for score in scores))
        first = next(iter(grids.values()))
        grid = {dim: first[dim] for dim in ("N", *(axis.name for axis in self.axes))}
        values = {x.name: np.full([*map(len, own.values())], np.nan) for x, own in grids.items()}
        failed = np.ones([*map(len, grid.values())], bool)
        cause = f"the fitter '{self.name}' gave no model for some cells"
        for where, fitted in self._fits(fibre, grid):
            if isinstance(fitted, FitFailedError) and not isinstance(fitted, DivergedError):
                cause = str(fitted)
                continue
            failed[at := np.ix_(*self._positions(grid, where))] = False
            if isinstance(fitted := _unless_diverged(fitted), DivergedError):
                for measure in grids:
                    values[measure.name][at] = SCORES[measure.score].worst
                continue
            model = None if isinstance(fitted, Mapping) else as_model(fibre, fitted, where["N"])
            for measure, own in grids.items():
                labels = {dim: x for dim, x in own.items() if dim not in grid}
                shape, score = (failed[at].size, *map(len, labels.values())), measure.score
                found = SCORES[score].compute(fibre, model, **labels) if model else fitted[score]
                found = real_array(f"'{measure.name}'", found, ["models", *labels], shape)
                values[measure.name][at] = found.reshape(failed[at].shape + shape[1:])
            del fitted, model  # before the next is made
        return Computed(values, failed if failed.any() else None, cause)

    def _positions(self, grid: Grid, where: Mapping[str, Any]) -> list[np.ndarray]:
        if where.keys() == grid.keys():
            labels = [np.atleast_1d(where[dim]) for dim in grid]
            found = [
                at.searchsorted(x) % len(at) for at, x in zip(grid.values(), labels, strict=True)
            ]
            held = map(np.take, grid.values(), found, strict=True)
            if all(map(np.array_equal, labels, held, strict=True)):
                return found
        raise RfcubeError(
            f"'{self.name}' must yield labels that it was given for {', '.join(grid)}, not {where}"
        )


def fitter(
    function: Any = None,
    *,
    name: str | None = None,
    title: str | None = None,
    axes: Iterable[Axis] = (),
    laws: Mapping[str, Any] | None = None,
    cost: CostFunction | None = None,
    skip: Callable[..., str | None] | None = None,
    variables: Mapping[str, Variable] | None = None,
    extras: Mapping[str, Extra] | None = None,
) -> Any:
    """Make a way of fitting into four measures, one for each score. Use it as a decorator.

    The function takes a `Fibre`, a width N, and a label for each further parameter, which is an
    axis. It returns Θ for `fibre.omega(N)`, a pair (Ω, Θ), or a `Model`. Its measures are named
    NAME_regret, NAME_test_loss, NAME_accuracy and NAME_test_accuracy.

    To share work between cells, write a generator. It is given arrays of labels, and yields
    `({"N": …, axis: …}, model)`. Arrays there stand for a `Model` that holds their whole product.
    Where it knows all of `fibre.scores` with no model, it may yield a mapping of them instead.

    Parameters
    ----------
    name : str, optional
        By default the function's.
    title : str, optional
        What follows a score's title, such as "after sign descent".
    axes, cost, skip
        As for `rfcube.measure`. The cost is that of the fits and their scores.
    laws : mapping, optional
        A function or a `Law` for some of the scores, by the score's name.
    variables, extras : mapping, optional
        For some scores: a `Variable` to describe the measure; an `Extra` to store with it.
    """
    options = dict(locals())
    if options.pop("function") is None:
        return functools.partial(fitter, **options)
    name = name_of(function) if name is None else name
    own, defaults = axes_of(function, axes)
    return Fitter(
        function,
        name,
        f"of {name}" if title is None else title,
        own,
        defaults,
        inspect.isgeneratorfunction(function),
        cost,
        {one_of("laws", score, SCORES): as_law(law) for score, law in (laws or {}).items()},
        extras or {},
        variables or {},
        skip,
    )
