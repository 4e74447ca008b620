from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from candidscan.review.governance.figures.drift import MEASURES, Against, find_drift
from tests.drift_trials import START, alarms, stream
from tests.governed import MARCH, NEW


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


def test_the_chance_is_fishers_with_both_corrections():
    def studies(*scanners):
        blank = dict.fromkeys(MEASURES) | {"received_at": START, "scanner": np.repeat(*scanners)}
        return pd.DataFrame(blank)

    drift = find_drift(studies(["A", "B"], [2, 13]), studies(["A", "B"], [35, 5]))
    one_tail = stats.fisher_exact([[35, 5], [2, 13]], alternative="greater").pvalue
    (shift,) = drift.shifts
    assert drift.tests == 1
    assert shift.q == pytest.approx(one_tail * 2 * 2)  # two tails, and two values
    assert (shift.value, shift.rose, shift.share_before) == ("B", True, None)


@pytest.mark.parametrize("options", [{}, {"days": 30, "by_day": True}])
def test_unchanged_streams_rarely_raise_an_alarm(options):
    assert alarms(40, 600, **options) <= 1


@pytest.mark.parametrize("days", [8, 30])
def test_a_new_scanner_shows_among_days_that_differ(days):
    assert alarms(8, 250, days=days, by_day=True, later={"scanner": {"D": 1.0}}) == 8


def test_a_tiny_change_in_very_many_studies_is_no_drift():
    later = {"sex": {"female": 0.53, "male": 0.47}}
    studies = stream(np.random.default_rng(0), 60_000, later=later)
    table = pd.crosstab(studies.index < 30_000, studies.sex)
    assert stats.chi2_contingency(table).pvalue < 1e-9
    assert find_drift(studies, studies[:0]).found is False
