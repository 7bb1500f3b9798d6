"""A column of a CSV or TSV file.

Arrow parses the rows. It would let a stray quote swallow those after it, so the text is first cut
into rows whose quotes are known to be sound.
"""

import csv
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rfcube.data.files.decoding import Stretch, check_length, decoded, whole_lines
from rfcube.data.files.fields import (
    IDS,
    MASK,
    MissingFieldError,
    arrow_records,
    first_step,
    masked_column,
)
from rfcube.data.files.records import Batch, OpenFile, Records
from rfcube.errors import RfcubeError

_MOST_TITLE_LINES = 20
_LIST_OF_IDS = r"^(\[[\d\s,.]*\])?$"  # as pandas writes a list or an array


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]
    column: int
    padded: bool  # with a space after each delimiter


def _cells(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [line]


def _header(file: OpenFile, lines: list[str], delimiters: str) -> tuple[int, Header]:
    """The first line that names `field`, with only titles, comments and blank lines above it."""
    field, titles = file.settings.field, 0
    for number, line in enumerate(lines):
        splits = {delimiter: _cells(line, delimiter) for delimiter in delimiters}
        for delimiter, names in splits.items():
            with suppress(MissingFieldError):
                key, rest = first_step(field, names)
                if rest is None and (len(names) > 1 or not titles):
                    if names.count(key) > 1:
                        raise file.error(number + 1, f"two columns are named '{key}'; rename one")
                    file.log.title_lines += titles
                    padded = len(names) > 1 and line.count(f"{delimiter} ") >= len(names) - 1
                    return number, Header(delimiter, names, names.index(key), padded)
        widest = max(splits.values(), key=len)
        if sum(map(bool, widest)) > 1 and not line.startswith("#"):
            break
        titles += any(widest)
    else:
        number = next((number for number, line in enumerate(lines) if line.strip()), 0)
        widest = _cells(lines[number], delimiters[0])
    problem = f"{MissingFieldError(field, widest)}. The first row must name the columns"
    raise file.error(number + 1, problem)


class Quoting(NamedTuple):
    """Of some text that starts at a row and ends in a newline."""

    whole: int  # bytes of the rows that come before any unfinished or unsound one
    unsound: bool  # a quoted cell goes on after its closing quote
    used: bool  # in those rows


def _quoting(rows: bytes, delimiter: str) -> Quoting:
    """A run of an odd number of quotes opens a cell that it starts, and closes one that is open."""
    data = np.frombuffer(rows, np.uint8)
    if not len(quotes := np.flatnonzero(data == ord('"'))):
        return Quoting(len(rows), False, False)
    firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    starts, lengths = quotes[firsts], np.diff(firsts, append=len(quotes))
    at_start, at_end = (
        (beside == ord(delimiter)) | (beside == ord("\n"))
        for beside in (data[starts - 1], data[starts + lengths])
    )
    odd = (lengths & 1).astype(bool)
    turns = np.cumsum(odd & at_start)
    is_open = np.append(0, (turns - np.maximum.accumulate(turns * (odd & ~at_start))) & 1) == 1
    closes = (is_open[:-1] | at_start) & ~is_open[1:]
    unsound, whole = starts[closes & ~at_end], len(rows)
    if len(unsound) or is_open[-1]:
        breaks = np.flatnonzero(data[: unsound[0] if len(unsound) else None] == ord("\n"))
        whole = int(breaks[~is_open[starts.searchsorted(breaks)]].max(initial=-1)) + 1
    return Quoting(whole, len(unsound) > 0, bool((starts[at_start] < whole).any()))


def _whole_rows(
    file: OpenFile, lines: Iterator[Stretch], delimiter: str
) -> Iterator[tuple[int, bytes, bool]]:
    """Stretches of whole rows, and whether quotes enclose cells there.

    Many TSV files have no quoting, so that a text may start with a quote. They show it by a quote
    that is unsound in the first stretch that has any.
    """
    may_be_plain, quoted, first, size = delimiter == "\t", True, 0, 0
    held: list[bytes] = []
    for line, text in chain(lines, [(0, "")]):
        first = first if held else line
        held.append(text.encode())
        check_length(file, first, size := size + len(held[-1]))
        if text and size < 2 * len(held[0]) and len(held) > 1:
            continue  # what is held is scanned again, so a large cell waits until it has doubled
        rows = b"".join(held)
        end, unsound, used = _quoting(rows, delimiter) if quoted else (size, False, False)
        if unsound or (end < size and not text):
            if not may_be_plain:
                raise file.error(
                    first + rows.count(b"\n", 0, end),
                    "a quoted cell does not end at a delimiter, so the file is cut off or a quote "
                    'is stray; enclose such a cell in quotes, and write each within it as ""',
                )
            quoted, end = False, size
        if end:
            yield first, rows[:end], quoted
        may_be_plain &= not used
        held, size = [rows[end:]] if end < size else [], size - end
        first += rows.count(b"\n", 0, end) if held else 0


def _columns(
    file: OpenFile, header: Header, first: int, data: bytes, quoted: bool
) -> list[pa.Array]:
    """In that of `field`, a row that is wholly empty, or that repeats the header, is null."""
    from pyarrow import csv as arrow_csv

    names, uneven = [str(number) for number in range(len(header.names))], []

    def skip_if_blank(row: Any) -> str:
        if not row.text.replace(header.delimiter, "").strip():
            return "skip"
        uneven.append(row)
        return "error"

    try:
        columns = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                use_threads=False, block_size=min(len(data), 2**31 - 1), column_names=names
            ),
            arrow_csv.ParseOptions(
                delimiter=header.delimiter,
                quote_char=quoted and '"',
                newlines_in_values=True,
                invalid_row_handler=skip_if_blank,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())
            ),
        ).columns
    except pa.ArrowInvalid as error:
        if not uneven:
            raise file.error(first, error) from None
        row, text = uneven[0], data.decode()
        raise file.error(
            first + text.count("\n", 0, max(f"\n{text}".find(f"\n{row.text}\n"), 0)),
            f"the header has {len(names)} cells, but this row has {row.actual_columns}; "
            f"a cell that holds {header.delimiter!r} or a line break must be in quotes",
        ) from None
    columns = [column.combine_chunks() for column in columns]
    texts = columns[header.column]
    for filler in ([""] * len(names), header.names) if len(names) > 1 else ():
        if pc.any(pc.equal(texts, filler[header.column])).as_py():
            texts = pc.if_else(
                reduce(pc.and_, map(pc.equal, columns, filler, strict=True)), None, texts
            )
    columns[header.column] = texts
    return columns


def _id_lists(texts: pa.Array) -> pa.Array:
    numbers = pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, r"[\[\],]", " "))
    rows = pc.ascii_split_whitespace(numbers)
    filled = pc.not_equal(rows.values, "")  # splitting "" gives one word
    bounds = np.append(0, np.cumsum(filled))[rows.offsets]
    ids = rows.values.filter(filled).cast(pa.int64())
    return pa.LargeListArray.from_arrays(bounds, ids, mask=texts.is_null())


def _records(file: OpenFile, header: Header, first: int, data: bytes, quoted: bool) -> Records:
    texts = (columns := _columns(file, header, first, data, quoted))[header.column]
    if header.padded:
        if (at := data.find(f'{header.delimiter} "'.encode())) >= 0:
            problem = "a space before a quote leaves unclear what is quoted; remove such spaces"
            raise file.error(first + data.count(b"\n", 0, at), problem)
        texts = pc.utf8_ltrim(texts, " ")
    # Only under a field that the user chose, since a text may be a citation such as [12].
    if file.settings.field == "text" or not pc.any(pc.starts_with(texts, "[")).as_py():
        return texts
    if not pc.all(pc.match_substring_regex(texts, _LIST_OF_IDS)).as_py():
        return texts
    try:
        ids = _id_lists(texts)
        if header.names[header.column] == IDS and MASK in header.names:
            mask = pc.if_else(texts.is_null(), None, columns[header.names.index(MASK)])
            ids = masked_column(ids, _id_lists(mask))
    except (pa.ArrowInvalid, RfcubeError) as error:
        raise RfcubeError(f"{file.name}: a list of token ids is not whole ({error})") from None
    return arrow_records(ids, None, file.settings.field, file.name, False)


def delimited_batches(file: OpenFile, kind: str) -> Iterator[Batch]:
    lines, head = whole_lines(file, decoded(file)), ""
    while head.count("\n", 0, 2**16) <= _MOST_TITLE_LINES and len(head) < 2**16:
        if not (stretch := next(lines, None)):
            break
        head += stretch[1]
    if not head.strip():
        return
    top = head.split("\n", _MOST_TITLE_LINES + 1)[:-1]
    number, header = _header(file, top, "\t,;|" if kind == ".tsv" else ",;\t|")
    if rest := head.split("\n", number + 1)[-1]:
        lines = chain([(number + 2, rest)], lines)
    for first, data, quoted in _whole_rows(file, lines, header.delimiter):
        yield Batch(len(data), partial(_records, file, header, first, data, quoted))
