"""How do bias and variance move with n, and with d at a fixed φ = d/n?"""

import xarray as xr

from analysis.output import draw, means, show, verdicts

PHIS = [0.002, 0.02, 0.2]


def analyse(cube: xr.Dataset) -> None:
    by_pairs = cube.rf.sel(d=2000)
    draw("sizes-n", by_pairs.rf.plot.split("n"))
    terms = ["bias", "law_bias", "variance", "law_variance"]
    show("Along n, at d = 2,000 and N = 64", means(by_pairs.rf.sel(N=64), ["n"], terms))
    sublinear = cube.rf.along(beta=0.5, phi=PHIS)
    draw("sizes-d", sublinear.rf.plot.regret("d", ["law_averaged", "law_zipf"]))
    for title, along, kept in [
        ("N = √d", sublinear, 1),
        ("N = 0.3 d", cube.rf.along(gamma=0.3, phi=PHIS), 0.7),
    ]:
        names = ["regret", "law_averaged", "law_zipf", "variance", "collision"]
        table = means(along, ["phi", "d"], names).reset_index()
        table["variance limit"] = (1 - table.pop("collision")) * kept * table["phi"]
        show(f"Along d, for {title}", table)
    verdicts(cube)
