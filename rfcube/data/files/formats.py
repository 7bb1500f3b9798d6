"""Text, JSON Lines, Parquet and token ids, each read as batches of records."""

import codecs
import io
import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rfcube.errors import RfcubeError, whole_number
from rfcube.limits import MAX_RECORD_CHARACTERS

LINE_SUFFIXES = {".txt", ".text", ".tokens", ".raw", ".md", ".jsonl", ".ndjson", ".json"}
_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_BATCH_BYTES = 2**20
_LLM_C_HEADER = (20240520).to_bytes(4, "little")  # starts 1,024 bytes that are not tokens
_SURROGATE = re.compile("[\ud800-\udfff]")
# Metadata is never used, so its numbers need not fit any type.
_parse_json = json.JSONDecoder(strict=False, parse_int=float).decode

# Lines that each end in a newline; records, with None for a null one; or token ids.
Records = str | list[str | None] | np.ndarray


class Batch(NamedTuple):
    size: int  # in characters or bytes
    load: Callable[[], Records]  # lazy, so that a batch already counted costs little


@dataclass(frozen=True)
class Settings:
    field: str
    encoding: str
    dtype: str | None
    eos_id: int | None

    @classmethod
    def checked(cls, field: Any, encoding: Any, dtype: Any, eos_id: Any) -> "Settings":
        if not isinstance(field, str):
            raise RfcubeError(f"field must be a name, not {field!r}")
        try:
            "".encode(encoding)
        except (LookupError, TypeError):
            raise RfcubeError(f"encoding: {encoding!r} is not a text encoding") from None
        try:
            kind = (
                None if dtype is None else np.dtype(dtype.lower() if type(dtype) is str else dtype)
            )
        except TypeError:
            kind = np.dtype(float)
        if kind is not None and kind.kind not in "iu":
            raise RfcubeError(f"dtype must be an integer type such as 'uint16', not {dtype!r}")
        eos = None if eos_id is None else whole_number("eos_id", eos_id, 0, 2**32 - 1)
        name = codecs.lookup(encoding).name.removesuffix("-sig")
        return cls(field, name, None if kind is None else kind.str, eos)


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()  # noqa: PTH122 (a Path for each member is slow)


def seekable(stream: Any) -> Any:
    """The stream if it lies plain on disk; one that is being unpacked is read into memory."""
    on_disk = isinstance(getattr(stream, "raw", None), io.RawIOBase)
    return stream if on_disk else io.BytesIO(stream.read())


class Reader:
    """Reads one unpacked file, or the rest of one, whose earlier lines `lines_before` counts."""

    def __init__(
        self, stream: Any, name: str, settings: Settings, lines_before: Callable[[], int] | None
    ) -> None:
        self._stream, self._name, self._settings = stream, name, settings
        self._lines_before = lines_before

    def batches(self, suffix: str) -> Iterator[Batch]:
        if suffix in (".csv", ".tsv", ".npz"):
            cure = (
                "be given alone, unpacked" if suffix == ".npz" else "be saved as JSON Lines or text"
            )
            raise RfcubeError(f"{self._name} must {cure}")
        if suffix in (".parquet", ".pq"):
            return self._parquet()
        return self._token_ids(suffix) if suffix in (".bin", ".npy") else self._lines(suffix)

    def _error(self, line: int, problem: str) -> RfcubeError:
        line += self._lines_before() if self._lines_before else 0
        return RfcubeError(f"{self._name}, line {line:,}: {problem}")

    def _blocks(self) -> Iterator[tuple[int, str]]:
        """Blocks of whole lines, each with the number of its first."""
        encoding, line, started = self._settings.encoding, 1, False
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
        unfinished: list[str] = []
        while True:
            raw = self._stream.read(_BATCH_BYTES)
            try:
                text = decoder.decode(raw, final=not raw)
                # UTF-16 with no byte-order mark is valid UTF-8, with a NUL in every other byte.
                if (
                    not (started or self._lines_before)
                    and 4 * text[:4096].count("\0") > len(text[:4096]) + 4
                ):
                    raise UnicodeError
            except UnicodeError as error:
                good = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
                raise self._error(
                    line + len((good + b"x").splitlines()) - 1,
                    f"this is not {encoding} text. If it is text, set `encoding` to what it was "
                    "saved in, such as 'latin-1' or 'utf-16'",
                ) from None
            if not started and not self._lines_before:
                text = text.removeprefix("\ufeff")
            started = True
            if not raw and any(unfinished) and not text:
                text = "\n"
            if end := text.rfind("\n") + 1:
                yield line, "".join([*unfinished, text[:end]])
                line, unfinished = line + text.count("\n"), []
            unfinished.append(text[end:])
            if not raw:
                return
            if sum(map(len, unfinished)) > MAX_RECORD_CHARACTERS:
                raise self._error(line, f"longer than {MAX_RECORD_CHARACTERS:,} characters; cut it")

    def _lines(self, suffix: str) -> Iterator[Batch]:
        is_json = suffix in _JSON_SUFFIXES if suffix in LINE_SUFFIXES else None
        for line, block in self._blocks():
            is_json = _looks_like_json(block) if is_json is None else is_json
            load = partial(self._json_records, line, block) if is_json else partial(str, block)
            yield Batch(len(block), load)

    def _json_records(self, first: int, block: str) -> Records:
        field, records = self._settings.field, []
        for number, line in enumerate(block.split("\n"), first):
            if not (line := line.lstrip("\ufeff")) or line.isspace():
                continue
            try:
                value = _parse_json(line)
            except (json.JSONDecodeError, RecursionError) as error:
                problem = str(error).replace("line 1 ", "")
                cure = "each line must hold one JSON value"
                raise self._error(number, f"broken JSON ({problem}); {cure}") from None
            if isinstance(value, dict):
                if field not in value:
                    raise self._error(number, _missing(field, value))
                value = value[field]
            elif not isinstance(value, str | None):
                raise self._error(number, "each line must hold one JSON object or string")
            try:
                text = _text(value, field)
            except RfcubeError as error:
                raise self._error(number, str(error)) from None
            escaped = text and ("\\ud" in line or "\\uD" in line)
            records.append(_SURROGATE.sub("\ufffd", text) if text and escaped else text)
        return records

    def _parquet(self) -> Iterator[Batch]:
        from pyarrow import parquet

        field = self._settings.field
        file = parquet.ParquetFile(
            seekable(self._stream), buffer_size=_BATCH_BYTES, pre_buffer=False
        )
        if field not in file.schema_arrow.names:
            raise RfcubeError(f"{self._name}: {_missing(field, file.schema_arrow.names)}")

        def records(column: Any, first: int) -> Records:
            try:
                return [_text(value, field) for value in column.to_pylist()]
            except (RfcubeError, UnicodeError) as error:
                raise RfcubeError(f"{self._name}, from row {first:,}: {error}") from None

        row = 1
        for rows in file.iter_batches(1024, columns=[field], use_threads=False):
            yield Batch(rows.nbytes, partial(records, rows[field], row))
            row += len(rows)

    def _token_ids(self, suffix: str) -> Iterator[Batch]:
        name, expected, size = self._name, None, 0
        if self._settings.eos_id is None:
            raise RfcubeError(f"{name} holds token ids: set `eos_id` to the end-of-text id")
        if suffix == ".npy":
            dtype, expected = self._npy_header()
        elif self._settings.dtype is None:
            raise RfcubeError(f"{name} does not state its type: set `dtype`, such as 'uint16'")
        else:
            dtype = np.dtype(self._settings.dtype)
            if self._stream.peek(4).startswith(_LLM_C_HEADER):
                self._stream.read(1024)

        def ids(raw: bytes) -> Records:
            values = np.frombuffer(raw, dtype)
            if values.min() < 0 or values.max() >= 2**32:
                raise RfcubeError(f"{name}: token ids must lie in [0, 2³²); is `dtype` right?")
            return values.astype(np.uint32)

        while (raw := self._stream.read(_BATCH_BYTES)) and len(raw) % dtype.itemsize == 0:
            size += len(raw)
            yield Batch(len(raw), partial(ids, raw))
        if raw or expected not in (None, size):
            raise EOFError(f"its {size + len(raw):,} bytes do not make whole {dtype} ids as stated")

    def _npy_header(self) -> tuple[np.dtype, int]:
        npy = np.lib.format
        try:
            old = npy.read_magic(self._stream) == (1, 0)
            read = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            shape, fortran, dtype = read(self._stream)
        except ValueError as error:
            raise EOFError(error) from None
        if dtype.kind not in "iu" or (fortran and len(shape) > 1):
            raise RfcubeError(f"{self._name} must hold integer token ids in C order, not {dtype}")
        return dtype, int(np.prod(shape)) * dtype.itemsize


def _looks_like_json(block: str) -> bool:
    """For a name that does not tell, such as OpenWebText2's 1.zst."""
    lines = [line.strip() for line in block.lstrip().split("\n", 5)[:5] if line.strip()]
    if lines and re.match(r'\{\s*"', lines[0]):
        return True
    try:
        return bool(lines) and all(isinstance(_parse_json(line), str | dict) for line in lines)
    except (json.JSONDecodeError, RecursionError):
        return False


def _missing(field: str, present: Any) -> str:
    return (
        f"there is no field '{field}', only {list(present)}; set `field` to the one with the text"
    )


def _text(value: Any, field: str) -> str | None:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n\n".join(value)
    if value is None or isinstance(value, str):
        return value
    raise RfcubeError(f"'{field}' holds {value!r:.40}, not text; set `field` to the one that does")
