from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats

from candidscan.review.statistics.intervals import interval_of, share_of


@pytest.mark.parametrize("hits", [0, 7, 40])
@pytest.mark.parametrize("studies_each", [1, 5])
def test_copies_of_each_patients_study_leave_the_exact_interval(hits, studies_each):
    outcomes, patients = np.repeat([np.arange(40) < hits, np.arange(40)], studies_each, axis=1)
    exact = stats.binomtest(hits, 40).proportion_ci()
    tolerance = 1e-9 if studies_each == 1 else 0.01
    assert astuple(share_of(outcomes, patients)) == pytest.approx(
        (hits / 40, *exact), abs=tolerance
    )


def test_many_studies_of_nine_patients_are_too_few():
    assert share_of(np.ones(90), np.arange(90) % 9) is None


def test_intervals_cover_the_truth_where_a_few_patients_have_many_alike_studies():
    rng, covered = np.random.default_rng(0), np.zeros(2)
    patients = np.repeat(np.arange(60), [12] * 10 + [1] * 50)
    for _ in range(150):
        hits = rng.random(len(patients)) < rng.beta(0.2, 0.8, 60)[patients]
        intervals = interval_of(hits, patients), interval_of(hits, np.arange(len(hits)))
        covered += [each.low <= 0.2 <= each.high for each in intervals]
    by_patient, by_study = covered / 150
    assert by_patient >= 0.93
    assert by_study < 0.8
