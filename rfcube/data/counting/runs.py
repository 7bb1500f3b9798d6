"""The one pass over the text: each piece becomes *runs* of tokens, spilled to the cache.

A run has its own vocabulary, so pieces are independent. Runs end at places that depend only on
the files, so a count that was interrupted, or that has other workers, can use those already there.
"""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rfcube.arrays import spans
from rfcube.data.counting import storage
from rfcube.data.files.formats import batches_of
from rfcube.data.files.parts import Part
from rfcube.data.files.records import Batch, Log, Settings, TokenIds, nulls_in
from rfcube.data.tokenizing import Tokenizer, Whitespace
from rfcube.data.tokens import NO_ID, Tokens, ended, numbered


def _part_of(words: pa.Array, parts: int) -> np.ndarray:
    """A cheap hash: a word is in the same part in every run."""
    if pa.types.is_integer(words.type):
        return (words.to_numpy() % parts).astype(np.uint8)
    data, offsets = bytes_of(words)
    starts, ends = offsets[:-1], offsets[1:]
    places = starts, (starts + ends) // 2, np.maximum(ends - 2, starts), ends - 1
    mixed: Any = sum((2 * k + 1) * data.take(at) for k, at in enumerate(places))
    return np.remainder(mixed, parts)


def bytes_of(words: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The UTF-8 of all the words, and the offsets between them."""
    offsets = np.frombuffer(words.buffers()[1], np.int64, len(words) + 1, 8 * words.offset)
    data = np.frombuffer(words.buffers()[2], np.uint8)
    return data[offsets[0] : offsets[-1]], offsets - offsets[0]


def save_run(path: Path, tokens: Tokens, facts: dict[str, Any], parts: int) -> None:
    """Its words are saved in parts, so that the corpus's can be counted a part at a time.

    "order" has the id of each word, as they are saved.
    """
    words, ids = tokens
    ends = words.take(ids[[0, -1]]).to_pylist() if len(ids) else []
    counts = np.zeros(len(words), np.int64)
    for span in spans(len(ids), 2**20):  # NumPy widens what it counts
        counts += np.bincount(ids[span], minlength=len(words))
    order, cuts = np.arange(len(words)), [0, len(words)]
    if parts > 1 and len(ids):
        order = np.flatnonzero(counts)
        part = _part_of(words.take(order), parts)
        order = order[np.argsort(part, kind="stable")]
        words, counts = words.take(order), counts[order]
        cuts = [0, *np.bincount(part, minlength=parts).cumsum()]
    kind = np.min_scalar_type(len(tokens.words))
    arrays = {"ids": ids.astype(kind, copy=False), "order": order.astype(kind)}
    for number, (start, stop) in enumerate(itertools.pairwise(cuts)):
        arrays[f"words.{number}"] = words[start:stop]
        arrays[f"counts.{number}"] = storage.narrowest(counts[start:stop])
    storage.save(path, {**facts, "ends": ends, "parts": parts}, **arrays)


def words_of(run: Path) -> pa.Array:
    parts = range(storage.load(run, "facts")[0]["parts"])
    return pa.concat_arrays(storage.load(run, *(f"words.{part}" for part in parts)))


@dataclass(frozen=True)
class Spill:
    folder: Path
    settings: Settings
    tokenizer: Tokenizer
    run_size: int
    parts: int  # of the vocabulary

    def run(self, piece: int, number: int) -> Path:
        return self.folder / f"{piece}.{number}.run"

    def _tokenise(self, batches: list[Batch], path: Path) -> None:
        records = [batch.load() for batch in batches]
        facts: dict[str, Any] = {"eos": self.tokenizer.eos, "nulls": sum(map(nulls_in, records))}
        ids = [batch for batch in records if isinstance(batch, TokenIds)]
        if ids and isinstance(self.tokenizer, Whitespace):
            facts["eos"] = eos = NO_ID if self.settings.eos_id is None else self.settings.eos_id
            facts["eos_occurs"] = any((batch.values == eos).any() for batch in ids)
            facts["bounded"] = all(batch.bounds is not None for batch in ids)
            facts["padding"] = sum(batch.padding for batch in ids)
            tokens = numbered(np.concatenate([ended(batch, eos) for batch in records]))
        else:
            tokens = self.tokenizer(records)
        save_run(path, tokens, facts, self.parts)

    def write(self, index: int, piece: list[Part], stripe: int, stripes: int) -> dict[str, Any]:
        """Spill the runs of a piece, and say how many it has and what reading met.

        A piece that cannot be cut is shared in stripes: each task unpacks all of it, which is
        quick, and tokenises every `stripes`-th run.
        """
        receipt = self.folder / f"{index}.{stripe}-of-{stripes}.done"
        if receipt.exists():
            return storage.load(receipt, "facts")[0]
        batches = batches_of(piece, self.settings, log := Log())
        for number in itertools.count():
            run, size = [], 0
            while size < self.run_size and (batch := next(batches, None)):
                run.append(batch)
                size += batch.size
            if not run:
                break
            if number % stripes == stripe and not self.run(index, number).exists():
                self._tokenise(run, self.run(index, number))
        facts = {"runs": number, "log": vars(log)}
        storage.save(receipt, facts)
        return facts
