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
from rfcube.errors import RfcubeError, one_of
from rfcube.limits import check_memory
from rfcube.model.blas import serial_blas

Array = Any  # a NumPy or a CuPy array
DEVICES = ("auto", "cpu", "gpu")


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


class _GpuSparse:
    """A sparse matrix that multiplies a dense one in either order. CuPy's would transpose it."""

    def __init__(self, matrix: scipy.sparse.csr_array, cupyx: Any) -> None:
        matrix = scipy.sparse.csr_matrix(matrix)
        if not matrix.has_canonical_format:
            (matrix := matrix.copy()).sum_duplicates()
        self._matrix, self._cupyx = cupyx.scipy.sparse.csr_matrix(matrix), cupyx
        self._matrix.has_canonical_format = True  # finding that out there waits for the GPU

    def __matmul__(self, dense: Array) -> Array:
        if dense.ndim == 2 and dense.flags.c_contiguous:
            return self._cupyx.cusparse.spmm(self._matrix, dense.T, transb=True)
        return self._matrix @ dense


class Gpu(Device):
    """The current CUDA device, through CuPy, which is imported only once it computes.

    A plan gives `favours_single`, and then reads its sizes with no GPU at hand.
    """

    name = "gpu"
    chunk = 2**24
    least_block = 8192
    sparse_cost = 30
    call_cost = 15
    keeps_targets = True
    tiles_to_panel = 1
    order = "F"  # CuPy copies an operand that is not contiguous

    def __init__(self, favours_single: bool | None = None) -> None:
        self.threads = 1
        if favours_single is not None:
            self.favours_single = favours_single

    @functools.cached_property
    def xp(self) -> Any:
        import cupy

        return cupy

    @functools.cached_property
    def _cupyx(self) -> Any:
        import cupyx.cusparse
        import cupyx.scipy.linalg
        import cupyx.scipy.sparse
        import cupyx.scipy.special

        return cupyx

    @functools.cached_property
    def special(self) -> Any:
        return self._cupyx.scipy.special

    @functools.cached_property
    def favours_single(self) -> bool:
        """Not on cards for data centres, whose tensor cores multiply float64 as fast."""
        ratio = self.xp.cuda.Device().attributes["SingleToDoublePrecisionPerfRatio"]
        return ratio > 2 and self.keeps_24_bits

    def tile(self, width: int) -> int:
        return 1024

    def _memory(self) -> float:
        return self.xp.cuda.Device().mem_info[1]

    @functools.cached_property
    def keeps_24_bits(self) -> bool:
        """False where CuPy or the driver is set to multiply float32 as TF32, which keeps 11."""
        square = (self.xp.eye(512) * (1 + 2**-23)).astype(np.float32)
        return float((square @ square.copy()).max()) == 1 + 2**-22

    def sparse(self, matrix: scipy.sparse.csr_array) -> Any:
        return _GpuSparse(matrix, self._cupyx)

    def to_host(self, array: Array) -> np.ndarray:
        return self.xp.asnumpy(array)

    def fused(self, function: Callable[..., Any], *first: Any) -> Callable[..., Any]:
        return _fused(self.xp, function, *first)

    def column_dots(self, left: Array, right: Array) -> Array:
        # CuPy's `einsum` copies both, and its sums are slow across the rows.
        return self.xp.ones(len(left)) @ self.xp.multiply(left, right, dtype=np.float64)

    def invert_upper(self, triangle: Array) -> Array:
        return self._cupyx.scipy.linalg.solve_triangular(triangle, self.xp.eye(len(triangle)))

    @contextmanager
    def tasks(self, entries: int) -> Iterator[Executor]:
        # By default CuPy's Cholesky returns garbage for a matrix that is not positive definite.
        with self._cupyx.errstate(linalg="raise"):
            yield Inline()


@functools.cache
def _fused(cupy: Any, function: Callable[..., Any], *first: Any) -> Callable[..., Any]:
    return cupy.fuse(kernel_name=function.__name__)(lambda *arrays: function(*first, *arrays))


@functools.cache
def gpu_problem() -> str | None:
    """Why this process has no working GPU, or None if it has one."""
    try:
        xp = (gpu := Gpu()).xp
    except ImportError as error:
        return f"CuPy cannot be imported ({error}); install the extra 'cuda12' or 'cuda13'"
    try:
        # CuPy imports with no GPU, and loads each CUDA library only on first use.
        square = 2 * xp.eye(2)
        product = gpu.sparse(scipy.sparse.csr_array(np.eye(2))) @ (square @ square)
        gpu.to_host(xp.linalg.cholesky(product))
    except Exception as error:
        return f"CuPy is installed but cannot compute ({error})"
    return None


def select_device(device: str | Device, threads: int | None = None) -> Device:
    """The device that "auto", "cpu" or "gpu" stands for in this process."""
    if isinstance(device, Device):
        return device
    name = one_of("device", device, DEVICES)
    if name != "cpu" and gpu_problem() is None:
        return Gpu()
    if name == "gpu":
        raise RfcubeError(f"device 'gpu' was asked for, but no GPU works: {gpu_problem()}")
    return Device(threads)
