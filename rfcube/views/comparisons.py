"""Figures with a curve for each of several variables: ratios to laws, and the regret's parts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rfcube.schema import Axis, Variable
from rfcube.views.curves import Axes, curves, lacking

_SERIES = Axis("series shown", type=str)  # not a name that a cube's own axis can have
_RATIO = "measured / predicted"


def ratios(
    cells: pd.DataFrame,
    x: str,
    name: str,
    laws: Mapping[str, str],
    known: Mapping[str, Variable],
    axes: Axes,
) -> Any:
    """The column `name` over each of the laws, which are given with their labels."""
    pieces, notes, undefined = [], [], 0
    for law, label in laws.items():
        floor = cells[known[law].floor] if known[law].floor else 0
        ratio = (cells[name] - floor) / (cells[law] - floor).replace([0, np.inf], np.nan)
        undefined += (ratio.isna() & cells[law].notna()).sum()
        if missing := cells[law].isna().sum():
            whole = lacking(label, cells[law].notna().to_numpy())
            notes += whole or [f"{label} does not apply to {missing} cells"]
        pieces.append(cells.assign(**{_SERIES.name: label, _RATIO: ratio, "exact ratio": 1.0}))
    notes += [f"no ratio for {undefined} predictions of 0 or infinity"] * bool(undefined)
    excess = "excess of " * any(known[law].floor for law in laws)
    shown = Variable(f"{_RATIO} {excess}{known[name].title}", scale="linear")
    long, axes = pd.concat(pieces, ignore_index=True), {**axes, _SERIES.name: _SERIES}
    return curves(long, x, _RATIO, shown, axes, {"exact ratio": "agreement"}, notes=notes)


def parts(
    cells: pd.DataFrame, x: str, laws: Mapping[str, str], titles: Mapping[str, str], axes: Axes
) -> Any:
    """`laws` has the law of each part. Where no part was measured, they are drawn alone."""
    measured = cells.reindex(columns=list(laws)).notna().all(axis=1)
    pieces = [
        cells.assign(**{_SERIES.name: part, "part": cells[part], "law": cells[law]})
        if measured.any()
        else cells.assign(**{_SERIES.name: titles[law], "part": cells[law]})
        for part, law in laws.items()
    ]
    long, axes = pd.concat(pieces, ignore_index=True), {**axes, _SERIES.name: _SERIES}
    title = "part of the regret"
    if not measured.any():
        return curves(long, x, "part", Variable(title, "law"), axes, notes=["not measured"])
    notes = [f"not measured in {(~measured).sum()} cells"] * (not measured.all())
    return curves(long, x, "part", Variable(title), axes, {"law": "law"}, notes=notes)
