"""What a recipe's `embedding` stands for: a built-in kind, a user's function or a fixed matrix."""

import functools
import hashlib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from rfcube.data import pretrained
from rfcube.data.files.hub import HUB_MODEL
from rfcube.data.tokenizing import TokenizerFile, find_tokenizer
from rfcube.errors import RfcubeError, nearest
from rfcube.measures.embedders import BUILT_IN_EMBEDDERS, Embedder, embedder
from rfcube.model.device import Device
from rfcube.study.functions import found, relative
from rfcube.study.samplers import Data, DataRecipe
from rfcube.study.settings import expanded, location
from rfcube.usercode.function import code_of, name_of, portable
from rfcube.usercode.loading import Loader, is_reference


class EmbeddingRecipe(Protocol):
    @property
    def setting(self) -> str:
        """What the cube records, which changes whenever the embedding does."""

    def embedder(self, data: Data, d: int) -> Embedder: ...

    def record(self, home: Path) -> dict[str, Any]:
        """Its `source`, `breaks` and `provenance`."""


@dataclass(frozen=True)
class _ByFunction:
    setting: str
    _embedder: Embedder
    _reference: str | None = None

    def embedder(self, data: Data, d: int) -> Embedder:
        return self._embedder

    def record(self, home: Path) -> dict[str, Any]:
        breaks = ["iid_embedding"] * (not self._embedder.iid)
        breaks += ["gaussian_embedding"] * (self.setting != "gaussian")
        source = {"embedding": relative(self._reference, home)} if self._reference else {}
        return {"source": source, "breaks": breaks}


def _check_repeatable(given: Embedder) -> None:
    """On a tiny case. Otherwise a cell would depend on the run, or on the other widths."""
    try:
        first, again, narrow = (
            np.abs(given.at(24, N, 0).block(np.arange(24), np.arange(4), Device(1)))
            for N in (8, 8, 4 if given.nested else 8)
        )
    except Exception:  # it may serve only real sizes; if not, the run says so
        return
    name, rounding = name_of(given.function), 1e-4 * first.max()
    if np.abs(again - first).max() > rounding:
        raise RfcubeError(
            f"the embedding '{name}' gives another Ω at each call: take all randomness from `rng`"
        )
    if np.abs(narrow - first).max() > rounding:
        raise RfcubeError(
            f"the embedding '{name}' is not nested: its Ω at N = 4 is not the first columns of "
            "that at N = 8. Draw it with shape (N, d) and transpose it, or remove nested=True"
        )


def _vocabulary(tokenizer: Any) -> dict[str, int] | None:
    from tokenizers import Tokenizer

    if not isinstance(tokenizer, TokenizerFile):
        return None
    return Tokenizer.from_str(tokenizer.path.read_text(encoding="utf-8-sig")).compile().get_vocab()


def _first_columns(matrix: np.ndarray, d: int, N: int) -> np.ndarray:
    return matrix[:, :N]


@dataclass(frozen=True)
class _ByMatrix:
    _source: str  # a file, or a Hub model
    _data: DataRecipe

    @functools.cached_property
    def _read(self) -> tuple[np.ndarray, dict[str, str]]:
        if file := pretrained.FILE.fullmatch(self._source):
            return pretrained.file_matrix(Path(file[1]), file[2]), {}
        model, _, revision = self._source.partition("@")
        self._check_tokenizer()
        matrix, commit = pretrained.hub_matrix(model, revision or "main")
        return matrix, {"embedding_revision": commit}

    def _check_tokenizer(self) -> None:
        """Another tokeniser's ids would pick rows that mean other words."""
        if (name := self._data.tokenizer) and name != self._source:
            used, own = find_tokenizer(name), find_tokenizer(self._source)
            if _vocabulary(used) != _vocabulary(own):
                raise RfcubeError(
                    f"the rows of {self._source} follow its own token ids, not those of '{name}': "
                    f"set tokenizer = '{self._source}'"
                )

    @functools.cached_property
    def setting(self) -> str:
        matrix = self._read[0]
        digest = hashlib.sha256(str(matrix.shape).encode())
        for rows in np.array_split(matrix, matrix.size // 2**22 + 1):
            digest.update(np.ascontiguousarray(rows, "<f8").data)
        return f"matrix@{digest.hexdigest()[:16]}"

    def embedder(self, data: Data, d: int) -> Embedder:
        matrix, ids = self._read[0], data.token_ids(d)
        if ids is None and not pretrained.FILE.fullmatch(self._source):
            raise RfcubeError(
                f"the rows of {self._source} follow token ids, which this dataset's words lack: "
                f"give a corpus, with tokenizer = '{self._source}'"
            )
        rows = np.arange(d) if ids is None else ids
        if rows.max() >= len(matrix):
            needs = f"d = {d:,}" if ids is None else f"the token id {rows.max():,}"
            raise RfcubeError(f"{self._source} has {len(matrix):,} rows, too few for {needs}")
        aligned = np.asarray(matrix[rows])
        aligned[rows < 0] = 0  # an end of text with no id, which would take the last token's row
        made = embedder(functools.partial(_first_columns, aligned), nested=True)
        return replace(made, widest=aligned.shape[1], nbytes=aligned.nbytes, is_free=True)

    def record(self, home: Path) -> dict[str, Any]:
        return {
            "source": {"embedding": relative(self._source, home)},
            "breaks": ["iid_embedding", "gaussian_embedding"],
            "provenance": self._read[1],
        }


def parse_embedding(setting: Any, data: DataRecipe, loader: Loader) -> EmbeddingRecipe:
    text = expanded("embedding", setting) if isinstance(setting, str | os.PathLike) else ""
    if text.lower() in BUILT_IN_EMBEDDERS:
        return _ByFunction(text.lower(), BUILT_IN_EMBEDDERS[text.lower()])
    if callable(setting) or is_reference(text):
        given, reference = found("embedding", setting, loader)
        described = given if isinstance(given, Embedder) else embedder(given)
        made = replace(described, function=portable(described.function))
        _check_repeatable(made)
        # Nested widths are cut from the widest, which may not be what a call at each would give.
        return _ByFunction(code_of(made.function) + " nested" * made.nested, made, reference)
    is_file = pretrained.FILE.fullmatch(text)
    if not is_file and os.path.isfile(loader.folder / text):  # noqa: PTH113 (it never raises)
        raise RfcubeError(f"embedding: save the matrix in {text} as a .npy or .safetensors file")
    if not (is_file or HUB_MODEL.fullmatch(text)):
        known = [*BUILT_IN_EMBEDDERS, "lab.py:name", "matrix.npy", "openai-community/gpt2"]
        shown = repr(setting) if text else f"a value of type {type(setting).__name__}"
        raise RfcubeError(f"embedding: {shown} is unknown; {nearest(text, known)}")
    if not data.is_bigram:
        raise RfcubeError("a matrix has a row for each word, so context must be 1")
    return _ByMatrix(location("embedding", text, loader.folder) if is_file else text, data)
