"""What the explorer reads: which labels have data, and the one slice on screen."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import xarray as xr

from rfcube.errors import RfcubeError
from rfcube.query.cells import cells_of, only
from rfcube.query.opening import cube_of
from rfcube.query.places import candidates, leading_variables
from rfcube.query.selecting import select
from rfcube.schema import DIMS
from rfcube.store.reader import Store


class Source:
    """A whole stored cube is followed as it fills. Any other Dataset is shown as it is."""

    def __init__(self, cube: xr.Dataset, follow: bool) -> None:
        if not all(dim in cube.coords and cube[dim].dims in ((), (dim,)) for dim in DIMS):
            raise RfcubeError(
                f"the explorer needs a cube that still has the axes {', '.join(DIMS)}"
            )
        self.location: str | None = cube.encoding["source"] if follow else None
        self.cube = cube
        self._state: object = None
        self._filled: dict[str, pd.DataFrame] = {}
        self.refresh()

    def refresh(self) -> bool:
        """Look at the store again, and say whether it has changed."""
        if self.location is None:
            return False
        store = Store(self.location)
        before, self._state = self._state, store.state()
        if before != self._state:
            self.cube, self._filled = cube_of(store), {}
        return before != self._state

    def filled(self, name: str) -> pd.DataFrame:
        """The labels at which a variable has data, along each of its axes but `seed`."""
        if name not in self._filled:
            part = only(self.cube, [name])
            places = candidates(part, leading_variables(part)[0][0])
            places = places.drop(columns="seed", errors="ignore").assign(_=0).drop_duplicates()
            dims = dict.fromkeys([*DIMS[:-1], *places.columns[:-1]])
            labels = {dim: part[dim].values.ravel()[places.get(dim, places["_"])] for dim in dims}
            self._filled[name] = pd.DataFrame(labels).astype({"dataset": "category"})
        return self._filled[name]

    def cells(self, names: Sequence[str], labels: dict[str, Any]) -> pd.DataFrame:
        """The values of some variables in one selection."""
        return cells_of(select(only(self.cube, names), labels, keep_empty=True), names)
