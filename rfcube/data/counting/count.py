"""A count from start to end, as three rounds of Dask tasks: tokenise, rank, count pairs."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rfcube.arrays import spans
from rfcube.data.corpus import Corpus
from rfcube.data.counting import longer, pairs, storage, vocabulary
from rfcube.data.counting.runs import Spill, save_run
from rfcube.data.files.locating import Located
from rfcube.data.files.parts import Part, pieces_of
from rfcube.data.files.records import Log, Settings
from rfcube.data.tokenizing import Tokenizer, Whitespace
from rfcube.data.tokens import Tokens
from rfcube.errors import RfcubeError
from rfcube.processes import process_pool

PIECE_BYTES = 2**24
_LEAST_PIECES, _LEAST_PIECE_BYTES = 4, 2**22  # a smaller corpus is cut finer, to share it out
_WORTH_PROCESSES = 2**27  # below this, threads finish before processes have started
_MOST_PARTS = 16  # of the vocabulary
_MOST_NAMES = 1000  # of members of archives, that the summary keeps
_MOST_COPIES = 8  # tasks that each hold a matrix, or that unpack the same stream

type Compute = Callable[[Iterable[Callable[[], Any]]], list[Any]]


def _all_cores() -> int:
    from dask.system import CPU_COUNT  # Dask takes longer to load than a small corpus to count

    return CPU_COUNT


@contextmanager
def _computing(workers: int, size: int, progress: bool) -> Iterator[Compute]:
    """Runs tasks on this machine, which is the one that is sure to see the files."""
    with ExitStack() as stack:
        options: dict[str, Any] = {"scheduler": "sync"}
        if workers > 1 and size < _WORTH_PROCESSES:
            options = {"scheduler": stack.enter_context(ThreadPoolExecutor(workers))}
        elif workers > 1:
            options = {"scheduler": stack.enter_context(process_pool(workers)), "chunksize": 1}
        if progress and size >= _WORTH_PROCESSES:
            from tqdm.dask import TqdmCallback

            stack.enter_context(TqdmCallback(desc="counting", leave=False, disable=None))

        def compute(tasks: Iterable[Callable[[], Any]]) -> list[Any]:
            if workers == 1 and size < _WORTH_PROCESSES:
                return [task() for task in tasks]
            import dask

            lazy = [dask.delayed(task, pure=False, traverse=False)() for task in tasks]
            try:
                return list(dask.compute(*lazy, **options))
            except BrokenExecutor:
                raise RfcubeError(
                    "a worker died while counting, perhaps for lack of memory; "
                    "run again with fewer workers or a smaller d, and the count will resume"
                ) from None

        yield compute


def _spill_all(
    spill: Spill, pieces: list[list[Part]], workers: int, compute: Compute, log: Log
) -> list[Path]:
    """The runs of the whole corpus, in order."""
    sizes = [sum(part.size for part in piece) for piece in pieces]
    tasks = {}
    for index, size in sorted(enumerate(sizes), key=lambda entry: -entry[1]):
        fair = round(workers * size / max(sum(sizes), 1))
        stripes = max(1, min(fair, 2 * size // spill.run_size, _MOST_COPIES))
        for stripe in range(stripes):
            tasks[index, stripe] = partial(spill.write, index, pieces[index], stripe, stripes)
    receipts = dict(zip(tasks, compute(tasks.values()), strict=True))
    runs = []
    for index in range(len(pieces)):
        log.add(Log(**receipts[index, 0]["log"]))
        runs += [spill.run(index, number) for number in range(receipts[index, 0]["runs"])]
    return runs


def _closed(runs: list[Path], facts: list[dict[str, Any]], name: str) -> list[Path]:
    """The runs that hold tokens, with an end added if token ids have none first or last."""
    runs = [run for run, fact in zip(runs, facts, strict=True) if fact["ends"]]
    if not runs:
        raise RfcubeError(f"{name}: the corpus is empty")
    facts = [fact for fact in facts if fact["ends"]]
    if len({fact["eos"] for fact in facts}) > 1:
        raise RfcubeError(f"{name}: token ids cannot be in one corpus with text")
    eos, ends = facts[0]["eos"], [word for fact in facts for word in fact["ends"]]
    if eos not in (ends[0], ends[-1]):
        runs.append(runs[0].with_name("end.run"))
        save_run(runs[-1], Tokens(pa.array([eos]), np.zeros(1, np.int32)), {}, facts[0]["parts"])
    return runs


def _notes(facts: list[dict[str, Any]], settings: Settings, log: Log) -> list[str]:
    """What the user may not expect, given the settings."""
    notes, eos = [], settings.eos_id
    of_ids = [fact for fact in facts if "eos_occurs" in fact]
    if of_ids and not any(fact["eos_occurs"] for fact in of_ids):
        cause = "no eos_id is given" if eos is None else f"the eos_id {eos} never occurs"
        bounded = all(fact["bounded"] for fact in of_ids)
        effect = "an end is added to each record" if bounded else "the ids are one record"
        notes.append(f"{cause}, so {effect}")
    if settings.separator is not None and not log.separators:
        notes.append(f"the separator {settings.separator!r} never occurs as a line of plain text")
    if padding := log.padding + sum(fact["padding"] for fact in of_ids):
        notes.append(f"{padding:,} ids that pad records or shards are not counted")
    if log.title_lines:
        notes.append(f"{log.title_lines:,} lines above the header of a table are not counted")
    return notes


def count(
    files: list[Located],
    settings: Settings,
    tokenizer: Tokenizer,
    max_d: int | None,
    context: int,
    folder: Path,
    workers: int | None,
    progress: bool,
) -> Corpus:
    """Count the files, using any runs already in `folder`/runs."""
    name = str(files[0]) + f" and {len(files) - 1:,} more" * (len(files) > 1)
    stored = sum(file.path.stat().st_size for file in files)
    piece_bytes = min(max(stored // _LEAST_PIECES, _LEAST_PIECE_BYTES), PIECE_BYTES)
    if not (pieces := pieces_of(files, settings, piece_bytes, log := Log())):
        raise RfcubeError(f"{name}: the corpus is empty")
    workers = 1 if stored < 2 * piece_bytes else workers or _all_cores()
    parts = min(stored // PIECE_BYTES + 1, _MOST_PARTS)
    # Runs are larger than pieces, so that a piece of plain text makes one.
    spill = Spill(folder / "runs", settings, tokenizer, 2 * piece_bytes, parts)
    storage.make_folder(spill.folder)
    with _computing(workers, stored, progress) as compute:
        runs = _spill_all(spill, pieces, workers, compute, log)
        facts = [storage.load(run, "facts")[0] for run in runs]
        runs = _closed(runs, facts, name)
        rankings = compute(partial(vocabulary.count_words, runs, k, max_d) for k in range(parts))
        words, frequencies = vocabulary.ranked(rankings, max_d)
        if len(frequencies) == 1:
            raise RfcubeError(f"{name}: the corpus is empty, but for blank records")
        if isinstance(tokenizer, Whitespace):
            vocabulary.refuse_unspaced(rankings, name)
        size = min(len(words) + 1, len(frequencies))
        most = max(frequencies[0], frequencies[len(words) :].sum())  # that one pair could count
        kind = np.uint32 if most < 2**32 else np.int64
        step = math.ceil(len(runs) / min(workers, _MOST_COPIES))
        shares = [runs[span] for span in spans(len(runs), step)]
        tallies = compute(partial(pairs.count_pairs, s, words, size, kind) for s in shares)
    matrix, digest = pairs.join(tallies)  # once the workers have gone, with their memory
    nulls = sum(fact["nulls"] for fact in facts)
    ngrams = None
    if context > 1:
        eos = next(fact["eos"] for fact in facts if fact["ends"])
        last = storage.load(runs[-1], "facts")[0]["ends"][-1]
        ngrams, digest = longer.count_ngrams(runs, words, size, context, eos, rotate=last != eos)
    met: dict[str, Any] = {
        "members": log.members[:_MOST_NAMES],
        "member_count": len(log.members),
        "notes": _notes(facts, settings, log),
    }
    return Corpus(frequencies, matrix, words, digest, nulls, log.passed_over, ngrams, **met)
