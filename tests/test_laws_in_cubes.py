"""The laws of test loss and accuracy as a cube stores them, beside real fits."""

import zipfile
from pathlib import Path

import xarray as xr
from numpy.testing import assert_allclose
from studies import study

import rfcube
from analysis.excess import best_labels
from analysis.frontier import exponents
from analysis.held_out import gaps
from rfcube.measures import split
from rfcube.measures.fitters import Fitter


def test_on_wikitext_the_laws_give_the_excess_and_the_best_label(fill, wikitext_file):
    files = {"files": wikitext_file, "test_files": wikitext_file.with_name("wiki.test.tokens")}
    sweep = {"dataset": "text", "alpha": None, "d": 4096, "n": 20_000, "N": 256}
    names = ["ridge_test_loss", "descent_test_loss"]
    labels = {"ridge": [0, 1e-6, 1e-5, 1e-4, 1e-3], "steps": [1, 10, 100, 1000, 10**6]}
    cube = fill(sweep, datasets={"text": files}, measures=names, seeds=5, **labels)
    for name in names:
        cells = gaps(cube, name)
        assert (len(cells), best_labels(cells)["places apart"].item() <= 1) == (5, True)
        assert_allclose(cells["law"], cells["measured"], rtol=0.02)


def test_a_cube_of_format_1_gains_its_laws_with_no_fit(tmp_path, client, monkeypatch):
    zipfile.ZipFile(Path(__file__).with_name("format-1.zip")).extractall(tmp_path)
    stored = rfcube.open_cube(tmp_path / "cube.zarr").load()
    fresh = rfcube.fill(tmp_path / "cube.toml", tmp_path / "fresh", client)
    monkeypatch.setattr(Fitter, "compute", None)
    monkeypatch.setattr(split, "whole_curve", None)
    grown = rfcube.fill(tmp_path / "cube.toml", client=client)
    xr.testing.assert_equal(grown[list(stored)], stored)
    for name in ("test_loss", "accuracy", "test_accuracy", "descent_regret"):
        assert f"law_{name}" not in stored
        assert grown[f"law_{name}"].count() == stored[name].count() > 0
        xr.testing.assert_allclose(grown[f"law_{name}"], fresh[f"law_{name}"], rtol=1e-9)


def test_the_frontier_s_exponents_balance_bias_and_variance():
    assert_allclose([*exponents(1.5).values()], [1 / 2.5, 0.5 / 2.5], atol=2e-3)


def test_the_plan_speaks_of_the_peak_only_with_no_ridge(tmp_path):
    def warns(**settings):
        plan = rfcube.plan(study({}, {"d": 70}, **settings), tmp_path / "cube.zarr")
        return repr(plan).count("is infinite at N = S")

    assert warns(measures="test_loss") == warns(measures="ridge_test_loss", ridge=[0, 1e-3]) == 1
    assert warns(measures="ridge_test_loss", ridge=1e-3) == 0
