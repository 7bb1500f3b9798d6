"""One variable of a store, read by its stored positions: a block of it, or scattered cells."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rfcube.store.layout import DONE
from rfcube.store.names import Chunk
from rfcube.store.reader import Store, by_chunk

Index = Sequence[np.ndarray]  # positions along each axis
_LISTED_ABOVE = 64  # chunks; for more, it is quicker to ask which exist


def as_slice(at: np.ndarray) -> Any:
    """Some positions, as a slice if they are a run."""
    is_run = at[-1] - at[0] == len(at) - 1 and (np.diff(at) == 1).all()
    return slice(int(at[0]), int(at[-1]) + 1) if is_run else at


def _select(values: np.ndarray, picks: Sequence[Any]) -> np.ndarray:
    """A slice or some positions along each axis."""
    values = values[tuple(x if isinstance(x, slice) else slice(None) for x in picks)]
    if not (picked := [axis for axis, x in enumerate(picks) if not isinstance(x, slice)]):
        return values
    # One copy for all the axes: from the first that is picked to the last, they count as one.
    first, end, shape = picked[0], picked[-1] + 1, list(values.shape)
    flat = np.zeros((), np.intp)
    for axis in range(first, end):
        at = picks[axis] if axis in picked else np.arange(shape[axis])
        flat = flat[..., None] * shape[axis] + at
    return values.reshape(*shape[:first], -1, *shape[end:]).take(flat, first)


class StoredArray:
    def __init__(self, store: Store, name: str) -> None:
        self.name, self._store, self._array = name, store, store.arrays[name]
        self._family = store.catalogue.family_of[name]
        self.dtype = self._array.dtype
        # A variable of cells is filled where its status says so, which saves reading it.
        self.placed_by = self._family.status if self._array.dims == self._family.dims else name

    def block(self, wanted: Index) -> np.ndarray:
        """The product of these positions. An axis with a single one, not in a list, is left out."""
        shape = [at.size for at in wanted if at.ndim]
        if 0 in shape:
            return np.empty(shape, self.dtype)
        distinct, back = zip(
            *(np.unique(at.ravel(), return_inverse=True) for at in wanted), strict=True
        )
        found = np.full(list(map(len, distinct)), self._array.fill, self.dtype)
        for places, values in self._parts(self.name, distinct, _LISTED_ABOVE):
            found[places] = values
        return _select(found, list(map(as_slice, back))).reshape(shape)

    def filled(self, wanted: Index) -> Index:
        """Cells that include all with a value, among the product of these ascending positions."""
        found = [[at[:0] for at in wanted]]
        for places, values in self._parts(self.placed_by, wanted, 0):
            if self.placed_by != self.name:
                values = values == DONE
            elif self.dtype.kind == "f":
                values = ~np.isnan(values)
            cells = np.unravel_index(np.flatnonzero(values), values.shape)
            found.append([at[x][own] for at, x, own in zip(wanted, places, cells, strict=True)])
        return [np.concatenate(parts) for parts in zip(*found, strict=True)]

    def at(self, cells: Index, shared: dict[Any, Any]) -> np.ndarray:
        """The values of these cells. Calls for the same cells pass one `shared` to save work."""
        if (key := self._array.chunks) not in shared:
            shared[key] = by_chunk(self._array, dict(zip(self._array.dims, cells, strict=True)))
        return self._store.gather(self.name, shared[key], len(cells[0]))

    def _parts(
        self, name: str, wanted: Index, listed_above: int
    ) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
        """For each chunk with any of these ascending positions: which they are, and its values."""
        if not all(map(len, wanted)):
            return
        axes = []  # by chunk: where its cells go, and which they are
        for at, size in zip(wanted, self._array.chunks, strict=True):
            numbers = at // size
            cuts = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(at)]
            parts = itertools.starmap(slice, itertools.pairwise(cuts))
            axes.append({int(numbers[x.start]): (x, as_slice(at[x] % size)) for x in parts})
        if math.prod(map(len, axes)) <= listed_above:
            chunks = list(itertools.product(*axes))
        else:
            chunks = [
                x for x in self._present() if all(map(dict.__contains__, axes, x, strict=True))
            ]
        for chunk, values in zip(chunks, self._store.served(name, chunks), strict=True):
            if values is not None:
                places, picks = zip(*map(dict.__getitem__, axes, chunk, strict=True), strict=True)
                yield places, _select(values, picks)

    def _present(self) -> list[Chunk]:
        status = self._store.arrays[self._family.status]
        present = self._store.chunks.present(self._family)
        return sorted({self._array.chunk_under(status, chunk) for chunk in present})
