"""A pane that shows one figure after another, without building each from nothing."""

from collections.abc import Callable
from typing import Any

import holoviews as hv
import numpy as np
import panel as pn
import param
from bokeh.events import RangesUpdate, Reset
from holoviews.core.util import dimension_sanitizer

from rfcube.views.style import overlaid, plot_options

type Zoom = tuple[float, ...]  # the ends of x and then of y, or none


def _options(element: Any, group: str) -> dict[str, Any]:
    return hv.Store.lookup_options("bokeh", element, group).kwargs


def _shape(figure: Any) -> list[Any]:
    """All of a figure but its data, ranges and title."""
    free = dict.fromkeys(["title", "clim"])
    return [
        (
            type(x),
            x.label,
            x.dimensions(label="label"),
            _options(x, "style"),
            _options(x, "plot") | free,
        )
        for x in figure
    ]


def _columns(layer: Any) -> dict[str, Any]:
    """A layer's data, under the names that HoloViews gives it in Bokeh."""
    columns = {}
    for index, dim in enumerate(layer.dimensions()):
        name = dimension_sanitizer(dim.name)
        if isinstance(layer, hv.Contours):
            paths = [np.asarray(path[dim.name]).tolist() for path in layer.data]
            columns[("xs", "ys")[index] if index < 2 else name] = paths
        else:  # as lists, since each array would be two messages of its own
            columns[name] = layer.data[dim.name].tolist()
    if (colour := _options(layer, "style").get("color")) in layer.vdims:
        columns["color"] = columns[dimension_sanitizer(colour)]
    return columns


def _refill(plot: Any, figure: Any) -> None:
    """Put a figure's data in the plot of another, much faster than HoloViews updates one."""
    for subplot, layer in zip(plot.subplots.values(), figure, strict=True):
        held, columns = subplot.handles["source"].data, _columns(layer)
        held.update({k: columns[k] for k in held if not np.array_equal(held[k], columns[k])})
        if ends := _options(layer, "plot").get("clim"):
            subplot.handles["color_color_mapper"].update(low=ends[0], high=ends[1])
    options = plot_options(figure)
    plot.state.title.text = options["title"].format()
    for hook in options["hooks"]:
        hook(plot, figure)


class Canvas:
    """`zoomed` is called when the user zooms, pans or resets."""

    def __init__(self, zoomed: Callable[[Zoom], None]) -> None:
        self.pane = pn.pane.HoloViews(linked_axes=False, backend="bokeh")
        self._zoomed = zoomed
        self._zoom: Zoom = ()
        self._shape: list[Any] = []
        self._plots: list[Any] = []  # a notebook may show the pane twice

    @property
    def figure(self) -> Any:
        return self.pane.object

    def _place(self, plot: Any, figure: Any) -> None:
        """Set the ranges. The zoom is no limit of the figure's, so Reset still shows everything."""
        drawn = plot.state
        if plot not in self._plots:
            self._plots.append(plot)
            drawn.on_event(RangesUpdate, lambda to: self._zoomed((to.x0, to.x1, to.y0, to.y1)))
            drawn.on_event(Reset, lambda event: self._zoomed(()))
        for axis, span in enumerate((drawn.x_range, drawn.y_range)):
            ends = np.array([layer.dimensions()[axis].soft_range for layer in figure], float)
            low, high = np.nanmin(ends), np.nanmax(ends)
            start, end = self._zoom[2 * axis :][:2] or (low, high)
            span.update(start=start, end=end, reset_start=low, reset_end=high)

    def show(self, figure: Any, zoom: Zoom) -> None:
        options = plot_options(figure)
        figure = overlaid(figure, **options | {"hooks": [self._place, *options["hooks"]]})
        before, self._shape, self._zoom = self._shape, _shape(figure), zoom
        if self._shape != before:
            self._plots = []
            self.pane.object = figure
            return
        with param.discard_events(self.pane):
            self.pane.object = figure
        for plot in self._plots:
            _refill(plot, figure)
        pn.io.push_notebook(self.pane)
