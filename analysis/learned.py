"""What does it cost to leave the embedding random?"""

import xarray as xr

from analysis.output import draw, means, show


def analyse(cube: xr.Dataset) -> None:
    draw("learned", cube.rf.plot.measure("learned_regret"))
    table = means(cube, ["N"], ["regret", "learned_regret"])
    show("Random and learned", table.assign(share=table["learned_regret"] / table["regret"]))
