"""What a measure is: a family of variables, and the method that computes them for one fibre."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from rfcube.errors import RfcubeError
from rfcube.measures.fibre import Fibre
from rfcube.measures.shape import Shape
from rfcube.schema import Axis, Family, Variable

type Grid = Mapping[str, np.ndarray]  # ascending labels for N, and then for each further axis
type CostFunction = Callable[[Shape], tuple[float, float]]
type Note = Callable[..., str]  # from the labels of its own axes, what the plan says after its name
type Needs = Literal["sample", "truth", "true_rows"]  # test files can stand in for "truth"


class Computed(NamedTuple):
    """Each variable on its grid, and why any part of the method's own grid has no value."""

    values: dict[str, np.ndarray]
    failed: np.ndarray | None = None
    cause: str = ""


class Method(Protocol):
    """A formula or a fitter. Measures that have one method are computed in one call."""

    @property
    def name(self) -> str: ...
    @property
    def axes(self) -> tuple[Axis, ...]: ...
    @property
    def defaults(self) -> Mapping[str, float]: ...
    @property
    def cost(self) -> CostFunction | None: ...
    @property
    def skip(self) -> Callable[..., str | None] | None: ...
    def compute(self, fibre: Fibre, grids: Mapping[Measure, Grid]) -> Computed: ...


class Extra(NamedTuple):
    """Variables that are stored with a measure: `compute(fibre, its values, its grid)`."""

    variables: Mapping[str, Variable]
    compute: Callable[[Fibre, np.ndarray, Grid], Mapping[str, Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Measure:
    """Something that a study can ask for. `rfcube.measure` and `rfcube.fitter` make them."""

    family: Family
    method: Method
    needs: Needs = "sample"
    score: str = ""  # of a fitter's models
    extra: Extra | None = None
    laws: tuple[Measure, ...] = ()  # are computed whenever it is asked for
    note: Note | None = None

    @property
    def name(self) -> str:
        """That of its first variable."""
        return self.family.name

    @property
    def is_law(self) -> bool:
        return self.family.variables[self.name].role == "law"

    def __repr__(self) -> str:
        return f"<Measure {self.name}({', '.join(axis.name for axis in self.family.axes)})>"

    def with_extra(self, extra: Extra | None) -> Measure:
        if extra is None:
            return self
        family = dataclasses.replace(
            self.family, variables={**self.family.variables, **extra.variables}
        )
        return dataclasses.replace(self, family=family, extra=extra)


def evaluate(fibre: Fibre, grids: Mapping[Measure, Grid]) -> Computed:
    """Measures of one method, whose grids agree along N and that method's own axes."""
    computed = next(iter(grids)).method.compute(fibre, grids)
    for measure, grid in grids.items():
        if measure.extra:
            own = fibre.afresh(is_tested=measure.needs != "sample")
            computed.values.update(measure.extra.compute(own, computed.values[measure.name], grid))
    return computed


def real_array(what: str, values: Any, dims: Sequence[str], shape: tuple[int, ...]) -> np.ndarray:
    """A function's result, which must be real numbers of exactly this shape."""
    try:
        array = np.asarray(values)
    except ValueError:  # rows of different lengths
        array = np.asarray(None)
    if array.shape != shape or array.dtype.kind not in "biuf":
        wanted = f"real numbers of shape ({', '.join(dims)}) = {shape}" if dims else "one number"
        real = array.dtype.kind in "biuf"
        found = f"shape {array.shape}" if real else f"{type(values).__name__} of {array.dtype}"
        raise RfcubeError(f"{what} must give {wanted}, not {found}")
    array = array.astype(np.float64, copy=False)
    return np.where(values.mask, np.nan, array) if np.ma.isMaskedArray(values) else array
