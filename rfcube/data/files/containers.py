"""Compression and archives, opened as streams, with every sign of damage made an error."""

import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import pyarrow as pa

from rfcube.data.files.choosing import (
    Archive,
    Entry,
    is_litter,
    natural_order,
    only_describes,
    stated_kinds,
)
from rfcube.data.files.kinds import ARCHIVES, HEAD_BYTES, decompressed, kind_of, suffix_of
from rfcube.data.files.locating import Located
from rfcube.data.files.records import Log, Settings
from rfcube.data.files.streams import DECOMPRESSION_ERRORS, DECOMPRESSORS, Reader, seekable
from rfcube.errors import RfcubeError

_DAMAGE = (
    *(EOFError, OSError, RuntimeError, ValueError, *DECOMPRESSION_ERRORS),
    *(tarfile.TarError, zipfile.BadZipFile, pa.ArrowException),
)
_MAX_DEPTH = 8  # an archive can hold itself


class StrictTarInfo(tarfile.TarInfo):
    """`tarfile` takes a missing or broken header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise EOFError(f"at byte {archive.offset:,}: {error}") from None


def check_tar_end(rest: Any) -> None:
    """Read what follows the last member, which also lets a decompressor check its sum."""
    while block := rest.read(2**20):
        if block.strip(b"\0"):
            raise EOFError("data follows the end of the archive")


def head_of(stream: Any) -> bytes:
    return stream.peek(HEAD_BYTES)[:HEAD_BYTES]


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Name the file in any sign of damage."""
    try:
        yield
    except PermissionError, RfcubeError:
        raise
    except _DAMAGE as error:
        raise RfcubeError(
            f"{name} is cut off, damaged or not what its name says ({error}); "
            "download or write it again"
        ) from None


class Leaf(NamedTuple):
    """A file that is neither compressed nor an archive."""

    stream: Any
    name: str
    kind: str
    head: bytes


def leaves(
    stream: Any,
    file: Located,
    member: str,
    settings: Settings,
    log: Log,
    read: Callable[[Leaf], Iterator[Any]],
) -> Iterator[Any]:
    """All that `read` yields for each leaf that `stream`, a file or a member of it, is or holds."""

    def unpack(stream: Any, within: str, inner: str, depth: int) -> Iterator[Any]:
        name = f"{file.path}/{within}" if within else str(file.path)
        if depth > _MAX_DEPTH:
            raise RfcubeError(f"{name} is packed more than {_MAX_DEPTH} layers deep")
        with explained(name):
            kind = kind_of(name, suffix_of(inner), head := head_of(stream))
            if kind in DECOMPRESSORS or (kind not in ARCHIVES and decompressed(inner) != inner):
                if kind not in DECOMPRESSORS or not head:
                    raise EOFError("it is not compressed" if head else "it has no bytes")
                with Reader(DECOMPRESSORS[kind](stream)) as plain:
                    yield from unpack(plain, within, decompressed(inner), depth + 1)
            elif kind in ARCHIVES:
                archive = Archive(name, within and f"{within}/", file.members)
                if kind == ".tar":
                    members = _streamed_members(stream, archive, settings, log)
                else:
                    opened = zipfile.ZipFile(seekable(stream))
                    entries = zip_members(opened, archive, log)
                    members = ((entry.filename, opened.open(entry)) for entry in entries)
                for entry, content in members:
                    yield from unpack(Reader(content), archive.within + entry, entry, depth + 1)
            elif file.members and not within:
                raise RfcubeError(f"{file}: no such file, since {name} is no archive")
            else:
                log.members += [within] if within else []
                yield from read(Leaf(stream, name, kind, head))

    return unpack(stream, member, member or file.path.name, 0)


def tar_entry(member: tarfile.TarInfo) -> Entry:
    return Entry(member.name, member.size if member.isfile() else -1)


def _streamed_members(
    stream: IO[bytes], archive: Archive, settings: Settings, log: Log
) -> Iterator[tuple[str, Any]]:
    """Names come one by one, so members are chosen on a guess that is checked at the end."""
    entries, taken, kinds = [], set(), set[str]()
    expected = {".arrow", ".npy"} if settings.dtype else {".arrow"}
    with tarfile.open(fileobj=stream, mode="r|", tarinfo=StrictTarInfo) as opened:
        while member := opened.next():
            opened.members.clear()  # type: ignore[attr-defined]  # or they pile up
            if member.isdir() or not archive.offers(member.name):
                continue
            entries.append(entry := tar_entry(member))
            if member.isfile() and not only_describes(entry.name, kinds | expected):
                kinds |= set(stated_kinds([entry]))
                if len(kinds) < 2 or archive.may_mix:
                    taken.add(entry.name)
                    yield entry.name, opened.extractfile(member)
        check_tar_end(opened.fileobj)
    if odd := archive.choose(entries, log.passed_over) ^ taken:
        raise RfcubeError(
            f"{archive.name}: cannot tell whether {min(odd)} is data; unpack it first"
        )


def zip_members(opened: zipfile.ZipFile, archive: Archive, log: Log) -> list[zipfile.ZipInfo]:
    """Those to read, in order."""
    offered = []
    for member in opened.infolist():  # the index has no checksum
        if b"PK\1\2" in member.extra + member.comment:
            raise EOFError("an entry of its index runs into the next")
        if member.filename.endswith("/") or is_litter(member.filename):
            opened.open(member).close()  # which checks that this is its name
        elif archive.offers(member.filename):
            offered.append(member)
    chosen = archive.choose([Entry(m.filename, m.file_size) for m in offered], log.passed_over)
    members = (member for member in offered if member.filename in chosen)
    return sorted(members, key=lambda member: natural_order(member.filename))
