"""Steps that several browser tests share."""

from playwright.sync_api import expect

from tests.builders import PASSWORD


def upload(page, files):
    expect(page.get_by_role("button", name="Try the built-in sample")).to_be_visible()
    payload = [
        {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        for name, content in files.items()
    ]
    page.locator("input[type=file]").first.set_input_files(payload)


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
