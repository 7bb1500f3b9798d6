"""Reading an embedding matrix from a .npy or .safetensors file, or from a model on the Hub."""

import json
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from rfcube.data.files.hub import commit_of, download
from rfcube.errors import RfcubeError

FILE = re.compile(r"(.+\.(?:npy|safetensors))(?::([^/\\]+))?", re.IGNORECASE)  # and a tensor
_OF_TOKENS = re.compile(
    r"(^|\.)(wte|embed_tokens|embed_in|word_embeddings?|tok_embeddings|shared)\.weight$"
)


def _token_tensor(names: list[str], where: object) -> str:
    found = names if len(names) == 1 else [name for name in names if _OF_TOKENS.search(name)]
    if len(found) != 1:
        raise RfcubeError(
            f"cannot tell which tensor of {where} is the embedding; name a local file's as "
            f"FILE.safetensors:TENSOR. It has {', '.join((found or names)[:8])}"
        )
    return found[0]


def _tensor(path: Path, name: str | None) -> np.ndarray:
    import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            return file.get_tensor(name or _token_tensor(sorted(file.keys()), path))
    except SafetensorError as error:
        raise ValueError(error) from None


def file_matrix(path: Path, tensor: str | None = None) -> np.ndarray:
    """A real matrix, with a row for each token id or rank."""
    if not path.is_file():
        raise RfcubeError(f"there is no file {path}")
    try:
        is_npy = path.suffix.lower() == ".npy"
        matrix = np.lib.format.open_memmap(path, "r") if is_npy else _tensor(path, tensor)
    except RfcubeError:
        raise
    except (ValueError, TypeError) as error:
        raise RfcubeError(f"cannot read a matrix from {path}: {error}") from None
    matrix = matrix.astype(np.float32) if "float" in matrix.dtype.name[1:] else matrix  # bfloat16
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or matrix.size == 0:
        raise RfcubeError(
            f"{path} must hold a matrix of real numbers, not {matrix.dtype} of shape {matrix.shape}"
        )
    return matrix


def hub_matrix(model: str, revision: str) -> tuple[np.ndarray, str]:
    """A model's embedding of its tokens, and the commit that it is from."""
    file, tensor = "model.safetensors", None
    try:
        path = download(model, file, revision, "model")
    except RfcubeError as unsharded:
        with suppress(RfcubeError):
            index = download(model, f"{file}.index.json", revision, "model")
            shards = json.loads(index.read_bytes())["weight_map"]
            file = shards[tensor := _token_tensor(sorted(shards), model)]
        if tensor is None:
            raise unsharded from None
        path = download(model, file, revision, "model")
    return file_matrix(path, tensor), commit_of(path, file)
