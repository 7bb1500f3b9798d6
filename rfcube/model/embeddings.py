"""The embedding Ω, random or given, read in blocks so that it is never held twice."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rfcube.arrays import spans
from rfcube.errors import RfcubeError, one_of, whole_number
from rfcube.limits import MAX_SEED, MAX_VOCABULARY, MAX_WIDTH
from rfcube.model.design import Design
from rfcube.model.device import Array, Device
from rfcube.model.streams import DISTRIBUTIONS
from rfcube.splitmix import splitmix


class Embedding(ABC):
    """A matrix with a row for each context."""

    @abstractmethod
    def block(self, rows: np.ndarray, columns: np.ndarray, device: Device) -> Array:
        """These rows and these ascending columns, as a new array on the device."""

    @abstractmethod
    def full_rank(self, seen: int) -> bool:
        """Whether every set of columns has the greatest rank it could have on `seen` rows."""

    def buckets(self, rows: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray] | None:
        """If no row has two entries in the first `width` columns: each one's column and value."""
        return None

    def panels(
        self,
        rows: np.ndarray,
        columns: np.ndarray,
        weights: np.ndarray,
        device: Device,
        pool: Executor,
        size: int | None = None,
    ) -> list[Array]:
        """diag(weights) Ω[rows, columns], cut into contiguous panels of `size` columns."""
        return self.design(rows, columns, weights, device, pool, size).panels

    def design(
        self,
        rows: np.ndarray,
        columns: np.ndarray,
        weights: np.ndarray,
        device: Device,
        pool: Executor,
        size: int | None = None,
        heavy: int | None = None,
    ) -> Design:
        """Those panels; in float32 if a number of `heavy` rows is given, which may be 0."""
        xp, dtype = device.xp, np.dtype(np.float64 if heavy is None else np.float32)
        if heavy is not None and not device.keeps_24_bits:  # another process chose the precision
            raise np.linalg.LinAlgError("this device rounds float32 further")
        fit = f"a fit of {len(rows):,} contexts at N = {len(columns):,}"
        device.check_room(fit, len(columns) * (len(rows) * dtype.itemsize / 8 + len(columns) / 2))
        tiles = [columns[tile] for tile in spans(len(columns), size or device.panel(len(columns)))]
        panels = [xp.empty((len(rows), len(tile)), dtype) for tile in tiles]
        lead, scale = heavy or 0, xp.asarray(weights)[:, None]
        exact = [xp.empty((lead, len(tile))) for tile in tiles if lead]

        def fill(part: slice) -> Array:
            squares, own = [], max(0, min(lead, part.stop) - part.start)
            for index, tile in enumerate(tiles):
                block = self.block(rows[part], tile, device)
                if heavy is None:
                    xp.multiply(block, scale[part], out=panels[index][part])
                    continue
                block *= scale[part]
                with np.errstate(over="ignore"):  # `Design.check_ceiling` finds it
                    panels[index][part] = block
                if own:
                    exact[index][part] = block[:own]
                squares.append(device.column_squares(block[own:]))
            return xp.concatenate(squares) if squares else 0

        parts = spans(len(rows), device.chunk // len(tiles[0]) + 1) if tiles else []
        squares = sum(pool.map(fill, parts))
        return Design(panels, exact, None if heavy is None else squares)

    def matrix(self, rows: np.ndarray, width: int, device: Device) -> Array:
        """The first `width` columns on these rows."""
        device.check_room(f"a {len(rows):,} × {width:,} embedding", len(rows) * width)
        matrix, columns = device.xp.empty((len(rows), width)), np.arange(width)

        def fill(part: slice) -> None:
            matrix[part] = self.block(rows[part], columns, device)

        if width:
            with device.tasks(matrix.size) as pool:
                list(pool.map(fill, spans(len(rows), device.chunk // width + 1)))
        return matrix


def _key(seed: int, d: int) -> np.ndarray:
    return _mixed_key(whole_number("seed", seed, 0, MAX_SEED), d)


@functools.lru_cache(maxsize=64)
def _mixed_key(seed: int, d: int) -> np.ndarray:
    seeds = np.array([seed], np.uint64)
    return splitmix(splitmix(seeds, np.zeros(1, np.uint64)), np.array([d], np.uint64))


class RandomEmbedding(Embedding):
    """I.i.d. entries of variance 1/d. Entry (i, j) depends only on (seed, d, i, j)."""

    def __init__(self, d: int, seed: int, distribution: str) -> None:
        self._distribution = one_of("embedding", distribution, DISTRIBUTIONS)
        self._scale, self._key = d**-0.5, _key(seed, d)

    def block(self, rows: np.ndarray, columns: np.ndarray, device: Device) -> Array:
        streams = device.xp.asarray(splitmix(self._key, rows.astype(np.uint64)))
        bits = device.fused(splitmix)(
            streams[:, None], device.xp.asarray(columns.astype(np.uint64))
        )
        values = DISTRIBUTIONS[self._distribution](bits, device)
        values *= self._scale
        return values

    def full_rank(self, seen: int) -> bool:
        # A square matrix of signs is singular with a chance of about S² 2^(1−S): 1e-34 here.
        return self._distribution != "rademacher" or seen > 128


class GivenEmbedding(Embedding):
    """A user's own matrix, dense or sparse."""

    def __init__(self, matrix: Any, contexts: int, width: int) -> None:
        matrix = matrix if sparse.issparse(matrix) else np.asarray(matrix)
        shape = matrix.shape
        if len(shape) != 2 or matrix.dtype.kind not in "biuf":
            raise RfcubeError("embedding must be a distribution's name or a matrix of real numbers")
        if shape[0] != contexts:
            raise RfcubeError(f"embedding has {shape[0]} rows, but counts has {contexts}")
        if shape[1] < width:
            raise RfcubeError(f"embedding has {shape[1]} columns, too few for width {width}")
        if sparse.issparse(matrix):
            matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
            matrix.sum_duplicates()
        self._matrix = matrix

    def _entries(self, rows: np.ndarray, columns: slice) -> Any:
        if rows.max(initial=0) >= self._matrix.shape[0]:
            raise RfcubeError("the test files have contexts for which this embedding has no row")
        is_sparse = sparse.issparse(self._matrix)
        part = self._matrix[rows][:, columns] if is_sparse else self._matrix[rows, columns]
        part = part.astype(np.float64, copy=False)
        values = part.data if is_sparse else part
        if not -1e100 < values.min(initial=0) <= values.max(initial=0) < 1e100:  # they get squared
            raise RfcubeError("embedding must be finite, with entries below 1e100 in size")
        return part

    def block(self, rows: np.ndarray, columns: np.ndarray, device: Device) -> Array:
        values = self._entries(rows, slice(columns[0], columns[-1] + 1))
        values = values.toarray() if sparse.issparse(values) else values
        if values.shape[1] > len(columns):
            values = values[:, columns - columns[0]]
        return device.xp.asarray(values)

    def full_rank(self, seen: int) -> bool:
        return False

    def buckets(self, rows: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray] | None:
        if not sparse.issparse(self._matrix):
            return None
        part = self._entries(rows, slice(width))
        if (lengths := np.diff(part.indptr)).max() > 1:
            return None
        columns, values = np.zeros(len(rows), np.int64), np.zeros(len(rows))
        columns[lengths > 0], values[lengths > 0] = part.indices, part.data
        return columns, values


class BucketEmbedding(Embedding):
    """One entry in each row. `place(rows)` gives their columns and their values."""

    def __init__(self, place: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]) -> None:
        self._place = place

    def block(self, rows: np.ndarray, columns: np.ndarray, device: Device) -> Array:
        own, values = self._place(rows)
        return device.xp.asarray(values[:, None] * (own[:, None] == columns))

    def full_rank(self, seen: int) -> bool:
        return False

    def buckets(self, rows: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        columns, values = self._place(rows)
        return columns * (columns < width), values * (columns < width)


def hashing(d: int, N: int, seed: int) -> Embedding:
    """Each row has ±1 in one of N columns, which depend only on (seed, d, row)."""
    key = _key(seed, d)

    def place(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bits = splitmix(key, rows.astype(np.uint64))
        return ((bits >> np.uint64(1)) % np.uint64(N)).astype(np.int64), 1 - 2.0 * (bits % 2)

    return BucketEmbedding(place)


def identity(d: int, N: int, seed: int) -> Embedding:
    """The first N columns of the identity, which give a column to each of the first N rows."""
    return BucketEmbedding(lambda rows: (rows, np.ones(len(rows))))


class WithIntercept(Embedding):
    """A column of ones, and then another embedding's columns."""

    def __init__(self, rest: Embedding) -> None:
        self._rest = rest

    def block(self, rows: np.ndarray, columns: np.ndarray, device: Device) -> Array:
        if columns[0] > 0:
            return self._rest.block(rows, columns - 1, device)
        rest = [self._rest.block(rows, columns[1:] - 1, device)] if len(columns) > 1 else []
        return device.xp.concatenate([device.xp.ones((len(rows), 1)), *rest], axis=1)

    def full_rank(self, seen: int) -> bool:
        return self._rest.full_rank(seen)


def _random(distribution: str, d: int, N: int, seed: int) -> Embedding:
    return RandomEmbedding(d, seed, distribution)


class Kind(NamedTuple):
    """A built-in embedding. `make(d, N, seed)` draws nothing yet."""

    make: Callable[[int, int, int], Embedding]
    nested: bool  # a narrower Ω is the first columns of a wider one
    iid: bool


KINDS = {name: Kind(functools.partial(_random, name), True, True) for name in DISTRIBUTIONS}
KINDS |= {"hashing": Kind(hashing, False, False), "identity": Kind(identity, True, False)}


def kind_named(name: str) -> Kind:
    return KINDS[one_of("embedding", name, KINDS)]


def as_embedding(embedding: Any, contexts: int, width: int, seed: int) -> Embedding:
    """The embedding that a name or an array stands for."""
    if isinstance(embedding, str):
        return kind_named(embedding).make(contexts, width, seed)
    return GivenEmbedding(embedding, contexts, width)


def embedding(d: int, N: int, seed: int = 0, distribution: str = "gaussian") -> np.ndarray:
    """The d × N matrix Ω that fits with this seed use.

    Entries have variance 1/d, and a narrower Ω is the first columns of a wider one.

    Parameters
    ----------
    distribution : {"gaussian", "rademacher", "uniform"}

    Examples
    --------
    >>> bool((embedding(100, 8, seed=3)[:, :5] == embedding(100, 5, seed=3)).all())
    True
    """
    d, N = whole_number("d", d, 1, MAX_VOCABULARY), whole_number("N", N, 0, MAX_WIDTH)
    return RandomEmbedding(d, seed, distribution).matrix(np.arange(d), N, Device())
