"""Where a chart's marks go, in percent of its frame, for `chart.html` to draw as SVG.

So a chart fits any screen or sheet with its type at one size, and loads no plotting library.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rfcube.schema import Axis
from rfcube.views.ticks import round_ticks
from rfcube.views.words import label

MOST_CURVES = 8  # the page has a colour and a shape for each
_MOST_TICKS = 5
_MARGIN, _OWN_ROW = 4, 14  # in percent


class Scale:
    """An axis that holds these values, and those of the bars and lines that would not squash them.

    An infinity has a row of its own past the rest, and so has 0 on a log scale.
    """

    def __init__(self, axis: Axis, values: Any, bars: Any = (), lines: Any = ()) -> None:
        values = np.asarray(values, float)
        finite = values[np.isfinite(values)]
        self.title = axis.title
        self._log = axis.scale == "log" and bool((finite >= 0).all() and finite.any())
        least = 0 if self._log and 0 in values else -math.inf
        rows = {least: _MARGIN, math.inf: 100 - _MARGIN}
        self._rows = {value: place for value, place in rows.items() if value in values}
        low, high = self._ends(*map(self._steps, (values, bars, lines)))
        self._low, self._start = low, _MARGIN + _OWN_ROW * (least in self._rows)
        end = 100 - _MARGIN - _OWN_ROW * (math.inf in self._rows)
        self._slope = (end - self._start) / (high - low)
        ends = np.array([low, high]) + np.array([-1, 1]) * _MARGIN / self._slope
        first, last = 10 ** ends.clip(-300, 300) if self._log else ends
        ticks = [*self._rows, *round_ticks(first, last, self._log, _MOST_TICKS)]
        self.ticks = list(zip(self(ticks).tolist(), map(label, ticks), strict=True))

    def _steps(self, values: Any) -> np.ndarray:
        """Values in the units in which the axis is even."""
        values = np.asarray(values, float).ravel()
        with np.errstate(divide="ignore"):
            return np.log10(values.clip(0)) if self._log else values

    def _ends(self, own: np.ndarray, bars: np.ndarray, lines: np.ndarray) -> tuple[float, float]:
        own = own[np.isfinite(own)] if np.isfinite(own).any() else np.zeros(1)
        low, high = own.min(), own.max()
        room = 0.3 if self._log else max(high - low, abs(high) / 10) or 1
        for others, reach in ((bars, room), (lines, 10 * room)):
            own = np.append(own, others[(others >= low - reach) & (others <= high + reach)])
        is_flat = np.ptp(own) <= 1e-9 * room
        return own.min() - room * is_flat, own.max() + room * is_flat

    def __call__(self, values: Any) -> np.ndarray:
        """Places from 0 to 100; beyond those for a value that the axis does not reach."""
        places = (self._start + self._slope * (self._steps(values) - self._low)).clip(-1e3, 1e3)
        for value, place in self._rows.items():
            places[np.asarray(values) == value] = place
        return places.round(2)


def _path(x: np.ndarray, y: np.ndarray) -> Iterator[str]:
    """SVG's commands for a line with gaps. A point with no neighbour becomes a short dash."""
    known = np.pad(~np.isnan(y), 1)
    for at in np.flatnonzero(known[1:-1]):
        point = f"{x[at]:g} {100 - y[at]:.2f}"
        yield f"L{point}" if known[at] else f"M{point}" + "m-3 0h6" * (not known[at + 2])


@dataclass(frozen=True)
class Curve:
    name: str
    marks: list[tuple[float, float, float, float, str]]  # x, y, the interval's ends, hover text
    paths: list[str]


class Chart:
    """Measurements as markers, with their intervals, and predictions as lines.

    Parameters
    ----------
    rows : DataFrame
        With the columns `x`, `y`, `low`, `high`, `curve` (its name) and `tip`, in the order of x.
    lines : mapping
        Further columns to draw as lines, and what the legend calls each.
    band : float
        Half the height of a shaded band around 0, if any.
    """

    def __init__(
        self, rows: pd.DataFrame, x: Axis, y: Axis, lines: Mapping[str, str], band: float = 0
    ) -> None:
        lines = {column: name for column, name in lines.items() if rows[column].notna().any()}
        edges = [-band, band] if band else []
        self.x = Scale(x, rows["x"])
        self.y = Scale(y, np.append(rows["y"], edges), rows[["low", "high"]], rows[list(lines)])
        self.band, across = self.y(edges).tolist(), self.x(rows["x"])
        up = {column: self.y(rows[column]) for column in ("y", "low", "high", *lines)}
        self.lines = [
            name + " (leaves the frame)" * bool((np.abs(up[column] - 50) > 50).any())
            for column, name in lines.items()
        ]
        bars = (
            np.where(np.isnan(up[end]), up["y"], up[end]).clip(0, 100) for end in ("low", "high")
        )
        self.cuts_bars = bool((up["low"] < 0).any() or (up["high"] > 100).any())
        marks = list(zip(across, up["y"], *bars, rows["tip"], strict=True))
        self.curves = [
            Curve(
                str(name),
                [marks[index] for index in at],
                ["".join(_path(across[at], up[column][at])) for column in lines],
            )
            for name, at in rows.groupby("curve", sort=False).indices.items()
        ]
