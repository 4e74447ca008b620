import numpy as np
import pytest
from playwright.sync_api import expect

from tests.builders import PASSWORD, open_site, sample_png
from tests.pages.driving import (
    click,
    create_admin,
    expect_heading,
    expect_slice,
    expect_text,
    upload,
)
from tests.server import serve

MARKUP = "![x](http://127.0.0.1:1/x.png) <b>bold</b> **not bold**"


def test_from_upload_to_report_to_admin_review_across_a_restart(visit, tmp_path, pipeline):
    with serve(tmp_path) as server:
        page = visit(server.url)
        upload(page, {"slice.png": sample_png(), "**cut**.png": sample_png()[:500]})
        expect_heading(page, "No lesion marked")
        expect_text(page, "**cut**.png: the picture is cut short or damaged")
        expect_text(page, "One slice only")
        expect_slice(page, 0)

        page.get_by_text("Report Incorrect").click()
        page.get_by_text("Missed tumour").click()
        expect(page.get_by_role("button", name="Point", exact=True)).to_have_attribute(
            "aria-pressed", "true"
        )
        page.locator("canvas").click()
        click(page, "Edit outline")
        click(page, "Redraw")
        expect_text(page, "Model: 0 pixels")
        box = page.locator("canvas").bounding_box()
        page.mouse.move(*(corner := (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)))
        page.mouse.down()
        for across, down in ((60, 0), (60, 60), (0, 60)):
            page.mouse.move(corner[0] + across, corner[1] + down)
        page.mouse.up()
        expect(page.locator(".drawn")).to_contain_text("Not saved")
        page.get_by_label("Comment (optional)").fill(f"{MARKUP} Mr Planted")
        click(page, "Send report")
        expect_text(page, "The comment seems to hold a name")
        page.get_by_role("button", name="Send report").dblclick()
        expect_text(page, "Report 1 is stored")
        page.reload()
        expect_text(page, "Report 1 is stored: missed tumour")
        expect_text(page, "1 file: the picture is cut short or damaged")
        expect_text(visit(page.url), "no case of yours")
        guest_cookies = page.context.cookies()

    with serve(tmp_path) as server:
        admin = visit(server.setup_link)
        create_admin(admin)
        expect_text(admin, "1 undecided")
        admin.get_by_role("link", name="Open the report queue").click()
        expect_text(admin, "1 open")
        admin.get_by_role("button", name="Next").click()
        for text in ("Report 1: missed tumour", MARKUP):
            expect_text(admin, text)
        expect_heading(admin, "No lesion marked")
        expect(admin.locator("canvas[data-shown]")).to_have_attribute("data-marks", "1")
        expect_text(admin, "Version 1 by a guest")
        admin.get_by_role("button", name="Redact").click()
        click(admin, "Replace for good")
        expect_text(admin, "The earlier text is gone")
        expect(admin.get_by_text("Mr Planted")).to_have_count(0)
        admin.keyboard.press("Escape")
        admin.get_by_label("Reply to the reporter").fill(MARKUP)
        admin.get_by_role("button", name="Confirm").click()
        expect_text(admin, "No report matches")

        page.context.add_cookies(guest_cookies)
        page.goto(f"{server.url}/history")
        page.get_by_text("Your reports: 1").click()
        for text in ("A reviewer confirmed it", f"Reply: {MARKUP}"):
            expect_text(page, text)

        admin.get_by_role("link", name="Account").click()
        click(admin, "Sign out")
        admin.get_by_role("link", name="Sign in").click()
        admin.get_by_label("Name").fill("admin")
        admin.get_by_label("Password").fill(PASSWORD)
        click(admin, "Sign in")
        row = admin.get_by_role("row").filter(has_text="missed tumour")
        expect(row.get_by_role("cell")).to_have_text(["missed tumour", "0", "0", "0", "1", "0"])
        expect_heading(visit(server.setup_link), "This link no longer works")

    site = open_site(pipeline, tmp_path)
    report = site.reports.numbered(1)
    marks, (stored,) = report.marks, site.results.series_of(site.reports.result_of(report))
    corner = np.argwhere(site.outlines.mask(stored, 1)[0]).min(axis=0)
    assert corner == pytest.approx([marks["point"][axis] for axis in "yx"], abs=1)
    assert [marks["point"][axis] for axis in "xy"] == pytest.approx([128, 128], abs=25)


def test_the_sample_can_be_analysed_as_another_sequence(visit, server):
    page = visit(server.url)
    page.get_by_role("button", name="Try the built-in sample").click()
    expect_heading(page, "No lesion marked")
    page.get_by_text("DWI", exact=True).click()
    expect_heading(page, "No model covers this sequence")
    expect_text(page, "Report Incorrect")
