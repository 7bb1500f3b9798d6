"""Counting: the cut to d words, α, tokenisers, workers and the cache."""

import json
import os
import re
import time
from collections import Counter
from importlib.metadata import version

import numpy as np
import pytest
import rustbpe
import tokenizers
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
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

from rfcube import RfcubeError, read_corpus
from rfcube.data import tokenizing
from rfcube.data.corpus import zipf_exponent
from rfcube.data.counting import count, pairs, runs, sorting
from rfcube.data.files import records


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("RFCUBE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(count, "PIECE_BYTES", 700)
    monkeypatch.setattr(records, "BATCH_BYTES", 256)
    (tmp_path / "text.txt").write_bytes(TEXT)
    return tmp_path / "text.txt"


@pytest.fixture
def tokenised(monkeypatch):
    """The runs that are tokenised; at the number in `stop`, the count is interrupted."""

    class Calls(list):
        stop = None

    calls, tokenise = Calls(), runs.Spill._tokenise

    def counted(self, batches, run):
        if len(calls) == calls.stop:
            raise KeyboardInterrupt
        calls.append(run.name)
        tokenise(self, batches, run)

    monkeypatch.setattr(runs.Spill, "_tokenise", counted)
    return calls


SPACES = [chr(point) for point in range(0x3001) if chr(point).isspace()]


@given(st.lists(st.text(st.sampled_from([*SPACES, *"ab<é\0\u200b\u2030\U0001f600"]))))
def test_white_space_splits_as_python_does(records):
    tokens = tokenizing.Whitespace()([records, "x y\n"])
    expected = [word for record in [*records, "x y"] for word in (*record.split(), "<eos>")]
    assert tokens.words.take(tokens.ids).to_pylist() == expected


@pytest.mark.parametrize("max_d", [None, 20, 21, 1000])
def test_both_ways_of_cutting_to_d_words(path, max_d):
    corpus, (_, full) = read_corpus(path, max_d=max_d), plain_count(RECORDS)
    merge = np.eye(20, dtype=int)[np.minimum(np.arange(len(full)), 19)]
    assert_array_equal(corpus.counts(20).toarray(), merge.T @ full @ merge)
    assert_array_equal(corpus.counts(20, rare="drop").toarray(), full[:20, :20])
    assert corpus.counts(1).toarray().tolist() == [[full.sum()]]
    assert (corpus.types, corpus.digest) == (len(full), read_corpus(path).digest)
    if max_d in (20, 21):
        with pytest.raises(RfcubeError, match="larger max_d"):
            corpus.counts(max_d + 1)


def test_alpha_maximises_the_likelihood_and_the_summary_says_how_well(path):
    corpus = read_corpus(path)
    ranks, counts = np.arange(1, corpus.types + 1), corpus.frequencies

    def surprise(alpha):
        return -counts @ stats.zipfian.logpmf(ranks, alpha, len(ranks))

    best = optimize.minimize_scalar(surprise, bounds=(0, 5), options={"xatol": 1e-9}).x
    assert_allclose(corpus.alpha, best, rtol=1e-6)
    fitted, summary = stats.zipfian(best, len(ranks)), corpus.summary()
    gap = np.abs(counts.cumsum() / counts.sum() - fitted.cdf(ranks)).max()
    bits = stats.entropy(counts, fitted.pmf(ranks), base=2)
    assert_allclose([summary["zipf_distance"], summary["zipf_bits"]], [gap, bits], rtol=1e-5)


@pytest.mark.parametrize("way", [sorting._by_keys, sorting._by_transposing])
@pytest.mark.parametrize(("length", "size"), [(0, 1), (1, 1), (500, 7), (5000, 2**16 - 1)])
def test_both_ways_of_sorting_pairs(way, length, size):
    first, second = size - 1 - np.random.default_rng(0).zipf(1.3, (2, length)) % size
    found = way(first.astype(np.int32), second.astype(np.int32), size, np.uint32)
    assert found.has_canonical_format
    assert dict(found.todok().items()) == Counter(zip(first, second, strict=True))


def test_pairs_are_sorted_some_at_a_time(path, monkeypatch):
    monkeypatch.setattr(pairs, "_SORTED_AT_ONCE", 100)
    assert_counts(corpus := read_corpus(path, workers=2), plain_count(RECORDS))
    assert corpus.digest == RELEASED["text.txt"][2]


@pytest.mark.parametrize(
    ("counts", "alpha"), [([7], 0), ([3, 3, 3], 0), ([8, 1], 3), ([10**9, 1], 16), ([5, 0], 16)]
)
def test_alpha_at_its_bounds(counts, alpha):
    assert_allclose(zipf_exponent(np.array(counts)), alpha, rtol=1e-12)


def test_characters(path):
    assert_counts(read_corpus(path, "Characters"), plain_count(RECORDS, list))


def test_a_tokeniser_file_neither_pads_nor_truncates(path, tmp_path):
    words = ["[UNK]", "[PAD]", *sorted({word for text in RECORDS[1:] for word in text.split()})]
    ids = {word: number for number, word in enumerate(words)}
    padding = {"strategy": {"Fixed": 20}, "direction": "Right", "pad_id": 1, "pad_type_id": 0}
    settings = {
        "version": "1.0",
        "added_tokens": [],
        "truncation": {
            "max_length": 2,
            "strategy": "LongestFirst",
            "stride": 0,
            "direction": "Right",
        },
        "padding": {**padding, "pad_token": "[PAD]", "pad_to_multiple_of": None},
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": ids, "unk_token": "[UNK]"},
    }
    (tmp_path / "words.json").write_text(json.dumps(settings))
    expected = plain_count(RECORDS, lambda text: [ids.get(w, 0) for w in text.split()], len(ids))
    assert_counts(read_corpus(path, tmp_path / "words.json"), expected)
    for last, eos_id, end in [("[X]", None, -1), ("</s>", None, 1), ("</s>", 7, 7)]:
        (tmp_path / "words.json").write_text(json.dumps(settings).replace("[PAD]", last))
        corpus = read_corpus(path, tmp_path / "words.json", eos_id=eos_id)
        assert corpus.token_ids(9).tolist() == [
            end if w == len(ids) else w for w in expected[0][:9]
        ]
    with pytest.raises(RfcubeError, match="no token ids"):
        read_corpus(path).token_ids(9)


def test_gpt2_gives_its_published_ids(tmp_path):
    (tmp_path / "a.txt").write_text("Hello world\n\nHello, my dog is cute\n")
    try:
        corpus = read_corpus(tmp_path / "a.txt", "openai-community/gpt2")
    except RfcubeError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip("GPT-2's tokeniser cannot be downloaded")
    ids = [[15496, 995], [], [15496, 11, 616, 3290, 318, 13779]]
    assert_counts(corpus, plain_count(ids, list, 50257))
    assert corpus.token_ids(2).tolist() == [50256, 15496]
    assert re.fullmatch("[0-9a-f]{40}", corpus.provenance["tokenizer_revision"])
    assert corpus.provenance["libraries"] == {"tokenizers": version("tokenizers")}


def test_a_special_token_ends_a_text_before_an_ordinary_one(tmp_path):
    model = tokenizers.Tokenizer.from_str(tokenizing.UntrainedBpe(300).train(RECORDS))
    model.add_tokens([tokenizers.AddedToken("<|endoftext|>")])
    model.add_special_tokens([tokenizers.AddedToken("</s>")])
    model.save(str(file := tmp_path / "tokenizer.json"))
    assert tokenizing.TokenizerFile.at(file).end_of_text == model.compile().token_to_id("</s>")


@pytest.mark.parametrize("change", ["none", "normalizer", "piece_normalizer", "added"])
def test_records_are_tokenised_as_if_one_by_one(tmp_path, change):
    model = tokenizers.Tokenizer.from_str(tokenizing.UntrainedBpe(300).train(RECORDS))
    if change == "normalizer":
        model.normalizer = tokenizers.normalizers.Strip()
    elif change == "piece_normalizer":
        model.piece_normalizer = tokenizers.piece_normalizers.Metaspace("w", "first")
    elif change == "added":
        model.add_tokens([tokenizers.AddedToken("w1", single_word=True, lstrip=True, rstrip=True)])
    model.save(str(file := tmp_path / "tokenizer.json"))
    texts = [*RECORDS, *[" w1 ", "", "w1", "  ", "\0", "it'", "s\n", "\n"] * 9]
    chosen, encode = tokenizing.TokenizerFile.at(file), model.compile().encode
    tokens, eos = chosen([texts, [], [None]]), model.compile().get_vocab_size()
    expected = [token for text in texts for token in (*encode(text).ids, eos)]
    assert tokens.words.take(tokens.ids).to_pylist() == expected


def test_bpe_is_trained_on_the_corpus_in_whatever_order(path, tmp_path):
    trained = rustbpe.Tokenizer()
    trained.train_from_iterator(iter(RECORDS), 300, pattern=tokenizing._PRETOKENS)
    (tmp_path / "reversed.jsonl").write_bytes(jsonl(RECORDS[::-1]))
    for file in (path, tmp_path / "reversed.jsonl"):
        assert_counts(read_corpus(file, "bpe:300"), plain_count(RECORDS, trained.encode, 300))
    path.write_bytes(TEXT + b"caf\xe9")
    with pytest.raises(RfcubeError, match="line 403"):
        read_corpus(path, "bpe:300")


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(file.read_bytes()[:999]),
        lambda file: file.write_text(re.sub(r'"merges": .*]]', '"merges": []', file.read_text())),
    ],
)
def test_a_lost_or_damaged_bpe_is_trained_again(path, damage):
    before = read_corpus(path, "bpe:300")
    written = before.trained_tokenizer.read_bytes()
    damage(before.trained_tokenizer)
    after = read_corpus(path, "bpe:300")
    assert (after.trained_tokenizer.read_bytes(), after.digest) == (written, before.digest)
    assert set(after.provenance["libraries"]) == {"tokenizers", "rustbpe"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tokenizer": "gpt2"}, "openai-community/gpt2"),
        ({"tokenizer": "white space"}, "did you mean 'whitespace'"),
        ({"tokenizer": "bpe:100"}, "at least 256"),
        ({"tokenizer": "absent.json"}, "there is no file"),
        ({"encoding": "hex"}, "not a text encoding"),
        ({"dtype": "float32"}, "integer type"),
        ({"max_d": 0}, "max_d must be at least 1"),
    ],
)
def test_bad_settings_name_the_cause(path, settings, message):
    with pytest.raises(RfcubeError, match=message):
        read_corpus(path, **settings)


def test_worker_processes_give_the_counts_and_the_errors(path, monkeypatch):
    monkeypatch.setattr(count, "_WORTH_PROCESSES", 0)
    assert_counts(read_corpus(path, workers=2), plain_count(RECORDS))
    path.write_bytes(TEXT + b"caf\xe9")
    with pytest.raises(RfcubeError, match=r"^[^\n]*line 403[^\n]*$"):
        read_corpus(path, workers=2)


def test_a_corpus_is_tokenised_once(path, tokenised, tmp_path):
    read_corpus(path, max_d=10)
    first = len(tokenised)
    (copy := tmp_path / "copy.txt").write_bytes(TEXT)
    assert read_corpus(path, max_d=5).counts(5).shape == (5, 5)
    assert_counts(read_corpus(copy), plain_count(RECORDS))
    assert_counts(read_corpus(path), plain_count(RECORDS))
    assert len(tokenised) == first > 3
    assert not list(tmp_path.rglob("*.run"))


def test_an_untouched_file_is_not_opened_again(path, monkeypatch):
    time.sleep(0.05)
    read_corpus(path)
    opener = type(path).open
    monkeypatch.setattr(type(path), "open", lambda p, *a, **k: p != path and opener(p, *a, **k))
    assert_counts(read_corpus(path), plain_count(RECORDS))


def test_an_edit_that_keeps_size_and_time_is_noticed(path):
    time.sleep(0.05)
    before, stamp = read_corpus(path), path.stat()
    path.write_bytes(TEXT.replace(b"last line", b"line last"))
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert read_corpus(path).digest != before.digest


def test_a_file_that_changes_during_the_count_is_refused(path, monkeypatch):
    closed = count._closed
    monkeypatch.setattr(count, "_closed", lambda *a: path.write_bytes(b"x y") and closed(*a))
    with pytest.raises(RfcubeError, match="changed while"):
        read_corpus(path)


@pytest.mark.parametrize("name", ["text.txt", "one-stream.txt.zst"])
def test_an_interrupted_count_resumes(path, tokenised, name):
    path.with_name("one-stream.txt.zst").write_bytes(streamed_zstd(TEXT))
    tokenised.stop = 2
    with pytest.raises(KeyboardInterrupt):
        read_corpus(path.with_name(name), workers=1)
    tokenised.stop = None
    assert_counts(read_corpus(path.with_name(name), workers=2), plain_count(RECORDS))
    assert len(set(tokenised)) == len(tokenised) > 2


def in_the_index(offset, value):
    """Changes a field of the first entry in a zip's index."""

    def damage(file):
        data = bytearray(file.read_bytes())
        data[max(0, data.find(b"PK\1\2")) + offset] = value
        file.write_bytes(data)

    return damage


DAMAGE = {
    "emptied": lambda file: file.write_bytes(b""),
    "scrambled": lambda file: file.write_bytes((data := file.read_bytes())[:300] + data[:299:-1]),
    "version": in_the_index(6, 99),
    "encrypted": in_the_index(8, 1),
    "method": in_the_index(10, 12),
    "offset": lambda file: file.write_bytes(file.read_bytes()[:-4] + b"\xff\x7f\0\0"),
    "a folder": lambda file: file.unlink() or file.mkdir(),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("also", ["*.run", "*.done", "hashes/*"])
def test_a_damaged_cache_is_counted_again(path, tmp_path, damage, also):
    path.write_bytes(TEXT[:1500] + b"\n")
    time.sleep(0.03)
    before = read_corpus(path, max_d=10, workers=1)
    for file in [*tmp_path.rglob("*.counts"), next(tmp_path.rglob(also))]:
        DAMAGE[damage](file)
    after = read_corpus(path, max_d=10, workers=1)
    assert (after.digest, (after.pairs != before.pairs).nnz) == (before.digest, 0)


def test_wikitext_as_parquet_and_in_shuffled_shards(wikitext, wikitext_file, tmp_path):
    lines = wikitext_file.read_text(encoding="utf-8").splitlines(keepends=True)
    rows = [line if line.strip() else "" for line in lines]  # as on the Hub
    (tmp_path / "train.parquet").write_bytes(parquet_of(rows, row_group_size=1000))
    (tmp_path / "shards").mkdir()
    np.random.default_rng(0).shuffle(lines)
    for shard in range(7):
        (tmp_path / "shards" / f"{shard}.txt").write_bytes("".join(lines[shard::7]).encode())
    for name in ("train.parquet", "shards"):
        corpus = read_corpus(tmp_path / name)
        assert (corpus.counts() != wikitext.counts()).nnz == 0
        assert (corpus.digest, corpus.words) == (wikitext.digest, wikitext.words)


def test_the_web_sample(real_data):
    corpus = read_corpus(real_data / "openwebtext-1000.jsonl.zst")
    assert (corpus.tokens, corpus.types) == (771_497 + 1000, 90_182 + 1)


IDS = np.array([token for record in RECORDS for token in (50256, *record.encode())], "<u2")
LLM_C = np.r_[20240520, 1, len(IDS), [0] * 253].astype("<i4").tobytes()
PINNED = {
    "text.txt": (TEXT, {}),
    "characters.txt": (TEXT, {"tokenizer": "characters"}),
    "bpe.jsonl": (jsonl(), {"tokenizer": "bpe:300"}),
    "context.txt": (TEXT, {"context": 2}),
    "lists.parquet": (parquet_of([r.split() for r in RECORDS]), {"tokenizer": "characters"}),
    "dotted.jsonl": (jsonl(wrap=lambda text: {"a.b": text, "a": {"b": "x"}}), {"field": "a.b"}),
    "quotations.txt": (jsonl(wrap=str), {}),
    "web.tar": (tar_of({"1.zst": streamed_zstd(jsonl()), "2.jsonl": jsonl(), "_SUCCESS": b""}), {}),
    "llm-c.bin": (LLM_C + IDS.tobytes(), {"dtype": "uint16", "eos_id": 50256, "context": 2}),
    "no-end.npy": (npy_of(IDS), {"dtype": "uint32", "eos_id": 0}),
}
RELEASED = {
    "text.txt": (1996, 160, "9ecb7047e0ae4d40"),
    "characters.txt": (7230, 46, "802d8ff4ab552b11"),
    "bpe.jsonl": (4014, 95, "faae4f3b21e4981e"),
    "context.txt": (1996, 160, "8f3fe91d38ba8373"),
    "lists.parquet": (8467, 39, "e16207088e86f410"),
    "dotted.jsonl": (1996, 160, "9ecb7047e0ae4d40"),
    "quotations.txt": (2038, 335, "2107b465650fca66"),
    "web.tar": (3992, 160, "3d96e08fc15c9a80"),
    "llm-c.bin": (7260, 53, "70390da1de23c4bb"),
    "no-end.npy": (7261, 54, "ae1c984b4745087a"),
}


@pytest.mark.parametrize("name", PINNED)
def test_the_digest_is_that_of_version_0_1(tmp_path, name):
    # A cube refuses a corpus whose digest has changed.
    data, settings = PINNED[name]
    (tmp_path / name).write_bytes(data)
    corpus = read_corpus(tmp_path / name, **settings)
    assert (corpus.tokens, corpus.types, corpus.digest) == RELEASED[name]
