"""How a cube describes its axes and variables.

These descriptions are stored as attributes. Queries, verdicts and views read them back, and so need
none of the code that measured the cube.
"""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal, NamedTuple, Self

import numpy as np

type Scale = Literal["log", "linear"]
TOLERANCE = 1e-6  # the relative accuracy of a value, unless its variable says otherwise

# What a law may assume. A recipe's record lists under "breaks" those that do not hold of it.
ASSUMPTIONS = {
    "iid_embedding": "an embedding with i.i.d. entries",
    "gaussian_embedding": "a Gaussian embedding",
    "no_intercept": "a model with no intercept",
    "zipf_marginal": "contexts that follow Zipf's law",
    "constant_collision": "one collision probability for all contexts",
    # These depend on the cell.
    "population": "contexts that follow the recipe's marginal, or a corpus's Zipf fit",
    "below_S": "N < S",
    "away_from_S": "N at least 15% away from S",
    "wide": "N ≫ α²",
    "next_order": "N ≥ 2α",
    "many_samples": "n ≫ d^α H",
    "below_d": "N ≤ 0.9 d",
}


@dataclass(frozen=True)
class Axis:
    """A dimension of a cube. A study gives its labels under its name.

    Parameters
    ----------
    name, title : str
        The title labels plots.
    type : {float, int}
    scale : {"log", "linear"}
        How plots draw it.
    least, most : float
        The range of its labels.
    symbol : str
        What legends call it, if not by name.
    """

    name: str
    title: str = ""
    type: Any = float
    scale: Scale = "log"
    least: float = -math.inf
    most: float = math.inf
    symbol: str = ""

    @property
    def attrs(self) -> dict[str, Any]:
        symbol = {"symbol": self.symbol} if self.symbol else {}
        return {"long_name": self.title or self.name, "scale": self.scale, **symbol}

    @classmethod
    def from_attrs(cls, name: str, dtype: Any, attrs: Mapping[str, Any]) -> Self:
        kind = {"i": int, "u": int, "f": float}.get(dtype.kind, str)
        title, scale = attrs.get("long_name", name), attrs.get("scale", "linear")
        return cls(name, title, kind, scale, symbol=attrs.get("symbol", ""))


@dataclass(frozen=True)
class Variable:
    """What a stored variable is, and how to show it.

    Parameters
    ----------
    title : str
    role : {"measure", "law", "detail"}
        A detail, such as ν or the unconstrained model's score, gets no figure of its own.
    scale : {"log", "linear"}
    beside : str
        A variable to draw as a line with this one, besides its law.
    legend : str
        What a line of this variable is called, if not by its title.
    predicts : str
        For a law, the variable that it predicts.
    assumes : tuple of str
        For a law, keys of `rfcube.schema.ASSUMPTIONS`. Where one fails it is out of range.
    floor : str
        For a law, a variable to take from it and from its measure before they are compared.
    repeats : str
        For a law, another with the same values. Where both are there, only that one is shown.
    per_fibre : bool
        Whether it has one value for a fibre, and so no width.
    tolerance : float
        For a measure, the share by which two runs may differ on it and on what is computed with it.
    """

    title: str
    role: Literal["measure", "law", "detail"] = "measure"
    scale: Scale = "log"
    beside: str = ""
    legend: str = ""
    predicts: str = ""
    assumes: tuple[str, ...] = ()
    floor: str = ""
    repeats: str = ""
    per_fibre: bool = False
    tolerance: float = TOLERANCE

    @property
    def attrs(self) -> dict[str, Any]:
        """Flat values, which netCDF can hold too."""
        own = {key: getattr(self, key) for key in _TEXT_ATTRS}
        own |= {"long_name": self.title, "assumes": " ".join(self.assumes)}
        own |= {"tolerance": self.tolerance} if self.tolerance != TOLERANCE else {}
        return {key: value for key, value in own.items() if value}

    @classmethod
    def from_attrs(cls, name: str, dims: Any, attrs: Mapping[str, Any]) -> Self:
        own: Any = {key: attrs[key] for key in _TEXT_ATTRS if key in attrs}
        own["tolerance"] = float(attrs.get("tolerance", TOLERANCE))
        assumes = tuple(attrs.get("assumes", "").split())
        return cls(attrs.get("long_name", name), assumes=assumes, per_fibre="N" not in dims, **own)


_TEXT_ATTRS = ("role", "scale", "beside", "legend", "predicts", "floor", "repeats")


@dataclass(frozen=True)
class Family:
    """Variables that are computed together, and so share their dimensions and one status.

    Each is stored with the attributes `status`, which names that status variable, and `code`.
    """

    name: str  # of its leading variable
    variables: Mapping[str, Variable] = dataclasses.field(hash=False)
    axes: tuple[Axis, ...] = ()  # besides the six of every cube
    code: str = "rfcube"  # or a user's function, as NAME@HASH

    @property
    def status(self) -> str:
        return f"{self.name}_status"

    @property
    def dims(self) -> tuple[str, ...]:
        return *DIMS, *(axis.name for axis in self.axes)

    def attrs_of(self, name: str) -> dict[str, Any]:
        return {**self.variables[name].attrs, "status": self.status, "code": self.code}


SUMMARY_COLUMNS = ("seeds", "stderr", "low", "high", "infinite")  # so no variable may be so named
NOT_GAUSSIAN = "not_gaussian"  # on the dataset axis: its labels with another Ω, as JSON
AXES = {
    axis.name: axis
    for axis in (
        Axis("dataset", "dataset", str, "linear"),
        Axis("d", "vocabulary size d", int),
        Axis("n", "number of pairs n", int),
        Axis("N", "embedding width N", int),
        Axis("alpha", "Zipf exponent α", float, "linear", symbol="α"),
        Axis("seed", "random seed", int, "linear"),
    )
}
DIMS = tuple(AXES)
FIBRE_DIMS = tuple(dim for dim in DIMS if dim != "N")


class Status(IntEnum):
    NOT_ASKED = 0
    PENDING = 1
    DONE = 2
    FAILED = 3


class Point(NamedTuple):
    """A fibre's coordinates, less its seed."""

    dataset: str
    d: int
    n: int
    alpha: float

    def __str__(self) -> str:
        return f"dataset '{self.dataset}', d = {self.d:,}, n = {self.n:,}, alpha = {self.alpha:g}"


def real_label(value: Any) -> float:
    """The label that a real number stands for: 0.1 + 0.2 and a float32's 0.3 are both 0.3."""
    number = float(value)
    if abs(number) < 1e38 and float(np.float32(number)) == number:
        short = float(f"{number:.6g}")
        number = short if float(np.float32(short)) == number and not number.is_integer() else number
    return float(f"{number:.13g}") + 0.0
