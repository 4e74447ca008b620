from datetime import timedelta

import numpy as np
import pytest

from candidscan.data.vocabulary import Label
from candidscan.review.field_accuracy.accuracy import Field
from candidscan.review.reports.queue import Filters
from candidscan.service.errors import ConflictError, SiteError
from candidscan.service.intake.access import Access
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import Consent
from tests.builders import redo


def field(clinic):
    return Field.of(clinic.site.database).overall()


def make_private(clinic, stored, **options):
    clinic.site.cases.set_consent(clinic.clinician, stored.case_id, Consent.PRIVATE, **options)


def test_a_withdrawn_report_leaves_the_queue_the_gallery_and_the_exports(clinic):
    site, clinic.model.embedding = clinic.site, np.ones(4) / 2
    stored, other = clinic.upload(), clinic.upload()
    clinic.confirm(clinic.report(stored, comment="Planted words"))
    asked = site.cases.consent_change(clinic.clinician, stored.case_id, Consent.PRIVATE)
    assert (asked.needs_asking, asked.reports, asked.may_keep_reports) == (True, (1,), True)
    assert len(site.clusters.similar(clinic.admin, other.id, 9)) == 1

    make_private(clinic, stored, withdraw_reports=True)
    assert site.queue.with_comments(clinic.admin, Filters()).empty
    assert site.analyses.visible_to(clinic.admin, stored.id, Access.SCAN) is None
    assert site.clusters.similar(clinic.admin, other.id, 9) == []
    assert site.patterns.ranked(clinic.admin).confirmed.sum() == 0
    assert b"Planted" not in clinic.written()
    assert clinic.report(stored).id == 2


def test_only_its_owner_withdraws_a_report_and_a_reviewer_is_told(clinic):
    report = clinic.report()
    with pytest.raises(PermissionError):
        clinic.site.reports.withdraw(clinic.admin, report.id)
    for _ in range(2):
        clinic.site.reports.withdraw(clinic.clinician, report.id)
    with pytest.raises(ConflictError, match="withdrawn"):
        clinic.confirm(report)


@pytest.mark.parametrize("withdraw_reports", [True, False])
def test_withdrawing_the_wrong_answers_does_not_move_the_field_figures(clinic, withdraw_reports):
    clinic.set(audit_share=1)
    for truth in (Label.NONE, Label.NONE, Label.NONE, Label.GLIOMA):
        clinic.read(read := clinic.upload(), truth)
    decided, undecided = clinic.upload(), clinic.upload()
    clinic.confirm(clinic.report(decided))
    clinic.report(undecided)
    before = field(clinic)
    for stored in (read, decided, undecided):
        make_private(clinic, stored, withdraw_reports=withdraw_reports)
    assert field(clinic) == before
    assert before.figures.error.value == pytest.approx(3 / 6)
    assert clinic.site.reads.owed(clinic.colleague) == (0, 0)


def test_an_undecided_report_that_is_withdrawn_leaves_its_scan_to_the_audit(clinic):
    clinic.set(audit_share=1)
    site, stored = clinic.site, clinic.upload()
    site.reports.withdraw(clinic.clinician, clinic.report(stored).id)
    site.reports.withdraw(clinic.clinician, clinic.confirm(clinic.report()).id)
    assert site.reads.owed(clinic.colleague) == (1, 1)
    clinic.read(stored, Label.NONE, clinic.colleague)
    found = field(clinic)
    assert (found.reported, found.audited, found.figures.error.value) == (1, 1, 0.5)


def test_a_drawn_scan_whose_consent_ends_is_unsettled_until_a_repeat_is_given(clinic):
    clinic.set(audit_share=1)
    make_private(clinic, clinic.upload(scan=clinic.scan(7)))
    found = field(clinic)
    assert (found.studies, found.audited, found.owed, found.unsettled) == (1, 0, 0, 1)
    repeat = clinic.upload(scan=clinic.scan(7))
    assert clinic.site.reads.next_for(clinic.reviewer).case_id == repeat.case_id


@pytest.mark.parametrize(
    ("hours_old", "asked", "at_once"), [(0, False, False), (23, True, False), (25, True, True)]
)
def test_keeping_an_older_case_for_a_day_needs_asking(clinic, hours_old, asked, at_once):
    cases, stored = clinic.site.cases, clinic.upload(at=now() - timedelta(hours=hours_old))
    change = cases.consent_change(clinic.clinician, stored.case_id, Consent.BRIEF)
    assert (change.needs_asking, change.deletes_now) == (asked, at_once)
    cases.set_consent(clinic.clinician, stored.case_id, Consent.BRIEF)
    assert (cases.get(clinic.clinician, stored.case_id) is None) == at_once


def test_a_case_kept_for_a_day_keeps_no_report(clinic):
    cases, report = clinic.site.cases, clinic.report(stored := clinic.upload())
    change = cases.consent_change(clinic.clinician, stored.case_id, Consent.BRIEF)
    assert (change.needs_asking, change.may_keep_reports) == (True, False)
    assert not cases.consent_change(clinic.clinician, stored.case_id, Consent.TRAINING).needs_asking
    cases.set_consent(clinic.clinician, stored.case_id, Consent.BRIEF)
    assert clinic.site.reports.numbered(report.id) is None


def test_an_admin_sees_what_a_code_would_delete(clinic):
    site, stored = clinic.site, clinic.upload()
    clinic.report(redo(site, stored, child=True))
    code = site.cases.code_of(stored)
    extent = site.erasure.extent(clinic.admin, code.lower().replace("-", " "))
    assert (extent.code, extent.series, extent.reports) == (code, 1, 1)
    with pytest.raises(SiteError, match="No case"):
        site.erasure.extent(clinic.admin, code[:-1])
    with pytest.raises(PermissionError):
        site.erasure.extent(clinic.reviewer, code)
