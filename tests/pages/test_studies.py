import io
import re

import numpy as np
import pydicom
import pytest
from PIL import Image
from playwright.sync_api import expect

from candidscan.data.tables.manifest import read_manifest
from tests.builders import dicom_files, head_volume, sample_png, zip_bytes
from tests.pages.driving import (
    click,
    download,
    drag,
    expect_heading,
    expect_slice,
    expect_text,
    upload,
    wait_until_idle,
)


@pytest.fixture(scope="module")
def flair(corpus):
    cases = read_manifest(corpus / "lgg/manifest.csv")
    series = [case for case in cases if case.text("series_id") == "TCGA_CS_4941-FLAIR"]
    series.sort(key=lambda case: case.slice_index)
    return np.stack([np.asarray(Image.open(case.image).convert("L")) for case in series])


def study_zip(*series):
    return zip_bytes(
        {
            f"DICOM/{number}/{name}": content
            for number, (volume, tags) in enumerate(series, start=1)
            for name, content in dicom_files(volume, SeriesNumber=number, **tags).items()
        }
    )


def test_a_study_sets_aside_what_has_no_answer_and_does_not_fuse_a_poor_fit(visit, server, flair):
    page = visit(server.url)
    study = study_zip(
        (head_volume(3), {"SeriesDescription": "localizer"}),
        (flair, {"SeriesDescription": "FLAIR"}),
        (head_volume(12), {"SeriesDescription": "T1 post", "step": 10}),
        (flair[8:12], {"SeriesDescription": "DWI"}),
    )
    upload(page, {"study.zip": study})
    expect_text(page, "could not be registered to")
    expect(page.locator(".panel .title")).to_have_count(2)
    expect_text(page, "the scans are not aligned")
    laptop = page.viewport_size
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function(
        "(panels) => panels.every((each) => each.scrollWidth <= each.clientWidth + 1)",
        arg=page.locator(".panel").element_handles(),
    )
    page.set_viewport_size(laptop)

    page.get_by_text("Series set aside: 2").click()
    expect_text(page, "A localizer, made to plan the scan.")
    expect_text(page, "No model covers DWI")
    page.get_by_text("After treatment").click()
    expect_text(page, "The scan is from after treatment")
    page.locator(".st-key-row-0").get_by_role("button", name="Open").click()
    expect_heading(page, "No model covers this sequence")
    expect(page.get_by_role("button", name="Whole study")).to_be_in_viewport()


def test_a_ruler_outlasts_opening_its_series(visit, server, flair):
    page = visit(server.url)
    localizer = (head_volume(3), {"SeriesDescription": "localizer"})
    upload(page, {"study.zip": study_zip(localizer, (flair, {"SeriesDescription": "FLAIR"}))})
    expect_text(page, "Each series on its own")
    expect(page.locator("canvas[data-shown]")).to_have_count(1)
    wait_until_idle(page)
    click(page, "Ruler")
    drag(page, (0, 0), (90, 0))
    expect(page.locator(".measured")).to_contain_text("mm")
    measured = page.locator(".measured").inner_text()
    page.locator(".st-key-row-1").get_by_role("button", name="Open").click()
    expect(page.get_by_role("button", name="Whole study")).to_be_visible()
    expect(page.locator(".measured")).to_have_text(measured)


def test_two_cases_are_kept_apart_compared_and_deleted(visit, server, flair):
    page = visit(server.url)
    tags = {"SeriesDescription": "FLAIR", "PatientID": "A"}
    later = tags | {"StudyInstanceUID": "1.2.3", "step": 6}
    upload(page, {"studies.zip": study_zip((flair, tags), (flair, later))})
    expect_text(page, "It was split into 2 cases")
    page.get_by_role("textbox", name="Label").fill("**baseline** <i>x</i>")
    page.get_by_role("textbox", name="Label").press("Enter")
    page.get_by_role("link", name="History").click()
    expect_text(page, "**baseline** <i>x</i>")
    expect(page.locator("img[src$='thumbnail.png']").first).to_have_js_property("naturalWidth", 128)
    for index in range(2):
        page.get_by_text("Compare", exact=True).nth(index).click()
    click(page, "Compare the two")
    expect_heading(page, re.compile(r"ml \(\+20%\)"))
    expect_text(page, "measured volume error")
    expect(page.locator("canvas[data-shown]")).to_have_count(2)
    expect(page.get_by_text(re.compile("progress|regress", re.IGNORECASE))).to_have_count(0)
    expect_text(visit(page.url), "does not lead to two cases of yours")

    page.get_by_role("button", name="Your cases").click()
    click(page, "Delete")
    click(page, "Delete for good")
    expect(page.get_by_role("button", name="Open")).to_have_count(1)


def test_dicom_exports_need_the_files_again_once_the_tab_is_gone(visit, server, flair):
    page, study = visit(server.url), study_zip((flair, {"PatientID": "P-77"}))
    upload(page, {"study.zip": study})
    page.get_by_text("Export", exact=True).click()
    assert download(page, "PDF").startswith(b"%PDF")
    click(page, "Build DICOM SEG and SR")
    fresh = pydicom.dcmread(io.BytesIO(download(page, "Save the SEG")))
    assert (fresh.PatientID, fresh.pixel_array.any()) == ("P-77", True)

    page.reload()
    page.get_by_text("Export", exact=True).click()
    expect_text(page, "identifiers, which were not kept")
    for name, content in (("other.png", sample_png()), ("study.zip", study)):
        page.locator("input[type=file]").set_input_files(
            {"name": name, "mimeType": "a/b", "buffer": content}
        )
        if name == "other.png":
            expect_text(page, "do not hold this series")
    click(page, "Build DICOM SEG and SR")
    again = pydicom.dcmread(io.BytesIO(download(page, "Save the SEG")))
    assert (again.PatientID, again.PixelData) == ("P-77", fresh.PixelData)
    assert pydicom.dcmread(io.BytesIO(download(page, "Save the SR"))).Modality == "SR"


def test_a_picture_gets_letters_only_once_its_plane_is_supplied(visit, server):
    page = visit(server.url)
    upload(page, {"slice.png": sample_png()})
    expect_slice(page, 0)
    expect(page.locator(".letter")).to_have_text([""] * 4)
    page.get_by_text("Supply scale and orientation").click()
    page.get_by_label("Size of one of this picture's pixels").fill("0.9")
    page.get_by_text("sagittal", exact=True).click()
    click(page, "Apply")
    expect(page.locator(".letter")).to_have_text(list("SPIA"))
    expect_text(page, "0.9 × 0.9 mm")
