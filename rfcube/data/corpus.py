"""A counted corpus: its ranked words and its pairs."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from rfcube.counts import Contexts
from rfcube.data.ngrams import Ngrams
from rfcube.data.synthetic import zipf_probabilities
from rfcube.errors import RfcubeError, one_of, whole_number
from rfcube.laws.solver import solve_scale
from rfcube.limits import MAX_ALPHA, MAX_VOCABULARY

EOS = "<eos>"
RARE = ("merge", "drop")


def zipf_exponent(frequencies: np.ndarray) -> float:
    """The maximum-likelihood α of p_k ∝ k^−α, for counts in falling order."""
    logs = np.log(np.arange(1, len(frequencies) + 1))
    if (observed := frequencies @ logs / frequencies.sum()) >= logs.mean() * (1 - 1e-12):
        return 0.0

    def sums(alpha: np.ndarray) -> tuple[Any, Any, Any]:
        """The mean log rank under this α, which falls to the observed one, and how fast."""
        weights = np.exp(-alpha * logs)
        weights /= weights.sum()
        mean = weights @ logs
        slope = alpha * (weights @ (logs - mean) ** 2)
        return mean, observed, slope * observed / (mean + observed)

    one = np.ones(1)
    return float(min(solve_scale(sums, one, 1e-14, MAX_ALPHA, start=one)[0], MAX_ALPHA))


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
    words : pyarrow.Array
        The word, or the token id, of each rank; as far as `max_d`. Among token ids read with no
        `eos_id`, -1 is `<eos>`.
    digest : str
        A hash of all the pairs, whatever files they came in.
    null_records : int
        Records skipped because their text was null.
    passed_over : list of str
        Files beside the data that were not read, such as a README.
    ngrams : Ngrams or None
        The counts for contexts of more than one word.
    trained_tokenizer : pathlib.Path or None
        The tokenizer.json of a BPE that was trained on this corpus.
    end_ids : dict
        For text that a model tokenised: the id under which `<eos>` is counted, and the id that
        ends a text for that model, or -1.
    provenance : dict
        The versions of the tokeniser's libraries, and the commit of whatever came from the Hub.
    files : list of str
        The files that were read, in order.
    members, member_count : list of str, int
        The first thousand members of archives that were read, and the number of all.
    notes : list of str
        What may be unexpected, such as an `eos_id` that never occurs.
    """

    frequencies: np.ndarray
    pairs: sparse.csr_array
    words: Any
    digest: str
    null_records: int = 0
    passed_over: list[str] = field(default_factory=list)
    ngrams: Ngrams | None = None
    trained_tokenizer: Path | None = None
    end_ids: dict[int, int] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    members: list[str] = field(default_factory=list)
    member_count: int = 0
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return (
            f"<Corpus of {self.tokens:,} tokens and {self.types:,} words, alpha {self.alpha:.3f}>"
        )

    @property
    def context(self) -> int:
        """The number of words in a context."""
        return self.ngrams.length if self.ngrams else 1

    @property
    def complete(self) -> bool:
        """Whether every word has a row of its own in `pairs`."""
        return len(self.words) == self.types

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

    def _size(self, d: int | str) -> int:
        size = self.types if d == "all" else whole_number("d", d, 1, MAX_VOCABULARY)
        if size > self.types:
            raise RfcubeError(f"d = {size:,} is above the corpus's {self.types:,} distinct words")
        if size > len(self.words):
            raise RfcubeError(f"d = {size:,} needs the corpus to be read with a larger max_d")
        return size

    def token_ids(self, d: int | str = "all") -> np.ndarray:
        """The tokeniser's own id for each rank below d, as int64.

        `<eos>` gets `eos_id`, or else the tokeniser's end-of-text id, or else -1.
        """
        words = self.words[: self._size(d)].to_numpy(zero_copy_only=False)
        if words.dtype.kind not in "iu":
            raise RfcubeError(
                "this corpus's words have no token ids: set `tokenizer` to a Hub model, such as "
                "'openai-community/gpt2', or to a tokenizer.json"
            )
        ids = words.astype(np.int64)
        for counted, real in self.end_ids.items():
            ids[words == counted] = real
        return ids

    def counts(self, d: int | str = "all", rare: str = "merge") -> sparse.csr_array:
        """The d × d count matrix; for longer contexts, with a row for each that occurs.

        With `rare="merge"` the rarest words share the last class. With "drop" the pairs that
        hold them are left out.
        """
        size, kept = self._size(d), self.pairs.shape[0]
        rare = one_of("rare", rare, RARE)
        if self.ngrams:
            return self.ngrams.cut(size, rare).matrix()
        if rare == "drop" or size == kept:
            return self.pairs[:size, :size].copy()
        # Row starts and columns are cut to the last class, and the repeats that makes are summed.
        starts = np.append(self.pairs.indptr[:size], self.pairs.indptr[-1])
        entries = self.pairs.data.copy(), np.minimum(self.pairs.indices, size - 1), starts
        merged = sparse.csr_array(entries, (size, size))
        merged.sum_duplicates()
        return merged

    def counts_of(self, other: Corpus, d: int, rare: str = "merge") -> sparse.csr_array:
        """Another corpus's counts in this one's vocabulary, with unknown words as the rarest.

        The rows are those of `counts`, and then any longer contexts that only the other has.
        """
        if other.words.type != self.words.type:
            raise RfcubeError("text and token ids cannot share a vocabulary")
        import pyarrow.compute as pc

        ranks = pc.index_in(other.words, self.words[:d]).fill_null(d).to_numpy().astype(np.int64)
        theirs = (other.ngrams or Ngrams.of_pairs(other.pairs)).cut(d, rare, ranks)
        return theirs.matrix(self.ngrams.cut(d, rare).contexts() if self.ngrams else None)

    def summary(self, d: int | None = None) -> dict[str, Any]:
        """Its sizes, α, and A; the distinct pairs and A are at vocabulary size d.

        `zipf_distance` is the largest gap between the share of tokens in the first k ranks and
        the share that Zipf's law gives them. `zipf_bits` is the Kullback–Leibler divergence.
        """
        size = min(d or self.types, self.types)
        counts = self.pairs if size == self.types and not self.ngrams else self.counts(size)
        distinct, collision = counts.nnz, Contexts.of(counts).collision
        del counts  # it may be large
        observed, zipf = self.frequencies / self.tokens, zipf_probabilities(self.types, self.alpha)
        return {
            "tokens": self.tokens,
            "types": self.types,
            "d": size,
            "distinct_pairs": distinct,
            "alpha": self.alpha,
            "collision": collision,
            "zipf_distance": float(np.abs(np.cumsum(observed - zipf)).max()),
            "zipf_bits": float(rel_entr(observed, zipf).sum() / np.log(2)),
            "null_records": self.null_records,
            "files": self.files,
            "members": self.members,
            "member_count": self.member_count,
            "passed_over": self.passed_over,
            "notes": self.notes,
        }
