"""What a figure takes from a cube: its cells, its lines and their labels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
import xarray as xr

from rfcube.errors import RfcubeError, nearest
from rfcube.laws import bias_limit
from rfcube.query.cells import cells_of, only
from rfcube.query.described import (
    RATIOS,
    axes_of,
    laws_of,
    short_title,
    variable_of,
    variables_of,
)
from rfcube.query.selecting import select
from rfcube.views.curves import curves
from rfcube.views.words import Axes

USUAL_LAW = "law_context"  # regret has too many laws to draw them all
type Names = str | Sequence[str]
type Laws = Names | Mapping[str, str]  # a mapping gives each its own label


def listed(names: Laws) -> list[str]:
    if not isinstance(names, Iterable):
        raise RfcubeError(f"laws and limits take a name or a list of names, not {names!r}")
    return [names] if isinstance(names, str) else list(names)


def labelled(cube: xr.Dataset, name: str, laws: Laws | None) -> dict[str, str]:
    """Labels for the laws that a user names, with or without "law_", or else for all of them."""
    known, labels = variables_of(cube), {}
    for given in laws_of(cube, name) if laws is None else listed(laws):
        if (law := given if given in known else f"law_{given.removeprefix('law_')}") not in known:
            raise RfcubeError(f"the cube has no '{law}'; {nearest(law, known)}")
        plain = short_title(cube, law).removesuffix(f" of {variable_of(cube, name).title}")
        labels[law] = str(laws[given]) if isinstance(laws, Mapping) else plain
    taken = list(labels.values())  # a copy of a law keeps its title
    return {law: x if taken.count(x) == 1 else f"{x} ({law})" for law, x in labels.items()}


def lines_of(cube: xr.Dataset, name: str, laws: Laws | None) -> dict[str, str]:
    """The variables that are drawn as lines with this one, and their labels."""
    lines, other = labelled(cube, name, laws), variable_of(cube, name).beside
    if other in cube and other != name:
        lines.setdefault(other, variable_of(cube, other).legend or short_title(cube, other))
    return lines


def with_axis(cells: pd.DataFrame, x: str, axes: Axes) -> tuple[pd.DataFrame, Axes]:
    """γ and φ are worked out where the selection does not already follow them."""
    if x == "gamma" and x not in cells and {"N", "d"} <= set(cells):
        made = {"gamma": cells["N"] / cells["d"], **({} if "beta" in cells else {"beta": 1.0})}
    elif x == "phi" and x not in cells and {"n", "d"} <= set(cells):
        made = {"phi": cells["d"] / cells["n"]}
    else:
        return cells, axes
    return cells.assign(**made), {**axes, **{name: RATIOS[name] for name in made}}


def with_limits(cells: pd.DataFrame, limits: Sequence[str]) -> tuple[pd.DataFrame, dict[str, str]]:
    """The limits of the regret as columns, and their labels. The cells need `collision`."""
    lines = {regime: f"{regime} limit" for regime in limits}
    for regime, column in lines.items():
        sizes = (cells[name].to_numpy() for name in ("d", "N", "alpha", "collision"))
        cells = cells.assign(**{column: bias_limit(*sizes, regime)})  # type: ignore[call-arg]
    return cells, {column: column for column in lines.values()}


def selected_cells(
    cube: xr.Dataset, names: Sequence[str], x: str, labels: Mapping[str, Any]
) -> tuple[pd.DataFrame, Axes]:
    part = select(only(cube, names), labels, keep_empty=True)
    return with_axis(cells_of(part, names), x, axes_of(part))


def measure_figure(
    cube: xr.Dataset,
    name: str,
    x: str,
    labels: Mapping[str, Any],
    laws: Laws | None = None,
    limits: Sequence[str] = (),
    logx: bool | None = None,
    logy: bool | None = None,
) -> Any:
    """A variable at some labels, with these laws or else all of its own."""
    lines = lines_of(cube, name, laws)
    cells, axes = selected_cells(cube, [name, *lines, *["collision"] * bool(limits)], x, labels)
    cells, further = with_limits(cells, limits)
    return curves(cells, x, name, variable_of(cube, name), axes, lines | further, logx, logy)
