"""The experiments' own logic. Their cubes take too long to fill here."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from analysis import output
from analysis.__main__ import EXTENSIONS, PAPER
from analysis.forms import kaplan_errors
from analysis.gamma import GAMMAS, against_gamma


@pytest.mark.parametrize("name", PAPER + EXTENSIONS)
def test_each_experiment_has_a_study_and_a_module(name):
    assert (output.ROOT / "stores" / f"{name}.toml").exists()
    assert callable(import_module(f"analysis.{name.replace('-', '_')}").analyse)


def test_kaplan_s_form_is_recovered():
    N, n = (x.ravel() for x in np.meshgrid(np.logspace(1, 3, 6), np.logspace(4, 8, 6)))
    runs = pd.DataFrame({"N": N, "n": n, "regret": ((0.2 / N) ** (0.3 / 0.7) + 3e3 / n) ** 0.7})
    errors, exponent = kaplan_errors(runs)
    assert_allclose([abs(errors).max(), exponent], [0, 0.3], atol=1e-6)


def test_the_bias_share_of_the_floor_is_near_the_measured_one(fill, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(output, "FIGURES", tmp_path)
    sweep = {"d": 400, "n": 20_000, "N": {"gamma": GAMMAS, "beta": 0.8}}
    cube = fill(sweep, measures="bias", seeds=4).rf.sel(d=400)
    against_gamma("figure", cube, [0.8])
    least, by_law = map(float, capsys.readouterr().out.split("|")[-3:-1])
    floor = cube.isel(N=-1).mean("seed")
    assert least < by_law == pytest.approx((floor.bias / floor.regret).values.item(), abs=0.02)
    assert (tmp_path / "figure.png").exists()
