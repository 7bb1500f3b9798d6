"""The one pass over the text: each piece becomes *runs* of tokens, spilled to the cache.

A run has its own vocabulary, so pieces are independent. Runs end at places that depend only on
the files, so a count that was interrupted, or that has other workers, can use those already there.
"""

import itertools
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rfcube.data.counting import storage
from rfcube.data.files.containers import leaves
from rfcube.data.files.formats import Batch, Reader, Settings
from rfcube.data.files.parts import Part
from rfcube.data.tokenizing import Tokenizer, Tokens, Whitespace, numbered


def batches_of(piece: list[Part], settings: Settings, passed_over: list[str]) -> Iterator[Batch]:
    archives: dict[Path, zipfile.ZipFile] = {}
    for part in piece:

        def read(stream: Any, name: str, suffix: str, part: Part = part) -> Iterator[Batch]:
            before = part.lines_before if part.skip else None
            return Reader(stream, name, settings, before).batches(suffix)

        with part.open(archives) as stream:
            yield from leaves(stream, part.name, passed_over, read, sniff=not part.skip)


def save_run(path: Path, tokens: Tokens, facts: dict[str, Any]) -> None:
    counts = np.bincount(tokens.ids, minlength=len(tokens.words))
    ids = tokens.ids.astype(np.uint16 if len(counts) <= 2**16 else np.uint32)
    ends = tokens.words.take(ids[[0, -1]]).to_pylist() if len(ids) else []
    facts = {**facts, "ends": ends}
    storage.save(path, facts, words=tokens.words, counts=storage.narrowest(counts), ids=ids)


@dataclass(frozen=True)
class Spill:
    folder: Path
    settings: Settings
    tokenizer: Tokenizer
    run_size: int

    def run(self, piece: int, number: int) -> Path:
        return self.folder / f"{piece}.{number}.run"

    def _tokenise(self, batches: list[Batch], path: Path) -> None:
        records: list[Any] = [batch.load() for batch in batches]
        eos: Any = self.tokenizer.eos
        of_ids = all(isinstance(batch, np.ndarray) for batch in records)
        if of_ids and isinstance(self.tokenizer, Whitespace):
            tokens, eos = numbered(np.concatenate(records)), self.settings.eos_id
        else:
            tokens = self.tokenizer(records)
        nulls = sum(batch.count(None) for batch in records if isinstance(batch, list))
        save_run(path, tokens, {"eos": eos, "nulls": nulls})

    def write(self, index: int, piece: list[Part], stripe: int, stripes: int) -> dict[str, Any]:
        """Spill the runs of a piece, and say how many it has and which files it passed over.

        A piece that cannot be cut is shared in stripes: each task unpacks all of it, which is
        quick, and tokenises every `stripes`-th run.
        """
        receipt = self.folder / f"{index}.{stripe}-of-{stripes}.done"
        if receipt.exists():
            return storage.load(receipt, "facts")[0]
        passed_over: list[str] = []
        batches = batches_of(piece, self.settings, passed_over)
        for number in itertools.count():
            run, size = [], 0
            while size < self.run_size and (batch := next(batches, None)):
                run.append(batch)
                size += batch.size
            if not run:
                break
            if number % stripes == stripe and not self.run(index, number).exists():
                self._tokenise(run, self.run(index, number))
        facts = {"runs": number, "passed_over": passed_over}
        storage.save(receipt, facts)
        return facts
