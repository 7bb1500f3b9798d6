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


def output_path(file: str | os.PathLike[str]) -> Path:
    if not (path := Path(file).expanduser()).parent.is_dir():
        raise RfcubeError(f"cannot write {path}: the folder {path.parent} does not exist")
    return path


def export(store: str | os.PathLike[str], file: str | os.PathLike[str]) -> int:
    """Write a row for each filled cell, in the format that the file's name gives. Counts them."""
    path = output_path(file)
    if (suffix := path.suffix.lower()) not in (".csv", ".parquet"):
        raise RfcubeError(f"cannot tell the format of {path}: name it .csv or .parquet")
    frame = open_sound(store).rf.table().astype({"dataset": str, "contexts_seen": "int64"})
    with replacing(path) as output:
        output.write(csv_bytes(frame) if suffix == ".csv" else frame.to_parquet(index=False))
    return len(frame)
