"""The figures, on screen and on paper."""

import shutil
import subprocess
import sys
from pathlib import Path

import holoviews as hv
import numpy as np
import pandas as pd
import pytest
from bokeh.embed import components
from bokeh.resources import Resources
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pages import DRAWN, visit
from pages import FIGURES as ON_PAGE
from paper import saved
from playwright.sync_api import expect
from scipy import stats
from studies import TEXT, study

import rfcube
from rfcube import RfcubeError
from rfcube.query.described import laws_of, short_title
from rfcube.views import style
from rfcube.views.ticks import short_log_ticks, tick_texts

GRID = {"alpha": [0.5, 1.5], "n": [3000, 10**5, 10**7], "N": [4, 8, 16, 60]}
AT = {"alpha": 1.5, "n": 10**5}
FIGURES = {
    "regret": lambda plot: plot.regret(laws=["zipf", "context"], limits="sublinear", n=10**5),
    "gamma": lambda plot: plot.regret("gamma", **AT),
    "ratio": lambda plot: plot.ratio(**AT),
    "split": lambda plot: plot.split(alpha=1.5, N=8),
    "measure": lambda plot: plot.measure("accuracy", **AT),
    "heatmap": lambda plot: plot.heatmap("N", "n", alpha=1.5),
    "regime_map": lambda plot: plot.regime_map(),
}


@pytest.fixture(scope="module")
def cube(client, tmp_path_factory):
    settings = study(GRID, seeds=4, measures=["bias", "accuracy"], k=[1, 5])
    return rfcube.fill(settings, tmp_path_factory.mktemp("views") / "c", client, progress=False)


def layers(figure, kind):
    return {layer.label: layer for layer in figure.traverse(specs=[kind])}


def title(figure):
    return figure.opts.get("plot").kwargs["title"]


def test_markers_bars_and_lines_are_the_means_intervals_and_laws(cube):
    mine = cube.rf.with_law("mine", lambda N, A: A / N)
    figure, seeds = mine.rf.plot.regret(laws="mine", **AT), cube.regret.sel(AT).squeeze()[:3].values
    marks = layers(figure, hv.Scatter)["measured"]
    assert marks["N"].tolist() == [4, 8, 16]
    assert_allclose(marks["regret"], seeds.mean(axis=1))
    interval = stats.ttest_1samp(seeds, 0, axis=1).confidence_interval()
    assert_allclose([marks["low"], marks["high"]], interval)
    _, line = layers(figure, hv.Contours)["law 'mine'"].split()
    assert_allclose(line["regret"][:3], 0.1 / marks["N"])
    assert "1 point at 0 not shown" in hv.render(figure, backend="bokeh").title.text


def test_a_ratio_that_has_no_value_is_counted(cube):
    figure = cube.rf.plot.ratio(laws="context", **AT)
    assert "no ratio for 4 predictions of 0" in title(figure)


def test_gamma_is_linear_and_shows_the_zero(cube):
    marks = layers(FIGURES["gamma"](cube.rf.plot), hv.Scatter)["measured"]
    assert (marks["gamma"][-1], marks["regret"][-1]) == (1, 0)


@pytest.mark.parametrize("name", FIGURES)
def test_each_figure_draws_on_screen(cube, name):
    assert hv.render(FIGURES[name](cube.rf.plot), backend="bokeh").renderers


def test_figures_compose_and_plain_hvplot_works(cube):
    overlaid = cube.rf.plot(**AT) * hv.HLine(0.05)
    assert type(hv.render(overlaid, backend="bokeh").yaxis[0]).__name__ == "LogAxis"
    assert hv.render(overlaid, backend="matplotlib").axes[0].get_yscale() == "log"
    assert hv.render(overlaid + cube.rf.plot.ratio(**AT), backend="bokeh").children
    line = cube.regret.sel(dataset="zipf", d=60, seed=0, **AT).hvplot()
    assert line["N"].tolist() == GRID["N"]


@pytest.mark.parametrize(("x", "y"), [("N", "n"), ("n", "N")])
def test_a_heat_map_puts_each_value_at_its_labels(cube, x, y):
    part = cube.rf.sel(dataset="zipf", d=60, alpha=1.5, N=[4, 8, 16])
    figure, means = part.rf.plot.heatmap(x, y), part.regret.mean("seed").transpose(y, x).values
    names = {"N": ["4", "8", "16"], "n": ["3,000", "100,000", "1e7"]}
    screen = hv.render(figure, backend="bokeh")
    data = screen.renderers[0].data_source.data
    assert_allclose(means[data[f"{y}_at"], data[f"{x}_at"]], data["zvalues"])
    assert list(screen.yaxis[0].major_label_overrides.values()) == names[y]
    axes = saved(figure).axes[0]
    assert_allclose(axes.collections[0].get_array(), means)
    assert (np.diff(axes.collections[0].get_coordinates()[:, 0, 1]) > 0).all()
    assert [label.get_text() for label in axes.get_yticklabels()] == names[y]


def test_an_overlay_shows_all_of_both_figures(cube):
    both = cube.rf.plot(**AT) * cube.rf.plot(alpha=0.5, n=3000)
    values = np.concatenate([marks["regret"] for marks in both.traverse(specs=[hv.Scatter])])
    span = hv.render(both, backend="bokeh").y_range
    on_paper = saved(both).axes[0].get_ylim()
    for low, high in ((span.start, span.end), on_paper):
        assert values.min() / 2 < low < values.min() < values.max() < high


def test_the_rank_frequency_curve(fill, text_file):
    figure = fill(TEXT, datasets={"text": {"files": str(text_file)}}).rf.plot.zipf()
    counts = pd.Series(text_file.read_text().replace("\n", " <eos> ").split()).value_counts()
    marks = layers(figure, hv.Scatter)["corpus"]
    assert_allclose(marks["share"], (counts / counts.sum()).to_numpy()[marks["rank"] - 1])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda plot: plot.regret(laws="contxt"), "law_context"),
        (lambda plot: plot.regret(limits=True), "a name or a list of names"),
        (lambda plot: plot.regret(alfa=1), "unknown axis 'alfa'"),
        (lambda plot: plot.regret("width"), "cannot plot against 'width'"),
        (lambda plot: plot.heatmap("N", "n"), "select one alpha"),
        (lambda plot: rfcube.save(plot.regret(**AT), "figure.jpg"), "name it .png, .pdf or .svg"),
    ],
)
def test_mistakes(cube, draw, message):
    with pytest.raises(RfcubeError, match=message):
        draw(cube.rf.plot)


@pytest.mark.parametrize("method", ["regret", "ratio", "measure"])
def test_laws_have_plain_titles_or_the_user_s_own(cube, method):
    def labels(laws):
        name = {} if method == "regret" else {"name": "regret"}
        return {layer.label for layer in getattr(cube.rf.plot, method)(laws=laws, **name, **AT)}

    assert {"per-context law", "Zipf law"} < labels(["law_context", "zipf"])
    assert {"Theory", "Paper"} < labels({"law_context": "Theory", "zipf": "Paper"})


def test_two_laws_of_one_title_stay_two_curves(cube):
    both = cube.assign(twice=cube.law_context.copy(data=2 * cube.law_context.data))
    marks = layers(both.rf.plot.ratio(laws=["context", "twice"], **AT), hv.Scatter)
    once, twice = (marks[f"per-context law ({x})"] for x in ("law_context", "twice"))
    assert_allclose(once.dimension_values(1), 2 * twice.dimension_values(1))


def test_one_law_s_lines_have_their_curves_colours_and_values(cube):
    figure = cube.rf.plot.regret(alpha=1.5, N=[4, 8, 16])
    screen = hv.render(figure, backend="bokeh")
    *marks, _, law = screen.renderers
    data = law.data_source.data
    assert list(data["color"][1:]) == [x.glyph.fill_color for x in marks] == style.COLOURS[:3]
    assert list(data["name_of_curve"][1:]) == list(layers(figure, hv.Scatter))
    expected = cube.law_context.sel(alpha=1.5).squeeze().mean("seed")[:, :3]
    assert_allclose(np.array(data["ys"][1:]), expected)


def test_hovering_a_line_names_its_law_and_its_curve(cube, browser, tmp_path):
    script, place = components(hv.render(cube.rf.plot.regret(n=10**5), backend="bokeh"))
    (library,), path = Resources("inline", components=["bokeh"]).js_raw[:1], tmp_path / "page.html"
    path.write_text(f"<meta charset=utf-8><script>{library}</script>{place}{script}", "utf-8")
    with visit(browser, path.as_uri()) as page:
        page.wait_for_function(DRAWN, arg=1)
        middle = f"""() => {{
            const [view] = {ON_PAGE}, box = view.el.getBoundingClientRect();
            const {{xs, ys}} = view.model.renderers.at(-1).data_source.data;
            const between = (scale, [a, b]) => (scale.compute(a) + scale.compute(b)) / 2;
            const {{x_scale, y_scale}} = view.frame;
            return [box.x + between(x_scale, xs[2]), box.y + between(y_scale, ys[2])];
        }}"""
        page.mouse.move(*page.evaluate(middle))
        for words in ("per-context law", "α = 1.5"):
            expect(page.locator("span[data-value]", has_text=words)).to_be_visible()


def test_a_law_with_no_value_is_said_not_to_apply(cube):
    mine = cube.rf.with_law("mine", lambda N, alpha: (1 / N).where(alpha > 1))
    plot, said = mine.rf.sel(n=10**5).rf.plot, "law 'mine' does not apply"
    assert title(plot.regret(laws="mine", alpha=0.5)).endswith(f"{said})")
    assert title(plot.regret(laws="mine")).endswith(f"{said} to α = 0.5)")
    assert said in title(plot.ratio(laws=["mine", "context"], alpha=0.5))
    assert f"{said} to 16 cells" in title(plot.ratio(laws="mine"))
    assert "apply" not in title(plot.regret(laws="mine", alpha=1.5))


def test_a_law_is_never_drawn_as_markers(cube):
    unmeasured = cube.drop_vars(["bias", "variance"]).rf.plot.split(alpha=1.5, N=8)
    assert "not measured" in title(unmeasured)
    for figure, labels in (
        (unmeasured, {"bias law", "variance law"}),
        (cube.rf.plot.measure("law_zipf", n=10**5), {"α = 0.5", "α = 1.5"}),
    ):
        assert set(layers(figure, hv.Contours)) == labels
        assert {x.opts.get("style").kwargs["size"] for x in figure if type(x) is hv.Scatter} == {0}


def test_the_regime_map_shows_every_dataset_and_every_slope(fill, text_file):
    datasets = {"text": {"files": str(text_file), "context": 2}, "other": {"collision": 0.2}}
    cube = fill(
        {"dataset": ["zipf", "other"], "N": [4, 16, 50, 58, 60]},
        {"d": 90, "N": 4},  # one cell at a larger d
        {"alpha": 2.0, "N": 4},
        TEXT | {"d": 12, "N": [4, 8, 16, 40]},
        datasets=datasets,
    )
    figure = cube.rf.plot.regime_map()
    marks = layers(figure, hv.Points)
    assert list(marks) == ["other, d = 60", "text, d = 12", "zipf, d = 60"]
    other, text, zipf = marks.values()
    assert "too few widths for zipf at α = 2; 2 at regret 0 not shown" in title(figure)
    assert zipf["place"][0] - other["place"][0] > 0.05
    means = cube.regret.sel(dataset="zipf", d=60, alpha=1, n=5000, N=[50, 58]).mean("seed").values
    assert_allclose(zipf["local_slope"][-1], np.log(means[0] / means[1]) / np.log(58 / 50))
    axes = saved(figure).axes[0]
    assert axes.get_ylim()[1] > text["beta"].max() == pytest.approx(np.log(40) / np.log(12))
    assert {x.get_clim()[1] for x in [*axes.images, *axes.collections]} == {
        max(x["local_slope"].max() for x in marks.values())
    }


@given(st.floats(1e-12, 1e12), st.floats(1.001, 299))
def test_a_short_log_axis_has_ticks_that_read_as_their_values(low, ratio):
    ticks = short_log_ticks(low, low * ratio)
    assert 2 <= len(ticks) <= 9
    assert low <= min(ticks) < max(ticks) <= low * ratio
    for tick, text in zip(ticks, tick_texts(ticks), strict=True):
        assert "00000" not in text
        plain = text.translate(str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789", ","))
        if plain != text.replace(",", ""):
            plain = plain.replace("×10", "e") if "×" in plain else f"1e{plain[2:]}"
        assert float(plain) == pytest.approx(tick)


def test_figures_for_the_screen_alone_load_no_second_backend():
    code = "import sys, rfcube.views.figures; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"hvplot", "matplotlib.pyplot"}.isdisjoint(loaded)


@pytest.mark.parametrize("version", [1, 2])
def test_the_laws_of_older_cubes_have_plain_titles(version, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{version}.zip"), tmp_path)
    cube = rfcube.open_cube(next(tmp_path.glob("**/zarr.json")).parent)
    titles = [short_title(cube, law) for law in laws_of(cube)]
    assert len(set(titles)) == len(titles) >= 6
    assert all("law" in text and "_" not in text for text in titles)
