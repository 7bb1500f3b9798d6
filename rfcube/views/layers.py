"""The layers of a figure of curves: their markers, and the lines that are drawn with them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import holoviews as hv
import numpy as np
import pandas as pd

from rfcube.errors import RfcubeError
from rfcube.schema import Axis
from rfcube.views import style
from rfcube.views.ticks import zero_on_log_scale

type Columns = dict[str, np.ndarray]  # which HoloViews reads much faster than a DataFrame
PLACE, _SHADE = "place on the axis", "shade of the curve"  # no axis of a cube can be so named
_OF_A_LINE = ["colour_of_line", "name_of_line", "name_of_curve"]


class Series(NamedTuple):
    """One curve. `rows` are its places in the table of means."""

    label: str
    colour: str
    rows: np.ndarray


def told_apart(
    means: pd.DataFrame, by: Sequence[Axis]
) -> tuple[list[Series], Columns, dict[str, Any]]:
    """The curves. Too many for a legend get a colour bar, whose column and options follow."""
    if not by:
        return [Series("", style.COLOURS[0], np.arange(len(means)))], {}, {}
    groups = means.groupby([axis.name for axis in by], dropna=False)
    numbers = groups.ngroup().to_numpy()
    rows = [np.flatnonzero(numbers == number) for number in range(groups.ngroups)]
    keys = zip(*(means[axis.name].to_numpy()[[own[0] for own in rows]] for axis in by), strict=True)
    labels = [", ".join(map(style.legend_text, by, key, strict=True)) for key in keys]
    if len(rows) <= len(style.COLOURS):
        return list(map(Series, labels, style.COLOURS, rows, strict=False)), {}, {}
    if len(by) > 1 or by[0].type is str:
        which = " or one ".join(axis.name for axis in by)
        raise RfcubeError(f"{len(rows)} curves are too many to tell apart: select one {which}")
    shades, title = means[by[0].name].to_numpy(float), by[0].title
    if (log := by[0].scale == "log" and shades.min() >= 0) and shades.min() == 0:
        shades = np.where(shades == 0, zero_on_log_scale(shades), shades)
        title += " (the darkest is 0)"
    along = (np.log(shades) if log else shades)[[own[0] for own in rows]]
    colours = style.shades((along - along.min()) / np.ptp(along))
    scale = {"color": _SHADE, "cmap": style.SHADES, "logz": bool(log), "clabel": title}
    scale |= {"colorbar": True, "clim": (shades.min(), shades.max())}
    return list(map(Series, labels, colours, rows, strict=True)), {_SHADE: shades}, scale


def _rows(kind: Any, columns: Columns, rows: Any, *dims: Any, label: str = "") -> Any:
    own = {name: column[rows] for name, column in columns.items()}
    return kind(own, *dims, label=label, datatype=["dictionary"])


def _hover(x: Any, others: list[Any]) -> dict[str, Any]:
    """Where 0 has a place on a log scale, that place is no label, and must not read as one."""
    return {"hover_tooltips": [dim.label for dim in [x] * (x.name != PLACE) + others]}


def markers(
    columns: Columns,
    curves: list[Series],
    dims: list[Any],
    tips: list[str],
    scale: dict[str, Any],
    shown: np.ndarray,
) -> list[Any]:
    """The means in the rows that are shown."""
    values = [dims[1], *map(hv.Dimension, [("low", "95% from"), ("high", "95% to"), *tips])]
    screen = _hover(dims[0], values)
    if scale:
        marks = _rows(hv.Scatter, columns, shown, dims[:1], [*values, _SHADE])
        return [style.styled(marks, {"size": 7, **screen}, {"s": 20}, **scale)]
    layers = []
    for index, (label, _, rows) in enumerate(curves):
        own, name = rows[shown[rows]], label or "measured"
        marks = _rows(hv.Scatter, columns, own, dims[:1], values, label=name)
        layers.append(style.points(marks, index, **screen))
    return layers


def arrows(columns: Columns, curves: list[Series], dims: list[Any], tips: list[str]) -> list[Any]:
    """The means that are infinite."""
    values = list(map(hv.Dimension, [("infinite", "infinite seeds"), *tips]))
    infinite, screen = columns["infinite"] > 0, _hover(dims[0], values)
    return [
        style.arrows(_rows(hv.Points, columns, own, dims, values), colour, **screen)
        for _, colour, rows in curves
        if len(own := rows[infinite[rows]])
    ]


def _path(x: np.ndarray, y: np.ndarray, dims: list[Any], logx: bool) -> Columns:
    """A line with gaps. A point that has no neighbour to be joined to is a short dash."""
    known = np.pad(np.isfinite(y), 1)
    lone = known[1:-1] & ~known[:-2] & ~known[2:]
    low, high = dims[0].soft_range
    ratio, gap = ((high / low) ** 0.02, 0) if logx else (1, (high - low) * 0.02)
    ends = np.c_[np.where(lone, x / ratio - gap, x), x * ratio + gap]
    kept = np.c_[np.ones_like(lone), lone]
    return {dims[0].name: ends[kept], dims[1].name: np.c_[y, y][kept]}


def line(
    x: np.ndarray,
    y: np.ndarray,
    curves: list[Series],
    dims: list[Any],
    logx: bool,
    label: str,
    dash: int = 0,
    key: str = style.INK,
) -> Any:
    """One layer for some curves, each in its own colour. The legend has it in the colour `key`."""
    paths = [
        _path(x[rows], y[rows], dims, logx)
        | dict(zip(_OF_A_LINE, (colour, label, name), strict=True))
        for name, colour, rows in curves
        if np.isfinite(y[rows]).any()
    ]
    # A legend shows the first path. One of no length draws nothing else.
    first = np.flatnonzero(np.isfinite(y))[[0, 0]]
    paths.insert(0, paths[0] | {dims[0].name: x[first], dims[1].name: y[first], _OF_A_LINE[0]: key})
    tips = [("line", "@name_of_line"), ("curve", "@name_of_curve"), (dims[1].label, "$snap_y")]
    hover = {"hover_tooltips": tips if curves[0].label else tips[::2]}
    lines = hv.Contours(paths, dims, _OF_A_LINE, label=label)
    return style.line(lines, dash, _OF_A_LINE[0], hover, apply_ranges=False, show_legend=True)


def law_alone(
    columns: Columns,
    y: np.ndarray,
    curves: list[Series],
    dims: list[Any],
    scale: dict[str, Any],
    logx: bool,
) -> list[Any]:
    """Curves with no measurement, as lines. Markers of no size hold the axes and a colour bar."""
    x, known = columns[dims[0].name].astype(float), np.isfinite(y)
    unseen = _rows(hv.Scatter, columns, known, dims[:1], [dims[1], *[_SHADE] * bool(scale)])
    layers = [style.styled(unseen, {"size": 0}, {"s": 0}, **scale)]
    if scale:
        return [*layers, line(x, y, curves, dims, logx, dims[1].label)]
    return layers + [
        line(x, y, [curve], dims, logx, curve.label or dims[1].label, key=curve.colour)
        for curve in curves
        if known[curve.rows].any()
    ]
