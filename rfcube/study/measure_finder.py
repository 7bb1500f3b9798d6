"""The measures that a study names: built-in ones, and a user's own."""

from collections.abc import Iterable
from typing import Any

from rfcube.errors import RfcubeError, nearest
from rfcube.measures.added_laws import AddedLaw
from rfcube.measures.built_in import BUILT_IN_MEASURES
from rfcube.measures.contract import Measure
from rfcube.measures.fitters import Fitter
from rfcube.measures.formulas import Formula, measure
from rfcube.measures.scores import SCORES
from rfcube.study.settings import expanded
from rfcube.usercode.function import name_of
from rfcube.usercode.loading import Loader, is_reference

# A measure is asked for by the name of any of its variables, or of its laws'.
_OWNERS = {
    name: owner
    for owner in BUILT_IN_MEASURES.values()
    for part in (owner, *owner.laws)
    for name in part.family.variables
}


def _as_measure(given: Any, name: str) -> Measure | AddedLaw:
    if isinstance(given, Measure | AddedLaw):
        return given
    if isinstance(given, Fitter):
        return given.regret
    if not isinstance(given, Formula):
        if not name.isidentifier():
            raise RfcubeError("a lambda has no name: use def, or rfcube.measure(f, name=…)")
        given = measure(given, name=name)
    return given.to_measure()


def _is_measured(owner: Measure, name: str) -> bool:
    variable = owner.family.variables.get(name)
    return variable is not None and variable.role != "law" and not variable.per_fibre


class MeasureFinder:
    """Gives one `Measure` for each name, however often and in whatever way it is asked for."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._users: dict[str, Measure] = {}
        self._asked: dict[Any, Measure | AddedLaw] = {}
        self.references: dict[str, str] = {}  # by the measure's name

    def _referred(self, reference: str) -> Measure | AddedLaw:
        defined, name = self._loader.namespace(reference)
        for score in () if name in defined else SCORES:
            if isinstance(fitter := defined.get(name.removesuffix(f"_{score}")), Fitter):
                return fitter.scored(score)
        own = defined.get(name)
        return own if isinstance(own, Measure) else _as_measure(self._loader.find(reference), name)

    def find_all(self, items: Iterable[Any]) -> list[Measure]:
        """Those of names, references, functions, or what `measure`, `fitter` or `law_of` made."""
        found = [self._find(item) for item in items]
        measures = [x for x in found if isinstance(x, Measure)]
        owners = _OWNERS | {name: x for x in measures for name in x.family.variables}
        measured = {k: x for k, x in owners.items() if _is_measured(x, k)}
        for law in (x for x in found if isinstance(x, AddedLaw)):
            if (owner := measured.get(law.predicts)) is None:
                raise RfcubeError(
                    f"'{law.name}' predicts '{law.predicts}', which is neither built in nor among "
                    f"the same measures; {nearest(law.predicts, measured)}"
                )
            if any(law.name in part.family.variables for x in measures for part in x.laws):
                raise RfcubeError(f"a measure's own law is named '{law.name}'; rename yours")
            measures += [owner, self._kept(law.beside(owner))]
        return list(dict.fromkeys(measures))

    def _find(self, item: Any) -> Measure | AddedLaw:
        if (key := item if isinstance(item, str) else id(item)) not in self._asked:
            self._asked[key] = self._found(item)
        return self._asked[key]

    def _found(self, item: Any) -> Measure | AddedLaw:
        if isinstance(item, Measure) or callable(item):
            found = _as_measure(item, name_of(item))
        elif isinstance(item, str) and is_reference(item):
            found = self._referred(reference := expanded("measures", item))
            self.references[found.name] = self._loader.absolute(reference)
        elif isinstance(item, str) and item.lower() in _OWNERS:
            return _OWNERS[item.lower()]
        else:
            known = [*BUILT_IN_MEASURES, "variance", "FILE.py:NAME"]
            raise RfcubeError(f"measures: {item!r} is unknown; {nearest(item, known)}")
        return found if isinstance(found, AddedLaw) else self._kept(found)

    def _kept(self, found: Measure) -> Measure:
        if taken := [name for name in found.family.variables if name in _OWNERS]:
            raise RfcubeError(f"'{taken[0]}' is the name of a built-in measure; rename yours")
        if (first := self._users.setdefault(found.name, found)).family != found.family:
            raise RfcubeError(f"two different measures are named '{found.name}'; rename one")
        return first
