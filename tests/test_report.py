"""The report, in headless Chromium."""

from contextlib import contextmanager

from pages import DRAWN, SCRIPT, visit

from rfcube.views.report import write_report


@contextmanager
def report(browser, cube, folder):
    path = write_report(cube.encoding["source"], folder / "report.html")
    with visit(browser, path.as_uri()) as page:
        count = page.locator("figure [data-root-id]").count()
        assert count > 0
        page.wait_for_function(DRAWN, arg=count)
        yield page


def test_the_report_draws_with_no_network_and_labels_stay_text(browser, fill, tmp_path):
    sweep = {"dataset": SCRIPT, "alpha": [0.5, 1.5], "n": [3000, 10**6], "N": [4, 8, 16, 60]}
    cube = fill(sweep, datasets={SCRIPT: {}}, measures=["bias", "test_loss"], seeds=3)
    with report(browser, cube, tmp_path) as page:
        headings = ["Findings", "Verdicts", "Exponents", "Figures", "Failed", "Provenance"]
        assert [text.split()[0] for text in page.locator("h2").all_inner_texts()] == headings
        assert f"On {SCRIPT} (α = 0.5" in page.inner_text("body")
        assert page.locator("figure").count() == 9


def test_a_thin_cube_gives_a_sensible_report(browser, thin, tmp_path):
    cube, case = thin
    words = {
        "one seed": "With one seed there are no intervals",
        "one width": "at width 8.",
        "corpus": "Rank against frequency",
        "half missing": "4 have failed",
    }[case]
    with report(browser, cube, tmp_path) as page:
        assert words in (text := page.inner_text("body"))
        assert not {"nan", "nan%", "inf", "<NA>"} & set(text.split())
