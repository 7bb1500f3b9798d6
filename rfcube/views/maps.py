"""The heat map: a value by colour, over two axes."""

from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from rfcube.errors import RfcubeError
from rfcube.query.summary import means_over_seeds
from rfcube.schema import Variable
from rfcube.views import style
from rfcube.views.curves import Axes, each_cell_once, series_of, titled

_ROW_OF_LABELS = 60  # characters


def _ticks(labels: pd.Index) -> list[tuple[int, str]]:
    return list(enumerate(map(style.label_text, labels)))[:: len(labels) // 21 + 1]


def heatmap(cells: pd.DataFrame, x: str, y: str, name: str, variable: Variable, known: Axes) -> Any:
    if x == y or not {x, y} <= set(cells) & set(known):
        raise RfcubeError(f"a heat map needs two different axes, not '{x}' and '{y}'")
    if cells.empty:
        return style.notice(f"No cell of this selection has {name}.")
    free, constants = series_of(cells.drop(columns=y), x, known)
    if free and cells.groupby([x, y])[free].nunique().max(axis=None) > 1:
        raise RfcubeError(f"a heat map has one value a cell: select one {' and one '.join(free)}")
    means = means_over_seeds(each_cell_once(cells, [x, y]), [x, y], name)
    grid = means.set_index([x, y])[name].unstack()
    # On a log scale zeros are blank. A variable that can be negative has no such scale.
    positive = variable.scale == "log" and not (np.isfinite(grid) & (grid < 0)).any(axis=None)
    blank = {"at 0": (grid == 0) & positive, "infinite": np.isinf(grid)}
    counts = {words: int(mask.to_numpy().sum()) for words, mask in blank.items()}
    hidden = " and ".join(f"{count} {words}" for words, count in counts.items() if count)
    constants = titled(constants, [f"{hidden} not shown"] * bool(hidden))
    if not (grid := grid.mask(blank["at 0"] | blank["infinite"])).notna().any(axis=None):
        return style.notice(f"No cell of this selection has a finite {name} above 0.", constants)
    # By position: given labels as text, HoloViews may draw the rows upside down in Matplotlib.
    axes = [hv.Dimension(f"{dim}_at", label=known[dim].title) for dim in (x, y)]
    places = np.indices(grid.shape).reshape(2, -1)
    columns = {axis.name: at for axis, at in zip(axes, places, strict=True)}
    columns |= {name: grid.to_numpy().ravel()}
    low, high = grid.min(axis=None), grid.max(axis=None)
    colours = {
        "cmap": style.SHADES,
        "colorbar": True,
        "logz": bool(positive and high > 10 * low),
        "clim": (low, high + 1e-9 * (abs(high) or 1)),
    }
    screen = {"hover_tooltips": [(variable.title, f"@{{{name}}}")]}
    figure = style.styled(
        hv.HeatMap(columns, axes, name), screen, {"show_values": False}, **colours
    )
    ticks: dict[str, Any] = {"xticks": _ticks(grid.index), "yticks": _ticks(grid.columns)}
    turn = 90 * (sum(len(text) + 2 for _, text in ticks["xticks"]) > _ROW_OF_LABELS)
    return style.framed(figure, constants, xrotation=turn, clabel=variable.title, **ticks)
