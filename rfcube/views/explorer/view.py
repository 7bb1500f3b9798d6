"""All that the page shows, as one value, and how an address and a cube settle it."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rfcube.inference.assumptions import FACTS
from rfcube.query.described import axes_of, laws_of, measures_of, short_title, variables_of
from rfcube.views import style
from rfcube.views.explorer import what_if
from rfcube.views.explorer.choices import Address, Chooser, Control, number_in
from rfcube.views.explorer.slicing import Slicer, readable
from rfcube.views.explorer.source import Selection, Source
from rfcube.views.figures import USUAL_LAW, lines_of

NO_CURVES = "nothing"
_AGAINST = ("N", "n", "d", "gamma", "alpha")
_LIMITS = {regime: f"{regime} limit" for regime in ("sublinear", "proportional")}
# The choices that mean nothing once one of these has changed.
_VOIDED = {"show": ("law", "zoom"), "x": ("fit.", "zoom"), "by": ("zoom",), "line": ("zoom",)}


@dataclass(frozen=True)
class Plot:
    """The choices that decide which cells are read, and how they are drawn."""

    name: str
    x: str
    by: str
    selection: Selection
    laws: tuple[str, ...]
    limits: tuple[str, ...]


@dataclass(frozen=True)
class View:
    plot: Plot
    fit: tuple[float, float]  # the range of x; an open end is infinite
    sliders: dict[str, float]  # empty while their line is off
    zoom: tuple[float, ...]  # the ends of x and then of y, or none


def edited(address: Address, key: str, texts: list[str]) -> Address:
    """An address with one choice changed."""
    void = (f"{key}@", "zoom") if key.startswith("at.") else _VOIDED.get(key, ())
    return {old: x for old, x in address.items() if not old.startswith(void)} | {key: texts or [""]}


def _variable(source: Source, chooser: Chooser) -> str:
    known = variables_of(source.cube)
    others = [name for name, variable in known.items() if variable.role != "law"]
    titles = {name: known[name].title for name in (*measures_of(source.cube), *others)}
    options = {name: name if name == x else f"{name}: {x}" for name, x in titles.items()}
    return chooser.one("show", "Show", options or {"": "nothing"})


def _axes(filled: pd.DataFrame, chooser: Chooser) -> tuple[str, str]:
    """The x axis and the curves' axis. By default each is the first with several labels."""

    def first_varied(dims: list[str], otherwise: str) -> str:
        return next((x for x in dims if x in filled and filled[x].nunique() > 1), otherwise)

    numeric = [dim for dim in filled if filled[dim].dtype.kind in "iuf"]
    numeric += ["gamma"] * ("N" in filled)
    dims = [dim for dim in dict.fromkeys([*_AGAINST, *numeric]) if dim in numeric]
    x = chooser.one("x", "Against", {x: x for x in dims}, lambda: first_varied(dims, dims[0]))
    dims = [dim for dim in filled if dim != (x if x in filled else "N")]
    options = {dim: dim for dim in (*dims, NO_CURVES)}
    return x, chooser.one("by", "A curve for each", options, lambda: first_varied(dims, NO_CURVES))


def _sliced(source: Source, chooser: Chooser, name: str, x: str, by: str) -> Slicer:
    filled, axes = source.filled(name), axes_of(source.cube)
    parts = {"": filled}
    if by == "dataset":
        parts = {str(key): rows for key, rows in filled.groupby(by, observed=True)}
        too_many = list(parts)[len(style.COLOURS) :]
        # All the cube's, so that the choice outlasts a measure which one of them lacks.
        known = readable(source.cube["dataset"].values.ravel().tolist())
        omitted = chooser.some("omit", "Leave out", known, too_many)
        parts = {key: rows for key, rows in parts.items() if key not in omitted}
    slicer = Slicer(chooser, name, parts)
    for dim in filled:
        if parts and dim not in (x if x in filled else "N", by):
            slicer.narrow(axes[dim])
    return slicer


def _is_finite(given: Any) -> bool:
    return not isinstance(given, str) and abs(given) < 1e300


def _fit_range(chooser: Chooser, rows: pd.DataFrame, x: str) -> tuple[float, float]:
    """Any number is kept, since the slice may lack a label only for now."""
    labels = (rows[x] if x in rows else rows["N"] / rows["d"]).unique().tolist()
    ends = []
    for end, unbounded, word in (("from", -math.inf, "smallest"), ("to", math.inf, "largest")):
        given = number_in(chooser.text(f"fit.{end}"))
        options = {"": word} | readable({*labels, *[given] * _is_finite(given)})
        chosen = chooser.one(f"fit.{end}", f"Fit {end}", options)
        ends.append(unbounded if chosen == "" else chosen)
    return min(ends), max(ends)


def _zoom(chooser: Chooser) -> tuple[float, ...]:
    if not (text := chooser.text("zoom")):
        return ()
    ends = tuple(map(number_in, text.split(",")))
    if len(ends) == 4 and all(map(_is_finite, ends)) and ends[0] < ends[1] and ends[2] < ends[3]:
        chooser.controls["zoom"] = Control("hidden", "", [text])
        return ends
    chooser.remarks.append("The zoom needs the ends of x and then of y, so it is left out.")
    return ()


def settle(source: Source, chooser: Chooser) -> View | str:
    """The view nearest to an address that the cube has data for, or else why there is none."""
    cube, name = source.cube, _variable(source, chooser)
    if not name or source.filled(name).empty:
        return f"No cell has {name or 'a value'} yet."
    x, by = _axes(source.filled(name), chooser)
    if not (slicer := _sliced(source, chooser, name, x, by)).parts:
        return "Every dataset is left out."
    known = {law: f"{short_title(cube, law)} ({law})" for law in laws_of(cube, name)}
    laws = chooser.some("law", "Laws", known, [USUAL_LAW] if USUAL_LAW in known else list(known))
    has_formulas = name == "regret" and "collision" in cube
    limits = chooser.some("limit", "Limits as d grows", _LIMITS) if has_formulas else ()
    names = [name, *lines_of(cube, name, laws), *["collision"] * bool(limits)]
    names += [fact for fact in FACTS if laws and fact in cube]  # that say where a law applies
    labels: list[dict[str, Any]] = [
        ({by: key} if by == "dataset" else {}) | own for key, own in slicer.labels.items()
    ]
    selection, rows = Selection(names, labels, slicer.ratios), pd.concat(slicer.parts.values())
    fit = _fit_range(chooser, rows, x)
    sliders = what_if.choose(chooser, source, selection, x) if has_formulas else {}
    return View(Plot(name, x, by, selection, laws, limits), fit, sliders, _zoom(chooser))
