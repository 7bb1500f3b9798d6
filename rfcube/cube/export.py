"""A cube's filled cells as a CSV or Parquet file."""

import os
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, parquet

from rfcube.cube.opening import open_cube
from rfcube.errors import RfcubeError


def export(store: str | os.PathLike[str], file: str | os.PathLike[str]) -> int:
    """Write a row for each filled cell, in the format that the file's name gives. Counts them."""
    path = Path(file).expanduser()
    if (suffix := path.suffix.lower()) not in (".csv", ".parquet"):
        raise RfcubeError(f"cannot tell the format of {path}: name it .csv or .parquet")
    if not path.parent.is_dir():
        raise RfcubeError(f"cannot write {path}: the folder {path.parent} does not exist")
    frame = open_cube(store).rf.table().astype({"dataset": str, "contexts_seen": "int64"})
    if suffix == ".csv":
        # A spreadsheet would run a label that starts like a formula.
        as_text = {x: "'" + x for x in frame["dataset"].unique() if x.lstrip()[:1] in list("=+-@")}
        frame["dataset"] = frame["dataset"].replace(as_text)
    write = csv.write_csv if suffix == ".csv" else parquet.write_table
    draft = path.with_name(f".{path.name}.{os.getpid()}")  # a failed write harms no older file
    try:
        write(pa.Table.from_pandas(frame, preserve_index=False), draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return len(frame)
