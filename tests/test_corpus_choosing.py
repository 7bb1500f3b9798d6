"""Only the corpus is counted: not its copies, its neighbours, or what is not text."""

import gzip
import io
import json
import pickle
import re

import numpy as np
import pytest
from corpora import (
    RECORDS,
    TEXT,
    arrow_of,
    assert_counts,
    jsonl,
    plain_count,
    tar_of,
    write_all,
    zip_of,
)
from PIL import Image

from rfcube import RfcubeError, read_corpus

EXPECTED = plain_count(RECORDS)
PACKERS = {"": None, ".tar": tar_of, ".tgz": lambda m: gzip.compress(tar_of(m)), ".zip": zip_of}


@pytest.fixture(params=PACKERS)
def pack(request, tmp_path):
    """Saves files as a folder or as an archive."""

    def pack(members):
        path = tmp_path / f"my [data]{request.param}"
        if not request.param:
            return write_all(path, members)
        path.write_bytes(PACKERS[request.param](members))
        return path

    return pack


@pytest.mark.parametrize(
    "odd", ["a.txt~", "a.txt.gz", "a.txt.1", "logo.svg", "make.py", "run.log", "SUMS", "a.jsonl"]
)
def test_mixed_kinds_are_refused_with_a_glob_that_works(pack, odd):
    data = gzip.compress(TEXT) if odd.endswith(".gz") else b"odd one out"
    path = pack({"in/a.txt": TEXT, f"in/{odd}": data, "README": b"about", "_SUCCESS": b""})
    with pytest.raises(RfcubeError, match=re.escape(odd)) as refusal:
        read_corpus(path)
    corpus = read_corpus(re.search(r"'([^']*\*\.txt)'", str(refusal.value))[1])
    assert_counts(corpus, EXPECTED)
    assert (corpus.members or corpus.files)[0].endswith("in/a.txt")


@pytest.mark.parametrize(
    "form", ["{}/part-0.txt", "wiki/wiki.{}.tokens", "{}-00000-of-00001.txt", "dev/set_{}/a.txt"]
)
def test_splits_are_not_counted_as_one(pack, form):
    held_out = {form.format(split): b"held out" for split in ("validation", "Test")}
    path = pack({form.format("train"): TEXT, **held_out, "README.md": b"about"})
    with pytest.raises(RfcubeError, match="several splits") as refusal:
        read_corpus(path)
    globs = {glob.rsplit("*")[-2]: glob for glob in re.findall("'(.*)' for", str(refusal.value))}
    assert_counts(read_corpus(globs["train"]), EXPECTED)
    assert_counts(read_corpus(globs.values()), plain_count([*RECORDS, *["held out"] * 2]))


def test_titles_are_not_taken_for_splits(pack):
    books = dict.fromkeys(["night_train.txt", "test_pilot.txt", "latest.txt"], TEXT)
    assert_counts(read_corpus(pack(books)), plain_count(RECORDS * 3))


def test_a_star_chooses_no_kind_and_a_list_does(tmp_path):
    write_all(tmp_path, {"train.txt": TEXT, "train.jsonl": jsonl(), "train.txt.bak": TEXT})
    with pytest.raises(RfcubeError, match=r"train\*\.jsonl' for train\.jsonl"):
        read_corpus(tmp_path / "train*")
    with pytest.raises(RfcubeError, match="counted twice"):
        read_corpus(sorted(tmp_path.iterdir()))
    both = read_corpus([tmp_path / "train.txt", tmp_path / "train.jsonl"])
    assert_counts(both, plain_count(RECORDS * 2))
    with pytest.raises(RfcubeError, match="no archive"):
        read_corpus(tmp_path / "train.txt" / "*.txt")


def test_a_glob_goes_on_inside_many_archives(tmp_path):
    for number in range(2):
        (tmp_path / f"{number}.tar").write_bytes(tar_of({"a.txt": TEXT, "a.jsonl": jsonl(["x"])}))
    assert_counts(read_corpus(tmp_path / "*.tar/*.txt"), plain_count(RECORDS * 2))
    assert_counts(read_corpus(tmp_path / "*.tar/*.jsonl"), plain_count(["x"] * 2))


def test_shards_with_numbers_for_suffixes_are_one_kind(pack):
    shards = {f"news.en-0000{k}-of-00002": TEXT for k in range(2)}
    assert_counts(read_corpus(pack(shards)), plain_count(RECORDS * 2))


SHARDS = {f"data-0000{k}-of-00002.arrow": arrow_of(RECORDS[k::2]) for k in range(2)}
SAVED = {
    "cache-0123456789abcdef.arrow": arrow_of(RECORDS),
    "state.json": json.dumps({"_data_files": [{"filename": name} for name in SHARDS]}).encode(),
    "dataset_info.json": b"{}",
    **SHARDS,
}


def test_a_saved_data_set(pack):
    members = {f"train/{name}": data for name, data in SAVED.items()}
    corpus = read_corpus(pack({"dataset_dict.json": b'{"splits": ["train"]}', **members}))
    assert_counts(corpus, EXPECTED)
    assert len(corpus.passed_over) == 4


def test_a_saved_data_set_has_the_shards_that_it_lists(tmp_path):
    assert_counts(read_corpus(sorted(write_all(tmp_path, SAVED).iterdir())), EXPECTED)
    write_all(tmp_path, {"data-00000-of-00001.arrow": arrow_of(RECORDS)})
    assert_counts(read_corpus(tmp_path), EXPECTED)
    (tmp_path / "data-00001-of-00002.arrow").unlink()
    with pytest.raises(RfcubeError, match=r"00001-of-00002\.arrow is missing"):
        read_corpus(tmp_path)


def test_dolma(pack):
    ids = np.array([5, 6, 0, 5, 0], "<u4").tobytes()
    path = pack({"part-0.csv.gz": gzip.compress(b"0,3,a,b,1\n3,5,c,b,2\n"), "part-0.npy": ids})
    corpus = read_corpus(path, dtype="uint32", eos_id=0)
    assert_counts(corpus, plain_count([[5, 6], [5]], list, 0))
    assert corpus.passed_over == ["part-0.csv.gz"]


def picture(form):
    Image.new("RGB", (9, 9), "red").save(sink := io.BytesIO(), form)
    return sink.getvalue()


FOREIGN = {
    "paper.pdf": (b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n", "a PDF"),
    **{f"{f}.txt": (picture(f), "an image") for f in ("png", "jpeg", "gif", "tiff", "bmp", "webp")},
    "logo.svg": (b"<svg/>", "an image"),
    "letter": (zip_of({"[Content_Types].xml": b"<a/>"}), "an office document"),
    "meta.dat": (pickle.dumps({"a": "b"}), "a Python pickle"),
    "noise.txt.gz": (gzip.compress(np.random.default_rng(0).bytes(999)), "binary"),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_what_is_not_text_is_refused_in_any_encoding(tmp_path, name):
    data, kind = FOREIGN[name]
    (tmp_path / name).write_bytes(data)
    for encoding in ("utf-8", "latin-1"):
        with pytest.raises(RfcubeError, match=f"{name} is {kind}, not text") as refusal:
            read_corpus(tmp_path / name, encoding=encoding)
        assert "latin" not in str(refusal.value)
