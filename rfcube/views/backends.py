"""What a user's own figures need besides Bokeh. The report and the explorer start without it.

Importing this lets figures take Matplotlib's options, adds `.hvplot`, and sets up a notebook to
show them.
"""

import holoviews.plotting.bokeh  # the first to be loaded is the default
import holoviews.plotting.mpl  # noqa: F401
import hvplot.xarray  # noqa: F401
