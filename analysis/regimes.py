"""How does regret fall with width for α below, at and above 1?"""

import xarray as xr

import rfcube
from analysis.output import draw, show, verdicts


def analyse(cube: xr.Dataset) -> None:
    large = cube.rf.sel(d=32768)
    draw("regimes", large.rf.plot.regret(laws="law_zipf", limits="sublinear"))
    draw("regime-map", large.rf.plot.regime_map(N=[16, 32, 64, 128, 256, 512, 1024]))
    proportional = cube.rf.plot.regret("gamma", "law_zipf", "proportional", logy=True, d=2000)
    draw("proportional", proportional)
    columns = ["alpha", "predicted", "slope", "offset", "law", "law_low", "law_high", "A"]
    show("Exponents along N, at d = 32,768", rfcube.compare_exponents(large)[columns])
    verdicts(cube)
