"""Steps that several browser tests share."""

import base64
import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.builders import PASSWORD


def upload(page, files):
    expect(page.get_by_role("button", name="Try the built-in sample")).to_be_visible()
    payload = [
        {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        for name, content in files.items()
    ]
    page.locator("input[type=file]:not([webkitdirectory])").set_input_files(payload)


def create_admin(page):
    page.get_by_label("Name").fill("admin")
    page.get_by_label("Password, at least").fill(PASSWORD)
    page.get_by_label("Password again").fill(PASSWORD)
    page.get_by_role("button", name="Create admin").click()


def expect_heading(page, name):
    expect(page.get_by_role("heading", name=name)).to_be_visible()


def expect_text(page, text):
    expect(page.get_by_text(text).first).to_be_visible()


def expect_slice(page, index):
    expect(page.locator("canvas[data-shown]").first).to_have_attribute("data-shown", str(index))


def wait_until_idle(page):
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def click(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def download(page, link):
    with page.expect_download() as waiting:
        page.get_by_role("link", name=link).click()
    return waiting.value.path().read_bytes()


def drag(page, start, *ends):
    """Through places on the first view, given in pixels from its centre."""
    box = page.locator("canvas[data-shown]").first.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x + start[0], y + start[1])
    page.mouse.down()
    for end in ends:
        page.mouse.move(x + end[0], y + end[1], steps=3)
    page.mouse.up()


def canvas_pixels(page, index=0):
    """As (row, column, RGB), once pending drawing is done."""
    url = (
        page.locator("canvas")
        .nth(index)
        .evaluate("""async (canvas) => {
        await new Promise(requestAnimationFrame);
        return canvas.toDataURL();
    }""")
    )
    png = base64.b64decode(url.partition(",")[2])
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), int)


def outline_pixels(page):
    red, _, blue = canvas_pixels(page).transpose(2, 0, 1)
    return np.argwhere(red - blue > 100)
