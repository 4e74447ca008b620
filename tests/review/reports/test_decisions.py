"""Decisions that are repeated or contradict themselves, and reviewers who have left."""

from functools import partial

import pytest

from candidscan.data.vocabulary import Label
from candidscan.review.readings import as_reading
from candidscan.review.reports.decisions import Seen, change_each
from candidscan.review.reports.queue import NOBODY, Filters
from candidscan.service.errors import AlreadyDoneError, ConflictError, SiteError
from candidscan.service.vocabulary import Priority, ReportKind, ReportStatus, Role

CONFIRMED, DISMISSED = ReportStatus.CONFIRMED, ReportStatus.DISMISSED
MISSED, FALSE, TYPE = ReportKind.MISSED_TUMOUR, ReportKind.NORMAL_MARKED, ReportKind.WRONG_TYPE


def test_a_change_that_is_sent_twice_is_made_once_and_is_no_clash(clinic):
    triage, by, number = clinic.site.triage, clinic.admin, clinic.report().id
    changes = (
        partial(triage.prioritize, priority=Priority.LOW),
        partial(triage.assign, assignee=triage.assignable(by)["colleague"]),
        partial(triage.ask_second_read, status=CONFIRMED, shows=Label.GLIOMA),
        triage.call_off_second_read,
        partial(triage.decide, status=CONFIRMED, shows=Label.GLIOMA, reply=" Agreed. "),
        partial(triage.redact, comment="a", reply="b"),
        triage.reopen,
        partial(triage.decide_as_implied, status=DISMISSED),
    )
    for version, change in enumerate(changes):
        seen = Seen(number, version)
        change(by, seen)
        with pytest.raises(AlreadyDoneError):
            change(by, seen)
        assert change_each(change, [seen], by) == "Changed 1 of 1 reports."
    assert clinic.site.reports.numbered(number).version == len(changes)


def test_another_decision_or_read_is_still_a_clash(clinic):
    clinic.set(audit_share=1)
    report, stored = clinic.report(), clinic.upload()
    for deed in (partial(clinic.confirm, report), partial(clinic.read, stored)):
        deed(Label.GLIOMA)
        with pytest.raises(AlreadyDoneError):
            deed(Label.GLIOMA)
        for other in ((Label.MENINGIOMA,), (Label.GLIOMA, clinic.colleague)):
            with pytest.raises(ConflictError, match="Nothing was overwritten"):
                deed(*other)


def test_a_decision_that_contradicts_itself_is_refused_and_its_opposite_taken(clinic):
    triage, by = clinic.site.triage, clinic.reviewer
    for answer, kind, shows, impossible in (
        ("none", MISSED, "none", CONFIRMED),
        ("none", MISSED, "stroke", CONFIRMED),
        ("none", MISSED, "metastasis", DISMISSED),
        ("glioma", FALSE, "glioma", CONFIRMED),
        ("glioma", FALSE, "none", DISMISSED),
        ("glioma", TYPE, "glioma", CONFIRMED),
        ("glioma", TYPE, "lymphoma", DISMISSED),
    ):
        seen = Seen.of(clinic.report(clinic.upload(Label(answer)), kind))
        for settle in (triage.decide, triage.ask_second_read):
            with pytest.raises(SiteError, match="change what the study shows"):
                settle(by, seen, impossible, as_reading(shows))
        (possible,) = {CONFIRMED, DISMISSED} - {impossible}
        assert triage.decide(by, seen, possible, as_reading(shows)).true_label == shows


def test_a_second_tumour_can_be_missed_and_a_false_mark_lie_beside_a_stated_one(clinic):
    for kind in (MISSED, FALSE):
        report = clinic.report(clinic.upload(Label.GLIOMA), kind, stated_label=Label.GLIOMA)
        assert clinic.confirm(report).status == CONFIRMED


@pytest.mark.parametrize(("role", "active"), [(Role.REVIEWER, False), (Role.CLINICIAN, True)])
def test_a_former_reviewers_reports_are_found_by_name_and_as_nobodys(clinic, role, active):
    site, by = clinic.site, clinic.admin
    for name in ("colleague", "reviewer"):
        site.triage.assign(by, Seen.of(clinic.report()), site.triage.assignable(by)[name])
    site.accounts.change(by, "colleague", role=role, active=active)
    former = site.triage.assignees(by)["colleague (no longer reviews)"]
    for who in (former.id, NOBODY):
        assert site.queue.listed(by, Filters(assignee_id=who)).id.tolist() == [1]
