from concurrent.futures import ThreadPoolExecutor

import pytest

from data.vocabulary import Sequence
from review.reports import Count
from review.tables import ReportKind, ReportStatus
from tests.builders import GUEST, STRANGER, add_sample, make_admin


def test_a_report_sent_many_times_at_once_is_stored_once(site):
    stored = add_sample(site)
    with ThreadPoolExecutor(8) as pool:
        sent = pool.map(lambda _: site.reports.file(GUEST, stored, ReportKind.OTHER, ""), range(8))
        assert {report.id for report in sent} == {1}
    assert site.reports.counts(make_admin(site), "kind") == [Count("other", 1, 0, 0)]


def test_reports_are_counted_by_kind_sequence_and_model(site):
    admin, first = make_admin(site), add_sample(site)
    answers = [
        site.analyses.redo(first, sequence=s) for s in (Sequence.T2, Sequence.T2, Sequence.DWI)
    ]
    kinds = [ReportKind.MISSED_TUMOUR, ReportKind.OTHER, ReportKind.OTHER]
    reports = [
        site.reports.file(GUEST, a, kind, "") for a, kind in zip(answers, kinds, strict=True)
    ]
    site.reports.decide(admin, reports[0], ReportStatus.CONFIRMED)
    site.reports.decide(admin, reports[2], ReportStatus.DISMISSED)

    assert site.reports.counts(admin, "kind") == [
        Count("other", 1, 0, 1),
        Count("missed tumour", 0, 1, 0),
    ]
    assert site.reports.counts(admin, "sequence") == [Count("T2", 1, 1, 0), Count("DWI", 0, 0, 1)]
    assert [c.group.split()[0] for c in site.reports.counts(admin, "model")] == ["tumour", "gate"]
    assert [report.id for report, _ in site.reports.queue(admin, ReportStatus.OPEN)] == [2]


def test_a_decision_made_meanwhile_is_not_overwritten(site):
    admin, stored = make_admin(site), add_sample(site)
    report = site.reports.file(GUEST, stored, ReportKind.OTHER, "")
    assert site.reports.decide(admin, report, ReportStatus.CONFIRMED)
    assert not site.reports.decide(admin, report, ReportStatus.DISMISSED)
    assert site.reports.about(stored).status == "confirmed"


def test_a_guest_cannot_review_or_report_for_another(site):
    stored = add_sample(site)
    report = site.reports.file(GUEST, stored, ReportKind.OTHER, "")
    for forbidden in (
        lambda: site.reports.file(STRANGER, stored, ReportKind.OTHER, ""),
        lambda: site.reports.queue(GUEST, ReportStatus.OPEN),
        lambda: site.reports.counts(GUEST, "kind"),
        lambda: site.reports.decide(GUEST, report, ReportStatus.DISMISSED),
    ):
        with pytest.raises(PermissionError):
            forbidden()
