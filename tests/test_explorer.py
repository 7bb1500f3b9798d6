"""The explorer's logic, with no browser."""

import io
import re
import socket
from urllib.parse import parse_qs

import holoviews as hv
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from bokeh.models import ColumnDataSource, GlyphRenderer, LogColorMapper, Plot
from numpy.testing import assert_allclose
from studies import TEXT, study

import rfcube
from rfcube.cli import main
from rfcube.query.opening import is_as_opened
from rfcube.views.explorer.page import Explorer
from rfcube.views.explorer.source import Selection, Source

GRID = {"alpha": [0.5, 1.5], "d": [60, 120], "n": [3000, 10**7], "N": [4, 8, 16, 60]}
SCALED = {"dataset": "peaked", "d": [100, 400, 900], "n": {"phi": 0.02}}
LINE = "by the sliders"


def write_text(path, alpha, words):
    ranks = np.random.default_rng(0).zipf(alpha, (words // 10, 10)) % 150
    path.write_text("\n".join(" ".join(f"w{k}" for k in line) for line in ranks))
    return {"files": str(path), "rare": "drop"}


@pytest.fixture(scope="module")
def cube(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("explorer")
    datasets = {"text": write_text(folder / "a.txt", 1.3, 3000), "peaked": {"collision": 0.6}}
    sweeps = (
        GRID,
        {"alpha": 1.5, "n": 3000, "N": [4, 8, 16], "measures": "accuracy"},
        SCALED | {"N": {"gamma": 0.7, "beta": 0.5}},
        TEXT | {"d": [40, 60], "N": [4, 8, 16]},
    )
    settings = study(*sweeps, seeds=3, k=[1, 5], datasets=datasets)
    return rfcube.fill(settings, folder / "c", client, progress=False)


def layers(figure, kind):
    return {layer.label: layer for layer in figure.traverse(specs=[kind])}


def explorer_of(cube, query=""):
    return Explorer(Source(cube, follow=True), parse_qs(query, keep_blank_values=True))


def choose(explorer, **values):
    for key, value in values.items():
        explorer.widgets[key.replace("_", ".")].value = value


def exponents(explorer):
    """Each curve's exponent and the ends of its interval, as the page gives them."""
    return np.array(re.findall(r": (\S+) \(95%: (\S+) to (\S+)\)", explorer.fit.object), float)


@pytest.mark.parametrize(
    "query",
    [
        "by=dataset&at.d=60&fit.to=8&limit=sublinear&line=on&zoom=3,20,0.01,0.5",
        "x=gamma&by=d&at.dataset=zipf&fit.from=0.06&fit.to=0.3&line=on&line.d=1e5",
        "x=d&by=nothing&at.dataset=peaked&law=law_zipf&line=on",
        "x=d&by=dataset&omit=peaked&at.n=max&at.N=8",
        "show=accuracy&x=k&by=N",
        "show=contexts_seen&x=n&by=alpha&at.dataset=zipf",
    ],
)
def test_the_python_shown_makes_all_that_is_on_the_page(cube, query, tmp_path, monkeypatch):
    explorer = explorer_of(cube, query)
    assert explorer.remarks.object == ""
    monkeypatch.chdir(tmp_path)
    exec(explorer.code.object, made := {})
    assert (tmp_path / "view.pdf").read_bytes().startswith(b"%PDF")
    for shown, again in zip(explorer.canvas.figure, made["figure"], strict=True):
        assert shown.label == again.label
        assert_allclose(again.array([0, 1]).astype(float), shown.array([0, 1]).astype(float))
    assert (LINE in layers(made["figure"], hv.Curve)) == ("line" in query)
    fits = made["fit"][["exponent", "exponent_low", "exponent_high"]].to_dataarray()
    fits = fits.values.reshape(3, -1).T
    fits = fits[~np.isnan(fits[:, 0])]
    assert_allclose(np.sort(exponents(explorer), axis=0), np.sort(fits, axis=0), atol=5.1e-5)
    again = Explorer(explorer.source, explorer.address)
    assert (again.code.object, again.remarks.object) == (explorer.code.object, "")


def test_a_range_refits_the_exponent(cube):
    explorer = explorer_of(cube, "by=alpha&at.dataset=zipf&at.d=60&at.n=1e7")
    choose(explorer, fit_from="8", fit_to="16")
    means = cube.regret.sel(dataset="zipf", alpha=1.5, d=60, n=10**7, N=[8, 16]).mean("seed").values
    assert f"α = 1.5: {np.log2(means[0] / means[1]):.4f} (95%" in explorer.fit.object


def test_the_sliders_start_at_the_slice_and_their_line_is_downloaded(cube):
    explorer = explorer_of(cube, "by=nothing&at.dataset=peaked&at.d=400")
    choose(explorer, line=["on"])
    line = layers(explorer.canvas.figure, hv.Curve)[LINE]
    assert_allclose(line["regret"], rfcube.laws.averaged_law(400, 20000, line["N"], 1, 0.6))
    choose(explorer, line_alpha=1.2, line_A=0.3, line_d=11, line_n=14)
    drawn = explorer.canvas.pane.get_root().select_one({"type": Plot})
    assert drawn.x_range.end > 1e10
    assert drawn.title.text.endswith("By the sliders: α = 1.2, A = 0.3, d = 1e11, n = 1e14")
    data = pd.read_csv(io.BytesIO(explorer.download.callback().getvalue()))
    line, cells = data[data.dataset == LINE], data[data.dataset != LINE]
    assert line.N.max() > 1e10
    assert_allclose(line.law_averaged, rfcube.laws.averaged_law(1e11, 1e14, line.N, 1.2, 0.3))
    assert_allclose(cells.regret, cube.rf.sel(dataset="peaked", d=400).rf.table().regret)
    choose(explorer, line_n=0)
    assert "law is 0 at all these sizes" in explorer.notes.object


def test_against_d_it_finds_and_follows_the_study_s_gamma_beta_and_phi(cube):
    explorer = explorer_of(cube, "x=d&by=nothing&at.dataset=peaked")
    ratios = [explorer.widgets[f"at.{name}"].value for name in ("gamma", "beta", "phi")]
    assert ratios == ["0.7", "0.5", "0.02"]
    regret = cube.regret.sel(dataset="peaked", alpha=1).mean("seed").compute()
    means = [regret.sel(d=d, n=50 * d, N=N) for d, N in ((100, 7), (400, 14), (900, 21))]
    assert_allclose(layers(explorer.canvas.figure, hv.Scatter)["measured"]["regret"], means)
    choose(explorer, at_gamma="0.73")  # which rounds to 7, 15 and 22
    assert "at these choices: d = 400; d = 900." in explorer.notes.object
    choose(explorer, at_gamma="3")
    assert explorer.remarks.object == "No cell has regret at these choices."


def test_corpora_are_drawn_beside_zipf_data_and_stay_when_one_gains_an_n(fill, tmp_path):
    datasets = {
        label: write_text(tmp_path / f"{label}.txt", alpha, words)
        for label, alpha, words in (("a", 1.3, 3000), ("b", 1.5, 5000))
    }
    cube = fill(GRID | {"d": 60}, TEXT | {"dataset": ["a", "b"]}, datasets=datasets)
    explorer = explorer_of(cube)
    choose(explorer, at_alpha="0.5", at_n="3000")

    def means():
        return {k: x["regret"] for k, x in layers(explorer.canvas.figure, hv.Scatter).items()}

    before, code = means(), explorer.code.object
    for label in "ab":
        own = cube.rf.sel(dataset=label)
        assert_allclose(before[label], own.regret.mean("seed").values.ravel())
        assert (
            f"{label} is at α = {own.alpha.item():g}, n = {own.n.item():,}" in explorer.notes.object
        )
    fill(TEXT | {"dataset": "b", "n": [1000, 3000], "seeds": 3}, datasets=datasets)
    explorer.follow()
    np.testing.assert_equal(means(), before)
    assert (explorer.code.object, explorer.remarks.object) == (code, "")
    choose(explorer, **{"at_n@b": "1000"}, omit=["a"])
    assert list(means()) == ["b", "zipf"]
    assert_allclose(means()["b"], explorer.source.cube.rf.sel(n=1000).rf.summary().regret)


def test_a_measure_that_the_slice_lacks_moves_it_and_says_so(cube):
    explorer = explorer_of(cube, "by=nothing&at.dataset=text")
    choose(explorer, show="accuracy")
    assert "No cell here has accuracy at dataset = 'text', so" in explorer.remarks.object
    assert "These datasets have no accuracy: peaked; text." in explorer.notes.object
    assert len(layers(explorer.canvas.figure, hv.Scatter)["measured"]) == 3


def test_a_law_that_does_not_apply_says_so(fill):
    cube = fill({"dataset": "hashed"}, datasets={"hashed": {"embedding": "hashing"}})
    assert "does not apply to hashed: it assumes an embedding" in explorer_of(cube).notes.object


def test_a_law_is_out_of_range_where_its_verdicts_are(cube):
    explorer = explorer_of(cube, "by=n&at.dataset=zipf&at.d=60&at.alpha=1.5&law=law_zipf")
    tested = rfcube.check_regimes(cube.rf.sel(dataset="zipf", d=60, alpha=1.5))
    out = tested.query("prediction == 'law_zipf' and verdict == 'out of range'")
    assert f"apply to zipf at {len(out)} of 8 points: it assumes" in explorer.notes.object
    assert all(reason.removeprefix("needs ") in explorer.notes.object for reason in out.reason)
    stripped = Explorer(Source(cube.drop_vars("contexts_seen"), follow=False), explorer.address)
    assert "N < S" not in stripped.notes.object


def test_an_exponent_whose_form_is_undecided_says_so(cube):
    explorer = explorer_of(cube, "by=nothing&at.dataset=text&fit.to=8")
    assert "A power law may not hold: it has as many parameters" in explorer.fit.object


def test_a_dataset_stays_left_out_past_a_measure_that_it_lacks(cube):
    explorer = explorer_of(cube, "by=dataset&omit=text")
    for name in ("accuracy", "regret"):
        choose(explorer, show=name)
        assert "Leave out" not in explorer.remarks.object
    assert set(explorer.table.dataset) == {"peaked", "zipf"}


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("show=regert&x=seed&by=N", ["“Show” cannot be 'regert'", "'seed'", "each” cannot be 'N'"]),
        ("by=d&at.dataset=zipf&at.n=7&at.alpha=nan", ["at n = 7, so", "at α = nan, so"]),
        ("law=print(1)&colour=red&zoom=1,2", ["has no 'print(1)'", "address's colour", "zoom"]),
        ("fit.from=inf&line=on&line.d=1e999&line.A=x", ["be inf", "not 1e999", "0 to 1, not 'x'"]),
        ("x=d&by=nothing&at.dataset=peaked&at.N=gamma&at.beta=" + "9" * 400, ["“β” takes"]),
    ],
)
def test_a_stale_or_mistyped_address_gives_a_page_that_says_so(cube, query, said):
    explorer = explorer_of(cube, query)
    assert [words for words in said if words not in explorer.remarks.object] == []
    assert layers(explorer.canvas.figure, hv.Scatter)
    assert Explorer(explorer.source, explorer.address).remarks.object == ""


def test_every_choice_of_axis_and_grouping_draws(cube):
    explorer = explorer_of(cube, "line=on")
    for variable in ("regret", "accuracy"):
        choose(explorer, show=variable)
        for index, x in enumerate(explorer.widgets["x"].values):
            choose(explorer, x=x)
            choose(explorer, by=(by := explorer.widgets["by"].values)[index % len(by)])
            assert explorer.canvas.figure.get(0).dimensions(label="name")[:2] == [x, variable]
            assert "at these choices" not in explorer.remarks.object


@pytest.mark.parametrize("query", ["by=alpha&line=on", "x=alpha&by=N"])
def test_a_figure_of_the_same_shape_is_refilled_to_what_a_new_one_holds(fill, query):
    sweeps = ({"alpha": [0.5, 1], "d": d, "N": list(range(d // 20, d // 4))} for d in (60, 80))
    explorer = explorer_of(fill(*sweeps), f"{query}&at.d=60")
    kept = explorer.canvas.pane.get_root()
    models = kept.select({"type": ColumnDataSource})
    choose(explorer, at_d="80")
    assert set(kept.select({"type": ColumnDataSource})) == set(models)

    def contents(root):
        plot = root.select_one({"type": Plot})
        data = [dict(x.data_source.data) for x in plot.renderers if isinstance(x, GlyphRenderer)]
        ends = [(x.start, x.end) for x in (plot.x_range, plot.y_range)]
        colours = [(x.low, x.high) for x in plot.select({"type": LogColorMapper})]
        return plot.title.text, data, ends, colours

    fresh = Explorer(explorer.source, explorer.address).canvas.pane.get_root()
    np.testing.assert_equal(contents(kept), contents(fresh))


def test_widgets_offer_only_labels_with_data_and_follow_a_filling_cube(fill):
    explorer = explorer_of(fill({"d": 60, "n": 1000}, {"d": 80, "n": 2000}), "by=nothing")
    for d, n in (("60", "1000"), ("80", "2000")):
        choose(explorer, at_d=d)
        assert explorer.widgets["at.n"].values == [n]
    fill({"d": 80, "n": [1500, 2000], "N": 9})
    explorer.follow()
    assert explorer.widgets["at.n"].values == ["1500", "2000"]
    assert layers(explorer.canvas.figure, hv.Scatter)["measured"]["N"].tolist() == [4, 9, 16]
    assert "now go by 6 values, where there were 4" in explorer.notes.object


def test_a_variable_that_is_done_but_nan_is_not_offered_there(cube):
    patchy = cube.assign(nu=cube.nu.where(cube.d == 60))
    assert Explorer(Source(patchy, follow=False), {"show": ["nu"]}).widgets["at.d"].values == ["60"]


def test_only_an_untouched_cube_is_followed(cube):
    changed = cube.sel(n=[3000]), cube.rf.with_law("mine", lambda N: 1 / N), cube.compute()
    assert [is_as_opened(x) for x in (cube, *changed)] == [True, False, False, False]


def test_a_user_s_law_and_axis_need_no_code(cube):
    part = cube.rf.sel(dataset="zipf", d=60).rf.with_law("mine", lambda N: 1 / N)
    both = xr.concat([part, part], pd.Index([1, 2], name="lambda"))
    explorer = Explorer(Source(both, follow=False), {"law": ["law_mine"], "at.lambda": ["1"]})
    exec(explorer.code.object.rsplit("\n", 1)[0], made := {"cube": both})
    assert made["part"]["lambda"] == 1
    assert_allclose(explorer.table.law_mine, 1 / explorer.table.N)


def test_the_explorer_reads_only_the_slice_on_screen(fill, tmp_path):
    cube = fill({"dataset": ["other", "zipf"]}, datasets={"other": {"collision": 0.5}})
    for name in ("regret", "law_context"):  # those of "other", which is stored first
        (tmp_path / "cube.zarr" / name / "c.0.0.0.0.0.0").write_bytes(b"")
    selection = Selection(["law_context"], [{"dataset": "zipf"}], {})
    assert len(Source(cube, follow=True).cells(selection)[0]) == 4


def test_a_thin_cube_gives_a_sensible_page(thin):
    cube, _ = thin
    (marks,) = layers(explorer_of(cube).canvas.figure, hv.Scatter).values()
    assert_allclose(marks["regret"], cube.regret.mean("seed").values.ravel())


def test_a_port_that_cannot_be_used_is_one_message(cube, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for port, words in ((99999, "at most 65,535"), (taken.getsockname()[1], "already in use")):
            assert main(["explore", cube.encoding["source"], "--port", str(port)]) == 1
            assert words in capsys.readouterr().err
