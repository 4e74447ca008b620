import io

import numpy as np
import pypdf
from playwright.sync_api import expect

from candidscan.pages.http.authentication import GUEST_COOKIE
from tests.builders import noise, picture_bytes, sample_png
from tests.pages.accessibility import LAPTOP, serious_findings
from tests.pages.driving import (
    canvas_pixels,
    click,
    download,
    expect_heading,
    expect_text,
    upload,
    wait_until_idle,
)

OUTLINE_COLOURS = ((255, 176, 0), (61, 220, 151))


def outlines_drawn(page, index):
    pixels = canvas_pixels(page, index)
    return [bool((np.abs(pixels - each).sum(axis=2) < 40).any()) for each in OUTLINE_COLOURS]


def test_the_synthetic_study_gets_one_answer_that_fits_a_laptop(visit, server):
    page = visit(server.url)
    page.set_viewport_size(LAPTOP)
    click(page, "Try a synthetic tumour")
    expect_text(page, "First result, from T1c alone")
    expect(page.get_by_role("textbox", name="Label")).to_have_value(
        "Synthetic sample, not a patient"
    )
    wait_until_idle(page)
    for part in (
        page.get_by_role("heading", name="Tumour").first,
        page.get_by_role("cell", name="T1c and FLAIR").first,
        page.locator(".st-key-answer .stAlert"),
        page.get_by_text("On T1c, outlines of tumours over 30 mm across"),
        page.get_by_text("Report Incorrect"),
        page.locator(".views").last,
    ):
        expect(part).to_be_in_viewport(ratio=0.99)
    assert page.locator(".panels").bounding_box()["width"] >= LAPTOP["width"] / 2
    expect(page.locator(".metric-card").first).to_be_hidden()
    page.get_by_text("Metric card and scores").click()
    expect(page.locator(".metric-card").first).to_be_visible()
    assert serious_findings(page) == []

    t1c, flair = page.locator("canvas").all()
    expect(flair).to_have_attribute("data-outlined", "true")
    expect(t1c).to_have_attribute("data-outlined", "true")
    assert [outlines_drawn(page, index) for index in (0, 1)] == [[True, True]] * 2
    t1c.click(position={"x": 100, "y": 250})
    page.get_by_role("slider", name="Slice").first.fill("5")
    expect(flair).to_have_attribute("data-shown", "5")
    places = [each.get_attribute("data-crosshair").split(",") for each in (t1c, flair)]
    assert np.ptp(np.array(places, int), axis=0).max() <= 1
    assert int(places[1][0]) < 96

    page.get_by_text("Export", exact=True).click()
    (sheet,) = pypdf.PdfReader(io.BytesIO(download(page, "PDF"))).pages
    assert (len(sheet.images), "T1c and FLAIR" in sheet.extract_text()) == (2, True)
    link = page.get_by_role("link", name="PDF").get_attribute("href")
    for path in (link, link.replace("export/pdf", "outlines")):
        assert server.ask(path, Cookie=f"{GUEST_COOKIE}=another").status == 404

    page.get_by_text("Report Incorrect").click()
    page.get_by_role("combobox", name="About").click()
    page.get_by_role("option", name="FLAIR").click()
    page.get_by_text("Poor outline").click()
    click(page, "Send report")
    expect_text(page, "is stored: poor outline")
    page.locator(".st-key-row-1").get_by_role("button", name="Open").click()
    expect_text(page, "Whole study")
    expect_text(page, "is stored: poor outline")


def test_pictures_get_a_row_each_and_what_was_not_read_outlasts_a_reload(visit, server):
    page = visit(server.url)
    upload(page, {"cut.png": sample_png()[:500]})
    expect_text(page, "cut.png: the picture is cut short")
    wait_until_idle(page)
    page.reload()
    expect_text(page, "1 file: the picture is cut short")

    colour = picture_bytes(noise(200, 200, 3, dtype=np.uint8))
    upload(page, {"a.png": sample_png(), "b.png": colour, "c.png": sample_png()[:500]})
    expect_heading(page, "2 pictures")
    page.reload()
    expect(page.locator(".st-key-row-0")).to_contain_text("No lesion marked")
    expect(page.locator(".st-key-row-1")).to_contain_text("Refused")
    expect_text(page, "1 file: the picture is cut short")
    expect(page.get_by_text("disagree")).to_have_count(0)
