"""History, the page and the API give one stored result, also for a site of the last release."""

import re

import pytest
from playwright.sync_api import expect

from candidscan.data.vocabulary import Label
from candidscan.service.accounts.accounts import as_user
from candidscan.service.accounts.user import OPERATOR
from tests.builders import open_site
from tests.pages.driving import click, expect_heading, expect_slice, expect_text
from tests.scripted import Clinic
from tests.server import serve
from tests.service.released import RELEASED, released_site, said_by

LAST = "76ec817"


@pytest.fixture(scope="module")
def upgraded(pipeline, tmp_path_factory):
    """The server, and the owner's API client and login."""
    home = tmp_path_factory.mktemp("upgraded")
    released_site("0006", home, f"sqlite:///{home}/candidscan.db", RELEASED / f"{LAST}.zip")
    site = open_site(pipeline, home)
    owner = next(as_user(a) for a in site.accounts.listed(OPERATOR) if a.name == "clinician")
    with serve(home) as server:
        client = server.client(site.logins.new_api_token(owner, "test", 1))
        yield server, client, site.logins.start(owner)
    assert "Traceback" not in server.log.read_text()


def test_a_correction_adds_a_version_and_the_api_keeps_the_earlier_one(upgraded):
    (_, client, _), said = upgraded, said_by(LAST)["study"]
    path = f"/api/v1/cases/{said['case_id']}"
    first = client.get(f"{path}/study").json()
    assert (first["version"], first["cause"]) == (1, "upgrade")
    assert (first["analysis_ids"], first["volumes_ml"]) == (
        said["analysis_ids"],
        said["study"]["volumes_ml"],
    )
    assert [used["name"] for used in first["models"]] == ["gate", "tumour"]

    flair = f"/api/v1/analyses/{said['analysis_ids'][1]}"
    corrected = client.patch(flair, json={"sequence": "DWI"}).json()
    second = client.get(f"{path}/study").json()
    assert (second["version"], second["cause"]) == (2, "correction")
    assert second["analysis_ids"] == [said["analysis_ids"][0], corrected["id"]]
    assert second["volumes_ml"]["whole"] is None
    items = client.get(f"{path}/results").json()["items"]
    for item, study, status in zip(items, (first, second), ("superseded", "served"), strict=True):
        assert (item.pop("id"), item.pop("status")) == (study["result_id"], status)
        assert item.items() <= study.items()
    export = f"/scans/{corrected['id']}/study-export/json?result="
    assert client.get(export + first["result_id"]).json()["volumes_ml"] == first["volumes_ml"]
    assert client.get(export + "another").status_code == 404


def test_the_page_lists_what_each_version_said_and_history_gives_the_last(upgraded, visit):
    server, _, login = upgraded
    page = visit(f"{server.url}/?case={said_by(LAST)['corrected']['case_id']}", login)
    expect_heading(page, "Tumour; if one of three types, pituitary")
    page.get_by_text("Version 2 of this case's result").click()
    expect_text(page, "Version 1: No lesion marked")
    expect_text(page, re.compile(r"Built at an upgrade.* on \d{4}-\d\d-\d\d"))
    expect_text(page, "The sequence T1 became T1c.")
    page.get_by_role("link", name="History").click()
    expect_text(page, re.compile(r"three types, pituitary\s+Version 2"))


def test_a_doubtful_mark_is_boxed_on_its_own_slices_and_listed_apart(pipeline, tmp_path, visit):
    clinic = Clinic(pipeline, tmp_path)
    scan = clinic.scan(slices=9)
    (mark,) = clinic.upload(Label.GLIOMA, scan).analysis.lesions
    place = {"first_slice": 1, "last_slice": 3, "viewer_slice": 2, "error_risk": 0.7}
    clinic.model.answer["doubtful"] = (mark.model_copy(update=place),)
    stored = clinic.upload(Label.NONE, scan)
    with serve(tmp_path, workers=0) as server:
        page = visit(
            f"{server.url}/?case={stored.case_id}", clinic.site.logins.start(clinic.clinician)
        )
        expect(page.get_by_role("region", name="Doubtful marks")).to_be_visible()
        expect(page.get_by_role("region", name="Lesions")).to_have_count(0)
        canvas = page.locator("canvas")
        expect_slice(page, 2)
        expect(canvas).to_have_attribute("data-doubtful", "1")
        page.get_by_role("slider", name="Slice").fill("4")
        expect(canvas).to_have_attribute("data-doubtful", "0")
        click(page, "Doubtful 1")
        expect_slice(page, 2)
        page.get_by_text("Read first").click()
        expect_text(page, "answer is hidden")
        expect(page.get_by_role("button", name="Doubtful 1")).to_have_count(0)
