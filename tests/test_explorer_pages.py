"""The explorer's page in headless Chromium: served from a folder and from S3, and in a notebook."""

import os
import secrets
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pandas as pd
import psutil
import pytest
from pages import DRAWN, FIGURES, SCRIPT, visit
from playwright.sync_api import expect
from studies import study

import rfcube

FIGURE = f"{FIGURES}[0]"
POINTS = f"""{FIGURE}?.model.renderers.filter(x => x.glyph.type == "Scatter")
    .flatMap(x => [...x.data_source.data.regret])"""
RANGES = f"[{FIGURE}.model.x_range, {FIGURE}.model.y_range].flatMap(x => [x.start, x.end])"
expect.set_options(timeout=30_000)


@contextmanager
def served(store):
    command = sys.executable, "-m", "rfcube", "explore", store, "--no-browser"
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            server.address = server.stdout.readline().split()[2]
            assert {socket.laddr.ip for socket in server.net_connections()} == {"127.0.0.1"}
            yield server
        finally:
            if server.poll() is None:
                server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.communicate(timeout=30)[1]


def wait_for_means(page, regret):
    means = regret.mean("seed").transpose(..., "N").values.ravel()
    page.wait_for_function(
        f"""means => window.Bokeh && {POINTS}?.length == means.length
            && {POINTS}.every((x, at) => Math.abs(x - means[at]) < 1e-9)""",
        arg=means.tolist(),
        polling=100,
    )
    return means


def move_to(page, x, y):
    """Put the mouse at a point of the figure's own coordinates."""
    box = page.locator("canvas").first.bounding_box()
    scales = f"[{FIGURE}.frame.x_scale.compute({x}), {FIGURE}.frame.y_scale.compute({y})]"
    left, top = page.evaluate(scales)
    page.mouse.move(box["x"] + left, box["y"] + top, steps=3)


def zoom_in(page, corner, opposite):
    tools = f"{FIGURE}.model.toolbar.tools"
    whole = page.evaluate(RANGES)
    for _ in range(4):  # a drag can miss while a notebook is still laying itself out
        page.evaluate(f"{tools}.find(x => x.type == 'BoxZoomTool').active = true")
        page.locator("canvas").first.scroll_into_view_if_needed()
        move_to(page, *corner)
        page.mouse.down()
        move_to(page, *opposite)
        page.mouse.up()
        if page.evaluate(RANGES) != whole:
            return
        page.wait_for_timeout(1000)


def test_a_served_page_keeps_its_place(browser, fill, tmp_path):
    datasets = {label: {"collision": A} for label, A in ((SCRIPT, 0.2), ("=1+1", 0.5))}
    sweep = {"dataset": list(datasets), "n": [2000, 9000], "N": [4, 8, 16]}
    store = tmp_path / "<img src=x onerror='window.ran = 1'>.zarr"
    cube = fill(sweep, datasets=datasets, store=store)
    with served(store) as server, visit(browser, server.address) as page:
        expect(page.get_by_role("heading")).to_have_text(store.name)
        page.get_by_label("n", exact=True).select_option("2,000")
        means = wait_for_means(page, cube.regret.sel(n=2000))
        move_to(page, 4, means[0])
        tip = page.locator(".bk-tooltip-content")
        expect(tip.filter(has_text=SCRIPT).first).to_be_visible()
        with page.expect_download() as download:
            page.get_by_text("Download this view").click()
        assert set(pd.read_csv(Path(download.value.path())).dataset) == {SCRIPT, "'=1+1"}

        page.get_by_label("Fit from").select_option("8")
        page.get_by_label("Fit to").select_option("16")
        page.get_by_label("Draw law_averaged").check()
        expect(page.get_by_text("α = 1").first).to_be_visible()
        page.wait_for_function(f"{FIGURE}?.model.title.text.includes('By the sliders')")
        page.wait_for_function(DRAWN, arg=1)
        line = f"{FIGURE}.model.renderers.at(-1).data_source.data"
        move_to(page, f"{line}.N[1]", f"{line}.regret[1]")
        expect(tip.filter(has_text="by the sliders").first).to_contain_text("2000")

        whole = page.evaluate(RANGES)
        zoom_in(page, (3, means.max()), (20, means.min()))
        page.wait_for_function("location.search.includes('zoom=')")
        zoom, address = page.evaluate(RANGES), page.url
        assert zoom[:2] == pytest.approx([3, 20], rel=0.05)
        fit = page.get_by_text("Exponent b of").text_content()
        assert "from N = 8 to 16" in fit
        assert SCRIPT in fit

        cube = fill(sweep | {"N": [2, 32], "n": [2000, 5000]}, datasets=datasets, store=store)
        for reopen in (lambda: None, page.reload):
            reopen()
            wait_for_means(page, cube.regret.sel(n=2000))
            expect(page.get_by_text("Exponent b of")).to_have_text(fit)
            assert (page.evaluate(RANGES), page.url) == (pytest.approx(zoom), address)
        with visit(browser, server.address) as tab:
            tab.goto(f"{address}&at.d=<b>?")
            expect(tab.get_by_text("at d = '<b>?', so the page shows 60")).to_be_visible()
            expect(tab.get_by_text("Exponent b of")).to_have_text(fit)
        page.locator(".bk-tool-icon-reset").click()
        page.wait_for_function("!location.search.includes('zoom=')")
        assert page.evaluate(RANGES)[:2] == pytest.approx(whole[:2])

        store.rename(tmp_path / "away")
        expect(page.get_by_text("there is no cube at")).to_be_visible()
        expect(page.locator("canvas").first).to_be_hidden()
        (tmp_path / "away").rename(store)
        expect(page.get_by_text("Exponent b of")).to_be_visible()

        server.send_signal(signal.SIGINT)
        expect(page.get_by_role("alert")).to_contain_text("The server has stopped")
        expect(page.get_by_label("n", exact=True)).to_be_disabled()
        server.wait(30)


def test_a_cube_in_s3_is_shown_and_followed(browser, bucket, client):
    url = "s3://cubes/a cube.zarr"
    cube = rfcube.fill(study(), url, client, progress=False)
    with served(url) as server, visit(browser, server.address) as page:
        wait_for_means(page, cube.regret)
        expect(page.get_by_text(f"open_cube('{url}')")).to_be_visible()
        wait_for_means(page, rfcube.fill(study({"N": 9}), url, client, progress=False).regret)


@contextmanager
def jupyter(folder):
    """The address of a notebook server that keeps all its files in this folder."""
    token = secrets.token_hex()
    homes = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"
    env = os.environ | dict.fromkeys(homes, str(folder / "home")) | {"JUPYTER_TOKEN": token}
    options = "--no-browser", "--ip=127.0.0.1", "--port=0", "--allow-root"
    command = sys.executable, "-m", "notebook", *options, "--expose-app-in-browser"
    with subprocess.Popen(
        command, cwd=folder, env=env, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            port = next(x for x in server.stderr if "http://127.0.0.1:" in x).split("127.0.0.1:")[1]
            yield f"http://127.0.0.1:{port.split('/')[0]}/", token
        finally:
            server.terminate()
            server.communicate(timeout=30)


def test_a_notebook_shows_it_with_no_network_and_follows_the_cube(browser, fill, tmp_path):
    cube = fill({"alpha": [1, 1.5], "n": [2000, 9000]})
    cell = nbformat.v4.new_code_cell("import rfcube\nrfcube.open_cube('cube.zarr').rf.explore()")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata=kernel), tmp_path / "a.ipynb")
    with (
        jupyter(tmp_path) as (address, token),
        browser.new_page(viewport={"width": 1400, "height": 1000}) as page,
    ):
        page.set_default_timeout(40_000)
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.goto(f"{address}notebooks/a.ipynb?token={token}")
        session = "window.jupyterapp?.shell.currentWidget?.sessionContext"
        page.wait_for_function(f"{session}?.kernelDisplayStatus == 'idle'", polling=100)
        page.locator(".cm-content").first.press("Shift+Enter")
        wait_for_means(page, cube.regret.sel(n=9000))
        page.get_by_label("n", exact=True).select_option("2,000")
        means = wait_for_means(page, cube.regret.sel(n=2000))
        expect(page.get_by_text("n=2000")).to_be_visible()  # the last of the update to come
        zoom_in(page, (5, means.max()), (12, means.min()))
        zoom = page.evaluate(RANGES)
        assert zoom[:2] == pytest.approx([5, 12], rel=0.05)
        expect(page.get_by_text("n=2000")).to_contain_text("figure.opts(xlim=")
        cube = fill({"alpha": [1, 1.5], "n": 2000, "N": 9})
        wait_for_means(page, cube.regret.sel(n=2000))
        expect(page.get_by_text("The cube changed at")).to_be_visible()
        page.get_by_label("law_zipf").check()
        page.wait_for_function(f"{FIGURE}?.model.renderers.length == 5")
        assert page.evaluate(RANGES) == pytest.approx(zoom)
