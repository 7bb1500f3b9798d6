"""`rf.with_law`: a user's formula as a variable that says what it predicts."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from rfcube.errors import RfcubeError, nearest
from rfcube.query.cell_formulas import CellFormula, traced
from rfcube.query.described import laws_of, measures_of, variable_of
from rfcube.schema import ASSUMPTIONS, Variable
from rfcube.usercode.function import signature_of

_SYMBOLS = {"A": "collision", "S": "contexts_seen"}


def _evaluated(cube: xr.Dataset, law: Callable[..., Any]) -> Any:
    known = {symbol: name for symbol, name in _SYMBOLS.items() if name in cube}
    known |= {str(name): str(name) for name in cube.variables}
    parameters = signature_of(law).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    unknown = [p.name for p in named if p.name not in known and p.default is p.empty]
    if unknown and (len(named) > 1 or unknown[0] in _SYMBOLS):
        raise RfcubeError(f"the cube has no '{unknown[0]}'; {nearest(unknown[0], known)}")
    # As floats, since integers overflow and cannot take a negative power.
    given = {p.name: cube[known[p.name]] for p in named if p.name in known}
    given = {key: x.astype(float) if x.dtype.kind == "i" else x for key, x in given.items()}
    return law(cube) if unknown else law(**given)


def with_law(
    cube: xr.Dataset,
    name: str,
    law: Callable[..., Any],
    predicts: str | None = None,
    assumes: str | Sequence[str] | None = None,
    floor: str | None = None,
) -> xr.Dataset:
    name = name.removeprefix("law_")
    variable, of_measure = f"law_{name}", name in measures_of(cube)
    if variable in cube and not of_measure:
        raise RfcubeError(f"the cube already has '{variable}'")
    predicts = predicts or (name if of_measure else "regret")
    scale, measured = variable_of(cube, predicts).scale, cube[predicts]
    peers = list(laws_of(cube, predicts).values())
    if assumes is None:  # from N = S on, a regret of 0 is itself a formula
        assumes = ["below_S"] * (bool(peers) and all("below_S" in x.assumes for x in peers))
    assumes = (assumes,) if isinstance(assumes, str) else tuple(assumes)
    if unknown := set(assumes) - ASSUMPTIONS.keys():
        raise RfcubeError(
            f"unknown assumption '{min(unknown)}'; {nearest(min(unknown), ASSUMPTIONS)}"
        )
    if floor is None:
        floor = next((x.floor for x in peers if x.floor in cube), "")
    if floor:
        variable_of(cube, floor)

    def formula(cube: xr.Dataset) -> xr.DataArray:
        return xr.where(cube[predicts].notnull(), _evaluated(cube, law), np.nan, keep_attrs=False)

    values = traced(cube, predicts, formula) or formula(cube)
    if extra := [str(dim) for dim in values.dims if dim not in measured.dims]:
        raise RfcubeError(
            f"the law '{name}' depends on {extra[0]}, which {predicts} does not: "
            "name what it predicts, with predicts="
        )
    described = Variable(
        f"law '{name}'", "law", scale, predicts=predicts, assumes=assumes, floor=floor
    )
    if isinstance(values, CellFormula):
        return values.added(cube, variable, described.attrs)
    # The Variable alone, since `where` takes the attributes off its coordinates too.
    values = values.transpose(*measured.dims).assign_attrs(described.attrs)
    return cube.assign({variable: values.variable})
