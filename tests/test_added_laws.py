"""`law_of`: a user's law, stored beside a measure that is defined elsewhere."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from studies import study

import rfcube
from rfcube import RfcubeError
from rfcube.cli import main

SOFTMAX = {"measures": "softmax_regret", "ridge": [0, 1e-4, 1e-2]}


@rfcube.law_of("softmax_regret", title="my guess")
def guess(fibre, widths, ridge):
    return fibre.counts.nnz / np.outer(widths, ridge)  # fails at the ridge that softmax skips


@rfcube.law_of("softmax_perplexity", assumes="below_S")
def flat(fibre, widths):
    return fibre.truth.sum() * widths


def test_a_cube_gains_a_law_of_a_built_in_measure_with_no_new_fit(fill, tmp_path):
    store = fill(**SOFTMAX).encoding["source"]
    both = SOFTMAX | {"measures": guess}
    assert "Only laws are missing: law_guess." in repr(rfcube.plan(study(**both), store))
    cube = fill(**both)
    pairs = np.mean([cube.rf.counts(seed=seed).nnz for seed in cube.seed.values])
    means = cube.rf.summary("softmax_regret")
    assert len(means) == 4
    assert_allclose(means.law_guess, pairs / means.N / means.ridge)
    assert cube.law_guess.long_name == "my guess"
    assert cube.law_guess_status.sel(ridge=0).max() == 0

    rfcube.export(store, file := tmp_path / "cube.nc")
    verdicts = rfcube.check_regimes(rfcube.open_cube(file)).query("prediction == 'law_guess'")
    assert verdicts.verdict.tolist() == ["disagrees"] * 4
    with pytest.warns(UserWarning, match="law_guess"):
        assert "FILE.py:guess" in rfcube.study_of(file)
    assert rfcube.drop(store, measure="law_guess").keys() == {"law_guess"}


def test_a_law_may_leave_out_an_axis_and_brings_its_measure(fill, tmp_path):
    cube = fill(measures=flat, ridge=[1e-4, 1e-2])
    assert "ridge" not in cube.law_flat.dims
    means = cube.rf.summary("softmax_perplexity")
    assert_allclose(means.law_flat, [4, 4, 16, 16])
    verdicts = rfcube.check_regimes(cube).query("prediction == 'law_flat'")
    assert_allclose(verdicts.measured, means.softmax_perplexity)
    rfcube.save(cube.rf.plot.measure("softmax_perplexity"), figure := tmp_path / "f.svg")
    assert "flat" in figure.read_text("utf-8")


def test_a_law_of_one_s_own_measure_has_its_axes_and_a_test_loss_s_floor(fill):
    def doubled(fibre, widths, tau=2.0):
        return np.outer(widths, tau)

    same = rfcube.law_of("doubled", name="same")(lambda fibre, widths, tau: np.outer(widths, tau))
    loss = rfcube.law_of("test_loss", name="one")(lambda fibre, widths: np.ones(len(widths)))
    cube = fill(measures=[same, doubled, loss])
    assert_allclose(cube.rf.summary("doubled").law_same, [8, 32])
    assert cube.law_one.attrs["floor"] == "test_loss_floor"


def test_a_study_file_names_a_law_and_the_cube_names_it_back(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code = "import rfcube\n@rfcube.law_of('regret')\ndef inverse(fibre, N):\n    return 1 / N\n"
    (tmp_path / "mine.py").write_text(code)
    sweep = 'dataset = "zipf"\nalpha = 1\nd = 30\nn = 500\nN = [2, 4]'
    (tmp_path / "s.toml").write_text(f'measures = "mine.py:inverse"\n[[sweep]]\n{sweep}')
    assert main(["run", "s.toml"]) == 0
    assert "law_inverse" in capsys.readouterr().out
    assert main(["export", "s.zarr", "-o", "t.csv", "--summary"]) == 0
    assert pd.read_csv("t.csv").law_inverse.tolist() == [0.5, 0.25]
    (found,) = tomllib.loads(rfcube.study_of("s.zarr", tmp_path))["sweep"]
    assert found["measures"] == ["mine.py:inverse"]
    (tmp_path / "mine.py").write_text(code.replace("1 / N", "2 / N"))
    assert main(["run", "s.toml"]) == 1
    assert "law_inverse" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("predicts", "options", "message"),
    [
        ("softmax_regrt", {}, "did you mean 'softmax_regret'"),
        ("law_context", {}, "neither built in nor among"),
        ("regret", {}, "'ridge', which is no axis of regret"),
        ("ridge_regret", {"name": "ridge_regret"}, "rename yours"),
        ("ridge_regret", {"name": "a b"}, "cannot be named"),
        ("ridge_regret", {"floor": "ground"}, "must be stored with ridge_regret"),
        ("ridge_regret", {"assumes": "luck"}, "cannot assume 'luck'"),
        (guess.function, {}, "needs the name of a measure"),
    ],
)
def test_a_mistake_is_named(fill, predicts, options, message):
    with pytest.raises(RfcubeError, match=message):
        fill(measures=rfcube.law_of(predicts, **options)(guess.function), ridge=1e-3)
