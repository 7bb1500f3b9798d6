"""A dataset's figures: for each measure and axis, the slice that has most to show."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.data.synthetic import zipf_probabilities
from rfcube.errors import RfcubeError
from rfcube.inference import TOLERANCE
from rfcube.query.described import is_corpus
from rfcube.query.provenance import stored_corpus
from rfcube.schema import DIMS, Axis
from rfcube.views.report.chart import MOST_CURVES, Chart
from rfcube.views.report.results import TERMS, Results
from rfcube.views.words import (
    Axes,
    capital,
    counted,
    interval,
    joined,
    number,
    percent,
    setting,
    span,
)

_MOST_POINTS = 32  # of a curve


@dataclass(frozen=True)
class Figure:
    title: str
    chart: Chart
    caption: str


type Drawing = Callable[[], Figure | str | None]  # or why it cannot be drawn, or nothing to draw


def _free_axes(rows: pd.DataFrame, axes: Axes) -> list[str]:
    """The axes that vary, less those that follow an earlier one, as n may follow d."""
    free: list[str] = []
    for name in axes:
        if name in rows and rows[name].nunique() > 1:
            pairs = (rows[[other, name]].drop_duplicates()[other] for other in free)
            free += [name] * (not any(labels.is_unique for labels in pairs))
    return free


def _spread(labels: pd.Series, most: int) -> pd.Series:
    """Which rows have one of a few labels, spread from the first to the last."""
    distinct = np.unique(labels)
    return labels.isin(distinct[np.linspace(0, len(distinct) - 1, most).round().astype(int)])


def _richest(rows: pd.DataFrame, x: str, by: str, free: list[str]) -> pd.DataFrame:
    """The slice with most finite points after each curve's first; of those, the largest labels."""
    if fixed := [name for name in free if name not in (x, by)]:
        slices = rows.groupby(fixed).ngroup().to_numpy()
        points = np.bincount(slices, rows.duplicated([*fixed, by]) & (rows.get("infinite", 0) == 0))
        rows = rows[slices == len(points) - 1 - points[::-1].argmax()]
    rows = rows[_spread(rows[by], MOST_CURVES)].sort_values([by, x])
    return pd.concat(curve[_spread(curve[x], _MOST_POINTS)] for _, curve in rows.groupby(by))


def _where(rows: pd.DataFrame, axes: Axes, drawn: list[str], of: str) -> str:
    """A caption's account of the labels that a figure does not draw, and of what it leaves out."""
    others = {name: axis for name, axis in axes.items() if name in rows and name not in drawn}
    others = {name: axis for name, axis in others.items() if rows[name].notna().any()}
    varied = [others.pop(name).symbol for name in list(others) if rows[name].nunique() > 1]
    sentences = [f"At {setting(others, rows.iloc[0])}."] if others else []
    sentences += [f"The points differ in {joined(varied)} too."] if varied else []
    return " ".join([*sentences, f"It shows {len(rows):,} of {of}."])


def _points(rows: pd.DataFrame, axes: Axes, by: str, **columns: object) -> pd.DataFrame:
    """A chart's columns. Those not given are taken from `rows`."""
    records = rows[[name for name in axes if name in rows]].to_dict("records")
    names = [setting({by: axes[by]}, row) for row in records] if by in axes else "measured"
    points = pd.DataFrame({"curve": names, "low": np.nan, "high": np.nan} | columns, rows.index)
    values = [
        interval(*x, digits=5) for x in zip(points["y"], points["low"], points["high"], strict=True)
    ]
    return points.assign(
        tip=[f"{setting(axes, x)}: {y}" for x, y in zip(records, values, strict=True)]
    )


def _markers(rows: pd.DataFrame) -> str:
    seeds, diverged = rows["seeds"], (rows["infinite"] > 0).sum()
    if seeds.max() == 1:
        text = "Markers are measurements from one seed, so they have no intervals."
    else:
        text = f"Markers are measured means over {span(seeds)} seeds, with 95% intervals"
        text += " where there are several." if seeds.min() == 1 else "."
    return text + f" At {counted(diverged, 'setting')} a fit diverged, to ∞." * bool(diverged)


def _out_of_range(results: Results, name: str, drawn: Iterable[str], rows: pd.DataFrame) -> str:
    """A law with no verdicts, as the bias's may be, has the range of one that assumes the same."""
    laws, keys = results.names.laws, [axis for axis in results.names.axes if axis in rows]
    assumed = [laws[law].assumes for law in drawn if law in laws]
    alike = [x for x in results.names.laws_of(name) if laws[x].assumes in assumed]
    if not (tested := [results.tested[x] for x in alike if x in results.tested]):
        return ""
    out = pd.concat(own.loc[own["verdict"] == "out of range", keys] for own in tested)
    count = len(out.drop_duplicates().merge(rows[keys]))
    which = "The law is out of its" if len(assumed) == 1 else "The laws are out of their"
    return f" {which} range at {counted(count, 'setting')}." * bool(count)


def _curves(
    results: Results, name: str, x: str, free: list[str], lines: Mapping[str, str], title: str = ""
) -> Figure | None:
    """A measure against an axis, with a curve for each width, or else for each of another label."""
    means, axes, variable = results.means[name], results.names.axes, results.names.variables[name]
    others = sorted(set(free) - {x}, key=lambda axis: (axis != "N", axis in DIMS, free.index(axis)))
    rows = _richest(means, x, by := (*others, "dataset")[0], free)
    if x != _first_axis(free) and rows[by].is_unique:
        return None
    drawn = {f"line {index}": column for index, column in enumerate(lines)}
    columns = {"x": x, "y": name, "low": "low", "high": "high", **drawn}
    points = _points(rows, axes, by, **{key: rows[column] for key, column in columns.items()})
    y = Axis(name, variable.title, scale=variable.scale)
    chart = Chart(points, axes[x], y, {key: lines[column] for key, column in drawn.items()})
    where = _where(rows, axes, [x, by], counted(len(means), "setting"))
    title = title or f"{capital(variable.title)}, against {axes[x].title}"
    caption = f"{_markers(rows)}{_out_of_range(results, name, lines, rows)} {where}"
    return Figure(title, chart, caption)


def _gaps(results: Results, name: str, x: str, free: list[str]) -> Figure:
    """Each law's gap, at the settings that are in its range."""
    names, laws = results.names, _laws_in_range(results, name)
    tested = pd.concat(results.tested[law].assign(prediction=at) for at, law in enumerate(laws))
    rows = _richest(tested := tested[tested["verdict"] != "out of range"], x, "prediction", free)
    ends = {end: 100 * (rows[end] / rows["predicted"] - 1) for end in ("low", "high")}
    curves = [names.titles[laws[at]] for at in rows["prediction"]]
    points = _points(rows, names.axes, "", x=rows[x], y=100 * rows["gap"], curve=curves, **ends)
    y = Axis("gap", "gap: measured above predicted, in %", scale="linear")
    bars = ", and bars their 95% intervals" * bool(rows["low"].notna().any())
    caption = (
        f"Markers are measured gaps{bars}. The band is the tolerance. "
        f"{_where(rows, names.axes, [x], counted(len(tested), 'comparison') + ' in range')}"
    )
    title = f"{capital(names.variables[name].title)}: the gap to each law"
    return Figure(title, Chart(points, names.axes[x], y, {}, 100 * TOLERANCE), caption)


def _regime_map(results: Results) -> Figure:
    slopes, axes = results.slopes, results.names.axes
    rows = _richest(slopes, "N", "alpha", [])
    beta, limit = np.log(rows["N"]) / np.log(rows["d"]), (rows["alpha"] - 1).clip(lower=0)
    points = _points(rows, axes, "alpha", x=beta, y=rows["local_slope"], limit=limit)
    x = Axis("beta", "β = log N / log d, which is 1 where N = d", scale="linear")
    y = Axis("slope", "exponent along N", scale="linear")
    caption = (
        "Markers are measured: how steeply log regret falls with log N, around each width. "
        "They are level where a power law holds. For an endless vocabulary theory gives α − 1 "
        "above α = 1, and 0 below. "
        + _where(rows, axes, ["N", "alpha"], counted(len(slopes), "slope"))
    )
    chart = Chart(points, x, y, {"limit": "limit as d grows"})
    return Figure("Regime map: the exponent at each width", chart, caption)


def _ranks(cube: xr.Dataset, dataset: str) -> Figure | str:
    try:
        corpus = stored_corpus(cube, dataset)
    except RfcubeError as error:
        return f"The figure of rank against frequency is left out ({error})."
    seen = np.count_nonzero(corpus.frequencies)
    ranks = np.unique(np.geomspace(1, seen, _MOST_POINTS).round().astype(int))
    shares = corpus.frequencies[ranks - 1] / corpus.tokens
    zipf, axis = zipf_probabilities(corpus.types, corpus.alpha)[ranks - 1], Axis("rank", "rank")
    points = _points(
        pd.DataFrame({"rank": ranks}), {"rank": axis}, "", x=ranks, y=shares, zipf=zipf
    )
    lines = {"zipf": f"Zipf's law with α = {number(corpus.alpha, 4)}"}
    caption = (
        f"Markers are counts at {len(ranks)} of the {seen:,} ranks. The commonest word is "
        f"{percent(shares[0])} of the text."
    )
    chart = Chart(points, axis, Axis("share", "share of the text"), lines)
    return Figure("Rank against frequency", chart, caption)


def _first_axis(free: list[str]) -> str:
    """The last of the usual axes that varies, which is N if it does; or else one of its own."""
    return max(["N"] * (not free) + free[::-1], key=lambda axis: axis in DIMS)


def _laws_in_range(results: Results, name: str) -> list[str]:
    scores = results.scores
    return [law for law in results.names.laws_of(name) if law in scores and len(scores[law].gaps)]


def _of_measure(results: Results, name: str) -> Iterator[Drawing]:
    """From the most telling. Only regret is drawn against every size."""
    names, means = results.names, results.means[name]
    law, beside = results.closest_law(name), names.variables[name].beside
    lines = {law: names.titles[law]} if law else {}
    if beside in means and beside != name:
        lines[beside] = names.variables[beside].legend or names.variables[beside].title
    first = _first_axis(free := _free_axes(means, names.axes))
    yield partial(_curves, results, name, first, free, lines)
    if _laws_in_range(results, name):
        yield partial(_gaps, results, name, first, free)
    for x in free:
        if x != first and (name == "regret" or x not in DIMS):
            yield partial(_curves, results, name, x, free, lines)
    if name == "regret":
        terms = {law: names.titles[law] for law in names.laws_of(*TERMS)}
        x, title = "n" if "n" in free else first, "Regret, and its predicted bias and variance"
        yield partial(_curves, results, name, x, free, terms, title)
        if len(results.slopes):
            yield partial(_regime_map, results)


def gallery(
    cube: xr.Dataset, dataset: str, results: Results, most: int
) -> tuple[list[Figure], list[str]]:
    """Up to `most` figures, and notes of the rest. No measure has a second before each has one."""
    groups = [list(_of_measure(results, name)) for name in results.means]
    if groups and is_corpus(cube, dataset):
        groups[0].append(partial(_ranks, cube, dataset))
    places = sorted((rank, at) for at, group in enumerate(groups) for rank in range(len(group)))
    drawn = [groups[at][rank]() for at, rank in sorted(place[::-1] for place in places[:most])]
    notes = [x for x in drawn if isinstance(x, str)]
    if len(places) > most:
        left_out = counted(len(places) - most, "more figure")
        notes.append(f"To keep this report short, it leaves out {left_out} of this dataset.")
    return [x for x in drawn if isinstance(x, Figure)], notes
