"""Token ids: in shards, with an index, and in columns."""

import gzip
import io
import struct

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
    npy_of,
    parquet_of,
    plain_count,
    reader,
    write_all,
)
from pyarrow import feather, parquet

from rfcube import RfcubeError, read_corpus
from rfcube.data.files import shards

read = pytest.fixture(reader, params=["whole", "in pieces"], name="read")
DOCUMENTS = [list(map(ord, record[:30].encode("ascii", "ignore").decode())) for record in RECORDS]
STREAM = np.array([token for document in DOCUMENTS for token in (*document, 50256)])
SHORT, LONG = STREAM.astype("<u2").tobytes(), STREAM.astype("<u4").tobytes()
FILLED = [document for document in DOCUMENTS if document]


def llm_c(magic, version):
    return np.r_[magic, version, len(STREAM), [0] * 253].astype("<i4").tobytes()


def lit_gpt(ids):
    return b"LITPKDS" + struct.pack("<QBQ", 1, 8, len(ids)) + np.array(ids, "<u2").tobytes()


def megatron(documents, fairseq=False):
    """The ids and the index, with each document cut into sequences of seven ids."""
    step = 10**6 if fairseq else 7
    cut = [[ids[at : at + step] for at in range(0, len(ids), step)] for ids in documents]
    lengths = np.array([len(sequence) for sequences in cut for sequence in sequences], "<i4")
    bounds = np.cumsum([0, *map(len, cut)], dtype="<i8").tobytes() * (not fairseq)
    index = b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, 4, len(lengths))
    index += struct.pack("<Q", len(cut) + 1) * (not fairseq) + lengths.tobytes()
    index += (4 * (lengths.cumsum() - lengths)).astype("<i8").tobytes() + bounds
    return np.concatenate(documents).astype("<i4").tobytes(), index


@pytest.mark.parametrize(
    ("name", "data", "dtype"),
    [
        ("nanogpt.bin", STREAM.astype("<u2").tobytes(), "uint16"),
        ("ends-first.bin", np.roll(STREAM, 1).astype("<u4").tobytes(), "UINT32"),
        ("no-last-end.npy", npy_of(STREAM[:-1].astype(">i8")), None),
        ("rows.npy.gz", gzip.compress(npy_of(STREAM.reshape(1, -1))), None),
        ("gpt2.bin", llm_c(20240520, 1) + SHORT, None),
        ("llama3.bin", llm_c(20240801, 7) + LONG, None),
        ("llama3.txt", llm_c(20240801, 7) + LONG, "int32"),
        ("full.bin", lit_gpt(STREAM), None),
        ("padded.bin", lit_gpt([*STREAM, *[50256] * 500]), None),
        ("padded-ends-first.bin", lit_gpt([*np.roll(STREAM, 1), *[50256] * 9]), "uint16"),
        ("padded-with-starts.bin", lit_gpt([*STREAM, *[1] * 500]), None),
        ("olmo.npy", LONG, "uint32"),
        (
            "uncounted.bin",
            np.r_[0xD888, 0x134, [0] * 510, STREAM].astype("<u2").tobytes(),
            "uint16",
        ),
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
        read_corpus([tmp_path / "*.npy", tmp_path / "*.txt"], eos_id=0)


@pytest.mark.parametrize(
    ("name", "data", "dtype", "message"),
    [
        ("a.bin", b"\1\0\2\0", None, "set `dtype`"),
        ("a.bin", b"\1\0\2", "uint16", "is cut off"),
        ("a.bin", b"\1\0\2\xff", "int16", "is `dtype` right"),
        ("a.npy", npy_of([1, 2, 3])[:-8], None, "is cut off"),
        ("a.npy", npy_of([1.0]), None, "integer token ids"),
        ("a.npy", LONG, None, "OLMo.*set `dtype`"),
        ("a.npy", LONG, "uint16", "set `dtype` to 'uint32'"),
        ("a.bin", llm_c(20240520, 1) + SHORT, "uint32", "header says uint16"),
        ("a.bin", llm_c(20240520, 1) + SHORT[:80], None, f"says {len(STREAM):,} ids.* has 40"),
        ("a.bin", llm_c(20240520, 1) + LONG, None, "header says"),
        ("a.bin", llm_c(20240520, 1)[:99], None, "within its header"),
        ("a.bin", llm_c(20240522, 1) + SHORT, "uint16", "test of llm.c"),
        ("a.bin", lit_gpt(STREAM)[:-2], None, "header says"),
        ("a.bin", lit_gpt(STREAM), ">u2", "header says"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_token_ids(read, name, data, dtype, message):
    with pytest.raises(RfcubeError, match=message):
        read(name, data, dtype=dtype, eos_id=0)


ENDS = {"none": lambda ids: ids, "last": lambda ids: [*ids, 0], "first": lambda ids: [0, *ids]}


@pytest.mark.parametrize("fairseq", [False, True])
@pytest.mark.parametrize("ends", ENDS)
def test_megatron_documents_are_records(read, tmp_path, monkeypatch, ends, fairseq):
    monkeypatch.setattr(shards, "_INDEX_ROWS", 50)
    ids, index = megatron(list(map(ENDS[ends], FILLED)), fairseq)
    (tmp_path / "x.idx").write_bytes(index)
    assert_counts(corpus := read("x.bin", ids, eos_id=0), plain_count(FILLED, list, 0))
    assert bool(corpus.notes) == (ends == "none")


def test_a_megatron_index_is_found_and_checked(tmp_path):
    ids, index = megatron(FILLED)
    write_all(tmp_path, {"x.bin": ids, "x.idx": index})
    for files in (tmp_path, tmp_path / "x", tmp_path / "x.idx", sorted(tmp_path.iterdir())):
        assert_counts(corpus := read_corpus(files), plain_count(FILLED, list, -1))
    assert corpus.files == [str(tmp_path / "x.bin"), str(tmp_path / "x.idx")]
    assert corpus.token_ids().min() == -1
    for changed, message in [
        ({"x.bin": ids[:-4]}, "more than its"),
        ({"x.bin": ids + ids}, "but it has more"),
        ({"x.idx": index[:-8]}, "its own header contradicts"),
        ({"x.idx": index[:5]}, "within its header"),
        ({"x.idx": index[:34] + b"\1" + index[35:]}, "do not follow"),
        ({"x.idx": index[:17] + b"\6" + index[18:]}, "no integer type"),
    ]:
        with pytest.raises(RfcubeError, match=message):
            read_corpus(write_all(tmp_path, {"x.bin": ids, "x.idx": index} | changed))


@pytest.mark.parametrize("ends", ENDS)
def test_a_column_of_ids(read, ends):
    rows = list(map(ENDS[ends], DOCUMENTS[:60]))
    for name, data in {
        "a.parquet": parquet_of([None, *rows], "input_ids"),
        "a.arrow": arrow_of(pa.array([*rows, None], pa.large_list(pa.int32())), "input_ids"),
        "a.jsonl": jsonl([*rows, None], lambda ids: {"input_ids": ids}),
        "a.csv": csv_of([("id", "input_ids"), *enumerate(rows), ("", "")]),
    }.items():
        corpus = read(name, data, field="input_ids", eos_id=0)
        assert_counts(corpus, plain_count(DOCUMENTS[:60], list, 0))
        assert corpus.null_records == 1
    with pytest.raises(RfcubeError, match="is `field` right"):
        read("b.parquet", parquet_of([[-100, 5]], "labels"), field="labels")


@pytest.mark.parametrize("form", ["parquet", "arrow", "jsonl", "csv"])
def test_masked_padding_is_left_out(read, form):
    def padded(ids, pad, left):
        return [pad] * (30 - len(ids)) + ids if left else ids + [pad] * (30 - len(ids))

    def counted(masks):
        columns = pa.table({"attention_mask": masks, "input_ids": rows})
        write = parquet.write_table if form == "parquet" else feather.write_feather
        write(columns, sink := io.BytesIO())
        data = {
            "jsonl": jsonl(columns.to_pylist(), dict),
            "csv": csv_of([columns.column_names, *zip(masks, rows, strict=True)]),
        }
        return read(f"a.{form}", data.get(form, sink.getvalue()), field="input_ids", eos_id=0)

    documents = DOCUMENTS[:40]
    rows = [padded(ids, 32, at % 2) for at, ids in enumerate(documents)]  # 32 is a real id too
    masks = [padded([1] * len(ids), 0, at % 2) for at, ids in enumerate(documents)]
    assert_counts(corpus := counted(masks), plain_count(documents, list, 0))
    assert f"{sum(mask.count(0) for mask in masks)} ids that pad" in corpus.notes[-1]
    with pytest.raises(RfcubeError, match="a 0 or a 1 for each"):
        counted([mask[1:] for mask in masks])


@pytest.mark.parametrize(("eos_id", "note"), [(0, "0 never occurs"), (None, "no eos_id")])
def test_ids_with_no_end_are_one_record(read, eos_id, note):
    corpus = read("a.bin", SHORT, dtype="uint16", eos_id=eos_id)
    assert_counts(corpus, plain_count([STREAM.tolist()], list, -1 if eos_id is None else 0))
    assert note in corpus.summary()["notes"][0]
    assert (
        read("a.bin", SHORT, dtype="uint16", eos_id=eos_id, context=2).counts().sum()
        == len(STREAM) + 1
    )
