"""Where a fit runs: the array library, the tile sizes and the way tasks are executed."""

import copy
import functools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol, Self

import numpy as np
import scipy.sparse
import scipy.special

from rfcube import machine
from rfcube.limits import check_memory
from rfcube.model.blas import serial_blas

type Array = Any  # a NumPy or a CuPy array


class Inline(Executor):
    """Runs each task as it is submitted."""

    def submit(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(task(*args, **kwargs))
        return future


class Crew(Protocol):
    """Whoever computes the blocks of a fit in passes. Results stay with it, behind handles.

    A task takes a device first. A handle among its arguments arrives as what it stands for.
    """

    name: str  # "gpu" if any block may be computed on one

    @property
    def hands(self) -> int:
        """How many blocks it computes at once."""

    def apply(self, task: Callable[..., Any], *args: Any) -> Any:
        """A handle to `task(device, *args)`."""

    def total(self, task: Callable[..., Any], parts: Iterable[Any], *shared: Any) -> Any:
        """A handle to the sum of `task(device, part, *shared)`, which is a list of host arrays."""

    def fetch(self, handle: Any) -> Any: ...


# glibc hands freed memory back to the system, to be faulted in again, until it has seen a large
# block freed. Showing it one makes the temporaries of a draw three times cheaper.
np.empty(31 * 2**20, np.uint8)


class Device:
    """The CPU. `Gpu` overrides what differs."""

    name = "cpu"
    xp: Any = np
    special: Any = scipy.special
    chunk = 2**17  # entries of Ω drawn at once: they stay in cache
    least_block = 512
    sparse_cost = 16  # dense multiply-adds that take as long as a sparse one
    call_cost = 1  # of starting a library function, in NumPy's
    keeps_targets = False  # for the next seed, since they are dear to send
    tiles_to_panel = 4  # `syrk` wastes nothing on the diagonal, so panels can be wide
    order = "C"  # of a matrix that is multiplied a range of columns at a time
    crew: Crew | None = None  # other processes, with this room and these threads each
    _room: float | None = None

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or serial_blas.allowed_threads()

    def within(self, room: float | None, crew: Crew | None = None) -> Self:
        """The same device with a `room`, and perhaps a crew to compute its fits."""
        limited = copy.copy(self)
        limited._room, limited.crew = room, crew
        return limited

    @property
    def room(self) -> float:
        """The bytes that a curve of regret may hold. A larger one is fitted in passes."""
        return 0.8 * self._memory() if self._room is None else self._room

    def _memory(self) -> float:
        return min(machine.memory(), machine.address_room())

    def tile(self, width: int) -> int:
        """Columns solved at once. More multiply faster, but waste flops on the diagonal."""
        return 64 if width <= 256 else 128 if width <= 1536 else 256

    def panel(self, width: int) -> int:
        """Columns of X that are stored together."""
        return self.tiles_to_panel * self.tile(width)

    def block(self, width: int) -> int:
        """The most next words that are solved at once."""
        return max(self.least_block, 2 * self.chunk // max(width, 1))

    def gains_from_single(self, seen: float, width: int) -> bool:
        """Whether a fit is large enough for float32 to repay the check that it needs."""
        return width >= 128 and seen * width**2 >= 2**30 and self.favours_single

    @functools.cached_property
    def favours_single(self) -> bool:
        """Whether its products are faster in float32, and keep that type's digits."""
        return True

    @functools.cached_property
    def keeps_24_bits(self) -> bool:
        """Whether its products in float32 do."""
        return True

    def check_room(self, what: str, floats: float) -> None:
        if self.name == "cpu":  # a GPU refuses by itself
            check_memory(what, 8 * floats)

    def sparse(self, matrix: scipy.sparse.csr_array) -> Any:
        return matrix

    def to_host(self, array: Array) -> np.ndarray:
        return array

    def fused(self, function: Callable[..., Any], *first: Any) -> Callable[..., Any]:
        """A function of entries, with these first arguments, that passes through memory once."""
        return functools.partial(function, *first)  # a chunk stays in cache

    def column_dots(self, left: Array, right: Array) -> Array:
        """Summed in float64, whatever the matrices hold."""
        return np.einsum("ij,ij->j", left, right, dtype=np.float64)

    def column_squares(self, matrix: Array) -> Array:
        return self.column_dots(matrix, matrix)

    def invert_upper(self, triangle: Array) -> Array:
        """Back substitution: in Fortran order `inv` does not pivot on an upper triangle."""
        return np.linalg.inv(np.asfortranarray(triangle))

    def threaded_blas(self) -> AbstractContextManager[None]:
        return serial_blas.lifted(self.threads)

    @contextmanager
    def tasks(self, entries: int) -> Iterator[Executor]:
        """An executor for work on a matrix of this many entries.

        Tasks start in the order of submission, so one may wait for an earlier one.
        """
        worth_threads = self.threads > 1 and entries >= 2**17
        pool = ThreadPoolExecutor(self.threads) if worth_threads else Inline()
        with serial_blas:
            try:
                yield pool
            finally:
                pool.shutdown(cancel_futures=True)
