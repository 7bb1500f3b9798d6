"""A counted corpus: its ranked words and its pairs."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rfcube.errors import RfcubeError, one_of, whole_number
from rfcube.limits import MAX_ALPHA, MAX_VOCABULARY

EOS = "<eos>"
RARE = ("merge", "drop")


def zipf_exponent(frequencies: np.ndarray) -> float:
    """The maximum-likelihood α of p_k ∝ k^−α, for counts in falling order."""
    logs = np.log(np.arange(1, len(frequencies) + 1))
    observed, alpha = frequencies @ logs / frequencies.sum(), 0.0
    low, high = 0.0, float(MAX_ALPHA)
    for _ in range(100 if len(logs) > 1 else 0):
        p = np.exp(-alpha * logs)
        p /= p.sum()
        mean = p @ logs
        step = (mean - observed) / (p @ (logs - mean) ** 2)
        if abs(step) < 1e-12:
            break
        low, high = (alpha, high) if step > 0 else (low, alpha)
        alpha = alpha + step if low < alpha + step < high else (low + high) / 2
    return float(alpha)


@dataclass(frozen=True, eq=False)
class Corpus:
    """What `read_corpus` returns. Words are ranked from 0 by falling count.

    Attributes
    ----------
    frequencies : numpy.ndarray
        The count of each rank.
    pairs : scipy.sparse.csr_array
        Counts by rank. If the corpus was read with `max_d`, the last row and column hold all
        ranks from `max_d` on.
    digest : str
        A hash of all the pairs, whatever files they came in.
    """

    frequencies: np.ndarray
    pairs: sparse.csr_array
    digest: str

    @property
    def tokens(self) -> int:
        """Tokens, with one `<eos>` a record. It is also the number of pairs."""
        return int(self.frequencies.sum())

    @property
    def types(self) -> int:
        """Distinct words, `<eos>` among them."""
        return len(self.frequencies)

    @functools.cached_property
    def alpha(self) -> float:
        """The maximum-likelihood Zipf exponent over all ranks."""
        return zipf_exponent(self.frequencies)

    def counts(self, d: int | str = "all", rare: str = "merge") -> sparse.csr_array:
        """The d × d count matrix.

        With `rare="merge"` the rarest words share the last class. With "drop" the pairs that
        hold them are left out.
        """
        size = self.types if d == "all" else whole_number("d", d, 1, MAX_VOCABULARY)
        kept = self.pairs.shape[0]
        if size > self.types:
            raise RfcubeError(f"d = {size:,} is above the corpus's {self.types:,} distinct words")
        if size >= kept < self.types:
            raise RfcubeError(f"d = {size:,} is above the max_d = {kept - 1:,} it was read with")
        if one_of("rare", rare, RARE) == "drop" or size == kept:
            return self.pairs[:size, :size].copy()
        # Row starts and columns are cut to the last class, and the repeats that makes are summed.
        starts = np.append(self.pairs.indptr[:size], self.pairs.indptr[-1])
        entries = self.pairs.data.copy(), np.minimum(self.pairs.indices, size - 1), starts
        merged = sparse.csr_array(entries, (size, size))
        merged.sum_duplicates()
        return merged
