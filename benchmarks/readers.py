"""Each reader, from Python and as a command, against its library's bare read and a NumPy count."""

import json
import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from plain_counts import SEPARATOR, plain_count
from pyarrow import csv, parquet
from timing import data_file, options, race

import rfcube

CHAT, EOS = {"field": "messages.content"}, 0


def write_arrow(path, columns, new=pa.ipc.new_stream):
    with new(path, columns.schema) as writer:
        writer.write_table(columns, 1000)


def write_lines(path, lines):
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())


def text_forms(folder, texts):
    """The settings for each file that it writes."""
    columns = pa.table({"id": range(len(texts)), "text": texts})
    chats = [{"messages": [{"role": "user", "content": text}]} for text in texts]
    write_lines(folder / "plain.txt", texts)
    write_lines(folder / "separated.txt", (f"{text}\n{SEPARATOR}" for text in texts))
    write_lines(folder / "text.jsonl", map(json.dumps, columns.to_pylist()))
    write_lines(folder / "chat.jsonl", map(json.dumps, chats))
    write_lines(folder / "array.json", [json.dumps(columns.to_pylist())])
    with pa.output_stream(folder / "text.jsonl.zst") as packed:
        packed.write((folder / "text.jsonl").read_bytes())
    write_arrow(folder / "stream.arrow", columns)
    write_arrow(folder / "file.arrow", columns, pa.ipc.new_file)
    parquet.write_table(columns, folder / "text.parquet")
    parquet.write_table(pa.Table.from_pylist(chats), folder / "chat.parquet")
    csv.write_csv(columns, folder / "text.csv")
    csv.write_csv(columns, folder / "text.tsv", csv.WriteOptions(delimiter="\t"))
    forms = {path.name: CHAT if path.stem == "chat" else {} for path in sorted(folder.iterdir())}
    return forms | {"separated.txt": {"separator": SEPARATOR}}


def id_forms(folder, texts):
    """The same for ids, in a vocabulary of GPT-2's size."""
    known = {}
    rows = [[known.setdefault(w, len(known)) % 50_256 + 1 for w in t.split()] for t in texts]
    ids = np.array([token for row in rows for token in (*row, EOS)], "<u2")
    lengths = np.array([len(row) + 1 for row in rows], "<i4")
    index = struct.pack("<9sQBQQ", b"MMIDIDX", 1, 8, len(rows), len(rows) + 1) + lengths.tobytes()
    index += np.r_[2 * (lengths.cumsum() - lengths), 0 : len(rows) + 1].astype("<i8").tobytes()
    (folder / "megatron.idx").write_bytes(index)
    headers = {
        "llm-c.bin": np.r_[20240520, 1, len(ids), [0] * 253].astype("<i4").tobytes(),
        "lit-gpt.bin": struct.pack("<7sQBQ", b"LITPKDS", 1, 8, len(ids)),
        "megatron.bin": b"",
        "dolma.npy": b"",
    }
    for name, header in headers.items():
        (folder / name).write_bytes(header + ids.tobytes())
    write_arrow(folder / "ids.arrow", pa.table({"input_ids": rows}))
    write_lines(folder / "ids.jsonl", (json.dumps({"input_ids": row}) for row in rows))
    raw, column = {"dtype": "uint16", "eos_id": EOS}, {"field": "input_ids", "eos_id": EOS}
    return dict.fromkeys(headers, raw) | dict.fromkeys(["ids.arrow", "ids.jsonl"], column)


def in_python(path, settings):
    def ours():
        with tempfile.TemporaryDirectory(dir=path.parent) as os.environ["RFCUBE_CACHE"]:
            corpus = rfcube.read_corpus(path, progress=False, **settings)
        return [corpus.tokens, corpus.types, corpus.pairs.nnz]

    return {"ours": ours, "plain": lambda: plain_count(path)}


def as_commands(path, settings):
    def printed(*arguments):
        return json.loads(subprocess.check_output([sys.executable, *arguments, path]))

    def ours():
        flags = (f"--{key.replace('_', '-')}={value}" for key, value in settings.items())
        with tempfile.TemporaryDirectory(dir=path.parent) as os.environ["RFCUBE_CACHE"]:
            figures = printed("-m", "rfcube", "corpus", "--json", *flags)
        return [figures[key] for key in ("tokens", "types", "distinct_pairs")]

    return {"ours": ours, "plain": lambda: printed(Path(__file__).with_name("plain_counts.py"))}


def compare(way, path, settings, rounds):
    seconds, found = race(way(path, settings), rounds)
    assert found["ours"] == found["plain"]
    ratio = seconds["plain"] / seconds["ours"]
    print(f"  {path.name:15}{way.__name__:12}{seconds['ours']:7.3f} s {ratio:5.2f} × as fast")


def web_texts(count):
    """Documents of the web sample. Beyond its 1,000 they come again, with their words shuffled."""
    with pa.input_stream(data_file("openwebtext-1000.jsonl.zst")) as file:
        documents = [json.loads(line)["text"].split() for line in file.read().splitlines()]
    rng, texts = np.random.default_rng(0), []
    for number in range(count):
        texts.append(" ".join(words := documents[number % len(documents)]))
        rng.shuffle(words)
    return texts


if __name__ == "__main__":
    quick = options(__doc__).quick
    for count in [20] if quick else [100, 1000, 10_000]:
        with tempfile.TemporaryDirectory() as scratch:
            folder, texts = Path(scratch), web_texts(count)
            forms = text_forms(folder, texts) | id_forms(folder, texts)
            print(f"{count:,} documents, {(folder / 'plain.txt').stat().st_size / 1e6:.1f} MB")
            for name, settings in forms.items():
                for way in (
                    [in_python] if quick and name != "plain.txt" else [in_python, as_commands]
                ):
                    compare(way, folder / name, settings, 1 if quick else 3)
