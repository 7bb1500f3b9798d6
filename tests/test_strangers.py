"""A cube describes itself: another's measure and law are read with none of their code."""

import json
from pathlib import Path

import holoviews as hv
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from strangers import excess, stranger_s_cube

import rfcube
from rfcube import RfcubeError
from rfcube.cli import main
from rfcube.views.explorer.page import Explorer
from rfcube.views.explorer.source import Source


@pytest.fixture(scope="module")
def cube(client, tmp_path_factory):
    return stranger_s_cube(tmp_path_factory.mktemp("stranger") / "cube.zarr", client)


def layers(figure, kind):
    return {layer.label: layer for layer in figure.traverse(specs=[kind])}


def title(figure):
    return figure.opts.get("plot").kwargs["title"]


def test_the_summary_has_each_filled_place_with_its_interval_and_law(cube):
    rows = cube.rf.summary("wobble", confidence=0.9)
    assert list(rows)[5:] == [
        *("shrink", "depth", "seeds", "wobble", "stderr", "low", "high", "infinite", "hunch")
    ]
    assert (len(rows), set(rows.seeds), rows.hunch.isna().sum()) == (15, {3}, 2)
    finite, (diverged,) = rows.query("infinite == 0"), rows.query("infinite > 0").itertuples()
    assert (diverged.N, diverged.infinite, diverged.wobble) == (16, 1, np.inf)
    assert np.isnan([diverged.low, diverged.high, diverged.stderr]).all()
    seeds = 1 + np.outer(excess(finite), [0.995, 1, 1.005])
    interval = stats.ttest_1samp(seeds, 0, axis=1).confidence_interval(0.9)
    assert_allclose(finite[["wobble", "low", "high"]].T, [seeds.mean(axis=1), *interval])


def test_the_law_is_judged_on_its_excess_along_the_measure_s_own_axes(cube):
    rows = rfcube.check_regimes(cube)
    assert "law_of_the_land" not in set(rows.prediction)
    own = rows.query("prediction == 'hunch'").set_index(["depth", "shrink", "N"]).sort_index()
    assert set(own.detail) == {"excess over ground"}
    assert own.verdict[2].tolist() == ["disagrees"] * 5  # though within 0.1% of the whole
    assert own.verdict[1].value_counts().to_dict() == {"agrees": 7, "undecided": 1}
    assert own.reason[1, 0, 16] == "1 of 3 seeds are infinite"
    assert_allclose(own.measured[2, 0, 8], 2 / 800)


@pytest.mark.parametrize(
    ("change", "verdict", "reason"),
    [
        ({"wobble": np.inf}, "disagrees", ""),
        ({"wobble": np.inf, "hunch": np.inf}, "agrees", ""),
        ({"hunch": np.inf}, "undecided", "the law is infinite"),
        ({"ground": np.nan}, "undecided", "ground has no finite value"),
        ({"contexts_seen": 8}, "out of range", "needs N < S"),
    ],
)
def test_verdicts_on_values_that_are_not_finite(cube, change, verdict, reason):
    part = cube.rf.sel(N=[8], shrink=[0.3], depth=[1]).drop_attrs(deep=False).compute()
    part = part.assign({name: part[name] * 0 + value for name, value in change.items()})
    row = rfcube.check_regimes(part).query("prediction == 'hunch'")
    assert (row.verdict.item(), row.reason.item()) == (verdict, reason)


def test_an_axis_may_have_the_name_of_a_column_or_an_option(cube):
    renamed = cube.rename(depth="tolerance", shrink="gamma")
    assert renamed.rf.sel(tolerance=2).tolerance.item() == 2
    rows = rfcube.check_regimes(renamed).query("prediction == 'hunch' and tolerance_axis == 2")
    assert (len(rows), set(rows.tolerance)) == (5, {0.05})
    assert len(layers(renamed.rf.plot.measure("wobble"), hv.Scatter)) == 5
    with pytest.raises(RfcubeError, match="'low' is the name of a column"):
        cube.rename(depth="low").rf.summary("wobble")


def test_the_figure_has_the_law_the_label_0_and_the_run_that_diverged(cube, tmp_path):
    figure = cube.rf.plot.measure("wobble", "shrink", depth=1)
    assert set(layers(figure, hv.Contours)) == {"a guess", "no embedding"}
    marks = layers(figure, hv.Scatter)
    assert marks["N = 8"]["shrink"].tolist() == [0, 1e-5, 0.3]
    assert_allclose(marks["N = 8"]["wobble"], 1 + (1 + marks["N = 8"]["shrink"]) / 800)
    (arrow,) = figure.traverse(specs=[hv.Points])
    assert (arrow["N"].item(), arrow["infinite"].item()) == (16, 1)
    assert "1 infinite" in title(figure)
    dashes = layers(figure, hv.Contours)["a guess"].data[1]  # their neighbour has no value
    assert_allclose(dashes["wobble"], [1.0025, 1.0025, np.nan, 1.00325, 1.00325])
    screen = hv.render(figure, backend="bokeh")
    axis, zero = screen.xaxis[0], marks["N = 8"].dimension_values(0)[0]
    assert (type(axis).__name__, axis.axis_label) == ("LogAxis", "shrinkage λ")
    assert screen.x_range.start < zero < 1e-5
    assert axis.major_label_overrides[zero] == "0"
    rfcube.save(figure, tmp_path / "figure.svg")
    assert "wobble of the fit" in (tmp_path / "figure.svg").read_text("utf-8")


def test_ratios_and_maps_take_the_measure_too(cube):
    marks = layers(cube.rf.plot.ratio(laws="hunch", shrink=0, N=[4, 8]), hv.Scatter)
    assert_allclose([marks[f"depth = {x}"].dimension_values(1)[0] for x in (1, 2)], [1, 1 / 1.2])
    assert "1 infinite not shown" in title(cube.rf.plot.heatmap("N", "shrink", "wobble", depth=1))
    with pytest.raises(RfcubeError, match="select one depth"):
        cube.rf.plot.heatmap("N", "shrink", "wobble")


def test_a_user_s_law_says_what_it_predicts(cube):
    def law(N, shrink, depth):
        return 1 + (1 + shrink) * depth / (100 * N)

    for name, options in (("wobble", {}), ("mine", {"predicts": "wobble"})):
        mine = cube.rf.sel(depth=2).rf.with_law(name, law, **options)
        rows = rfcube.check_regimes(mine).query(f"prediction == 'law_{name}'")
        assert (set(rows.verdict), set(rows.detail)) == ({"agrees"}, {"excess over ground"})
        assert f"law '{name}'" in layers(mine.rf.plot.measure("wobble"), hv.Contours)
        assert f"law_{name}" not in mine.rf.summary("regret")
    with pytest.raises(RfcubeError, match="depends on shrink, which regret does not"):
        cube.rf.with_law("mine", law)
    with pytest.raises(RfcubeError, match="did you mean 'below_S'"):
        cube.rf.with_law("mine", lambda N: N, assumes="below_s_")


def test_the_explorer_offers_its_axes_and_only_their_filled_labels(cube, tmp_path, monkeypatch):
    explorer = Explorer(Source(cube, follow=True))
    explorer.layout().get_root()
    widgets = explorer.widgets
    widgets["show"].value, widgets["by"].value = "wobble", "nothing"
    assert widgets["law"].value == ["hunch"]
    widgets["at.shrink"].value = "0.3"
    assert widgets["at.depth"].values == ["1"]
    widgets["x"].value, widgets["by"].value = "shrink", "N"
    assert "wobble of the fit" in explorer.meanings.object
    assert "shrinkage λ" in explorer.meanings.object
    monkeypatch.chdir(tmp_path)
    exec(explorer.code.object, again := {})
    for figure in (explorer.canvas.figure, again["figure"]):
        assert layers(figure, hv.Scatter)["N = 4"]["shrink"].tolist() == [0, 1e-5, 0.3]


def test_export_and_json_keep_what_is_infinite(cube, tmp_path, capsys):
    store = cube.encoding["source"]
    assert main(["check", store, "--json"]) == 0
    rows = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert [row["shrink"] for row in rows if row["measured"] == "Infinity"] == [0]
    assert main(["export", store, "-o", str(tmp_path / "cells.csv")]) == 0
    cells = pd.read_csv(tmp_path / "cells.csv")
    wobble = cells.set_index(["N", "seed", "shrink", "depth"]).wobble
    assert wobble[16, 2, 0, 1] == np.inf
    assert_allclose(wobble[8, 1, 1e-5, 2], 1 + 2.00002 / 800)


def test_no_command_runs_the_code_that_a_cube_names(cube, tmp_path, monkeypatch):
    store = cube.encoding["source"]
    for folder in (tmp_path, Path(store).parent):
        (folder / "lab.py").write_text("raise SystemExit('lab.py was run')")
    commands = [["check", store], ["report", store], ["export", store, "-o", "cells.parquet"]]
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert list(map(main, commands)) == [0, 0, 0]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "infinite: 1 of 45 for wobble of the fit" in page
    assert "agrees at 7, disagrees at 5 and is undecided at 1" in page
    assert "Wobble of the fit, against shrinkage λ" in page
