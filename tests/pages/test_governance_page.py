import json

import pytest
from playwright.sync_api import expect

from candidscan.pages.http.authentication import LOGIN_COOKIE
from tests.governed import Ledger, a_month
from tests.pages.driving import click, download, expect_heading, expect_text, wait_until_idle
from tests.scripted import Clinic
from tests.server import serve

REPORT = "/api/v1/governance/report"


@pytest.fixture(scope="module")
def clinic(pipeline, tmp_path_factory):
    clinic = Clinic(pipeline, tmp_path_factory.mktemp("governed"))
    ledger = Ledger(clinic.site.database)
    a_month(ledger, 300)
    ledger.store()
    return clinic


@pytest.fixture(scope="module")
def server(clinic):
    with serve(clinic.home, workers=0) as running:
        yield running
        assert "Traceback" not in running.log.read_text()


def test_only_an_admin_gets_the_report_and_that_is_logged(clinic, server):
    def ask(who, path):
        return server.ask(path, Cookie=f"{LOGIN_COOKIE}={clinic.site.logins.start(who)}")

    assert server.ask(f"{REPORT}.json").status == 401
    assert ask(clinic.reviewer, f"{REPORT}.pdf").status == 403
    assert ask(clinic.admin, f"{REPORT}.json?from=03/04/2026").status == 422
    answer = ask(clinic.admin, f"{REPORT}.json?from=2026-03-02&to=2026-03-03")
    assert json.loads(answer.body)["studies"]["received"] == 20
    assert answer.getheader("Cache-Control") == "no-store"
    assert len(clinic.site.audit_log.search(clinic.admin, "2026-03-02-to-2026-03-03")) == 1


def test_an_admin_sets_limits_and_downloads_the_period_that_is_shown(clinic, server, visit):
    def type_limit(page, label, value):
        page.get_by_label(label).fill(value)
        click(page, "Save the limits")

    login = clinic.site.logins.start(clinic.admin)
    page = visit(f"{server.url}/admin", login)
    expect_text(page, "0 studies received in the last 7 days")
    expect_text(page, "The site is silent")
    address = f"{server.url}/admin?view=Governance&from=2026-03-11&to=2026-03-20"
    other = visit(address, login)
    page.goto(address)
    for tab in (page, other):
        expect_heading(tab, "This site has set no acceptance limits")
        expect_text(tab, "100 studies received")
        tab.get_by_text("Set the acceptance limits").click()
    type_limit(page, "Studies that failed", "12.5")
    expect_heading(page, "1 acceptance limit: 1 met")
    type_limit(other, "Minutes within which", "1")
    expect_heading(other, "2 acceptance limits: 1 met, 1 missed")
    wait_until_idle(other)
    expect(other.get_by_label("Studies that failed")).to_have_value("12.5")
    type_limit(other, "Studies that failed", "")
    expect_heading(other, "1 acceptance limit: 1 missed")
    page.reload()
    expect_text(page, "Set or changed after the period began")
    wait_until_idle(page)
    report = json.loads(download(page, "Download the JSON"))
    assert (report["studies"]["received"], report["limits"][0]["limit"]) == (100, 1)
    assert download(page, "Download the PDF").startswith(b"%PDF")
