"""The explorer's sliders, which move `law_averaged` to sizes far beyond the cube."""

from typing import Any

import holoviews as hv
import numpy as np
import panel as pn

from rfcube.laws import averaged_law
from rfcube.views import style

_RANGES = {"α": (0, 4, 1), "A": (0.01, 1, 0.1), "log₁₀ d": (1, 12, 6), "log₁₀ n": (2, 15, 10)}


class WhatIf:
    def __init__(self) -> None:
        self.switch = pn.widgets.Toggle(label="Draw law_averaged for other sizes", width=250)
        self.sliders = [
            pn.widgets.FloatSlider(label=name, start=low, end=high, value=at, step=0.01, width=250)
            for name, (low, high, at) in _RANGES.items()
        ]
        self.layout = pn.Column(self.switch, pn.Column(*self.sliders, visible=self.switch))

    def _points(self, x: str, width: int) -> tuple[np.ndarray, np.ndarray]:
        alpha, A, log_d, log_n = (slider.value or 0.0 for slider in self.sliders)
        d = round(10**log_d)
        ends = {"N": (1, d), "gamma": (d / 100, d), "n": (100, 1e15), "d": (10, 1e12)}
        if x == "alpha":
            along = np.linspace(0, 4, 17)
        else:
            along = np.geomspace(*ends[x], 60 if x in ("N", "gamma") else 20).round()
        at: dict[str, Any] = {"d": d, "n": 10**log_n, "N": width, "alpha": alpha, "A": A}
        at["N" if x == "gamma" else x] = along
        law = averaged_law(**at)
        return (along / d if x == "gamma" else along)[law > 0], law[law > 0]

    def over(self, figure: Any, x: str, width: int) -> Any:
        """A figure of regret against x, with the law drawn in. Unless x is N or γ, N is `width`."""
        if not (self.switch.value and self.layout.visible) or figure.get(0).kdims[0].name != x:
            return figure
        along, law = self._points(x, width)
        line = hv.Curve((along, law), *figure.get(0).dimensions()[:2], label="by the sliders")
        options = style.plot_options(figure)
        return hv.Overlay([*figure, line.opts(color="#CC3311")]).opts(**options, framewise=True)
