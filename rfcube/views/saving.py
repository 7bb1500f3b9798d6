"""`save`: a figure as a file for a paper, drawn by Matplotlib."""

import os
from typing import Any

import holoviews as hv
import matplotlib

from rfcube.atomic import output_path
from rfcube.views.style import PAPER, plot_options

_SHARED = ("title", "xlabel", "ylabel", "xlim", "ylim", "logx", "logy", "show_legend", "show_grid")


def _for_paper(panel: Any) -> Any:
    """A plain `.opts` sets only Bokeh's options, so the user's changes are carried over."""
    overlaid = isinstance(panel, hv.Overlay)
    paper = plot_options(panel, "matplotlib")
    original = plot_options(panel.get(0), "bokeh") if overlaid else paper
    screen = plot_options(panel, "bokeh")
    changed = {
        key: screen[key]
        for key in _SHARED
        if screen.get(key) != original.get(key) and key in screen
    }
    return panel.opts(**PAPER | paper | changed, backend="matplotlib", clone=True)


def save(figure: Any, file: str | os.PathLike[str], dpi: int = 200) -> None:
    """Write a figure as PNG, PDF or SVG, by the file's name. No browser is needed."""
    path = output_path(file, ".png", ".pdf", ".svg")
    if isinstance(figure, hv.Layout):
        room = {"hspace": 0.75, "fig_inches": 6.5}  # for the legends
        own = plot_options(figure, "matplotlib")
        panels = hv.Layout([_for_paper(panel) for panel in figure]).cols(figure.shape[1])
        figure = panels.opts(**room | own, backend="matplotlib")
    else:
        figure = _for_paper(figure)
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # journals refuse the default's Type 3 fonts
        drawn = hv.render(figure, backend="matplotlib")
        drawn.savefig(path, format=path.suffix.lower()[1:], dpi=dpi, bbox_inches="tight")
