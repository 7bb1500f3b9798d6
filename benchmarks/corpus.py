"""Counting: against `Counter` and tokenising alone, on two workers, and at ten times the size."""

import io
import os
import sys
import tarfile
import tempfile
from collections import Counter
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tokenizers
from readers import web_texts, write_lines
from timing import data_file, options, race, whole_process

import rfcube

GPT2, VOCABULARY = "openai-community/gpt2", 50_257
OPENWEBTEXT2_BYTES = 29_344_276_480


def uncached(scratch, *arguments, **settings):
    with tempfile.TemporaryDirectory(dir=scratch) as os.environ["RFCUBE_CACHE"]:
        return rfcube.read_corpus(*arguments, progress=False, **settings)


def against_counter(path, scratch, rounds):
    def plain():
        pairs = Counter()
        with path.open(encoding="utf-8") as lines:
            for line in lines:
                pairs.update(pairwise(["<eos>", *line.split(), "<eos>"]))
        return len(pairs)

    contenders = {"ours": lambda: uncached(scratch, path, workers=1).pairs.nnz, "plain": plain}
    seconds, pairs = race(contenders, rounds)
    assert pairs["ours"] == pairs["plain"]
    print(f"One core: {seconds['ours']:.3f} s, {seconds['plain'] / seconds['ours']:.1f} × Counter")


def against_tokenising(path, scratch, rounds):
    tokenizer = tokenizers.Tokenizer.from_pretrained(GPT2).compile()

    def tokenise():
        with path.open(encoding="utf-8") as file:
            batches = iter(lambda: [line[:-1] for line in file.readlines(2**20)], [])
            return sum(len(e.ids) + 1 for lines in batches for e in tokenizer.encode_batch(lines))

    contenders = {"ours": lambda: uncached(scratch, path, GPT2).tokens, "alone": tokenise}
    seconds, tokens = race(contenders, rounds)
    assert tokens["ours"] == tokens["alone"]
    ratio = seconds["ours"] / seconds["alone"]
    print(
        f"GPT-2, {path.name}: {seconds['ours']:.2f} s, {ratio:.2f} × the time of tokenising alone"
    )


def web_like_member(rng, tokens):
    """Documents of stock phrases, with 15% rare words whose number grows as tokens^0.74."""
    phrases = 1e4 ** np.random.default_rng(0).random((100_000, 6))
    ranks = phrases[(1e5 ** rng.random(tokens // 6)).astype(int)].ravel()
    rare = np.flatnonzero(rng.random(len(ranks)) < 0.15)
    ranks[rare] = np.minimum(1e4 * (1 + rng.pareto(0.35, len(rare))), 1e15)
    words = pa.array(ranks.astype(np.int64) + 100).cast(pa.string())
    texts = pc.binary_join(pa.ListArray.from_arrays(np.arange(0, len(words), 600), words), " ")
    lines = "".join(f'{{"text": "{text}", "meta": {{}}}}\n' for text in texts.to_pylist())
    return pa.Codec("zstd", 1).compress(lines.encode(), asbytes=True)


def write_archive(path, size):
    rng = np.random.default_rng(1)
    with tarfile.open(path, "w") as archive:
        for month in count():
            member = tarfile.TarInfo(f"{2005 + month // 12}-{month % 12 + 1:02}.jsonl.zst")
            member.size = len(data := web_like_member(rng, min(size // 20, 10**7)))
            archive.addfile(member, io.BytesIO(data))
            if archive.offset >= size:
                return path


def at_scale(scratch, size):
    def command(path, workers):
        with tempfile.TemporaryDirectory(dir=scratch) as os.environ["RFCUBE_CACHE"]:
            line = "corpus", path, f"--d={VOCABULARY}", f"--workers={workers}"
            seconds, peak = whole_process(sys.executable, "-m", "rfcube", *line)
            corpus = rfcube.read_corpus(path, max_d=VOCABULARY)
        print(
            f"{path.stat().st_size / 1e9:.2f} GB on {workers}: {seconds:.1f} s, "
            f"peak {peak / 1e9:.2f} GB; {corpus.tokens:,} tokens, {corpus.types:,} words, "
            f"{corpus.pairs.nnz:,} pairs"
        )
        return seconds

    small, large = (write_archive(scratch / f"{k}.jsonl.zst.tar", size // k) for k in (10, 1))
    tenth, one, two = command(small, 2), command(large, 1), command(large, 2)
    print(f"Two workers: {one / two:.2f} × one. Ten times the size: {two / tenth:.1f} × the time")
    minutes = two * OPENWEBTEXT2_BYTES / large.stat().st_size / 60
    print(f"Projection for OpenWebText2, by archive size: {minutes:.0f} min")


if __name__ == "__main__":
    quick = options(__doc__).quick
    text = data_file(f"wikitext-2/wiki.{'valid' if quick else 'train'}.tokens")
    with tempfile.TemporaryDirectory() as folder:
        against_counter(text, folder, 1 if quick else 7)
        if not quick:  # it needs a download
            (longer := Path(folder) / "ten-copies.txt").write_bytes(text.read_bytes() * 10)
            for size in (1000, 10_000):
                write_lines(Path(folder) / f"web-{size}.txt", web_texts(size))
            for path in (text, longer, *sorted(Path(folder).glob("web-*"))):
                against_tokenising(path, folder, 3)
        for size in [10**6] if quick else [14 * 10**7, 2 * 10**9]:
            at_scale(Path(folder), size)
