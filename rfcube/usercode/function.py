"""A user's function as it was when the study was read, in a form that any worker can run."""

import functools
import inspect
import io
import marshal
import pickle
import sys
import threading
import uuid
from annotationlib import Format, ForwardRef, get_annotations
from collections.abc import Callable
from contextvars import ContextVar
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from rfcube.errors import RfcubeError
from rfcube.usercode import faults
from rfcube.usercode.digest import Digest
from rfcube.usercode.ownership import is_own

_pickling = threading.Lock()  # cloudpickle's registry is the whole process's
_loaded: dict[str, UserFunction] = {}
_Cached: Any = type(functools.cache(len))


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class _Pickler(cloudpickle.Pickler):
    """Mends what cloudpickle would send by name, in part, or not at all."""

    def __init__(self, file: io.BytesIO, digest: Digest, package: str) -> None:
        super().__init__(file)
        self._members, self._package = digest.members, package
        self._of_libraries: dict[int, tuple[ModuleType, str]] = {}

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, FunctionType):  # a wrapper that `np.errstate` makes uses NumPy's state
            if not is_own(name := obj.__globals__.get("__name__", ""), self._package):
                own = [(key, x) for key, x in obj.__globals__.items() if isinstance(x, ContextVar)]
                self._of_libraries |= {id(x): (sys.modules[name], key) for key, x in own}
        elif id(obj) in self._of_libraries:
            return getattr, self._of_libraries[id(obj)]
        if isinstance(obj, CodeType):  # cloudpickle drops its file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(obj),)
        if isinstance(obj, ModuleType) and is_own(obj.__name__, self._package):
            return ModuleType, (obj.__name__,), self._members.get(obj)  # only what was hashed
        if isinstance(obj, _Cached) and is_own(obj.__module__, self._package):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        if isinstance(obj, functools.cached_property):
            return type(obj), (obj.func,), {"attrname": obj.attrname}
        if isinstance(obj, ForwardRef):
            return str, (obj.__forward_arg__,)
        try:
            return super().reducer_override(obj)
        except NameError:  # cloudpickle evaluates annotations, even those meant for a type checker
            obj.__annotations__ = get_annotations(obj, format=Format.STRING)
            return super().reducer_override(obj)


def _by_value(function: Any, digest: Digest, package: str) -> bytes:
    """With the user's modules inside it, since a worker may not have them."""
    with _pickling:
        already = cloudpickle.list_registry_pickle_by_value()
        modules = [
            module
            for name, module in list(sys.modules.items())
            if inspect.ismodule(module) and module.__name__ == name and name not in already
            if is_own(name, package)
        ]
        try:
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
            _Pickler(payload := io.BytesIO(), digest, package).dump(function)
            return payload.getvalue()
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def _inner(function: Any) -> Any:
    """The function inside a partial, or inside what one of rfcube's decorators made."""
    if isinstance(function, functools.partial):
        return _inner(function.func)
    is_decorated = type(function).__module__.startswith("rfcube.") and hasattr(function, "function")
    return _inner(function.function) if is_decorated else function


def name_of(function: Any) -> str:
    """A function's name, or that of the function that a partial calls."""
    return getattr(_inner(function), "__name__", type(function).__name__)


def signature_of(function: Any) -> inspect.Signature:
    """Its annotations may use names that exist only for a type checker."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def _package_of(function: Any) -> str:
    return str(getattr(_inner(function), "__module__", "")).partition(".")[0]


@functools.lru_cache(maxsize=32)
def _restored(function: UserFunction) -> Callable[..., Any]:
    return pickle.loads(function.payload)


class UserFunction:
    """Calls go to one copy in each process, so they leave the original and its hash as they are.

    Two are equal only if one reading of a study made them. So nothing that was cached for an
    earlier run is used again, since a file that the function reads may have changed.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__name__, self._python = name_of(function), sys.implementation.cache_tag
        self._identity, package = uuid.uuid4(), _package_of(function)
        try:
            digest = Digest(function, package)
            self.payload = _by_value(function, digest, package)
        except (pickle.PickleError, TypeError, ValueError, RuntimeError) as error:
            raise RfcubeError(
                f"'{self.__name__}' cannot be sent to a worker, because of a value that it uses: "
                f"{error}. Make that value inside the function"
            ) from None
        self.digest, self.mentions, self._files = digest.hex, digest.names, digest.files
        _loaded[code_of(self)] = self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UserFunction) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def nbytes(self) -> int:
        return len(self.payload)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._python != (here := sys.implementation.cache_tag):  # its bytecode would crash
            raise RfcubeError(
                f"'{self.__name__}' comes from {self._python}, but a worker runs {here}; "
                "use one version of Python on both"
            )
        faults.USER_FILES.update(self._files)
        return _restored(self)(*args, **kwargs)


def portable(function: Any) -> Any:
    """A user's function as a `UserFunction`. rfcube's own, and None, are returned as they are."""
    is_ready = function is None or _package_of(function) == "rfcube"
    return function if is_ready else UserFunction(function)


def code_of(function: Any) -> str:
    """What a cube records of the code that made a value."""
    is_users = isinstance(function, UserFunction)
    return f"{function.__name__}@{function.digest}" if is_users else "rfcube"


def loaded_function(code: str) -> UserFunction | None:
    """The function with this `code_of`, if a study in this process has used it."""
    return _loaded.get(code)
