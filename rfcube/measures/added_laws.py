"""`law_of`: a user's law for a measure that is defined elsewhere, such as a built-in one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rfcube.errors import RfcubeError, nearest
from rfcube.measures.contract import CostFunction, Measure
from rfcube.measures.formulas import Formula, check_assumptions
from rfcube.measures.parameters import axes_of
from rfcube.schema import Variable
from rfcube.usercode.function import name_of


@dataclass(frozen=True, eq=False)
class AddedLaw:
    """What `rfcube.law_of` makes. Calling it calls its function."""

    function: Callable[..., Any]
    name: str
    predicts: str
    title: str
    assumes: tuple[str, ...]
    floor: str | None
    cost: CostFunction | None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def _floor(self, owner: Measure) -> str:
        stored = {k: x for part in (owner, *owner.laws) for k, x in part.family.variables.items()}
        if self.floor is None:
            return next((x.floor for x in stored.values() if x.predicts == self.predicts), "")
        if self.floor and self.floor not in stored:
            raise RfcubeError(
                f"the floor of '{self.name}' must be stored with {self.predicts}; "
                f"{nearest(self.floor, stored)}"
            )
        return self.floor

    def beside(self, owner: Measure) -> Measure:
        """The law as a measure, given the measure that computes what it predicts."""
        own, defaults = axes_of(self.function, ())
        names = {axis.name for axis in own}
        axes = tuple(axis for axis in owner.family.axes if axis.name in names)
        if extra := names - {axis.name for axis in axes}:
            raise RfcubeError(
                f"'{self.name}' takes '{min(extra)}', which is no axis of {self.predicts}: remove "
                "that parameter, or fix it with functools.partial"
            )
        scale, floor = owner.family.variables[self.predicts].scale, self._floor(owner)
        variable = Variable(
            self.title, "law", scale, predicts=self.predicts, assumes=self.assumes, floor=floor
        )
        skip = owner.method.skip if axes == owner.method.axes else None
        defaults |= {x: at for x, at in owner.method.defaults.items() if x in names}
        formula = Formula(
            self.function, {self.name: variable}, axes, defaults, self.cost, skip=skip
        )
        return formula.to_measure()


def law_of(
    predicts: str,
    *,
    name: str | None = None,
    title: str | None = None,
    assumes: str | Sequence[str] = (),
    floor: str | None = None,
    cost: CostFunction | None = None,
) -> Callable[[Callable[..., Any]], AddedLaw]:
    """Make a function a law of any measure, built-in ones too. Use it as a decorator.

    Name it among a study's `measures`, and the cube stores it beside that measure, with no new
    fit. The function takes a `Fibre`, an array of widths, and an array of labels for each of the
    measure's axes that it names. It returns an array of shape (widths, *those axes), with the axes
    in the measure's order.

    Parameters
    ----------
    predicts : str
        The measured variable, such as "softmax_regret". A built-in one is then measured too; one
        of your own must be among the same `measures`.
    name : str, optional
        The law is stored as `law_<name>`. By default it is the function's name.
    title : str, optional
        What legends call it.
    assumes : str or list of str
        Keys of `rfcube.schema.ASSUMPTIONS`. Where one fails, the law's verdict is "out of range".
    floor : str, optional
        A variable over which only the excess is judged, or "" for none. By default that of the
        measure's own law.
    cost : callable, optional
        As for `rfcube.measure`.
    """
    if not isinstance(predicts, str):
        raise RfcubeError('law_of needs the name of a measure, as in @rfcube.law_of("regret")')
    assumed = (assumes,) if isinstance(assumes, str) else tuple(assumes)
    check_assumptions(assumed)

    def made(function: Callable[..., Any]) -> AddedLaw:
        if not (own := (name or name_of(function)).removeprefix("law_")).isidentifier():
            raise RfcubeError(f"a law cannot be named '{own}': use def, or law_of(…, name=…)")
        label = title or f"law '{own}'"
        return AddedLaw(function, f"law_{own}", predicts, label, assumed, floor, cost)

    return made
