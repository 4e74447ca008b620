import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from candidscan.pages.http.authentication import LOGIN_COOKIE
from tests.server import serve

PATIENCE_MS = 60_000
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")  # the lightest first
CHROMIUM = next(filter(None, map(shutil.which, PROGRAMS)), None)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# Without a graphics card, Chromium would imitate one at great cost.
LIGHT = ["--disable-gpu", "--disable-software-rasterizer", "--disable-gpu-rasterization"]
# Playwright's own way to block requests turns the cache off, which makes every page slow.
NO_OTHER_HOST = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
WINDOW = {"viewport": {"width": 1440, "height": 1000}, "reduced_motion": "reduce"}
# Streamlit slides an expander open even with reduced motion. A button in it could then move away
# between the press and the release of a click.
NO_SLIDING = """
const animate = Element.prototype.animate;
Element.prototype.animate = function (frames) { return animate.call(this, frames, 0); };
"""
OWN_URLS = ("http://127.0.0.1:", "blob:", "data:")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared by all tests, each of which is a new guest. For an empty site, call `serve`."""
    with serve(tmp_path_factory.mktemp("home")) as running:
        yield running
        assert "Traceback" not in running.log.read_text()


@pytest.fixture(scope="session")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=[*QUIET, *LIGHT, NO_OTHER_HOST]
        )


@pytest.fixture(scope="session")
def _idle_contexts():
    """Used again, since one that has Streamlit's scripts in its cache opens a page much sooner."""
    return []


@pytest.fixture
def visit(browser, _idle_contexts):
    """Opens a URL as a new person. The test fails if a page asks any other host for anything."""
    contexts, asked = [], []

    def note(request):
        asked.append(request.url)

    def new_context():
        context = browser.new_context(**WINDOW)
        context.set_default_timeout(PATIENCE_MS)
        context.add_init_script(NO_SLIDING)
        return context

    def open_page(url, login=None):
        context = _idle_contexts.pop() if _idle_contexts else new_context()
        context.on("request", note)
        if login:
            context.add_cookies(
                [{"name": LOGIN_COOKIE, "value": login, "domain": "127.0.0.1", "path": "/"}]
            )
        contexts.append(context)
        page = context.new_page()
        page.goto(url)
        return page

    yield open_page
    for context in reversed(contexts):
        context.remove_listener("request", note)
        for page in context.pages:
            page.close()
        context.clear_cookies()
        _idle_contexts.append(context)
    assert [url for url in asked if not url.startswith(OWN_URLS)] == []
