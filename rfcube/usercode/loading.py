"""Finding what "FILE.py:NAME" or "package.module:NAME" stands for."""

import importlib
import linecache
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from rfcube.errors import RfcubeError, nearest
from rfcube.usercode.faults import USER_FILES, user_errors
from rfcube.usercode.ownership import source_of

_REFERENCE = re.compile(r"(.+\.py|\w[\w.]*):\s*(\w+)", re.IGNORECASE)
_running: set[Path] = set()


def is_reference(setting: Any) -> bool:
    """Whether a setting is meant to name a function. Raises if it names only the file."""
    if isinstance(setting, str) and setting.lower().endswith(".py"):
        raise RfcubeError(f"name a function in {setting}, as in '{setting}:NAME'")
    return isinstance(setting, str) and bool(_REFERENCE.fullmatch(setting.strip()))


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def _is_in(folder: Path, name: str) -> bool:
    file, top = source_of(sys.modules[name]), folder / name.partition(".")[0]
    return file is not None and (file.with_suffix("") == top or top in file.parents)


@contextmanager
def _forgetting(folder: Path) -> Iterator[None]:
    """Modules of this folder that are imported inside are read afresh the next time."""
    before, setting = set(sys.modules), sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # a .pyc hides an edit that is made within the same second
    try:
        yield
    finally:
        sys.dont_write_bytecode = setting
        for name in [name for name in sys.modules.keys() - before if _is_in(folder, name)]:
            del sys.modules[name]


def _run_file(path: Path) -> ModuleType:
    """It is read afresh, as are the modules beside it that only it imports."""
    if not path.is_file():
        raise RfcubeError(f"there is no file {path}")
    if path in _running:
        raise RfcubeError(
            f"{path} runs a study that names {path.name} itself. Pass the function in place of "
            "its name, or put the run under `if __name__ == '__main__':`"
        )
    module = ModuleType(f"_rfcube_user_{path.stem}")
    module.__file__, sys.modules[module.__name__] = str(path), module  # dataclasses look there
    USER_FILES.add(str(path))
    linecache.checkcache()
    _running.add(path)
    try:
        with _importing_from(path.parent), _forgetting(path.parent), user_errors():
            try:
                code = compile(path.read_bytes(), path, "exec", dont_inherit=True)
            except (SyntaxError, ValueError) as error:
                raise RfcubeError(f"{path} is not valid Python: {error}") from None
            exec(code, vars(module))
    finally:
        _running.remove(path)
        del sys.modules[module.__name__]
    return module


class Loader:
    """Finds the functions that one study names. Each file runs once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files: dict[Path, ModuleType] = {}

    def absolute(self, reference: str) -> str:
        """The same reference, as it would be written from any folder."""
        where, name = self._split(reference)
        return f"{where}:{name}"

    def _split(self, reference: str) -> tuple[Path | str, str]:
        where, _, name = (part.strip() for part in reference.rpartition(":"))
        is_file = where.lower().endswith(".py")
        return (self.folder / Path(where).expanduser()).resolve() if is_file else where, name

    def namespace(self, reference: str) -> tuple[dict[str, Any], str]:
        """All that the reference's file or module defines, and the name that it asks for."""
        where, name = self._split(reference)
        if isinstance(where, Path):
            if where not in self._files:
                self._files[where] = _run_file(where)
            return vars(self._files[where]), name
        try:
            with _importing_from(self.folder):
                return vars(importlib.import_module(where)), name
        except ImportError as error:
            raise RfcubeError(f"cannot import {where}: {error}") from None

    def find(self, reference: str) -> Any:
        defined, name = self.namespace(reference)
        if not callable(found := defined.get(name)):
            known = [key for key, value in defined.items() if callable(value) and key[0] != "_"]
            where = reference.rpartition(":")[0]
            raise RfcubeError(f"{where} has no function '{name}'; {nearest(name, known)}")
        return found
