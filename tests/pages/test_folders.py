import pytest
from playwright.sync_api import expect

from tests.builders import dicom_files, head_volume, sample_png
from tests.pages.driving import expect_text

SLICES = 120  # more than a browser lists of a dropped folder at once


@pytest.fixture
def page(visit, server):
    page = visit(server.url)
    expect(page.locator("div[role=status]").last).to_be_attached()
    expect_text(page, "Works best on")
    return page


def choose(page, folder):
    page.locator("input[webkitdirectory]").set_input_files(folder)


def drop(page, folder):
    box = page.get_by_test_id("stFileUploaderDropzone").first.bounding_box()
    place = {"x": box["x"] + box["width"] - 20, "y": box["y"] + 20}
    data = {"items": [], "files": [str(folder)], "dragOperationsMask": 1}
    browser = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": kind, "data": data} | place)


@pytest.mark.parametrize("send", [choose, drop])
def test_a_folder_of_many_files_arrives_whole_in_one_request(page, tmp_path, send):
    (series := tmp_path / "study" / "série").mkdir(parents=True)
    for name, content in dicom_files(head_volume(SLICES), SeriesDescription="DWI").items():
        (series / name).write_bytes(content)
    (series / "cut.dcm").write_bytes(content[:-999])
    methods = []
    page.on("request", lambda request: methods.append(request.method))
    send(page, series.parent)
    expect_text(page, f"{SLICES} slices")
    expect_text(page, "study/série/cut.dcm: the DICOM file is cut short")
    assert methods.count("PUT") == 1


def test_a_folder_past_the_limit_is_refused_before_it_is_sent(page, tmp_path):
    (tmp_path / "slice.png").write_bytes(sample_png())
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(3 << 30)
    drop(page, tmp_path)
    expect_text(page, "An upload holds at most 20,000 files and 2 GB.")
