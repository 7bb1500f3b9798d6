"""Streams of bytes: a stretch of a file, and what a compressed one holds."""

import bz2
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable
from compression import zstd
from functools import partial
from typing import IO, Any

DECOMPRESSION_ERRORS = zlib.error, lzma.LZMAError, zstd.ZstdError
_MOST_AT_ONCE = 2**24
_PACKED_BYTES = 2**16  # that are read at a time


class Reader(io.BufferedReader):
    """Takes memory for the bytes that there are, and not for all that a damaged header asks for."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size <= _MOST_AT_ONCE:
            return super().read(size)
        found = io.BytesIO()
        while block := super().read(min(size - found.tell(), _MOST_AT_ONCE)):
            found.write(block)
        return found.getvalue()


class Window(io.RawIOBase):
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


class _Frames(io.BufferedIOBase):
    """Compressed frames, one after another. `bz2.open` and `lzma.open` end at a damaged one."""

    def __init__(self, new_decompressor: Callable[[], Any], packed: IO[bytes]) -> None:
        self._new, self._packed, self._frame = new_decompressor, packed, new_decompressor()

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        while True:
            data = b""
            if self._frame.eof:
                data = self._frame.unused_data
                while not (data := data.lstrip(b"\0")):  # zeros may pad a frame
                    if not (data := self._packed.read(_PACKED_BYTES)):
                        return b""
                self._frame = self._new()
            elif self._frame.needs_input and not (data := self._packed.read(_PACKED_BYTES)):
                raise EOFError("it ends within a compressed frame")
            if plain := self._frame.decompress(data, size):
                return plain


_ANY_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": partial(_Frames, bz2.BZ2Decompressor),
    ".xz": partial(_Frames, lzma.LZMADecompressor),
    ".zst": partial(_Frames, partial(zstd.ZstdDecompressor, options=_ANY_WINDOW)),
}


def seekable(stream: Any) -> Any:
    """The stream if it lies plain on disk; one that is being unpacked is read into memory."""
    return stream if isinstance(stream.raw, io.RawIOBase) else io.BytesIO(stream.read(sys.maxsize))
