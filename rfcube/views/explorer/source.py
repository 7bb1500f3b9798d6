"""What the explorer reads: which labels have data, and the one slice on screen."""

from pathlib import PurePath
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from rfcube.errors import RfcubeError
from rfcube.query.cells import cells_of
from rfcube.query.described import RATIOS, axes_of
from rfcube.query.opening import cube_of
from rfcube.query.places import candidates, values_at
from rfcube.query.selecting import along, select
from rfcube.schema import DIMS, Axis
from rfcube.store.reader import Store

_ORDER = ("dataset", "alpha", "d", "n", "N")  # each choice narrows those after it


class Selection(NamedTuple):
    names: list[str]  # of the variables
    labels: list[dict[str, Any]]  # for `rf.sel`: one set, or one for each dataset
    ratios: dict[str, float]  # for `rf.along`


class Source:
    """A whole stored cube is followed as it fills. Any other Dataset is shown as it is."""

    def __init__(self, cube: xr.Dataset, follow: bool) -> None:
        if not all(dim in cube.coords and cube[dim].dims in ((), (dim,)) for dim in DIMS):
            raise RfcubeError(
                f"the explorer needs a cube that still has the axes {', '.join(DIMS)}"
            )
        self.location: str | None = cube.encoding["source"] if follow else None
        path = cube.encoding.get("source")
        self.name = (
            ("A Dataset from " * (not follow) + PurePath(path).name) if path else "A Dataset"
        )
        self.cube = cube
        self.state: int | None = None  # changes when the store does
        self._filled: dict[str, pd.DataFrame] = {}

    def refresh(self) -> None:
        """Look at the store again."""
        if self.location is not None:
            store = Store(self.location)
            if (state := store.state()) != self.state:
                self.cube, self._filled, self.state = cube_of(store), {}, state

    def _labels(self, name: str, read: bool) -> pd.DataFrame:
        part = self.cube[[name]]
        places = candidates(part, name)
        if read:
            places = places[pd.notna(values_at(part, [name], places)[name])]
        places = places.drop(columns="seed", errors="ignore").assign(_=0).drop_duplicates()
        dims = dict.fromkeys([*(dim for dim in _ORDER if dim in part.coords), *places.columns[:-1]])
        labels = {dim: part[dim].values.ravel()[places.get(dim, places["_"])] for dim in dims}
        return pd.DataFrame(labels).astype({"dataset": "category"})

    def filled(self, name: str) -> pd.DataFrame:
        """The labels at which a variable is done, along each of its axes but `seed`."""
        if name not in self._filled:
            self._filled[name] = self._labels(name, read=False)
        return self._filled[name]

    def sift(self, name: str) -> bool:
        """Read a variable, to strike out the labels where it is done but NaN. Were there any?"""
        before, self._filled[name] = self.filled(name), self._labels(name, read=True)
        return len(self._filled[name]) < len(before)

    def cells(self, selection: Selection) -> tuple[pd.DataFrame, dict[str, Axis]]:
        """The values of a selection, and the axes that place them."""
        names, labels, ratios = selection
        parts = [select(self.cube[names], own, keep_empty=True) for own in labels]
        parts = [along(part, **ratios) if ratios else part for part in parts]
        cells = pd.concat([cells_of(part, names) for part in parts], ignore_index=True)
        return cells, axes_of(parts[0]) | {name: RATIOS[name] for name in ratios}
