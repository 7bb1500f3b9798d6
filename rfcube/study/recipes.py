"""Recipes: what a label on the dataset axis stands for. Each is some data and an embedding."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from rfcube.cures import cures
from rfcube.data.files.hub import OPENWEBTEXT2, WIKITEXT_2
from rfcube.errors import RfcubeError
from rfcube.schema import Point
from rfcube.study import corpus_data, synthetic_data
from rfcube.study.embedding_recipes import EmbeddingRecipe, parse_embedding
from rfcube.study.functions import relative
from rfcube.study.samplers import Data, DataRecipe, FibreMaker, Sampler
from rfcube.study.settings import flag, keyed
from rfcube.usercode.loading import Loader

BUILT_IN: dict[str, dict[str, str]] = {
    "zipf": {},
    "wikitext-2": {
        "files": f"${{WIKITEXT_2_TRAIN:-{WIKITEXT_2}}}",
        "test_files": f"${{WIKITEXT_2_TEST:-{WIKITEXT_2.replace('/train-', '/test-')}}}",
    },
    "openwebtext2": {"files": f"${{OPENWEBTEXT2:-{OPENWEBTEXT2}}}"},
}
MODEL_KEYS = ("embedding", "intercept")


class Recipe(NamedTuple):
    data: DataRecipe
    embedding: EmbeddingRecipe
    intercept: bool


class ReadyRecipe(NamedTuple):
    """A recipe whose files have been read."""

    data: Data
    embedding: EmbeddingRecipe
    intercept: bool
    measures: Mapping[str, str]  # where the users' measures that it is asked for were found

    def _maker(self, sampler: Sampler, d: int) -> FibreMaker:
        embedder = self.embedding.embedder(self.data, d)
        return FibreMaker(sampler, self.embedding.setting, embedder, self.intercept)

    def maker(self, d: int) -> FibreMaker:
        return self._maker(self.data.sampler(d), d)

    def smaller(self, point: Point, contexts: int) -> tuple[FibreMaker, Point]:
        """The same dataset with about this many contexts."""
        sampler, small = self.data.smaller(point, contexts)
        return self._maker(sampler, small.d), small

    def record(self, home: Path) -> dict[str, Any]:
        """The entry in a cube's attributes, with paths from `home`."""
        record, embedding = self.data.record(home), self.embedding.record(home)
        record["settings"] |= {"embedding": self.embedding.setting}
        record["settings"] |= {"intercept": True} if self.intercept else {}
        for key in ("source", "provenance"):
            record[key] = record.get(key, {}) | embedding.get(key, {})
        record["measures"] = {name: relative(x, home) for name, x in self.measures.items()}
        breaks = [
            *record.get("breaks", ()),
            *embedding["breaks"],
            *["no_intercept"] * self.intercept,
        ]
        return {key: value for key, value in (record | {"breaks": breaks}).items() if value}


def parse_data(settings: Mapping[str, Any], loader: Loader) -> DataRecipe:
    """A recipe with `files` is a corpus."""
    if "files" in settings:
        _refuse(settings, synthetic_data.KEYS, "is for synthetic data, but files are given")
        return corpus_data.CorpusRecipe.parse(settings, loader.folder)
    _refuse(settings, corpus_data.KEYS, "is for a corpus, but no files are given")
    return synthetic_data.SyntheticData.parse(settings, loader)


def parse_recipe(
    settings: Any, loader: Loader, defaults: Mapping[str, str] | None = None
) -> Recipe:
    settings = keyed(settings, (*corpus_data.KEYS, *synthetic_data.KEYS, *MODEL_KEYS))
    settings = settings if "files" in settings else {**(defaults or {}), **settings}
    intercept, data = flag(settings, "intercept"), parse_data(settings, loader)
    return Recipe(
        data, parse_embedding(settings.get("embedding", "gaussian"), data, loader), intercept
    )


def _refuse(settings: Mapping[str, Any], keys: tuple[str, ...], reason: str) -> None:
    for key in keys:
        if key in settings:
            raise RfcubeError(f"'{key}' {reason}")


def _change(key: str, before: Any, now: Any) -> str:
    names = {str(x).partition("@")[0] for x in (before, now) if "@" in str(x)}
    if "@" in str(before) and "@" in str(now) and len(names) == 1:
        what = (
            "matrix" if names == {"matrix"} else f"code of '{min(names)}', or a value that it uses,"
        )
        return f"for {key}, the {what} is not the same"
    return f"{key} was {before} and is {now}"


def check_unchanged(label: str, stored: Mapping[str, Any], current: Mapping[str, Any]) -> None:
    """Refuse to mix two meanings of one label."""
    before, now = stored["settings"], current["settings"]
    tests = {record["test_content"] for record in (stored, current) if "test_content" in record}
    if stored.get("content") != current.get("content"):
        change = "its corpus, or the way it is split into words and contexts, has changed"
    elif len(tests) > 1:
        change = "its test files have changed"
    elif changed := [key for key in {**before, **now} if before.get(key) != now.get(key)]:
        change = "its recipe has changed: " + ", ".join(
            _change(key, before.get(key, "unset"), now.get(key, "unset")) for key in changed
        )
    else:
        return
    raise RfcubeError(
        f"dataset '{label}' is already in the cube, but {change}. {cures('dataset', label)}"
    )
