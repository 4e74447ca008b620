"""The governance report of a site that has no PACS."""

from dataclasses import astuple

from candidscan.data.vocabulary import Label
from candidscan.review.governance.governance_report import make_governance_report
from candidscan.review.governance.layout.formats import governance_file, governance_lines
from candidscan.review.patterns.ranking import Patterns
from candidscan.review.reports.decisions import Seen
from candidscan.review.statistics.period import Period
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.policy import Policies
from candidscan.service.vocabulary import Factor, ReportStatus
from tests.review.governance.test_governance_report import exact_interval


def text_of(report):
    return " ".join(" ".join(governance_lines(report)).split())


def test_the_refusal_limit_is_judged_by_the_uploads(ledger):
    Policies(ledger.database).change(OPERATOR, limit_refused=0.1)
    ledger.add(30, manual=True)
    ledger.add(20, manual=True, outcome="refused")
    (limit,) = (report := ledger.report()).limits
    assert (limit.status, astuple(limit.measured)) == ("missed", exact_interval(20, 50))
    assert "refused 20 of the uploads" in text_of(report)


def test_a_pattern_has_its_admins_name_and_the_input_check_is_no_model(ledger):
    ledger.add(30, manual=True)
    ledger.model = "gate 00000000"
    ledger.add(20, manual=True, outcome="refused", confirmed="glioma")
    Patterns(ledger.database).name(OPERATOR, Factor.VERDICT, "refused", "Turned away")
    report = ledger.report()
    assert [each.factor for each in report.patterns["confirmed reports"].found] == ["verdict"]
    assert "reports than elsewhere: Turned away (verdict “refused”)." in text_of(report)


def test_deleted_uploads_and_their_reports_stay_in_the_counts(clinic):
    site = clinic.site
    confirmed, dismissed, undecided, _waiting = (clinic.report() for _ in range(4))
    clinic.confirm(confirmed)
    site.triage.decide_as_implied(clinic.reviewer, Seen.of(dismissed), ReportStatus.DISMISSED)
    refused, whole = clinic.upload(None), clinic.study(Label.NONE, Label.GLIOMA)
    clinic.redo(clinic.upload(None), Label.NONE, child=True)
    for each in (confirmed, undecided, refused, whole):
        site.cases.delete(clinic.clinician, each.case_id)
    report = make_governance_report(OPERATOR, site.database, Period())
    assert vars(report.uploads) == {"cases": 7, "series": 8, "refused": 1, "deleted": 4}
    assert astuple(report.reports) == (4, 1, 1, 0, 1, 1)
    assert "4 reports: 1 confirmed, 1 dismissed, 1 waiting, 1 deleted undecided" in text_of(report)
    assert governance_file(report, "pdf")[1].startswith(b"%PDF")
