"""The regime map: fitted exponents over predicted ones, at (α, β = log N / log d)."""

from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from rfcube.errors import RfcubeError
from rfcube.inference.exponents import local_slopes
from rfcube.inference.slices import largest_points
from rfcube.query.cells import slice_keys
from rfcube.schema import AXES, DIMS, Point
from rfcube.views import style
from rfcube.views.curves import each_cell_once, titled

_POINT = list(Point._fields)
_APART = 0.035  # of the axis, between the markers of datasets that would cover each other


def _notes(cells: pd.DataFrame, chosen: pd.DataFrame, slopes: pd.DataFrame) -> list[str]:
    """What has no marker."""
    notes = []
    lost = cells[["dataset", "alpha"]].drop_duplicates()
    lost = lost.merge(slopes[list(lost)].drop_duplicates(), how="left", indicator=True)
    if len(lost := lost[lost["_merge"] == "left_only"]):
        names = [
            f"{style.label_text(x.dataset)} at {style.legend_text(AXES['alpha'], x.alpha)}"
            for x in lost.itertuples()
        ]
        which = " and ".join(names) if len(names) < 3 else f"{len(names)} pairs of a dataset and α"
        notes.append(f"too few widths for {which}")
    if count := (chosen.groupby([*_POINT, "N"])["regret"].max() <= 0).sum():
        notes.append(f"{count} at regret 0 not shown")
    return notes


def _set_apart(slopes: pd.DataFrame, gap: float) -> pd.Series:
    """Places along α. Datasets that are closer than `gap` stand side by side around their mean."""
    near = np.cumsum(slopes["alpha"].sort_values().diff() >= gap)
    groups = slopes.groupby(near)["dataset"]
    count, place = groups.transform("nunique"), groups.rank(method="dense")
    middle = slopes.groupby(near)["alpha"].transform("mean")
    alone = slopes.groupby([near, "dataset"])["alpha"].transform("nunique") > 1
    base = slopes["alpha"].where(alone | (count == 1), middle)
    return base + gap * (place - (count + 1) / 2)


def regime_map(cells: pd.DataFrame) -> Any:
    if lost := [dim for dim in DIMS if dim not in cells]:
        raise RfcubeError(f"the regime map needs a cube that still has {lost[0]}")
    keys = slice_keys(cells)
    if free := [key for key in keys if key not in DIMS and cells[key].nunique() > 1]:
        raise RfcubeError(f"the regime map has one marker a place: select one {free[0]}")
    chosen = largest_points(each_cell_once(cells, keys))
    if (slopes := local_slopes(chosen)).empty:
        return style.notice("Exponents need two widths with regret above 0.")
    notes, datasets = _notes(cells, chosen, slopes), sorted(set(slopes["dataset"]))
    if more := datasets[len(style.MARKERS) :]:
        notes.append(f"{len(more)} more datasets not shown: select them")
        slopes = slopes[~slopes["dataset"].isin(more)]
    left, right = min(0.25, slopes["alpha"].min() - 0.15), max(1.75, slopes["alpha"].max() + 0.25)
    slopes = slopes.assign(
        place=_set_apart(slopes, _APART * (right - left)),
        beta=np.log(slopes["N"]) / np.log(slopes["d"]),  # above 1 with contexts of several words
        predicted=np.maximum(slopes["alpha"] - 1, 0),
    )
    if not np.allclose(slopes["place"], slopes["alpha"]):
        notes.append("datasets of like α set side by side")
    left, right = min(left, slopes["place"].min() - 0.1), max(right, slopes["place"].max() + 0.1)
    bottom, top = min(slopes["beta"].min() - 0.04, 0), max(slopes["beta"].max(), 1) + 0.04
    low, high = min(slopes["local_slope"].min(), 0), max(slopes["local_slope"].max(), right - 1)
    # Slopes soar as N nears the number of contexts, so most of the colours go to the small ones.
    bent = np.arcsinh(2 * np.linspace(low, high, 512))
    colours = {"cmap": style.shades((bent - bent[0]) / np.ptp(bent)), "clim": (low, high)}
    axes = [
        hv.Dimension("place", label=AXES["alpha"].title),
        hv.Dimension("beta", label="β = log N / log d"),
    ]
    exponent = hv.Dimension("local_slope", label="exponent along N")
    edges = np.linspace(left, right, 101)
    predicted = np.tile(np.maximum((edges[1:] + edges[:-1]) / 2 - 1, 0), (2, 1))
    ground = hv.Image(predicted, axes, exponent, bounds=(left, bottom, right, top))
    dotted = {"line_width": 1, "line_dash": "dotted"}, {"linewidth": 0.8, "linestyle": ":"}
    layers = [
        style.styled(ground, {}, {}, colorbar=True, clabel=exponent.label, **colours),
        style.styled(hv.VLine(1), *dotted, color="white"),
    ]
    tips = ["predicted", "dataset", "alpha", "d", "n", "N"]
    for (dataset, own), shape in zip(slopes.groupby("dataset"), style.MARKERS, strict=False):
        sizes = own["d"].unique()
        label = [
            style.label_text(dataset),
            *[style.legend_text(AXES["d"], sizes[0])][: len(sizes) == 1],
        ]
        marks = hv.Points(own, axes, [exponent, *tips], label=", ".join(label))
        screen = {"marker": shape[0], "size": 13, "line_color": "white"}
        screen["hover_tooltips"] = [exponent.label, *tips]
        paper = {"marker": shape[1], "s": 40, "edgecolors": "white", "linewidth": 0.7}
        layers.append(style.styled(marks, screen, paper, color="local_slope", **colours))
    title = titled("Fitted exponents (markers) on predicted ones (background)", notes)
    return style.framed(hv.Overlay(layers), title, xlim=(left, right), ylim=(bottom, top))
