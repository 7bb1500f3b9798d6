"""Names, colours and options, for the screen (Bokeh) and for paper (Matplotlib)."""

import textwrap
from numbers import Real
from typing import Any

import holoviews as hv
import holoviews.plotting.bokeh
import numpy as np
from bokeh.core.validation import silence, warnings
from bokeh.models import (
    FixedTicker,
    LogAxis,
    LogColorMapper,
    LogTicker,
)
from bokeh.palettes import Viridis256

from rfcube.schema import Axis
from rfcube.views.ticks import short_log_ticks, tick_texts, zero_on_log_scale

silence(warnings.FIXED_SIZING_MODE)  # it overlooks that a figure's frame has a fixed size

# Okabe and Ito's palette, which the colour-blind can tell apart. Markers differ too.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933"]
MARKERS = [
    *(("circle", "o"), ("square", "s"), ("triangle", "^"), ("diamond", "D")),
    *(("inverted_triangle", "v"), ("hex", "h"), ("star", "*"), ("plus", "P")),
]
DASHES = [(), (6, 3), (1.5, 2.5), (7, 2, 1.5, 2), (12, 4), (3, 3), (9, 2, 1.5, 2, 1.5, 2)]
INK = "#444444"
SHADES = list(Viridis256)  # by its name, HoloViews would load Matplotlib to find it
HOVER = {"tools": ["hover"]}
ASPECT = 1.4
_TITLE_LINE = 72  # characters


def label_text(label: Any) -> str:
    if isinstance(label, str):
        return label.replace("$", r"\$") if label.count("$") > 1 else label  # not mathematics
    if not isinstance(label, Real):
        return str(label)
    whole = float(label).is_integer() and abs(float(label)) < 1e10
    number = f"{int(float(label)):,}" if whole else f"{label:.4g}"
    power = f"{label:.0e}".replace("e+0", "e").replace("e+", "e")
    return power if float(label) >= 1e6 and float(power) == label else number


def legend_text(axis: Axis, label: Any) -> str:
    """A label as it reads in a legend or a title."""
    text = label_text(label)
    return text if isinstance(label, str) else f"{axis.symbol or axis.name} = {text}"


def wrapped(text: str, characters: int) -> str:
    """In lines of at most this length. "n = 100" and mathematics are each kept on one."""
    parts = text.replace(" = ", "\0=\0").split("$")
    parts[1::2] = (x.replace(" ", "\0") for x in parts[1::2])
    lines = textwrap.TextWrapper(
        characters, break_long_words=len(parts) < 3, break_on_hyphens=False
    )
    return "\n".join(map(lines.fill, "$".join(parts).split("\n"))).replace("\0", " ")


def shades(shares: np.ndarray) -> list[str]:
    """The colours at some places from 0 to 1 along a colour bar."""
    return [SHADES[round(share * (len(SHADES) - 1))] for share in shares]


def styled(element: Any, screen: dict[str, Any], paper: dict[str, Any], **both: Any) -> Any:
    """Options cost time, so those for paper are set only once `views.backends` is imported."""
    element = element.opts(**both, **screen, framewise=True, backend="bokeh")
    if "matplotlib" in hv.Store.renderers:
        element = element.opts(**both, **paper, backend="matplotlib")
    return element


def plot_options(figure: Any, backend: str = "bokeh") -> dict[str, Any]:
    return dict(figure.opts.get("plot", backend=backend).kwargs)


def line(
    element: Any, index: int, colour: str = INK, screen: dict[str, Any] = HOVER, **both: Any
) -> Any:
    dashes = DASHES[index % len(DASHES)]
    pattern = " ".join(str(round(1.4 * x)) for x in dashes) or "solid"
    screen = {"line_dash": pattern, "line_width": 1.4, **screen}
    paper = {"linestyle": (0, dashes) if dashes else "-", "linewidth": 1.0}
    return styled(element, screen, paper, color=colour, **both)


def points(element: Any, index: int, **screen: Any) -> Any:
    on_screen, on_paper = MARKERS[index]
    screen |= {"marker": on_screen, "size": 8, **HOVER}
    return styled(element, screen, {"marker": on_paper, "s": 22}, color=COLOURS[index])


def strokes(element: Any) -> Any:
    return styled(element, {"line_width": 1}, {"linewidth": 0.8}, color=INK, apply_ranges=False)


def arrows(element: Any, colour: str, **screen: Any) -> Any:
    """Open triangles, for values beyond the axis."""
    screen |= {"marker": "triangle", "size": 11, "fill_alpha": 0, "color": colour, **HOVER}
    return styled(element, screen, {"marker": "^", "s": 45, "color": "none", "edgecolors": colour})


def limits(values: np.ndarray, log: bool) -> tuple[float, float]:
    """An axis's ends, with a little room around these values."""
    values = values[np.isfinite(values)]
    values = np.log(values[values > 0]) if log else values
    low, high = values.min(), values.max()
    room = 0.05 * (high - low) or (0.3 if log else 0.1 * abs(high) or 1)
    low, high = low - room, high + room
    return (np.exp(max(low, -700)), np.exp(min(high, 700))) if log else (low, high)


def ticks_with_zero(labels: np.ndarray) -> list[tuple[float, str]]:
    positive = np.unique(labels[labels > 0])
    shown = positive[:: len(positive) // 8 + 1].tolist()
    return [(zero_on_log_scale(labels), "0"), *((x, label_text(x)) for x in shown)]


def _finish_on_screen(plot: Any, element: Any) -> None:
    figure, bar = plot.state, plot.handles.get("colorbar")
    figure.output_backend = "canvas"  # a browser allows a page only a few WebGL figures
    figure.title.text = wrapped(figure.title.text, _TITLE_LINE)
    spans = [(figure.xaxis[0], figure.x_range), (figure.yaxis[0], figure.y_range)]
    if plot.xticks:  # the figure has its own
        spans = spans[1:]
    logs: list[Any] = [
        (axis, span.start, span.end) for axis, span in spans if isinstance(axis, LogAxis)
    ]
    if bar and isinstance(bar.color_mapper, LogColorMapper):
        logs.append((bar, bar.color_mapper.low, bar.color_mapper.high))
    for axis, low, high in logs:
        ticks = short_log_ticks(low, high)
        if not isinstance(axis.ticker, kind := FixedTicker if ticks else LogTicker):
            axis.ticker = kind()  # only then, since a new model makes a live page survey them all
        axis.ticker.update(**{"ticks": ticks} if ticks else {})
        axis.major_label_overrides = dict(zip(ticks, tick_texts(ticks), strict=True))
    for legend in figure.legend:
        legend.update(location="top", border_line_color=None)


def overlaid(figure: Any, **screen: Any) -> Any:
    """An Overlay's layers under new options, which `.opts` would copy for each of them."""
    return hv.Overlay([]).opts(**screen, backend="bokeh").clone(figure.data)


def framed(figure: Any, title: str, legend: bool = True, **both: Any) -> Any:
    """Size, title and axes for a whole figure.

    On paper it has no title of its own but its first layer's, so `save` can tell the user's.
    """
    screen: dict[str, Any] = {"frame_width": 520, "frame_height": 360}
    own = {"title": title.replace("{", "{{").replace("}", "}}"), "hooks": [_finish_on_screen]}
    if not isinstance(figure, hv.Overlay):
        return styled(figure, screen | own | {"active_tools": []}, {"aspect": ASPECT}, **both)
    # Overlaying it again makes a new Overlay, which takes its options from the layers.
    styled(figure.get(0), screen, {"aspect": ASPECT}, title=own["title"], **both)
    screen |= own | both | {"active_tools": [], "fontsize": {"title": 11, "legend": 9}}
    screen |= {"show_legend": legend, "legend_position": "right", "framewise": True}
    return overlaid(figure, **screen)


def notice(text: str, title: str = "") -> Any:
    """A figure that says why there is nothing to draw."""
    figure = hv.Overlay([hv.Text(0.5, 0.5, text)])
    return framed(figure, title, False, xaxis=None, yaxis=None, xlim=(0, 1), ylim=(0, 1))
