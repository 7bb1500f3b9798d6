"""The count matrix, a row for each context and a column for each next word, and its summaries."""

import copy
import itertools
from typing import Any

import numpy as np
from scipy import sparse

from rfcube.errors import RfcubeError


def _from_dense(counts: np.ndarray) -> sparse.csr_array:
    """Three times as fast as SciPy's own conversion, which goes by way of coordinates."""
    present = counts != 0
    at, ends = np.flatnonzero(present), np.count_nonzero(present, axis=1).cumsum()
    data = counts.ravel().take(at).astype(np.float64, copy=False)
    at %= max(1, counts.shape[1])
    return sparse.csr_array((data, at, np.append(0, ends)), counts.shape)


def as_counts(counts: Any) -> sparse.csr_array:
    """Check sparse or dense counts, and give them as floats with no repeated or zero entry."""
    if not sparse.issparse(counts):
        counts = np.asarray(counts)
    if counts.ndim != 2 or counts.dtype.kind not in "biuf":
        raise RfcubeError(
            "counts must be a matrix of real numbers, a row for each context; "
            f"got shape {counts.shape} and type {counts.dtype}"
        )
    if not sparse.issparse(counts):
        counts = _from_dense(counts)
    elif not (counts.format == "csr" and counts.has_canonical_format):
        # Floats first: integers could overflow as repeats are summed.
        counts = sparse.csr_array(counts.astype(np.float64))
        counts.sum_duplicates()
    # A shallow copy takes a tenth of the time that SciPy needs to check the indices again.
    matrix = copy.copy(counts) if isinstance(counts, sparse.csr_array) else sparse.csr_array(counts)
    matrix.data, least = counts.data.astype(np.float64, copy=False), counts.data.min(initial=1)
    if not (least >= 0 and float(counts.data.max(initial=0)) < 1e140):  # they get squared
        raise RfcubeError("counts must be finite and not negative, and below 1e140")
    if least == 0:
        matrix = matrix.copy()
        matrix.eliminate_zeros()
    if matrix.nnz == 0:
        raise RfcubeError("counts holds no pairs")
    matrix.has_canonical_format = True
    return matrix


def _row_sums(data: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Of the entries and of their squares, some rows at a time so that both come from cache."""
    if len(data) <= 2**16:
        return np.array([np.add.reduceat(data, starts), np.add.reduceat(data**2, starts)])
    sums, ends = np.empty((2, len(starts))), np.append(starts, np.int64(len(data)))
    cuts = np.append(starts.searchsorted(np.arange(0, len(data), 2**16)), len(starts))
    for first, last in itertools.pairwise(np.unique(cuts)):
        part, at = data[ends[first] : ends[last]], starts[first:last] - starts[first]
        sums[:, first:last] = np.add.reduceat(part, at), np.add.reduceat(part**2, at)
    return sums


class Contexts:
    """The contexts that occur in checked counts, most frequent first."""

    def __init__(self, counts: sparse.csr_array) -> None:
        seen = (counts.indptr[1:] != counts.indptr[:-1]).nonzero()[0]
        totals, squares = _row_sums(counts.data, counts.indptr[seen])
        if totals.min() < 1e-140:
            raise RfcubeError(
                "a row of counts sums to less than 1e-140: scale it up, or set it to 0"
            )
        order = np.argsort(-totals, kind="stable")
        self.counts = counts
        self.rows = seen[order]
        self.totals = totals[order]
        self.squares = squares[order]
        self.pairs = float(totals.sum())

    @classmethod
    def of(cls, counts: Any) -> Contexts:
        """Summarise a user's counts; a summary passes through."""
        return counts if isinstance(counts, cls) else cls(as_counts(counts))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def energy(self) -> np.ndarray:
        """p̂_k ‖π̂_k‖²: each context's share of the baseline."""
        return self.squares / self.totals / self.pairs

    @property
    def baseline(self) -> float:
        """The regret of W = 0."""
        return float(self.energy.sum())

    @property
    def collision(self) -> float:
        """Â, which is unbiased where A is constant. NaN if no context occurs twice."""
        repeated = self.totals >= 2
        if not repeated.any():
            return np.nan
        totals = self.totals[repeated]
        estimate = ((self.squares[repeated] - totals) / (totals - 1)).sum() / totals.sum()
        return float(np.clip(estimate, 0, 1))
