"""Uploads in the queue, as a browser and a program see them. The test decides when jobs run."""

import pytest
from playwright.sync_api import expect
from sqlmodel import select

from candidscan.service.intake.results import latest_analyses
from candidscan.service.jobs.worker import take_over
from candidscan.service.storage.tables import Cause, StoredCase
from tests.builders import open_site, sample_png
from tests.pages.driving import click, expect_text, upload
from tests.received import (
    due_jobs,
    new_study,
    received_studies,
    run_due_jobs,
    series_of,
    spooled,
    take,
    wait_until,
)
from tests.scripted import Clinic
from tests.server import serve

API = "/api/v1"
FILES = {"Zebulon.png": sample_png(), "Quixote.png": b"no picture"}


@pytest.fixture(scope="module")
def clinic(pipeline, tmp_path_factory):
    return Clinic(pipeline, tmp_path_factory.mktemp("clinic"))


@pytest.fixture(scope="module")
def site(clinic, pipeline):
    return open_site(pipeline, clinic.home)


@pytest.fixture(scope="module")
def server(clinic):
    with serve(clinic.home, workers=0) as running:
        yield running
        assert "Traceback" not in running.log.read_text()


def client_of(server, site, user):
    return server.client(site.logins.new_api_token(user, "test", 1))


def hand_in(client, files=FILES):
    named = [("files", each) for each in files.items()]
    return client.post(f"{API}/analyses", files=named, data={"wait": False})


def test_an_upload_outlasts_a_reload_and_shows_in_a_second_tab(site, server, visit):
    page = visit(server.url)
    page.get_by_role("textbox", name="Reference").fill("Order 17")
    page.keyboard.press("Enter")
    upload(page, FILES)
    expect_text(page, "Waiting for a turn")
    page.reload()
    expect_text(page, "Waiting for a turn")
    second = page.context.new_page()
    second.goto(server.url)
    click(second, "Show its progress")
    expect_text(second, "Waiting for a turn")
    assert len(due_jobs(site)) == 1
    run_due_jobs(site)
    for tab in (page, second):
        expect_text(tab, "1 file: not a picture")
        expect(tab.locator("canvas[data-shown]").first).to_be_visible()
    stored = site.database.frame(select(StoredCase.reference_hash)).reference_hash
    assert site.hashes.of_reference("order17") in set(stored)


def test_a_cancelled_upload_leaves_nothing_and_is_not_sent_again(site, server, visit):
    page, before = visit(server.url), spooled(site)
    upload(page, FILES)
    click(page, "Cancel")
    expect_text(page, "The upload was cancelled")
    assert (due_jobs(site), spooled(site)) == ([], before)
    click(page, "Try the built-in sample")
    expect_text(page, "Waiting for a turn")
    run_due_jobs(site)
    expect(page.locator("canvas[data-shown]").first).to_be_visible()


def test_corrections_wait_for_a_worker_through_a_click_a_reload_and_a_second_tab(
    site, server, visit
):
    page = visit(server.url)
    upload(page, FILES)
    expect_text(page, "Waiting for a turn")
    run_due_jobs(site)
    page.get_by_text("After treatment").click()
    expect_text(page, "Analysing again")
    case_id = wait_until(lambda: due_jobs(site))[0].subject
    page.get_by_text("Under 18").click()
    wait_until(lambda: latest_supplied(site, case_id).child)
    page.reload()
    second = page.context.new_page()
    second.goto(page.url)
    for tab in (page, second):
        expect_text(tab, "Analysing again")
    assert (len(due_jobs(site)), len(site.results.of_case(case_id))) == (1, 1)
    run_due_jobs(site)
    for tab in (page, second):
        expect_text(tab, "from after treatment")
    assert [result.cause for result in site.results.of_case(case_id)][1:] == [Cause.CORRECTION]


def latest_supplied(site, case_id):
    with site.database.session() as session:
        return latest_analyses(session, case_id)[0].supplied


def test_the_asynchronous_upload_is_accepted_and_then_answered(clinic, site, server):
    client = client_of(server, site, clinic.clinician)
    accepted = hand_in(client)
    assert (accepted.status_code, accepted.json()["state"]) == (202, "waiting")
    place = accepted.headers["location"]
    assert client_of(server, site, clinic.admin).get(place).status_code == 404
    run_due_jobs(site)
    job = client.get(place).json()
    assert job["errors"] == ["1 file: not a picture, DICOM or NIfTI file"]
    assert (job["state"], len(job["analyses"])) == ("done", 1)
    assert job["analyses"] == client.get(f"{API}/analyses").json()["items"]
    assert client.delete(place).status_code == 409
    assert b"Zebulon" not in clinic.written()


def test_an_asynchronous_upload_can_be_cancelled_or_refused(clinic, site, server):
    client = client_of(server, site, clinic.reviewer)
    cancelled, unread = (hand_in(client, {"a.png": b"no"}).headers["location"] for _ in range(2))
    assert client.delete(cancelled).status_code == 204
    run_due_jobs(site)
    assert [client.get(at).json()["state"] for at in (cancelled, unread)] == [
        "cancelled",
        "refused",
    ]


def test_the_admin_sees_a_study_that_was_set_aside_and_tries_it_again(clinic, site, server, visit):
    take(site, series_of(new_study()))
    while due := due_jobs(site):
        site.jobs.claim(due[0].id, due[0].turn, "doomed")
        take_over(site, "doomed")
    page = visit(f"{server.url}/admin?view=Jobs", site.logins.start(clinic.admin))
    expect_text(page, "Its worker crashed 3 times")
    expect_text(page, "No worker is running")
    click(page, "Try again")
    expect_text(page, "next try at")
    run_due_jobs(site)
    click(page, "Refresh")
    expect_text(page, "No job has been set aside")
    assert [study.outcome for study in received_studies(site)] == ["analysed"]
