"""The explorer's sliders, which move `law_averaged` to sizes far beyond the cube."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from rfcube.laws import averaged_law
from rfcube.schema import real_label
from rfcube.views import style
from rfcube.views.explorer.choices import Chooser
from rfcube.views.explorer.rules import RULES
from rfcube.views.explorer.source import Selection, Source

LAW, LABEL, COLOUR = "law_averaged", "by the sliders", "#AA00FF"  # unlike any curve's
_ENDS = {"alpha": (0, 4), "A": (0, 1), "d": (1, 1e12), "n": (1, 1e15), "N": (1, 1e12)}
_SIZES = ("d", "n", "N")
_SYMBOLS = {"alpha": "α"}


def _varied(x: str) -> str:
    return "N" if x == "gamma" else x


def _ruled(ratios: Mapping[str, float]) -> list[str]:
    return [dim for dim, rule in RULES.items() if rule.ratios[0] in ratios]


def choose(chooser: Chooser, source: Source, selection: Selection, x: str) -> dict[str, float]:
    """The sliders' values, if their line is on. They start at a measured point of the slice."""
    switch = {"on": f"Draw {LAW} at other sizes"}
    if _varied(x) not in _ENDS or not chooser.some("line", "What if", switch):
        return {}

    @cache
    def start() -> Mapping[str, float]:
        cells = source.cells(selection._replace(names=["regret", "collision"]))[0]
        if cells.empty:
            return {"alpha": 1, "A": 0.1, "d": 1e6, "n": 1e10, "N": 100}
        point = cells.rename(columns={"collision": "A"}).groupby(["dataset", "alpha", *_SIZES])
        return point["A"].mean().reset_index().iloc[0].to_dict()

    sliders = {}
    for name, ends in _ENDS.items():
        if name not in (_varied(x), *_ruled(selection.ratios)):
            default = partial(lambda name: np.clip(real_label(start()[name]), *_ENDS[name]), name)
            kind: Any = "log slider" if name in _SIZES else "slider"
            title = _SYMBOLS.get(name, name)
            sliders[name] = chooser.number(f"line.{name}", title, ends, default, kind)
    return sliders


@dataclass(frozen=True)
class Line:
    x: str
    sliders: Mapping[str, float]
    ratios: Mapping[str, float]

    def _span(self) -> tuple[float, float, int]:
        d = self.sliders.get("d", 0)
        spans = {"N": (1, d, 60), "gamma": (d / 100, d, 60), "n": (100, 1e15, 20)}
        return (spans | {"d": (10, 1e12, 20), "alpha": (0, 4, 17)})[self.x]

    @cached_property
    def points(self) -> pd.DataFrame:
        """The law where it is above 0, beside its arguments and x."""
        span = self._span()
        along = np.linspace(*span) if self.x == "alpha" else np.unique(np.geomspace(*span).round())
        at: dict[str, Any] = {**self.sliders, _varied(self.x): along}
        for dim in _ruled(self.ratios):
            at[dim] = RULES[dim].size(at["d"], *map(self.ratios.get, RULES[dim].ratios))
        gamma = {"gamma": at["N"] / at["d"]} if self.x == "gamma" else {}
        points = pd.DataFrame(at | gamma | {LAW: averaged_law(**at)})
        return points[points[LAW] > 0]

    def python(self) -> list[str]:
        """The statements that make `points`, and then a HoloViews Curve of them called `line`."""
        along = "np.linspace{}" if self.x == "alpha" else "np.unique(np.geomspace{}.round())"
        x = "(N / d)" if self.x == "gamma" else self.x
        return [
            f"{', '.join(self.sliders)} = {', '.join(map(repr, self.sliders.values()))}",
            f"{_varied(self.x)} = {along.format(self._span())}",
            *(f"{dim} = {RULES[dim].python.format(**self.ratios)}" for dim in _ruled(self.ratios)),
            "law = rfcube.laws.averaged_law(d, n, N, alpha, A)",
            f"line = hv.Curve(({x}[law > 0], law[law > 0]), label={LABEL!r})",
            f"line.opts(color={COLOUR!r}, backend='matplotlib')",
        ]

    def title(self, above: str) -> str:
        """A figure's title, with the line's own sizes under those of the measurements."""
        at = (f"{_SYMBOLS.get(k, k)} = {style.label_text(x)}" for k, x in self.sliders.items())
        return f"{above}\n{LABEL.capitalize()}: {', '.join(at)}".lstrip()

    def over(self, figure: Any) -> Any:
        options, dims = style.plot_options(figure), figure.get(0).dimensions()[:2]
        points = self.points.rename(columns={LAW: dims[1].name}).assign(line=f"{LAW}, {LABEL}")
        x, y = (
            dim.clone(soft_range=style.limits(points[dim.name].to_numpy(float), options[scale]))
            for dim, scale in zip(dims, ("logx", "logy"), strict=True)
        )
        tips = ["line", *(name for name in _ENDS if name != x.name)]
        line = style.line(hv.Curve(points, [x], [y, *tips], label=LABEL), 0, COLOUR)
        return style.overlaid(figure * line, **options | {"title": self.title(options["title"])})
