import json

import numpy as np
import pandas as pd
import pytest
from studies import TEXT, study

import rfcube
from rfcube import check_regimes
from rfcube.cli import main
from rfcube.inference import convergence, refits
from rfcube.inference.verdicts import judge, paired
from rfcube.schema import ASSUMPTIONS


@pytest.fixture(scope="module")
def cube(client, tmp_path_factory):
    wide = {"d": 4000, "n": [2000, 1e12], "N": [4, 32, 64, 128, 256, 4000], "alpha": [0.5, 1, 2]}
    split = {"d": 400, "n": [5e4, 2e5, 8e5], "N": 100, "measures": "bias"}
    steep = {"d": 20_000, "n": 1e12, "N": [32, 64, 128], "alpha": 2}
    return rfcube.fill(
        study(wide, split, steep, seeds=12), tmp_path_factory.mktemp("regimes"), client
    )


@pytest.fixture(scope="module")
def rows(cube):
    return check_regimes(cube)


def verdicts(rows, query):
    return set(rows.query(query).verdict)


def test_every_prediction_is_tested_and_holds(rows):
    sides = ("below_1", "at_1", "above_1")
    expected = {
        *("law_context", "law_counts", "law_zipf", "law_averaged", "law_bias", "law_variance"),
        *("zero_regret", "leverage", "variance_falls", "bias_floor", "exponent", "C_alpha"),
        *(f"limit_{regime}_{side}" for regime in ("sublinear", "proportional") for side in sides),
        *("phi_sublinear", "phi_proportional", "fixed_point", "law_refined"),
    }
    assert set(rows.query("verdict == 'agrees'").prediction) == expected
    assert rows.query("verdict == 'disagrees'").empty


def test_out_of_range_names_the_assumption(rows):
    zipf = (
        rows.query("prediction == 'law_zipf' and alpha == 2 and d == 4000")
        .set_index(["n", "N"])
        .reason
    )
    assert zipf[2000, 32] == "needs n ≫ d^α H"
    assert zipf[10**12, 4] == "needs N ≫ α²"
    assert zipf[10**12, 4000] == "needs N < S"


def test_inflated_regret_disagrees(cube):
    wrong = check_regimes(cube.assign(regret=cube.regret * 1.15).sel(n=[10**12], N=[128, 256]))
    assert verdicts(wrong, "prediction.str.startswith('law_')") == {"disagrees"}
    assert "disagrees" in verdicts(wrong, "prediction == 'C_alpha'")


def test_the_other_tests_can_fail_too(cube, monkeypatch):
    leverages, limit, fit = refits.leverages, convergence.bias_limit, refits.fit
    monkeypatch.setattr(refits, "leverages", lambda *args: leverages(*args) ** 1.3)
    monkeypatch.setattr(refits, "fit", lambda counts, N, *rest: fit(counts, N - 1, *rest))
    monkeypatch.setattr(convergence, "bias_limit", lambda *args: limit(*args) * 1.5)
    drift = cube.n**0.2
    wrong = cube.assign(bias=cube.bias / drift, variance=cube.variance * drift, nu=cube.nu * 1.1)
    found = check_regimes(wrong.assign(regret=cube.regret * cube.N**-0.2))
    unmoved = set(found.prediction) - set(found.query("verdict == 'disagrees'").prediction)
    assert unmoved == set()


def test_a_user_s_law_and_one_seed(cube):
    part = cube.sel(alpha=[1], d=[4000], n=[10**12], N=[128, 256])
    part = part.rf.with_law("half", lambda law_context: law_context / 2)
    assert verdicts(check_regimes(part), "prediction == 'law_half'") == {"disagrees"}
    alone = check_regimes(part.sel(seed=[0])).query("prediction == 'law_half'")
    assert set(zip(alone.verdict, alone.reason, strict=True)) == {
        ("undecided", "one seed gives no interval")
    }


def test_a_verdict_is_an_equivalence_test():
    ends = [
        (0.96, 1.04),
        (1.01, 1.02),
        (0.9, 1.1),
        (1.04, 1.2),
        (1.06, 1.2),
        (0.8, 0.94),
        (np.nan, np.nan),
    ]
    rows = judge([pd.DataFrame(ends, columns=["low", "high"]).assign(predicted=1.0)], 0.05)
    assert rows.verdict.tolist() == [
        *["agrees"] * 2,
        *["undecided"] * 2,
        *["disagrees"] * 2,
        "undecided",
    ]


def test_the_seeds_that_would_decide_a_row_do_and_one_fewer_does_not():
    def row(mean, seeds):
        noise = np.arange(seeds) - (seeds - 1) / 2
        values = mean + 0.08 * noise / noise.std(ddof=1)
        return judge([paired(pd.DataFrame({"N": [1] * seeds}), values, 1.0, ["N"])], 0.05).iloc[0]

    for mean, verdict in ((1.0, "agrees"), (0.96, "agrees"), (1.1, "disagrees")):
        needed = row(mean, 3).seeds_needed
        assert (row(mean, needed - 1).verdict, row(mean, needed).verdict) == ("undecided", verdict)
        assert row(mean, needed).seeds_needed is pd.NA


def test_a_first_cell_at_a_larger_d_leaves_the_exponent_as_it_was(fill):
    sweep = {"alpha": 2.0, "n": 1e9, "N": [4, 8, 16, 32]}

    def exponent(cube):
        return check_regimes(cube).query("detail == 'through the law'").iloc[0][["d", "measured"]]

    before = exponent(fill(sweep)).tolist()
    assert exponent(fill(sweep | {"d": 70, "N": 8})).tolist() == before
    assert exponent(fill(sweep | {"d": 80, "seeds": 1})).tolist() == before
    assert exponent(fill(sweep | {"d": 70})).d == 70


def test_the_commands(cube, rows, capsys):
    assert main(["check", cube.encoding["source"], "--json"]) == 0
    assert [row["verdict"] for row in json.loads(capsys.readouterr().out)] == rows.verdict.tolist()
    assert main(["exponents", cube.encoding["source"]]) == 0
    assert "α, through the law" in capsys.readouterr().out


def test_on_real_text_only_the_law_by_context_agrees(wikitext_file, fill):
    sweep = {"dataset": "text", "alpha": None, "d": 4096, "n": "all", "N": [256, 512, 1024]}
    rows = check_regimes(fill(sweep, seeds=8, datasets={"text": {"files": wikitext_file}}))
    assert verdicts(rows, "prediction in ['law_context', 'leverage', 'zero_regret']") == {"agrees"}
    assert verdicts(rows, "prediction == 'law_counts'") == {"disagrees"}


def test_a_law_of_zero_does_not_agree_with_a_small_regret(fill):
    cube = fill({"alpha": 2.0, "N": 30}, seeds=6).rf.with_law("zero", lambda N: 0 * N)
    rows = rfcube.check_regimes(cube).query("prediction == 'law_zero'")
    assert (rows.measured.item() < 0.01, rows.verdict.item()) == (True, "disagrees")


def test_longer_contexts_have_no_zipf_law(fill, text_file):
    datasets = {"text": {"files": str(text_file), "context": 2}}
    cube = fill(TEXT | {"d": 12, "N": [2, 4, 8, 30]}, datasets=datasets)
    assert (cube.law_zipf.count(), cube.law_averaged.count(), cube.law_context.count()) == (0, 0, 8)
    assert "law_averaged" not in set(rfcube.check_regimes(cube).prediction)
    row = rfcube.compare_exponents(cube.sel(N=[2, 4, 8])).iloc[0]
    assert (row.slope > 0, np.isnan(row.law), row.seeds) == (True, True, 2)
    assert rfcube.fit_law(cube).fitted_alpha.isnull().all()


def with_record(cube, **changes):
    records = {label: record | changes for label, record in json.loads(cube.recipes).items()}
    return cube.assign_attrs(recipes=records)


@pytest.mark.parametrize(
    ("broken", "spared"),
    [
        ("iid_embedding", {"fixed_point"}),
        ("zipf_marginal", {"law_context", "law_counts", "law_averaged"}),
        ("constant_collision", {"law_context", "fixed_point"}),
    ],
)
def test_what_a_recipe_breaks_is_out_of_range(cube, broken, spared, monkeypatch):
    monkeypatch.setattr(refits, "claims", lambda *args: [])
    part = with_record(cube.rf.sel(alpha=[2], d=[4000], n=[10**12]), breaks=[broken])
    rows = check_regimes(part)
    named = set(rows.prediction[rows.reason == f"needs {ASSUMPTIONS[broken]}"])
    assert named >= {"C_alpha", "exponent", "limit_sublinear_above_1"}
    assert ("law_context" in named) == (broken == "iid_embedding")
    assert verdicts(rows, f"prediction in {list(named)}") == {"out of range"}
    assert spared <= set(rows.query("verdict == 'agrees'").prediction)


def test_many_samples_goes_by_the_population_s_own_rarest_context(cube):
    part = cube.rf.sel(alpha=[1], d=[4000], n=[10**12], N=[256]).drop_attrs(deep=False)
    for share, verdict in ((0.9e-11, "out of range"), (1.1e-11, "agrees")):
        rows = check_regimes(part.assign(rarest_share=(part.baseline * 0 + share).drop_attrs()))
        assert verdicts(rows, "prediction == 'law_zipf'") == {verdict}


def test_merged_rare_words_put_zipf_laws_out_of_range(wikitext, wikitext_file, fill, monkeypatch):
    monkeypatch.setattr(refits, "claims", lambda *args: [])
    sweep = {"dataset": "text", "alpha": None, "d": 1024, "n": "all", "N": [64, 128]}
    cube = fill(sweep, seeds=4, datasets={"text": {"files": wikitext_file}})
    share = wikitext.counts(1024)[[-1]].sum() / wikitext.counts(1024).sum()

    assert cube.merged_share.mean().values == pytest.approx(share)

    def outcomes(part):
        rows = check_regimes(part).query("prediction in ['law_zipf', 'law_averaged']")
        (outcome,) = set(zip(rows.verdict, rows.reason, strict=True))
        return outcome

    assert outcomes(cube.assign(merged_share=0 * cube.merged_share)) == ("disagrees", "")
    assert outcomes(cube)[0] == "out of range"
    assert "merged rare words hold 29.5% of the pairs" in outcomes(cube)[1]
    assert outcomes(cube.drop_vars("merged_share")) == (
        "undecided",
        "the share of the merged rare words is not stored: run the study again",
    )
