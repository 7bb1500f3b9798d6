"""Does a sample of web text, under GPT-2's tokeniser, behave as WikiText-2 does?"""

import xarray as xr

from analysis.gamma import against_gamma
from analysis.output import means, show, verdicts


def analyse(cube: xr.Dataset) -> None:
    against_gamma("web-gamma", cube.rf.sel(d=8192), [0.5, 0.7, 0.85, 1.0])
    whole = cube.rf.sel(d=cube["d"].max())
    laws = means(whole, ["d", "n", "alpha", "N"], ["regret", "law_context", "law_counts"])
    show("At its whole vocabulary", laws)
    verdicts(cube, "law_")
