"""The report, as a reader sees it in headless Chromium and on paper."""

import io
import re
import subprocess
import sys
import tomllib
import unicodedata
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pypdf
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pages import SCRIPT, visit
from strangers import stranger_s_cube
from studies import TEXT, study

import rfcube
from rfcube.inference import refits
from rfcube.inference.meanings import MEANINGS
from rfcube.run import results
from rfcube.schema import Axis
from rfcube.views import report as module
from rfcube.views.report import write_report
from rfcube.views.report.chart import Chart, Scale

ROWS = "table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent.trim()))"
WIDEST = """() => Math.max(...[...document.querySelectorAll("body *:not(svg *), text, use")]
    .map(x => x.getBoundingClientRect()).map(x => Math.max(x.right - innerWidth, -x.left)))"""


@contextmanager
def report(browser, store, folder):
    store = store if isinstance(store, str) else store.encoding["source"]
    with visit(browser, write_report(store, folder / "report.html").as_uri()) as page:
        yield page
        assert not re.search(r"\b(nan|inf|None)\b|<NA>", page.content().partition("<body>")[2])


def text_of(page, selector="body"):
    return " ".join(page.inner_text(selector).split())


def table_under(page, heading):
    """The rows of the first table after the first such heading, by their columns' names."""
    table = page.locator(f"xpath=(//*[self::h2 or self::h3][contains(., '{heading}')])[1]")
    head, *rows = table.locator("xpath=following::table[1]").evaluate(ROWS)
    return [dict(zip(head, (" ".join(x.split()) for x in row), strict=True)) for row in rows]


@pytest.fixture(scope="module")
def cube(client, tmp_path_factory):
    sweep = {"dataset": SCRIPT, "alpha": [0.5, 1, 1.5], "n": [3000, 10**6], "N": [4, 8, 16, 32, 60]}
    alone = {"dataset": "alone", "N": [4, 8, 16], "seeds": 1, "measures": []}
    settings = {"datasets": {SCRIPT: {}, "alone": {}}, "measures": ["bias", "test_loss"]}
    store = tmp_path_factory.mktemp("report") / "cube.zarr"
    return rfcube.fill(study(sweep, alone, seeds=3, **settings), store, client, progress=False)


@pytest.fixture(scope="module")
def page(browser, cube, tmp_path_factory):
    with report(browser, cube, tmp_path_factory.mktemp("page")) as page:
        yield page


@pytest.fixture
def _no_refits(monkeypatch):
    monkeypatch.setattr(refits, "claims", lambda *args: [])


def test_it_opens_with_the_question_and_labels_stay_text(page):
    headings = ["The question", "The answer", "Terms", f"Dataset: {SCRIPT}", "Dataset: alone"]
    assert page.locator("h2").all_inner_texts()[:5] == headings
    assert {"bigram", "vocabulary", "regret"} <= set(text_of(page, "h2 + p").split())
    assert re.search(
        r"At α = [\d.]+, d = 60, n = 10⁶, regret falls.* seeds would", text_of(page, "ul")
    )
    assert page.locator("script, details").count() == 0


def test_each_prediction_has_its_meaning_and_all_its_counts(page, cube):
    tested = rfcube.check_regimes(cube.rf.sel(dataset=[SCRIPT]))
    rows = table_under(page, "Which law fits") + table_under(page, "other predictions")
    shown = {next(iter(row.values())).rpartition(" ")[2]: row for row in rows}
    assert shown.keys() == set(tested.prediction)
    for name, own in tested.groupby("prediction"):
        for verdict in ("Agrees", "Disagrees", "Undecided", "Out of range"):
            assert int(shown[name][verdict]) == (own.verdict == verdict.lower()).sum()
    assert MEANINGS["leverage"] in shown["leverage"]["Prediction"]
    assert "formulas, not measurements" in shown["phi_sublinear"]["Prediction"]
    own = tested.query("prediction == 'law_context' and verdict != 'out of range'")
    gap, seeds = (
        float(x.split(" / ")[1].strip("%").replace(",", ""))
        for x in list(shown["law_context"].values())[-2:]
    )
    assert gap == pytest.approx(100 * (own.measured / own.predicted - 1).abs().max(), rel=0.05)
    assert 1 <= seeds / own.seeds_needed.max() < 1.1


def test_one_seed_is_said_of_the_dataset_that_has_one(page):
    several, alone = (text_of(page, f"#dataset-{index}") for index in (1, 2))
    assert ("With one seed" in alone, "95% intervals" in alone) == (True, False)
    assert ("one seed" in several, "over 3 seeds, with 95% intervals" in several) == (False, True)


def test_markers_stand_where_the_axes_say_their_means_are(page, cube):
    figure = page.locator("figure").first
    means = cube.rf.sel(dataset=SCRIPT, n=10**6).rf.summary().sort_values(["alpha", "N"])
    for way, values, anchor in (("x", means.N, "middle"), ("y", means.regret, "end")):
        read = f"all => all.map(x => [parseFloat(x.getAttribute('{way}')), x.textContent])"
        ticks = figure.locator(f"text[text-anchor={anchor}]").evaluate_all(read)
        ticks = {float(text): at for at, text in ticks}
        zero = ticks.pop(0, np.nan)
        line = np.polyfit(np.log(list(ticks)), list(ticks.values()), 1)
        expected = np.where(values > 0, np.polyval(line, np.log(values.mask(values == 0))), zero)
        found = [at for at, _ in figure.locator(".frame use").evaluate_all(read)]
        assert_allclose(found, expected, atol=0.05)
    assert "It shows 15 of 30 settings" in figure.inner_text()


@given(st.lists(st.floats(-1e200, 1e200) | st.just(np.inf), min_size=1), st.booleans())
def test_any_values_lie_in_the_frame_in_their_order(values, log):
    scale = Scale(Axis("y", scale="log" if log else "linear"), values := np.sort(values))
    places = np.append(scale(values), [at for at, _ in scale.ticks])
    assert ((places >= 0) & (places <= 100)).all()
    assert (np.diff(scale(values)) >= 0).all()
    assert 2 <= len(scale.ticks) == len({text for _, text in scale.ticks})


@pytest.mark.parametrize("width", [390, 640, 820, 1280])
def test_nothing_overflows(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate(WIDEST) <= 0


def test_a4_holds_every_column_and_splits_no_figure(page):
    def squeezed(text):
        return "".join(unicodedata.normalize("NFKC", text).split())

    sheets = pypdf.PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    sheets = [squeezed(sheet.extract_text()) for sheet in sheets]
    for table in page.locator("table").all():
        for row in table.evaluate(ROWS):
            assert any(squeezed("".join(row)) in sheet for sheet in sheets), row
    for figure in page.locator("figure").all():
        ends = [squeezed(x) for x in figure.locator(".title, figcaption").all_inner_texts()]
        assert any(all(end in sheet for end in ends) for sheet in sheets), ends
    assert squeezed(page.inner_text("pre")) in "".join(sheets)


def test_its_study_asks_for_the_cube_s_cells(page, cube):
    again = tomllib.loads(page.inner_text("pre"))
    assert again == tomllib.loads(rfcube.study_of(cube.encoding["source"]))
    assert not rfcube.plan(again, cube.encoding["source"]).jobs


def test_it_loads_no_plotting_library():
    code = "import sys, rfcube.views.report; print({'bokeh', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.usefixtures("_no_refits")
def test_a_power_law_is_found_past_many_slices_and_a_stray_cell(browser, fill, tmp_path):
    sweep = {"d": 400, "n": 1e12, "N": [8, 12, 16, 24], "seeds": 6}
    many = sweep | {"alpha": np.linspace(0.1, 0.9, 9).tolist(), "N": [4, 16], "seeds": 2}
    cube = fill(many, sweep | {"alpha": 3.0}, sweep | {"alpha": 3.0, "d": 500, "N": 8})
    slope = rfcube.fit_exponent(cube.rf.sel(alpha=3, d=400).regret, offset=False).exponent.compute()
    with report(browser, cube, tmp_path) as page:
        assert f"A power law in N fits, with the exponent {slope.item():.3f}" in text_of(page, "ul")
        assert len(table_under(page, "exponent of regret")) == 10
        assert "This shows 10 of 11 curves; rfcube exponents gives" in text_of(page)
        assert "Only 10 of its 11 curves" in text_of(page, "ul")
        assert "It shows 18 of 22 slopes" in text_of(page)


@pytest.mark.usefixtures("_no_refits")
def test_a_law_that_is_drawn_out_of_its_range_says_so(browser, fill, tmp_path):
    with report(browser, fill({"N": [4, 16, 60]}), tmp_path) as page:
        assert "The law is out of its range at 1 setting." in text_of(page, "figcaption")
        terms = page.locator("figure", has_text="predicted bias and variance")
        assert "The laws are out of their range at 1 setting." in terms.inner_text()


@pytest.mark.usefixtures("_no_refits")
def test_a_figure_prefers_fits_that_did_not_diverge(browser, fill, tmp_path):
    cube = fill(measures="sgd_regret", steps=[99, 100], rate=[0.01, 100.0], batch=16)
    with report(browser, cube, tmp_path) as page:
        figure = page.locator("figure", has_text="SGD, against embedding width")
        assert "rate = 0.01" in " ".join(figure.inner_text().split())


@pytest.mark.parametrize(("high", "cut"), [(2.1, False), (50, True)])
def test_a_chart_knows_when_it_cuts_a_bar(high, cut):
    rows = pd.DataFrame(
        {"x": [1, 2], "y": [1, 2], "low": 0.9, "high": high, "curve": "", "tip": ""}
    )
    assert Chart(rows, Axis("x"), Axis("y"), {}).cuts_bars == cut


@pytest.mark.usefixtures("_no_refits")
def test_a_stranger_s_measure_shows_and_what_is_left_out_is_counted(
    browser, client, tmp_path, monkeypatch
):
    cube = stranger_s_cube(tmp_path / "cube.zarr", client)
    with report(browser, cube, tmp_path) as page:
        law = table_under(page, "Which law fits")[-1]
        assert list(law.values())[:7] == ["a guess hunch", "wobble of the fit", *"75102"]
        rows = table_under(page, "that disagree")
        assert [row["Gap"] for row in rows if "hunch" in row["Prediction"]] == ["−17%"] * 5
        figure = page.locator("figure", has_text="against shrinkage λ")
        assert {"0", "∞"} <= set(figure.locator("text").all_text_contents())
        assert "no embedding" in figure.inner_text()
        drawn = page.locator("figure").count()
    for name, most in {"_FIGURES": 2, "_ROWS": 3, "_LEAST_ROWS": 3}.items():
        monkeypatch.setattr(module, name, most)
    with report(browser, cube, tmp_path) as page:
        titles = [x.partition(",")[0] for x in page.locator(".title").all_inner_texts()]
        assert titles == ["Regret", "Wobble of the fit"]
        assert f"leaves out {drawn - 2} more figures" in text_of(page)
        assert f"This shows 3 of {len(rows)} rows; rfcube check --all" in text_of(page)


@pytest.mark.usefixtures("_no_refits")
@pytest.mark.parametrize("begun", [True, False])
def test_an_interrupted_run_shows_what_is_pending(browser, fill, tmp_path, monkeypatch, begun):
    def interrupt(*args):
        raise KeyboardInterrupt

    if begun:
        fill()
    monkeypatch.setattr(results, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fill(measures="test_loss")
    with report(browser, str(tmp_path / "cube.zarr"), tmp_path) as page:
        warning = text_of(page, ".warning")
        assert ("4 of 4 for test loss" in warning, "for regret" in warning) == (True, not begun)
        assert table_under(page, "What was computed")[1]["Pending"] == "4"
        assert ("Nothing has been measured" in text_of(page)) != begun


@pytest.mark.usefixtures("_no_refits")
def test_longer_contexts_keep_their_wide_fits_and_the_true_reason(
    browser, fill, text_file, tmp_path
):
    datasets = {"text": {"files": str(text_file), "context": 2}}
    cube = fill(TEXT | {"d": 12, "N": [2, 4, 8, 30]}, datasets=datasets)
    with report(browser, cube, tmp_path) as page:
        (row,) = table_under(page, "exponent of regret")
        assert "contexts of several words" in row["Forms passed over"]
        assert "too few" not in row["Forms passed over"]
        assert page.locator("figure", has_text="Regime map").locator(".frame use").count() == 4
        assert "from text.txt. Each context is 2 words long" in text_of(page)
        assert "context 2" in text_of(page, "body > ul:last-of-type")


@pytest.mark.usefixtures("_no_refits")
def test_a_thin_cube_gives_a_sensible_report(browser, thin, tmp_path):
    cube, case = thin
    words = {
        "one seed": "With one seed there are no intervals",
        "one width": "at width 8.",
        "corpus": "Rank against frequency",
        "half missing": "have failed: 4 of 8 for regret",
    }[case]
    with report(browser, cube, tmp_path) as page:
        assert words in text_of(page)
        assert ("ZeroDivisionError" in text_of(page)) == (case == "half missing")
        assert page.locator("figure").count() > 0
