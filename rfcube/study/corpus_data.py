"""Datasets that are counted from a corpus."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from rfcube.counts import Contexts
from rfcube.data.corpus import RARE, Corpus
from rfcube.data.drawing import sample_stream, subsample
from rfcube.data.files.hub import PINNED_SIZES
from rfcube.data.reading import READING_KEYS, read_corpus
from rfcube.errors import RfcubeError, one_of
from rfcube.measures.fibre import Fibre, PopulationLaws
from rfcube.schema import Point
from rfcube.study.functions import relative
from rfcube.study.samplers import Data, DataRecipe, Sampler, SampleSize, needs_truth, tail_of
from rfcube.study.settings import expanded, flag, listed, location
from rfcube.study.sweeps import Sweep, alpha_label

KEYS = ("files", "test_files", *READING_KEYS, "rare", "alpha", "large_download")


@dataclass(frozen=True, eq=False)
class CorpusSampler(Sampler):
    counts: sparse.csr_array
    rare: str
    test_counts: sparse.csr_array | None
    is_bigram: bool
    merges: bool  # whether the last class holds several words
    pairs: int = 0
    nbytes: int = 0

    def rows(self, d: int) -> int:
        return self.counts.shape[0]

    def draw(self, point: Point, seed: int) -> sparse.csr_array:
        if point.n == self.pairs:
            return self.counts
        rng = sample_stream("corpus", self.rare, point.d, point.n, seed=seed)
        return subsample(rng, self.counts, point.n)

    @functools.cached_property
    def _tail(self) -> Callable[[int], float]:
        return tail_of(self.counts.sum(axis=1))

    @functools.cached_property
    def _whole(self) -> Contexts:
        return Contexts.of(self.counts)

    def contexts(self, point: Point, seed: int) -> Contexts:
        """Seeds that share the whole corpus share one summary, and all that is kept with it."""
        return self._whole if point.n == self.pairs else super().contexts(point, seed)

    def truth(self, point: Point, seed: int) -> sparse.csr_array:
        if self.test_counts is None:
            raise RfcubeError("fibre.truth needs test_files, and a measure with needs='truth'")
        if self.test_counts.nnz == 0:
            raise RfcubeError(f"the test files have no pairs at d = {point.d:,}")
        return self.test_counts / self.test_counts.data.sum()

    def population_laws(self, fibre: Fibre, widths: np.ndarray) -> PopulationLaws:
        """Zipf's law is of d words, so it says nothing of longer contexts."""
        if self.is_bigram:
            return super().population_laws(fibre, widths)
        return PopulationLaws(*np.full((2, len(widths)), np.nan))

    def merged_share(self, fibre: Fibre) -> float:
        """For longer contexts it is the share of next words, which is all but the same."""
        counts = fibre.contexts.counts
        last = counts.data[counts.indptr[-2] :] if self.is_bigram else counts[:, [-1]].data
        return float(self.merges * last.sum() / fibre.contexts.pairs)

    def check(self, point: Point, with_truth: bool) -> None:
        if point.n > self.pairs:
            within = " of words within d" if self.rare == "drop" else ""
            raise RfcubeError(f"n is above the corpus's {self.pairs:,} pairs{within}")

    def size(self, point: Point) -> SampleSize:
        share = point.n / self.pairs
        seen = (1 - (1 - share) ** self.counts.sum(axis=1)).sum()
        distinct = np.minimum(share * self.counts.data, 1).sum()
        tested = self.counts if self.test_counts is None else self.test_counts
        draws = self.counts.nnz * (share < 1)
        return SampleSize(
            float(seen), float(distinct), draws, self._tail, tested.shape[0], tested.nnz
        )


@dataclass(frozen=True)
class CorpusRecipe(DataRecipe):
    files: list[str]
    test_files: list[str]
    reading: dict[str, Any]  # arguments of `read_corpus`
    rare: str
    alpha: float | None
    large_download: bool
    is_bigram: bool = True
    tokenizer: str | None = None

    @classmethod
    def parse(cls, settings: Mapping[str, Any], folder: Path) -> CorpusRecipe:
        reading = {key: settings[key] for key in READING_KEYS if key in settings}
        if "tokenizer" in reading:
            name = expanded("tokenizer", reading["tokenizer"])
            is_file = name.lower().endswith(".json")
            reading["tokenizer"] = location("tokenizer", name, folder) if is_file else name

        def paths(key: str) -> list[str]:
            return [location(key, path, folder) for path in listed(key, settings[key])]

        return cls(
            paths("files"),
            paths("test_files") if "test_files" in settings else [],
            reading,
            one_of("rare", settings.get("rare", "merge"), RARE),
            alpha_label(settings["alpha"]) if "alpha" in settings else None,
            flag(settings, "large_download"),
            reading.get("context", 1) == 1,
            reading.get("tokenizer"),
        )

    def check(self, label: str, sweep: Sweep) -> None:
        for measure in needs_truth(sweep.measures):
            if measure.needs == "true_rows":
                raise RfcubeError(
                    f"'{measure.name}' needs true rows, which the corpus '{label}' lacks"
                )
            if not self.test_files:
                raise RfcubeError(f"'{measure.name}' needs test_files under [datasets.{label}]")
        if sweep.alphas:
            raise RfcubeError(
                f"alpha cannot be swept for the corpus '{label}', which has its own. "
                f"To relabel it, set alpha under [datasets.{label}]"
            )

    def ready(
        self, max_d: int | None, workers: int | None = None, test: bool = False
    ) -> CountedCorpus:
        size = sum(PINNED_SIZES.get(file, 0) for file in self.files)
        if size and not self.large_download:
            raise RfcubeError(
                f"this corpus is a download of {size / 1e9:.0f} GB, and counting it takes about as "
                "much disk again. To agree, set large_download = true in its table; or name a "
                "local copy in `files`"
            )
        corpus = read_corpus(self.files, max_d=max_d, workers=workers, **self.reading)
        if not test:
            return CountedCorpus(self, corpus, None)
        trained: dict[str, Any] = (
            {"tokenizer": corpus.trained_tokenizer} if corpus.trained_tokenizer else {}
        )
        held_out = read_corpus(self.test_files, workers=workers, **self.reading | trained)
        return CountedCorpus(self, corpus, held_out)


class CountedCorpus(Data):
    """A corpus's recipe, once its files have been read."""

    def __init__(self, recipe: CorpusRecipe, corpus: Corpus, test_corpus: Corpus | None) -> None:
        self.recipe, self.corpus, self.test_corpus = recipe, corpus, test_corpus
        self.alpha = round(corpus.alpha, 3) if recipe.alpha is None else recipe.alpha
        self.words = corpus.types

    def sampler(self, d: int) -> CorpusSampler:
        corpus, rare = self.corpus, self.recipe.rare
        if (counts := corpus.counts(d, rare)).nnz == 0:
            raise RfcubeError(f"with rare = 'drop', d = {d} leaves no pairs")
        held_out = self.test_corpus and corpus.counts_of(self.test_corpus, d, rare)
        merges, pairs = rare == "merge" and d < corpus.types, int(counts.data.sum())
        nbytes = 16 * (counts.nnz + getattr(held_out, "nnz", 0))
        return CorpusSampler(counts, rare, held_out, corpus.context == 1, merges, pairs, nbytes)

    def smaller(self, point: Point, contexts: int) -> tuple[Sampler, Point]:
        sampler = self.sampler(d := min(point.d, round(contexts ** (1 / self.corpus.context))))
        return sampler, point._replace(d=d, n=min(point.n, sampler.pairs))

    def token_ids(self, d: int) -> np.ndarray | None:
        if not np.issubdtype(self.corpus.words.type.to_pandas_dtype(), np.integer):
            return None
        ids = self.corpus.token_ids(d)  # an end of text that has no id keeps the one it was given
        return np.where(ids < 0, self.corpus.words[:d].to_numpy(zero_copy_only=False), ids)

    def record(self, home: Path) -> dict[str, Any]:
        """Its source may change, but not its content."""
        recipe, test = self.recipe, self.test_corpus
        source = {"files": [relative(file, home) for file in recipe.files]}
        if test:  # other test files have not been checked against the cube's
            source["test_files"] = [relative(file, home) for file in recipe.test_files]
        source |= {key: relative(value, home) for key, value in recipe.reading.items()}
        return {
            "settings": {"rare": recipe.rare, "alpha": self.alpha},
            "content": self.corpus.digest,
            **({"test_content": test.digest} if test else {}),
            "source": source | ({"large_download": True} if recipe.large_download else {}),
            **({"provenance": self.corpus.provenance} if self.corpus.provenance else {}),
        }
