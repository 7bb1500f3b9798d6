"""On WikiText-2, does regret reach 0 for β = 1 and keep a floor for β < 1? What is the floor?"""

import xarray as xr

from analysis.gamma import against_gamma
from analysis.output import draw, means, show, verdicts


def analyse(cube: xr.Dataset) -> None:
    text, twin = cube.rf.sel(dataset="wikitext-2"), cube.rf.sel(dataset="twin")
    against_gamma("wikitext-2-gamma", text.rf.sel(d=8192), [0.5, 0.7, 0.85, 1.0])
    against_gamma("wikitext-2-floor", whole := text.rf.sel(d=33278), [0.5, 0.6, 0.7, 0.8])
    draw("wikitext-2", whole.rf.plot.regret(laws=["law_context", "law_counts"]))
    draw("wikitext-2-zipf", text.rf.plot.zipf())
    split = means(twin, ["N"], ["regret", "bias", "variance"])
    show("Its Zipf twin, measured", split.assign(share=split["bias"] / split["regret"]))
    verdicts(text, "law_")
