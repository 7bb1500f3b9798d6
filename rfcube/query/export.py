"""A table as CSV."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow as pa
from pyarrow import csv

_ROWS_AT_ONCE = 2**15


def csv_parts(frame: pd.DataFrame) -> Iterator[pa.Buffer]:
    """A spreadsheet would run a label that starts like a formula, so such a one gets a quote."""
    for name in [name for name in frame if pd.api.types.is_string_dtype(frame[name])]:
        risky = [x for x in frame[name].unique() if x.lstrip()[:1] in list("=+-@")]
        if risky:
            frame = frame.replace({name: {label: "'" + label for label in risky}})
    table = pa.Table.from_pandas(frame, preserve_index=False)

    def text(start: int) -> pa.Buffer:
        sink, options = pa.BufferOutputStream(), csv.WriteOptions(include_header=start == 0)
        csv.write_csv(table.slice(start, _ROWS_AT_ONCE), sink, options)
        return sink.getvalue()

    with ThreadPoolExecutor(pa.cpu_count()) as pool:  # Arrow writes a table on one core
        yield from pool.map(text, range(0, len(table) or 1, _ROWS_AT_ONCE))
