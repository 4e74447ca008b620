"""Retakes the README's pictures with the models in use: `python -m tests.pictures`."""

import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.pages.conftest import CHROMIUM, LIGHT, NO_OTHER_HOST, PATIENCE_MS, QUIET
from tests.pages.driving import click, expect_text, wait_until_idle
from tests.server import serve

DOCS = Path(__file__).parents[1] / "docs"
SETTLING_MS = 1500


def save(page, name):
    wait_until_idle(page)
    page.mouse.move(0, 0)
    page.wait_for_timeout(SETTLING_MS)
    page.screenshot(path=DOCS / name)


def main():
    expect.set_options(timeout=PATIENCE_MS)
    with tempfile.TemporaryDirectory() as home, serve(Path(home)) as server, sync_playwright() as p:
        browser = p.chromium.launch(executable_path=CHROMIUM, args=[*QUIET, *LIGHT, NO_OTHER_HOST])
        page = browser.new_page(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
        page.set_default_timeout(PATIENCE_MS)
        page.goto(server.url)
        click(page, "Try a synthetic tumour")
        expect(page.locator("canvas[data-outlined=true]")).to_have_count(2)
        save(page, "screenshot.png")
        page.set_viewport_size({"width": 1280, "height": 900})
        page.get_by_role("link", name="Transparency").click()
        expect_text(page, "Where it fails")
        save(page, "transparency.png")


if __name__ == "__main__":
    main()
