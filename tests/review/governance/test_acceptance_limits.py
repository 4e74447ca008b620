from datetime import timedelta

import pytest
from pydantic import ValidationError

from candidscan.review.governance.figures.limits import KINDS, Status, judge
from candidscan.review.statistics.intervals import Share
from candidscan.service.accounts.user import OPERATOR, User
from candidscan.service.policy import Policies, Policy
from candidscan.service.storage.audit_log import AuditLog
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import Role


def set_limits(ledger, **limits):
    Policies(ledger.database).change(OPERATOR, **{f"limit_{k}": v for k, v in limits.items()})


def judged(report):
    return {each.name.removeprefix("limit_"): each for each in report.limits}


def test_the_interval_decides_and_not_the_estimate():
    measured, limits = Share(0.10, 0.06, 0.15), (0.05, 0.08, 0.12, 0.2)
    spans = [Status.TOO_FEW] * 2
    ceilings = [judge(measured, limit, is_ceiling=True) for limit in limits]
    floors = [judge(measured, limit, is_ceiling=False) for limit in limits]
    assert ceilings == floors[::-1] == [Status.MISSED, *spans, Status.MET]


def test_a_site_starts_with_no_limit_and_only_an_admin_sets_one(ledger):
    assert {name for name in Policy.model_fields if name.startswith("limit_")} == set(KINDS)
    assert ledger.report().limits == []
    with pytest.raises(PermissionError):
        Policies(ledger.database).change(User("r", Role.REVIEWER), limit_failed=0.5)
    with pytest.raises(ValidationError):
        set_limits(ledger, failed=5)
    Policies(ledger.database).change(OPERATOR, **dict.fromkeys(KINDS, 0.5))
    assert [each.status for each in ledger.report().limits] == [Status.TOO_FEW] * len(KINDS)
    assert len(AuditLog(ledger.database).search(OPERATOR, "limit_")) == len(KINDS)


def test_no_failure_meets_a_limit_only_with_enough_studies(ledger):
    set_limits(ledger, failed=0.05)
    ledger.add(500, outcome="skipped")
    ledger.add(71)
    assert judged(ledger.report())["failed"].status is Status.TOO_FEW
    ledger.add(1)
    limit = judged(ledger.report())["failed"]
    assert (limit.status, limit.wanted) == (Status.MET, "at most 5%")
    assert limit.measured.high == pytest.approx(1 - 0.025 ** (1 / 72))


def test_failed_and_stuck_studies_are_late(ledger):
    set_limits(ledger, minutes_to_result=5)
    ledger.add(40, seconds=300)
    ledger.add(5, seconds=301)
    ledger.add(7, outcome="failed", seconds=1)
    ledger.add(8, outcome=None)
    ledger.add(20, outcome="skipped", seconds=1)
    ledger.add(3, outcome=None, at=now(), apart=timedelta(0))
    limit = judged(ledger.report())["minutes_to_result"]
    assert (limit.measured.value, limit.status) == (40 / 60, Status.MISSED)


def test_an_audit_that_owes_many_reads_judges_nothing(ledger):
    set_limits(ledger, field_error=0.2, stated_agreement=0.5)
    ledger.add(60, read="none")
    assert [each.status for each in ledger.report().limits] == [Status.MET, Status.TOO_FEW]
    ledger.add(30, read="owed")
    assert judged(ledger.report())["field_error"].status is Status.TOO_FEW


def test_a_limit_that_was_set_late_is_marked_and_its_history_given(ledger):
    ledger.add(1)
    set_limits(ledger, refused=0.1)
    set_limits(ledger, refused=0.125)
    for report in (ledger.report(), ledger.report("2026-03-01", "2026-03-31")):
        assert report.limits[0].set_after_start
        assert [each.words.partition(": ")[2] for each in report.changes] == [
            "from no limit to at most 10%.",
            "from at most 10% to at most 12.5%.",
        ]
    coming = ledger.report(str(now().date() + timedelta(days=2)))
    assert (coming.limits[0].set_after_start, coming.changes) == (False, [])
