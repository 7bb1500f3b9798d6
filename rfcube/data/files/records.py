"""What every reader is given, and what it gives back."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rfcube.errors import RfcubeError, whole_number

BATCH_BYTES = 2**20
MASKED = -(2**63)  # stands for an id of a record that its attention mask calls padding


@dataclass(frozen=True)
class Settings:
    field: str
    encoding: str
    dtype: str | None
    eos_id: int | None
    separator: str | None

    @classmethod
    def checked(
        cls, field: Any, encoding: Any, dtype: Any, eos_id: Any, separator: Any
    ) -> Settings:
        if not isinstance(field, str):
            raise RfcubeError(f"field must be a name, not {field!r}")
        try:
            "".encode(encoding)
        except LookupError, TypeError, ValueError:
            raise RfcubeError(f"encoding: {encoding!r} is not a text encoding") from None
        try:
            kind = (
                None if dtype is None else np.dtype(dtype.lower() if type(dtype) is str else dtype)
            )
        except TypeError, ValueError:
            kind = np.dtype(float)
        if kind is not None and kind.kind not in "iu":
            raise RfcubeError(f"dtype must be an integer type such as 'uint16', not {dtype!r}")
        eos = None if eos_id is None else whole_number("eos_id", eos_id, 0, 2**32 - 1)
        if separator is not None:
            if not isinstance(separator, str) or "\n" in separator.strip():
                raise RfcubeError(f"separator must be the text of one line, not {separator!r}")
            separator = separator.strip()
        name = codecs.lookup(encoding).name.removesuffix("-sig")
        return cls(field, name, None if kind is None else kind.str, eos, separator)


@dataclass(frozen=True)
class TokenIds:
    """A stretch of a stream of ids; or whole records, if `bounds` says where they start and end."""

    values: np.ndarray
    bounds: np.ndarray | None = None
    nulls: int = 0
    padding: int = 0  # ids that were left out

    @classmethod
    def checked(
        cls, name: str, values: np.ndarray, bounds: np.ndarray | None = None, nulls: int = 0
    ) -> TokenIds:
        size = len(values)
        if bounds is not None and values.min(initial=0) == MASKED:
            kept = values != MASKED
            values, bounds = values[kept], np.append(0, kept.cumsum())[bounds]
        if len(values) and not 0 <= values.min() <= values.max() < 2**32:
            cure = "`dtype`" if bounds is None else "`field`"
            raise RfcubeError(f"{name}: token ids must lie in [0, 2³²); is {cure} right?")
        return cls(values.astype(np.uint32), bounds, nulls, size - len(values))


# Lines that each end in a newline; texts, in a list or in Arrow, where some may be null; or ids.
type Records = str | list[str | None] | pa.LargeStringArray | TokenIds


def nulls_in(records: Records) -> int:
    if isinstance(records, str | list):
        return records.count(None) if isinstance(records, list) else 0
    return records.nulls if isinstance(records, TokenIds) else records.null_count


class Batch(NamedTuple):
    size: int  # in characters or bytes
    load: Callable[[], Records]  # lazy, so that a batch already counted costs little


@dataclass
class Log:
    """What reading met, for the summary."""

    members: list[str] = field(default_factory=list)  # of archives, that were read
    passed_over: list[str] = field(default_factory=list)
    separators: int = 0
    padding: int = 0
    title_lines: int = 0

    def add(self, other: Log) -> None:
        for name, value in vars(other).items():
            vars(self)[name] += value


@dataclass(frozen=True)
class OpenFile:
    """One unpacked file, or the rest of one, whose earlier lines `lines_before` counts."""

    stream: Any
    name: str
    settings: Settings
    log: Log
    lines_before: Callable[[], int] | None = None

    def error(self, line: int, problem: object) -> RfcubeError:
        line += self.lines_before() if self.lines_before else 0
        return RfcubeError(f"{self.name}, line {line:,}: {problem}")
