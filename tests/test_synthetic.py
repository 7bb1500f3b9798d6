import hashlib
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from rfcube import RfcubeError, sample
from rfcube.counts import Contexts
from rfcube.data.drawing import categories, distinct_words, multinomial, stream, subsample
from rfcube.data.earlier_numpy import EarlierSeed
from rfcube.data.synthetic import Rows, draw, zipf_probabilities


@given(st.integers(10, 300), st.integers(1, 10**15), st.floats(0, 16), st.booleans())
def test_a_sample_has_n_pairs(d, n, alpha, zipf_rows):
    counts = sample(d, n, alpha, rows="zipf" if zipf_rows else "sparse")
    assert (counts.shape, counts.sum()) == ((d, d), n)
    assert counts.data.min() > 0
    assert np.count_nonzero(counts.toarray()) == counts.nnz


def test_the_stream_is_pinned():
    # Stored cubes depend on these; if NumPy's streams change, they refuse to grow old fibres.
    samples = [sample(200, 10**4, 1.0, seed=3, rows=rows) for rows in ("sparse", "zipf")]
    samples.append(subsample(stream("corpus", "merge", 200, 500, 3), samples[0], 500))
    digests = [hashlib.sha256(s.toarray().astype("<i8")).hexdigest()[:12] for s in samples]
    assert digests == ["7677e7f31e2f", "669a0b228225", "849ad83eacba"]


PINNED = {
    (
        2000,
        4 * 10**6,
        1.0,
        None,
        0,
        "zipf",
    ): "1e67510a198f",  # two blocks; rows of each kind
    (10**5, 10**5, 0.3, None, 1, "zipf"): "73327e06028c",  # rows × successors is past 32 bits
    (3000, 10**6, 0.8, 0.002, 2): "4a11f5aa23bd",
    (10**5, 10**15, 1.3, 0.1, 3): "d777eda3c213",
}


@pytest.mark.parametrize("arguments", PINNED, ids=str)
def test_large_samples_are_those_of_version_0_1_with_numpy_2_4(arguments):
    d, n, alpha, collision, seed, *_ = arguments
    counts = draw(Rows(collision), zipf_probabilities(d, alpha), n, alpha, EarlierSeed(seed))
    content = np.concatenate([counts.data, counts.indices, counts.indptr], dtype="<i8")
    assert hashlib.sha256(content).hexdigest()[:12] == PINNED[arguments]


def test_a_large_sample_is_that_of_version_0_1_with_numpy_2_6():
    counts = sample(3000, 10**6, 0.8, 0.002, 2)
    content = np.concatenate([counts.data, counts.indices, counts.indptr], dtype="<i8")
    assert hashlib.sha256(content).hexdigest()[:12] == "3831b1209ca7"


@given(st.integers(1, 3000), st.integers(0, 70_000), st.sampled_from([0, 0.7, 2, 16]))
def test_categories_are_those_of_bisection(m, size, alpha):
    weights = zipf_probabilities(m, alpha)
    expected = weights[:-1].cumsum().searchsorted(stream("test").random(size), side="right")
    assert_array_equal(categories(stream("test"), size, weights), expected)


@given(st.lists(st.integers(0, 12), max_size=30), st.sampled_from([48, 200, 2**57]))
def test_the_later_of_two_equal_successors_is_drawn_again(lengths, d):
    rng, rows = stream("test"), np.arange(len(lengths)).repeat(lengths)
    words, again = np.zeros_like(rows), list(range(len(rows)))
    while again:
        words[again] = rng.integers(d, size=len(again))
        drawn = sorted(zip(rows, words, range(len(rows)), strict=True))
        again = [this[2] for last, this in pairwise(drawn) if this[:2] == last[:2]]
    assert_array_equal(distinct_words(stream("test"), np.array(lengths, int), d), words)


@pytest.mark.parametrize(("n", "alpha"), [(10**5, 1.0), (10**15, 0.0), (10**15, 4.0)])
def test_contexts_follow_zipf(n, alpha):
    totals = sample(2000, n, alpha).sum(axis=1)
    assert stats.chisquare(totals, n * zipf_probabilities(2000, alpha)).pvalue > 0.01


def test_rare_contexts_have_the_right_variance_in_a_huge_sample():
    p = zipf_probabilities(32, 8.0)
    counts = multinomial(stream("test"), np.full(300_000, 10**15), p)
    assert_allclose(counts.var(axis=0), 1e15 * p * (1 - p), rtol=0.01)


@pytest.mark.parametrize("collision", [1, 0.9, 0.5, 0.3, 0.1, 1 / 49, 1 / 60])
def test_every_row_has_the_collision_probability(collision):
    counts = sample(60, 10**15, 0.5, collision).toarray()
    rows = counts / counts.sum(axis=1, keepdims=True)
    assert_allclose((rows**2).sum(axis=1), collision, rtol=1e-5)
    assert (np.count_nonzero(rows, axis=1) == np.ceil(1 / collision - 1e-9)).all()


def test_zipf_rows_are_different_rearrangements():
    counts = sample(50, 10**15, 1.0, rows="zipf").toarray()
    rows = counts / counts.sum(axis=1, keepdims=True)
    assert_allclose(-np.sort(-rows), np.tile(zipf_probabilities(50, 1.0), (50, 1)), rtol=1e-4)
    assert len(np.unique(rows.argsort(), axis=0)) == 50


@pytest.mark.parametrize("rows", ["sparse", "zipf"])
def test_the_estimate_of_a_is_unbiased_with_few_pairs(rows):
    found = [Contexts.of(sample(3000, 15_000, 0.7, rows=rows, seed=s)).collision for s in range(20)]
    truth = 0.1 if rows == "sparse" else (zipf_probabilities(3000, 0.7) ** 2).sum()
    assert stats.ttest_1samp(found, truth).pvalue > 0.01


@pytest.mark.parametrize("d", [4, 12])
def test_successors_are_uniform_and_distinct(d):
    words = distinct_words(stream("test"), np.full(40_000, 3), d).reshape(-1, 3)
    triples, counts = np.unique(words, axis=0, return_counts=True)
    assert len(triples) == d * (d - 1) * (d - 2)
    assert stats.chisquare(counts).pvalue > 0.01


def test_subsampling_is_hypergeometric():
    counts, rng = sparse.csr_array([[5, 0], [3, 4]]), stream("test")
    drawn = np.array([subsample(rng, counts, 6).toarray().ravel()[[0, 2, 3]] for _ in range(3000)])
    outcomes, seen = np.unique(drawn, axis=0, return_counts=True)
    chances = stats.multivariate_hypergeom.pmf(outcomes, [5, 3, 4], 6)
    assert stats.chisquare(seen, chances / chances.sum() * 3000).pvalue > 0.01


@pytest.mark.parametrize("n", [1, 10**10, 10**13 - 1])
def test_subsampling_ten_trillion_pairs(n):
    counts = sample(100, 10**13, 1.0)
    drawn = subsample(stream("test"), counts, n)
    assert drawn.sum() == n
    assert (counts - drawn).min() >= 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 1e16}, "n must be at most"),
        ({"d": 10.5}, "d must be a whole number"),
        ({"alpha": -0.1}, "alpha must be at least 0"),
        ({"collision": 0.001}, "at least 1/d"),
        ({"collision": 0.5, "rows": "zipf"}, "cannot be set"),
        ({"d": 1e6, "n": 1e15, "rows": "zipf"}, "above the limit"),
    ],
)
def test_bad_arguments_name_the_cause(change, message):
    with pytest.raises(RfcubeError, match=message):
        sample(**{"d": 100, "n": 1000, "alpha": 1.0, **change})
