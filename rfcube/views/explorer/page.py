"""The live explorer: widgets that choose a slice, and the figure, fit and code for it."""

import io
from typing import Any

import numpy as np
import pandas as pd
import panel as pn

from rfcube.errors import RfcubeError
from rfcube.inference.exponents import fit_exponent
from rfcube.inference.residuals import FAILS
from rfcube.inference.slices import stacked
from rfcube.query.described import axes_of, laws_of, measures_of, variables_of
from rfcube.query.export import csv_bytes
from rfcube.views import style
from rfcube.views.curves import Axes, curves, series_of
from rfcube.views.explorer.canvas import Canvas
from rfcube.views.explorer.source import Source
from rfcube.views.explorer.what_if import WhatIf
from rfcube.views.figures import USUAL_LAW, lines_of, with_axis, with_limits

_NONE = "nothing"
_ORDER = ("dataset", "alpha", "d", "n", "N")  # each choice narrows those after it


def _offer(widget: Any, options: list[Any], default: Any = None) -> None:
    """Give a widget these options, keeping its value if that is one of them."""
    first = next(iter(options), None) if default is None else default
    named = {x if isinstance(x, str) else f"{x:,}": x for x in options}
    widget.param.update(options=named, value=widget.value if widget.value in options else first)


def _select(label: str) -> Any:
    return pn.widgets.Select(label=label, width=125, margin=(4, 5))


class Explorer:
    def __init__(self, source: Source) -> None:
        self.source, self._updating, self.cells = source, False, pd.DataFrame()
        self.variable, self.x, self.by = map(_select, ("Show", "Against", "A curve for each"))
        self.variable.width = 260
        self.labels: dict[str, Any] = {}  # a cube that is filling may gain axes
        self.choices = pn.FlexBox(self.variable, self.x, self.by, sizing_mode="stretch_width")
        self.laws = pn.widgets.CheckBoxGroup()
        self._axes: Axes = {}
        self.limits = pn.widgets.CheckBoxGroup(
            options={f"{x} limit": x for x in ("sublinear", "proportional")}
        )
        self.start, self.stop = _select("Fit from"), _select("Fit to")
        self.what_if, self.canvas = WhatIf(), Canvas()
        self.fit, self.code = (pn.pane.Str(styles={"white-space": "pre-wrap"}) for _ in range(2))
        self.download = pn.widgets.FileDownload(
            callback=lambda: io.BytesIO(csv_bytes(self.cells)),
            filename="view.csv",
            label="Download this view's data",
        )
        for widget in (self.variable, self.x, self.by, self.laws, self.limits):
            widget.param.watch(self.update, "value")
        for widget in (self.start, self.stop):
            widget.param.watch(self._refit, "value")
        for widget in (self.what_if.switch, *self.what_if.sliders):
            widget.param.watch(self._show_figure, "value")
        self.update()

    def layout(self) -> Any:
        side = pn.Column(self.choices, self.laws, self.limits, self.what_if.layout, width=290)
        main = pn.Column(
            self.canvas.pane, pn.Row(self.start, self.stop), self.fit, self.code, self.download
        )
        return pn.Row(side, main)

    def follow(self) -> None:
        if self.source.refresh():
            self.update()

    def _choose_variable(self) -> str:
        cube = self.source.cube
        others = [name for name, variable in variables_of(cube).items() if variable.role != "law"]
        _offer(self.variable, list(dict.fromkeys([*measures_of(cube), *others])))
        name = self.variable.value
        if (laws := list(laws_of(cube, name))) != self.laws.options:
            kept = [law for law in self.laws.value if law in laws]
            usual = [USUAL_LAW] if USUAL_LAW in laws else laws
            self.laws.param.update(options=laws, value=kept or usual)
        self.limits.visible = self.what_if.layout.visible = name == "regret"
        return name

    def _choose(self) -> dict[str, Any]:
        """Offer in each widget only what has data, and return the selection."""
        filled = self.source.filled(self._choose_variable())
        own = [dim for dim in filled if dim not in _ORDER]
        for dim in [dim for dim in (*_ORDER, *own) if dim not in self.labels]:
            self.labels[dim] = _select(dim)
            self.labels[dim].param.watch(self.update, "value")
            self.choices.append(self.labels[dim])
        numeric = [dim for dim in own if filled[dim].dtype.kind in "iuf"]
        _offer(self.x, list(dict.fromkeys(["N", "n", "d", "gamma", "alpha", *numeric])))
        along = self.x.value if self.x.value in filled else "N"
        varied = [dim for dim in _ORDER if filled[dim].nunique() > 1] + own
        _offer(self.by, [*(dim for dim in varied if dim != along), _NONE])
        selection: dict[str, Any] = {}
        for dim, widget in self.labels.items():
            # Datasets seldom share an α, or corpora an n, so each keeps its own.
            theirs = (
                self.by.value == "dataset"
                and dim in _ORDER
                and filled.groupby("dataset", observed=True)[dim].nunique().max() == 1
            )
            widget.visible = dim in filled and dim not in (along, self.by.value) and not theirs
            if widget.visible:
                cells = filled[dim].value_counts().sort_index().loc[lambda counts: counts > 0]
                labels = cells.index.tolist()
                # At first, the label with most data; of those, the largest.
                _offer(widget, labels, max(zip(cells, labels, strict=True), default=(0, None))[1])
                selection[dim] = widget.value
                filled = filled[filled[dim] == widget.value]
        return selection

    def update(self, *events: Any) -> None:
        if self._updating:  # offering options changes values too
            return
        self._updating = True
        try:
            with pn.io.hold():
                self._draw(self._choose())
        finally:
            self._updating = False

    def _draw(self, selection: dict[str, Any]) -> None:
        name, x = self.variable.value, self.x.value
        cube, laws = self.source.cube, self.laws.value
        limits = self.limits.value if self.limits.visible else []
        if self.source.filled(name).empty:
            self.cells, self.code.object, self.fit.object = pd.DataFrame(columns=[x]), "", ""
            self._figure = style.notice("No cell has been filled yet.")
            return self.canvas.show(self._figure)
        if name == "regret":
            method, arguments = "regret", {"x": x, "laws": laws, "limits": limits}
        else:
            method, arguments = "measure", {"name": name, "x": x, "laws": laws}
        lines = lines_of(cube, name, laws)
        cells = self.source.cells([name, *lines, *["collision"] * bool(limits)], selection)
        self.cells, self._axes = with_axis(cells, x, axes_of(cube))
        try:
            cells, further = with_limits(self.cells, limits)
            variable = variables_of(cube)[name]
            self._figure = curves(cells, x, name, variable, self._axes, lines | further)
        except RfcubeError as error:
            self._figure = style.notice(str(error))
        self._show_figure()
        listed = ", ".join(f"{key}={value!r}" for key, value in (arguments | selection).items())
        opening = f"import rfcube\ncube = rfcube.open_cube({self.source.location!r})\n"
        self.code.object = opening * bool(self.source.location) + f"cube.rf.plot.{method}({listed})"
        along = np.unique(self.cells[x]).tolist()
        if along != self.start.values:
            for widget, end in ((self.start, min), (self.stop, max)):
                _offer(widget, along)
                widget.value = end(along, default=None)
        self._show_fit()

    def _refit(self, *events: Any) -> None:
        if not self._updating:
            self._show_fit()

    def _show_fit(self) -> None:
        name, x, cells = self.variable.value, self.x.value, self.cells
        if len(cells):
            cells = cells[cells[x].between(*sorted((self.start.value, self.stop.value)))]
        if (cells := cells[cells[x] > 0])[x].nunique() < 2:
            self.fit.object = "An exponent needs two points above 0."
            return
        if np.isinf(cells[name]).any():
            self.fit.object = "An exponent needs a range with no infinite value."
            return
        by = series_of(cells, x, self._axes)[0] or ["dataset"]
        fits = fit_exponent(stacked(cells, name, x, by), x, offset=False)
        lines = [f"Exponent b of {name} ∝ {x}^−b:"]
        for *key, b, low, high, form, note in zip(
            *(fits[c].values for c in (*by, "exponent", "exponent_low", "exponent_high")),
            *(fits[c].values for c in ("form", "note")),
            strict=True,
        ):
            interval = (
                f"95%: {low:.4f} to {high:.4f}" if low == low else "no interval from one seed"
            )
            lines.append(
                f"  {', '.join(map(style.legend_text, map(self._axes.__getitem__, by), key))}: "
                + (f"{b:.4f} ({interval})" if b == b else "too few points")
                + f". No power law holds: {note}" * (form == FAILS)
            )
        self.fit.object = "\n".join(lines)

    def _show_figure(self, *events: Any) -> None:
        width = self.cells["N"].max() if len(self.cells) else 1
        with pn.io.hold():
            self.canvas.show(self.what_if.over(self._figure, self.x.value, width))
