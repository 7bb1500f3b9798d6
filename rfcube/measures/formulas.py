"""Measures and laws that are one function of a fibre."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from rfcube.errors import RfcubeError, nearest
from rfcube.measures.contract import (
    Computed,
    CostFunction,
    Extra,
    Grid,
    Measure,
    Needs,
    Note,
    real_array,
)
from rfcube.measures.fibre import Fibre
from rfcube.measures.parameters import axes_of
from rfcube.schema import ASSUMPTIONS, Axis, Family, Variable
from rfcube.usercode.function import code_of, name_of, portable


def check_assumptions(keys: Iterable[str]) -> None:
    for key in keys:
        if key not in ASSUMPTIONS:
            raise RfcubeError(f"a law cannot assume '{key}'; {nearest(key, ASSUMPTIONS)}")


@dataclass(frozen=True)
class Law:
    """A prediction of a measure, stored as `law_` and the measure's name.

    Parameters
    ----------
    function : callable
        Takes the fibre, the widths and the measure's axes, and returns an array like the measure's.
    title : str, optional
    assumes : tuple of str
        Keys of `rfcube.schema.ASSUMPTIONS`. Where one fails, the law's verdict is "out of range".
    cost : callable, optional
        As for `rfcube.measure`.
    """

    function: Callable[..., Any]
    title: str = ""
    assumes: tuple[str, ...] = ()
    cost: CostFunction | None = None
    floor: str = ""  # a variable of `extra`, above which the measure is judged
    extra: Extra | None = None
    repeats: str = ""  # a law with the same values, which views show in its place
    note: Note | None = None

    def beside(self, measured: Family, needs: Needs) -> Measure:
        """The law as a measure of its own, so that a cube can gain it with no new fit."""
        check_assumptions(self.assumes)
        own = measured.variables[measured.name]
        title = self.title or f"law of {own.title}"
        law = Variable(
            title, "law", own.scale, predicts=measured.name, assumes=self.assumes, floor=self.floor
        )
        variables = {f"law_{measured.name}": replace(law, repeats=self.repeats)}
        formula = Formula(self.function, variables, measured.axes, cost=self.cost, needs=needs)
        return replace(formula.to_measure(), note=self.note).with_extra(self.extra)


def as_law(law: Any) -> Law:
    return law if isinstance(law, Law) else Law(law)


def needs_of(function: Any, declared: Needs) -> Needs:
    """A user's function that mentions `truth` needs it, without saying so."""
    mentioned = "truth" in getattr(function, "mentions", ())
    return "truth" if mentioned and declared == "sample" else declared


@dataclass(frozen=True, eq=False, repr=False)
class Formula:
    """What `rfcube.measure` makes. Calling it calls its function."""

    function: Callable[..., Any]
    variables: Mapping[str, Variable]
    axes: tuple[Axis, ...]
    defaults: Mapping[str, float] = field(default_factory=dict)
    cost: CostFunction | None = None
    needs: Needs = "sample"
    law: Law | None = None
    skip: Callable[..., str | None] | None = None

    @property
    def name(self) -> str:
        """That of its first variable."""
        return next(iter(self.variables))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Formula {self.name}({', '.join(axis.name for axis in self.axes)})>"

    def to_measure(self) -> Measure:
        """With a user's code as it is now."""
        function = portable(self.function)
        family = Family(self.name, self.variables, self.axes, code_of(function))
        needs = needs_of(function, self.needs)
        method = replace(self, function=function, cost=portable(self.cost), law=None)
        laws = (self.law.beside(family, needs),) if self.law else ()
        return Measure(family, replace(method, skip=portable(self.skip)), needs, laws=laws)

    def compute(self, fibre: Fibre, grids: Mapping[Measure, Grid]) -> Computed:
        (grid,) = grids.values()
        labels = {dim: at.copy() for dim, at in grid.items()}
        found = self.function(fibre.afresh(), labels.pop("N"), **labels)
        if not isinstance(found, Mapping):
            several = len(self.variables) > 1 and isinstance(found, tuple)
            found = dict(zip(self.variables, found if several else [found], strict=False))
        if found.keys() != self.variables.keys():
            raise RfcubeError(
                f"'{self.name}' must give {', '.join(self.variables)}, not {', '.join(found)}; "
                "rfcube.measure(variables=…) declares several"
            )
        values, shape = {}, tuple(map(len, grid.values()))
        for name, variable in self.variables.items():
            dims = () if variable.per_fibre else ("width", *labels)
            values[name] = real_array(f"'{name}'", found[name], dims, shape[: len(dims)])
        return Computed(values)


def measure(
    function: Any = None,
    *,
    name: str | None = None,
    title: str | None = None,
    variables: Mapping[str, str | Variable] | None = None,
    axes: Iterable[Axis] = (),
    law: Any = None,
    cost: CostFunction | None = None,
    needs: Needs = "sample",
    skip: Callable[..., str | None] | None = None,
) -> Any:
    """Say more of a measure than a plain function does. Use it as a decorator.

    The function takes a `Fibre`, an array of widths, and an array of labels for each further
    parameter, which is an axis. It returns an array of shape (widths, *axes). A cell's value must
    not depend on which other labels are given.

    Parameters
    ----------
    name, title : str, optional
        By default both are the function's name.
    variables : mapping, optional
        For several results: the title, or the `Variable`, of each name. The function returns a
        mapping with these names, or a tuple in this order. The first names the measure.
    axes : list of Axis
        Titles, types, scales and ranges for some of its axes. By default labels are real numbers,
        or whole ones for a parameter annotated `int`.
    law : callable or Law, optional
        A function with the same parameters that predicts the first variable.
    cost : callable, optional
        From a `Shape`, the flops and the float64 values held for one fibre. With none, the plan
        times a small case and guesses.
    needs : {"sample", "truth", "true_rows"}
        Whether it needs `fibre.truth`, for which a corpus's test files serve, or synthetic data.
    skip : callable, optional
        Takes a label for each axis, and returns the reason to leave those cells empty, or None.
    """
    options = dict(locals())
    if options.pop("function") is None:
        return functools.partial(measure, **options)
    name = name or name_of(function)
    given = variables or {name: title or name}
    described = {key: Variable(x) if isinstance(x, str) else x for key, x in given.items()}
    if next(iter(described.values())).per_fibre:
        raise RfcubeError(f"the first variable of '{name}' must have a value for each width")
    own, defaults = axes_of(function, axes)
    return Formula(function, described, own, defaults, cost, needs, law and as_law(law), skip)
