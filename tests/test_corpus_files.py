"""Every way of saving one corpus gives its counts, or an error that names the cause."""

import bz2
import csv
import gzip
import json
import lzma
import os
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from corpora import (
    RECORDS,
    TEXT,
    arrow_of,
    assert_counts,
    csv_of,
    jsonl,
    parquet_of,
    plain_count,
    reader,
    streamed_zstd,
    tar_of,
    zip_of,
)
from scipy import sparse

from rfcube import RfcubeError, read_corpus

EXPECTED = plain_count(RECORDS)
BOM = "\ufeff".encode()
MEMBERS = {
    "./data": None,
    "./data/1.zst": streamed_zstd(jsonl(RECORDS[:100])),
    "./data/2005-06.jsonl.zst": streamed_zstd(jsonl(RECORDS[100:200])),
    "./data/b.JSONL": jsonl(RECORDS[200:300]),
    "./data/c.ndjson.gz": gzip.compress(jsonl(RECORDS[300:])),
    "./data/empty.txt": b"",
    "./data/.DS_Store": b"\0\0\0\1Bud1\xff",
    "__MACOSX/data/c.txt": b"\0\5\x16\7\xff",
    "README.md": b"About this corpus",
}
METADATA = [None, 1, "x", [1, {"text": 2}], float("nan"), 10**400, {"a": {}}]
ARRAY = json.dumps([{"text": text} for text in RECORDS], indent=1).encode()
ROWS = [("id", "text"), *enumerate(RECORDS)]
SAME = {
    "plain.txt": TEXT,
    "no-suffix": TEXT,
    "bom.txt": BOM + TEXT,
    "crlf.txt": TEXT.replace(b"\n", b"\r\n"),
    "cr.txt": TEXT.replace(b"\n", b"\r"),
    "no-final-newline.txt": TEXT[:-1],
    "my [best] (text) é*.txt": TEXT,
    "UPPER.JSONL.GZ": gzip.compress(jsonl()),
    "a.txt.bz2": bz2.compress(TEXT),
    "a.txt.xz": lzma.compress(TEXT),
    "frames.txt.zst": streamed_zstd(TEXT[:999]) + streamed_zstd(TEXT[999:]),
    # Byte 5 of a frame states its window: 2 GiB here, without the memory to compress with one.
    "window.txt.zst": streamed_zstd(TEXT)[:5] + bytes([21 << 3]) + streamed_zstd(TEXT)[6:],
    "blank-lines.jsonl": BOM + b"\n" + jsonl(end="\r\n \r\n", ensure_ascii=False),
    "lists.jsonl": jsonl(wrap=lambda text: {"text": text.split(" ", 1)}),
    "bare.jsonl": jsonl(wrap=str),
    "bare.zst": streamed_zstd(jsonl(wrap=str)),
    "digits.jsonl": jsonl().replace(b"{", b'{"id": ' + b"9" * 5000 + b", ", 1),
    "meta.json": jsonl(wrap=lambda text: {"meta": METADATA[len(text) % 7], "text": text}),
    "groups.parquet": parquet_of(RECORDS, row_group_size=50),
    "lists.parquet.gz": gzip.compress(parquet_of([text.split(" ", 1) for text in RECORDS])),
    "lines.txt": jsonl(),
    "array.json": ARRAY,
    "array.txt": ARRAY,
    "one-line.json.gz": gzip.compress(BOM + json.dumps(RECORDS).encode()),
    "alike-within.json": json.dumps(
        [{"text": t, "in": [1, {"text": 2}]} for t in RECORDS]
    ).encode(),
    "objects.json": jsonl(indent=2),
    "conversations.jsonl": jsonl(wrap=lambda text: [{"text": text}]),
    "stream.arrow": arrow_of(RECORDS),
    "stream.arrow.zst": streamed_zstd(arrow_of(RECORDS)),
    "file.feather": arrow_of(pa.array(RECORDS).dictionary_encode(), new=pa.ipc.new_file),
    "arrow.txt": arrow_of(pa.array(RECORDS, pa.string_view())),
    "parquet.txt": parquet_of(RECORDS),
    "gzip.txt": gzip.compress(TEXT),
    "excel.csv": BOM + b"sep=;\r\n" + csv_of(ROWS, delimiter=";") + b";\r\n\r\n",
    "titled.csv": b"Export,\n\n" + csv_of([("ID", " Text "), *ROWS[1:]], quoting=csv.QUOTE_ALL),
    "joined.csv.gz": gzip.compress(csv_of(ROWS[:99]) + csv_of(ROWS[:1] + ROWS[99:])),
    "one-column.csv": csv_of([[text.replace(" ", "\n")] for _, text in ROWS]),
    "quoted.tsv": csv_of(ROWS, delimiter="\t"),
    "tar.bz2": bz2.compress(tar_of(MEMBERS)),
    "a.tar": tar_of(MEMBERS),
    "a.tgz": gzip.compress(tar_of(MEMBERS)),
    "a.tar.zst": streamed_zstd(tar_of(MEMBERS)),
    "a.ZIP": zip_of(MEMBERS),
    "nested.tar": tar_of({"inner.zip": zip_of({"deep.tar.xz": lzma.compress(tar_of(MEMBERS))})}),
}


read = pytest.fixture(reader, params=["whole", "in pieces"], name="read")


@pytest.mark.parametrize("name", SAME)
def test_the_same_corpus(read, name):
    corpus = read(name, SAME[name])
    assert_counts(corpus, EXPECTED)
    assert corpus.digest == read("reference.txt", TEXT).digest
    assert corpus.passed_over == ["README.md"] * bool(re.search("tar|tgz|ZIP", name))


@pytest.mark.parametrize("encoding", ["utf-16", "UTF-16-LE", "utf_32", "gb18030"])
def test_a_stated_encoding(read, encoding):
    data = TEXT.decode().replace("\n", "\r\n").encode(encoding)
    assert_counts(read("a.txt", data, encoding=encoding), EXPECTED)


@pytest.mark.parametrize("separator", ["<|endoftext|>", "", "* * *"])
def test_a_line_that_separates_records(read, separator):
    texts = [text.replace(" ", "\n") for text in RECORDS[1:] if text] + [f"a {separator}"]
    data = f"{separator}\n" + "".join(f"{text}\n{separator} \n" for text in texts) + "\n"
    for name, form in {"a.txt": data, "b.txt": f"\r\n{separator}\r\n".join(texts)}.items():
        corpus = read(name, form.encode(), separator=separator, tokenizer="characters")
        assert_counts(corpus, plain_count(texts, list))
        assert corpus.notes == []
    assert "never occurs" in read("c.txt", b"a\nb\n", separator=separator).summary()["notes"][0]


def test_text_that_only_starts_like_something_else(read):
    for first in ('{"a": 1}', '"Quoted"', "[1]", "PAR1", "BZh", "GIF89a is a format", "%PDF"):
        texts = [first, "and then prose", '"and more"']
        assert_counts(read("a.txt", "\n".join(texts).encode()), plain_count(texts))


def test_a_tsv_with_no_quoting(read):
    texts = ['"Hello," he said', '"open', 'a 5" nail', 'closed"', '"whole"']
    data = "text\tid\n" + "".join(f"{text}\t1\n" for text in texts)
    assert_counts(read("a.tsv", data.encode()), plain_count(texts))


def test_a_named_field_nulls_and_lone_surrogates(read):
    records = ["a \ud83d b", None, "\ud83d\ude00", None]
    corpus = read("a.jsonl", jsonl(records, lambda text: {"body": text}), field="body")
    assert_counts(corpus, plain_count(["a \ufffd b", "\U0001f600"]))
    assert corpus.null_records == 2
    corpus = read("a.parquet", parquet_of([None] * 3000 + ["a b", ""], "body"), field="body")
    assert_counts(corpus, plain_count(["a b", ""]))
    assert corpus.null_records == 3000


LINES = jsonl().splitlines(keepends=True)
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
XML = b'<?xml version="1.0" encoding="UTF-8"?>\n<Error><Code>AccessDenied</Code></Error>'
ONE_MEMBER = tar_of({"a.txt": TEXT[:1024]})[:1536]
WRONG = {
    "cut.jsonl.zst": (streamed_zstd(jsonl())[:-9], "is cut off"),
    "cut.txt.gz": (gzip.compress(TEXT)[:-3], "is cut off"),
    "cut.txt.xz": (lzma.compress(TEXT)[:-30], "is cut off"),
    "nothing.txt.gz": (b"", "is cut off"),
    "cut.parquet": (parquet_of(RECORDS)[:-50], "is cut off"),
    "cut.zip": (zip_of(MEMBERS)[:-50], "is cut off"),
    "renamed-member.zip": (zip_of({"a.txt": TEXT}).replace(b"a.txt", b"b.txt", 1), "damaged"),
    "cut-in-a-member.tar": (ONE_MEMBER[:1000], "is cut off"),
    "cut-after-a-member.tar": (ONE_MEMBER, "is cut off"),
    "cut-after-a-member.tar.gz": (gzip.compress(ONE_MEMBER), "is cut off"),
    "joined.tar": (tar_of(MEMBERS) * 2, "data follows the end"),
    "inner.tar": (tar_of({"x/1.zst": streamed_zstd(jsonl())[:-9]}), "/x/1.zst is cut off"),
    "lfs.txt": (LFS, "git lfs pull"),
    "lfs.parquet": (LFS, "git lfs pull"),
    "lfs.npz": (LFS, "git lfs pull"),
    "denied.txt": (XML, "XML error page"),
    "denied.jsonl.zst.tar": (XML, "XML error page"),
    "login.txt": (b"<!DOCTYPE html>\n<html><title>Sign in</title>", "a web page"),
    "latin.txt": (TEXT + "café\n".encode("latin-1"), "line 403: this is not utf-8.*`encoding`"),
    "utf16.txt": (TEXT.decode().encode("utf-16"), "`encoding`.*'utf-16'"),
    "utf16-no-bom.txt": ("plain words\n".encode("utf-16-le"), "`encoding`"),
    "field.jsonl": (
        jsonl() + b'{"body": "", "id": 1}',
        r"line 403: .*only \['body', 'id'\].*`field`",
    ),
    "field.parquet": (parquet_of(RECORDS, "body"), r"only \['id', 'body'\]"),
    "number.jsonl": (b'{"text": 5}', "line 1: 'text' holds 5.*not text"),
    "number.parquet": (parquet_of([1, 2]), "not text"),
    "broken.jsonl": (b"".join([*LINES[:300], b'{"text": "a\n', *LINES]), "line 301: broken JSON"),
    "broken.gz": (gzip.compress(LINES[0] + b"oops\n"), "line 2: broken JSON"),
    "numbers.json": (b"[1, 2]", "a JSON object, list or string"),
    "cut.json": (ARRAY[:-1], "cut off"),
    "cut-at-a-comma.json": (ARRAY[: ARRAY.rindex(b"},") + 2], "cut off"),
    "cut-in-a-text.json": (ARRAY[:-12], "cut off"),
    "no-comma.json": (b'[\n{"text": "a"}\n{"text": "b"}]', "line 3: .*broken JSON"),
    "two-arrays.json": (ARRAY + ARRAY, "more follows"),
    "field.json": (ARRAY[:-1] + b',\n{"body": ""}]', r"line 1,209: .*only \['body'\]"),
    "fractions.jsonl": (b'{"text": [1, 2.5]}', "not text or token ids"),
    "nested.jsonl": (b'{"text": {"en": "a"}}', "set `field` to one of 'text.en'"),
    "field.txt": (jsonl(wrap=lambda text: {"body": text}), "JSON Lines.*no field 'text'"),
    "field.csv": (b"id,body\n1,text\n2,b\n", r"line 1: .*only \['id', 'body'\]"),
    "twice.csv": (b"text,text\na,b\n", "two columns"),
    "unquoted.csv": (b"id,text\n" + b"1,a\n" * 99 + b"2,b, c\n", "line 101: .*this row has 3"),
    "stray-quote.csv": (b'text\na\n"b\nc\n"d"\n', "line 3: a quoted cell"),
    "cut.csv": (b'id,text\n1,"a"\n2,"b c', "line 3: .*cut off"),
    "cut.tsv": (b'id\ttext\n1\t"a"\n2\t"b c', "line 3: .*cut off"),
    "padded.csv": (b'id, text\n1, "a b"\n', "line 2: a space before a quote"),
    "cut.arrow": (arrow_of(RECORDS)[:-99], "is cut off"),
    "cut-after-a-batch.arrow": (arrow_of(RECORDS)[:-8], "is cut off"),
    "joined.arrow": (arrow_of(RECORDS) * 2, "data follows"),
    "plain.txt.gz": (TEXT, "not what its name says"),
    "empty.txt": (b"", "the corpus is empty"),
    "blank.txt": (BOM + b"\n \n", "the corpus is empty"),
    "nulls.jsonl": (b'{"text": null}', "the corpus is empty"),
    "empty.tar": (tar_of({"folder": None}), "the corpus is empty"),
    "chinese.txt": ("今天天气很好，我们去公园散步。\n\n".encode() * 9, "'characters'.*bpe"),
    "ids.bin": (b"\1\0\2\0", "set `dtype`"),
}


@pytest.mark.parametrize("name", WRONG)
def test_an_error_names_the_file_and_the_cause(read, name, tmp_path):
    data, message = WRONG[name]
    for _ in range(2):  # nothing bad is cached
        with pytest.raises(RfcubeError, match=f"{re.escape(name)}.*{message}"):
            read(name, data)
    assert not list(tmp_path.rglob("*.counts"))


def test_segmented_chinese_is_ordinary_text(read):
    records = ["今天 天气 很 好 ， 我们 去 公园 散步 。"] * 3
    assert_counts(read("a.txt", "\n".join(records).encode()), plain_count(records))


def test_folders_and_globs(tmp_path):
    folder = tmp_path / "my [data]"
    for name, data in MEMBERS.items():
        if data is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
    (folder / "data" / "loop").symlink_to(folder / "data")
    assert_counts(read_corpus(folder), EXPECTED)
    assert read_corpus(folder).passed_over == ["README.md"]
    assert_counts(read_corpus([f"{folder}/*/*.zst", f"{folder}/data/[bc].*"]), EXPECTED)
    for files, message in [
        (f"{folder}/*.jsonl", "matches no file"),
        (folder / "absent.txt", "no such file"),
        ([folder, folder / "data" / "b.JSONL"], "named twice"),
        ([], "no files"),
    ]:
        with pytest.raises(RfcubeError, match=message):
            read_corpus(files)


def test_one_line_of_a_hundred_megabytes(tmp_path):
    (tmp_path / "line.txt").write_bytes(b"anarchism originated" * 5_000_000)
    corpus = read_corpus(tmp_path / "line.txt")
    assert (corpus.tokens, corpus.frequencies[0]) == (5_000_002, 4_999_999)


def test_the_command_in_an_ascii_locale(tmp_path):
    (path := tmp_path / "é.tar").write_bytes(SAME["a.tar"])
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "rfcube", "corpus", path]
    figures = json.loads(subprocess.check_output([*command, "--json"], env=os.environ | plain))
    matrix = EXPECTED[1]
    found = [figures[key] for key in ("tokens", "types", "distinct_pairs")]
    assert found == [matrix.sum(), len(matrix), np.count_nonzero(matrix)]
    printed = subprocess.check_output(command, env=os.environ | plain)
    assert b"Not read:       README.md" in printed
    assert re.search(rb"Read: .*tar\nMembers: +./data/1.zst, ./data/2005", printed)


def test_a_ready_matrix_is_ranked(tmp_path):
    matrix = np.array([[0, 1, 0, 0], [2, 3, 0, 4], [0, 0, 0, 0], [1, 0, 0, 1]])
    sparse.save_npz(tmp_path / "sparse.npz", sparse.coo_array(matrix))
    np.savez(tmp_path / "dense.npz", counts=matrix * 1.0)
    for name in ("sparse.npz", "dense.npz"):
        expected = np.array([[3, 4, 2], [0, 1, 1], [1, 0, 0]])
        assert_counts(read_corpus(tmp_path / name), ([1, 3, 0], expected))
    for wrong, message in [(matrix[:2], "square"), (matrix / 7, "whole"), (-matrix, "negative")]:
        np.savez(tmp_path / "wrong.npz", wrong)
        with pytest.raises(RfcubeError, match=message):
            read_corpus(tmp_path / "wrong.npz")
