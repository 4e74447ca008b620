"""A page stores what its user just changed, and never what it merely showed."""

import sys

import numpy as np
import pytest
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

from candidscan.data.vocabulary import Label, Sequence
from candidscan.pages.admin.page import SECTIONS
from candidscan.pages.admin.people import show_people
from candidscan.pages.admin.settings import show_settings
from candidscan.pages.analyze.page import analyze_page
from candidscan.pages.reviewing.queue import show_queue
from candidscan.pages.widgets.markup import escaped
from candidscan.review.reports.decisions import Seen
from candidscan.service.intake.receiving import Intake
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import Consent, ReportStatus, Role
from tests.builders import dicom_files, head_volume, redo, with_result, zip_bytes
from tests.pages.driving import click, drag, expect_slice, expect_text, upload, wait_until_idle
from tests.received import work_while_waiting
from tests.scripted import Clinic


@pytest.fixture
def clinic(pipeline, tmp_path):
    return Clinic(pipeline, tmp_path / "home")


@pytest.fixture
def open_tab(clinic, monkeypatch):
    # AppTest leaves its script as the main module, which a later child process would run.
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])

    work_while_waiting(clinic.site)

    def script(show, arguments):
        show(*arguments)

    def opened(who, show, **link):
        monkeypatch.setattr("candidscan.pages.widgets.user.identify", lambda *_: who)
        arguments = (clinic.site,) if show is analyze_page else (clinic.site, who)
        tab = AppTest.from_function(script, args=(show, arguments), default_timeout=60)
        tab.query_params.update(link)
        assert not tab.run().exception
        return tab

    return opened


def named(widgets, label):
    (widget,) = (each for each in widgets if each.label.startswith(label))
    return widget


def press(tab, label):
    assert not named(tab.button, label).click().run().exception


def test_a_click_in_an_older_tab_undoes_nothing_and_brings_it_up_to_date(clinic, open_tab):
    stored = clinic.upload()
    older, newer = (open_tab(clinic.clinician, analyze_page, case=stored.case_id) for _ in "12")
    named(newer.text_input, "Label").input("baseline").run()
    named(newer.checkbox, "After treatment").check().run()
    named(newer.radio, "This case may be kept").set_value(Consent.TRAINING).run()
    named(newer.number_input, "Size of one").set_value(0.9)
    press(newer, "Apply")

    named(older.checkbox, "Under 18").check().run()
    press(older, "Apply")
    case = clinic.site.cases.get(clinic.clinician, stored.case_id)
    supplied = case.series[0].analysis.supplied
    assert (case.row.label, case.row.consent) == ("baseline", "training")
    assert (supplied.after_treatment, supplied.child, supplied.pixel_mm) == (True, True, 0.9)
    assert named(older.text_input, "Label").value == "baseline"
    named(older.checkbox, "After treatment").uncheck().run()
    assert not named(newer.run().checkbox, "After treatment").value


def test_a_tick_on_one_picture_does_not_reach_the_others_of_its_upload(clinic, open_tab):
    intake = Intake(clinic.site.analyses, clinic.clinician)
    pictures = [intake.add(clinic.scan()) for _ in "12"]
    case_id = with_result(clinic.site, pictures[0]).case_id
    assert not open_tab(clinic.clinician, analyze_page, case=case_id).checkbox
    second = open_tab(clinic.clinician, analyze_page, case=case_id, series="2")
    named(second.checkbox, "Under 18").check().run()
    case = clinic.site.cases.get(clinic.clinician, case_id)
    assert [each.analysis.supplied.child for each in case.series] == [False, True]


def test_a_report_and_its_reply_stay_after_a_new_analysis_until_withdrawn(clinic, open_tab):
    seen = Seen.of(clinic.report(stored := clinic.upload()))
    clinic.site.triage.decide(clinic.reviewer, seen, ReportStatus.CONFIRMED, None, "Agreed.")
    redo(clinic.site, stored, sequence=Sequence.FLAIR)
    tab = open_tab(clinic.clinician, analyze_page, case=stored.case_id)
    assert "about an earlier answer" in tab.success[0].value
    assert "Reply: Agreed." in [each.value for each in tab.text]
    press(tab, "Withdraw for good")
    assert (clinic.report_on(stored), len(tab.success)) == (None, 0)


@pytest.mark.parametrize(
    ("answer", "consent", "reports"),
    [("Withdraw the", "private", 0), ("Keep the", "private", 1), ("Cancel", "review", 1)],
)
def test_ending_consent_asks_about_the_report(clinic, open_tab, answer, consent, reports):
    clinic.report(stored := clinic.upload())
    tab = open_tab(clinic.clinician, analyze_page, case=stored.case_id)
    named(tab.radio, "This case may be kept").set_value(Consent.PRIVATE).run()
    assert any("Reviewers can see all of it" in each.value for each in tab.markdown)
    press(tab, answer)
    assert named(tab.radio, "This case may be kept").value == consent
    assert len(clinic.site.reports.on_case(stored.case_id)) == reports


def test_no_case_is_destroyed_by_one_click(clinic, open_tab):
    site, old = clinic.site, clinic.upload(at=now().replace(year=2000, day=1))
    tab = open_tab(clinic.clinician, analyze_page, case=old.case_id)
    named(tab.radio, "This case may be kept").set_value(Consent.BRIEF).run()
    site.tidy()
    assert site.cases.count(clinic.clinician, "") == 1
    press(tab, "Delete for good")
    assert site.cases.count(clinic.clinician, "") == 0

    code, tab = site.cases.code_of(clinic.upload()), open_tab(clinic.admin, show_settings)
    named(tab.text_input, "Case code").input(code)
    press(tab, "Delete")
    assert site.cases.count(clinic.clinician, "") == 1
    press(tab, "Delete for good")
    assert site.cases.count(clinic.clinician, "") == 0


def test_an_admins_older_tab_saves_only_the_field_that_was_changed(clinic, open_tab):
    settings, people = (open_tab(clinic.admin, show) for show in (show_settings, show_people))
    named(people.selectbox, "Change an account").select("colleague").run()
    clinic.set(audit_share=0.125)
    clinic.site.accounts.change(clinic.admin, "colleague", role=Role.REVIEWER, active=False)
    named(settings.number_input, "Delete every case").set_value(90)
    named(people.selectbox, "Role").select(Role.CLINICIAN)
    for tab in (settings, people):
        press(tab, "Save")
    policy = clinic.site.policies.current
    assert (policy.audit_share, policy.retention_days) == (0.125, 90)
    (account,) = (a for a in clinic.site.accounts.listed(clinic.admin) if a.name == "colleague")
    assert (account.role, account.active) == ("clinician", False)


def test_the_queue_opens_no_report_unasked(clinic, open_tab):
    site, report = clinic.site, clinic.report()
    open_tab(clinic.colleague, show_queue)
    site.triage.ask_second_read(clinic.reviewer, Seen.of(report), ReportStatus.CONFIRMED, None)
    tab = open_tab(clinic.colleague, show_queue, report=str(report.id))
    assert site.reads.owed(clinic.colleague) == (1, 1)
    press(tab, "Open it anyway")
    assert site.reads.owed(clinic.colleague) == (1, 0)
    assert "Confirm" not in [each.label for each in tab.button]


@pytest.mark.parametrize(("chosen", "recorded"), [(None, "none"), ("Stroke", "stroke")])
def test_dismissing_records_the_finding_that_was_chosen(clinic, open_tab, chosen, recorded):
    report = clinic.report(stated_label=Label.GLIOMA)
    tab = open_tab(clinic.reviewer, show_queue, report=str(report.id))
    named(tab.selectbox, "The study shows").select(chosen)
    press(tab, "Dismiss")
    assert clinic.site.reports.numbered(report.id).true_label == recorded


def test_the_admins_pages_and_an_old_case_open_after_a_gate_of_another_width(clinic, open_tab):
    clinic.model.embedding = np.ones(4) / 2
    clinic.confirm(clinic.report(old := clinic.upload(Label.GLIOMA)), "metastasis")
    clinic.model.replace_models("aa")
    clinic.model.embedding = np.ones(9) / 3
    clinic.upload()
    tabs = {name: open_tab(clinic.admin, show) for name, show in SECTIONS.items()}
    named(tabs["Patterns"].selectbox, "Look at").select("Vendor: unknown").run()
    press(tabs["Patterns"], "Find similar")
    assert "Metastasis" in tabs["Field accuracy"].table[-1].value.to_numpy()
    case = open_tab(clinic.clinician, analyze_page, case=old.case_id)
    assert any(escaped(f"{old.model} (no longer in use)") in each.value for each in case.caption)
    press(case, "Analyse again with")
    assert clinic.site.cases.get(clinic.clinician, old.case_id).series[0].model != old.model


def test_choices_outlast_a_reload_and_a_second_click_and_rulers_a_new_answer(visit, server):
    page = visit(server.url)
    page.get_by_role("radio", name="For 24 hours").click()
    page.get_by_text("Read first").click()
    page.get_by_text("Under 18").click()
    expect_text(page, "deleted 24 hours after the upload")
    wait_until_idle(page)
    page.reload()
    expect(page.get_by_role("radio", name="For 24 hours")).to_be_checked()
    for role, name in {"switch": "Read first", "checkbox": "Under 18"}.items():
        expect(page.get_by_role(role, name=name)).to_be_checked()

    volume = head_volume(8).astype(np.uint16)
    upload(page, {"head.zip": zip_bytes(dicom_files(volume, SeriesDescription="T1"))})
    expect_text(page, "Kept for 24 hours")
    expect_slice(page, 4)
    click(page, "Ruler")
    drag(page, (0, 0), (90, 0))
    expect(page.locator(".measured")).to_contain_text("mm")
    measured = page.locator(".measured").inner_text()
    click(page, "Coronal")
    expect(page.locator(".measured")).to_be_empty()
    click(page, "Axial")
    click(page, "Show the model's answer")
    page.get_by_role("radio", name="FLAIR").click()
    page.get_by_text("After treatment").click()
    expect_text(page, "from after treatment")
    wait_until_idle(page)
    expect(page.locator(".measured")).to_have_text(measured)
    page.reload()
    expect(page.get_by_role("radio", name="FLAIR")).to_be_checked()
    expect_text(page, "Sequence (your choice)")

    page.get_by_role("button", name="New upload").click()
    expect_text(page, "Try the built-in sample")
    expect(page.get_by_role("checkbox", name="Under 18")).not_to_be_checked()


def test_a_second_click_on_confirm_is_no_conflict(clinic, open_tab):
    report, following = clinic.report(), clinic.report()
    tab = open_tab(clinic.reviewer, show_queue, report=str(report.id))
    clinic.site.triage.decide_as_implied(clinic.reviewer, Seen.of(report), ReportStatus.CONFIRMED)
    press(tab, "Confirm")
    assert ["confirmed" in each.value for each in tab.toast] == [True]
    assert any(f"Report {following.id}:" in each.value for each in tab.markdown)


def test_the_queue_counts_disputes_and_names_a_disabled_reviewer(clinic, open_tab):
    site, triage = clinic.site, clinic.site.triage
    disputed = clinic.report(stored := clinic.upload())
    triage.ask_second_read(clinic.reviewer, Seen.of(disputed), ReportStatus.CONFIRMED, Label.GLIOMA)
    clinic.read(stored, Label.NONE, clinic.colleague)
    colleague = triage.assignable(clinic.admin)["colleague"]
    held = triage.assign(clinic.admin, Seen.of(clinic.report()), colleague)
    site.accounts.change(clinic.admin, "colleague", role=Role.REVIEWER, active=False)
    tab = open_tab(clinic.reviewer, show_queue, report=str(held.id))
    assert any("1 disputed" in each.value for each in tab.markdown)
    among, own = (each for each in tab.selectbox if each.label == "Assigned to")
    assert own.value == "colleague (no longer reviews)"
    among.select(own.value).run()
    assert "**1 open**" in [each.value for each in tab.markdown]
