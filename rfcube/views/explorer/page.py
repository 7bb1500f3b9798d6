"""The live explorer: widgets that edit an address, and the figure, fit and code of its view."""

import html
import io
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any

import holoviews as hv
import pandas as pd
import panel as pn
from holoviews.core.data import disable_pipeline

from rfcube.errors import RfcubeError
from rfcube.query.export import csv_parts
from rfcube.store.reader import DamageWarning
from rfcube.views.explorer.canvas import Canvas
from rfcube.views.explorer.choices import Address, Chooser
from rfcube.views.explorer.drawing import Drawing
from rfcube.views.explorer.script import script
from rfcube.views.explorer.source import Source
from rfcube.views.explorer.view import View, edited, settle
from rfcube.views.explorer.what_if import Line
from rfcube.views.explorer.widgets import Widgets

_HEADING = """<h1 style="margin: 0">{}</h1>
A bigram model sees each of d words as only N numbers, and is fitted to n pairs of words. Its regret
is the squared error that this adds. The larger α is, the more a few words dominate. A is the chance
that two draws of a next word are the same. Markers are means over seeds, with 95% intervals where
there are several."""
_GONE = "The cube cannot be read: {}.\nThis view comes back when the cube does."
_PROSE = "pre { font-family: inherit; font-size: 13px; margin: 0 }"
_CODE = "pre { background: #f4f4f4; margin: 0 } pre:not(:empty) { padding: 8px }"


def _text(sheet: str = _PROSE, **styles: str) -> Any:
    """A pane whose text never becomes markup."""
    wrapped = "pre { white-space: pre-wrap; overflow-wrap: anywhere }"
    return pn.pane.Str(
        "", stylesheets=[sheet, wrapped], styles=styles, sizing_mode="stretch_width", max_width=1000
    )


class Explorer:
    """Only the user changes the address. The page follows from it and from the cube."""

    def __init__(self, source: Source, address: Address | None = None) -> None:
        self.source, self.address = source, address or {}
        self.on_address: Callable[[Address], None] = lambda address: None
        self._lock = threading.RLock()  # a notebook may handle widgets on a thread of their own
        self._drawing: Drawing | None = None
        self._line: Line | None = None
        self._state: object = ()  # of the store, when it was last shown
        self._said: list[str] = []  # of the user's last choice
        self.widgets, self.canvas = Widgets(self.edit), Canvas(self._zoomed)
        self.remarks, self.notes = _text(color="#a33"), _text()
        self.fit, self.meanings, self.code = _text(), _text(color="#555"), _text(_CODE)
        self.download = pn.widgets.FileDownload(
            callback=lambda: io.BytesIO(b"".join(csv_parts(self.table))),
            filename="view.csv",
            label="Download this view's data",
        )
        parts = self.notes, self.widgets.fit, self.fit, self.code, self.download
        self._results = pn.Column(self.canvas.pane, *parts, sizing_mode="stretch_width")
        side = pn.Column(self.widgets.side, self.meanings, width=260)
        self._sides = pn.Row(side, self._results, sizing_mode="stretch_width")
        self.follow()

    @property
    def table(self) -> pd.DataFrame:
        return self._drawing.table(self._line) if self._drawing else pd.DataFrame()

    def layout(self) -> Any:
        heading = pn.pane.HTML(_HEADING.format(html.escape(self.source.name)), max_width=1000)
        parts = heading, self.widgets.choices, self.remarks, self._sides
        return pn.Column(*parts, sizing_mode="stretch_width")

    def edit(self, key: str, texts: list[str], redraw: bool = True) -> None:
        with self._lock:
            self.address, self._said = edited(self.address, key, texts), []
            self._update(redraw)

    def _zoomed(self, ends: tuple[float, ...]) -> None:
        """The browser has drawn the zoom already."""
        self.edit("zoom", [",".join(f"{x:.8g}" for x in ends)], redraw=not ends)

    def follow(self) -> None:
        """Show the store as it is now, if it has changed."""
        with self._lock:
            try:
                self.source.refresh()
            except RfcubeError as error:
                self._state = ()
                self.widgets.choices.visible = self._sides.visible = False
                self.remarks.object = _GONE.format(error)
            else:
                if self.source.state != self._state:
                    self._update()

    def _update(self, redraw: bool = True) -> None:
        self._state = self.source.state
        # HoloViews would otherwise record how each element was made, which nothing here asks.
        with pn.io.hold(), disable_pipeline(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DamageWarning)
            try:
                problem = self._show(redraw)
            except RfcubeError as error:
                problem = str(error)
            said = [*self._said, *(str(warning.message) for warning in caught), problem]
            self.remarks.object = "\n".join(dict.fromkeys(said)).strip()
            self.widgets.choices.visible = self._sides.visible = True
            self._results.visible = not problem
            self.on_address(self.address)
            if problem and self.source.state == self._state:  # has the store gone?
                self.follow()

    def _settled(self) -> View | str:
        """The address's view, with the widgets set to it."""
        view = settle(self.source, chooser := Chooser(self.address))
        self._said += chooser.remarks
        self.widgets.offer(chooser.controls)
        if isinstance(view, View):
            unused = [key for key in self.address if key not in chooser.controls]
            if unused and self._drawing is None:
                self._said += [f"This view has no use for the address's {', '.join(unused)[:200]}."]
            self.address = chooser.address
        return view

    def _show(self, redraw: bool) -> str:
        """Fill the page, or say why there is nothing to show."""
        if isinstance(view := self._settled(), str):
            return view
        before, plot, news = self._drawing, view.plot, []
        if before and (before.plot, before.state) == (plot, self.source.state):
            drawing = before
        else:
            drawing, redraw = Drawing(self.source, plot), True
        self._drawing = drawing
        if drawing.cells.empty:
            self.source.refresh()
            if self.source.sift(plot.name):
                return self._show(True)
            return f"No cell has {plot.name} at these choices."
        if before and before.plot == plot and len(before.cells) != len(drawing.cells):
            news = [
                f"The cube changed at {time.strftime('%X')}. The figure and the exponents now go "
                f"by {len(drawing.cells):,} values, where there were {len(before.cells):,}."
            ]
        if isinstance(notice := drawing.figure.get(0), hv.Text):
            return notice.text
        line = Line(plot.x, view.sliders, plot.selection.ratios) if view.sliders else None
        if line and line.points.empty:
            line, news = None, [*news, "The sliders' law is 0 at all these sizes: raise d or n."]
        self._line = line
        if redraw:
            self.canvas.show(line.over(drawing.figure) if line else drawing.figure, view.zoom)
        fitted = drawing.fitted(view.fit)
        self.fit.object = fitted if isinstance(fitted, str) else drawing.exponents(fitted)
        self.notes.object = "\n".join([*drawing.notes(), *news])
        self.meanings.object = drawing.meanings()
        self.code.object = script(view, drawing, line, self.source.location)
        return ""
