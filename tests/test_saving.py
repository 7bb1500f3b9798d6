"""Figures on paper, judged by the boxes of what Matplotlib draws."""

import itertools

import holoviews as hv
import numpy as np
import pytest
from matplotlib.image import imread
from matplotlib.text import Text
from paper import saved
from studies import TEXT, study

import rfcube
from rfcube import RfcubeError

ALPHAS = [0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 3.0]
AT = {"alpha": 1.5, "n": 3000}
LONG = "A title that runs on for much longer than any one of these panels is wide, and then some"


@pytest.fixture(scope="module")
def cube(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saving")
    words = np.random.default_rng(0).zipf(1.5, 3000) % 90
    (folder / "text.txt").write_text(" ".join(f"w{word}" for word in words))
    settings = study(
        {"alpha": ALPHAS, "n": 3000, "N": [4, 8, 16, 60]},
        {"alpha": 1.5, "n": [3000, 10**7, 5 * 10**7], "N": list(range(4, 14))},
        TEXT,
        datasets={"text": {"files": str(folder / "text.txt")}},
    )
    return rfcube.fill(settings, folder / "c", client, progress=False)


@pytest.fixture(scope="module")
def plot(cube):
    return cube.rf.sel(dataset="zipf").rf.plot


@pytest.fixture(scope="module")
def kinds(cube, plot):
    N, n = (x.ravel() for x in np.meshgrid(np.logspace(6, 9, 5), np.logspace(8, 11, 4)))
    law = rfcube.fit_scaling_law(N, n, 1.7 + 400 / N**0.34 + 410 / n**0.28, bootstrap=0)
    return [
        plot.regret(laws={"context": LONG, "zipf": "Zipf"}, n=3000),
        plot.heatmap(alpha=1.5).opts(ylabel=LONG),
        plot.regret("gamma", **AT).opts(title=LONG, xlabel=LONG),
        cube.rf.plot.regime_map(),
        plot.ratio(**AT),
        plot.regret("n", alpha=1.5, N=list(range(4, 14))),  # with a colour bar for its curves
        plot.split(alpha=1.5, N=8),
        plot.measure("nu", n=3000, N=60, x="alpha", logy=True),  # a notice
        cube.rf.plot.zipf(),
        *law.plot(),
    ]


def drawn_texts(sheet):
    texts, draw = [], Text.draw
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", lambda text, on: texts.append(text) or draw(text, on))
        sheet.draw_without_rendering()
    return [text for text in dict.fromkeys(texts) if text.get_visible() and text.get_text()]


def faults(sheet):
    """What covers something else or leaves the page, and axes that are too small to read."""
    texts = drawn_texts(sheet)
    within = {text for x in sheet.legends for text in x.findobj(Text)}
    within |= {text for axes in sheet.axes for text in axes.texts}
    things = [*(text for text in texts if text not in within), *sheet.legends, *sheet.axes]
    boxes = {thing: thing.get_window_extent() for thing in things}
    found = [(a, b) for a, b in itertools.combinations(things, 2) if boxes[a].overlaps(boxes[b])]
    found += [x for x in things if sheet.bbox.padded(0.5).count_contains(boxes[x].corners()) < 4]
    for axes in (x for x in sheet.axes if not hasattr(x, "_colorbar")):
        found += [axes] * bool(axes.get_legend() or min(boxes[axes].size) < 1.1 * sheet.dpi)
        found += [x for x in axes.texts if x.get_window_extent().width > boxes[axes].width]
    return found + [text for text in texts if text.get_fontsize() < 7]


@pytest.mark.parametrize(
    ("width", "counts"), [(6.5, [1]), (6.5, [2]), (6.5, [3]), (3.25, [1, 2, 3])], ids=str
)
def test_nothing_covers_anything_in_any_kind_of_figure(kinds, width, counts):
    left, counts = iter(kinds), itertools.cycle(counts)
    while panels := list(itertools.islice(left, next(counts))):
        assert saved(hv.Layout(panels) if panels[1:] else panels[0], faults, width=width) == []


def legends(sheet):
    return [[text.get_text() for text in legend.get_texts()] for legend in sheet.legends]


def test_eight_curves_with_two_laws_have_a_legend(plot):
    (labels,) = saved(plot.regret(laws=["context", "zipf"], n=3000), legends)
    assert labels == [*(f"α = {alpha:g}" for alpha in ALPHAS), "per-context law", "Zipf law"]


def test_panels_share_a_legend_only_if_it_is_true_of_each(plot):
    first, others = plot(n=3000, alpha=[1, 2]), plot(n=3000, alpha=[2])
    alike = plot("gamma", laws=[], n=3000, alpha=[1, 2])
    assert saved(first + alike, legends, width=6.5) == [["α = 1", "α = 2", "per-context law"]]
    assert len(saved(first + others, legends, width=6.5)) == 2
    laws = [plot.measure("law_zipf", n=3000, alpha=x) for x in ([1, 2, 3], [2, 3])]  # recoloured
    assert len(saved(hv.Layout(laws), legends, width=6.5)) == 2


def test_the_file_has_its_format_and_exactly_its_width(plot, tmp_path):
    figure = plot(**AT)
    for suffix, mark in {"PNG": b"\x89PNG", "pdf": b"[ 0 0 234 ", "svg": b'width="234pt"'}.items():
        rfcube.save(figure, tmp_path / f"figure.{suffix}", dpi=100, width=3.25)
        assert mark in (tmp_path / f"figure.{suffix}").read_bytes()
    assert imread(tmp_path / "figure.PNG").shape[1] == 325


def test_no_text_is_code_or_a_row_of_zeros(plot):
    figure = plot("gamma", **AT) + plot("n", N=8, alpha=1.5, n=[10**7, 5 * 10**7])
    figure += plot("n", N=8, alpha=1.5, logx=False)
    texts = saved(figure, lambda sheet: [text.get_text() for text in drawn_texts(sheet)])
    assert texts.count("4×10⁷") == 2
    assert not [text for text in texts if any(x in text for x in ("^", "_", "00000"))]


def test_a_saved_figure_has_the_options_set_on_it(plot):
    first = (plot(**AT) * hv.HLine(0.05)).opts(title="First title", xlabel="Across")
    second = plot(**AT).opts(logx=False, logy=False, legend_position="bottom_left")
    second.opts(title="Second title", backend="matplotlib")
    third = plot.heatmap(alpha=1.5).opts(ylabel="Upward").opts(title="Third", backend="matplotlib")
    fourth = plot(**AT).opts(show_legend=False, backend="matplotlib")
    layout = (first + second + third + fourth).opts(title="All")
    sheet = saved(layout.opts(sublabel_format="({roman})", backend="matplotlib"))
    texts = {text.get_text() for text in drawn_texts(sheet)}
    assert {"First title", "Across", "Second title", "Upward", "Third", "All", "(iv)"} < texts
    assert [axes.get_yscale() for axes in sheet.axes[:2]] == ["log", "linear"]
    inside = sheet.axes[1]
    assert inside.bbox.contains(*inside.get_legend().get_window_extent().max)
    assert len(sheet.legends) == 1


def test_a_heat_map_keeps_its_title_under_another_layer(plot):
    sheet = saved(plot.heatmap(alpha=1.5) * hv.HLine(1))
    assert [x for x in drawn_texts(sheet) if x.get_text().startswith("zipf, α = 1.5")]


def test_a_plain_hvplot_figure_keeps_its_legend_s_title(cube):
    means = cube.regret.sel(dataset="zipf", d=60, n=3000, alpha=[1, 2], N=[4, 8]).mean("seed")
    sheet = saved(means.compute().hvplot.line(x="N", by="alpha"), width=3.25)
    assert sheet.legends[0].get_title().get_text() == "alpha"
    with pytest.raises(RfcubeError, match="not a HoloMap"):
        saved(hv.HoloMap({1: hv.Curve([1, 2])}))
