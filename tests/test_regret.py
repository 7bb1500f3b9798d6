import tracemalloc
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import least_squares_regret, precise_regret, problem, sound_regret
from scipy import sparse
from threadpoolctl import threadpool_info

import rfcube
from rfcube import RfcubeError, embedding, regret_curve, sample
from rfcube.model import regret
from rfcube.model.device import Device
from rfcube.model.gpu import gpu_problem


class SmallTiles(Device):
    chunk = 100
    least_block = 16

    def tile(self, width):
        return 7


@pytest.mark.parametrize("distribution", ["gaussian", "rademacher", "uniform"])
@pytest.mark.parametrize("rows", ["sparse", "zipf"])
def test_agrees_with_dense_least_squares(distribution, rows):
    counts = sample(d=400, n=4000, alpha=1.0, rows=rows, seed=1)
    widths = [300, 0, 1, 17, 128, 129, 17]
    expected = least_squares_regret(counts, embedding(400, 300, 5, distribution), widths)
    assert_allclose(regret_curve(counts, widths, 5, distribution), expected, rtol=1e-10)


@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 10**6), st.booleans())
def test_any_small_problem_agrees_with_least_squares(contexts, words, seed, tiled):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(0.7, (contexts, words))
    counts[0, 0] += 1
    omega = rng.integers(-1, 2, (contexts, 15))  # often dependent, sometimes zero
    found = regret_curve(
        counts, range(16), embedding=omega, device=SmallTiles() if tiled else "cpu"
    )
    assert_allclose(found, least_squares_regret(counts, omega, range(16)), rtol=1e-9, atol=1e-14)
    assert (found >= 0).all()


@pytest.mark.parametrize("alpha", np.arange(0, 4.1, 0.5))
@pytest.mark.parametrize("n", [10**5, 10**15])
def test_every_width_is_within_a_millionth_of_the_sound_reference(alpha, n):
    counts = sample(d=600, n=n, alpha=alpha, seed=2)
    expected = sound_regret(counts, embedding(600, 600, seed=3))
    seen = len(expected)
    # The largest width asked for decides the route, so try several.
    for top in {seen // 20, seen // 5, seen // 2, 9 * seen // 10, seen - 3, seen - 1}:
        found = regret_curve(counts, np.arange(top + 1), seed=3)
        rtol = 1e-9 if alpha <= 1.5 and top <= 0.9 * seen else 1e-6
        assert_allclose(found, expected[: top + 1], rtol=rtol)


@pytest.mark.parametrize(
    ("alpha", "N", "route"), [(1.0, 800, "fast"), (4.0, 800, "deflated"), (2.0, 899, "complete")]
)
def test_one_attempt_is_made_by_the_cheapest_sound_route(alpha, N, route, monkeypatch):
    routes = {name: vars(regret)[f"{name}_curve"] for name in ("fast", "deflated", "complete")}
    calls = []
    for name in routes:
        watched = partial(lambda name, *args: calls.append(name) or routes[name](*args), name)
        monkeypatch.setattr(regret, f"{name}_curve", watched)
    regret_curve(sample(d=900, n=10**15, alpha=alpha), [N])
    assert calls == [route]


@pytest.mark.parametrize("distribution", ["gaussian", "rademacher"])
@pytest.mark.parametrize(("d", "alpha"), [(6, 4.0), (12, 1.0), (30, 7.0)])
def test_agrees_with_sixty_digits(distribution, d, alpha):
    counts = sample(d=d, n=10**15, alpha=alpha, collision=0.4)
    for seed in range(4):
        expected = precise_regret(counts, embedding(d, d, seed, distribution))
        assert_allclose(regret_curve(counts, range(d + 1), seed, distribution), expected, rtol=1e-9)


@pytest.mark.parametrize("device", ["cpu", SmallTiles(2)])
@pytest.mark.parametrize("alpha", [0, 5])
def test_crowded_and_sparse_rows_in_any_order(alpha, device):
    rng, ranks = np.random.default_rng(0), np.arange(1, 421)
    present = rng.random((420, 700)) < 20 / ranks[:, None]
    counts = rng.permutation(present * rng.random(present.shape) * ranks[:, None] ** -float(alpha))
    expected = sound_regret(counts, embedding(420, 420))
    for top in (10, 150, 419):
        found = regret_curve(sparse.csr_array(counts), range(top + 1), device=device)
        assert_allclose(found, expected[: top + 1], rtol=1e-8)


@pytest.mark.parametrize("repeated", [5, 200])
def test_a_dependent_column_under_steep_weights(repeated):
    counts, omega = sample(d=600, n=10**15, alpha=4.0), embedding(600, 600)
    expected = sound_regret(counts, omega)[:301]
    given = np.insert(omega[:, :300], repeated, omega[:, 1] - omega[:, 2], axis=1)
    found = regret_curve(counts, range(302), embedding=given)
    assert_allclose(found, np.insert(expected, repeated, expected[repeated]), rtol=1e-7)


@pytest.mark.parametrize(("alpha", "noise"), [(0, 1e-7), (4, 1e-4), (8, 1e-3)])
def test_an_embedding_that_nearly_spans_the_targets(alpha, noise):
    rng = np.random.default_rng(0)
    rows = rng.dirichlet(np.ones(3), 70)
    counts = sparse.csr_array(rows * np.arange(1.0, 71)[:, None] ** -alpha)
    omega = rows @ rng.normal(size=(3, 40)) + noise * rng.normal(size=(70, 40))
    expected = precise_regret(counts, omega)
    for top in (3, 40):
        found = regret_curve(counts, range(top + 1), embedding=omega)
        assert_allclose(found, expected[: top + 1], rtol=1e-6)


def test_heavy_contexts_whose_signs_are_dependent():
    counts = sparse.csr_array(np.where(np.arange(40) < 3, 1e14, 1)[:, None])
    expected = precise_regret(counts, embedding(40, 20, 3, "rademacher"))
    assert_allclose(regret_curve(counts, range(21), 3, "rademacher"), expected, rtol=1e-6)


@pytest.mark.parametrize(("counts_by", "omega_by"), [(1e-130, 1), (1e130, 1), (1, 1e-160)])
def test_scale_makes_no_difference(counts_by, omega_by):
    counts, omega = sample(d=60, n=10**4, alpha=1.0), embedding(60, 20)
    found = regret_curve(counts * counts_by, 20, embedding=omega * omega_by)
    assert_allclose(found, least_squares_regret(counts, omega, [20])[0], rtol=1e-9)


def test_signs_can_leave_regret_at_full_width():
    counts = sample(d=4, n=1000, alpha=1.0, collision=0.5)
    ranks = [np.linalg.matrix_rank(embedding(4, 4, seed, "rademacher")) for seed in range(20)]
    regrets = [regret_curve(counts, 4, seed, "rademacher") for seed in range(20)]
    assert min(ranks) < 4 == max(ranks)
    assert [value == 0 for value in regrets] == [rank == 4 for rank in ranks]


def test_dependent_columns_across_tiles():
    counts, omega = sample(d=300, n=10**6, alpha=1.0), embedding(300, 290)
    omega[:, 0] = 0
    omega[:, 70] = omega[:, 3]
    omega[:, 200:270] = omega[:, 10:150] @ embedding(140, 70, seed=1)
    widths = [1, 2, 70, 71, 72, 200, 240, 270, 290]
    expected = least_squares_regret(counts, omega, widths)
    assert_allclose(regret_curve(counts, widths, embedding=omega), expected, rtol=1e-9)


@pytest.mark.parametrize("condition", [1e3, 1e5, 1e7])
def test_an_ill_conditioned_embedding_keeps_its_digits(condition):
    counts, basis = sample(d=300, n=10**6, alpha=0.5), embedding(300, 100)
    rotation = np.linalg.qr(embedding(100, 100, seed=1))[0]
    omega = basis * np.geomspace(1, 1 / condition, 100) @ rotation
    expected = least_squares_regret(counts, basis, [100])
    assert_allclose(regret_curve(counts, [100], embedding=omega), expected, rtol=1e-7)


def test_the_identity_embedding_fits_one_context_a_column():
    counts = sample(d=200, n=10**15, alpha=4.0)
    energy = (problem(counts, np.eye(200))[1] ** 2).sum(axis=1)
    expected = np.append(np.cumsum(energy[::-1])[::-1], 0)
    assert_allclose(regret_curve(counts, range(201), embedding=np.eye(200)), expected, rtol=1e-9)


@pytest.mark.parametrize("given", [False, True])
def test_exactly_zero_from_rank_s(given):
    counts = sample(d=300, n=400, alpha=1.0)
    seen = np.count_nonzero(counts.sum(axis=1))
    omega = embedding(300, 300) if given else "gaussian"
    before, *rest = regret_curve(counts, [seen - 1, seen, seen + 1, 300], embedding=omega)
    assert before > 0
    assert rest == [0, 0, 0]


@pytest.mark.parametrize("alpha", [1.0, 4.0])
def test_tiles_and_threads_do_not_change_the_value(alpha):
    counts, widths = sample(d=500, n=10**15, alpha=alpha), np.arange(0, 451, 50)
    expected = regret_curve(counts, widths, device=Device(1))
    for device in (Device(5), SmallTiles(3)):
        assert_allclose(regret_curve(counts, widths, device=device), expected, rtol=1e-9)


def test_counts_in_any_form_are_left_as_they_were():
    dense = np.array([[200, 0, 100], [0, 0, 0], [3, 1, 0]])
    repeats = sparse.coo_array(
        (np.array([100, 100, 100, 0, 3, 1], np.int8), ([0, 0, 0, 1, 2, 2], [0, 0, 2, 1, 0, 1]))
    )
    floats = sparse.csr_array(dense.astype(float))
    for counts in (dense.tolist(), repeats, sparse.csc_matrix(dense), floats):
        assert_allclose(regret_curve(counts, [0, 1]), regret_curve(dense, [0, 1]), rtol=1e-14)
    assert_array_equal(floats.toarray(), dense)


def test_blas_threads_are_restored():
    before = threadpool_info()
    regret_curve(sample(d=500, n=10**5, alpha=1.0), [400])
    assert threadpool_info() == before


@pytest.mark.parametrize(("alpha", "size", "allowance"), [(1.0, 4, 1.75), (4.0, 8, 2.5)])
def test_memory_follows_the_matrix(alpha, size, allowance):
    counts = sample(d=6000, n=10**15, alpha=alpha)
    tracemalloc.start()
    regret_curve(counts, [1500], device=Device(2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size * 6000 * 1500 < peak < allowance * (size * 6000 * 1500 + 8 * 1500**2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"counts": [[1, -1]]}, "not negative"),
        ({"counts": [[np.nan, 1]]}, "finite"),
        ({"counts": [[1e150, 1]]}, "below 1e140"),
        ({"counts": [[1e-150, 0]]}, "scale it up"),
        ({"counts": [[0, 0]]}, "no pairs"),
        ({"counts": [1, 2]}, "matrix"),
        ({"widths": [1.5]}, "whole numbers"),
        ({"widths": [-1]}, "whole numbers"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"embedding": "gausian"}, "did you mean 'gaussian'"),
        ({"embedding": np.ones((3, 2))}, "3 rows, but counts has 2"),
        ({"embedding": np.ones((2, 0))}, "too few for width 1"),
        ({"embedding": np.full((2, 2), np.nan)}, "finite"),
        ({"device": "tpu"}, "device"),
    ],
)
def test_bad_arguments_name_the_cause(arguments, message):
    with pytest.raises(RfcubeError, match=message):
        regret_curve(**{"counts": [[1, 2], [3, 4]], "widths": [1], **arguments})


@pytest.mark.skipif(gpu_problem() is None, reason="this machine has a GPU")
def test_asking_for_a_missing_gpu_is_an_error():
    with pytest.raises(RfcubeError, match="no GPU works"):
        regret_curve([[1, 2], [3, 4]], [1], device="gpu")


@pytest.mark.parametrize(("n", "N"), [(10**6, 20), (10**6, 200), (10**6, 300), (300, 250)])
def test_fit_is_the_least_norm_solution(n, N):
    counts = sample(d=300, n=n, alpha=1.0)
    model = rfcube.fit(counts, N, seed=4)
    assert_array_equal(model.omega, embedding(300, N, seed=4))
    expected = np.linalg.lstsq(*problem(counts, model.omega), rcond=None)[0]
    assert_allclose(model.theta, expected, atol=1e-8 * np.abs(expected).max())


@pytest.mark.parametrize("rank", [0, 5])
def test_fit_with_dependent_columns(rank):
    counts = sample(d=40, n=5000, alpha=1.0)
    omega = embedding(40, 5)[:, :rank] @ embedding(5, 12, seed=1)[:rank]
    expected = np.linalg.lstsq(*problem(counts, omega), rcond=1e-10)[0]
    assert_allclose(rfcube.fit(counts, 12, embedding=omega).theta, expected, atol=1e-10)


@pytest.mark.parametrize("k", [1, 3])
def test_predict_ranks_the_dense_scores(k):
    model = rfcube.fit(sample(d=60, n=10**5, alpha=1.0), 20)
    contexts = np.array([[5, 0], [59, 5]])
    expected = np.argsort(-(model.omega @ model.theta)[contexts])[..., :k]
    assert_array_equal(model.predict(contexts, k), expected)
    with pytest.raises(RfcubeError, match="from 0 to 59"):
        model.predict([60])
