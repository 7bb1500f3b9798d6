"""A small corpus, the many ways to save it, and a plain count of it."""

import csv
import io
import json
import tarfile
import zipfile
from collections import Counter
from compression import zstd
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from rfcube import read_corpus
from rfcube.data.counting import count
from rfcube.data.files import records as reading

_rng = np.random.default_rng(0)
_WORDS = [*(f"w{k}" for k in range(150)), "é", "z", "Z", "\U0001f600", "\uffee", "<unk>", '"q"']
_rng.shuffle(_WORDS)
RECORDS = [
    "first\u2028line\u2029with\x0cother\x85breaks\xa0and\u3000\tspaces ",
    *(" ".join(_WORDS[k % 157] for k in _rng.zipf(1.3, _rng.integers(9))) for _ in range(400)),
    "last line",
]
TEXT = "".join(record + "\n" for record in RECORDS).encode()


def plain_count(records, split=str.split, eos="<eos>"):
    """The words by rank, and the dense count matrix."""
    pairs = Counter(pair for record in records for pair in pairwise([eos, *split(record), eos]))
    words = Counter()
    for (_, word), times in pairs.items():
        words[word] += times
    order = sorted(words, key=lambda word: (-words[word], word))
    rank, matrix = {word: r for r, word in enumerate(order)}, np.zeros((len(order),) * 2, int)
    for (first, second), times in pairs.items():
        matrix[rank[first], rank[second]] = times
    return order, matrix


def assert_counts(corpus, expected):
    words, matrix = expected
    assert corpus.words.to_pylist() == words
    np.testing.assert_array_equal(corpus.counts(len(words)).toarray(), matrix)
    assert (corpus.tokens, corpus.types) == (matrix.sum(), len(words))


def jsonl(records=RECORDS, wrap=lambda text: {"text": text}, end="\n", **options):
    return "".join(json.dumps(wrap(record), **options) + end for record in records).encode()


def parquet_of(values, name="text", **options):
    sink = io.BytesIO()
    parquet.write_table(pa.table({"id": range(len(values)), name: values}), sink, **options)
    return sink.getvalue()


def tar_of(members):
    """A member whose content is None is a folder."""
    sink = io.BytesIO()
    with tarfile.open(fileobj=sink, mode="w") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.size = (tarfile.DIRTYPE, 0) if data is None else (b"0", len(data))
            archive.addfile(entry, io.BytesIO(data or b""))
    return sink.getvalue()


def zip_of(members):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name + "/" * (data is None), data or b"")
    return sink.getvalue()


def streamed_zstd(data, window_log=20):
    """A frame with neither content size nor checksum, as OpenWebText2's are."""
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: window_log})
    return compressor.compress(data) + compressor.flush()


def npy_of(values):
    sink = io.BytesIO()
    np.save(sink, values)
    return sink.getvalue()


def arrow_of(values, name="text", new=pa.ipc.new_stream):
    columns, sink = pa.table({"id": range(len(values)), name: values}), io.BytesIO()
    with new(sink, columns.schema) as writer:
        writer.write_table(columns, 150)
    return sink.getvalue()


def csv_of(rows, **options):
    csv.writer(sink := io.StringIO(), **options).writerows(rows)
    return sink.getvalue().encode()


def write_all(folder, members):
    for name, data in members.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def reader(request, tmp_path, monkeypatch):
    """Saves bytes under a name and reads them: at once, or cut as finely as a huge corpus is."""
    monkeypatch.setenv("RFCUBE_CACHE", str(tmp_path / "cache"))
    if request.param == "in pieces":
        monkeypatch.setattr(count, "PIECE_BYTES", 700)
        monkeypatch.setattr(reading, "BATCH_BYTES", 104)

    def read(name, data, **settings):
        (tmp_path / name).write_bytes(data)
        return read_corpus(tmp_path / name, workers=3, **settings)

    return read
