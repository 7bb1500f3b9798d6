"""Nested fields and quoted cells, against plain readings of the same data."""

import csv
import io
import json

import pyarrow as pa
import pytest
from corpora import arrow_of, assert_counts, jsonl, parquet_of, plain_count
from hypothesis import given, settings
from hypothesis import strategies as st

from rfcube import RfcubeError, read_corpus
from rfcube.data.files import delimited, fields, records, text
from rfcube.data.tokens import texts_of

MESSAGE = pa.struct({"role": pa.string(), "content": pa.string()})


@given(st.lists(st.none() | st.lists(st.none() | st.text("ab \n", max_size=3), max_size=3)))
def test_json_and_arrow_agree_on_chats(chats):
    rows = [chat and [{"role": "x", "content": said} for said in chat] for chat in chats]
    said = [[part for part in chat or () if part is not None] for chat in chats]
    expected = [
        "\n\n".join(s) if s or chat == [] else None for s, chat in zip(said, chats, strict=True)
    ]
    assert [fields.json_value({"m": row}, "m.content") for row in rows] == expected
    column = pa.array([None, *rows], pa.list_(MESSAGE))[1:]
    assert fields.arrow_records(column, "content", "m.content", "", False).to_pylist() == expected


def test_a_dotted_field(tmp_path):
    rows = [{"chat": [{"say": "a b"}, {"tool": "x"}, {"say": "c"}]}, {"chat": [{"say": "a"}]}]
    for name, data in {
        "a.jsonl": jsonl(rows, lambda row: {"the.doc": row}),
        "a.arrow": arrow_of(rows, "the.doc"),
        "a.parquet": parquet_of(rows, "the.doc"),
    }.items():
        (path := tmp_path / name).write_bytes(data)
        corpus = read_corpus(path, "characters", field="the.doc.chat.say")
        assert_counts(corpus, plain_count(["a b\n\nc", "a"], list))
        for field, message in [
            ("the.doc.chat.said", "no field 'said'"),
            ("the.doc", "'the.doc.chat'"),
            ("the.doc.chat.say.more", "goes on past"),
        ]:
            with pytest.raises(RfcubeError, match=message):
                read_corpus(path, field=field)


def texts_in(reader, source, batch_bytes):
    chosen = records.Settings.checked("text", "utf-8", None, None, None)
    file = records.OpenFile(io.BytesIO(source.encode()), "file", chosen, records.Log())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "BATCH_BYTES", batch_bytes)
        return [found for batch in reader(file) for found in texts_of(batch.load())]


@settings(max_examples=300)
@given(st.lists(st.text('aé,"\n', max_size=6), max_size=30), st.integers(1, 40), st.booleans())
def test_csv_is_read_or_refused_as_python_does(cells, batch_bytes, quoted):
    cells = ['"' + cell.replace('"', '""') + '"' for cell in cells] if quoted else cells[:3]
    source = "id,text\n" + "".join(f"1,{cell}\n" for cell in cells)
    try:
        rows = [row for row in csv.reader(io.StringIO(source), strict=True) if any(row)]
        expected = [cell for _, cell in rows[1:]]
    except csv.Error, ValueError:
        with pytest.raises(RfcubeError):
            texts_in(lambda file: delimited.delimited_batches(file, ".csv"), source, batch_bytes)
    else:
        found = texts_in(
            lambda file: delimited.delimited_batches(file, ".csv"), source, batch_bytes
        )
        assert found == expected


@given(st.lists(st.text('a😀,"]}{ \\', max_size=9)), st.integers(1, 99), st.sampled_from([None, 1]))
def test_a_json_array_may_be_cut_anywhere(texts, batch_bytes, indent):
    items = [
        {"text": said, "more": [-1e9, {"text": True}]} if len(said) % 2 else said for said in texts
    ]
    source = json.dumps(items, indent=indent)
    assert (
        texts_in(lambda file: text.text_batches(file, ".json", None), source, batch_bytes) == texts
    )
