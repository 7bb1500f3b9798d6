"""How much top-k accuracy does a random embedding give up?"""

import xarray as xr

from analysis.output import draw, means, show


def analyse(cube: xr.Dataset) -> None:
    draw("accuracy", cube.rf.plot.measure("test_accuracy"))
    names = [x + y for x in ("accuracy", "test_accuracy") for y in ("", "_unconstrained")]
    for k in cube["k"].values:
        show(f"Top-{k} accuracy", means(cube.sel(k=k), ["N"], names))
