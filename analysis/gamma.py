"""Regret against γ for N = γ d^β, which two experiments share."""

import xarray as xr

from analysis.output import draw, means, show

GAMMAS = [k / 10 for k in range(1, 11)]


def against_gamma(name: str, cube: xr.Dataset, betas: list[float]) -> None:
    """For one corpus at one d."""
    along = cube.rf.along(gamma=GAMMAS, beta=betas)
    draw(name, along.rf.plot.regret("gamma", ["law_context", "law_counts"]))
    cells = means(along, ["beta", "gamma"], ["regret", "law_bias", "law_variance"])
    regret, last = cells["regret"].unstack(), cells.xs(1.0, level="gamma")
    table = regret[[0.1, 0.5, 1.0]].add_prefix("γ = ")
    for low, high in ((0.1, 0.2), (0.9, 1.0)):
        table[f"gain {low}→{high}"] = regret[low] - regret[high]
    # The variance is (1 − A)(S − N)/n with A ≥ 0, so this bound needs no estimate of A.
    most = last["law_variance"] / (1 - along["collision"].mean().compute().item())
    table["bias share, at least"] = (1 - most / last["regret"]).where(last["regret"] > 0)
    table["bias share, by law"] = last["law_bias"] / (last["law_bias"] + last["law_variance"])
    show(f"Regret at d = {cube['d'].item():,}; the shares are of the floor at γ = 1", table)
