"""Writing a file so that a reader, or a crash, finds the old one or the new one."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from rfcube.errors import RfcubeError


def output_path(file: str | os.PathLike[str], *suffixes: str) -> Path:
    """Insisting on a suffix also keeps a slip from overwriting a study or a corpus."""
    if (path := Path(file).expanduser()).suffix.lower() not in suffixes:
        names = f"{', '.join(suffixes[:-1])} or {suffixes[-1]}"
        raise RfcubeError(f"cannot tell the format of {path}: name it {names}")
    if not path.parent.is_dir():
        raise RfcubeError(f"cannot write {path}: the folder {path.parent} does not exist")
    return path


def is_draft(name: str) -> bool:
    """Whether a file is one that a killed writer left unfinished."""
    return bool(re.fullmatch(r"\.[0-9a-f]{32}\.draft", name))


@contextmanager
def replacing(path: Path, durable: bool = False, only_new: bool = False) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole. If `durable`, it is then on disk.

    With `only_new`, it raises FileExistsError if the place is taken.
    """
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if only_new and path.exists():
            raise FileExistsError(path)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if durable and os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
