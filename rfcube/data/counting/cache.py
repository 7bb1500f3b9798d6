"""The cache: a folder for each content and set of settings, holding counts and spilled runs."""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import platformdirs
from scipy import sparse

from rfcube.data.corpus import Corpus
from rfcube.data.counting import storage
from rfcube.data.files.locating import Located
from rfcube.data.ngrams import Ngrams
from rfcube.errors import RfcubeError

_VERSION = 4  # raise it whenever the same files and settings could give other counts or runs
_FACTS = "digest", "null_records", "passed_over", "context", "members", "member_count", "notes"


def _root() -> Path:
    chosen = os.environ.get("RFCUBE_CACHE") or platformdirs.user_cache_path("rfcube")
    root = Path(chosen).expanduser().absolute()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)  # runs hold the text, nearly as it was
    return root


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def _stamps(files: list[Path]) -> list[tuple[Any, ...]]:
    """What changes whenever the files do."""
    stats = zip(files, map(Path.stat, files), strict=True)
    return [(str(path), s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats]


def _content(files: list[Path]) -> str:
    """A hash of the files, remembered for as long as they are untouched."""
    before, now = _stamps(files), time.time_ns()
    memo = _root() / "hashes" / _hash(before)
    with suppress(storage.DamagedCacheError):
        return storage.load(memo, "facts")[0]["content"]
    hashes = []
    for path in files:
        with path.open("rb") as file:
            hashes.append([path.suffixes, hashlib.file_digest(file, "sha256").hexdigest()])
    # An edit within the file system's tick of the last one would leave the stamps as they are.
    if all(now - changed > (2e7 if changed % 10**9 else 2e9) for *_, changed in before):
        storage.make_folder(memo.parent)
        storage.save(memo, {"content": _hash(hashes)})
    return _hash(hashes)


@contextmanager
def entry(located: list[Located], *settings: Any) -> Iterator[Path]:
    """The folder for these files and settings. It is locked, so a second reader waits for it."""
    files = [path for file in located for path in (file.path, file.index) if path]
    before, globs = _stamps(files), [file.members for file in located]
    folder = _root() / _hash([_VERSION, _content(files), globs, *settings])
    with filelock.FileLock(folder.with_suffix(".lock")):
        storage.make_folder(folder)
        try:
            yield folder
        finally:
            if _stamps(files) != before:
                storage.remove(folder)
                raise RfcubeError(f"{files[0]}: the corpus changed while it was being counted")


def find(folder: Path, max_d: int | None) -> Corpus | None:
    """The smallest cached count that reaches `max_d`."""
    sizes = sorted(int(path.stem) for path in folder.glob("*.counts") if path.stem.isdecimal())
    for name in [*(size for size in sizes if max_d and size >= max_d), "all"]:
        with suppress(storage.DamagedCacheError):
            path = folder / f"{name}.counts"
            facts, words, frequencies = storage.load(path, "facts", "words", "frequencies")
            data, indices, pointers = storage.load(path, "data", "indices", "indptr")
            entries = data.astype(np.int64), indices.copy(), pointers.copy()
            pairs = sparse.csr_array(entries, (len(pointers) - 1,) * 2)
            if (context := facts.pop("context")) > 1:
                keys, counts = storage.load(path, "keys", "counts")
                facts["ngrams"] = Ngrams(keys, counts, pairs.shape[0], context)
            return Corpus(frequencies.astype(np.int64), pairs, words, **facts)
    return None


def keep(folder: Path, corpus: Corpus) -> None:
    storage.save(
        folder / f"{'all' if corpus.complete else len(corpus.words)}.counts",
        {name: getattr(corpus, name) for name in _FACTS},
        words=corpus.words,
        frequencies=storage.narrowest(corpus.frequencies),
        data=storage.narrowest(corpus.pairs.data),
        indices=corpus.pairs.indices,
        indptr=corpus.pairs.indptr,
        **({"keys": corpus.ngrams.keys, "counts": corpus.ngrams.counts} if corpus.ngrams else {}),
    )
