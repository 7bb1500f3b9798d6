"""Visiting a page in headless Chromium."""

from contextlib import contextmanager

SCRIPT = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
FIGURES = """[...Bokeh.index.query(view => view.model.type == "Figure")]"""
DRAWN = f"""count => window.Bokeh && {FIGURES}.filter(x => x.has_finished()).length == count"""


@contextmanager
def visit(browser, address):
    """A page that may ask for nothing beyond its own address, and may log no error."""
    page, problems = browser.new_page(), []

    def check(route):
        if route.request.url.startswith(address):
            return route.continue_()
        problems.append(route.request.url)
        route.abort()

    page.route("**/*", check)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.goto(address)
    yield page
    assert page.evaluate("window.ran") is None
    page.close()
    assert problems == []
