"""A pane that shows one figure after another, without building each from nothing."""

from typing import Any

import holoviews as hv
import panel as pn

from rfcube.views.style import plot_options


def _structure(figure: Any) -> list[Any]:
    """What a live Bokeh figure cannot change."""
    options = plot_options(figure)
    layers = [(type(x), x.label, [dim.label for dim in x.dimensions()]) for x in figure]
    return [layers, *(options.get(name) for name in ("logx", "logy", "xticks"))]


class Canvas:
    def __init__(self) -> None:
        self.pane = pn.pane.HoloViews(linked_axes=False, backend="bokeh")
        self._figures = hv.streams.Pipe()

    @property
    def figure(self) -> Any:
        return self._figures.data

    def show(self, figure: Any) -> None:
        """If the last figure had the same layers, only the data, ranges and title are sent."""
        if self.figure is not None and _structure(figure) == _structure(self.figure):
            self._figures.send(figure)
        else:
            self._figures = hv.streams.Pipe(data=figure)
            self.pane.object = hv.DynamicMap(lambda data: data, streams=[self._figures])
