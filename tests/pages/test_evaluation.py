import io
import json
import zipfile

from playwright.sync_api import expect

from tests.builders import picture_bytes, zip_bytes
from tests.pages.accessibility import serious_findings
from tests.pages.driving import (
    click,
    create_admin,
    download,
    expect_heading,
    expect_text,
    wait_until_idle,
)
from tests.tables import square

NAME = "![x](http://example.invalid/x.png) <b>bold</b>"


def choose(page, name, content):
    payload = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.locator("input[type=file]:not([webkitdirectory])").set_input_files(payload)


def test_a_researcher_signs_in_tries_the_example_and_scores_a_zip_and_a_table(server, visit):
    page = visit(f"{server.url}/audit")
    expect_text(page, "Sign in to audit a model.")
    expect(page.locator("input[type=file]")).to_have_count(0)
    page.goto(server.setup_link)
    create_admin(page)
    expect_heading(page, "Reports")
    page.get_by_role("link", name="Audit a model").click()

    page.get_by_text("More settings").click()
    click(page, "Show a synthetic example")
    expect(page.get_by_role("button", name="Stop scoring")).to_be_visible()
    page.get_by_label("More columns to group by").fill("grade")
    page.keyboard.press("Enter")
    expect_text(page, "This example is synthetic")
    expect(page.get_by_role("img", name="FROC")).to_be_visible()
    dice = json.loads(download(page, "Save report.json"))["by_case"]["metrics"]["dice"]
    assert (dice["worst"]["levels"]["vendor"], dice["worst"]["gap"]["high"] < 0) == ("B", True)
    expect_text(page, f"{dice['overall']['value']:.3f}")

    manifest = f"case_id,image,mask\na,a.png,a.png\n{NAME},a.png,a.png"
    files = {"manifest.csv": manifest, "a.png": picture_bytes(square(4, 4, 8))}
    choose(page, "mine.zip", zip_bytes(files | {"predictions.csv": "case_id,mask\na,a.png"}))
    expect(page.get_by_role("heading", name="How the tables were read")).to_have_count(0)
    click(page, "Score it")
    expect_text(page, "it has no column grade to group by")
    page.get_by_label("More columns to group by").fill("")
    page.keyboard.press("Enter")
    expect_text(page, "This report uses the earlier settings")
    click(page, "Score it")
    expect_heading(page, "Report on mine.zip")
    expect_text(page, f"{NAME}: it has no prediction")

    page.get_by_label("NSD tolerance (mm)").fill("3")
    page.keyboard.press("Enter")
    expect_text(page, "This report uses the earlier settings")
    click(page, "Score it")
    expect(page.get_by_text("This report uses the earlier settings")).to_have_count(0)
    page.get_by_role("link", name="Transparency").click()
    expect_text(page, "Where it fails")
    wait_until_idle(page)
    page.get_by_role("link", name="Audit a model").click()
    expect_heading(page, "Report on mine.zip")
    page.get_by_text("More settings").click()
    expect(page.get_by_label("NSD tolerance (mm)")).to_have_value("3.00")
    page.get_by_role("textbox", name="More labels for no tumour").fill("clear")
    page.keyboard.press("Enter")
    expect_text(page, "This report uses the earlier settings")
    click(page, "Score it")
    expect_text(page, "no label is 'clear', as “More labels for no tumour” says")

    page.get_by_role("textbox", name="More labels for no tumour").fill("")
    page.keyboard.press("Enter")
    rows = [f"{n % 2},{n % 2},{n // 10 % 2}" for n in range(40)]
    choose(page, "one.csv", "\n".join(["truth,prediction,other", *rows]).encode())
    page.get_by_role("combobox", name="Columns with predictions").click()
    page.get_by_role("option", name="other", exact=True).click()
    page.keyboard.press("Escape")
    wait_until_idle(page)
    click(page, "Score it")
    expect_text(page, "prediction minus other, was +0.500")
    saved = zipfile.ZipFile(io.BytesIO(download(page, "Save all tables")))
    assert b"McNemar's exact test" in saved.read("methods.txt")
    assert serious_findings(page) == []
