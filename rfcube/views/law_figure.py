"""The figure of a fitted scaling law: its runs and fit, its residuals, and its best split."""

from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from rfcube.errors import RfcubeError
from rfcube.views import backends, style  # noqa: F401

_MOST_GROUPS = 6  # of runs, by n
_POINTS = 60  # along a line


def _short(number: float) -> str:
    return f"{number:.3g}".replace("e+0", "e").replace("e+", "e")


def _by_pairs(runs: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """The runs of each n; or where there are many n, of each range of them."""
    rank = np.unique(runs["n"], return_inverse=True)[1]
    groups = []
    for _, own in runs.groupby(rank * _MOST_GROUPS // (rank.max() + 1)):
        ends = dict.fromkeys(map(_short, (own["n"].min(), own["n"].max())))
        groups.append((f"n = {' to '.join(ends)}", own))
    return groups


def _framed(layers: list[Any], title: str, x: Any, y: Any, logy: bool = True, **more: Any) -> Any:
    xlim, ylim = style.limits(np.ravel(x), True), style.limits(np.ravel(y), logy)
    return style.framed(
        hv.Overlay(layers), title, logx=True, logy=logy, xlim=xlim, ylim=ylim, **more
    )


def _fit(law: Any, runs: pd.DataFrame) -> Any:
    """A line is the law at one n. Runs that differ in n each have the law's value as a dash."""
    layers = []
    for index, (label, own) in enumerate(_by_pairs(runs)):
        if own["n"].nunique() == 1 and own["N"].nunique() > 1:
            N = np.geomspace(own["N"].min(), own["N"].max(), _POINTS)
            fitted = N, law.predict(N, own["n"].iloc[0])
        else:
            half = (runs["N"].max() / runs["N"].min()) ** 0.018
            fitted = (
                np.outer(own["N"], [1 / half, half, np.nan]).ravel(),
                np.repeat(own["fit"].to_numpy(), 3),
            )
        layers.append(style.line(hv.Curve(fitted, "N", "loss"), 0, style.COLOURS[index]))
        layers.append(style.points(hv.Scatter(own, "N", ["loss", "n"], label=label), index))
    E, A, B, alpha, beta = map(_short, law.params.values())
    title = f"Fit (lines): {E} + {A}/Nᵅ + {B}/nᵝ, α = {alpha}, β = {beta}"
    return _framed(layers, title, runs["N"], runs[["loss", "fit"]])


def _residuals(law: Any, runs: pd.DataFrame) -> Any:
    ends = style.limits(runs["N"].to_numpy(), True)
    layers = [style.line(hv.Curve((ends, (0, 0)), "N", "residual"), 1)]
    for index, (label, own) in enumerate(_by_pairs(runs)):
        layers.append(style.points(hv.Scatter(own, "N", ["residual", "n"], label=label), index))
    title, shown = f"Residuals (form: {law.form})", [0, *runs["residual"]]
    return _framed(
        layers, title, runs["N"], shown, False, ylabel="loss over fit, less 1 (%)", legend=False
    )


def _split(law: Any, runs: pd.DataFrame) -> Any:
    """Only over the runs' own budgets."""
    title, budget = (
        "Best split" + " (not separable)" * (not law.separable),
        np.geomspace(law.ranges["N·n"][0], law.ranges["N·n"][1], _POINTS),
    )
    try:
        best = law.best_split(budget)
    except RfcubeError:
        return style.notice("The loss does not fall\nwith both N and n", title)
    tried = hv.Scatter((runs["N"] * runs["n"], runs["N"]), "budget", "N", label="runs")
    layers = [style.styled(tried, {"size": 4}, {"s": 8}, color="#999999")]
    label = "best N"
    if np.isfinite(best["N_low"]).all():
        label += f", {100 * law.confidence:g}% band"
        band = hv.Area((budget, best["N_low"], best["N_high"]), "budget", ["N", "high"])
        layers.append(
            style.styled(
                band, {"line_width": 0}, {"linewidth": 0}, color=style.COLOURS[0], alpha=0.25
            )
        )
    layers.append(
        style.line(hv.Curve((budget, best["N"]), "budget", "N", label=label), 0, style.COLOURS[0])
    )
    shown = np.concatenate([runs["N"], best["N"], best["N_low"], best["N_high"]])
    return _framed(layers, title, budget, shown, xlabel="budget N·n")


def law_figure(law: Any) -> hv.Layout:
    """`law` is a `ScalingLaw`."""
    runs = law.runs.assign(fit=law.predict(law.runs["N"], law.runs["n"]))
    runs["residual"] = 100 * (runs["loss"] / runs["fit"] - 1)
    panels = hv.Layout([draw(law, runs) for draw in (_fit, _residuals, _split)]).cols(2)
    return panels.opts(shared_axes=False, backend="bokeh")
