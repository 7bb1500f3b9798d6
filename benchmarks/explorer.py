"""The explorer's redraw on a million filled cells, beside a plain HoloViews page."""

import multiprocessing
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from large_cube import COMMAND, grown_cube
from playwright.sync_api import sync_playwright
from timing import options

import rfcube

# From choosing a label to the frame after the figure's title has changed.
REDRAW = """async (select, index) => {
    const title = () => Bokeh.index.query_one(view => view.model.type == "Title")?.model.text
    const frame = () => new Promise(requestAnimationFrame)
    const before = title(), start = performance.now()
    select.selectedIndex = index
    select.dispatchEvent(new Event("change", {bubbles: true}))
    while ([before, undefined].includes(title())) await frame()
    await frame()
    await frame()
    return (performance.now() - start) / 1000
}"""
MEANS = """Bokeh.index.query_one(view => view.model.type == "Figure").model.renderers
    .filter(x => x.glyph.type == "Scatter").flatMap(x => [...x.data_source.data.regret])"""


def plain_page(store, ports):
    """The same markers, bars and lines in a DynamicMap, from memory, with no fit and no notes."""
    import holoviews as hv
    import panel as pn

    hv.extension("bokeh")
    cube = rfcube.open_cube(store)[["regret", "law_context"]].isel(dataset=0, n=-1).load()

    def figure(d):
        part = cube.sel(d=d)
        means = part.mean("seed").assign(error=2 * part.regret.std("seed") / part.seed.size**0.5)
        layers = []
        for alpha in means.alpha.values:
            at = {name: means[name].sel(alpha=alpha).values for name in means} | {
                "N": cube.N.values
            }
            layers += [
                hv.Scatter(at, "N", "regret", label=f"α = {alpha}").opts(tools=["hover"]),
                hv.ErrorBars(at, "N", ["regret", "error"]),
                hv.Curve(at, "N", "law_context"),
            ]
        return hv.Overlay(layers).opts(title=f"d = {d}", logx=True, logy=True, frame_width=520)

    def page():
        labels = cube.d.values.tolist()
        select = pn.widgets.Select(label="d", options=labels, value=labels[-1])
        return pn.Column(select, hv.DynamicMap(pn.bind(figure, select)).opts(framewise=True))

    server = pn.serve(page, address="127.0.0.1", show=False, verbose=False, start=False)
    server.start()
    ports.put(server.port)
    server.io_loop.start()


def redraws(browser, address):
    """The seconds for each d but the first shown, and the last one's means."""
    with browser.new_page() as page:
        page.goto(address)
        page.wait_for_selector("canvas")
        select, seconds = page.get_by_label("d", exact=True), []
        for index in range(select.locator("option").count() - 1):
            time.sleep(0.5)
            seconds.append(select.evaluate(REDRAW, index))
        return seconds, page.evaluate(MEANS)


def compare(store):
    processes = multiprocessing.get_context("spawn")
    peer = processes.Process(target=plain_page, args=(store, ports := processes.Queue()))
    peer.start()
    command = *COMMAND, "explore", store, "--no-browser"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            addresses = (
                server.stdout.readline().split()[2],
                f"http://localhost:{ports.get(timeout=60)}",
            )
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                (ours, means), (plain, expected) = (redraws(browser, x) for x in addresses)
        finally:
            server.terminate()
            peer.terminate()
    np.testing.assert_allclose(means, expected)
    median, theirs = statistics.median(ours), statistics.median(plain)
    print(f"Redraw in Chromium: median {median:.3f} s, longest {max(ours):.3f} s")
    print(f"Plain HoloViews: median {theirs:.3f} s, {theirs / median:.2f} × as long")


if __name__ == "__main__":
    quick = options(__doc__).quick
    if not shutil.which("chromium"):
        sys.exit("this benchmark needs chromium on the path")
    with tempfile.TemporaryDirectory() as folder:
        grown_cube(store := Path(folder) / "large.zarr", 2 if quick else 20)
        compare(store)
