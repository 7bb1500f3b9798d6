"""The live explorer: widgets that choose a slice, and the figure, fit and code for it."""

import io
import os
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
import panel as pn
import xarray as xr
from dask.base import tokenize

from rfcube.cube.export import csv_bytes
from rfcube.cube.opening import open_cube, open_sound
from rfcube.cube.schema import DIMS
from rfcube.errors import RfcubeError
from rfcube.inference.exponents import fit_exponent
from rfcube.inference.slices import stacked
from rfcube.laws import averaged_law
from rfcube.measures import all_measures
from rfcube.views import style
from rfcube.views.curves import series_of
from rfcube.views.figures import counterpart, with_axis
from rfcube.views.source import Source

_FOLLOW_MILLISECONDS = 3000
_NONE = "nothing"
_ORDER = ("dataset", "alpha", "d", "n", "N")  # each choice narrows those after it


def _offer(widget: Any, options: list[Any], default: int = -1) -> None:
    """Give a widget these options, keeping its value if that is one of them."""
    value = widget.value if widget.value in options else options[default] if options else None
    widget.param.update(options=options, value=value)


class Explorer:
    def __init__(self, source: Source) -> None:
        self.source, self._updating, self.cells = source, False, pd.DataFrame()

        def select(label: str, options: Any = ()) -> Any:
            return pn.widgets.Select(name=label, options=list(options), width=125, margin=(4, 5))

        self.variable, self.x, self.by = (
            select("Show"),
            select("Against"),
            select("A curve for each"),
        )
        self.labels = {dim: select(dim) for dim in (*_ORDER, "k", "steps")}
        self.laws = pn.widgets.CheckBoxGroup(options=["law_context"], value=["law_context"])
        self.limits = pn.widgets.CheckBoxGroup(
            options={f"{x} limit": x for x in ("sublinear", "proportional")}
        )
        self.start, self.stop = select("Fit from"), select("Fit to")
        self.what_if = pn.widgets.Checkbox(name="Draw law_averaged for other sizes")
        ranges = {
            "α": (0, 4, 1),
            "A": (0.01, 1, 0.1),
            "log₁₀ d": (1, 12, 6),
            "log₁₀ n": (2, 15, 10),
        }
        self.sliders = [
            pn.widgets.FloatSlider(
                name=name, start=low, end=high, value=value, step=0.01, width=250
            )
            for name, (low, high, value) in ranges.items()
        ]
        self.plot = pn.pane.HoloViews(linked_axes=False)
        self.fit, self.code = (pn.pane.Str(styles={"white-space": "pre-wrap"}) for _ in range(2))
        self.download = pn.widgets.FileDownload(
            callback=lambda: io.BytesIO(csv_bytes(self.cells)),
            filename="view.csv",
            label="Download this view's data",
        )
        self._law = hv.streams.Pipe()
        for widget in (
            self.variable,
            self.x,
            self.by,
            *self.labels.values(),
            self.laws,
            self.limits,
            self.what_if,
        ):
            widget.param.watch(self.update, "value")
        for widget in (self.start, self.stop):
            widget.param.watch(self._refit, "value")
        for slider in self.sliders:
            slider.param.watch(self._move_law, "value")
        self.update()

    def layout(self) -> Any:
        choices = pn.FlexBox(self.variable, self.x, self.by, *self.labels.values(), width=280)
        side = pn.Column(choices, self.laws, self.limits, self.what_if, *self.sliders, width=290)
        main = pn.Column(
            self.plot, pn.Row(self.start, self.stop), self.fit, self.code, self.download
        )
        return pn.Row(side, main)

    def follow(self) -> None:
        if self.source.refresh():
            self.update()

    def _choose(self) -> dict[str, Any]:
        """Offer in each widget only what has data, and return the selection."""
        cube, filled = self.source.cube, self.source.filled
        names = [name for m in all_measures().values() for name in m.variables if name in cube]
        _offer(
            self.variable,
            [x for x in names if not x.startswith("law_") and "unconstrained" not in x],
            0,
        )
        own = [str(dim) for dim in cube[self.variable.value].dims if dim not in DIMS]
        _offer(self.x, ["N", "n", "d", "gamma", "alpha", *own], 0)
        along = "N" if self.x.value == "gamma" else self.x.value
        varied = [dim for dim in _ORDER if filled[dim].nunique() > 1] + own
        _offer(self.by, [*(dim for dim in varied if dim != along), _NONE], 0)
        self.laws.options = [x for x in map(str, cube) if x.startswith("law_")]
        self.laws.visible = self.limits.visible = self.what_if.visible = (
            self.variable.value == "regret"
        )
        selection: dict[str, Any] = {}
        for dim, widget in self.labels.items():
            # Datasets seldom share an α, or corpora an n, so each keeps its own.
            theirs = (
                self.by.value == "dataset"
                and dim in _ORDER
                and filled.groupby("dataset")[dim].nunique().max() == 1
            )
            widget.visible = (
                dim in (*_ORDER, *own) and dim not in (along, self.by.value) and not theirs
            )
            if widget.visible:
                _offer(widget, np.unique(filled[dim] if dim in filled else cube[dim]).tolist())
                selection[dim] = widget.value
                filled = filled[filled[dim] == widget.value] if dim in filled else filled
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
        if self.source.filled.empty:
            self.plot.object = style.notice("No cell has been filled yet.")
            return
        if name == "regret":
            method, arguments = (
                "regret",
                {"x": x, "laws": self.laws.value, "limits": self.limits.value},
            )
            names = [*self.laws.value, "collision"]
        else:
            method, arguments = "measure", {"name": name, "x": x}
            names = [name, *counterpart(name, self.source.cube)]
        plots = self.source.slice(names, selection)
        self.cells = with_axis(plots.cells(names), x).dropna(subset=name)
        try:
            figure = getattr(plots, method)(**arguments)
        except RfcubeError as error:
            figure = style.notice(str(error))
        for slider in self.sliders:
            slider.visible = self.what_if.value and name == "regret"
        self.plot.object = (
            self._with_law(figure) if self.sliders[0].visible and len(self.cells) else figure
        )
        listed = ", ".join(f"{key}={value!r}" for key, value in (arguments | selection).items())
        opening = f"import rfcube\ncube = rfcube.open_cube({self.source.location!r})\n"
        self.code.object = opening * bool(self.source.location) + f"cube.rf.plot.{method}({listed})"
        along = np.unique(self.cells[x]).tolist()
        if along != self.start.options:
            self.start.param.update(options=along, value=along[0] if along else None)
            self.stop.param.update(options=along, value=along[-1] if along else None)
        self._show_fit()

    def _refit(self, *events: Any) -> None:
        if not self._updating:
            self._show_fit()

    def _show_fit(self) -> None:
        name, x, cells = self.variable.value, self.x.value, self.cells
        if len(cells):
            cells = cells[cells[x].between(*sorted((self.start.value, self.stop.value)))]
        if cells[x].nunique() < 2:
            self.fit.object = "An exponent needs two points."
            return
        by = series_of(cells, x)[0] or ["dataset"]
        fits = fit_exponent(stacked(cells, name, x, by), x, offset=False)
        lines = [f"Exponent b of {name} ∝ {x}^−b:"]
        for *key, b, low, high in zip(
            *(fits[c].values for c in (*by, "exponent", "exponent_low", "exponent_high")),
            strict=True,
        ):
            interval = (
                f"95%: {low:.4f} to {high:.4f}" if low == low else "no interval from one seed"
            )
            lines.append(
                f"  {', '.join(map(style.describe, by, key))}: "
                + (f"{b:.4f} ({interval})" if b == b else "too few points")
            )
        self.fit.object = "\n".join(lines)

    def _law_points(self) -> tuple[np.ndarray, np.ndarray]:
        """law_averaged at the sliders' values, along the x axis and far past the cube."""
        alpha, A, log_d, log_n = (slider.value or 0.0 for slider in self.sliders)
        at = {"d": round(10**log_d), "n": 10**log_n, "N": self.cells["N"].max(), "alpha": alpha}
        x = self.x.value
        ends = {
            "N": (1, at["d"]),
            "gamma": (at["d"] / 100, at["d"]),
            "n": (100, 1e15),
            "d": (10, 1e12),
        }
        along = (
            np.linspace(0, 4, 17)
            if x == "alpha"
            else np.geomspace(*ends[x], 60 if x in ("N", "gamma") else 20).round()
        )
        law = averaged_law(**at | {"N" if x == "gamma" else x: along}, A=A)
        return (along / at["d"] if x == "gamma" else along)[law > 0], law[law > 0]

    def _move_law(self, *events: Any) -> None:
        if self.sliders[0].visible and len(self.cells):
            self._law.send(self._law_points())

    def _with_law(self, figure: Any) -> Any:
        """Only the law's own line is sent again when a slider moves."""
        self._law = hv.streams.Pipe(data=self._law_points())
        axes = figure.values()[0].dimensions()[:2]
        options = figure.opts.get("plot", backend="bokeh").kwargs
        free = {key: value for key, value in options.items() if key not in ("xlim", "ylim")}

        def redraw(data: Any) -> Any:
            line = hv.Curve(data, *axes, label="law_averaged, by sliders").opts(
                color="#CC3311", framewise=True
            )
            return hv.Overlay([*figure.values(), line]).opts(**free, padding=0.05, framewise=True)

        return hv.DynamicMap(redraw, streams=[self._law])


def _page(source: Source) -> Any:
    explorer = Explorer(source)
    if source.location:
        pn.state.add_periodic_callback(explorer.follow, _FOLLOW_MILLISECONDS)
    return explorer.layout()


def in_notebook(cube: xr.Dataset) -> Any:
    pn.extension()
    stored = "source" in cube.encoding and cube["regret"].chunks is not None
    return _page(
        Source(
            cube, follow=stored and tokenize(cube) == tokenize(open_cube(cube.encoding["source"]))
        )
    )


def serve(store: str | os.PathLike[str], port: int, browser: bool) -> None:
    """Serve the explorer on loopback until interrupted."""
    from bokeh.server.util import bind_sockets

    cube = open_sound(store)
    sockets, port = bind_sockets("127.0.0.1", port)  # to learn a free port's number
    for socket in sockets:
        socket.close()
    origins = [f"{host}:{port}" for host in ("127.0.0.1", "localhost")]
    server = pn.serve(
        lambda: _page(Source(cube, follow=True)),
        address="127.0.0.1",
        port=port,
        websocket_origin=origins,
        title="rfcube",
        show=browser,
        verbose=False,
        start=False,
    )
    server.start()
    print(f"Exploring at http://{origins[0]}/ until Ctrl-C", flush=True)
    server.io_loop.start()
