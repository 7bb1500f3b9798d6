"""`save`: a figure as a file for a paper, drawn by Matplotlib."""

import os
from typing import Any

import holoviews as hv

from rfcube.atomic import output_path
from rfcube.errors import RfcubeError, real_number
from rfcube.inference.fitted_law import ScalingLaw
from rfcube.views.page import write_page


def save(
    figure: Any, file: str | os.PathLike[str], dpi: int = 200, width: float | None = None
) -> None:
    """Write a figure or a scaling law as PNG, PDF or SVG, by the file's name, with no browser.

    With `width`, the file is that many inches wide. Its type stays a size that can be read, and
    panels that would be too narrow go to further rows. `dpi` is the resolution of a PNG.
    """
    figure = figure.plot() if isinstance(figure, ScalingLaw) else figure
    panels = list(figure) if isinstance(figure, hv.Layout) else [figure]
    for panel in panels or [figure]:
        if not isinstance(panel, hv.core.ViewableElement):
            kind = type(panel).__name__
            raise RfcubeError(
                f"save takes a figure, figures joined by +, or a ScalingLaw, not a {kind}"
            )
    path = output_path(file, ".png", ".pdf", ".svg")
    width = None if width is None else real_number("width", width, 2, 100)
    write_page(figure, path, dpi, width)
