"""A selection from a sparse array, which reads only its filled cells, and only when asked."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from rfcube.query.window import Window
from rfcube.store.stored_array import Index


class Sparse(Protocol):
    """An array that can list its filled cells, as a `StoredArray` does."""

    name: str
    dtype: np.dtype
    placed_by: Any  # the same for arrays with the same filled cells

    def block(self, wanted: Index) -> np.ndarray: ...

    def filled(self, wanted: Index) -> Index: ...

    def at(self, cells: Index, shared: dict[Any, Any]) -> np.ndarray: ...


def fill_of(dtype: np.dtype) -> Any:
    return 0 if dtype.kind == "u" else np.nan


@dataclass(frozen=True, eq=False)
class Lazy:
    """A selection from a sparse array. Dask reads it a block at a time."""

    array: Sparse
    window: Window

    shape = property(lambda self: self.window.shape)
    ndim = property(lambda self: len(self.window.dims))
    dtype = property(lambda self: self.array.dtype)

    def places(self) -> pd.DataFrame:
        """Those that may have a value."""
        return self.window.places(self.array.filled)

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        picks = dict(zip(self.window.dims, key, strict=False))
        if self.window.is_product:
            axes = self.window.positions
            return self.array.block(
                [x.values[picks.get(x.dims[0], ...) if x.dims else ()] for x in axes]
            )
        window = self.window.isel(picks)
        values = np.full((1, *window.shape), fill_of(self.dtype), self.dtype)
        places = window.places(self.array.filled)
        values[np.zeros(len(places), int), *places.to_numpy().T] = self.array.at(
            window.cells(places), {}
        )
        return values[0, ...]
