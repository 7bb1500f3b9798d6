"""From the runs' own word counts to the ranking of the whole corpus."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rfcube.data.counting import storage
from rfcube.errors import RfcubeError

WordCounts = tuple[pa.Array, np.ndarray]
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"


def positions(vocabularies: list[pa.Array]) -> tuple[pa.Array, list[np.ndarray]]:
    """The distinct words in order of first appearance, and where each vocabulary's are in it."""
    encoded = pa.chunked_array(vocabularies).dictionary_encode().chunks
    found = np.concatenate([chunk.indices.to_numpy() for chunk in encoded])
    return encoded[0].dictionary, np.split(found, np.cumsum(list(map(len, vocabularies[:-1]))))


def _add(tables: list[WordCounts]) -> WordCounts:
    if len(tables) == 1:
        return tables[0]
    words, places = positions([words for words, _ in tables])
    totals = np.zeros(len(words), np.int64)
    for place, (_, counts) in zip(places, tables, strict=True):
        totals[place] += counts
    return words, totals


def total(tables: Iterable[WordCounts]) -> WordCounts:
    """The sum. Tables wait until they outnumber it, so each word is hashed only a few times."""
    held: list[WordCounts] = []
    waiting = 0
    for table in tables:
        held.append(table)
        if (waiting := waiting + len(table[0])) > max(2**21, len(held[0][0])):
            held, waiting = [_add(held)], 0
    return _add(held)


def count_words(runs: list[Path]) -> WordCounts:
    def tables() -> Iterator[WordCounts]:
        for run in runs:
            words, counts = storage.load(run, "words", "counts")
            yield words.filter(counts > 0), counts[counts > 0].astype(np.int64)

    return total(tables())


def ranked(words: pa.Array, counts: np.ndarray, keep: int) -> tuple[pa.Array, np.ndarray]:
    """The first `keep` words by falling count and then by code point, and all counts in order."""
    frequencies = np.sort(counts)[::-1]
    candidates = pa.table({"word": words, "count": counts}).filter(counts >= frequencies[keep - 1])
    order = pc.sort_indices(candidates, [("count", "descending"), ("word", "ascending")])
    return candidates["word"].take(order[:keep]).combine_chunks(), frequencies


def refuse_unspaced(words: pa.Array, counts: np.ndarray, name: str) -> None:
    """Where a script puts no space between words, white space cuts out whole sentences."""
    lengths = pc.binary_length(words).to_numpy()
    weights, long = lengths * counts, lengths >= 15
    half = (weights.sum() - 5 * counts[lengths == 5].max(initial=0)) / 2  # of the text, less <eos>
    if weights[long].sum() > half:
        unspaced = pc.match_substring_regex(words.filter(long), _UNSPACED + "{5}")
        if weights[long][unspaced.to_numpy(zero_copy_only=False)].sum() > half:
            raise RfcubeError(
                f"{name} is mostly in a script with no spaces between words, such as Chinese, so "
                "the tokenizer 'whitespace' would count sentences; set `tokenizer` to "
                "'characters', to 'bpe:SIZE' or to a Hugging Face model"
            )
