"""Recipes: what a label on the dataset axis stands for."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rfcube.cube.samplers import CorpusSampler, SyntheticSampler
from rfcube.cube.settings import expanded_path, listed, table
from rfcube.cube.sweeps import alpha_label
from rfcube.data.corpus import RARE, Corpus
from rfcube.data.synthetic import Rows
from rfcube.errors import RfcubeError, one_of
from rfcube.model.streams import DISTRIBUTIONS

BUILT_IN: dict[str, dict[str, Any]] = {"zipf": {}}
_SYNTHETIC_KEYS = ("collision", "rows")
_CORPUS_KEYS = ("files", "tokenizer", "rare", "alpha")


@dataclass(frozen=True)
class SyntheticRecipe:
    rows: Rows
    embedding: str

    def sampler(self, d: int) -> SyntheticSampler:
        return SyntheticSampler(self.rows, self.embedding)

    def record(self, store: Path) -> dict[str, Any]:
        """The entry in a cube's attributes: the settings, with every default written out."""
        collision = self.rows.collision
        rows = {"rows": "zipf"} if collision is None else {"rows": "sparse", "collision": collision}
        return {"settings": {**rows, "embedding": self.embedding}}


@dataclass(frozen=True)
class CorpusRecipe:
    files: list[Path]
    tokenizer: str
    rare: str
    alpha: float | None
    embedding: str

    def count(self, max_d: int | None) -> "CountedRecipe":
        from rfcube.data.reading import read_corpus

        return CountedRecipe(self, read_corpus(self.files, self.tokenizer, max_d))


@dataclass(frozen=True)
class CountedRecipe:
    """A corpus's recipe, once its files have been read."""

    recipe: CorpusRecipe
    corpus: Corpus

    @property
    def alpha(self) -> float:
        return round(self.corpus.alpha, 3) if self.recipe.alpha is None else self.recipe.alpha

    def sampler(self, d: int) -> CorpusSampler:
        counts = self.corpus.counts(d, self.recipe.rare)
        if counts.nnz == 0:
            raise RfcubeError(f"with rare = 'drop', d = {d} leaves no pairs")
        return CorpusSampler(counts, self.recipe.rare, self.recipe.embedding)

    def record(self, store: Path) -> dict[str, Any]:
        """The entry in a cube's attributes. Its source may change, but not its content."""
        recipe = self.recipe
        return {
            "settings": {"rare": recipe.rare, "alpha": self.alpha, "embedding": recipe.embedding},
            "content": self.corpus.digest,
            # Relative, so that a project can move and a shared cube names nobody's home folder.
            "source": {
                "files": [os.path.relpath(path, store.parent) for path in recipe.files],
                "tokenizer": recipe.tokenizer,
            },
        }


Recipe = SyntheticRecipe | CorpusRecipe
ReadyRecipe = SyntheticRecipe | CountedRecipe


def parse_recipe(settings: Any, folder: Path) -> Recipe:
    settings = table(settings, (*_CORPUS_KEYS, *_SYNTHETIC_KEYS, "embedding"))
    embedding = one_of("embedding", settings.get("embedding", "gaussian"), DISTRIBUTIONS)
    if "files" not in settings:
        _refuse(settings, _CORPUS_KEYS, "is for a corpus, but no files are given")
        return SyntheticRecipe(Rows.of(settings.get("rows"), settings.get("collision")), embedding)
    _refuse(settings, _SYNTHETIC_KEYS, "is for synthetic data, but files are given")
    return CorpusRecipe(
        [expanded_path("files", path, folder) for path in listed("files", settings["files"])],
        settings.get("tokenizer", "whitespace"),
        one_of("rare", settings.get("rare", "merge"), RARE),
        alpha_label(settings["alpha"]) if "alpha" in settings else None,
        embedding,
    )


def _refuse(settings: Mapping[str, Any], keys: tuple[str, ...], reason: str) -> None:
    for key in keys:
        if key in settings:
            raise RfcubeError(f"'{key}' {reason}")


def check_unchanged(label: str, stored: Mapping[str, Any], current: Mapping[str, Any]) -> None:
    """Refuse to mix two meanings of one label."""
    before, now = stored["settings"], current["settings"]
    if stored.get("content") != current.get("content"):
        change = "its corpus, or the way it is split into words, has changed"
    elif before != now:
        changed = [key for key in {**before, **now} if before.get(key) != now.get(key)]
        change = "its recipe has changed: " + ", ".join(
            f"{key} was {before.get(key, 'unset')} and is {now.get(key, 'unset')}"
            for key in changed
        )
    else:
        return
    raise RfcubeError(
        f"dataset '{label}' is already in the cube, but {change}. "
        "Restore it, or use a new label or a new store"
    )
