"""Compression and archives, opened as streams, with every sign of damage made an error."""

import bz2
import gzip
import io
import lzma
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa

from rfcube.data.files.formats import seekable, suffix_of
from rfcube.data.files.locating import is_description, is_litter, natural_order
from rfcube.errors import RfcubeError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda raw: zstd.open(raw, options={zstd.DecompressionParameter.window_log_max: 31}),
}
_DAMAGE = (
    *(EOFError, OSError, NotImplementedError, RuntimeError, zlib.error, lzma.LZMAError),
    *(zstd.ZstdError, tarfile.TarError, zipfile.BadZipFile, pa.ArrowException),
)
_STAND_INS = {
    rb"version https://git-lfs\.": "a Git LFS pointer, not the data; run `git lfs pull`",
    rb"(<\?xml[^>]*>)?\s*<Error>": "a server's XML error page, not the data; download it again",
    rb"(?i)<!doctype html|<html": "a web page, not the data; download it again, or name it .html",
}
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


def is_data(name: str, regular: bool, passed_over: list[str]) -> bool:
    """Whether to read a member. Links and descriptions are noted in `passed_over`."""
    if is_litter(name):
        return False
    if regular and not is_description(name):
        return True
    passed_over.append(name)
    return False


@contextmanager
def explained(name: str, stream: Any, sniff: bool = True) -> Iterator[None]:
    """Refuse what a failed download leaves under the data's name, and name any damage."""
    try:
        head = stream.peek(256)[:256].removeprefix(b"\xef\xbb\xbf").lstrip()
        for pattern, problem in _STAND_INS.items() if sniff else ():
            if re.match(pattern, head) and suffix_of(name) not in (".html", ".htm", ".xml"):
                raise RfcubeError(f"{name} is {problem}")
        yield
    except PermissionError:
        raise
    except _DAMAGE as error:
        raise RfcubeError(
            f"{name} is cut off, damaged or not what its name says ({error}); "
            "download or write it again"
        ) from None


def leaves(
    stream: Any, name: str, passed_over: list[str], read: Callable[..., Iterator[Any]], sniff: bool
) -> Iterator[Any]:
    """All that `read(stream, name, suffix)` yields for each file that `stream` is or holds.

    `sniff` is false for a stream that starts in the middle of a file.
    """

    def unpack(stream: Any, name: str, inner: str, depth: int) -> Iterator[Any]:
        inner = re.sub(r"\.t(gz|bz2|xz|zst)$", r".tar.\1", inner.lower().replace(".zstd", ".zst"))
        suffix = suffix_of(inner)
        if depth > _MAX_DEPTH:
            raise RfcubeError(f"{name} is packed more than {_MAX_DEPTH} layers deep")
        with explained(name, stream, sniff):
            if suffix in _DECOMPRESSORS:
                if not stream.peek(1):
                    raise EOFError("it has no bytes")
                with io.BufferedReader(_DECOMPRESSORS[suffix](stream)) as plain:
                    yield from unpack(plain, name, inner.removesuffix(suffix), depth + 1)
            elif suffix in (".tar", ".zip"):
                members = _tar_members if suffix == ".tar" else _zip_members
                for member, file in members(stream, passed_over):
                    yield from unpack(file, f"{name}/{member}", member, depth + 1)
            else:
                yield from read(stream, name, suffix)

    return unpack(stream, name, name, 0)


def _tar_members(stream: IO[bytes], passed_over: list[str]) -> Iterator[tuple[str, Any]]:
    with tarfile.open(fileobj=stream, mode="r|", tarinfo=StrictTarInfo) as archive:
        while entry := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # or they pile up
            if not entry.isdir() and is_data(entry.name, entry.isfile(), passed_over):
                yield entry.name, archive.extractfile(entry)
        check_tar_end(archive.fileobj)


def _zip_members(stream: IO[bytes], passed_over: list[str]) -> Iterator[tuple[str, Any]]:
    with zipfile.ZipFile(seekable(stream)) as archive:
        for entry in sorted(archive.infolist(), key=lambda entry: natural_order(entry.filename)):
            if not entry.is_dir() and is_data(entry.filename, True, passed_over):
                yield entry.filename, archive.open(entry)
