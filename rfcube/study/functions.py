"""The functions that a recipe names."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from rfcube.errors import RfcubeError
from rfcube.study.settings import expanded
from rfcube.usercode.function import UserFunction, code_of, name_of, portable, signature_of
from rfcube.usercode.loading import Loader, is_reference

_PARAMETERS = {
    "marginal": ("d", "alpha"),
    "collision": ("d",),
    "generator": ("d", "n", "alpha", "rng"),
}


def relative(value: Any, folder: Path) -> Any:
    """A path from `folder`, so that a project can move and a shared cube names no home folder."""
    absolute = isinstance(value, str) and Path(value).is_absolute()
    return os.path.relpath(value, folder) if absolute else value


class NamedFunction(NamedTuple):
    function: Callable[..., Any]
    reference: str | None  # none if the function itself was passed

    @property
    def code(self) -> str:
        return code_of(self.function)

    def source(self, home: Path) -> str | None:
        return relative(self.reference, home)


def found(key: str, setting: Any, loader: Loader) -> tuple[Any, str | None]:
    """What a setting stands for, and its reference if it is one."""
    if callable(setting):
        return setting, None
    if not (isinstance(setting, str) and is_reference(reference := expanded(key, setting))):
        raise RfcubeError(
            f"{key} must be a function, 'FILE.py:NAME' or 'package.module:NAME', not {setting!r}"
        )
    return loader.find(reference), loader.absolute(reference)


def named_function(key: str, setting: Any, loader: Loader) -> NamedFunction:
    """A recipe's marginal, collision profile or generator."""
    function, reference = found(key, setting, loader)
    try:
        if not isinstance(function, UserFunction):
            signature_of(function).bind(*_PARAMETERS[key])
    except TypeError, ValueError:
        parameters = ", ".join(_PARAMETERS[key])
        raise RfcubeError(f"{key}: '{name_of(function)}' must take ({parameters})") from None
    return NamedFunction(portable(function), reference)
