import json
from dataclasses import astuple
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from scipy import stats
from sqlmodel import update

from candidscan.review.field_accuracy.accuracy import Field
from candidscan.review.governance.figures.counts import count_studies
from candidscan.review.governance.governance_report import make_governance_report
from candidscan.review.statistics.period import Period
from candidscan.service.accounts.user import OPERATOR, User
from candidscan.service.errors import SiteError
from candidscan.service.policy import Policies
from candidscan.service.storage.review_tables import Event, SettingChange
from candidscan.service.storage.tables import StoredCase
from candidscan.service.vocabulary import Role
from tests.governed import MARCH, NEW, Ledger
from tests.received import PLANTED, new_study, received_studies, run_due_jobs, series_of, take

DAY = timedelta(days=1)


def exact_interval(hits, cases):
    """Clopper and Pearson's, from its definition."""
    misses = cases - hits
    low, high = stats.beta.ppf(0.025, hits, misses + 1), stats.beta.ppf(0.975, hits + 1, misses)
    return pytest.approx((hits / cases, low, high))


def test_real_studies_are_counted_and_outlive_their_cases(site):
    take(site, series_of(new_study()))
    take(site, series_of(new_study(), Modality="CT"))
    run_due_jobs(site)
    take(site, series_of(new_study()))
    report = make_governance_report(OPERATOR, site.database, Period())
    counts = report.studies
    assert (counts.received, counts.analysed, counts.skipped, counts.waiting) == (3, 1, 1, 1)
    assert list(report.reasons["skipped"]) == received_studies(site)[1].reasons
    assert site.pipeline.gate.card.weights_sha256 in [each.weights_sha256 for each in report.models]
    assert report.uploads.cases == 0
    assert not [word for word in PLANTED.values() if word in json.dumps(report.as_json())]
    with site.database.session() as session:
        code = session.get_one(StoredCase, received_studies(site)[0].case_id).code
    assert site.erasure.by_code(OPERATOR, code)
    assert make_governance_report(OPERATOR, site.database, Period()).studies == counts
    with pytest.raises(PermissionError):
        make_governance_report(User("someone", Role.REVIEWER), site.database, Period())


def test_the_totals_add_up_and_uploads_are_apart(ledger):
    for outcome, count in {"analysed": 5, "refused": 2, "failed": 1, None: 3}.items():
        ledger.add(count, outcome=outcome)
    ledger.add(11, outcome="skipped", reasons=["Not MRI."])
    ledger.add(1, outcome="skipped", reasons=["Not MRI.", "A knee."])
    ledger.add(4, manual=True, sequences=("t1", "t2"))
    report = ledger.report()
    counts = {"received": 23, "analysed": 7, "refused": 2, "skipped": 12, "failed": 1, "waiting": 3}
    assert report.as_json()["studies"] == vars(count_studies(ledger.database, Period())) == counts
    assert astuple(report.uploads) == (4, 8, 0, 0)
    assert report.reasons["skipped"] == {"Not MRI.": 12, "A knee.": None}


def test_both_days_are_included_in_the_chosen_time_zone(ledger):
    tick = timedelta(microseconds=1)
    for count, at in enumerate((MARCH - tick, MARCH, MARCH + DAY - tick, MARCH + DAY)):
        ledger.add(2**count, at=at, apart=timedelta(0), diagnosis="none")
    assert ledger.report("2026-03-01", "2026-03-01").studies.received == 2 + 4
    assert ledger.report("2026-03-01").studies.received == 2 + 4 + 8
    assert ledger.report(None, "2026-03-01", "europe/berlin").studies.received == 1 + 2
    assert ledger.report("2026-03-01", "2026-03-02").concordance["stated"].overall.cases == 14


@pytest.mark.parametrize(
    "typed", ["2026-3-4", " 2026/03/04", "20260304", "4.3.2026", "4 march 2026"]
)
def test_dates_are_read_as_people_type_them(typed):
    assert Period.of(typed, None).first == date(2026, 3, 4)


@pytest.mark.parametrize(
    "typed",
    [("03/04/2026", None), ("2026-02-30", None), ("", None), ("2026-03-02", "2026-03-01")],
)
def test_an_ambiguous_or_impossible_period_is_refused(typed):
    with pytest.raises(SiteError):
        Period.of(*typed)


def test_turnaround_runs_from_the_last_image(ledger):
    for seconds in range(1, 101):
        delivered = ledger.at + timedelta(seconds=1000 + seconds) if seconds <= 11 else None
        ledger.add(seconds=seconds, received_at=ledger.at - DAY, delivered_at=delivered)
    ledger.add(50, outcome="skipped", seconds=9999)
    turnaround = ledger.report().turnaround
    # Tables of the binomial give the 40th and 61st of 100, and the 2nd and 10th of 11.
    assert astuple(turnaround.to_result.median) == (50.5, 40, 61)
    assert turnaround.to_result.percentile_90.value == pytest.approx(90.1)
    assert astuple(turnaround.to_delivery.median) == (1006, 1002, 1010)
    assert turnaround.to_delivery.percentile_90.high is None


def test_findings_are_counted_among_answered_studies(ledger):
    for label, count in {"none": 50, "glioma": 20, "meningioma": 10}.items():
        ledger.add(count, label=label)
    ledger.add(20, outcome="refused")
    report = ledger.report()
    assert report.findings.by_label == {"glioma": 20, "meningioma": 10, "pituitary": 0, "tumour": 0}
    assert astuple(report.findings.marked_share) == exact_interval(30, 80)
    assert astuple(report.scanners[0].refused_share) == exact_interval(20, 100)


def test_field_accuracy_and_concordance_each_keep_to_their_own_truth(ledger):
    ledger.add(36, read="none", sex="F", age_years=39)
    ledger.add(4, read="glioma", sex="F", age_years=39)
    ledger.add(15, label="glioma", diagnosis="glioma", scanner=NEW, sex="M", age_years=40)
    ledger.add(5, diagnosis="glioma", scanner=NEW, confirmed="glioma", imported=True)
    ledger.add(20, diagnosis="stroke", sequences=("t1c", "flair"))
    ledger.add(12, diagnosis="glioma", source="extracted")
    ledger.add(10, outcome="refused", diagnosis="glioma")
    ledger.add(25, manual=True, read="glioma", diagnosis="glioma")
    report = ledger.report()
    field, (stated, extracted) = report.field_accuracy, report.concordance.values()
    assert field.overall.cases_read == 40
    assert field.by["age"]["18 to 39"].error.value == pytest.approx(4 / 40)
    assert field.by["scanner"][NEW].error is None
    assert astuple(stated.overall.agreement) == exact_interval(35, 40)
    assert astuple(stated.overall.sensitivity) == exact_interval(15, 20)
    assert astuple(stated.by["scanner"][NEW].agreement) == exact_interval(15, 20)
    assert stated.by["sequence"]["flair + t1c"].cases == 20
    assert (stated.refused, extracted.overall.cases, extracted.overall.agreement.value) == (
        10,
        12,
        0,
    )
    assert report.patterns["confirmed reports"].groups_tested == 0
    apart = report.uploads_apart
    assert (
        apart.field_accuracy.overall.error.value,
        apart.concordance["stated"].overall.cases,
    ) == (1, 25)


def test_the_audit_of_a_period_leaves_other_periods_out(ledger):
    ledger.add(20, read="glioma")
    ledger.add(20, at=MARCH + DAY, read="none")
    assert ledger.report("2026-03-02").field_accuracy.overall.error.value == 0
    whole = ledger.report().field_accuracy.overall.error
    assert whole == Field.of(ledger.database).overall().error
    assert whole.value == 0.5


def test_more_studies_of_the_same_patients_do_not_narrow_the_intervals(ledger):
    for day, studies in enumerate([1, 4]):
        ledger.at = MARCH + day * DAY
        for patient, truth in enumerate(["none"] * 40 + ["glioma"] * 10):
            ledger.add(studies, read=truth, diagnosis=truth, patient=f"{day}-{patient}")
    agreement = ledger.report("2026-03-02").concordance["stated"].overall.agreement
    np.testing.assert_allclose(astuple(agreement), exact_interval(40, 50).expected, atol=0.01)
    one, four = (
        ledger.report(day, day).field_accuracy.overall for day in ("2026-03-01", "2026-03-02")
    )
    assert (one.cases_read, four.cases_read) == (50, 200)
    np.testing.assert_allclose(astuple(four.error), astuple(one.error), atol=0.01)
    jeffreys = stats.beta.ppf([0.025, 0.975], 10.5, 40.5)
    np.testing.assert_allclose(astuple(four.error)[1:], jeffreys, atol=0.02)


def test_patterns_count_cases_and_name_the_scanner(ledger):
    both = {"sequences": ("t1c", "flair")}
    ledger.add(58, diagnosis="none", **both)
    ledger.add(2, diagnosis="glioma", confirmed="glioma", **both)
    ledger.add(20, diagnosis="none", scanner=NEW, **both)
    ledger.add(20, diagnosis="glioma", confirmed="glioma", scanner=NEW, **both)
    patterns = ledger.report().patterns
    chance = stats.fisher_exact([[20, 20], [2, 58]], alternative="greater").pvalue
    for what in ("confirmed reports", "disagreements with stated diagnoses"):
        (found,) = patterns[what].found
        assert (found.value, found.rest) == (NEW, 2 / 60)
        assert astuple(found.rate) == exact_interval(20, 40)
        assert found.q == pytest.approx(chance * patterns[what].groups_tested)


def test_a_period_of_uploads_alone_reports_on_them(ledger):
    ledger.add(20, manual=True, read="none")
    ledger.add(20, manual=True, read="none", sequences=("flair",))
    report = ledger.report()
    assert (report.population, report.studies.received) == ("manual uploads", 0)
    assert report.field_accuracy.by["sequence"]["flair"].cases_read == 20
    assert [each.measure for each in report.drift.shifts] == ["sequence"]


def test_a_new_model_and_the_way_back_are_dated(site):
    gate, tumour = site.pipeline.gate.card, site.pipeline.tumour.card
    ledger = Ledger(site.database, gate.weights_sha256)
    for day, model in enumerate([tumour.short_name, "tumour 12345678", tumour.short_name]):
        ledger.model = model
        ledger.add(2, at=MARCH + day * DAY)
        ledger.model = gate.short_name
        ledger.add(outcome="refused")
    assert [(each.at, each.words) for each in ledger.report("2026-03-02").changes] == [
        (MARCH + DAY, f"The model tumour 12345678 took over from {tumour.short_name}."),
        (MARCH + 2 * DAY, f"The model {tumour.short_name} took over from tumour 12345678."),
    ]
    first_day = ledger.report(None, "2026-03-01")
    assert first_day.changes == []
    assert [each.weights_sha256 for each in first_day.models] == [
        card.weights_sha256 for card in (gate, tumour)
    ]


def test_the_mode_is_that_of_the_period_and_no_address_is_given(ledger):
    ledger.add(1)
    Policies(ledger.database).change(OPERATOR, send_to="dicom://ARCHIVE@pacs.example:104")
    with ledger.database.writing() as session:
        session.exec(update(SettingChange).values(at=datetime(2026, 3, 10, 12, tzinfo=UTC)))
        session.exec(update(Event).values(subject="The log's words play no part."))
    days = ("2026-03-09", "2026-03-10", "2026-03-11")
    modes = [ledger.report(day, day).mode.in_period for day in days]
    assert modes == ["silent", "partly sending", "sending"]
    report = ledger.report()
    assert [each.words for each in report.changes] == ["The site began to send results."]
    assert (report.mode.now, "pacs.example" in json.dumps(report.as_json())) == ("sending", False)
