"""Parts: the stretches of a corpus's files that can be read independently of each other."""

import io
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from rfcube.data.files.containers import StrictTarInfo, check_tar_end, explained, is_data
from rfcube.data.files.formats import LINE_SUFFIXES, Settings, suffix_of
from rfcube.data.files.locating import natural_order


class _Window(io.RawIOBase):
    """A range of a file's bytes, as a file."""

    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self._file, self._start, self._size = file, start, size
        file.seek(start)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        origin = (0, self._file.tell() - self._start, self._size)[whence]
        return self._file.seek(self._start + max(0, origin + offset)) - self._start

    def readinto(self, buffer: Any) -> int:
        left = max(0, self._size - self.tell())
        return self._file.readinto(memoryview(buffer)[:left])  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Part:
    """A file, a member of an archive, or a run of whole lines of either."""

    path: Path
    name: str  # for messages, and for its suffixes
    size: int
    start: int = 0  # of the file or member, within `path`
    skip: int = 0  # bytes of it that earlier parts hold
    zip_member: zipfile.ZipInfo | None = None

    @contextmanager
    def open(self, archives: dict[Path, zipfile.ZipFile]) -> Iterator[IO[bytes]]:
        """`archives` keeps zip files open: reading the index for each member would be quadratic."""
        if self.zip_member:
            if self.path not in archives:
                archives[self.path] = zipfile.ZipFile(self.path)
            with archives[self.path].open(self.zip_member) as member:
                yield member
        else:
            with self.path.open("rb") as file:
                yield io.BufferedReader(_Window(file, self.start + self.skip, self.size))

    def lines_before(self) -> int:
        """Only an error needs this, to give its line's number in the whole file."""
        with replace(self, size=self.skip, skip=0).open({}) as raw:
            return sum(1 for _ in io.TextIOWrapper(raw, "latin-1"))


def _members(path: Path, passed_over: list[str]) -> list[Part]:
    """The members of an archive that has an index to seek by, or else the whole file."""
    whole = Part(path, str(path), path.stat().st_size)
    with whole.open({}) as file, explained(whole.name, file):
        if suffix_of(path.name) == ".zip":
            return [
                Part(path, f"{path}/{entry.filename}", entry.compress_size, zip_member=entry)
                for entry in zipfile.ZipFile(file).infolist()
                if not entry.is_dir() and is_data(entry.filename, True, passed_over)
            ]
        if suffix_of(path.name) == ".tar":
            with tarfile.open(fileobj=file, mode="r:", tarinfo=StrictTarInfo) as archive:
                entries = [entry for entry in archive if not entry.isdir()]
                check_tar_end(file)
            if not any(entry.issparse() for entry in entries):
                return [
                    Part(path, f"{path}/{entry.name}", entry.size, entry.offset_data)
                    for entry in entries
                    if is_data(entry.name, entry.isfile(), passed_over)
                ]
    return [whole]


def _cut_at_lines(part: Part, size: int) -> Iterator[Part]:
    count, skip = part.size // size, 0
    with part.open({}) as file:
        for number in range(1, count):
            file.seek(max(skip, number * part.size // count))
            if file.readline(2**20).endswith(b"\n"):
                yield replace(part, skip=skip, size=file.tell() - skip)
                skip = file.tell()
    yield replace(part, skip=skip, size=part.size - skip)


def pieces_of(
    files: list[Path], settings: Settings, size: int, passed_over: list[str]
) -> list[list[Part]]:
    """The corpus in order, as pieces of about `size` bytes wherever it can be cut."""
    pieces: list[list[Part]] = []
    room = 0
    for path in files:
        for member in sorted(_members(path, passed_over), key=lambda m: natural_order(m.name)):
            plain_lines = suffix_of(member.name) in LINE_SUFFIXES and not member.zip_member
            cuttable = plain_lines and settings.encoding == "utf-8" and member.size >= 2 * size
            for part in _cut_at_lines(member, size) if cuttable else [member]:
                if room <= 0 or part.size >= size:
                    pieces.append([])
                    room = size
                pieces[-1].append(part)
                room -= part.size + size // 4096  # opening a file takes time too
    return pieces
