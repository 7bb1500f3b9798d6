"""A column of a Parquet file, or of an Arrow file or stream."""

import io
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from rfcube.arrays import spans
from rfcube.data.files import records
from rfcube.data.files.fields import IDS, MASK, arrow_records, first_step, masked_column
from rfcube.data.files.records import Batch, OpenFile, Records
from rfcube.data.files.streams import seekable
from rfcube.errors import RfcubeError


def _columns(file: OpenFile, names: list[str]) -> tuple[list[str], str | None]:
    """That of `field`, and its mask if it has one; and the rest of `field`."""
    try:
        key, rest = first_step(file.settings.field, names)
    except RfcubeError as error:
        raise RfcubeError(f"{file.name}: {error}") from None
    if names.count(key) > 1:
        raise RfcubeError(f"{file.name} has two columns named '{key}'; rename one")
    return [key, *[MASK] * (key == IDS and names.count(MASK) == 1)], rest


def _column_batches(
    file: OpenFile, groups: Iterable[pa.RecordBatch], keys: list[str], path: str | None
) -> Iterator[Batch]:
    field, stream, row = file.settings.field, file.settings.eos_id is not None, 1

    def load(first: int, rows: pa.Array, *mask: pa.Array) -> Records:
        place = f"{file.name}, from row {first:,}"
        try:
            rows = masked_column(rows, *mask) if mask else rows
            return arrow_records(rows, path, field, file.name, stream)
        except (RfcubeError, pa.ArrowException) as error:
            raise RfcubeError(f"{place}: {str(error).removeprefix(file.name + ': ')}") from None

    for group in groups:
        (group := group.select(keys)).validate(full=True)  # or offsets and UTF-8 are taken on trust
        array, *mask = group.columns
        # These two types share buffers among batches, which hides the size of each.
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if pa.types.is_string_view(array.type):
            array = array.cast(pa.large_string())
        row_bytes = array.nbytes // max(len(array), 1) + 1
        for span in spans(len(array), records.BATCH_BYTES // row_bytes + 1):
            rows = [column[span] for column in (array, *mask)]
            yield Batch(len(rows[0]) * row_bytes, partial(load, row + span.start, *rows))
        row += len(array)


def parquet_batches(file: OpenFile) -> Iterator[Batch]:
    from pyarrow import parquet

    opened = parquet.ParquetFile(
        seekable(file.stream), buffer_size=records.BATCH_BYTES, pre_buffer=False
    )
    keys, rest = _columns(file, opened.schema_arrow.names)
    groups = opened.iter_batches(1024, columns=keys, use_threads=False)
    return _column_batches(file, groups, keys, rest)


class _Unfinished(io.RawIOBase):
    """Arrow takes a stream that stops between two batches for a whole one, unless this raises."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if not (data := self._stream.read(size)) and size:
            raise EOFError("its Arrow stream has no end")
        return data


def arrow_batches(file: OpenFile, head: bytes) -> Iterator[Batch]:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    if is_file := head.startswith(b"ARROW1"):
        opened = pa.ipc.open_file(seekable(file.stream), options=options)
        groups = map(opened.get_batch, range(opened.num_record_batches))
    else:
        groups = opened = pa.ipc.open_stream(
            pa.PythonFile(_Unfinished(file.stream), "r"), options=options
        )
    yield from _column_batches(file, groups, *_columns(file, opened.schema.names))
    if not is_file and file.stream.read(1):
        raise EOFError("data follows the end of its Arrow stream")
