from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from candidscan.data.vocabulary import Label
from candidscan.review.reports.decisions import Seen, change_each
from candidscan.review.reports.filing import Claim
from candidscan.review.reports.identifiers import identifiers_in, redacted
from candidscan.review.reports.implications import implied_reading
from candidscan.review.reports.queue import NOBODY, Filters
from candidscan.review.reports.subjects import Loop, Marks, Point, subjects_of
from candidscan.review.statistics.drift import recent_drift
from candidscan.service.errors import ConflictError, SiteError
from candidscan.service.storage.tables import StoredResult
from candidscan.service.vocabulary import (
    Basis,
    Consent,
    Factor,
    Priority,
    ReportKind,
    ReportStatus,
    Role,
)
from tests.builders import GUEST

CONFIRMED, DISMISSED = ReportStatus.CONFIRMED, ReportStatus.DISMISSED


def test_a_report_sent_many_times_at_once_is_stored_once(clinic):
    stored = clinic.upload()
    with ThreadPoolExecutor(8) as pool:
        assert {each.id for each in pool.map(lambda _: clinic.report(stored), range(8))} == {1}
    assert clinic.site.queue.count(clinic.reviewer, Filters()) == 1


def test_the_reporter_sees_what_became_of_their_report(clinic):
    marks = Marks(point=Point(slice=0, x=3, y=4))
    sent = clinic.report(
        stated_label=Label.GLIOMA, basis=Basis.PATHOLOGY, marks=marks, comment="a\0b"
    )
    clinic.site.triage.decide(clinic.reviewer, Seen.of(sent), CONFIRMED, Label.GLIOMA, "Agreed.")
    ((report, _),), total = clinic.site.reports.own(clinic.clinician, skip=0, count=9)
    assert (total, report.status, report.reply, report.comment) == (1, "confirmed", "Agreed.", "ab")
    assert (Marks.model_validate(report.marks), report.basis) == (marks, "pathology")
    assert clinic.site.reports.own(clinic.reviewer, skip=0, count=9) == ([], 0)
    with pytest.raises(SiteError, match="outside the scan"):
        clinic.report(marks=Marks(point=Point(slice=1, x=3, y=4)))


def test_a_confirmed_result_can_still_be_reported(clinic):
    reports, stored = clinic.site.reports, clinic.upload()
    reports.confirm_result(clinic.clinician, clinic.result(stored))
    assert reports.is_confirmed(clinic.result(stored))
    clinic.report(stored)
    assert not reports.is_confirmed(clinic.result(stored))


def test_a_study_takes_a_report_for_the_whole_and_one_for_each_series(clinic):
    reports, result = clinic.site.reports, clinic.study(Label.NONE, Label.GLIOMA, None)
    subjects = subjects_of(result, clinic.site.results.series_of(result))
    assert list(subjects.values()) == [(each, None) for each in (None, *result.analysis_ids)]
    file, claim = partial(reports.file, clinic.clinician, result), Claim(kind=ReportKind.OTHER)
    assert [file(claim, each).id for each, _ in [*subjects.values()] * 2] == [1, 2, 3, 4] * 2
    assert clinic.site.queue.count(clinic.reviewer, Filters(sequence="T1")) == 4
    assert clinic.site.queue.count(clinic.reviewer, Filters(sequence="T")) == 0


def test_a_report_that_does_not_fit_its_result_is_refused(clinic):
    result = clinic.study(Label.NONE, Label.GLIOMA)
    for cause, (claim, analysis_id) in {
        "no part of this result": ({}, clinic.upload().id),
        "no lesion 2": ({"lesion": 2}, None),
        "Name that series": ({"marks": Marks(point=Point(slice=0, x=3, y=4))}, None),
    }.items():
        with pytest.raises(SiteError, match=cause):
            clinic.site.reports.file(
                clinic.clinician, result, Claim(kind="other", **claim), analysis_id
            )
    assert clinic.site.reports.on_case(result.case_id) == []


def test_a_report_on_one_series_of_a_private_case_shares_only_that_one(clinic):
    site, result = clinic.site, clinic.study(Label.NONE, Label.NONE, consent=Consent.PRIVATE)

    def shared():
        return [bool(site.analyses.visible_to(clinic.reviewer, own)) for own in result.analysis_ids]

    claim, (first, _) = Claim(kind=ReportKind.OTHER), site.results.series_of(result)
    report = site.reports.file_on_series(clinic.clinician, first, claim)
    assert (shared(), site.reports.shares_study(clinic.reviewer, report)) == ([True, False], False)
    site.reports.file(clinic.clinician, result, claim)
    assert (shared(), site.reports.shares_study(clinic.reviewer, report)) == ([True, True], True)


def test_one_false_mark_of_two_does_not_make_the_study_normal(clinic):
    report = clinic.report(clinic.upload(Label.GLIOMA), ReportKind.NORMAL_MARKED, lesion=1)
    result = clinic.site.reports.result_of(report)
    doubled = result.answer_json | {"lesions": result.answer_json["lesions"] * 2}
    with_two = StoredResult(**result.model_dump() | {"answer_json": doubled})
    assert [implied_reading(report, each, CONFIRMED) for each in (result, with_two)] == [
        "none",
        None,
    ]


def test_the_queue_is_ordered_by_priority_and_filtered(clinic):
    site, by = clinic.site, clinic.reviewer
    first, second, _urgent = (
        clinic.report(kind=k)
        for k in (ReportKind.OTHER, ReportKind.WRONG_TYPE, ReportKind.MISSED_TUMOUR)
    )
    site.triage.prioritize(by, Seen.of(first), Priority.LOW)
    people = {each.name: each for each in site.accounts.listed(by)}
    site.triage.assign(by, Seen.of(second), people["colleague"])
    site.triage.mark_read(by, second)

    def listed(**filters):
        return site.queue.listed(by, Filters(**filters)).id.tolist()

    assert listed() == [3, 2, 1]
    assert (listed(assignee_id=clinic.colleague.id), listed(assignee_id=NOBODY)) == ([2], [3, 1])
    assert listed(kinds=(ReportKind.OTHER,)) == listed(priorities=(Priority.LOW,)) == [1]
    assert listed(factors=((Factor.VENDOR, "GE"),)) == listed(statuses=(CONFIRMED,)) == []
    backlog = site.queue.backlog(by)
    assert (backlog.unread, backlog.undecided, backlog.oldest) == (2, 3, first.created_at)
    with pytest.raises(SiteError, match="Only a reviewer"):
        site.triage.assign(by, Seen(3, 0), people["clinician"])


def test_within_a_priority_the_highest_risk_comes_first_and_an_unknown_one_last(clinic):
    for risk in (None, 0.2, 0.7, 0.0, None):
        clinic.model.answer["error_risk"] = risk
        clinic.report(kind=ReportKind.WRONG_TYPE)
    clinic.model.answer["error_risk"] = 0.01
    clinic.report(kind=ReportKind.MISSED_TUMOUR)
    assert clinic.site.queue.listed(clinic.reviewer, Filters()).id.tolist() == [6, 3, 2, 4, 1, 5]


def test_confirming_records_what_the_reporter_stated_and_says_what_it_left(clinic):
    triage, stored = clinic.site.triage, clinic.upload(Label.GLIOMA)
    report = clinic.report(stored, ReportKind.POOR_OUTLINE, stated_label="metastasis")
    confirm = partial(triage.decide_as_implied, status=CONFIRMED)
    with pytest.raises(SiteError, match=r"Changed 1 of 2 reports\. Report 9 has been"):
        change_each(confirm, [Seen(9, 0), Seen.of(report)], clinic.reviewer)
    assert clinic.report_on(stored).true_label == "metastasis"
    assert list(triage.assignable(clinic.reviewer)) == ["admin", "colleague", "reviewer"]


def test_of_reviewers_who_decide_at_once_exactly_one_succeeds(clinic):
    report = clinic.report(kind=ReportKind.OTHER)

    def decide(label):
        try:
            return clinic.confirm(report, label).true_label
        except ConflictError:
            return None

    with ThreadPoolExecutor(5) as pool:
        (winner,) = filter(None, pool.map(decide, Label))
    assert clinic.site.reports.numbered(1).true_label == winner


def test_a_decision_on_a_report_that_was_reopened_meanwhile_is_refused(clinic):
    triage, stale = clinic.site.triage, clinic.report()
    reopened = triage.reopen(clinic.colleague, Seen.of(clinic.confirm(stale)))
    assert (reopened.status, reopened.true_label) == ("open", None)
    with pytest.raises(ConflictError):
        clinic.confirm(stale)
    assert (
        triage.decide_as_implied(clinic.reviewer, Seen.of(reopened), DISMISSED).true_label == "none"
    )


def test_redacting_leaves_the_text_nowhere(clinic):
    report = clinic.report(comment="Missed in Mr Planted, MRN 48213377.")
    clinic.site.triage.redact(clinic.admin, Seen.of(report), redacted(report.comment), "")
    assert clinic.site.reports.numbered(1).comment == "Missed in [redacted], [redacted]."
    assert b"Planted" not in clinic.written()
    assert "Planted" not in clinic.site.audit_log.search(clinic.admin).to_csv()


def test_the_log_says_who_changed_what(clinic):
    clinic.confirm(clinic.report())
    events = clinic.site.audit_log.search(clinic.admin, "REPORT 1")
    assert events[["actor", "action"]].to_numpy().tolist() == [
        ["reviewer", "confirmed"],
        ["clinician", "reported"],
    ]


def test_each_deed_is_refused_to_every_lower_role(clinic):
    site, report = clinic.site, clinic.report()
    seen, stored = Seen.of(report), clinic.upload()
    deeds = {
        Role.CLINICIAN: [lambda v: site.logins.new_api_token(v, "a", 1)],
        Role.REVIEWER: [
            *(site.accounts.listed, site.queue.backlog, site.queue.by_kind),
            *(site.reads.next_for, site.reads.owed, site.reads.pairs),
            lambda v: site.queue.listed(v, Filters()),
            lambda v: site.queue.with_comments(v, Filters()),
            lambda v: site.triage.decide(v, seen, CONFIRMED, None),
            lambda v: site.triage.ask_second_read(v, seen, CONFIRMED, None),
            lambda v: site.triage.prioritize(v, seen, Priority.LOW),
            lambda v: site.triage.assign(v, seen, None),
            lambda v: site.triage.reopen(v, seen),
            lambda v: clinic.read(stored, None, v),
            lambda v: site.clusters.similar(v, stored.id, 1),
        ],
        Role.ADMIN: [
            *(site.patterns.ranked, site.audit_log.search, site.accounts.invitations),
            lambda v: recent_drift(v, site.database),
            lambda v: site.triage.redact(v, seen, "", ""),
            lambda v: site.patterns.name(v, Factor.PLANE, "axial", "a"),
            lambda v: site.policies.change(v, retention_days=1),
            lambda v: site.erasure.by_code(v, ""),
            lambda v: site.accounts.invite(v, Role.ADMIN),
            lambda v: site.accounts.offer_reset(v, "admin"),
            lambda v: site.accounts.change(v, v.name, role=Role.ADMIN, active=True),
            lambda v: site.accounts.sign_out_everywhere(v, "admin"),
        ],
    }
    lower = [GUEST, clinic.clinician, clinic.reviewer]
    for rank, needing in enumerate(deeds.values(), start=1):
        for deed in needing:
            for user in lower[:rank]:
                with pytest.raises(PermissionError):
                    deed(user)
    with pytest.raises(PermissionError):
        clinic.report(stored, by=clinic.admin)


@pytest.mark.parametrize(
    "text",
    [
        *("born 3 March 1961", "seen on 12/03/2024", "2024-03-12", "Mar 3, 2024", "MRN: A12345"),
        *(
            "ID 20481",
            "00482133",
            "call 555-010-4477",
            "a.b@clinic.example",
            "Mrs Müller",
            "DOE^JANE",
        ),
    ],
)
def test_identifiers_are_spotted_and_redacted(text):
    assert identifiers_in(text)
    assert not identifiers_in(redacted(text))


@pytest.mark.parametrize(
    "text",
    [
        "12 x 14 mm on image 23, T1c",
        "WHO grade 2, IDH1 mutant",
        "patient has a 3.5 cm mass",
        "slices 10-14 of 176",
    ],
)
def test_ordinary_findings_are_not_taken_for_identifiers(text):
    assert identifiers_in(text) == []


def test_loops_add_to_and_take_from_the_outline_in_order():
    def square(low, high, **more):
        return Loop(slice=1, corners=[(low, low), (high, low), (high, high), (low, high)], **more)

    marks = Marks(loops=[square(2.5, 7.5), square(4.5, 5.5, erases=True)])
    expected = np.zeros((2, 10, 10), bool)
    expected[1, 2:8, 2:8], expected[1, 4:6, 4:6] = True, False
    assert np.array_equal(marks.applied_to(np.zeros((2, 10, 10), bool)), expected)
