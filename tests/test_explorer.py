"""The explorer: its logic, and its page in headless Chromium."""

import io
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import holoviews as hv
import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose
from pages import DRAWN, FIGURES, SCRIPT, visit
from playwright.sync_api import expect
from studies import study

import rfcube
from rfcube.query.opening import is_as_opened
from rfcube.views.explorer.page import Explorer
from rfcube.views.explorer.source import Source

GRID = {"alpha": [0.5, 1.5], "n": [3000, 10**5, 10**7], "N": [4, 8, 16, 60]}
POINTS = f"""{FIGURES}[0]?.model.renderers.filter(x => x.glyph.type == "Scatter")
    .flatMap(x => [...x.data_source.data.regret])"""


@pytest.fixture(scope="module")
def cube(client, tmp_path_factory):
    settings = study(GRID, seeds=4, measures=["bias", "accuracy"], k=[1, 5])
    return rfcube.fill(settings, tmp_path_factory.mktemp("views") / "c", client, progress=False)


def layers(figure, kind):
    return {layer.label: layer for layer in figure.traverse(specs=[kind])}


def explorer_of(cube):
    explorer = Explorer(Source(cube, follow=True))
    explorer.layout().get_root()
    return explorer


@contextmanager
def explorer(browser, cube):
    command = sys.executable, "-m", "rfcube", "explore", cube.encoding["source"], "--no-browser"
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            with visit(browser, server.stdout.readline().split()[2]) as page:
                page.wait_for_function(DRAWN, arg=1)
                assert {socket.laddr.ip for socket in server.net_connections()} == {"127.0.0.1"}
                yield page
        finally:
            server.send_signal(signal.SIGINT)
        assert server.communicate(timeout=30)[1] == ""


def test_the_code_shown_makes_the_view_and_the_download_holds_it(cube):
    explorer = explorer_of(cube)
    explorer.labels["n"].value = 3000
    *opening, call = explorer.code.object.splitlines()
    exec("\n".join(opening), names := {})
    shown, again = (layers(x, hv.Scatter) for x in (explorer.canvas.figure, eval(call, names)))
    assert_allclose(again["α = 1.5"]["regret"], shown["α = 1.5"]["regret"])
    data = pd.read_csv(io.BytesIO(explorer.download.callback().getvalue()))
    assert_allclose(data.regret, cube.sel(n=3000).rf.table().regret)


def test_a_range_refits_the_exponent(cube):
    explorer = explorer_of(cube)
    explorer.start.value, explorer.stop.value = 8, 16
    means = cube.regret.sel(alpha=1.5, n=10**7, N=[8, 16]).mean("seed").values.ravel()
    assert f"α = 1.5: {np.log2(means[0] / means[1]):.4f} (95%" in explorer.fit.object


def test_sliders_move_the_law_far_past_the_cube(cube):
    explorer = explorer_of(cube)
    explorer.what_if.switch.value = True
    for slider, value in zip(explorer.what_if.sliders, (1.2, 0.3, 11, 14), strict=True):
        slider.value = value
    line = layers(explorer.canvas.figure, hv.Curve)["by the sliders"]
    assert (
        min(line["N"].max(), hv.render(explorer.canvas.figure, backend="bokeh").x_range.end) > 1e10
    )
    assert_allclose(line["regret"], rfcube.laws.averaged_law(1e11, 1e14, line["N"], 1.2, 0.3))


def test_every_choice_of_variable_axis_and_grouping_draws(cube):
    explorer = explorer_of(cube)
    explorer.what_if.switch.value = True
    for variable in ("accuracy", "regret"):
        explorer.variable.value = variable
        for x in explorer.x.values:
            explorer.x.value = x
            for by in explorer.by.values[:: len(explorer.by.values) - 1]:
                explorer.by.value = by
                assert layers(explorer.canvas.figure, hv.Scatter), (variable, x, by)


def test_widgets_offer_only_labels_with_data_and_follow_a_filling_cube(fill):
    explorer = explorer_of(fill({"d": 60, "n": 1000}, {"d": 80, "n": 2000}))
    explorer.by.value = "nothing"
    for d, n in ((60, 1000), (80, 2000)):
        explorer.labels["d"].value = d
        assert explorer.labels["n"].values == [n]
    fill({"d": 80, "n": [1500, 2000], "N": 9})
    explorer.follow()
    assert explorer.labels["n"].values == [1500, 2000]
    assert layers(explorer.canvas.figure, hv.Scatter)["measured"]["N"].tolist() == [4, 9, 16]


def test_only_an_untouched_cube_is_followed(cube):
    changed = cube.sel(n=[3000]), cube.rf.with_law("mine", lambda N: 1 / N), cube.compute()
    assert [is_as_opened(x) for x in (cube, *changed)] == [True, False, False, False]


def test_the_explorer_reads_only_the_slice_on_screen(fill, tmp_path):
    datasets = {"other": {"collision": 0.5}}
    cube = fill({"dataset": ["other", "zipf"]}, datasets=datasets)
    for name in ("regret", "law_context"):  # those of "other", which is stored first
        (tmp_path / "cube.zarr" / name / "c.0.0.0.0.0.0").write_bytes(b"")
    source = Source(cube, follow=True)
    assert len(source.cells(["law_context"], {"dataset": "zipf"})) == 4


def test_a_thin_cube_gives_a_sensible_page(browser, thin):
    cube, _ = thin
    with explorer(browser, cube) as page:
        assert page.evaluate(POINTS) == pytest.approx(cube.regret.mean("seed").values.ravel())


def test_a_widget_changes_the_plot_and_the_page_follows_the_cube(browser, fill):
    datasets = {label: {"collision": A} for label, A in ((SCRIPT, 0.2), ("=1+1", 0.5))}
    cube = fill({"dataset": list(datasets), "n": [2000, 9000]}, datasets=datasets)
    with explorer(browser, cube) as page:
        page.get_by_label("n", exact=True).select_option("2,000")
        expect(page.get_by_text("cube.rf.plot.regret(")).to_contain_text("n=2000")
        means = cube.regret.sel(n=2000).mean("seed").values.ravel()
        page.wait_for_function(f"first => Math.abs({POINTS}[0] - first) < 1e-9", arg=means[0])
        assert page.evaluate(POINTS) == pytest.approx(means)
        expect(page.get_by_text("Exponent b of")).to_contain_text(SCRIPT)
        box = page.locator("canvas").first.bounding_box()
        x, y = page.evaluate(
            f"""(figure => [figure.frame.x_scale.compute(4), figure.frame.y_scale.compute(
                {means[0]})])({FIGURES}[0])"""
        )
        page.mouse.move(box["x"] + x, box["y"] + y, steps=3)
        expect(page.locator(".bk-tooltip-content").filter(has_text=SCRIPT)).to_be_visible()
        with page.expect_download() as download:
            page.get_by_text("Download this view").click()
        assert set(pd.read_csv(Path(download.value.path())).dataset) == {SCRIPT, "'=1+1"}
        fill({"dataset": "=1+1", "n": 2000, "N": 9}, datasets=datasets)
        page.wait_for_function(f"{POINTS}.length == 5")
