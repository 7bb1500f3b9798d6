"""A damaged file gives its counts or a clear error, in little memory."""

import bz2
import gzip
import io
import lzma
import tarfile
import tracemalloc
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from corpora import (
    arrow_of,
    assert_counts,
    npy_of,
    plain_count,
    streamed_zstd,
    tar_of,
    write_all,
    zip_of,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from test_corpus_ids import lit_gpt, megatron

from rfcube import RfcubeError, read_corpus
from rfcube.data.files import streams

LINES = ["a b", "b c a"]
TEXT = "\n".join([*LINES, ""]).encode()
HUGE = (2**29).to_bytes(4, "little")
IDS, INDEX = megatron([[1, 2, 3]], fairseq=True)


def patched(data, at, new):
    return data[:at] + new + data[at + len(new) :]


def npz_of(**changes):
    sparse.save_npz(sink := io.BytesIO(), sparse.csr_array([[1, 2], [3, 0]]))
    with zipfile.ZipFile(sink) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return zip_of(members | {f"{name}.npy": data for name, data in changes.items()})


def long_name(size):
    header = tarfile.TarInfo("name")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, size
    return header.tobuf() + tar_of({"a.txt": TEXT})


ZIP = zip_of({"a.txt": TEXT, "b.txt": TEXT})
ENTRY = ZIP.index(b"PK\1\2")
FOUND = {
    "header-length.npy": b"\x93NUMPY\2\0" + HUGE + b"{}",
    "message-length.arrow": patched(arrow_of(LINES), 4, HUGE),
    "message-length.zip": zip_of({"a.arrow": patched(arrow_of(LINES), 4, HUGE)}),
    "name-length.tar": long_name(2**32),
    "document-length.idx": patched(INDEX, 26, HUGE),
    "no-name.zip": patched(ZIP, ENTRY + 46, b"\0"),
    "hidden.zip": patched(ZIP, ENTRY + 46, b"."),
    "comment-length.zip": patched(ZIP, ENTRY + 33, b"\1"),
    "before-the-start.zip.gz": gzip.compress(patched(ZIP, len(ZIP) - 6, HUGE)),
    "digits.zip": zip_of({"9" * 5000: b"\xff"}),
    "column.npz": npz_of(indices=npy_of([0, 2**30, 0])),
    "row-ends.npz": npz_of(indptr=npy_of([0, 2**30, 0])),
    "no-array.npz": npz_of(format=b"csr"),
    "shape.npz": npz_of(format=npy_of(b"csc"), shape=npy_of([2**40, 2])),
}


@pytest.mark.parametrize("name", FOUND)
def test_a_header_that_lies(tmp_path, name):
    write_all(tmp_path, {name: FOUND[name], "document-length.bin": IDS})
    tracemalloc.start()
    try:
        with pytest.raises(RfcubeError, match=name.partition(".")[0]):
            read_corpus(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()


def test_a_long_read_is_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "_MOST_AT_ONCE", 7)
    write_all(tmp_path, {"a.arrow": arrow_of(LINES)})
    assert_counts(read_corpus(tmp_path / "a.arrow"), plain_count(LINES))


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": streamed_zstd}


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_damaged_later_frame_is_not_the_end(tmp_path, suffix):
    frame, path = PACKERS[suffix](TEXT), tmp_path / f"a.txt.{suffix}"
    path.write_bytes(frame + bytes(2**17) + frame + bytes(4))
    assert_counts(read_corpus(path), plain_count(LINES * 2))
    path.write_bytes(frame + patched(frame, 1, b"?") + frame)
    with pytest.raises(RfcubeError, match="damaged"):
        read_corpus(path)


# What is checked throughout, by a sum or by lengths; and where its unchecked content starts.
CHECKED = {
    "a.txt.gz": (gzip.compress(TEXT, mtime=0) * 2, None),
    "a.txt.bz2": (bz2.compress(TEXT) * 2, None),
    "a.txt.xz": (lzma.compress(TEXT) * 2, None),
    "a.tgz": (gzip.compress(tar_of({"a.txt": TEXT, "b.txt": TEXT}), mtime=0), None),
    "a.zip": (ZIP, None),
    "a.npy": (npy_of(np.array([1, 2, 3], "u1")), -3),
    "a.bin": (lit_gpt([1, 2, 3]), -6),
    "x.idx": (INDEX, None),
}


@pytest.mark.parametrize("name", CHECKED)
@settings(max_examples=40)
@given(st.integers(0, 999), st.binary(min_size=1, max_size=4))
def test_damage_never_changes_the_counts(tmp_path_factory, name, at, new):
    data, content = CHECKED[name]
    checked, rest = data[:content], data[content or len(data) :]
    damaged = patched(checked, at % len(checked), new)[: len(checked)] + rest
    folder = write_all(tmp_path_factory.mktemp("damage"), {name: damaged, "x.bin": IDS})
    expected = (
        plain_count([[1, 2, 3]], list, -1) if content or data is INDEX else plain_count(LINES * 2)
    )
    with suppress(RfcubeError):
        assert_counts(read_corpus(folder / name), expected)
