from datetime import timedelta

import pytest

from candidscan.data.readers.files import InputFile
from candidscan.data.vocabulary import Label, Sequence
from candidscan.service.accounts.user import User
from candidscan.service.errors import ThrottledError
from candidscan.service.intake.receiving import Intake, receive
from candidscan.service.pacs import finding
from candidscan.service.policy import Accessions
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import Outcome, Role
from tests.builders import dicom_bytes, head_volume
from tests.received import PLANTED, new_study, run_due_jobs, series_of, take

NUMBER = PLANTED["AccessionNumber"]
SENDING = "PACS@127.0.0.1:104"


@pytest.fixture
def case(clinic):
    """Of two series, as an admin has found it."""
    study = new_study()
    second = series_of(study, head_volume(3) + 1, SeriesDescription="FLAIR")
    take(clinic.site, [*series_of(study), *second], reference="order 7")
    run_due_jobs(clinic.site)
    (found,) = clinic.site.finder.find(clinic.admin, accession=NUMBER)
    return found


def test_an_admin_finds_a_study_by_any_number_and_sees_why_one_was_skipped(clinic, case):
    finder, admin = clinic.site.finder, clinic.admin
    for asked in ({"accession": f" {NUMBER.lower()}"}, {"reference": "Order 7"}):
        assert finder.find(admin, **asked) == [case]
    assert finder.find(admin, code=case.case_code.lower().replace("-", " ")) == [case]
    assert finder.find(admin, accession=NUMBER[:-1]) == finder.find(admin) == []

    take(clinic.site, series_of(new_study(AccessionNumber="CT1"), Modality="CT"))
    run_due_jobs(clinic.site)
    (skipped,) = finder.find(admin, accession="CT1")
    assert (skipped.outcome, skipped.case_id, bool(skipped.reasons)) == (
        Outcome.SKIPPED,
        None,
        True,
    )
    clinic.set(send_to=SENDING)
    assert finder.find(clinic.clinician, accession="CT1", reference="order 7") == []
    log = clinic.site.audit_log.search(admin, "looked up").to_csv()
    assert case.case_code in log
    assert NUMBER not in log


def test_a_clinician_opens_and_reports_only_what_they_found_and_only_while_results_go_back(
    clinic, case
):
    site, clinician = clinic.site, clinic.clinician
    stored = site.cases.open(clinic.admin, case.case_id).series[0]
    assert site.finder.find(clinician, accession=NUMBER) == []
    clinic.set(send_to=SENDING)
    assert site.finder.find(User("guest", Role.GUEST), accession=NUMBER) == []
    assert site.cases.open(clinician, case.case_id) is None
    with pytest.raises(PermissionError):
        clinic.report(stored)

    assert site.finder.find(clinician, accession=NUMBER) == [case]
    assert site.cases.open(clinician, case.case_id).is_received
    report = clinic.report(stored)
    assert site.reports.own(clinician, skip=0, count=9)[1] == 1
    assert not site.reports.may_withdraw(clinic.colleague, report)
    site.cases.set_label(clinician, case.case_id, "mine")
    assert not site.cases.delete(clinician, case.case_id)
    assert site.cases.open(clinician, case.case_id).row.label == ""

    clinic.set(send_to=None)
    assert site.cases.open(clinician, case.case_id) is None
    assert site.analyses.visible_to(clinician, stored.id) is None
    assert site.cases.delete(clinic.admin, case.case_id)
    assert site.finder.find(clinic.admin, accession=NUMBER) == []


def test_received_cases_are_read_blind_but_not_by_whoever_opened_them(clinic, case):
    site = clinic.site
    clinic.set(audit_share=1)
    assert site.reads.owed(clinic.admin) == (1, 1)
    site.cases.open(clinic.admin, case.case_id)
    assert site.reads.owed(clinic.admin) == (1, 0)
    site.reads.record(clinic.reviewer, site.reads.next_for(clinic.reviewer), Label.NONE)
    assert site.reads.owed(clinic.reviewer) == (0, 0)


def test_a_reviewer_does_not_settle_their_own_report_on_a_received_case(clinic, case):
    clinic.set(send_to=SENDING)
    clinic.site.finder.find(clinic.reviewer, code=case.case_code)
    stored = clinic.site.cases.open(clinic.reviewer, case.case_id).series[0]
    assert not clinic.confirm(clinic.report(stored, by=clinic.reviewer)).independent


def test_turning_accession_numbers_down_removes_their_hashes(clinic, case):
    site, admin, owner = clinic.site, clinic.admin, clinic.clinician
    site.finder.set_accessions(admin, Accessions.ALL)
    files = [InputFile.from_bytes(d.SOPInstanceUID, dicom_bytes(d)) for d in series_of(new_study())]
    receive(site, Intake(site.analyses, owner, reference="Trial 12"), files)
    assert [site.cases.count(owner, words) for words in (NUMBER, "trial12", "trial")] == [1, 1, 0]
    assert site.cases.count(clinic.reviewer, NUMBER) == 0
    assert [site.finder.forgotten_by(admin, each) for each in Accessions] == [2, 1, 0]

    site.finder.set_accessions(admin, Accessions.RECEIVED)
    assert site.cases.count(owner, NUMBER) == 0
    assert site.finder.find(admin, accession=NUMBER) == [case]
    site.finder.set_accessions(admin, Accessions.NONE)
    assert site.finder.find(admin, accession=NUMBER) == []
    assert site.hashes.of_accession(NUMBER).encode() not in clinic.written()


def test_whoever_has_found_a_received_case_can_correct_its_sequence(clinic, case):
    site, clinician = clinic.site, clinic.clinician
    clinic.set(send_to=SENDING)
    stored = site.cases.open(clinic.admin, case.case_id).series[0]
    with pytest.raises(PermissionError):
        site.analyses.correct_sequence(clinician, stored, Sequence.T2)
    site.finder.find(clinician, accession=NUMBER)
    site.analyses.correct_sequence(clinician, stored, Sequence.T2)
    assert site.analyses.catch_up(stored).analysis.supplied.sequence == "T2"
    site.results.update(case.case_id)
    assert site.cases.open(clinic.admin, case.case_id).current_result.version == 2
    assert len(site.audit_log.search(clinic.admin, "corrected a sequence")) == 1


def test_counting_up_accession_numbers_is_stopped_and_logged(clinic, case, monkeypatch):
    find, guesser = clinic.site.finder.find, clinic.clinician
    clinic.set(send_to=SENDING)
    take(clinic.site, series_of(new_study(AccessionNumber="WAITING")))
    for polled in ("NOT YET", "WAITING") * 25:
        assert find(guesser, accession=polled) == []
    for number in range(19):
        assert find(guesser, accession=NUMBER) == [case]
        assert find(guesser, accession=f"GUESS{number}") == []
    for asked in ({"accession": "GUESS19"}, {"accession": NUMBER}, {"code": case.case_code}):
        with pytest.raises(ThrottledError):
            find(guesser, **asked)
    log = clinic.site.audit_log.search(clinic.admin).to_csv()
    assert [log.count(words) for words in ("found none", "refused a search", "GUESS")] == [20, 1, 0]
    assert find(clinic.reviewer, accession=NUMBER) == [case]
    assert not any(find(clinic.admin, accession=f"GUESS{number}") for number in range(25))
    monkeypatch.setattr(finding, "now", lambda: now() + timedelta(hours=1))
    assert find(guesser, accession=NUMBER) == [case]
