"""Looking at a figure as `save` writes it."""

import tempfile
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import rfcube


def saved(figure, look=lambda sheet: sheet, **options):
    """What `look` finds in the Matplotlib figure, at the moment that it would be written."""
    found = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "savefig", lambda sheet, *_, **__: found.append(look(sheet)))
        rfcube.save(figure, Path(tempfile.gettempdir(), "figure.png"), **options)
    return found[0]
