"""`read_corpus`: files in, counts out, from the cache where it has them."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rfcube.data.corpus import Corpus
from rfcube.data.counting import cache, count, storage, training
from rfcube.data.files.hub import dataset_commits
from rfcube.data.files.kinds import suffix_of
from rfcube.data.files.locating import locate
from rfcube.data.files.matrix import read_matrix
from rfcube.data.files.records import Settings
from rfcube.data.tokenizing import TokenizerFile, UntrainedBpe, find_tokenizer, library_versions
from rfcube.errors import RfcubeError, whole_number
from rfcube.limits import MAX_CONTEXT, MAX_VOCABULARY, MAX_WORKERS

Source = str | os.PathLike[str]
# The arguments of `read_corpus` that a study's recipe may set.
READING_KEYS = ("tokenizer", "context", "field", "encoding", "dtype", "eos_id", "separator")


def read_corpus(
    files: Source | Iterable[Source],
    tokenizer: str | Path = "whitespace",
    max_d: int | None = None,
    *,
    context: int = 1,
    field: str = "text",
    encoding: str = "utf-8",
    dtype: Any = None,
    eos_id: int | None = None,
    separator: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Corpus:
    """Count the words and the pairs of a corpus.

    Parameters
    ----------
    files : path, or list of paths
        Files, folders, globs or hf:// names: text, JSON, CSV, TSV, Parquet, Arrow or token ids,
        plain, compressed or in archives; or one .npz count matrix. A folder or an archive must
        hold one kind of file. A glob may go on inside an archive, as in "a.tar/**/*.txt".
    tokenizer : str
        "whitespace", "characters", "bpe:SIZE", a tokenizer.json or a Hub model's name.
    max_d : int, optional
        The largest vocabulary size that `Corpus.counts` will be asked for. It bounds the memory.
    context : int
        The number of words in a context.
    field : str
        The key or column that holds the text or a list of token ids. Dots lead into nested records
        and lists, as in "messages.content".
    encoding : str
        Of text, JSON, CSV and TSV.
    dtype : optional
        The integer type of token ids in a file with no header or index.
    eos_id : int, optional
        The token id that ends a record.
    separator : str, optional
        The line that parts the records of plain text, such as "<|endoftext|>", or "" for a blank
        one. By default each line is a record.
    workers : int, optional
        Cores to count on; by default all.
    progress : bool
        Whether a large count shows a bar on a terminal.
    """
    settings = Settings.checked(field, encoding, dtype, eos_id, separator)
    limit = None if max_d is None else whole_number("max_d", max_d, 1, MAX_VOCABULARY)
    cores = None if workers is None else whole_number("workers", workers, 1, MAX_WORKERS)
    context = whole_number("context", context, 1, MAX_CONTEXT)
    chosen = find_tokenizer(tokenizer)
    sources = [files] if isinstance(files, str | os.PathLike) else list(files)
    located, passed_over = locate(sources)
    versions = library_versions(chosen)
    known = {
        "libraries": versions,
        "tokenizer_revision": chosen.commit if isinstance(chosen, TokenizerFile) else None,
        "dataset_revisions": dataset_commits(sources),
    }
    origin: dict[str, Any] = {"provenance": {key: value for key, value in known.items() if value}}
    origin["files"] = [str(path) for file in located for path in (file, file.index) if path]
    if len(located) == 1 and suffix_of(located[0].path.name) == ".npz":
        if context > 1:
            raise RfcubeError(f"{located[0]} holds only pairs, so context must be 1")
        return dataclasses.replace(read_matrix(located[0].path), **origin)
    if isinstance(chosen, UntrainedBpe):
        with cache.entry(located, vars(settings), chosen.identity, versions) as folder:
            chosen = training.trained(chosen, located, settings, folder)
        origin["trained_tokenizer"] = chosen.path
    if isinstance(chosen, TokenizerFile):
        end = chosen.end_of_text if settings.eos_id is None else settings.eos_id
        origin["end_ids"] = {chosen.eos: end}

    def counted() -> Corpus:
        corpus = count.count(located, settings, chosen, limit, context, folder, cores, progress)
        cache.keep(folder, corpus)
        if corpus.complete:  # otherwise a larger max_d will want them
            storage.remove(folder / "runs")
        return corpus

    key = vars(settings), chosen.identity, versions, context, count.PIECE_BYTES
    with cache.entry(located, *key) as folder:
        try:
            corpus = cache.find(folder, limit) or counted()
        except storage.DamagedCacheError:
            storage.remove(folder / "runs")
            corpus = counted()
    return dataclasses.replace(corpus, passed_over=passed_over + corpus.passed_over, **origin)
