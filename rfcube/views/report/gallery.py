"""The report's figures: for each measure, the slices that have most to show."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.errors import RfcubeError
from rfcube.query.cells import slice_keys
from rfcube.query.described import axes_of, is_corpus, laws_of, variable_of
from rfcube.schema import DIMS
from rfcube.views import style
from rfcube.views.figures import Plots, measure_figure

_CURVES, _DATASETS = 6, 6
_FURTHER_FIGURES = 24  # of all the measures but regret; each has those of one dataset at least
Captioned = tuple[str, Any]  # with None for the figure, a note


def _few(labels: pd.Series) -> list[Any]:
    """Some labels, spread from the first to the last."""
    distinct = np.unique(labels)
    return distinct[
        np.unique(np.linspace(0, len(distinct) - 1, _CURVES).round().astype(int))
    ].tolist()


def _richest(cells: pd.DataFrame, along: list[str], free: Sequence[str] = ()) -> dict[str, Any]:
    """Labels for the other axes that leave most cells along these, the largest if they tie."""
    fixed = [dim for dim in slice_keys(cells) if dim not in (*along, *free)]
    groups = cells.drop_duplicates([*fixed, *along, *free]).groupby(fixed)
    best = groups.size()[::-1].idxmax()
    chosen = groups.get_group(best)
    labels = {dim: chosen[dim].tolist()[0] for dim in fixed}
    varied = all(chosen[dim].nunique() > 1 for dim in along) or along == ["N"]
    return {**labels, **{dim: _few(chosen[dim]) for dim in free}} if varied else {}


def _of_regret(cube: xr.Dataset, cells: pd.DataFrame, dataset: str) -> Iterator[Captioned]:
    plot, one, corpus = Plots(cube), _richest(cells, ["N"]), is_corpus(cube, dataset)
    yield (
        "Regret against width, with 95% intervals over seeds.",
        plot.regret("N", **_richest(cells, ["N"], ["d" if corpus else "alpha"])),
    )
    laws = list(laws_of(cube, "regret"))
    for start in range(0, len(laws), size := len(style.COLOURS)):
        figure = plot.ratio("N", laws[start : start + size], **one)
        yield "Measured over predicted regret, for each law.", figure
    for x, words in (("n", "the number of pairs"), ("d", "the vocabulary size")):
        if labels := _richest(cells, [x], ["N"]):
            yield f"Regret against {words}.", plot.regret(x, **labels)
    if laws_of(cube, "bias") and laws_of(cube, "variance"):
        by_pairs = _richest(cells, ["n"])
        yield "Bias and variance.", plot.split("n" if by_pairs else "N", **(by_pairs or one))
    for y in ("n", "d", "alpha"):
        if labels := _richest(cells, ["N", y]):
            yield "Mean regret. Empty and zero cells are blank.", plot.heatmap("N", y, **labels)
            break
    if corpus:
        try:
            yield "Rank against frequency, with the fitted Zipf law.", plot.zipf(dataset)
        except RfcubeError:
            note = "The rank-frequency curve is left out: the corpus's files could not be read."
            yield note, None


def _slices(cube: xr.Dataset, cells: pd.DataFrame) -> list[tuple[str, dict[str, Any]]]:
    """A measure against width, and against the first of its own axes that has several labels."""
    own = [dim for dim in slice_keys(cells) if dim not in DIMS and cells[dim].nunique() > 1][:1]
    slices = [("N", _richest(cells, ["N"], own))]
    if own and axes_of(cube)[own[0]].type is not str and (at := _richest(cells, own, ["N"])):
        slices.append((own[0], at))
    return slices


def _left_out(count: int) -> list[Captioned]:
    words = "1 more dataset is" if count == 1 else f"{count} more datasets are"
    return [(f"{words} not drawn; the explorer shows them all.", None)] * (count > 0)


def gallery(cube: xr.Dataset, measured: dict[str, pd.DataFrame]) -> dict[str, list[Captioned]]:
    """Figures under each measure's name. `measured` has each one's cells."""
    plot, axes, sections = Plots(cube), axes_of(cube), {}
    filled = {name: cells for name, cells in measured.items() if len(cells)}
    for name, cells in filled.items():
        datasets, drawn = cells.groupby("dataset"), 0
        figures: list[Captioned] = []
        for dataset, own in datasets:
            if name == "regret":
                figures += _of_regret(cube, own, dataset)
            else:
                slices = _slices(cube, own)
                if figures and (len(figures) + len(slices)) * (len(filled) - 1) > _FURTHER_FIGURES:
                    break
                title = variable_of(cube, name).title
                for x, labels in slices:
                    caption = f"{title[:1].upper()}{title[1:]}, against {axes[x].title}."
                    figures.append((caption, measure_figure(cube, name, x, labels)))
            if (drawn := drawn + 1) == _DATASETS:
                break
        if name == "regret" and cells["N"].nunique() > 1:
            caption = (
                "A marker that fades into the background has the exponent that the limit predicts."
            )
            figures.append((caption, plot.regime_map()))
        sections[name] = figures + _left_out(datasets.ngroups - drawn)
    return sections
