"""Ridge and descent against their definitions, on the fast route and on the stable one."""

from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import problem
from scipy import sparse
from test_gpu import gpu  # noqa: F401 (a fixture)
from test_measures import top_k

import rfcube
from rfcube.counts import Contexts
from rfcube.data.synthetic import Rows, true_pairs, zipf_probabilities
from rfcube.measures import filtering
from rfcube.measures.built_in import BUILT_IN_MEASURES
from rfcube.measures.contract import evaluate
from rfcube.measures.embedders import BUILT_IN_EMBEDDERS, embedder
from rfcube.measures.fibre import Fibre
from rfcube.model.device import Device
from rfcube.model.embeddings import BucketEmbedding
from rfcube.model.gpu import select_device
from rfcube.model.spectral import largest_curvatures
from rfcube.schema import Point

LOSSES, ACCURACIES = ["regret", "test_loss"], ["accuracy", "test_accuracy"]
RIDGES = [0, 1e-24, 1e-15, 1e-9, 1e-6, 1e-3, 1, 1e12, 1e30]


@embedder(nested=True)
def repeating(d, N, rng):
    """Whole numbers, so that its columns repeat exactly. It has rank 7."""
    return rng.integers(-9, 10, (d, 7))[:, np.arange(N) % 7]


def one_hot(d, N, rng):
    return sparse.csr_array((rng.normal(size=d), (np.arange(d), rng.integers(N, size=d))), (d, N))


def fibre_of(d, n, alpha, embedding="gaussian", intercept=False, unseen=(), device="cpu"):
    counts = rfcube.sample(d, n, alpha, 0.3).toarray()
    counts[list(unseen)] = 0
    truth = true_pairs(Rows(0.3), zipf_probabilities(d, alpha), n, alpha, 0)
    contexts, origin = (
        Contexts.of(sparse.csr_array(counts)),
        SimpleNamespace(truth=lambda *_: truth),
    )
    made = BUILT_IN_EMBEDDERS.get(embedding, embedding)
    return Fibre(
        Point("", d, n, alpha), 0, contexts, origin, made, intercept, select_device(device)
    )


def scored(fibre, fitter, scores, widths, **labels):
    """An array for each score, from one call."""
    grid = {dim: np.array(at) for dim, at in {"N": widths, **labels}.items()}
    measures = [BUILT_IN_MEASURES[f"{fitter}_{score}".lstrip("_")] for score in scores]
    grids = {x: grid | {"k": np.array([2])} if "accuracy" in x.name else grid for x in measures}
    computed = evaluate(fibre, grids)
    assert computed.failed is None
    shape = [*map(len, grid.values())]
    return np.array([computed.values[x.name].reshape(shape) for x in measures])


def dense_scores(fibre, W, regret):
    counts, truth = fibre.counts.toarray(), fibre.truth.toarray()
    test_loss = 1 + truth.sum(axis=1) @ (W**2).sum(axis=1) - 2 * (truth * W).sum()
    scaled = W / np.maximum(np.abs(W).max(axis=1, keepdims=True), 1e-45)
    scaled *= np.abs(W).max(axis=1, keepdims=True) > 1e-45
    return regret, test_loss, top_k(scaled, counts / counts.sum(), 2), top_k(scaled, truth, 2)


def precise_ridge(fibre, N, ridge):
    """The normal equations, by elimination in 150 digits. A ridge of 0 is the least norm."""
    with mpmath.workdps(150):
        exact = np.vectorize(mpmath.mpf, otypes=[object])
        omega, counts = exact(fibre.omega(N)), exact(1.0 * fibre.counts.toarray())
        totals, width = counts.sum(axis=1)[:, None], omega.shape[1]
        penalties = exact(np.where(np.arange(width) >= fibre.intercept, ridge, 0) + 1e-80)
        system = np.hstack([omega.T @ (totals * omega), omega.T @ counts]) / counts.sum()
        system[:, :width] += np.diag(penalties)
        for j in range(width):
            pivot = system[j] / system[j, j]
            system -= np.outer(system[:, j], pivot)
            system[j] = pivot
        W = omega @ system[:, width:]
        regret = (totals * (W - counts / np.maximum(totals, 1)) ** 2).sum() / counts.sum()
    return dense_scores(fibre, W.astype(float), float(regret))


@pytest.mark.parametrize(
    ("embedding", "alpha", "intercept"),
    [
        ("gaussian", 1.0, False),
        ("gaussian", 7.0, False),
        ("gaussian", 4.0, True),
        ("hashing", 4.0, True),
        ("hashing", 4.0, False),
        (embedder(one_hot), 1.0, False),
        ("identity", 1.0, False),
        ("identity", 4.0, True),
        (repeating, 4.0, False),
    ],
)
def test_every_score_against_high_precision(embedding, alpha, intercept):
    fibre = fibre_of(13, 10**12, alpha, embedding, intercept, unseen=[2, 5, 6, 11])
    widths = [3, 8, 9, 12]  # S is 9
    expected = [[precise_ridge(fibre, N, ridge) for ridge in RIDGES] for N in widths]
    expected = np.moveaxis(expected, -1, 0)
    for scores in (LOSSES + ACCURACIES, LOSSES, LOSSES[:1]):
        for at in (slice(None), *(slice(j, j + 1) for j in range(len(RIDGES)))):
            found = scored(fibre, "ridge", scores, widths, ridge=RIDGES[at])
            message = f"{scores} at {RIDGES[at]}"
            assert_allclose(found, expected[: len(scores), :, at], 1e-6, 1e-70, err_msg=message)


@pytest.mark.parametrize("ridges", [[1e-20], [1e-3], np.geomspace(1e-4, 1, 8)])
def test_a_context_whose_columns_no_pair_uses_scores_all_words_alike(ridges):
    def by_parity(d, N, rng):
        return rng.normal(size=(d, N)) * ((np.arange(d)[:, None] + np.arange(N)) % 2)

    fibre = fibre_of(24, 10**4, 1.0, embedder(by_parity), unseen=range(0, 24, 2))
    found = scored(fibre, "ridge", LOSSES + ACCURACIES, [16], ridge=ridges)
    assert_allclose(found[:, 0, 0], precise_ridge(fibre, 16, ridges[0]), 1e-6)


def by_svd(fibre, N, learned):
    """Regret and test loss of a fit that learns a share `learned(s²)` of each direction."""
    omega, truth = fibre.omega(N), fibre.truth.toarray()
    X, Y = problem(fibre.counts, omega)
    U, s, Vt = np.linalg.svd(X)
    shares, along = np.zeros(len(X)), U.T @ Y
    shares[: len(s)] = learned(s**2)
    W = omega @ Vt[: len(s)].T @ ((shares[: len(s)] / s)[:, None] * along[: len(s)])
    test_loss = 1 + truth.sum(axis=1) @ (W**2).sum(axis=1) - 2 * (truth * W).sum()
    return (1 - shares) ** 2 @ (along**2).sum(axis=1), test_loss


@pytest.mark.parametrize(("n", "alpha"), [(300, 1.0), (10**5, 2.0), (10**14, 5.0)])
def test_both_sides_of_S_with_several_tiles(n, alpha):
    fibre = fibre_of(260, n, alpha)
    seen = len(fibre.contexts)
    widths, ridges = sorted({20, 70, seen - 1, seen, seen + 1, 260}), 10.0 ** np.arange(-11, 0, 2)
    expected = [[by_svd(fibre, N, lambda e, x=x: e / (e + x)) for x in ridges] for N in widths]
    found = scored(fibre, "ridge", LOSSES, widths, ridge=ridges)
    assert_allclose(found, np.moveaxis(expected, -1, 0), 1e-6)
    for steps in ([0, 3, 10**4], [10**8], [10**15]):

        def learned(e, t):
            return -np.expm1(t * np.log1p(-np.minimum(e / e[0], 1 - 1e-16)))

        expected = [[by_svd(fibre, N, lambda e, t=t: learned(e, t)) for t in steps] for N in widths]
        found = scored(fibre, "descent", LOSSES, widths, steps=steps)
        assert_allclose(found, np.moveaxis(expected, -1, 0), 1e-6, 1e-20)


def test_ordinary_fits_take_the_fast_route_and_ridge_0_is_least_squares(monkeypatch):
    fibre, widths = fibre_of(300, 2000, 1.0, intercept=True), [10, 100, 200, 300]
    monkeypatch.setattr(filtering, "spectra", None)
    scored(fibre, "descent", LOSSES, widths, steps=[1, 10**4])
    scored(fibre, "ridge", LOSSES, widths, ridge=np.geomspace(1e-5, 1, 30))
    found = scored(fibre, "ridge", LOSSES + ACCURACIES, widths, ridge=[0, 1e-5])[..., 0]
    assert_allclose(found[1:], scored(fibre, "", LOSSES[1:] + ACCURACIES, widths), 1e-8)


@pytest.mark.parametrize("embedding", ["hashing", "identity"])
def test_a_one_hot_embedding_is_never_made_dense(embedding, monkeypatch):
    fibre, steps = fibre_of(60, 200, 1.0, embedding), [0, 1, 9]
    expected = []
    for N in (7, 50):
        (X, Y), theta = problem(fibre.counts, omega := fibre.omega(N)), np.zeros((N, 60))
        for t in range(10):
            if t in steps:
                expected.append(dense_scores(fibre, omega @ theta, ((X @ theta - Y) ** 2).sum()))
            theta -= X.T @ (X @ theta - Y) / np.linalg.norm(X, 2) ** 2
    monkeypatch.setattr(BucketEmbedding, "block", None)
    found = scored(fibre, "descent", LOSSES + ACCURACIES, [7, 50], steps=steps)
    assert_allclose(found.reshape(4, -1).T, expected)
    unpenalised = scored(fibre, "ridge", LOSSES + ACCURACIES, [7, 50], ridge=[0])[1:, :, 0]
    assert_allclose(scored(fibre, "", LOSSES[1:] + ACCURACIES, [7, 50]), unpenalised)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("scores", [LOSSES, ACCURACIES])
@pytest.mark.parametrize("ridges", [[0, 1e-20, 1e-3], np.geomspace(1e-4, 1, 12)])
def test_a_gpu_gives_the_same(scores, ridges):
    fibres = (fibre_of(200, 400, 1.0, intercept=True, device=on) for on in ("gpu", "cpu"))
    assert_allclose(*(scored(x, "ridge", scores, [9, 80, 150], ridge=ridges) for x in fibres), 1e-7)


@pytest.mark.parametrize("embedding", ["gaussian", "identity", "hashing", repeating])
@pytest.mark.parametrize(("n", "alpha"), [(1, 1.0), (100, 1.0), (10**9, 0.0), (10**9, 4.0)])
def test_the_largest_curvatures(embedding, n, alpha):
    fibre = fibre_of(300, n, alpha, embedding)
    for nest in fibre.nests(np.array([1, 2, 40, 300])):
        expected = [problem(fibre.counts, fibre.omega(N))[0] for N in nest.widths]
        found = largest_curvatures(fibre.contexts, nest.omega, nest.columns, Device())
        assert_allclose(found, [np.linalg.norm(X, 2) ** 2 for X in expected], 1e-10)


@pytest.mark.parametrize("embedding", ["gaussian", "hashing", lambda d, N, rng: np.zeros((d, N))])
@pytest.mark.parametrize("intercept", [False, True])
def test_a_single_pair(embedding, intercept):
    fibre = fibre_of(5, 1, 1.0, BUILT_IN_EMBEDDERS.get(embedding) or embedder(embedding), intercept)
    for N, found in zip(
        (1, 5), scored(fibre, "ridge", LOSSES, [1, 5], ridge=[0.1]).T[0], strict=True
    ):
        assert_allclose(found, precise_ridge(fibre, N, 0.1)[:2], atol=1e-12)
    assert np.isfinite(scored(fibre, "descent", LOSSES + ACCURACIES, [1, 5], steps=[0, 9])).all()
