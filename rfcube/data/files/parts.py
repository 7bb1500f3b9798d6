"""Parts: the stretches of a corpus's files that can be read independently of each other."""

import io
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from rfcube.data.files import containers
from rfcube.data.files.choosing import Archive, natural_order
from rfcube.data.files.containers import StrictTarInfo, explained, head_of
from rfcube.data.files.kinds import kind_of, suffix_of
from rfcube.data.files.locating import Located
from rfcube.data.files.records import Log, OpenFile, Settings
from rfcube.data.files.streams import Reader, Window
from rfcube.data.files.text import JSON_KINDS, TEXT_KINDS, sniffed


@dataclass(frozen=True)
class Part:
    """A file, a member of an archive, or a run of whole lines of either."""

    file: Located
    member: str  # or "" for the whole file
    size: int
    start: int = 0  # of the file or member, within the file
    skip: int = 0  # bytes of it that earlier parts hold
    zip_member: zipfile.ZipInfo | None = None
    layout: str | None = None  # of the text that it is a run of lines of

    @property
    def name(self) -> str:
        return f"{self.file.path}/{self.member}" if self.member else str(self.file.path)

    @property
    def kind(self) -> str:
        """As its name states it."""
        return suffix_of(self.member or self.file.path.name)

    @contextmanager
    def open(self, archives: dict[Path, zipfile.ZipFile]) -> Iterator[IO[bytes]]:
        """`archives` keeps zip files open: reading the index for each member would be quadratic."""
        if self.zip_member:
            if self.file.path not in archives:
                archives[self.file.path] = zipfile.ZipFile(self.file.path)
            member: Any = archives[self.file.path].open(self.zip_member)
            with Reader(member) as stream:
                yield stream
        else:
            with self.file.path.open("rb", buffering=0) as file:
                yield Reader(Window(file, self.start + self.skip, self.size))

    def lines_before(self) -> int:
        """Only an error needs this, to give its line's number in the whole file."""
        with replace(self, size=self.skip, skip=0).open({}) as raw:
            return sum(1 for _ in io.TextIOWrapper(raw, "latin-1"))


def _members(file: Located, log: Log) -> list[Part]:
    """The members of an archive that has an index to seek by, or else the whole file."""
    whole = Part(file, "", file.path.stat().st_size)
    if whole.kind not in (".zip", ".tar"):
        return [whole]
    archive = Archive(whole.name, "", file.members)
    with whole.open({}) as stream, explained(whole.name):
        kind = kind_of(whole.name, whole.kind, head_of(stream))
        if kind == ".zip":
            return [
                Part(file, member.filename, member.compress_size, zip_member=member)
                for member in containers.zip_members(zipfile.ZipFile(stream), archive, log)
            ]
        if kind == ".tar":
            with tarfile.open(fileobj=stream, mode="r:", tarinfo=StrictTarInfo) as opened:
                members = [m for m in opened if not m.isdir() and archive.offers(m.name)]
                containers.check_tar_end(stream)
            if not any(member.issparse() for member in members):
                chosen = archive.choose(list(map(containers.tar_entry, members)), log.passed_over)
                parts = (Part(file, m.name, m.size, m.offset_data) for m in members)
                parts = (part for part in parts if part.member in chosen)
                return sorted(parts, key=lambda part: natural_order(part.member))
    return [whole]


def _line_layout(part: Part, settings: Settings) -> str | None:
    """The layout of a part in which each line is a record, so that it can be cut at any."""
    if part.zip_member or settings.encoding != "utf-8" or part.kind not in TEXT_KINDS | JSON_KINDS:
        return None
    with part.open({}) as stream:
        if kind_of(part.name, part.kind, head_of(stream)) != part.kind:
            return None
        layout = sniffed(OpenFile(stream, part.name, settings, Log()), part.kind)[0]
    by_line = layout == "JSON Lines" or (layout == "text" and settings.separator is None)
    return layout if by_line else None


def _cut_at_lines(part: Part, size: int) -> Iterator[Part]:
    count, skip = part.size // size, 0
    with part.open({}) as file:
        for number in range(1, count):
            file.seek(max(skip, number * part.size // count))
            if file.readline(2**20).endswith(b"\n"):
                yield replace(part, skip=skip, size=file.tell() - skip)
                skip = file.tell()
    yield replace(part, skip=skip, size=part.size - skip)


def pieces_of(files: list[Located], settings: Settings, size: int, log: Log) -> list[list[Part]]:
    """The corpus in order, as pieces of about `size` bytes wherever it can be cut."""
    pieces: list[list[Part]] = []
    room = -1
    for file in files:
        for member in _members(file, log):
            layout = _line_layout(member, settings) if member.size >= 2 * size else None
            for part in _cut_at_lines(replace(member, layout=layout), size) if layout else [member]:
                if part.size > room:
                    pieces.append([])
                    room = size
                pieces[-1].append(part)
                room -= part.size + size // 4096  # opening a file takes time too
    return pieces
