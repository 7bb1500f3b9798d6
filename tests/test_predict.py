"""The planner, in Python and as a command, and the ridge fit that verifies it."""

import json

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import problem
from test_gpu import gpu  # noqa: F401 (a fixture)

import rfcube
from rfcube import RfcubeError, laws, predict, sample
from rfcube.cli import main
from rfcube.data.drawing import subsample

ZIPF = {"d": 300, "alpha": 1.0, "A": 0.2}


@pytest.mark.parametrize("alpha", [1, 4])
@pytest.mark.parametrize("N", [6, 15, 16, 17, 70])
def test_a_ridge_fit_against_high_precision(alpha, N):
    counts = sample(18, 10**12, alpha, 0.3).toarray()
    counts[[3, 9]] = 0
    X, Y = problem(counts, rfcube.fit(counts, N).omega)
    for ridge in (1e-22, 1e-9, 1e-3, 1e20):
        with mpmath.workdps(60):
            rows = mpmath.matrix(X)
            exact = rows.T * ((rows * rows.T + ridge * mpmath.eye(16)) ** -1 * mpmath.matrix(Y))
        theta = np.array(exact.tolist(), float)
        found = rfcube.fit(counts, N, ridge=ridge).theta
        assert_allclose(found, theta, rtol=0, atol=1e-8 * np.abs(theta).max())


@pytest.mark.parametrize("N", [5, 30])
def test_a_descent_fit_against_real_steps(N):
    counts = sample(20, 100, 1.0)
    model = rfcube.fit(counts, N, fitter="descent", steps=25)
    (X, Y), theta = problem(counts, model.omega), np.zeros((N, 20))
    for _ in range(25):
        theta -= X.T @ (X @ theta - Y) / np.linalg.norm(X, 2) ** 2
    assert_allclose(model.theta, theta, atol=1e-12)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("N", [10, 200])
def test_a_gpu_fits_the_same_models(N):
    counts = sample(40, 10**6, 1.0)
    assert_allclose(*(rfcube.fit(counts, N, device=on, ridge=1e-3).theta for on in ("gpu", "cpu")))
    assert_allclose(
        *(
            rfcube.fit(counts, N, device=on, fitter="descent", steps=9).theta
            for on in ("gpu", "cpu")
        )
    )


def test_a_fit_s_loss_is_the_mean_over_pairs():
    model, pairs = rfcube.fit(sample(40, 500, 1.0), 1100, ridge=1e-3), sample(40, 90, 0.5, seed=1)
    W, entries = model.omega @ model.theta, pairs.tocoo()
    errors = ((W[entries.row] - np.eye(40)[entries.col]) ** 2).sum(axis=1)
    assert_allclose(model.loss(pairs), errors @ entries.data / 90)
    with pytest.raises(RfcubeError, match="the model's shape"):
        model.loss(pairs[:30])


def test_the_least_width_for_a_regret():
    found = predict(d=2000, n=1e7, alpha=1.2, relative_regret=[0.3, 0.1], verify=4)
    narrower = predict(d=2000, n=1e7, alpha=1.2, N=found["N"] - 1)
    assert (found["relative_regret"] <= [0.3, 0.1]).all()
    assert (narrower["relative_regret"] > [0.3, 0.1]).all()
    assert_allclose(found["measured_relative_regret"], [0.3, 0.1], rtol=0.01)


@pytest.mark.parametrize("name", ["wikitext-2/wiki.train.tokens", "openwebtext-1000.jsonl.zst"])
def test_the_planned_width_meets_its_target_on_real_text(real_data, name):
    counts = rfcube.read_corpus(real_data / name).counts(4000)
    target = round(float(predict(counts, N=400)["relative_regret"]), 2)
    found = predict(counts, relative_regret=target, verify=3)
    assert found["N"] >= 256
    assert_allclose(found["measured_relative_regret"], target, rtol=0.01)
    assert_allclose(1 - found["measured_test_loss"], 1 - found["test_loss"], rtol=0.03)


@pytest.mark.parametrize("fitter", [{}, {"ridge": 1e-3}, {"steps": 40}], ids=str)
@pytest.mark.parametrize("data", ["zipf", "corpus"])
def test_predictions_hold_against_fits(data, fitter):
    source = ZIPF if data == "zipf" else {"corpus": sample(300, 10**6, 1.0, 0.2)}
    found = predict(**source, n=1500, N=[0, 60, 130], verify=12, **fitter)
    assert_allclose(found["measured_regret"], found["regret"], rtol=0.04)
    assert_allclose(found["measured_test_loss"] - 0.8, found["test_loss"] - 0.8, rtol=0.04)
    assert (found["n"], found["notes"]) == (1500, [])


def test_descent_under_a_steep_alpha_is_at_the_usual_fit_s_rate():
    found = predict(d=200, n=1e7, alpha=2.0, N=64, steps=4, verify=40)
    assert_allclose(found["regret"], found["measured_regret"], rtol=0.04)  # the edge gives 12% more


def test_the_whole_corpus_from_a_tenth(wikitext, wikitext_file, tmp_path):
    counts, N = wikitext.counts(4000), [16, 256, 1024]
    whole = laws.context_law(counts, N)
    tenth = subsample(np.random.default_rng(0), counts, wikitext.tokens // 10)
    assert_allclose(predict(tenth, n=wikitext.tokens, N=N)["regret"], whole, rtol=0.03)
    with pytest.warns(UserWarning, match="too thin for N = 2,000 or more"):
        wide = predict(tenth, n=wikitext.tokens, N=[1024, 2000, 3000])
    assert wide["reliable"].tolist() == [True, False, False]
    assert wide["regret"][1] < 0.97 * laws.context_law(counts, 2000)
    assert predict(tenth, n=2000, N=3000)["reliable"]

    lines = wikitext_file.read_bytes().splitlines(keepends=True)
    (tmp_path / "start.txt").write_bytes(b"".join(lines[: len(lines) // 10]))
    start = predict(rfcube.read_corpus(tmp_path / "start.txt"), d=4000, n=wikitext.tokens, N=N)
    assert_allclose(start["regret"] / whole, [1.04, 1.15, 1.20], atol=0.005)  # as the manual says


@pytest.mark.parametrize("fixed", [{}, {"ridge": 0}, {"steps": 30}], ids=str)
def test_no_other_use_of_a_budget_is_better(fixed):
    plan, population = predict(**ZIPF, budget=60_000, **fixed), laws.Population.zipf(300, 1, 0.2)
    assert plan["n"] == 60_000 // plan["N"]
    law = laws.descent_laws if "steps" in fixed else laws.ridge_laws
    labels = list(fixed.values()) or np.geomspace(1e-5, 1e-1, 60)
    best = min(law(population.at(60_000 // N), N, labels).test_loss.min() for N in range(1, 301, 3))
    assert best - 3e-5 < plan["test_loss"] < best + 2e-6


def test_a_budget_s_ends():
    assert predict(**ZIPF, budget=1)["N"] == 1
    assert predict(**ZIPF, budget=1e15)["N"] == 300
    with pytest.warns(UserWarning, match="Not verified"):
        plan = predict(sample(50, 10**5, 1.0), budget=1e9, verify=1)
    assert "measured_regret" not in plan


def test_counts_that_say_nothing_of_new_pairs():
    for counts in ([[0.25, 0.25], [0.5, 0]], [[1, 0], [0, 1]]):
        found = predict(counts, N=[0, 1], verify=1)
        assert_allclose(found["regret"], laws.context_law(counts, [0, 1]))
        assert np.isnan(found["test_loss"]).all()


def test_json_has_null_for_an_unknown_loss(tmp_path, capsys):
    (tmp_path / "once.txt").write_text("no word comes twice\n")
    for widths, expected in (("1", None), ("1 2", [None, None])):
        assert main(["predict", str(tmp_path / "once.txt"), "--json", "--N", *widths.split()]) == 0
        assert json.loads(capsys.readouterr().out)["test_loss"] == expected


def test_the_command(text_file, capsys):
    def run(options):
        assert main(["predict", str(text_file), "--d", "40", *options.split()]) == 0
        return capsys.readouterr()

    corpus = rfcube.read_corpus(text_file)
    for options, asked in [
        ("--N 4 8 --n 1e5 --ridge 1e-4", {"N": [4, 8], "n": 1e5, "ridge": 1e-4}),
        ("--N 4 --steps 1e3 --verify", {"N": 4, "steps": 1000, "verify": 1}),
        ("--budget 1e3 --verify", {"budget": 1000, "verify": 1}),
    ]:
        expected = {
            key: np.asarray(x).tolist() for key, x in predict(corpus, d=40, **asked).items()
        }
        assert json.loads(run(f"{options} --json").out) == expected
        assert f"{np.ravel(expected['test_loss'])[0]:.6g}" in run(options).out
    assert "too thin for N = 39" in run("--N 2 39 --n 1e6").err


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"n": 9}, "give one of N, relative_regret and budget"),
        ({"n": 9, "budget": 9}, "a budget chooses n"),
        ({"n": 9, "N": 1, "ridge": 1, "steps": 1}, "two fitters"),
        ({"n": 9, "N": 1, "ridge": -1}, "ridge must be at least 0"),
        ({"n": 9, "N": 1, "steps": 0.5}, "steps must be a whole number"),
        ({"budget": 0}, "budget must be at least 1"),
        ({"n": 1e5, "relative_regret": 0.01, "ridge": 1}, "no width up to 300 .* smaller ridge"),
        ({"corpus": [[2]], "N": 1}, "a corpus has its own"),
    ],
)
def test_bad_requests_name_the_cause(asked, message):
    with pytest.raises(RfcubeError, match=message):
        predict(**ZIPF, **asked)
