"""Where does test loss peak, and does width help on real test pairs?"""

import xarray as xr

from analysis.output import draw, means, show


def analyse(cube: xr.Dataset) -> None:
    zipf, text = cube.rf.sel(dataset="zipf"), cube.rf.sel(dataset="wikitext-2")
    draw("test-loss-peak", zipf.rf.plot.measure("test_loss", logx=False, logy=True))
    losses = means(zipf, ["N"], ["test_loss", "contexts_seen"])
    ends = [losses["test_loss"].idxmin(), losses["test_loss"].idxmax(), losses.index[-1]]
    show("Zipf data: the best width, the worst and the largest", losses.loc[ends])
    draw("test-loss", text.rf.plot.measure("test_loss", logy=False))
    show("WikiText-2, by n", means(text, ["N", "n"], ["test_loss"])["test_loss"].unstack())
