"""Each measure against its plain definition."""

import numpy as np
import pytest
from corpora import RECORDS, TEXT
from numpy.testing import assert_allclose, assert_array_equal
from oracles import problem
from scipy import sparse, stats
from studies import TEXT as CORPUS

import rfcube
from rfcube import RfcubeError, topk
from rfcube.counts import Contexts
from rfcube.data import synthetic
from rfcube.data.counting import count, longer
from rfcube.data.synthetic import zipf_probabilities
from rfcube.measures import least_squares
from rfcube.model.device import Device
from rfcube.model.embeddings import RandomEmbedding, hashing
from rfcube.model.principal import principal

ALL = ["bias", "test_loss", "accuracy", "test_accuracy", "learned_regret", "descent_regret"]
KS, STEPS = [1, 3, 20, 1000], [0, 1, 7, 300]


def least_norm_model(counts, omega):
    return omega @ np.linalg.lstsq(*problem(counts, omega[: counts.shape[0]]), rcond=1e-11)[0]


def loss(W, joint):
    eye = np.eye(W.shape[1])
    return sum(
        joint[k, j] * ((W[k] - eye[j]) ** 2).sum() for k, j in zip(*joint.nonzero(), strict=True)
    )


def top_k(W, joint, k):
    total = 0.0
    for row, word in zip(*joint.nonzero(), strict=True):
        gaps = W[row] - W[row, word]
        above, tied = (gaps > 1e-11).sum(), (np.abs(gaps) <= 1e-11).sum()
        total += joint[row, word] * np.clip((k - above) / tied, 0, 1)
    return total


def descend(X, Y, steps):
    theta, rate = np.zeros((X.shape[1], Y.shape[1])), np.linalg.norm(X, 2) ** -2
    for _ in range(steps):
        theta -= rate * X.T @ (X @ theta - Y)
    return ((X @ theta - Y) ** 2).sum()


def check_fibre(fibre, counts, joint, omega):
    dense = counts.toarray()
    rows = np.zeros(joint.shape)
    rows[: len(dense)] = dense / np.maximum(dense.sum(axis=1, keepdims=True), 1)
    for N in fibre.N.values:
        cell, W = fibre.sel(N=N), least_norm_model(counts, omega[:, :N])
        X, Y = problem(counts, omega[: len(dense), :N])
        identity = problem(counts, np.eye(len(dense)))[0]
        expected = {
            "test_loss": loss(W, joint),
            "accuracy": [top_k(W, dense / dense.sum(), k) for k in KS],
            "accuracy_unconstrained": [top_k(rows, dense / dense.sum(), k) for k in KS],
            "test_accuracy": [top_k(W, joint, k) for k in KS],
            "test_accuracy_unconstrained": [top_k(rows, joint, k) for k in KS],
            "learned_regret": (np.linalg.svd(Y, compute_uv=False)[N:] ** 2).sum(),
            "descent_regret": [descend(X, Y, t) for t in STEPS],
            "descent_regret_unconstrained": [descend(identity, Y, t) for t in STEPS],
        }
        for name, value in expected.items():
            assert_allclose(cell[name], value, rtol=1e-7, atol=1e-14, err_msg=f"{name} at {N}")


@pytest.mark.parametrize(
    ("embedding", "d", "n", "alpha"),
    [("gaussian", 40, 90, 1.0), ("uniform", 30, 10**9, 4.0), ("rademacher", 10, 40, 1.0)],
)
def test_synthetic_data(fill, embedding, d, n, alpha):
    counts = rfcube.sample(d, n, alpha, 0.3, seed=1)
    seen = np.count_nonzero(counts.sum(axis=1))
    widths = sorted({1, 3, seen - 1, seen, min(seen + 1, d), d})
    sweep = {"d": d, "n": n, "alpha": alpha, "N": widths, "seed": 1, "k": KS, "steps": STEPS}
    recipe = {"zipf": {"collision": 0.3, "embedding": embedding}}
    fibre = fill(sweep, measures=ALL, datasets=recipe).squeeze().load()
    joint = synthetic.true_pairs(
        synthetic.Rows(0.3), zipf_probabilities(d, alpha), n, alpha, 1
    ).toarray()
    omega = rfcube.embedding(d, d, 1, embedding)
    check_fibre(fibre, counts, joint, omega)
    totals, truth = counts.sum(axis=1), joint / joint.sum(axis=1, keepdims=True)
    for N in widths:
        W = least_norm_model(totals[:, None] * truth, omega[:, :N])
        assert_allclose(fibre.bias.sel(N=N), totals / n @ ((W - truth) ** 2).sum(1), 1e-7, 1e-20)
    assert_allclose(fibre.bias + fibre.variance, fibre.regret, rtol=1e-9)


@pytest.mark.parametrize("collision", [0.3, 0.02, None])
def test_the_true_rows_are_those_the_sample_came_from(collision):
    rows = synthetic.Rows(collision)
    joint = synthetic.true_pairs(rows, zipf_probabilities(300, 1.0), 5000, 1.0, 0).toarray()
    counts, p = (
        synthetic.draw(rows, zipf_probabilities(300, 1.0), 5000, 1.0, 0).toarray(),
        joint.sum(axis=1),
    )
    assert_allclose(p, zipf_probabilities(300, 1.0))
    assert_allclose(((joint / p[:, None]) ** 2).sum(axis=1), rows.true_collision(300, 1.0))
    assert (joint[counts > 0] > 0).all()
    likeliest = joint == joint.max(axis=1, keepdims=True)
    chance = min(1.0, joint[likeliest].sum())
    assert stats.binomtest(counts[likeliest].sum(), 5000, chance * (1 - 1e-12)).pvalue > 0.01


def plain_ngrams(records, rank, d, length, rare):
    found = {}
    for record in records:
        ranks = [rank.get(word, d) for word in ["<eos>"] * length + record.split() + ["<eos>"]]
        for gram in zip(*(ranks[start:] for start in range(length + 1)), strict=False):
            if rare == "merge" or max(gram) < d:
                *context, word = np.minimum(gram, d - 1)
                found.setdefault(tuple(context), np.zeros(d))[word] += 1
    return found


@pytest.mark.parametrize(
    ("context", "rare"), [(1, "merge"), (1, "drop"), (2, "merge"), (3, "drop")]
)
def test_a_corpus_with_test_files(fill, tmp_path, monkeypatch, context, rare):
    monkeypatch.setattr(count, "PIECE_BYTES", 900)
    monkeypatch.setattr(longer, "_BLOCK", 50)
    train, test, d = RECORDS[:250], [*RECORDS[250:], "never seen before"], 9
    for name, records in (("train", train), ("test", test)):
        (tmp_path / f"{name}.txt").write_bytes("\n".join(records).encode())
    files = {"files": tmp_path / "train.txt", "test_files": tmp_path / "test.txt"}
    rank = {word: r for r, word in enumerate(rfcube.read_corpus(files["files"]).words.to_pylist())}
    fitted, tested = (plain_ngrams(x, rank, d, context, rare) for x in (train, test))
    rows = sorted(fitted) + sorted(tested.keys() - fitted.keys())
    counts = sparse.csr_array([fitted[row] for row in sorted(fitted)])
    joint = np.array([tested.get(row, np.zeros(d)) for row in rows])
    sweep = {**CORPUS, "d": d, "N": [2, len(fitted) - 2], "seed": 0, "k": KS, "steps": STEPS}
    recipe = {"text": {**files, "context": context, "rare": rare}}
    cube = fill(sweep, measures=ALL[1:], datasets=recipe)
    assert_array_equal(cube.rf.counts().toarray(), counts.toarray())
    source = RandomEmbedding(len(fitted), 0, "gaussian")
    omega = source.matrix(np.arange(len(rows)), len(fitted), Device())
    check_fibre(cube.squeeze().load(), counts, joint / joint.sum(), omega)
    (tmp_path / "test.txt").write_text("other words")
    with pytest.raises(RfcubeError, match="test files have changed"):
        fill(sweep, measures=ALL[1:], datasets=recipe)


def test_longer_contexts_of_token_ids_with_the_end_first(tmp_path):
    (tmp_path / "text.txt").write_bytes(TEXT)
    text = rfcube.read_corpus(tmp_path / "text.txt", context=2)
    rank = {word: r for r, word in enumerate(text.words.to_pylist())}
    ids = [rank[word] for record in RECORDS for word in ("<eos>", *record.split())]
    np.save(tmp_path / "ids.npy", ids)
    for _ in range(2):  # the second is from the cache
        corpus = rfcube.read_corpus(tmp_path / "ids.npy", max_d=30, context=2, eos_id=rank["<eos>"])
        assert (corpus.counts(30) != text.counts(30)).nnz == 0


def test_the_largest_scores_of_a_long_row():
    scores = np.random.default_rng(0).integers(0, 900, (50, 1500)) * 1.0
    assert_array_equal(topk._largest(scores, 11, np), -np.sort(-scores)[:, :11])


@pytest.mark.parametrize(("n", "alpha"), [(10**6, 1.0), (500, 0.3), (10**12, 2.5), (10**9, 0.0)])
@pytest.mark.parametrize("intercept", [False, True])
def test_the_truncated_spectrum_even_with_repeated_values(n, alpha, intercept, monkeypatch):
    monkeypatch.setattr("rfcube.model.principal.is_small", lambda *sizes: False)
    counts = rfcube.sample(800, n, alpha)
    ones, Y = problem(counts, np.ones((800, 1)))
    squares = np.linalg.svd(Y - intercept * ones @ (ones.T @ Y), compute_uv=False) ** 2
    found = principal(Contexts.of(counts), np.array([120]), intercept, False, Device())
    assert_allclose(found.regrets, np.cumsum(squares[::-1])[::-1][:121], rtol=1e-6)


def test_ties_do_not_make_a_learned_model_depend_on_its_route_or_other_widths(fill, monkeypatch):
    sweep = {"d": 400, "n": 300, "seed": 0, "measures": ["learned_test_loss", "learned_accuracy"]}
    whole = fill({**sweep, "N": [30, 70, 110], "k": 3}).sel(N=70).load()
    monkeypatch.setattr("rfcube.model.principal.is_small", lambda size, width: width > 130)
    top = fill({**sweep, "N": 70, "k": 3}, store="top").sel(N=70)
    for name in sweep["measures"]:
        assert_allclose(top[name], whole[name], rtol=1e-7)


def test_measures_and_their_labels_are_added_to_a_filled_cube(fill, monkeypatch):
    before = fill().load()
    assert "accuracy" not in before
    monkeypatch.setattr(least_squares, "whole_curve", None)  # the regret is not fitted again
    fill(measures="accuracy", k=[1, 9])
    monkeypatch.undo()
    cube = fill(measures=["accuracy", "variance"], k=[5])
    assert_array_equal(cube.regret, before.regret)
    assert cube.k.values.tolist() == [1, 5, 9]
    assert (cube.accuracy.diff("k") > 0).all()
    table = cube.rf.table()
    assert_array_equal(table.accuracy_k5, cube.accuracy.sel(k=5).values.ravel())
    assert table.bias.notna().all()


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"measures": "test_los"}, "did you mean 'test_loss'"),
        ({"measures": "accuracy"}, "needs the key 'k'"),
        ({"steps": 5}, "'steps' is set, but"),
        ({**CORPUS, "measures": "bias"}, "needs true rows"),
        ({**CORPUS, "measures": "test_loss"}, "needs test_files"),
        ({"d": 1e6, "n": 1e12, "N": 2e4, "measures": "learned_regret"}, "largest N that fits"),
    ],
)
def test_a_wrong_measure_is_refused(fill, text_file, sweep, message):
    with pytest.raises(RfcubeError, match=message):
        fill(sweep, datasets={"text": {"files": text_file}})


@pytest.mark.parametrize(("n", "N"), [(10**5, 30), (100, 90)])
def test_leverages_are_the_projector_s_diagonal(n, N):
    counts = rfcube.sample(100, n, 1.0)
    X = np.sqrt(counts.sum(axis=1) / n)[:, None] * rfcube.embedding(100, N, seed=2)
    assert_allclose(rfcube.leverages(counts, N, seed=2), np.diag(X @ np.linalg.pinv(X)), atol=1e-10)


@pytest.mark.parametrize("repeated", [False, True])
def test_leverages_of_many_blocks_and_tiles(repeated):
    counts, omega = rfcube.sample(1300, 10**9, 1.0), rfcube.embedding(1300, 300)
    omega[:, 7] = omega[:, 7 - repeated]
    X = np.sqrt(counts.sum(axis=1))[:, None] * omega[:, np.arange(300) != 7 * repeated - 1]
    expected = (np.linalg.qr(X)[0] ** 2).sum(axis=1)
    assert_allclose(rfcube.leverages(counts, 300, embedding=omega), expected, rtol=1e-9)


def test_rounding_breaks_no_tie_in_a_row_whose_best_score_is_0():
    scores, pair = np.array([[1e-18, 0, -1e-18, -0.5]]), (np.array([0]), np.array([2]), np.ones(1))
    assert_allclose(topk.top_k_hits(scores, pair, np.array([1, 3]), np), [1 / 3, 1])


@pytest.mark.parametrize("most", [1, 9, 700])
def test_every_k_at_once_with_many_ties(most):
    rng, ks = np.random.default_rng(0), np.arange(1, most + 1)
    scores = (rng.normal(size=(12, 600)) * 4.0 ** np.arange(-3, 9)[:, None]).round()
    joint = sparse.random_array(scores.shape, density=0.3, rng=rng)
    hits = topk.top_k_hits(scores, (joint.row, joint.col, joint.data), ks, np)
    others, own = scores[joint.row], scores[joint.row, joint.col][:, None]
    shares = (ks[:, None] - (others > own).sum(axis=1)) / (others == own).sum(axis=1)
    assert_allclose(hits, shares.clip(0, 1) @ joint.data, rtol=1e-11)


def test_a_context_in_an_empty_bucket_scores_its_words_alike(fill):
    sweep = {"d": 40, "n": 30, "N": 35, "seed": 0, "k": [1, 7], "measures": "test_accuracy"}
    cube = fill(sweep, datasets={"zipf": {"embedding": "hashing"}})
    omega = hashing(40, 35, 0).matrix(np.arange(40), 35, Device())
    W = least_norm_model(rfcube.sample(40, 30, 1.0), omega)
    joint = synthetic.true_pairs(synthetic.Rows(0.1), zipf_probabilities(40, 1.0), 30, 1.0, 0)
    assert_allclose(cube.test_accuracy.squeeze(), [top_k(W, joint.toarray(), k) for k in (1, 7)])
