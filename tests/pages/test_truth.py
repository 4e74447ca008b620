"""Finding a received study and importing its diagnosis, in a browser and over HTTP."""

import pytest
from playwright.sync_api import expect

from candidscan.data.vocabulary import Label
from candidscan.review.reports.queue import Filters
from candidscan.service.policy import Accessions
from tests.builders import head_volume
from tests.pages.driving import click, expect_heading, expect_slice, expect_text, wait_until_idle
from tests.received import new_study, run_due_jobs, series_of, take, wait_until
from tests.scripted import Clinic
from tests.server import serve

SENDING = "PACS@127.0.0.1:104"
API = "/api/v1"


@pytest.fixture(scope="module")
def clinic(pipeline, tmp_path_factory):
    made, volume = Clinic(pipeline, tmp_path_factory.mktemp("truth")), head_volume(3)
    made.set(audit_share=0)
    made.model.answer["label"] = Label.NONE
    for number, tags in enumerate([{}, {}, {"Modality": "CT"}]):
        study = new_study(AccessionNumber=f"ZK900{number}")
        take(made.site, series_of(study, volume + number, **tags))
        if number == 0:
            take(made.site, series_of(study, volume + 9, SeriesDescription="FLAIR"))
    run_due_jobs(made.site)
    return made


@pytest.fixture(scope="module")
def server(clinic):
    with serve(clinic.home, workers=0) as running:
        yield running
        assert not any(word in running.log.read_text() for word in ("Traceback", "ZK900"))


@pytest.fixture
def open_as(clinic, server, visit):
    yield lambda who, path: visit(server.url + path, clinic.site.logins.start(who))
    clinic.set(send_to=None)


def search(page, words):
    page.get_by_label("Search").fill(words)
    page.keyboard.press("Enter")


def test_a_clinician_finds_and_reports_a_study_only_while_results_go_back(clinic, open_as):
    page = open_as(clinic.clinician, "/history")
    expect_text(page, "Nothing yet")
    wait_until_idle(page)
    expect(page.get_by_label("Search")).to_have_count(0)
    clinic.set(send_to=SENDING)
    page.reload()
    search(page, "zk9000")
    expect_text(page, "From the PACS")
    click(page, "Open")
    expect_slice(page, 1)
    expect(page.get_by_role("button", name="Confirm result")).to_have_count(0)
    page.get_by_text("Report Incorrect").click()
    page.get_by_text("Missed tumour").click()
    click(page, "Send report")
    expect_text(page, "is stored: missed tumour")
    clinic.set(send_to=None)
    page.reload()
    expect_text(page, "no case of yours")


def test_an_admin_imports_a_table_and_a_reviewer_gets_the_disagreement(clinic, server, open_as):
    page = open_as(clinic.admin, "/admin?view=Concordance")
    expect_text(page, "No diagnosis has been imported yet")

    def choose(content):
        file = {"name": "truth.csv", "mimeType": "text/csv", "buffer": content}
        page.locator("input[type=file]").set_input_files(file)

    choose(b"mrn;diagnosis\n1;glioma")
    expect_text(page, "no header row with the columns accession or reference")
    choose(b"Accession;Diagnosis\nZK9001;Glioblastoma\nZK9002;normal\nZK9999;normal")
    expect_text(page, "Nothing is stored yet")
    page.get_by_text("No case that was given for review").click()
    expect_text(page, "Row 4")
    click(page, "Import")
    expect_text(page, "Disagreements sent to review: 1")
    expect_text(page, "0 of 1: too few to tell")
    page.goto(server.url + "/history")
    search(page, "ZK9002")
    expect_text(page, "Skipped")

    number = clinic.site.queue.listed(clinic.reviewer, Filters(imported=True)).id.item()
    page = open_as(clinic.reviewer, f"/review?report={number}")
    expect_text(page, "An imported table states this diagnosis")


def test_the_api_finds_by_query_or_form_and_holds_back_what_the_pages_do(clinic, server):
    admin, clinician = (
        server.client(clinic.site.logins.new_api_token(who, "test", 1))
        for who in (clinic.admin, clinic.clinician)
    )
    by_query = admin.get(f"{API}/cases", params={"accession": "ZK9000"}).json()
    assert admin.post(f"{API}/cases/search", data={"accession": "zk9000"}).json() == by_query
    (found,) = by_query["items"]
    assert (found["received"], found["outcome"]) == (True, "analysed")
    study = f"{API}/cases/{found['case_id']}/study"
    assert admin.get(study).json()["finding"] is False
    assert clinician.get(f"{API}/cases?accession=ZK9000").json()["total"] == 0
    assert clinician.get(study).status_code == 404
    assert admin.get(f"{API}/cases").status_code == 422

    code = clinic.site.cases.code_of(clinic.upload())
    (own,) = clinician.get(f"{API}/cases", params={"code": code}).json()["items"]
    assert (own["case_code"], own["received"]) == (code, False)


def test_an_admin_is_warned_before_hashes_are_removed(clinic, open_as):
    page = open_as(clinic.admin, "/admin?view=Settings")
    expect_heading(page, "Keep a hash of the accession number")
    page.get_by_text("Of no study").click()
    expect_text(page, "Studies that will lose their hash for good: 3")
    page.get_by_text("and of DICOM uploads").click()
    expect(page.get_by_text("will lose their hash")).to_have_count(0)
    wait_until_idle(page)
    click(page, "Change what is kept")
    wait_until(lambda: clinic.site.policies.current.accessions is Accessions.ALL)
