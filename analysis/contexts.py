"""Do longer contexts change the law?"""

import xarray as xr

from analysis.output import draw, means, show, verdicts


def analyse(cube: xr.Dataset) -> None:
    draw("contexts", cube.rf.plot.regret())
    names = ["contexts_seen", "baseline", "regret", "law_context", "law_counts"]
    show("At N = 1,024 and 64", means(cube.rf.sel(N=[64, 1024]), ["dataset", "N"], names))
    verdicts(cube, "law_co")
