"""The GPU as a device, and the choice between it and the CPU."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse

from rfcube.errors import RfcubeError, one_of
from rfcube.model.device import Array, Device, Inline

DEVICES = ("auto", "cpu", "gpu")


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
