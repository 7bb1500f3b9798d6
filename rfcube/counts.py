"""The count matrix, a row for each context and a column for each next word, and its summaries."""

from typing import Any

import numpy as np
from scipy import sparse

from rfcube.errors import RfcubeError


def as_counts(counts: Any) -> sparse.csr_array:
    """Check sparse or dense counts, and give them as floats with no repeated or zero entry."""
    if not sparse.issparse(counts):
        counts = np.asarray(counts)
    if counts.ndim != 2 or counts.dtype.kind not in "biuf":
        raise RfcubeError(
            "counts must be a matrix of real numbers, a row for each context; "
            f"got shape {counts.shape} and type {counts.dtype}"
        )
    # Floats first: integers could overflow as repeats are summed or entries squared.
    matrix = sparse.csr_array(counts.astype(np.float64, copy=False))
    if not matrix.has_canonical_format or not matrix.data.all():
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    if matrix.nnz == 0:
        raise RfcubeError("counts holds no pairs")
    if not (matrix.data.min() > 0 and np.isfinite(matrix.data.max())):
        raise RfcubeError("counts must be finite and not negative")
    return matrix


class Contexts:
    """The contexts that occur in checked counts, most frequent first."""

    def __init__(self, counts: sparse.csr_array) -> None:
        seen = np.flatnonzero(np.diff(counts.indptr))
        starts = counts.indptr[seen]
        totals = np.add.reduceat(counts.data, starts)
        order = np.argsort(-totals, kind="stable")
        self.counts = counts
        self.rows = seen[order]
        self.totals = totals[order]
        self.squares = np.add.reduceat(counts.data**2, starts)[order]
        self.pairs = float(totals.sum())

    @classmethod
    def of(cls, counts: Any) -> "Contexts":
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
