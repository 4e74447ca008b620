import numpy as np
import pandas as pd
import pytest
from scipy import stats

from candidscan.bench.cards.evidence import recompute
from candidscan.bench.scoring.metrics import BY_KEY
from candidscan.bench.scoring.resampling import Resamples
from candidscan.bench.scoring.statistics import mean


def interval(hits, patients):
    figure = Resamples(pd.Series(patients)).draw(mean(hits)).figure(is_share=True)
    return figure.low, figure.high


@pytest.mark.parametrize(("hits", "count"), [(48, 49), (2, 13), (0, 20), (20, 20), (9, 300)])
@pytest.mark.parametrize("copies", [1, 7])
def test_few_events_get_the_exact_interval_however_often_a_patient_is_repeated(hits, count, copies):
    patients = np.arange(count).repeat(copies)
    exact = stats.binomtest(hits, count).proportion_ci()
    assert interval(patients < hits, patients) == pytest.approx(exact)


def test_patients_who_all_have_the_same_share_leave_it_uncertain():
    cases = np.arange(60)
    exact = stats.binomtest(30, 60).proportion_ci()
    assert interval(cases % 2 == 0, cases // 2) == pytest.approx(exact)


@pytest.mark.parametrize(("slices", "share"), [(1, 0.09), (8, 0.05)])
def test_the_interval_of_a_rare_event_covers_the_truth(slices, share):
    rng, covered = np.random.default_rng(0), []
    patients = np.arange(40).repeat(slices)
    resamples = Resamples(pd.Series(patients))
    for _ in range(300):
        own = rng.beta(2 * share, 2 * (1 - share), 40)[patients]
        figure = resamples.draw(mean(rng.random(len(own)) < own)).figure(is_share=True)
        covered.append(figure.low <= share <= figure.high)
    assert np.mean(covered) >= 0.92


@pytest.mark.parametrize("share", [0, 0.03, 0.5, 0.97])
def test_the_downloads_script_follows_the_same_rule(share):
    rng = np.random.default_rng(0)
    patients, hits = rng.integers(30, size=100), rng.random(100) < share
    _, *again = recompute.figure(list(zip(map(str, patients), hits, strict=True)))
    assert again == pytest.approx(interval(hits, patients))


def test_only_counts_of_hits_among_trials_are_proportions():
    cases = pd.DataFrame({"dice": [0.2, 1], "true_px": 1, "true_lesions": 3})
    cases = cases.assign(found_lesions=[1, 2], false_lesions=1)
    keys = ("dice", "lesion_f1", "lesion_recall", "lesion_precision")
    assert [key for key in keys if BY_KEY[key].prepare(cases).is_proportion] == list(keys[2:])
