"""A hash of what a function does: its own code, and all of the user's that it reaches.

Comments, docstrings, annotations, layout and the rest of the file do not count. Nor do the
installed libraries, or files that the function reads as it runs.
"""

import dis
import functools
import hashlib
from collections.abc import Iterator
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from scipy import sparse

from rfcube.limits import MAX_FUNCTION_BYTES
from rfcube.usercode.ownership import is_own
from rfcube.usercode.source import function_text, imported_texts, nested_code

_PLAIN = {type(None), bool, int, float, complex, str}
_GLOBAL_RANDOMNESS = np.random.random.__self__


def _is_behaviour(key: str, value: Any) -> bool:
    """Whether an attribute of a class is more than Python's own notes on it."""
    if key.startswith("__") and key.endswith("__"):
        return callable(value) and not key.startswith("__annotate")
    return key != "_abc_impl" and not hasattr(value, "__objclass__")


class Digest:
    """Goes through a function and the values that it uses.

    Attributes
    ----------
    hex : str
    names : set of str
        The attributes and globals that its code mentions.
    files : set of str
        Those that hold its code.
    members : dict
        For each of the user's modules that it reaches, those members that it may use.
    """

    def __init__(self, function: Any, package: str) -> None:
        self._package, self._hash, self._array_bytes = package, hashlib.sha256(), 0
        self._folder = ""  # of the first function's file
        self._met: dict[int, tuple[int, Any]] = {}  # each is held, so that its id stays its own
        self._searched: set[ModuleType] = set()  # by getattr, so that any member may be used
        self.names: set[str] = set()
        self.files: set[str] = set()
        self.members: dict[ModuleType, dict[str, Any]] = {}
        self._add(function)
        while unmet := self._unmet_members():
            for module, key in unmet:
                self.members[module][key] = vars(module)[key]
                self._add((key, vars(module)[key]))
        self.hex = self._hash.hexdigest()[:16]

    def _unmet_members(self) -> list[tuple[ModuleType, str]]:
        """A module can be passed around, so a name counts whichever function mentions it."""
        return [
            (module, key)
            for module, met in self.members.items()
            for key in sorted(vars(module).keys() - met.keys())
            if key in self.names or (module in self._searched and not key.startswith("__"))
        ]

    def _add(self, value: Any) -> None:
        value = value.item() if isinstance(value, np.generic) else value
        if type(value) is str or isinstance(value, PurePath):  # a project may move
            value = str(value).removeprefix(self._folder)
        if type(value) in _PLAIN:
            self._hash.update(f"{value!r};".encode(errors="backslashreplace"))
        elif type(value) is bytes:
            self._hash.update(hashlib.sha256(value).digest())
        elif id(value) in self._met:  # a circle
            self._add(f"up to {self._met[id(value)][0]}")
        else:
            self._met[id(value)] = len(self._met), value
            self._add(len(parts := list(self._parts(value))))
            for part in parts:
                self._add(part)
            if not isinstance(value, FunctionType | type):
                del self._met[id(value)]

    def _parts(self, value: Any) -> Iterator[Any]:
        if type(value) in (list, tuple):
            yield from value
        elif type(value) is dict:
            yield from value.items()
        elif type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            self._array_bytes += value.nbytes
            if self._array_bytes > MAX_FUNCTION_BYTES:
                raise ValueError(f"its arrays hold more than {MAX_FUNCTION_BYTES >> 30} GiB")
            yield from (str(value.dtype), value.shape, value.tobytes())
        elif sparse.issparse(value):  # its attributes change as it is used
            entries = value.tocoo(copy=True)
            entries.sum_duplicates()
            yield from (type(value), value.shape, entries.coords, entries.data)
        elif isinstance(value, set | frozenset):
            yield from sorted(value, key=self._place_in_a_set)
        elif isinstance(value, ModuleType):
            yield value.__name__
            if is_own(value.__name__, self._package):
                self.members.setdefault(value, {})
        elif isinstance(value, FunctionType):
            yield from self._function_parts(value)
        elif isinstance(value, type) and is_own(value.__module__, self._package):
            yield value.__bases__
            yield {key: x for key, x in vars(value).items() if _is_behaviour(key, x)}
        elif isinstance(value, type | np.ufunc):
            yield value.__name__
        elif isinstance(value, property):
            yield from (value.fget, value.fset)
        elif isinstance(value, functools.cached_property):
            yield value.func
        elif self._is_library_wrapper(value):
            yield value.__wrapped__
        elif value is not _GLOBAL_RANDOMNESS:  # which each of SciPy's distributions holds
            reduce = cloudpickle.Pickler.dispatch_table.get(type(value))
            state = reduce(value) if reduce else value.__reduce_ex__(4)  # what a worker gets of it
            yield from (list(x) if isinstance(x, Iterator) else x for x in state)

    def _place_in_a_set(self, member: Any) -> tuple[str, str]:
        """Its order differs between processes, and a function may use the set that holds it."""
        if isinstance(member, FunctionType):
            return member.__qualname__, function_text(member.__code__)
        return "", Digest(member, self._package).hex

    def _is_library_wrapper(self, value: Any) -> bool:
        """Such as `functools.cache` makes, whose own state is no part of what it does."""
        wraps = "__wrapped__" in getattr(value, "__dict__", ()) and not hasattr(value, "__self__")
        return wraps and not is_own(type(value).__module__, self._package)

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        code, space = function.__code__, function.__globals__
        used = [cell.cell_contents for cell in function.__closure__ or ()]
        if not is_own(space.get("__name__"), self._package):
            # A library's code does not count, but what the user gave to its factory does.
            is_made = "<locals>" in function.__qualname__ or is_own(function.__module__, "")
            yield from (function.__name__, used if is_made else None)
            return
        names = {name for inner in nested_code(code) for name in inner.co_names}
        self.names |= names
        if not self.files and (file := space.get("__file__")):
            self._folder = str(PurePath(file).parent)
        self.files.add(code.co_filename)
        steps = [step for inner in nested_code(code) for step in dis.get_instructions(inner)]
        read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        used += [space[key] for key in sorted(read & space.keys())]
        if names & {"getattr", "hasattr", "vars"}:
            self._searched |= {x for x in used if isinstance(x, ModuleType)}
        yield from (function_text(code), function.__defaults__, function.__kwdefaults__, used)
        yield from (vars(function), imported_texts(code, space.get("__package__")))
