"""The figure that most views are: seed means against one axis, with lines drawn over them."""

from collections.abc import Mapping, Sequence
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from rfcube.errors import RfcubeError, nearest
from rfcube.inference.seeds import seed_margin
from rfcube.query.described import RATIOS
from rfcube.query.summary import means_over_seeds
from rfcube.schema import Variable
from rfcube.views import layers, style
from rfcube.views.ticks import zero_on_log_scale
from rfcube.views.words import Axes, counted

_FIRST = ("dataset", "alpha", "beta", "gamma", "phi", "d", "n", "N")  # in legends and titles
_RULED = {"gamma": "N", "phi": "n"}  # one of a pair fixes the other


def _follows_d(cells: pd.DataFrame, names: list[str]) -> bool:
    """Whether each d has an n of its own, as all the pairs that `rare = "drop"` leaves do."""
    others = [name for name in names if name != "n"]
    points = cells[["d", *names]].drop_duplicates()
    one_each = not points.duplicated(["d", *others]).any()
    return one_each and len(points.drop_duplicates(names)) > len(points.drop_duplicates(others))


def series_of(cells: pd.DataFrame, x: str, axes: Axes) -> tuple[list[str], str]:
    """The columns that tell the curves apart, and a title that gives the constant ones."""
    skipped = {x, "seed"}
    for ratio, size in _RULED.items():
        if ratio in cells and axes.get(ratio) == RATIOS[ratio]:
            skipped.add(ratio if x == size else size)
    ordered = dict.fromkeys([*(name for name in _FIRST if name in axes), *axes])
    names = [name for name in ordered if name in cells and name not in skipped]
    constant: list[str] = []
    by: list[str] = []
    if x == "d" and "n" in names and _follows_d(cells, names):
        names.remove("n")
        constant.append("n varies with d")
    distinct, count = cells[names].drop_duplicates(), 1
    for name in distinct:
        if distinct[name].nunique(dropna=False) == 1:
            constant.append(style.legend_text(axes[name], distinct[name].iloc[0]))
        elif (finer := len(distinct[[*by, name]].drop_duplicates())) > count:
            by, count = [*by, name], finer
    return by, ", ".join(constant)


def each_cell_once(cells: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Two values of γ may round to one width, which must not count as two seeds."""
    if RATIOS.keys().isdisjoint(cells):
        return cells
    return cells.drop_duplicates([key for key in (*keys, "seed") if key in cells])


def titled(title: str, notes: Sequence[str]) -> str:
    """With what the figure cannot show, in brackets."""
    return f"{title} ({'; '.join(notes)})".lstrip() if notes else title


def lacking(label: str, known: np.ndarray, series: Sequence[layers.Series] = ()) -> list[str]:
    """For the title, where a line has no value: in the whole figure, or along whole curves."""
    without = [curve.label for curve in series if not known[curve.rows].any()]
    if not known.any():
        return [f"{label} does not apply"]
    which = " or ".join(without) if len(without) < 4 else f"{len(without)} of the curves"
    return [f"{label} does not apply to {which}"] * bool(without)


def _notes(
    means: pd.DataFrame,
    y: str,
    shown: np.ndarray,
    lines: Mapping[str, str],
    series: list[layers.Series],
    logy: bool,
) -> list[str]:
    """For the title, a count of what the axes cannot hold."""
    hidden, notes = means[y].to_numpy()[~shown], []
    if len(hidden):
        below = "or below " * bool((hidden < 0).any())
        notes.append(f"{counted(len(hidden), 'point')} at {below}0 not shown")
    if count := (means["infinite"] > 0).sum():
        notes.append(f"{count} infinite (diverged), at the edge")
    for column, label in lines.items():
        values = means[column].to_numpy(float)
        notes += lacking(label, ~np.isnan(values), series)
        if count := np.isinf(values).sum():
            notes.append(f"{label} infinite at {counted(count, 'point')}")
        if logy and (count := (values[shown] <= 0).sum()):
            notes.append(f"{label} not above 0 at {counted(count, 'point')}")
    return notes


def _drawable(values: pd.Series, log: bool) -> np.ndarray:
    array = values.to_numpy(float)
    return np.where(np.isfinite(array) & ((array > 0) | (not log)), array, np.nan)


def _lines(
    means: pd.DataFrame,
    series: list[layers.Series],
    dims: list[Any],
    lines: Mapping[str, str],
    logx: bool,
    logy: bool,
) -> list[Any]:
    """A line takes its curve's colour, unless it is the same for all of the curves."""
    x, drawn = means[dims[0].name].to_numpy(float), []
    _, first, back = np.unique(x, return_index=True, return_inverse=True)
    common = [layers.Series("", style.INK, first)]
    for dash, (column, label) in enumerate(lines.items()):
        if np.isfinite(y := _drawable(means[column], logy)).any():
            alike = np.array_equal(y[first][back], y, equal_nan=True)
            shared = alike and (len(first) < len(x) or len(series) == 1)
            drawn.append(layers.line(x, y, common if shared else series, dims, logx, label, dash))
    return drawn


def _heights(means: pd.DataFrame, y: str, lines: Sequence[str], log: bool) -> tuple[float, float]:
    """A line that plunges to 0 on a log scale, or climbs to a pole, must not squash the means."""
    reach = means[[y, "high", *lines, *([] if log else ["low"])]].to_numpy(float)
    reach = reach[reach > means[y].min() / 10] if log else reach
    top = max(means["high"].max(), (100 if log else 10) * means[y].abs().max()) or np.inf
    return style.limits(reach[reach <= top], log)


def curves(
    cells: pd.DataFrame,
    x: str,
    y: str,
    variable: Variable,
    axes: Axes,
    lines: Mapping[str, str] | None = None,
    logx: bool | None = None,
    logy: bool | None = None,
    notes: Sequence[str] = (),
) -> Any:
    """The column `y` against `x`. `lines` maps the columns drawn as lines to their labels.

    By default x has its axis's scale, and y its variable's if x is on a log scale. A label of 0
    has a place of its own on a log scale. Values that one cannot show are counted in the title,
    after any `notes`. Markers mean measurements, so a law is drawn as lines even if it is `y`.
    """
    lines = lines or {}
    numeric = [k for k, axis in axes.items() if k in cells and axis.type is not str and k != "seed"]
    if x not in numeric:
        raise RfcubeError(f"cannot plot against '{x}'; {nearest(x, numeric)}")
    if (cells := cells[cells[y].notna()]).empty:
        return style.notice(f"No cell of this selection has {y}.", titled("", notes))
    by, title = series_of(cells, x, axes)
    means = means_over_seeds(each_cell_once(cells, [*by, x]), [*by, x], y, [*lines], seed_margin)
    means["low"] = means["low"].fillna(means[y]).clip(lower=0 if cells[y].min() >= 0 else None)
    means["high"] = means["high"].fillna(means[y])
    labels, values = means[x].to_numpy(float), means[y].to_numpy()
    finite = np.isfinite(values)
    logx = axes[x].scale == "log" if logx is None else logx
    if logy is None:
        logy = logx and variable.scale == "log" and (values[finite] > 0).any()
    logx, logy = bool(logx and labels.min() >= 0 and labels.max() > 0), bool(logy)
    shown = (values > 0) | ~finite | (not logy)
    if not shown.any():
        return style.notice("No value is above 0, which a log scale needs.", title)
    if not (measured := shown & finite).any():
        return style.notice(f"No mean can be drawn: {(~finite).sum()} are infinite.", title)
    series, shades, scale = layers.told_apart(means, [axes[name] for name in by])
    title = titled(title, [*notes, *_notes(means, y, shown, lines, series, logy)])
    tips, place = ["seeds", *by], x
    options: dict[str, Any] = {"logx": logx, "logy": logy, "padding": 0, "default_span": 0}
    if logx and labels.min() == 0:
        means[place := layers.PLACE] = np.where(labels == 0, zero_on_log_scale(labels), labels)
        tips.append(x)
        options["xticks"] = style.ticks_with_zero(labels)
    columns = {str(name): means[name].to_numpy() for name in means} | shades
    ylim = _heights(means[measured], y, list(lines), logy)
    if not finite.all():  # a row of their own, past the finite values
        columns[y], ylim = values.clip(*ylim), style.limits(np.array(ylim), logy)
    along = columns[place].astype(float)
    # Soft ranges, which widen if the user lays something else over the figure.
    dims = [
        hv.Dimension(place, label=axes[x].title, soft_range=style.limits(along[shown], logx)),
        hv.Dimension(y, label=variable.title, soft_range=ylim),
    ]
    if variable.role == "law":
        drawn = layers.law_alone(columns, _drawable(means[y], logy), series, dims, scale, logx)
    else:
        drawn = layers.markers(columns, series, dims, tips, scale, measured)
        if columns["seeds"][measured].max() > 1:
            least = ylim[0] / 1e6 if logy else None  # out of sight, even in a wider view
            ends = along, columns["low"].clip(min=least), along, columns["high"]
            bars = hv.Segments(tuple(end[measured] for end in ends), [*dims, f"{x} again", "high"])
            drawn.append(style.strokes(bars))
    drawn += layers.arrows(columns, series, dims, tips)
    drawn += _lines(means, series, dims, lines, logx, logy)
    return style.framed(hv.Overlay(drawn), title, **options)
