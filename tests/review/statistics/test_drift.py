from datetime import timedelta

import numpy as np
import pandas as pd

from candidscan.review.statistics import drift
from candidscan.review.statistics.drift import (
    FALSE_ALARMS_A_WEEK,
    MEASURES,
    OTHER_GATE,
    drift_of,
    measure_drift,
)
from candidscan.service.intake.sorting import Intake
from candidscan.service.storage.tables import now


def weeks_of(rng, weeks, cases=60):
    mixes = {name: rng.choice(list("abc"), weeks * cases, p=[0.7, 0.25, 0.05]) for name in MEASURES}
    return pd.DataFrame(mixes).assign(week=np.repeat(range(weeks), cases), cases=1)


def test_unchanged_weeks_raise_alerts_no_more_often_than_stated():
    runs = [
        drift_of(weeks_of(np.random.default_rng(s), 52), first_week=0, this_week=52)
        for s in range(20)
    ]
    assert sum(run.alerts.week.nunique() for run in runs) <= FALSE_ALARMS_A_WEEK * 20 * 50


def test_a_new_scanner_is_named_once_its_week_is_over():
    cells = weeks_of(np.random.default_rng(0), 6)
    cells.loc[cells.index[-15:], "vendor"] = "new"
    assert drift_of(cells, first_week=0, this_week=5).alerts.empty
    found = drift_of(cells, first_week=0, this_week=6)
    assert found.baseline == [0, 1]
    assert ["vendor", "new", 5, 0.25, 0] in found.alerts.to_numpy().tolist()
    assert drift_of(cells, first_week=5, this_week=6).cases_missing == 40


def test_a_study_counts_as_one_case(clinic, monkeypatch):
    monkeypatch.setattr(drift, "BASELINE_CASES", 10)
    assert measure_drift(clinic.admin, clinic.site.database, clinic.model.cards).mix.empty
    for weeks_ago, vendor in ((3, "GE"), (1, "Philips")):
        for _ in range(10):
            intake = Intake(
                clinic.site.analyses, clinic.clinician, at=now() - timedelta(weeks=weeks_ago)
            )
            for _ in range(2):
                intake.add(clinic.scan(vendor=vendor))
    found = measure_drift(clinic.admin, clinic.site.database, clinic.model.cards)
    assert found.mix.loc["vendor"].to_numpy().tolist() == [[10, 0], [0, 10]]
    assert list(found.recent(now().date()).value) == ["Philips"]


def test_a_new_gate_raises_no_alert_and_gets_a_baseline_of_its_own(clinic, monkeypatch):
    monkeypatch.setattr(drift, "BASELINE_CASES", 10)
    for weeks_ago, ood_score in ((3, 0.05), (2, 0.95), (1, 0.95)):
        if weeks_ago == 2:
            clinic.model.replace_models("aa")
        clinic.model.answer["ood_score"] = ood_score
        for _ in range(10):
            clinic.upload(at=now() - timedelta(weeks=weeks_ago))
    found = measure_drift(clinic.admin, clinic.site.database, clinic.model.cards)
    assert (found.alerts.empty, found.restarted) == (True, True)
    assert found.baseline == [found.mix.columns[1]]
    assert found.mix.loc["ood_band"].sum(axis=1).to_dict() == {"0.9 to 1.0": 20, OTHER_GATE: 10}
