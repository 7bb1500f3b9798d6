"""The figure that most views are: seed means against one axis, with lines drawn over them."""

from collections.abc import Mapping, Sequence
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from rfcube.errors import RfcubeError, nearest
from rfcube.inference.seeds import t_multiple
from rfcube.views import style

_AXES = ("dataset", "alpha", "beta", "gamma", "phi", "d", "n", "N", "k", "steps", "series")
_FOLLOWS = {"N": "gamma", "gamma": "N", "n": "phi", "phi": "n"}  # one of a pair fixes the other


def _follows_d(cells: pd.DataFrame, names: list[str]) -> bool:
    """Whether each d has an n of its own, as all the pairs that `rare = "drop"` leaves do."""
    others = [name for name in names if name != "n"]
    points = cells[["d", *names]].drop_duplicates()
    one_each = not points.duplicated(["d", *others]).any()
    return one_each and len(points.drop_duplicates(names)) > len(points.drop_duplicates(others))


def series_of(cells: pd.DataFrame, x: str) -> tuple[list[str], str]:
    """The columns that tell the curves apart, and a title that gives the constant ones."""
    ruled = [size for size in ("N", "n") if _FOLLOWS[size] in cells and x != _FOLLOWS[size]]
    skipped = {x, _FOLLOWS.get(x), *ruled}
    names = [name for name in _AXES if name in cells and name not in skipped]
    constant: list[str] = []
    by: list[str] = []
    if x == "d" and "n" in names and _follows_d(cells, names):
        names.remove("n")
        constant.append("n varies with d")
    distinct, count = cells[names].drop_duplicates(), 1
    for name in distinct:
        if distinct[name].nunique() == 1:
            constant.append(style.describe(name, distinct[name].iloc[0]))
        elif (finer := len(distinct[[*by, name]].drop_duplicates())) > count:
            by, count = [*by, name], finer
    return by, ", ".join(constant)


def seed_summary(
    cells: pd.DataFrame, keys: list[str], y: str, lines: Sequence[str]
) -> pd.DataFrame:
    """Means over seeds, with a 95% interval for `y`."""
    groups = cells.groupby(keys)
    means, seeds = groups[[y, *lines]].mean(), groups.size()
    margin = (groups[y].sem() * t_multiple(seeds.to_numpy(), 0.95)).fillna(0)
    low = (means[y] - margin).clip(lower=0 if cells[y].min() >= 0 else None)
    return means.assign(low=low, high=means[y] + margin, seeds=seeds).reset_index()


def _broken_line(means: pd.DataFrame, by: list[str], x: str, column: str, log: bool) -> np.ndarray:
    """One line for all the curves, with a gap between each and the next."""
    line = means[[x, column]].to_numpy(float, copy=True)
    line[log & ~(line[:, 1] > 0), 1] = np.nan
    starts: Any = np.flatnonzero(np.diff(means.groupby(by).ngroup())) + 1 if by else []
    return np.insert(line, starts, np.nan, axis=0)


def _lines(
    means: pd.DataFrame,
    drawn: pd.DataFrame,
    by: list[str],
    axes: list[Any],
    lines: Mapping[str, str],
    log: bool,
) -> list[Any]:
    """Where each curve has several lines they take its colour, and the legend shows the dashes."""
    keys = [key for key, _ in drawn.groupby(by)] if by else []
    coloured = len(lines) > 1 and 1 < len(keys) <= len(style.COLOURS)
    parts, layers = dict(iter(means.groupby(by))) if coloured else {}, []
    for index, (column, label) in enumerate(lines.items()):
        path = _broken_line(means, by, axes[0].name, column, log)
        if not np.isfinite(path[:, 1]).any():
            continue
        layers.append(
            style.line(hv.Curve(path[:1] if coloured else path, *axes, label=label), index)
        )
        for key, colour in zip(keys * coloured, style.COLOURS, strict=False):
            own = _broken_line(parts[key], [], axes[0].name, column, log)
            layers.append(style.line(hv.Curve(own, *axes), index, colour))
    return layers


def _markers(means: pd.DataFrame, by: list[str], axes: list[Any]) -> list[Any]:
    shown = [axes[1], ("low", "95% from"), ("high", "95% to"), "seeds", *by]
    groups = list(means.groupby(by)) if by else [((), means)]
    if len(groups) <= len(style.COLOURS):
        labels = [", ".join(map(style.describe, by, key)) or "measured" for key, _ in groups]
        return [
            style.points(hv.Scatter(part, axes[:1], shown, label=label), index)
            for index, (label, (_, part)) in enumerate(zip(labels, groups, strict=True))
        ]
    if len(by) > 1 or means[by[0]].dtype.kind not in "if":
        raise RfcubeError(f"{len(groups)} curves are too many to tell apart: select one {by[0]}")
    log, title = by[0] != "alpha" and means[by[0]].min() > 0, style.TITLES[by[0]]
    colours = {
        "color": by[0],
        "cmap": "viridis",
        "logz": bool(log),
        "colorbar": True,
        "clabel": title,
    }
    screen = {"size": 7, "tools": ["hover"]}
    return [style.styled(hv.Scatter(means, axes[:1], shown), screen, {"s": 20}, **colours)]


def curves(
    cells: pd.DataFrame,
    x: str,
    y: str,
    title: str,
    lines: Mapping[str, str] | None = None,
    logx: bool | None = None,
    logy: bool | None = None,
) -> Any:
    """`y`, called `title`, against `x`. `lines` maps the columns drawn as lines to their labels.

    By default y is on a log scale unless some of it is 0 on a linear x axis. Points that a log
    scale cannot show are counted in the title.
    """
    lines = lines or {}
    if x not in (numeric := [name for name in style.TITLES if name in cells]):
        raise RfcubeError(f"cannot plot against '{x}'; {nearest(x, numeric)}")
    if (cells := cells[cells[y].notna()]).empty:
        return style.notice(f"No cell of this selection has {y}.")
    by, constants = series_of(cells, x)
    means = seed_summary(cells, [*by, x], y, list(lines))
    logx = x not in ("gamma", "alpha", "beta") if logx is None else logx
    logy = logx and (means[y] > 0).any() if logy is None else logy
    visible = ((means[y] > 0) | (not logy)) & ((means[x] > 0) | (not logx))
    if not visible.any():
        return style.notice("Every value is 0, which a log scale cannot show.", constants)
    if hidden := (~visible).sum():
        constants += f" ({hidden} at 0 not shown)"
    drawn = means[visible]
    reach = drawn[[y, "high", *lines, *([] if logy else ["low"])]].to_numpy(float)
    # On a log scale, a line that plunges to 0 must not squash the measurements.
    ylim = style.limits(reach[reach > drawn[y].min() / 10] if logy else reach, logy)
    xlim = style.limits(drawn[x].to_numpy(float), logx)
    # Soft ranges, which widen if the user lays something else over the figure.
    axes = [
        hv.Dimension(x, label=style.TITLES[x], soft_range=xlim),
        hv.Dimension(y, label=title, soft_range=ylim),
    ]
    layers = _lines(means, drawn, by, axes, lines, logy)
    if drawn["seeds"].max() > 1:
        ends = drawn[x], drawn["low"].clip(lower=ylim[0]), drawn[x], drawn["high"]
        bars = hv.Segments(ends, [*axes, f"{x} again", "high"])
        layers.append(style.styled(bars, {"line_width": 1}, {"linewidth": 0.8}, color=style.INK))
    for layer in layers:
        style.styled(layer, {}, {}, apply_ranges=False)
    figure = hv.Overlay([*_markers(drawn, by, axes), *layers])
    scales: dict[str, Any] = {"logx": bool(logx), "logy": bool(logy)}
    return style.framed(figure, constants, padding=0, default_span=0, **scales)
