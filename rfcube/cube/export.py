"""A cube's filled cells as a CSV or Parquet file."""

import io
import os
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from rfcube.atomic import replacing
from rfcube.cube.opening import open_sound
from rfcube.errors import RfcubeError


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """A spreadsheet would run a label that starts like a formula, so such a one gets a quote."""
    if "dataset" in frame:
        risky = [x for x in frame["dataset"].unique() if x.lstrip()[:1] in list("=+-@")]
        frame = frame.replace({"dataset": {label: "'" + label for label in risky}})
    sink = io.BytesIO()
    csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), sink)
    return sink.getvalue()


def output_path(file: str | os.PathLike[str], *suffixes: str) -> Path:
    """Insisting on a suffix also keeps a slip from overwriting a study or a corpus."""
    if (path := Path(file).expanduser()).suffix.lower() not in suffixes:
        names = f"{', '.join(suffixes[:-1])} or {suffixes[-1]}"
        raise RfcubeError(f"cannot tell the format of {path}: name it {names}")
    if not path.parent.is_dir():
        raise RfcubeError(f"cannot write {path}: the folder {path.parent} does not exist")
    return path


def export(store: str | os.PathLike[str], file: str | os.PathLike[str]) -> int:
    """Write a row for each filled cell, in the format that the file's name gives. Counts them."""
    path = output_path(file, ".csv", ".parquet")
    frame = open_sound(store).rf.table().astype({"dataset": str, "contexts_seen": "int64"})
    with replacing(path) as output:
        is_csv = path.suffix.lower() == ".csv"
        output.write(csv_bytes(frame) if is_csv else frame.to_parquet(index=False))
    return len(frame)
