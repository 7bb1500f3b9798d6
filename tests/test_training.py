"""Sign descent, Adam and SGD against plain dense loops."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import problem
from scipy import sparse
from studies import study
from test_gpu import gpu  # noqa: F401
from test_measures import loss, top_k

import rfcube
from analysis.one_pass import lowest
from analysis.sign_descent import steps_to
from rfcube import RfcubeError
from rfcube.data.drawing import stream
from rfcube.measures.contract import evaluate
from rfcube.measures.fitters import DivergedError
from rfcube.measures.scores import SCORES
from rfcube.model.device import Device
from rfcube.run.cost import Known, Pricing
from rfcube.study.blocks import calls_for
from rfcube.study.loading import load_study
from rfcube.study.request import Request


def sign_loop(counts, omega, rate):
    (X, Y), theta = problem(counts, omega), np.zeros((omega.shape[1], counts.shape[1]))
    while True:
        yield theta
        theta = theta - rate * np.sign((X.T @ (X @ theta - Y)).round(14))


def adam_loop(counts, omega, rate):
    (X, Y), theta = problem(counts, omega), np.zeros((omega.shape[1], counts.shape[1]))
    m = v = t = 0
    while True:
        yield theta
        g, t = (X.T @ (X @ theta - Y)).round(16), t + 1
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        theta = theta - rate * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)


def sgd_loop(counts, omega, rate, batch):
    """Pairs are numbered by context, heaviest first, and then by next word."""
    rows, d = np.argsort(-counts.sum(axis=1), kind="stable"), counts.shape[1]
    pairs, rng = np.arange(counts.size).repeat(counts[rows].ravel()), stream("sgd", d, 0)
    theta = np.zeros((omega.shape[1], d))
    while True:
        yield theta
        x, y = np.divmod(pairs[(rng.random(batch) * len(pairs)).astype(int)], d)
        features = omega[rows[x]]
        theta = theta - rate * features.T @ (features @ theta - np.eye(d)[y]) / batch


LOOPS = {"sign": sign_loop, "adam": adam_loop, "sgd": sgd_loop}


def thetas(name, counts, omega, steps, **labels):
    run = LOOPS[name](counts.toarray().astype(int), omega, **labels)
    return [theta for t, theta in zip(range(steps[-1] + 1), run, strict=False) if t in steps]


def prepared(name, scores=("regret",), recipe=None, device=None, **sweep):
    """The request for one fibre, that fibre, and its measures' grids."""
    measures = [f"{name}_{score}" for score in scores]
    settings = study({"seed": 0, "measures": measures, **sweep}, datasets={"zipf": recipe or {}})
    request = Request(load_study(settings | {"store": "unused"}), 1)
    (block,), (maker,) = request.blocks, request.makers.values()
    (call,) = (x for x in calls_for(block.cells) if next(iter(x.grids)).name in measures)
    return request, maker.fibre(block.point, 0, device or Device(1))[0], call.grids


def regrets(name, **settings):
    return evaluate(*prepared(name, **settings)[1:]).values[f"{name}_regret"]


def one_hot(d, N, rng):
    return sparse.csr_array((rng.normal(size=d), (np.arange(d), rng.integers(N, size=d))), (d, N))


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("embedding", ["gaussian", "rademacher", "hashing", "identity", one_hot])
@pytest.mark.parametrize("name", LOOPS)
def test_every_score_against_a_dense_loop(name, embedding, intercept):
    recipe, steps = (
        {"embedding": embedding, "intercept": intercept, "collision": 0.3},
        [0, 1, 6, 25],
    )
    axes = {"rate": [0.0137, 0.0291]} if name != "sgd" else {"rate": [0.21], "batch": [1, 7, 60]}
    sweep = {"d": 25, "n": 80, "N": [5, 25], "steps": steps, "k": 2, **axes}
    _, fibre, grids = prepared(name, SCORES, recipe, **sweep)
    values, counts, truth = evaluate(fibre, grids).values, fibre.counts, fibre.truth.toarray()
    for i, N in enumerate(sweep["N"]):
        X, Y = problem(counts, omega := fibre.omega(N))
        for at in np.ndindex(*map(len, axes.values())):
            labels = {key: axes[key][j] for key, j in zip(axes, at, strict=True)}
            for t, theta in enumerate(thetas(name, counts, omega, steps, **labels)):
                W = omega @ theta
                expected = ((X @ theta - Y) ** 2).sum(), loss(W, truth)
                expected += top_k(W, counts.toarray() / 80, 2), top_k(W, truth, 2)
                found = [values[f"{name}_{score}"][i, t, *at].item() for score in SCORES]
                assert_allclose(found, expected, rtol=1e-6, err_msg=f"{N} {labels} {steps[t]}")


@pytest.mark.parametrize(
    ("embedding", "intercept"), [("gaussian", False), ("identity", False), ("identity", True)]
)
@pytest.mark.parametrize("name", LOOPS)
def test_fit_gives_theta_across_blocks_and_devices(gpu, name, embedding, intercept):  # noqa: F811
    counts, small = rfcube.sample(420, 3000, 1.0), Device(2)
    small.chunk = 2**9
    labels = {"rate": 0.3, "batch": 700} if name == "sgd" else {"rate": 0.0137}
    models = [
        rfcube.fit(
            counts, 400, 0, embedding, on, fitter=name, intercept=intercept, steps=5, **labels
        )
        for on in (small, "gpu")
    ]
    (expected,) = thetas(name, counts, models[0].omega, [5], **labels)
    for model in models:
        assert_allclose(model.theta, expected, atol=1e-8)


@pytest.mark.parametrize("embedding", ["gaussian", "hashing"])
def test_a_long_run_of_sgd_that_forgets_its_start(embedding):
    counts, labels = rfcube.sample(6, 500, 0.5, 0.5), {"rate": 0.5, "batch": 3}
    model = rfcube.fit(counts, 2, embedding=embedding, fitter="sgd", steps=12_000, **labels)
    assert_allclose(
        model.theta, *thetas("sgd", counts, model.omega, [12_000], **labels), atol=1e-12
    )


@pytest.mark.parametrize("embedding", ["gaussian", "identity"])
def test_sign_descent_ends_in_a_cycle_and_then_costs_nothing(embedding):
    steps, recipe = [37, 600, 901, 1400, 1401], {"embedding": embedding}
    sweep = {"d": 30, "N": 12, "rate": 0.00137, "steps": [*steps, 10**9 - 1, 10**9]}
    _, fibre, grids = prepared("sign", recipe=recipe, **sweep)
    X, Y = problem(fibre.counts, omega := fibre.omega(12))
    expected = thetas("sign", fibre.counts, omega, steps, rate=0.00137)
    expected = [((X @ theta - Y) ** 2).sum() for theta in [*expected, *expected[:-3:-1]]]
    assert_allclose(evaluate(fibre, grids).values["sign_regret"].ravel(), expected, rtol=1e-12)


def test_a_user_s_fitter_can_diverge(fill):
    @rfcube.fitter
    def wild(fibre, N):
        if N == 9:
            raise DivergedError
        return np.full((N, fibre.d), np.nan if N == 16 else 0)

    cube = fill({"N": [4, 9, 16]}, measures=wild, seeds=1)
    assert (cube.wild_regret == np.inf).values.ravel().tolist() == [0, 1, 1]


def test_a_tie_has_the_sign_0():
    """0.1 × 3 is not 0.3 in floats, and 1/10 + 2/10 − 3/10 is not 0."""
    model = rfcube.fit([[3, 7]], 1, embedding="identity", fitter="sign", steps=20, rate=0.1)
    assert_allclose(model.theta, [[0.3, 0.7]])
    for name in ("sign", "adam"):
        counts, omega = [[1, 1], [2, 0], [3, 3]], [[1], [1], [-1]]
        model = rfcube.fit(counts, 1, embedding=omega, fitter=name, steps=21, rate=0.1)
        assert model.theta[0, 0] == 0 > model.theta[0, 1]


@pytest.mark.parametrize("embedding", ["gaussian", "rademacher", "hashing"])
@pytest.mark.parametrize("name", LOOPS)
def test_a_cell_does_not_depend_on_other_labels_or_threads(name, embedding):
    settings = {"d": 1100, "n": 9000, "recipe": {"embedding": embedding}}
    settings |= {"batch": 5} if name == "sgd" else {}
    alone = regrets(name, N=130, steps=12, rate=0.02, **settings).item()
    others = {"N": [7, 130, 140], "steps": [3, 12, 13], "rate": [0.01, 0.02], "device": Device(2)}
    among = regrets(name, **others, **settings)[1, 1, 1].item()
    assert_allclose(among, alone, rtol=1e-12 if name == "sgd" else 0)


@pytest.mark.parametrize("embedding", ["gaussian", "rademacher"])
@pytest.mark.parametrize(("name", "steps", "error"), [("sign", 500, 0), ("adam", 100, 1e-6)])
def test_what_other_rounding_changes(name, steps, error, embedding):
    """Another order of the contexts and the columns rounds every sum otherwise, as a GPU does."""
    counts, omega = rfcube.sample(256, 900, 0.0), rfcube.embedding(256, 40, 0, embedding)
    rows, columns = map(np.random.default_rng(0).permutation, (256, 40))
    first, second = (
        rfcube.fit(C, 40, embedding=features, fitter=name, steps=steps, rate=1 / 16).theta
        for C, features in [(counts, omega), (counts[rows], omega[rows][:, columns])]
    )
    assert_allclose(first[columns], second, rtol=0, atol=error)


@pytest.mark.parametrize("embedding", ["gaussian", "identity"])
def test_a_diverged_run_is_infinitely_bad_and_no_failure(fill, embedding, recwarn):
    sweep = {"N": 16, "steps": [0, 30, 3000], "rate": [0.1, 1e3], "batch": 4, "k": 1, "seed": 0}
    measures, recipes = [f"sgd_{score}" for score in SCORES], {"zipf": {"embedding": embedding}}
    cube = fill(sweep, measures=measures, datasets=recipes).squeeze().compute()
    for name, worst in zip(measures, [np.inf, np.inf, -np.inf, -np.inf], strict=True):
        assert (cube[f"{name}_status"] == 2).all()
        assert (cube[name] == worst).values.tolist() == [[0, 0], [0, 1], [0, 1]]
        assert np.isfinite(cube[name]).sum() == 4
    assert not [x for x in recwarn if x.category is RuntimeWarning]
    with pytest.raises(DivergedError, match="diverged by step 30"):
        rfcube.fit(cube.rf.counts(), 16, 0, embedding, fitter="sgd", steps=30, rate=1e3, batch=4)
    model = rfcube.fit(
        cube.rf.counts(), 16, 0, embedding, fitter="sgd", steps=30, rate=0.1, batch=4
    )
    X, Y = problem(cube.rf.counts(), model.omega)
    assert_allclose(((X @ model.theta - Y) ** 2).sum(), cube.sgd_regret[1, 0])


@pytest.mark.parametrize(
    ("embedding", "d", "N"), [("identity", 10**4, 10**4), ("gaussian", 4000, 200)]
)
@pytest.mark.parametrize("name", LOOPS)
def test_the_plan_s_memory_is_enough(name, embedding, d, N):
    """With the identity, that is far less than an N × d array's 800 MB."""
    sweep = {"d": d, "n": 1e8, "N": N, "steps": [1, 2], "rate": [0.01, 0.1]}
    sweep |= {"batch": 9} if name == "sgd" else {}
    request, fibre, grids = prepared(
        name, ["regret", "test_loss"], {"embedding": embedding}, **sweep
    )
    planned = Pricing(request, Device(1), 1e12).price(*request.blocks, Known()).memory
    tracemalloc.start()
    evaluate(fibre, grids)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < planned < 2e8


@pytest.mark.parametrize(
    ("name", "labels", "message"),
    [
        ("adam", {"steps": 1e15}, "steps is above the limit of 1e+09"),
        ("sgd", {"steps": 1e8, "batch": 1e4}, "steps × batch is above the limit of 1e+11"),
    ],
)
def test_an_endless_run_is_refused(name, labels, message):
    with pytest.raises(RfcubeError, match=re.escape(message)):
        rfcube.plan(study(labels, measures=f"{name}_regret", rate=0.1), "x")
    with pytest.raises(RfcubeError, match=re.escape(message)):
        rfcube.fit([[1, 2]], 1, fitter=name, rate=0.1, **labels)


def test_the_analyses_interpolate_and_never_extrapolate():
    at = 2.0 ** np.arange(8)
    power, bowl = pd.Series(at**-0.5, at), pd.Series(3 * np.exp(np.log(at / 11) ** 2), at)
    assert_allclose([steps_to(power, x) for x in (0.2, 0.01, 1)], [25, np.nan, np.nan])
    assert_allclose([lowest(bowl), lowest(power)], [[11, 3], [np.nan, np.nan]])
