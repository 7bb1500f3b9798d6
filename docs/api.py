"""Build the API reference from the docstrings, into site/."""

from pathlib import Path

import pdoc

import rfcube

# pdoc sees only the names that have been loaded.
vars(rfcube).update({name: getattr(rfcube, name) for name in rfcube.__all__})
pdoc.render.configure(docformat="numpy", show_source=False)
pdoc.pdoc("rfcube", "rfcube.accessor", "rfcube.views.plots", output_directory=Path("site"))
