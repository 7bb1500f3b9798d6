"""Every way of saving one corpus gives its counts, or an error that names the cause."""

import bz2
import gzip
import json
import lzma
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from corpora import (
    RECORDS,
    TEXT,
    assert_counts,
    jsonl,
    npy_of,
    parquet_of,
    plain_count,
    streamed_zstd,
    tar_of,
    zip_of,
)
from scipy import sparse

from rfcube import RfcubeError, read_corpus
from rfcube.data.counting import count
from rfcube.data.files import formats

EXPECTED = plain_count(RECORDS)
BOM = "\ufeff".encode()
MEMBERS = {
    "./data": None,
    "./data/1.zst": streamed_zstd(jsonl(RECORDS[:100])),
    "./data/2005-06.jsonl.zst": streamed_zstd(jsonl(RECORDS[100:200])),
    "./data/b.parquet": parquet_of(RECORDS[200:300]),
    "./data/c.txt": "\n".join(RECORDS[300:]).encode(),
    "./data/empty.txt": b"",
    "./data/.DS_Store": b"\0\0\0\1Bud1\xff",
    "__MACOSX/data/c.txt": b"\0\5\x16\7\xff",
    "README.md": b"About this corpus",
}
METADATA = [None, 1, "x", [1, {"text": 2}], float("nan"), 10**400, {"a": {}}]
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
    "meta.json": jsonl(wrap=lambda text: {"meta": METADATA[len(text) % 7], "text": text}),
    "groups.parquet": parquet_of(RECORDS, row_group_size=50),
    "lists.parquet.gz": gzip.compress(parquet_of([text.split(" ", 1) for text in RECORDS])),
    "a.tar": tar_of(MEMBERS),
    "a.tgz": gzip.compress(tar_of(MEMBERS)),
    "a.tar.zst": streamed_zstd(tar_of(MEMBERS)),
    "a.ZIP": zip_of(MEMBERS),
    "nested.tar": tar_of({"inner.zip": zip_of({"deep.tar.xz": lzma.compress(tar_of(MEMBERS))})}),
}


@pytest.fixture(params=["whole", "in pieces"])
def read(request, tmp_path, monkeypatch):
    """Saves bytes under a name and reads them: at once, or cut as finely as a huge corpus is."""
    monkeypatch.setenv("RFCUBE_CACHE", str(tmp_path / "cache"))
    if request.param == "in pieces":
        monkeypatch.setattr(count, "PIECE_BYTES", 700)
        monkeypatch.setattr(formats, "_BATCH_BYTES", 104)

    def read(name, data, **settings):
        (tmp_path / name).write_bytes(data)
        return read_corpus(tmp_path / name, workers=3, **settings)

    return read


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
    "utf16.txt": (TEXT.decode().encode("utf-16"), r"line \d+: .*`encoding`"),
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
    "array.json": (json.dumps([{"text": "a"}]).encode(), "one JSON object or string"),
    "table.csv": (b"id,text\n1,a b\n", "saved as JSON Lines"),
    "empty.txt": (b"", "the corpus is empty"),
    "blank.txt": (BOM + b"\n \n", "the corpus is empty"),
    "nulls.jsonl": (b'{"text": null}', "the corpus is empty"),
    "empty.tar": (tar_of({"folder": None}), "the corpus is empty"),
    "chinese.txt": ("今天天气很好，我们去公园散步。\n\n".encode() * 9, "'characters'.*bpe"),
    "ids.bin": (b"\1\0\2\0", "set `eos_id`"),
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
        ([folder, folder / "data" / "c.txt"], "named twice"),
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
    assert b"Not read:       README.md" in subprocess.check_output(command, env=os.environ | plain)


DOCUMENTS = [list(map(ord, record[:30].encode("ascii", "ignore").decode())) for record in RECORDS]
STREAM = np.array([token for document in DOCUMENTS for token in (*document, 50256)])


@pytest.mark.parametrize(
    ("name", "data", "dtype"),
    [
        ("nanogpt.bin", STREAM.astype("<u2").tobytes(), "uint16"),
        ("ends-first.bin", np.roll(STREAM, 1).astype("<u4").tobytes(), "UINT32"),
        ("no-last-end.npy", npy_of(STREAM[:-1].astype(">i8")), None),
        ("rows.npy.gz", gzip.compress(npy_of(STREAM.reshape(1, -1))), None),
        ("llm-c.bin", np.r_[0xD888, 0x134, [0] * 510, STREAM].astype("<u2").tobytes(), "uint16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_token_ids(read, name, data, dtype):
    assert_counts(read(name, data, dtype=dtype, eos_id=50256), plain_count(DOCUMENTS, list, 50256))


def test_shards_of_token_ids_join_in_the_order_of_their_numbers(tmp_path):
    for number, shard in enumerate(np.array_split(STREAM + 2**31, 12)):
        np.save(tmp_path / f"shard_{number}.npy", shard)
    expected = plain_count(DOCUMENTS, lambda ids: [i + 2**31 for i in ids], 50256 + 2**31)
    assert_counts(read_corpus(tmp_path, eos_id=50256 + 2**31), expected)
    (tmp_path / "text.txt").write_bytes(TEXT)
    with pytest.raises(RfcubeError, match="in one corpus with text"):
        read_corpus(tmp_path, eos_id=0)


@pytest.mark.parametrize(
    ("name", "data", "dtype", "message"),
    [
        ("a.bin", b"\1\0\2\0", None, "set `dtype`"),
        ("a.bin", b"\1\0\2", "uint16", "is cut off"),
        ("a.bin", b"\1\0\2\xff", "int16", "is `dtype` right"),
        ("a.npy", npy_of([1, 2, 3])[:-8], None, "is cut off"),
        ("a.npy", npy_of([1.0]), None, "integer token ids"),
    ],
)
def test_wrong_token_ids(read, name, data, dtype, message):
    with pytest.raises(RfcubeError, match=message):
        read(name, data, dtype=dtype, eos_id=0)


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
