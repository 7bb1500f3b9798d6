"""Panels laid out on a page of a given width. Lengths are in inches.

Each title, panel and legend is measured and given a box of its own, so none can cover another.
"""

import math
from pathlib import Path
from typing import Any

import holoviews as hv
import matplotlib
import numpy as np
from holoviews.core.util import int_to_alpha, int_to_roman
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from rfcube.views import style
from rfcube.views.panel import Key, Panel, extent, wrap

_TEXT_WIDTH, _USUAL_PANEL = 6.5, 4.5
_LEAST_PANEL, _COLOUR_BAR, _LEAST_HEIGHT = 2.1, 0.7, 1.45
_WIDE = 5.5  # a panel with room for a legend beside it
_LONGEST_LABEL, _HANDLE = 1.6, 0.5  # in a legend
_LETTER, _GAP = 0.35, 0.05
_SETTINGS = {
    "pdf.fonttype": 42,  # journals refuse the default's Type 3 fonts
    "savefig.bbox": "standard",  # a tight box would change the width
    "text.hinting": "none",  # so that text has one length, at any resolution and in any format
    "legend.frameon": False,
    "legend.borderaxespad": 0,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
}


def _type(panel_width: float) -> dict[str, float]:
    size = 10 if panel_width >= _USUAL_PANEL else 8.5 if panel_width > 3 else 8
    small = dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], size - 1)
    return small | dict.fromkeys(["font.size", "axes.labelsize", "axes.titlesize"], size)


def _columns(figure: Any, width: float | None) -> tuple[int, float]:
    """As many as the layout asks for and the width can hold, and that width."""
    asked = figure.shape[1] if isinstance(figure, hv.Layout) else 1
    if width is None:
        return asked, max(asked * _USUAL_PANEL, _TEXT_WIDTH)
    barred = any(figure.traverse(lambda x: style.plot_options(x).get("colorbar"), [hv.Element]))
    if asked <= (most := max(1, int(width / (_LEAST_PANEL + _COLOUR_BAR * barred)))):
        return asked, width
    return math.ceil(asked / math.ceil(asked / most)), width  # in even rows


def _legend(sheet: Figure, key: Key, room: float, beside: bool = False) -> Any:
    """In as many columns as fit, or in one if it is to be beside its panel."""

    def made(labels: list[str], columns: int) -> Any:
        options: Any = key.options | {"ncols": columns, "loc": "upper left"}
        return sheet.legend(list(key.entries.values()), labels, **options)

    legend, most = made(list(key.entries), 1), 1 if beside else key.most_columns
    for text in legend.get_texts():
        wrap(text, min(room - _HANDLE, _LONGEST_LABEL))
    labels = [text.get_text() for text in legend.get_texts()]
    even = {math.ceil(len(labels) / rows) for rows in range(1, len(labels) + 1)}
    for columns in sorted(x for x in even if 1 < x <= most):
        if extent(wider := made(labels, columns)).width > room:
            wider.remove()
            break
        legend.remove()
        legend = wider
    return legend


def _shared_key(panels: list[Panel]) -> Key | None:
    """That of one panel, if it holds those of all the others, and there are others."""
    keys = [panel.key for panel in panels if panel.key.entries]
    if len(keys) < 2:
        return None
    fullest = max(keys, key=lambda key: len(key.entries))
    return fullest if all(key.looks.items() <= fullest.looks.items() for key in keys) else None


def _letter(form: str, index: int) -> str:
    alpha, roman = int_to_alpha(index), int_to_roman(index + 1)
    return form.format(
        Alpha=alpha, alpha=alpha.lower(), Roman=roman, roman=roman.lower(), numeric=index + 1
    )


class _Page:
    """It is filled from the top down, and `y` is how far that has gone."""

    def __init__(self, width: float, columns: int) -> None:
        self.sheet = sheet = Figure((width, 1), dpi=300)
        sheet.set_layout_engine("none")
        FigureCanvasAgg(sheet)
        corner = ScaledTranslation(0, 1, sheet.transFigure)  # type: ignore[arg-type]
        self._from_top = sheet.dpi_scale_trans + corner
        self._width, self._columns, self._cell = width, columns, width / columns
        self._y = _GAP
        self._boxes: dict[Panel, tuple[float, float, float, float]] = {}

    def _write(self, text: str, x: float, room: float, **font: Any) -> float:
        """Returns its height."""
        written = self.sheet.text(x, -self._y, text, va="top", transform=self._from_top, **font)
        wrap(written, room)
        return extent(written).height

    def _put(self, legend: Any, x: float, y: float) -> float:
        """Returns where it ends."""
        legend.set_bbox_to_anchor((x, -y), self._from_top)
        return y + extent(legend).height

    def _is_beside(self, panel: Panel) -> bool:
        return self._cell >= _WIDE and panel.side == "right"

    def _margins(self, panels: list[Panel], legends: dict[Panel, Any]) -> tuple[np.ndarray, float]:
        """Each panel's margins, and the height of all their axes.

        Smaller axes wrap their labels more, and so may need more room. Margins only ever grow.
        """
        beside = [
            extent(legends[x]).width * self._is_beside(x) if x in legends else 0 for x in panels
        ]
        kept = np.outer(beside, [0, 0, 1, 0]) + np.array([1, 0, 2, 0]) * _GAP
        margins = kept + np.array([_LETTER, 0, 0, 0])
        while True:
            widths = np.maximum(self._cell - margins[:, 0] - margins[:, 2], _LETTER)
            height = max(
                _LEAST_HEIGHT, *(x / y.aspect for x, y in zip(widths, panels, strict=True))
            )
            needed = kept + [x.fit(y, height) for x, y in zip(panels, widths, strict=True)]
            if (needed < margins + _GAP / 2).all():
                return margins, height
            margins = np.maximum(margins, needed)

    def _row(self, row: list[Any], height: float, legends: dict[Panel, Any]) -> None:
        """`row` has each panel with its letter and its margins."""
        heights = []
        for index, (panel, letter, (left, *_)) in enumerate(row):
            x, room = index * self._cell, self._cell - left - _GAP
            heights.append(self._write(letter, x + _GAP, left - _GAP, weight="bold", size="large"))
            heights.append(self._write(panel.title, x + left, room, font=panel.title_font))
        _, bottom, _, top = np.max([margins for *_, margins in row], axis=0)
        start = self._y + max(heights) + _GAP + top
        self._y = below = start + height + bottom + _GAP
        for index, (panel, _, (left, _, right, _)) in enumerate(row):
            x, width = index * self._cell, self._cell - left - right
            self._boxes[panel] = x + left, start + height, width, height
            if legend := legends.get(panel):
                last = self._cell - extent(legend).width  # the furthest that it can start
                under = np.clip((last + left - right) / 2, _GAP / 2, last - _GAP / 2), below
                across, down = (last, start) if self._is_beside(panel) else under
                self._y = max(self._y, self._put(legend, x + across, down))
        self._y += _GAP

    def fill(self, figures: list[Any], letters: list[str], heading: str) -> None:
        if heading:
            font = {"ha": "center", "size": "large"}
            self._y += self._write(heading, self._width / 2, self._width - _GAP, **font) + 2 * _GAP
        panels = [Panel(figure, self.sheet) for figure in figures]
        shared, room = _shared_key(panels), self._cell - _GAP
        legends = {
            x: _legend(self.sheet, x.key, room, self._is_beside(x))
            for x in panels
            if x.key.entries and not shared
        }
        margins, height = self._margins(panels, legends)
        placed = list(zip(panels, letters, margins, strict=True))
        for start in range(0, len(panels), self._columns):
            self._y += 2 * _GAP * bool(start)
            self._row(placed[start : start + self._columns], height, legends)
        if shared:
            legend = _legend(self.sheet, shared, self._width - _GAP)
            self._y = self._put(legend, (self._width - extent(legend).width) / 2, self._y)
        self.sheet.set_size_inches(self._width, self._y)
        for panel, (left, down, *size) in self._boxes.items():
            panel.place(left, self._y - down, *size)


def write_page(figure: Any, path: Path, dpi: int, width: float | None) -> None:
    """`figure` is one panel, or a Layout of them."""
    several = isinstance(figure, hv.Layout)
    figures = list(figure) if several else [figure]
    options = (
        style.plot_options(figure) | style.plot_options(figure, "matplotlib") if several else {}
    )
    form = (options.get("sublabel_format", "{Alpha}") or "") * (len(figures) > 1)
    letters = [_letter(form, index) for index in range(len(figures))]
    columns, width = _columns(figure, width)
    settings: Any = _SETTINGS | _type(width / columns)
    with matplotlib.rc_context(settings):
        page = _Page(width, columns)
        page.fill(figures, letters, options.get("title", ""))
        page.sheet.savefig(path, format=path.suffix.lower()[1:], dpi=dpi)
