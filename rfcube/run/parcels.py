"""A task's arguments, pickled apart from their large data, which each worker is sent only once."""

import io
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

from rfcube.measures.embedders import Embedder
from rfcube.study.samplers import Sampler
from rfcube.usercode.function import UserFunction

Load = Sampler | Embedder | UserFunction
_LARGE_BYTES = 2**12


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.loads: dict[Load, int] = {}

    def persistent_id(self, obj: Any) -> int | None:
        is_large = isinstance(obj, Load) and obj.nbytes > _LARGE_BYTES
        return self.loads.setdefault(obj, len(self.loads)) if is_large else None


class _Unpacker(pickle.Unpickler):
    def __init__(self, parcel: bytes, loads: Sequence[Load]) -> None:
        super().__init__(io.BytesIO(parcel))
        self._loads = loads

    def persistent_load(self, index: int) -> Load:
        return self._loads[index]


def pack(value: Any) -> tuple[bytes, list[Load]]:
    """A parcel, and the corpora, matrices and functions with large arrays that it leaves out."""
    (packer := _Packer(file := io.BytesIO())).dump(value)
    return file.getvalue(), list(packer.loads)


def call_with(function: Callable[..., Any], parcel: bytes, loads: Sequence[Load]) -> Any:
    """On the arguments that were packed."""
    return function(*_Unpacker(parcel, loads).load())
