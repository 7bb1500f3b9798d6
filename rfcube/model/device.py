"""Where a fit runs: the array library, the tile sizes and the way tasks are executed."""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import scipy.sparse
import scipy.special

from rfcube.errors import RfcubeError, one_of

Array = Any  # a NumPy or a CuPy array
DEVICES = ("auto", "cpu", "gpu")


class Inline(Executor):
    """Runs each task as it is submitted."""

    def submit(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(task(*args, **kwargs))
        return future


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs, and restores it after the last.

    A fit threads over tiles itself. That lets drawing and sparse products share the cores with
    BLAS, whose idle threads spin, and avoids the crash of OpenBLAS's threaded `syrk`.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._fits = 0
        self._usual: list[int] = []

    @functools.cached_property
    def _libraries(self) -> list[Any]:
        try:
            from threadpoolctl import ThreadpoolController
        except ImportError:  # a bare GPU machine, where the CPU only checks results
            return []
        return ThreadpoolController().select(user_api="blas").lib_controllers

    def allowed_threads(self) -> int:
        """The cores of this process, less any limit that the user has set on BLAS."""
        with self._lock:
            usual = self._usual if self._fits else [lib.num_threads for lib in self._libraries]
        affinity = getattr(os, "sched_getaffinity", None)
        return min([len(affinity(0)) if affinity else os.cpu_count() or 1, *filter(None, usual)])

    @contextmanager
    def lifted(self, threads: int) -> Iterator[None]:
        """Give BLAS these threads for a library call that has no tiles to share out."""
        with self:
            self._set(threads)
            try:
                yield
            finally:
                self._set(1)

    def _set(self, threads: int) -> None:
        for library in self._libraries:
            library.set_num_threads(threads)

    def __enter__(self) -> None:
        with self._lock:
            if self._fits == 0:
                self._usual = [library.num_threads for library in self._libraries]
                self._set(1)
            self._fits += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._fits -= 1
            if self._fits == 0:
                for library, threads in zip(self._libraries, self._usual, strict=True):
                    library.set_num_threads(threads)


serial_blas = _SerialBlas()

# glibc hands freed memory back to the system, to be faulted in again, until it has seen a large
# block freed. Showing it one makes the temporaries of a draw three times cheaper.
np.empty(31 * 2**20, np.uint8)


class Device:
    """The CPU. `Gpu` overrides what differs."""

    name = "cpu"
    xp: Any = np
    special: Any = scipy.special
    chunk = 2**17  # entries of Ω drawn at once: they stay in cache
    least_block = 512  # next words solved at once
    sparse_cost = 8  # dense multiply-adds that take as long as a sparse one

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or serial_blas.allowed_threads()

    def tile(self, width: int) -> int:
        """Columns to a panel. Wide ones multiply faster, but waste flops on the diagonal."""
        return 128 if width <= 1280 else 256 if width <= 3072 else 512

    def sparse(self, matrix: scipy.sparse.csr_array) -> Any:
        return matrix

    def to_host(self, array: Array) -> np.ndarray:
        return array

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


class Gpu(Device):
    """The current CUDA device, through CuPy."""

    name = "gpu"
    chunk = 2**24
    least_block = 8192
    sparse_cost = 30

    def __init__(self) -> None:
        import cupy
        import cupyx.scipy.sparse
        import cupyx.scipy.special

        self.threads = 1
        self.xp = cupy
        self.special = cupyx.scipy.special
        self._cupyx = cupyx

    def tile(self, width: int) -> int:
        return 1024

    def sparse(self, matrix: scipy.sparse.csr_array) -> Any:
        return self._cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix(matrix))

    def to_host(self, array: Array) -> np.ndarray:
        return self.xp.asnumpy(array)

    @contextmanager
    def tasks(self, entries: int) -> Iterator[Executor]:
        # By default CuPy's Cholesky returns garbage for a matrix that is not positive definite.
        with self._cupyx.errstate(linalg="raise"):
            yield Inline()


@functools.cache
def gpu_problem() -> str | None:
    """Why this process has no working GPU, or None if it has one."""
    try:
        gpu = Gpu()
    except ImportError as error:
        return f"CuPy cannot be imported ({error}); install the extra 'cuda12' or 'cuda13'"
    try:
        # CuPy imports with no GPU, and loads each CUDA library only on first use.
        square = 2 * gpu.xp.eye(2)
        product = gpu.sparse(scipy.sparse.csr_array(np.eye(2))) @ (square @ square)
        gpu.to_host(gpu.xp.linalg.cholesky(product))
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
