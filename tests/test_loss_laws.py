"""The laws of ridge, descent, the intercept and accuracy, against references and dense fits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import rfcube
from rfcube import RfcubeError, laws, sample
from rfcube.data.synthetic import Rows, true_pairs, zipf_probabilities
from rfcube.laws import accuracy
from rfcube.laws.levels import CountLevels
from rfcube.laws.mixture import scales

D, PAIRS = 240, 900


@pytest.fixture(scope="module")
def thin():
    """A sample that misses many contexts, and the truth that it was drawn from."""
    return sample(D, PAIRS, 1.0, 0.2), true_pairs(
        Rows(0.2), zipf_probabilities(D, 1.0), PAIRS, 1.0, 0
    )


def dense_problem(counts):
    C = counts.toarray().astype(float)
    totals = C.sum(axis=1, keepdims=True)
    return totals / C.sum(), C / np.maximum(totals, 1)


def dense_losses(counts, truth, models):
    """Mean regret and excess test loss of some matrices W."""
    (p, fitted), q = dense_problem(counts), truth.sum(axis=1)[:, None]
    true = truth.toarray() / q
    found = [[(p * (W - fitted) ** 2).sum(), (q * (W - true) ** 2).sum()] for W in models]
    return np.mean(found, axis=0)


def omegas(N, count):
    return np.random.default_rng(N).normal(size=(count, D, N)) / np.sqrt(D)


def ridge_model(counts, omega, ridge, intercept=False):
    p, fitted = dense_problem(counts)
    penalty = np.diag([0.0] * intercept + [max(ridge, 1e-11)] * omega.shape[1])
    omega = np.hstack([np.ones((D, int(intercept))), omega])
    return omega @ np.linalg.solve(omega.T @ (p * omega) + penalty, omega.T @ (p * fitted))


def test_reference_values(wikitext, wikitext_file):
    held_out = rfcube.read_corpus(wikitext_file.with_name("wiki.test.tokens"))
    counts, test, N = wikitext.counts(4096), wikitext.counts_of(held_out, 4096), [16, 256, 2048]
    ridge = laws.ridge_laws(counts, N, [0, 1e-4], test)
    rates = 4096 / (2 * np.array(N) * counts.sum(axis=1).max() / wikitext.tokens)
    descent = laws.descent_laws(counts, N, 100, test, rates=rates)
    found = [laws.refined_law(counts, N), laws.intercept_laws(counts, N).regret]
    found += [ridge.test_loss[:, 0], ridge.regret[:, 1], ridge.test_loss[:, 1], *descent]
    expected = [
        [0.0791308, 0.0544303, 0.9840740, 0.0801210, 0.9851816, 0.0789473, 0.9840740],
        [0.0468071, 0.0350253, 0.9534765, 0.0490136, 0.9553797, 0.0493279, 0.9558222],
        [0.0170858, 0.0129435, 0.9275482, 0.0266516, 0.9348512, 0.0431048, 0.9500568],
    ]
    assert_allclose(np.column_stack(found), expected, rtol=0, atol=6e-8)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("N", [40, 100, 240])
def test_ridge_laws_against_dense_fits(thin, N, intercept):
    counts, truth = thin
    ridges = [0, 1e-4, 3e-3]
    law = (laws.intercept_laws if intercept else laws.ridge_laws)(counts, N, ridges, truth)
    for ridge, regret, loss in zip(ridges, *np.squeeze(law), strict=True):
        models = (ridge_model(counts, omega, ridge, intercept) for omega in omegas(N, 16))
        expected = dense_losses(counts, truth, models)
        assert_allclose([regret, loss - laws.loss_floor(truth)], expected, rtol=0.03, atol=1e-9)


@pytest.mark.parametrize("N", [60, 240])
def test_descent_laws_against_dense_fits(thin, N):
    counts, truth = thin
    (p, fitted), steps, found, expected = dense_problem(counts), [1, 16, 17, 300, 10**6], [], []
    for omega in omegas(N, 10):
        s, V = np.linalg.eigh(omega.T @ (p * omega))
        s, V = s[s > 1e-12], V[:, s > 1e-12]
        gains = [(1 - (1 - s / s[-1]) ** t) / s for t in steps]
        models = [omega @ V * gain @ (V.T @ omega.T @ (p * fitted)) for gain in gains]
        expected.append([dense_losses(counts, truth, [W]) for W in models])
        found.append(laws.descent_laws(counts, N, steps, truth, rates=1 / s[-1]))
    expected, floor = np.mean(expected, axis=0), [0, laws.loss_floor(truth)]
    assert_allclose(np.mean(found, axis=0)[:, 0].T - floor, expected, rtol=0.03, atol=1e-9)
    unaided = np.squeeze(laws.descent_laws(counts, N, steps, truth)).T - floor
    assert_allclose(unaided, expected, rtol=0.04, atol=1e-9)


@pytest.mark.parametrize("alpha", [0, 1, 4])
def test_pooled_levels_give_the_plain_sums(alpha):
    counts, truth = (
        sample(3000, 10**14, alpha),
        true_pairs(Rows(0.1), zipf_probabilities(3000, alpha), 10**14, alpha, 0),
    )
    c, q = counts.sum(axis=1), truth.sum(axis=1)
    fitted = sparse.diags_array(1 / np.maximum(c, 1)) @ counts
    p, a, qb = c / c.sum(), (fitted * fitted).sum(axis=1), (fitted * truth).sum(axis=1)
    for N, ridge in [(10, 1e-3), (1000, 1e-12), (5000, 1e-9)]:
        x = optimize.brentq(
            lambda x, N=N, ridge=ridge: (p / (p + np.exp(x))).sum() + ridge * 3000 / np.exp(x) - N,
            -80,
            20,
        )
        h, rest = p / (p + np.exp(x)), np.exp(x) / (p + np.exp(x))
        noise = h**2 @ a / (N - h @ h)
        expected = p @ (rest**2 * (a + noise)), 1 + q @ (h**2 * a + rest**2 * noise) - 2 * h @ qb
        assert_allclose(np.ravel(laws.ridge_laws(counts, N, ridge, truth)), expected, rtol=1e-9)


@given(st.integers(1, 300), st.floats(0, 4), st.floats(0, 15), st.floats(0.2, 5))
def test_the_ends_of_every_axis(d, alpha, digits, haste):
    n = int(10**digits)
    counts, truth = (
        sample(d, n, alpha, 1.0),
        true_pairs(Rows(1.0), zipf_probabilities(d, alpha), n, alpha, 0),
    )
    levels = CountLevels.of(counts, truth)
    S = levels.seen
    N = np.array([0, 1, S // 2, S - 1, S, S + 1, 9 * S])
    ridge = laws.ridge_laws(levels, N, [0, 1e-300, 1e-30, 1e-4, 1e20])
    assert_allclose(ridge.regret[:, 0], laws.context_law(counts, N), rtol=1e-9)
    assert np.isinf(ridge.test_loss[:, 0]).tolist() == ((N == S) & (d > S)).tolist()
    assert_allclose(np.array(ridge)[:, :, -1], 1)
    rates = haste * d / np.maximum(N, 1) / levels.shares[0]
    steps = [0, 1, 2, 16, 17, 1000, 10**9, 10**15]
    for descent in (laws.descent_laws(levels, N, steps, rates=x) for x in (None, rates)):
        assert np.isfinite(descent).all()
        assert (descent.regret >= ridge.regret[:, :1] * (1 - 1e-5)).all()
        assert (descent.regret < 1 + 1e-6).all()
        assert_allclose(np.array(descent)[:, :, 0], 1)
    if n < 10**8:  # so that 10¹⁵ steps are enough
        assert_allclose(descent.regret[N != S, -1], ridge.regret[N != S, 0], 1e-3, 1e-12)
    assert not np.isnan(laws.intercept_laws(counts, N, [0, 1e-4], truth)).any()


@given(st.floats(0, 4), st.integers(1, 900), st.floats(-40, 5), st.floats(0, 3.09))
def test_the_complex_fixed_point_solves_its_equation(alpha, N, size, angle):
    levels, ridge = CountLevels.of(sample(300, 10**9, alpha)), np.exp(size + 1j * angle)
    nu = scales(levels, np.array([1.0 * N]), np.array([[ridge]])).nu.item()
    assert nu.imag >= 0
    assert_allclose(levels.number @ (levels.shares / (levels.shares + nu)) + ridge * 300 / nu, N)


def test_test_pairs_may_have_more_rows(thin):
    counts, truth = thin
    cut, padded = counts[:200], sparse.vstack([counts[:200], sparse.csr_array((40, D))])
    for law in (laws.ridge_laws, laws.intercept_laws):
        assert_allclose(law(cut, 50, 1e-3, truth, rows=D), law(padded, 50, 1e-3, 7 * truth))
    found = [laws.accuracy_law(C, 50, 3, np.random.default_rng(0), truth) for C in (cut, padded)]
    assert_allclose(*found)
    assert np.isnan(laws.ridge_laws(counts, [0, 5]).test_loss).all()


@pytest.mark.parametrize(("N", "ridge"), [(24, 0), (100, 0), (240, 0), (150, 1e-3)])
def test_accuracy_law_against_dense_fits(thin, N, ridge):
    counts, truth = thin
    ks, rng = np.array([1, 5, 60]), np.random.default_rng(0)
    models = [ridge_model(counts, omega, ridge).round(6) for omega in omegas(N, 30)]
    # Ties are broken at random.
    ranks = [(rng.random(W.shape) * 1e-7 - W).argsort().argsort() for W in models]
    among_top = np.array([np.mean(np.array(ranks) < k, axis=0) for k in ks])
    for test, joint in ((None, counts / PAIRS), (truth, truth)):
        found = laws.accuracy_law(counts, N, ks, rng, test, ridge)
        assert_allclose(found[0], (among_top * joint.toarray()).sum(axis=(1, 2)), rtol=0.03)


@pytest.mark.parametrize("ridge", [0, 1e-3, 1e9])
@pytest.mark.parametrize(("n", "alpha", "rows"), [(900, 1, "sparse"), (1e6, 1.5, "zipf")])
def test_the_accuracy_law_s_short_lists_change_nothing(n, alpha, rows, ridge, monkeypatch):
    counts, test = (sample(D, n, alpha, seed=seed, rows=rows) for seed in (0, 1))
    found = []
    for cost in (0, np.inf):
        monkeypatch.setattr(accuracy, "_LISTED_COST", cost)
        for pairs in (None, test):
            rng = np.random.default_rng(0)
            found.append(laws.accuracy_law(counts, [3, 60, D], [1, 2, 12], rng, pairs, ridge))
    assert_allclose(found[:2], found[2:], rtol=1e-9)


def test_the_intercept_s_law_against_a_sum_over_every_context(thin):
    (p, fitted), truth = dense_problem(thin[0]), thin[1].toarray()
    widths, ridges = np.arange(1, 200, 5), np.geomspace(1e-7, 1, 9)  # more than share a basis
    found = np.array(laws.intercept_laws(thin[0], widths, ridges, truth))
    for i, j in np.random.default_rng(0).integers([40, 9], size=(12, 2)):
        N, ridge = widths[i], ridges[j]
        nu = optimize.brentq(
            lambda x, N, ridge: (p / (p + x)).sum() + ridge * D / x - N,
            1e-15,
            1e4,
            (N, ridge),
            1e-20,
        )
        h = p / (p + nu)
        mean = (h * fitted).sum(axis=0) / h.sum()
        a, W = ((fitted - mean) ** 2).sum(axis=1, keepdims=True), h * fitted + (1 - h) * mean
        noise = (h**2 * a).sum() / (N - (h**2).sum())
        squares = (W**2).sum(axis=1) + (1 - h[:, 0]) ** 2 * noise
        test_loss = 1 + truth.sum(axis=1) @ squares - 2 * (truth * W).sum()
        assert_allclose(found[:, i, j], [(p * (1 - h) ** 2 * (a + noise)).sum(), test_loss], 1e-9)


@given(st.integers(1, 8), st.sampled_from([1, 2, 3, 5, 10, 40, 1000]), st.integers(0, 999))
def test_on_tiny_data_a_law_is_finite_but_at_the_peak(d, n, seed):
    rng, N = np.random.default_rng(seed), np.arange(1, d + 1)
    truth = rng.dirichlet(np.full(d * d, 0.3))
    counts, truth = rng.multinomial(n, truth).reshape(d, d), truth.reshape(d, d)
    seen = counts.any(axis=1)
    peak = np.outer((seen.sum() == N) & truth[~seen].any(), [True, False])
    for law in (laws.ridge_laws, laws.intercept_laws):
        regret, test_loss = law(counts, N, [0, 1e-9], truth)
        assert ((test_loss == np.inf) == peak).all()
        assert np.isfinite([regret[~peak], test_loss[~peak]]).all()
    assert np.isfinite(laws.descent_laws(counts, N, [0, 1, 99, 1e15], truth)).all()


def test_a_cell_of_the_accuracy_law_stands_alone(thin):
    grid = laws.accuracy_law(thin[0], [0, 10, 50], [1, 4, 999], np.random.default_rng(1))
    assert_allclose(grid[2, 1], laws.accuracy_law(thin[0], 50, 4, np.random.default_rng(1)))
    assert_allclose(grid[0], [1 / D, 4 / D, 1])
    assert_allclose(grid[:, 2], 1)


@pytest.mark.parametrize("alpha", [0, 0.5, 1, 2, 4])
@pytest.mark.parametrize(("d", "n"), [(1, 5), (300, 1), (300, 1e3), (50_000, 1e6), (50_000, 1e15)])
def test_a_zipf_population_has_the_zipf_laws(d, n, alpha):
    shares, N = np.arange(1.0, d + 1) ** -alpha, [0, 1, 30, d // 3, d - 1, d]
    shuffled = np.random.default_rng(0).permutation(7 * shares)
    for population in (laws.Population(shuffled, 0.2), laws.Population.zipf(d, alpha, 0.2)):
        assert_allclose(population.zipf_law(n, N), laws.zipf_law(d, n, N, alpha, 0.2), rtol=1e-8)
        expected = laws.averaged_law(d, n, N, alpha, 0.2)
        assert_allclose(population.averaged_law(n, N), expected, rtol=1e-7)


def test_a_population_s_laws_are_the_mean_of_its_samples():
    rng, d = np.random.default_rng(0), 400
    shares, successors = rng.lognormal(0, 1.5, d) * (np.arange(d) > 9), rng.integers(1, 9, d)
    successors[shares > 5] = 8
    truth = (np.arange(8) < successors[:, None]) * (shares / shares.sum() / successors)[:, None]
    population, N = laws.Population(shares, 1 / successors), [30, 150, 400]
    assert_allclose(population.floor, laws.loss_floor(truth))
    samples = rng.multinomial(1500, truth.ravel(), 60).reshape(-1, d, 8)
    floor = np.reshape([0, population.floor], (2, 1, 1))
    for law, labels in ((laws.ridge_laws, [0, 1e-3]), (laws.descent_laws, [3, 100])):
        mean = np.mean([law(counts, N, labels, truth) for counts in samples], axis=0)
        assert_allclose(law(population.at(1500), N, labels) - floor, mean - floor, rtol=0.04)
    large = rng.multinomial(10**9, truth.ravel()).reshape(d, 8)
    assert_allclose(population.zipf_law(1e9, N), laws.context_law(large, N), rtol=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: laws.ridge_laws([[1]], 1, -1), "ridge must lie"),
        (lambda: laws.ridge_laws([[1]], [[1]]), "N must be a number or a vector"),
        (lambda: laws.ridge_laws([[1]], 1, test=[[1, 1]]), "the columns of the counts"),
        (lambda: laws.descent_laws([[1]], 1, 1.5), "steps must be whole"),
        (lambda: laws.descent_laws([[1]], 1, 1, rates=[1, 2]), "one for each of 1 widths"),
        (lambda: laws.Population([1, -1], 0.1), "shares must lie"),
        (lambda: laws.Population([1, 1], [0.1] * 3), "one for each of 2 shares"),
        (lambda: laws.Population.of_counts([[1, 0], [0, 1]]), "no context occurs twice"),
    ],
)
def test_bad_arguments_name_the_cause(call, message):
    with pytest.raises(RfcubeError, match=message):
        call()
