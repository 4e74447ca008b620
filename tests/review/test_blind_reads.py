import pandas as pd
import pytest

from candidscan.data.vocabulary import Label
from candidscan.review.field_accuracy.accuracy import Field
from candidscan.review.field_accuracy.readers import agreement
from candidscan.review.readings import Diagnosis
from candidscan.review.reports.decisions import Seen
from candidscan.review.reports.filing import Claim
from candidscan.service.errors import ConflictError, SiteError
from candidscan.service.intake.access import Access
from candidscan.service.storage.audit_log import SAW_ANSWER
from candidscan.service.vocabulary import Consent, Factor, ReportKind, ReportStatus

CONFIRMED = ReportStatus.CONFIRMED


def field(clinic):
    return Field.of(clinic.site.database).overall()


def test_who_sees_a_scan_and_its_answer_follows_consent_and_reports(clinic):
    def access(stored, who):
        levels = (Access.SCAN, Access.ANSWER)
        return sum(bool(clinic.site.analyses.visible_to(who, stored.id, each)) for each in levels)

    private, given = (
        clinic.upload(by=clinic.colleague, consent=c) for c in (Consent.PRIVATE, Consent.REVIEW)
    )
    people = (clinic.colleague, clinic.clinician, clinic.reviewer, clinic.admin)
    assert [access(private, who) for who in people] == [2, 0, 0, 0]
    assert [access(given, who) for who in people] == [2, 0, 1, 1]
    clinic.report(private, by=clinic.colleague)
    assert [access(private, who) for who in people] == [2, 0, 2, 2]


def test_only_answered_unreported_uploads_given_before_the_answer_are_audited(clinic):
    clinic.set(audit_share=1)
    drawn, withdrawn, late = (
        clinic.upload(consent=c) for c in (Consent.REVIEW, Consent.REVIEW, Consent.PRIVATE)
    )
    clinic.report()
    clinic.upload(label=None)
    clinic.site.cases.set_consent(clinic.clinician, late.case_id, Consent.REVIEW)
    clinic.site.cases.set_consent(clinic.clinician, withdrawn.case_id, Consent.PRIVATE)
    assert clinic.site.reads.owed(clinic.reviewer) == (1, 1)
    assert clinic.site.reads.next_for(clinic.reviewer).case_id == drawn.case_id
    assert (field(clinic).studies, field(clinic).owed, field(clinic).unsettled) == (3, 1, 2)
    clinic.set(audit_share=0)
    assert clinic.site.reads.owed(clinic.reviewer) == (0, 0)


def test_nobody_audits_a_scan_that_they_uploaded_even_as_a_repeat(clinic):
    clinic.set(audit_share=1)
    reads, first = clinic.site.reads, clinic.upload(scan=clinic.scan(7))
    clinic.upload(scan=clinic.scan(7), by=clinic.reviewer)
    assert (reads.owed(clinic.reviewer), reads.next_for(clinic.reviewer)) == ((1, 0), None)
    with pytest.raises(PermissionError):
        reads.record(clinic.reviewer, clinic.result(first), Label.NONE)
    reads.record(clinic.colleague, clinic.result(first), Label.GLIOMA)
    with pytest.raises(ConflictError):
        reads.record(clinic.admin, clinic.result(first), Label.NONE)
    assert (field(clinic).studies, field(clinic).audited, field(clinic).figures.error.value) == (
        1,
        1,
        1,
    )


def test_a_repeat_counts_once_and_takes_over_when_the_first_is_deleted(clinic):
    first, _second = (clinic.upload(scan=clinic.scan(7)) for _ in range(2))
    clinic.redo(first, Label.NONE, child=True)
    assert field(clinic).studies == 1
    clinic.site.cases.delete(clinic.clinician, first.case_id)
    assert field(clinic).studies == 1


def test_each_model_version_has_its_own_figures(clinic):
    old = clinic.upload(scan=clinic.scan(7))
    newer = old.analysis.models[-1].model_copy(update={"weights_sha256": "f" * 64})
    clinic.model.answer["models"] = (newer,)
    clinic.upload(scan=clinic.scan(7))
    assert set(Field.of(clinic.site.database).by(Factor.MODEL)) == {old.model, "tumour ffffffff"}


def test_a_report_decided_by_its_own_uploader_stays_unsettled(clinic):
    clinic.confirm(clinic.report(clinic.upload(by=clinic.reviewer), by=clinic.reviewer))
    clinic.confirm(clinic.report())
    assert (field(clinic).reported, field(clinic).unsettled) == (2, 1)


def test_a_second_read_that_agrees_settles_the_report(clinic):
    site, stored = clinic.site, clinic.upload(consent=Consent.PRIVATE)
    site.triage.ask_second_read(
        clinic.reviewer, Seen.of(clinic.report(stored)), CONFIRMED, Label.GLIOMA
    )
    site.audit_log.saw(clinic.admin, SAW_ANSWER, stored)
    assert [site.reads.owed(v)[1] for v in (clinic.reviewer, clinic.admin, clinic.colleague)] == [
        0,
        0,
        1,
    ]
    clinic.read(stored, Label.TUMOUR, clinic.colleague)
    report = clinic.report_on(stored)
    assert (report.status, report.true_label, report.independent) == ("confirmed", "glioma", True)


def test_readers_who_differ_need_a_third(clinic):
    site, stored = clinic.site, clinic.upload()
    site.triage.ask_second_read(
        clinic.reviewer, Seen.of(clinic.report(stored)), CONFIRMED, Label.GLIOMA
    )
    clinic.read(stored, Label.MENINGIOMA, clinic.colleague)
    disputed = clinic.report_on(stored)
    assert disputed.status == "disputed"
    with pytest.raises(SiteError, match="one of the two readers"):
        clinic.confirm(disputed)
    assert clinic.confirm(disputed, Label.MENINGIOMA, clinic.admin).true_label == "meningioma"
    assert site.reads.pairs(clinic.admin)[["first", "second"]].to_numpy().tolist() == [
        ["glioma", "meningioma"]
    ]


def awaiting_second_read(clinic, stored, shows=Label.GLIOMA):
    seen = Seen.of(clinic.report(stored))
    return clinic.site.triage.ask_second_read(clinic.reviewer, seen, CONFIRMED, shows, "Agreed.")


def test_nobody_decides_a_report_that_awaits_its_second_read(clinic):
    triage, waiting = clinic.site.triage, awaiting_second_read(clinic, clinic.upload())
    for who in (clinic.reviewer, clinic.colleague, clinic.admin):
        with pytest.raises(SiteError, match="awaits"):
            clinic.confirm(waiting, by=who)
        with pytest.raises(SiteError, match="awaits"):
            triage.decide_as_implied(who, Seen.of(waiting), CONFIRMED)
    assert (waiting.sent_reply, clinic.site.reads.of_report(clinic.admin, waiting)) == ("", [])
    with pytest.raises(PermissionError):
        triage.call_off_second_read(clinic.reviewer, Seen.of(waiting))
    reopened = triage.call_off_second_read(clinic.admin, Seen.of(waiting))
    decided = triage.decide_as_implied(clinic.admin, Seen.of(reopened), ReportStatus.DISMISSED)
    assert (decided.status, decided.sent_reply) == ("dismissed", "")


def test_an_overruled_readers_reply_is_not_sent_nor_can_they_reopen_and_settle(clinic):
    site, stored = clinic.site, clinic.upload()
    awaiting_second_read(clinic, stored, Diagnosis.METASTASIS)
    clinic.read(stored, Diagnosis.ABSCESS, clinic.colleague)
    seen = Seen.of(clinic.report_on(stored))
    decided = site.triage.decide(clinic.admin, seen, ReportStatus.DISMISSED, Diagnosis.ABSCESS)
    assert (decided.sent_reply, decided.true_label) == ("", "abscess")
    with pytest.raises(SiteError, match="one of the two readers"):
        clinic.confirm(site.triage.reopen(clinic.reviewer, Seen.of(decided)))


def test_a_reader_is_warned_before_a_report_spoils_their_read_and_keeps_their_scan(clinic):
    reads, scans = clinic.site.reads, [clinic.upload() for _ in range(3)]
    clinic.set(audit_share=0)
    reports = [awaiting_second_read(clinic, stored) for stored in scans]
    spoiled = [reads.would_spoil(who, reports[0]) for who in (clinic.reviewer, clinic.colleague)]
    assert (*spoiled, reads.would_spoil(clinic.colleague, clinic.report())) == (False, True, False)
    held = [report.result_id for report in reports]
    assert [reads.next_for(clinic.colleague, each).id for each in held] == held
    clinic.site.audit_log.saw(clinic.colleague, SAW_ANSWER, scans[0])
    assert reads.next_for(clinic.colleague, held[0]).id != held[0]


def test_agreement_matches_a_table_worked_by_hand():
    rows = [("none", "none")] * 20 + [("none", "glioma")] * 5 + [("glioma", "none")] * 10
    rows += [("glioma", "tumour")] * 12 + [("glioma", "pituitary")] * 3
    pairs = pd.DataFrame(rows, columns=["first", "second"]).assign(patient=range(50))
    found = agreement(pairs)
    # On the finding, 35 of 50 agree and half would by chance.
    assert (found.agreeing.value, found.kappa) == pytest.approx((32 / 50, (0.7 - 0.5) / 0.5))
    assert agreement(pairs[:9]).agreeing is None


def test_one_blind_read_settles_every_report_on_the_study_that_waits_for_it(clinic):
    site, result = clinic.site, clinic.study(Label.NONE, Label.NONE)
    for analysis_id in result.analysis_ids:
        claim = Claim(kind=ReportKind.MISSED_TUMOUR)
        seen = Seen.of(site.reports.file(clinic.clinician, result, claim, analysis_id))
        site.triage.ask_second_read(clinic.reviewer, seen, CONFIRMED, Label.GLIOMA)
    assert site.reads.owed(clinic.colleague) == (1, 1)
    site.reads.record(clinic.colleague, result, Label.GLIOMA)
    assert [each.status for each in site.reports.on_case(result.case_id)] == [CONFIRMED] * 2
    assert len(site.reads.pairs(clinic.admin)) == 2


def test_knowing_one_series_bars_a_reader_from_its_whole_study(clinic):
    clinic.set(audit_share=1)
    clinic.study(Label.NONE, Label.NONE, numbers=(7, 8))
    clinic.upload(scan=clinic.scan(8), by=clinic.reviewer, consent=Consent.PRIVATE)
    assert [clinic.site.reads.owed(who)[1] for who in (clinic.reviewer, clinic.colleague)] == [0, 1]
