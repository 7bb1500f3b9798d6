"""A stand-in for CuPy, on NumPy, that is as strict as a GPU about where data lives.

It offers only the calls listed here, each of which CuPy 14 has with this meaning. Like CuPy, its
Cholesky returns garbage for a matrix that is not positive definite, unless told to raise.
"""

import operator
import threading
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.special

FUNCTIONS = [
    *("abs", "add", "arange", "asfortranarray", "concatenate", "copysign", "diag", "einsum"),
    *("empty", "exp", "eye", "flatnonzero", "maximum", "multiply", "ones", "sqrt", "tril", "triu"),
    *("where", "ascontiguousarray", "argpartition", "partition", "sort", "zeros"),
    *("all", "any", "argsort", "bincount", "clip", "cumsum", "divide", "empty_like", "expm1"),
    *("isfinite", "log", "log1p", "matmul", "minimum", "negative", "outer", "sign", "square"),
    *("stack", "subtract", "take", "trace", "vdot", "zeros_like"),
]
LINALG = ["eigh", "eigvalsh", "inv", "lstsq", "norm", "qr", "solve", "svd"]
METHODS = ["astype", "copy", "diagonal", "max", "ravel", "reshape", "sum", "take", "view"]
METHODS += ["all", "any", "cumsum", "fill", "mean", "min"]
NUMPY_ONLY = {"initial", "mode"}  # keywords of those methods
_errors = threading.local()


def _unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was passed to the device")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrap, value))
    return value.held if isinstance(value, DeviceArray) else value


def _wrap(value):
    if isinstance(value, tuple):
        return tuple(map(_wrap, value))
    return DeviceArray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _on_device(function, lacking=frozenset()):
    def call(*args, **kwargs):
        assert lacking.isdisjoint(kwargs), "CuPy has no such keyword"
        return _wrap(function(*_unwrap(args), **{k: _unwrap(v) for k, v in kwargs.items()}))

    return call


class DeviceArray:
    __array_ufunc__ = None

    def __init__(self, held):
        self.held, self.shape, self.size = held, held.shape, held.size
        self.dtype, self.ndim = held.dtype, held.ndim

    def __array__(self, *args, **kwargs):
        raise TypeError("implicit conversion to a NumPy array is not allowed")

    flags = property(lambda self: self.held.flags)
    strides = property(lambda self: self.held.strides)
    T = property(lambda self: DeviceArray(self.held.T))
    __getitem__ = _on_device(operator.getitem)
    __setitem__ = _on_device(operator.setitem)
    __len__ = _on_device(len)
    __float__ = _on_device(float)
    __bool__ = _on_device(bool)
    __int__ = _on_device(int)
    __neg__ = _on_device(operator.neg)


for _name in ("add", "sub", "mul", "truediv", "matmul", "pow", "and", "or", "xor", "rshift"):
    METHODS += [f"__{_name}__", f"__r{_name}__", f"__i{_name}__"]
METHODS.remove("__imatmul__")
for _name in (*METHODS, "__lt__", "__le__", "__gt__", "__ge__", "__eq__", "__ne__"):
    setattr(DeviceArray, _name, _on_device(getattr(np.ndarray, _name), NUMPY_ONLY))


@_on_device
def tf32_matmul(*operands):
    """A product that keeps 11 bits of each float32 that goes in, as tensor cores do."""
    cut = [(x.view(np.int32) & -8192).view("f") if x.dtype == "f" else x for x in operands]
    return np.matmul(*cut)


class DeviceCsr:
    def __init__(self, matrix):
        self.held = scipy.sparse.csr_array(matrix)

    def __matmul__(self, dense):
        return DeviceArray(np.asfortranarray(self.held @ _unwrap(dense)))


def _spmm(a, b, transb):
    assert b.flags.f_contiguous
    return a @ (b.T if transb else b)


@contextmanager
def errstate(linalg):
    _errors.linalg = linalg
    try:
        yield
    finally:
        _errors.linalg = "ignore"


def _cholesky(matrix):
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        if getattr(_errors, "linalg", "ignore") == "raise":
            raise
        return np.tril(np.ones_like(matrix)) * 1e3


def modules():
    """What to put in `sys.modules`."""
    names = ["cupy", "cupyx", "cupyx.scipy", "cupyx.scipy.sparse", "cupyx.scipy.special"]
    names += ["cupyx.scipy.linalg", "cupyx.cusparse"]
    made = {name: ModuleType(name) for name in names}
    cupy, cupyx, cupyx.scipy, cupyx.scipy.sparse, cupyx.scipy.special, *rest = made.values()
    cupyx.scipy.linalg, cupyx.cusparse = rest
    vars(cupy).update({name: _on_device(getattr(np, name)) for name in FUNCTIONS})
    cupy.asarray = lambda x: x if isinstance(x, DeviceArray) else DeviceArray(np.array(x))
    cupy.asnumpy = lambda x: x.held.copy()
    linalg = {name: _on_device(getattr(np.linalg, name)) for name in LINALG}
    cupy.linalg = SimpleNamespace(cholesky=_on_device(_cholesky), **linalg)
    card = SimpleNamespace(mem_info=(2**30, 2**30), pci_bus_id="0000:00:00.0")
    card.attributes = {"SingleToDoublePrecisionPerfRatio": 64}
    cupy.fuse = lambda *, kernel_name: lambda function: function
    cupy.cuda = SimpleNamespace(Device=lambda: card)
    cupyx.errstate = errstate
    cupyx.scipy.sparse.csr_matrix = DeviceCsr
    cupyx.scipy.special.ndtri = _on_device(scipy.special.ndtri)
    cupyx.scipy.linalg.solve_triangular = _on_device(scipy.linalg.solve_triangular)
    cupyx.cusparse.spmm = _spmm
    return made
