import json

from playwright.sync_api import expect

from tests.builders import picture_bytes, zip_bytes
from tests.pages.driving import click, create_admin, download, expect_heading, expect_text
from tests.tables import square

NAME = "![x](http://example.invalid/x.png) <b>bold</b>"


def choose(page, name, files):
    payload = {"name": name, "mimeType": "application/zip", "buffer": zip_bytes(files)}
    page.locator("input[type=file]").set_input_files(payload)


def test_a_researcher_signs_in_tries_the_example_and_scores_a_zip(server, visit):
    page = visit(f"{server.url}/audit")
    expect_text(page, "Sign in to audit a model.")
    expect(page.locator("input[type=file]")).to_have_count(0)
    page.goto(server.setup_link)
    create_admin(page)
    expect_heading(page, "Reports")
    page.get_by_role("link", name="Audit a model").click()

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
    choose(page, "mine.zip", files | {"predictions.csv": "case_id,mask\na,a.png"})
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
    expect(page.get_by_role("heading", name="Report on mine.zip")).to_have_count(0)
    page.go_back()
    expect_heading(page, "Report on mine.zip")
    expect(page.get_by_label("NSD tolerance (mm)")).to_have_value("3.00")
    page.get_by_role("textbox", name="More labels for no tumour").fill("clear")
    page.keyboard.press("Enter")
    expect_text(page, "This report uses the earlier settings")
    click(page, "Score it")
    expect_text(page, "no label is 'clear', as “More labels for no tumour” says")
