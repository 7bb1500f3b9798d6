"""From the runs' own word counts to the ranking of the whole corpus."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rfcube.data.corpus import EOS
from rfcube.data.counting import storage
from rfcube.errors import RfcubeError

type WordCounts = tuple[pa.Array, np.ndarray]
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"


class Ranking(NamedTuple):
    """Of some of a corpus's words, or of all."""

    leaders: WordCounts  # those that may be among the words kept
    frequencies: np.ndarray  # of every word
    text_bytes: int
    unspaced_bytes: int


def _add(addends: list[WordCounts]) -> WordCounts:
    if len(addends := [addend for addend in addends if len(addend[0])] or addends[:1]) == 1:
        return addends[0]
    encoded = pa.chunked_array([words for words, _ in addends]).dictionary_encode().chunks
    totals = np.zeros(len(words := encoded[0].dictionary), np.int64)
    for chunk, (_, counts) in zip(encoded, addends, strict=True):
        totals[chunk.indices.to_numpy()] += counts
    return words, totals


def _total(addends: Iterable[WordCounts]) -> WordCounts:
    """The sum. Addends wait until they outnumber it, so each word is hashed only a few times."""
    held: list[WordCounts] = []
    waiting = 0
    for addend in addends:
        held.append(addend)
        if (waiting := waiting + len(addend[0])) > max(2**21, len(held[0][0])):
            held, waiting = [_add(held)], 0
    return _add(held)


def _leaders(words: pa.Array, counts: np.ndarray, keep: int | None) -> WordCounts:
    """The `keep` most frequent words, and any that tie with the last."""
    if keep is None or keep >= len(counts):
        return words, counts
    ahead = counts >= np.partition(counts, -keep)[-keep]
    return words.filter(ahead), counts[ahead]


def _bytes(words: pa.Array, counts: np.ndarray) -> tuple[int, int]:
    """Of the text, and of its long stretches of a script with no spaces."""
    if pa.types.is_integer(words.type):
        return 0, 0
    lengths = pc.binary_length(words).to_numpy()
    weights, long = lengths * counts, lengths >= 15
    weights[pc.equal(words, EOS).to_numpy(zero_copy_only=False)] = 0
    unspaced = pc.match_substring_regex(words.filter(long), _UNSPACED + "{5}")
    return weights.sum(), weights[long][unspaced.to_numpy(zero_copy_only=False)].sum()


def count_words(runs: list[Path], part: int, keep: int | None) -> Ranking:
    addends = (storage.load(run, f"words.{part}", f"counts.{part}") for run in runs)
    words, counts = _total((w.filter(c > 0), c[c > 0].astype(np.int64)) for w, c in addends)
    return Ranking(_leaders(words, counts, keep), storage.narrowest(counts), *_bytes(words, counts))


def ranked(parts: list[Ranking], keep: int | None) -> tuple[pa.Array, np.ndarray]:
    """The first `keep` words by falling count and then by code point, and all counts in order."""
    words, counts = zip(*(part.leaders for part in parts), strict=True)
    best, totals = _leaders(pa.concat_arrays(words), np.concatenate(counts), keep)
    columns = pa.table({"word": best, "count": totals})
    order = pc.sort_indices(columns, [("count", "descending"), ("word", "ascending")])
    frequencies = np.sort(np.concatenate([part.frequencies for part in parts]))
    return best.take(order[:keep]), frequencies[::-1].astype(np.int64)


def refuse_unspaced(parts: list[Ranking], name: str) -> None:
    """Where a script puts no space between words, white space cuts out whole sentences."""
    if sum(2 * part.unspaced_bytes - part.text_bytes for part in parts) > 0:
        raise RfcubeError(
            f"{name} is mostly in a script with no spaces between words, such as Chinese, so "
            "the tokenizer 'whitespace' would count sentences; set `tokenizer` to "
            "'characters', to 'bpe:SIZE' or to a Hugging Face model"
        )
