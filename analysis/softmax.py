"""Does the capacity law survive cross-entropy, and what perplexity does a width reach?"""

from typing import Any

import pandas as pd
import xarray as xr

import rfcube
from analysis.output import draw, means, show

BASELINES = ["unigram_perplexity", "bigram_perplexity"]


def part(cube: xr.Dataset, dataset: str, name: str) -> xr.Dataset:
    """One dataset, at the ridges where it has this variable."""
    return cube.rf.sel(dataset=dataset).dropna("ridge", how="all", subset=[name])


def falls(cube: xr.Dataset) -> Any:
    """The two regrets have different units, so each is drawn as a share of its first mean."""
    first, title = (
        cube.isel(N=0, drop=True).mean("seed"),
        f"regret, as a share of that at N = {cube['N'].values[0]}",
    )
    shares = {
        new: (cube[old] / first[old]).assign_attrs(cube[old].attrs, long_name=title)
        for new, old in [("softmax_regret", "softmax_regret"), ("squared", "regret")]
    }
    least, lines = cube["ridge"].min().item(), {"squared": "squared loss"}
    return cube.assign(shares).rf.plot.measure("softmax_regret", laws=lines, ridge=least)


def exponents(cube: xr.Dataset) -> pd.DataFrame:
    """Of a plain power law along N, for one kind of row: least squares', then each ridge's."""
    curves = {"squared": cube["regret"]}
    for ridge in cube["ridge"].values:
        curves[f"softmax, λ = {ridge:g}"] = cube["softmax_regret"].sel(ridge=ridge)
    rows = []
    for loss, curve in curves.items():
        plain, shifted = (rfcube.fit_exponent(curve, offset=x).compute() for x in (False, True))
        for alpha in cube["alpha"].values:
            own, other = (fit.sel(alpha=alpha).squeeze() for fit in (plain, shifted))
            slopes = own["local_slope"].dropna("N").values
            rows.append(
                {
                    "α": alpha,
                    "loss": loss,
                    "exponent": own["exponent"].item(),
                    "±": (own["exponent_high"] - own["exponent"]).item(),
                    "form": own["form"].item(),
                    "misfit": own["misfit"].item(),
                    "first slope": slopes[0],
                    "last slope": slopes[-1],
                    "with an offset": other["exponent"].item(),
                    "its ±": (other["exponent_high"] - other["exponent"]).item(),
                    "offset": other["offset"].item(),
                    "its form": other["form"].item(),
                }
            )
    return pd.DataFrame(rows).sort_values("α", kind="stable")


def analyse(cube: xr.Dataset) -> None:
    for rows in ("sparse", "dense"):
        zipf = part(cube, rows, "softmax_regret")
        draw(f"softmax-{rows}", falls(zipf))
        show(f"Exponents along N, with {rows} rows", exponents(zipf))
    text = part(cube, "wikitext-2", "softmax_perplexity")
    draw("softmax-perplexity", text.rf.plot.measure("softmax_perplexity", laws=BASELINES))
    table = text["softmax_perplexity"].mean("seed").squeeze().to_pandas().add_prefix("λ = ")
    show("WikiText-2's test perplexity, by ridge", table.join(means(text, ["N"], BASELINES)))
