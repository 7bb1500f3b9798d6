"""One panel on paper: HoloViews draws its data, and its text is fitted to the room it is given.

Lengths are in inches.
"""

from typing import Any, NamedTuple

import holoviews as hv
import numpy as np
from matplotlib import ticker
from matplotlib.collections import Collection, PathCollection
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from rfcube.views import backends, style  # noqa: F401
from rfcube.views.ticks import short_log_ticks, tick_texts

_SHARED = (
    *("title", "xlabel", "ylabel", "xlim", "ylim", "logx", "logy"),
    *("show_legend", "legend_position", "show_grid"),
)
_OUTSIDE = "right", "left", "top", "bottom"
_BAR_GAP, _BAR_WIDTH = 0.07, 0.1


def extent(artist: Any) -> Bbox:
    return artist.get_window_extent().transformed(artist.figure.dpi_scale_trans.inverted())


def wrap(text: Text, room: float, whole: str | None = None) -> None:
    """Break a text, or `whole` in its place, into lines that are no longer than this."""
    whole = text.get_text() if whole is None else whole
    text.set_text(whole)
    characters = max(map(len, whole.split("\n")))
    while characters > 1 and (length := extent(text).size[int(text.get_rotation() == 90)]) > room:
        characters = max(min(characters - 1, round(1.1 * characters * room / length)), 1)
        text.set_text(style.wrapped(whole, characters))


def _paper_options(figure: Any) -> dict[str, Any]:
    """A plain `.opts` sets only Bokeh's options, so the user's changes are carried over."""
    screen, paper = style.plot_options(figure), style.plot_options(figure, "matplotlib")
    known = hv.renderer("matplotlib").plotting_class(figure).param
    return {key: screen[key] for key in _SHARED if key in screen and key in known} | paper


def _for_paper(figure: Any) -> Any:
    def copied(part: Any, **options: Any) -> Any:
        return part.opts(**options, framewise=True, backend="matplotlib", clone=True)

    options = _paper_options(figure)
    if isinstance(figure, hv.core.CompositeOverlay):
        options = {"legend_position": "right", "legend_limit": len(figure) + 1} | options
        # A layer's log scale would prevail.
        scales = {key: options[key] for key in ("logx", "logy") if key in options}
        figure = figure.map(lambda x: copied(x, **_paper_options(x) | scales), hv.Element)
    return copied(figure, **options)


class _Numbers(ticker.Formatter):
    """Whole tick labels, with no factor or offset in a corner."""

    def format_ticks(self, values: Any) -> list[str]:
        return tick_texts(list(values))

    def __call__(self, x: float, pos: int | None = None) -> str:
        return tick_texts([x])[0]


def _number(axis: Any) -> None:
    """Ticks that the figure or its user has set are left as they are."""
    plain = ticker.ScalarFormatter, ticker.LogFormatter
    axis.set_minor_formatter(ticker.NullFormatter())
    if isinstance(axis.get_major_locator(), ticker.FixedLocator):
        axis.set_minor_locator(ticker.NullLocator())
    elif axis.get_scale() == "log":
        if not (ticks := short_log_ticks(*sorted(axis.get_view_interval()))):
            return
        axis.set_ticks(ticks)
    if isinstance(axis.get_major_formatter(), plain):
        axis.set_major_formatter(_Numbers())


def _thin(axis: Any) -> None:
    """Label only every second tick, or third, where the labels would touch."""
    low, high = sorted(axis.get_view_interval())
    labels = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=False)
    seen = [(at, text) for at, text in labels if low <= at <= high and text.get_text()]
    apart = 0.04 if axis.axis_name == "x" else 0.005
    boxes = [extent(text).padded(apart) for _, text in seen]
    for step in range(1, len(seen) + 1):
        if not any(map(Bbox.overlaps, boxes[::step], boxes[step::step], strict=False)):
            if step > 1:
                kept = seen[::step]
                axis.set_ticks([at for at, _ in kept], [text.get_text() for _, text in kept])
            return


class Key(NamedTuple):
    """What a legend holds. `looks` describes each entry, to compare with other panels'."""

    entries: dict[str, Any]
    looks: dict[str, str]
    most_columns: int
    options: dict[str, Any]


def _key(plot: Any, legend: Any) -> Key:
    entries = {label: artists for artists, label in plot.handles["legend_data"].items()}
    styles = {id(x.handles.get("artist")): x.style[x.cyclic_index] for x in plot.traverse()}
    # Where a layer has several colours, the legend shows the first.
    looks = {
        label: repr(
            (styles[id(first)], isinstance(first, Collection) and first.get_edgecolor()[:1])
        )
        for label, (first, *_) in entries.items()
    }
    options = {"title": legend.get_title().get_text(), "prop": legend.prop} | plot.legend_opts
    return Key(entries, looks, plot.legend_cols or len(entries), options)


class Panel:
    """Its axes, colour bars and title, and the key of a legend that is to go outside them."""

    def __init__(self, figure: Any, sheet: Figure) -> None:
        self.axes = axes = sheet.add_axes((0.1, 0.1, 0.8, 0.8))
        plot = hv.renderer("matplotlib").get_plot(_for_paper(figure), fig=sheet, axis=axes)
        self.bars = [x.handles["cax"] for x in plot.traverse() if "cax" in x.handles]
        self.aspect = plot.aspect if isinstance(plot.aspect, int | float) else style.ASPECT
        self.side = getattr(plot, "legend_position", "")
        self.key = Key({}, {}, 1, {})
        if (legend := axes.get_legend()) and self.side in _OUTSIDE:
            self.key = _key(plot, legend)
            legend.remove()
        axes.set_aspect("auto")
        axes.spines[["top", "right"]].set_visible(False)
        for collection in axes.collections:
            if isinstance(collection, PathCollection):  # markers over lines
                collection.set_zorder(collection.zorder + len(plot.traverse()))
        self.title, self.title_font = axes.get_title(), axes.title.get_fontproperties().copy()
        axes.set_title("")
        self._scales = [x for x in (axes.xaxis, axes.yaxis) if x.get_visible()]
        self._scales += [bar.yaxis for bar in self.bars]
        for axis in self._scales:
            _number(axis)
        texts = [*axes.texts, *(axis.label for axis in self._scales)]
        self._whole = {text: text.get_text() for text in texts}

    def place(self, left: float, bottom: float, width: float, height: float) -> None:
        """Put the axes there, with the colour bars to their right."""
        sheet = self.axes.figure
        to_sheet = sheet.dpi_scale_trans - sheet.transFigure
        self.axes.set_position(Bbox.from_bounds(left, bottom, width, height).transformed(to_sheet))
        edge = left + width
        for bar in self.bars:
            box = Bbox.from_bounds(edge + _BAR_GAP, bottom, _BAR_WIDTH, height)
            bar.set_position(box.transformed(to_sheet))
            if bar is not self.bars[-1]:
                edge = self._outline(bar).x1

    def _outline(self, axes: Any) -> Bbox:
        inside = [legend for legend in [axes.get_legend()] if legend]
        box = axes.get_tightbbox(bbox_extra_artists=inside)
        return box.transformed(axes.figure.dpi_scale_trans.inverted())

    def fit(self, width: float, height: float) -> np.ndarray:
        """Fit the text to axes of this size. Returns its margins: left, bottom, right and top."""
        self.place(0, 0, width, height)
        for axis in self._scales:
            wrap(axis.label, width if axis.axis_name == "x" else height, self._whole[axis.label])
            _thin(axis)
        for text in self.axes.texts:
            wrap(text, width, self._whole[text])
        box = Bbox.union([self._outline(axes) for axes in (self.axes, *self.bars)])
        return np.array([-box.x0, -box.y0, box.x1 - width, box.y1 - height])
