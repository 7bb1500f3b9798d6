"""The peer of `readers.py`: a file read whole by its library, split by Arrow, counted by NumPy."""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SEPARATOR = "<|endoftext|>"
HEADER_BYTES = {"llm-c.bin": 1024, "lit-gpt.bin": 24, "megatron.bin": 0, "dolma.npy": 0}


def last_column(path):
    if path.suffix == ".txt":
        end = f"\n{SEPARATOR}\n" if path.stem == "separated" else "\n"
        return pa.array(path.read_text("utf-8").split(end)[:-1])
    if path.suffix == ".json":
        return pa.array([item["text"] for item in json.loads(path.read_bytes())])
    if path.suffix == ".arrow":
        opener = pa.ipc.open_file if path.stem == "file" else pa.ipc.open_stream
        table = opener(pa.memory_map(str(path))).read_all()
    elif path.suffix == ".parquet":
        from pyarrow import parquet

        table = parquet.ParquetFile(path).read()
    elif path.suffix in (".csv", ".tsv"):
        from pyarrow import csv

        delimiter = "," if path.suffix == ".csv" else "\t"
        parsing = csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
        table = csv.read_csv(path, parse_options=parsing)
    else:
        from pyarrow.json import read_json

        table = read_json(path)
    column = table.columns[-1].combine_chunks()
    return column.flatten().field("content") if path.stem == "chat" else column


def stream_of(path):
    """The ids, with 0 after each record."""
    if path.name in HEADER_BYTES:
        return np.fromfile(path, "<u2", offset=HEADER_BYTES[path.name])
    rows = last_column(path)
    if path.stem == "ids":
        ids = rows.flatten().to_numpy()
    else:
        rows = pc.utf8_split_whitespace(rows)
        ids = rows.flatten().dictionary_encode().indices.to_numpy() + 1
    return np.insert(ids, rows.offsets.to_numpy()[1:], 0)


def plain_count(path):
    """The numbers of tokens, words and distinct pairs, from the counts of pairs of ranks."""
    frequencies = np.bincount(ids := stream_of(path))
    types = np.count_nonzero(frequencies)
    ranks = np.empty(len(frequencies), np.min_scalar_type(types**2))
    ranks[np.argsort(-frequencies)] = np.arange(len(ranks))
    stream = ranks[ids]
    pairs, counts = np.unique(np.roll(stream, 1) * int(types) + stream, return_counts=True)
    return [int(counts.sum()), int(types), len(pairs)]


if __name__ == "__main__":
    print(plain_count(Path(sys.argv[1])))
