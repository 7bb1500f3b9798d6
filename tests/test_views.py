"""The figures, on screen and on paper."""

import holoviews as hv
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from paper import saved
from scipy import stats
from studies import TEXT, study

import rfcube
from rfcube import RfcubeError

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
    assert "1 at 0 not shown" in hv.render(figure, backend="bokeh").title.text


def test_a_ratio_that_has_no_value_is_counted(cube):
    figure = cube.rf.plot.ratio(laws="context", **AT)
    assert "no ratio for 4 predictions of 0" in figure.opts.get("plot").kwargs["title"]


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


@pytest.mark.parametrize("method", ["regret", "ratio"])
def test_laws_have_plain_titles_or_the_user_s_own(cube, method):
    def labels(laws):
        return {layer.label for layer in getattr(cube.rf.plot, method)(laws=laws, **AT)}

    assert {"per-context law", "Zipf law"} < labels(["law_context", "zipf"])
    assert {"Theory", "Paper"} < labels({"law_context": "Theory", "zipf": "Paper"})
