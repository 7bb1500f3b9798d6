"""Counting the pairs of text files."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from rfcube.data.corpus import EOS, Corpus
from rfcube.errors import RfcubeError, one_of


def read_corpus(
    files: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    tokenizer: str = "whitespace",
    max_d: int | None = None,
) -> Corpus:
    """Count the pairs of UTF-8 text files, in which each line is a record."""
    one_of("tokenizer", tokenizer, ["whitespace"])
    tokens: list[str] = []
    for path in map(Path, [files] if isinstance(files, str | os.PathLike) else files):
        try:
            with path.open(encoding="utf-8-sig") as lines:
                tokens.extend(token for line in lines for token in (*line.split(), EOS))
        except (OSError, UnicodeError) as error:
            raise RfcubeError(f"cannot read {path}: {error}") from None
    if not tokens:
        raise RfcubeError("the corpus is empty")
    encoded = pa.array(tokens).dictionary_encode()
    ids = encoded.indices.to_numpy()
    frequencies = np.bincount(ids)
    table = pa.table({"word": encoded.dictionary, "count": frequencies})
    order = pa.compute.sort_indices(table, [("count", "descending"), ("word", "ascending")])
    ranks = np.argsort(order.to_numpy())[ids]
    pairs = sparse.csr_array((np.ones(len(ranks), np.int64), (np.roll(ranks, 1), ranks)))
    digest = hashlib.sha256(pairs.indices.tobytes() + pairs.data.tobytes()).hexdigest()
    return Corpus(np.sort(frequencies)[::-1], pairs, digest)
