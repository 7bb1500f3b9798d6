"""Which cell of an array each cell of a selection from it shows.

Places are a DataFrame with a row for each cell, and its position along each dimension.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.store.stored_array import Index

MISSING = -1


def picked(variable: xr.Variable, positions: Mapping[Any, Any], fill: Any) -> xr.Variable:
    """`Variable.isel`, with `fill` wherever a Variable of positions has `MISSING`."""
    own = {dim: at for dim, at in positions.items() if dim in variable.dims}
    gaps = {dim: at for dim, at in own.items() if isinstance(at, xr.Variable)}
    variable = variable.isel(own | {dim: at.clip(min=0) for dim, at in gaps.items()})
    for at in gaps.values():
        variable = variable.where(at != MISSING, fill)
    return variable


@dataclass(frozen=True, eq=False)
class Window:
    dims: tuple[Hashable, ...]
    positions: tuple[xr.Variable, ...]  # along each of the array's axes, over some of `dims`

    @classmethod
    def of(cls, positions: Mapping[Any, np.ndarray]) -> Window:
        return cls(
            tuple(positions), tuple(map(xr.Variable, positions, positions.values(), strict=True))
        )

    @property
    def shape(self) -> tuple[int, ...]:
        sizes = {dim: size for at in self.positions for dim, size in at.sizes.items()}
        return tuple(sizes[dim] for dim in self.dims)

    @cached_property
    def is_product(self) -> bool:
        """Whether it shows the product of some positions along each axis."""
        apart = tuple(dim for at in self.positions for dim in at.dims) == self.dims
        return apart and all(at.ndim < 2 and MISSING not in at.values for at in self.positions)

    def isel(self, positions: Mapping[Any, Any]) -> Window:
        def becomes(dim: Hashable) -> tuple[Hashable, ...]:
            at = positions.get(dim, slice(None))
            stays = isinstance(at, slice) or np.ndim(at) > 0
            return at.dims if isinstance(at, xr.Variable) else (dim,) * stays

        dims = dict.fromkeys(new for dim in self.dims for new in becomes(dim))
        return Window(tuple(dims), tuple(picked(at, positions, MISSING) for at in self.positions))

    def cells(self, places: pd.DataFrame) -> Index:
        """The array's cells that these places show."""
        return [
            np.broadcast_to(at.values[tuple(places[x].to_numpy() for x in at.dims)], len(places))
            for at in self.positions
        ]

    def places(self, among: Callable[[Index], Index]) -> pd.DataFrame:
        """The places that show the cells which `among` finds in a product of positions."""
        wanted = [np.setdiff1d(at.values, MISSING) for at in self.positions]
        found = pd.DataFrame(dict(enumerate(among(wanted))), copy=False)
        for axis, at in sorted(enumerate(self.positions), key=lambda x: x[1].ndim):
            if at.ndim == 1 and at.dims[0] not in found and len(wanted[axis]) == at.size:
                back = np.zeros(at.values.max(initial=0) + 1, int)  # much quicker than a join
                back[at.values] = np.arange(at.size)
                found[at.dims[0]] = back[found.pop(axis).to_numpy()]
            elif at.ndim:
                places = dict(
                    zip(at.dims, np.indices(at.shape).reshape(at.ndim, at.size), strict=True)
                )
                found = found.merge(pd.DataFrame({axis: at.values.ravel(), **places}))
        return found[list(self.dims)]
