"""A ready count matrix in an .npz file."""

import hashlib
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from rfcube.counts import as_counts
from rfcube.data.corpus import Corpus
from rfcube.data.files.containers import explained, head_of
from rfcube.data.files.kinds import refuse_stand_in
from rfcube.errors import RfcubeError
from rfcube.limits import MAX_PAIRS, MAX_VOCABULARY


def _sparse_matrix(path: Path) -> Any:
    """SciPy takes a file's indices on trust, and crashes on wrong ones."""
    matrix = sparse.load_npz(path)
    if matrix.nnz <= 0 or max(matrix.shape) > MAX_VOCABULARY:
        raise ValueError(f"it must have some pairs, and at most {MAX_VOCABULARY:,} words")
    if hasattr(matrix, "indptr"):
        matrix.check_format(full_check=True)
    return matrix


def _load(path: Path) -> sparse.csr_array:
    with path.open("rb") as file, explained(str(path)):
        refuse_stand_in(str(path), head_of(file))
        names = zipfile.ZipFile(file).namelist()
    try:
        return as_counts(np.load(path)[names[0]] if len(names) == 1 else _sparse_matrix(path))
    except Exception as error:  # a damaged array can raise nearly anything
        raise RfcubeError(
            f"{path} is not one count matrix, dense or from scipy.sparse.save_npz: {error}"
        ) from None


def read_matrix(path: Path) -> Corpus:
    """Words are the matrix's rows, ranked by their sums. Those in no pair are left out."""
    counts = _load(path)
    if counts.shape[0] != counts.shape[1]:
        raise RfcubeError(f"{path} has shape {counts.shape}, but a matrix of pairs is square")
    if (counts.data % 1).any() or counts.data.sum() > MAX_PAIRS:
        raise RfcubeError(f"{path} must hold whole counts, at most {MAX_PAIRS:.0e} in all")
    totals = counts.sum(axis=1).astype(np.int64)
    words = np.flatnonzero(totals + counts.sum(axis=0))
    words = words[np.argsort(-totals[words], kind="stable")]
    pairs = counts[words][:, words].astype(np.int64)
    pairs.sort_indices()
    content = np.concatenate([pairs.indptr, pairs.indices, pairs.data], dtype="<i8")
    return Corpus(totals[words], pairs, pa.array(words), hashlib.sha256(content.data).hexdigest())
