from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from candidscan.review.statistics.drift import MEASURES, Against, Stream, find_drift, recent_drift
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.policy import Policies
from candidscan.service.storage.tables import now
from tests.drift_trials import ADDED_SCANNER, NEW_SCANNER, START, VARIED, alarms, stream
from tests.governed import MARCH, NEW, OLD


def test_a_change_of_scanner_within_an_hour_is_found_and_dated(ledger):
    apart = timedelta(seconds=12)
    ledger.add(130, apart=apart)
    ledger.add(170, apart=apart, scanner=NEW, ood_band="0.6 to 0.7")
    shifts = {each.measure: each for each in ledger.report().drift.shifts}
    assert list(shifts) == ["scanner", "ood_band"]
    scanner = shifts["scanner"]
    assert (scanner.value, scanner.share_before, scanner.share_after) == (NEW, 0, 1)
    assert scanner.at == MARCH + timedelta(minutes=26)


def test_a_change_on_the_periods_first_day_shows_against_the_time_before(ledger):
    ledger.add(30)
    ledger.add(30, at=MARCH + timedelta(days=1), scanner=NEW)
    (shift,) = ledger.report("2026-03-02").drift.shifts
    assert (shift.value, shift.against, shift.rose) == (NEW, Against.BEFORE, True)
    assert ledger.report(None, "2026-03-01").drift.found is False


def test_inside_one_day_the_chance_is_fishers():
    def studies(*scanners):
        blank = dict.fromkeys(MEASURES) | {"received_at": START, "scanner": np.repeat(*scanners)}
        return pd.DataFrame(blank)

    drift = find_drift(Stream(studies(["A", "B"], [2, 13]), studies(["A", "B"], [35, 5])))
    one_tail = stats.fisher_exact([[35, 5], [2, 13]], alternative="greater").pvalue
    (shift,) = drift.shifts
    assert drift.tests == 1
    assert shift.q == pytest.approx(one_tail * 2)  # two values that mirror each other are one test
    assert (shift.value, shift.rose, shift.share_before) == ("B", True, None)


@pytest.mark.parametrize(
    ("runs", "options"),
    [(20, {}), (100, {"days": 8, "daily": VARIED}), (20, {"days": 30, "daily": VARIED})],
)
def test_unchanged_streams_raise_an_alarm_no_more_often_than_promised(runs, options):
    assert alarms(runs, 250, **options) <= 0.01 * runs


@pytest.mark.parametrize(
    ("studies", "days", "later"), [(250, 8, NEW_SCANNER), (1000, 30, ADDED_SCANNER)]
)
def test_a_new_scanner_shows_among_days_that_differ(studies, days, later):
    assert alarms(8, studies, days=days, daily=VARIED, later=later) == 8


def test_the_admins_page_shows_what_the_governance_report_does(ledger):
    apart = timedelta(hours=6)
    ledger.add(60, at=now() - timedelta(days=45), apart=apart)
    ledger.add(60, at=now() - timedelta(days=16), apart=apart, scanner=NEW)
    ledger.store()
    (recent,) = recent_drift(OPERATOR, ledger.database)
    assert [shift.value for shift in recent.drift.shifts] == [NEW]
    assert recent.drift == ledger.report(str(recent.period.first)).drift
    assert recent.stream.weekly_mix("scanner").sum(axis=1).to_dict() == {OLD: 60, NEW: 60}

    Policies(ledger.database).change(OPERATOR, baseline_from=(now() - timedelta(days=20)).date())
    (recent,) = recent_drift(OPERATOR, ledger.database)
    assert (recent.drift.found, len(recent.stream.earlier)) == (False, 0)


def test_an_upload_counts_once_whatever_its_series_and_repeats(clinic):
    assert recent_drift(clinic.admin, clinic.site.database) == []
    for numbers in ((1, 2), (1, 2), (3, 4)):
        clinic.study("none", "none", numbers=numbers)
    (recent,) = recent_drift(clinic.admin, clinic.site.database)
    assert (recent.stream.weekly_mix("finding").sum().sum(), recent.drift.found) == (2, None)


def test_a_new_gates_scores_are_no_drift(ledger):
    ledger.add(30, at=now() - timedelta(days=2), ood_band="0.0 to 0.1")
    ledger.gate = "another"
    ledger.add(30, ood_band="0.9 to 1.0")
    ledger.store()
    (recent,) = recent_drift(OPERATOR, ledger.database)
    assert (recent.drift.found, recent.stream.model_replaced) == (False, True)
    assert recent.stream.weekly_mix("ood_band").sum(axis=1).to_dict() == {"0.9 to 1.0": 30}


def test_a_tiny_change_in_very_many_studies_is_no_drift():
    later = {"sex": {"female": 0.53, "male": 0.47}}
    studies = stream(np.random.default_rng(0), 60_000, later=later)
    table = pd.crosstab(studies.index < 30_000, studies.sex)
    assert stats.chi2_contingency(table).pvalue < 1e-9
    assert find_drift(Stream(studies, studies[:0])).found is False
