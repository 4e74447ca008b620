"""Takes the manual's pictures, by following the first tutorial. `make pictures` runs it."""

import io
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from candidscan.data.tutorials.study import write_study
from tests.pages.conftest import CHROMIUM, LIGHT, NO_OTHER_HOST, PATIENCE_MS, QUIET
from tests.pages.driving import click, create_admin, drag, expect_text, wait_until_idle
from tests.server import serve

PICTURES = Path(__file__).parents[1] / "pictures"
LAPTOP = {"width": 1280, "height": 800}
REPORT_HEIGHT, SETTLE_MS = 1080, 1000


def take(page: Page, name: str, height: int = LAPTOP["height"]) -> None:
    wait_until_idle(page)
    page.mouse.move(0, 0)
    page.wait_for_timeout(SETTLE_MS)
    picture = Image.open(io.BytesIO(page.screenshot())).crop((0, 0, LAPTOP["width"], height))
    picture.save(PICTURES / f"{name}.webp", quality=80, method=6)


def expect_viewer(page: Page) -> None:
    expect(page.locator("canvas[data-shown]").first).to_be_visible()


def choose(page: Page, label: str, option: str) -> None:
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).click()


def read_and_report(page: Page, study: Path) -> None:
    expect_text(page, "Try a synthetic tumour")
    take(page, "upload", height=440)
    page.locator("input[webkitdirectory]").set_input_files(study)
    expect_text(page, "Each series on its own")
    expect_viewer(page)
    take(page, "result")

    page.set_viewport_size(LAPTOP | {"height": REPORT_HEIGHT})
    page.get_by_text("Report Incorrect").click()
    page.get_by_text("Wrong type", exact=True).click()
    choose(page, "It really shows", "Metastasis")
    choose(page, "Known from", "Pathology")
    take(page, "report", height=REPORT_HEIGHT)
    click(page, "Send report")
    expect_text(page, "Report 1 is stored")


def edit_outline(page: Page) -> None:
    page.set_viewport_size(LAPTOP)
    page.get_by_role("button", name="Edit outline").first.click()
    expect(page.get_by_role("button", name="Brush")).to_be_visible()
    drag(page, (45, 2), (60, 8), (75, 2))
    take(page, "editor")


def review(page: Page) -> None:
    create_admin(page)
    page.get_by_role("link", name="Review").first.click()
    page.get_by_role("button", name="Next").click()
    expect_viewer(page)
    take(page, "triage")
    page.keyboard.press("y")
    expect_text(page, "No report matches")


def take_all(folder: Path) -> None:
    (study := folder / "study").mkdir()
    write_study(study)
    expect.set_options(timeout=PATIENCE_MS)
    with serve(folder / "site") as server, sync_playwright() as playwright:
        options = [*QUIET, *LIGHT, NO_OTHER_HOST]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=options)

        def visit(url: str) -> Page:
            page = browser.new_page(viewport=LAPTOP, reduced_motion="reduce")
            page.set_default_timeout(PATIENCE_MS)
            page.goto(url)
            return page

        read_and_report(guest := visit(server.url), study)
        edit_outline(guest)
        review(visit(server.setup_link))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        take_all(Path(scratch))
