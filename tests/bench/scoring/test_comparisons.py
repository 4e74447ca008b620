"""The paired tests, against SciPy's and against DeLong's formula."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import candidscan
from candidscan.bench.scoring.evaluation_report.contents import summarize_models
from candidscan.bench.scoring.paired_tests import sign_flip_test

ILL = np.arange(150) % 3 > 0


def compared(truth, *models, **options):
    scored = candidscan.compare(truth, *models, **options)
    return scored.comparisons.set_index(["metric", "model", "other"])


def test_every_pair_gets_mcnemars_exact_test_and_all_tests_are_one_family():
    rng = np.random.default_rng(0)
    right = {
        name: rng.random(150) < share for name, share in zip("abc", (0.95, 0.87, 0.6), strict=True)
    }
    tests = compared(ILL * 1, *((each == ILL) * 1 for each in right.values()), names=list(right))
    for first, second in ("ab", "ac", "bc"):
        for metric, among in (("accuracy", True), ("sensitivity", ILL), ("specificity", ~ILL)):
            discordant = (right[first] != right[second]) & among
            expected = stats.binomtest(int(right[first][discordant].sum()), int(discordant.sum()))
            assert tests.p[metric, first, second] == pytest.approx(expected.pvalue, rel=1e-5)
    falling = np.sort(tests.p)[::-1]
    by_hand = np.minimum.accumulate(falling * len(falling) / np.arange(len(falling), 0, -1))
    assert np.sort(tests.q)[::-1] == pytest.approx(by_hand, rel=1e-4)


def test_the_exact_test_is_that_of_all_permutations():
    gaps = np.array([3, -1, 2, 2, 0, 1, -2, 5, 1, 1.0])
    expected = stats.permutation_test([gaps], np.sum, permutation_type="samples")
    assert sign_flip_test(gaps) == pytest.approx(expected.pvalue)


def test_four_patients_prove_no_difference_however_many_slices_they_have():
    truth, worse = np.repeat(ILL[:30], 5) * 1, np.repeat(ILL[:30] ^ (np.arange(30) < 4), 5) * 1
    tests = compared(truth, truth, worse, patients=np.arange(150) // 5)
    assert tests.p["accuracy"].item() == 2 / 2**4
    assert tests.p.min() >= 2 / 2**4


def test_the_test_of_two_areas_is_delongs():
    rng = np.random.default_rng(1)
    scores = [special.expit(gain * (ILL - 0.5) + rng.normal(size=150)) for gain in (1.8, 1.1)]
    wins = [each[ILL][:, None] > each[~ILL] for each in scores]
    gaps = wins[0] * 1.0 - wins[1]
    variance = sum(stats.sem(gaps.mean(axis=axis)) ** 2 for axis in (0, 1))
    test = compared(ILL * 1, *scores).loc["finding_auc"].iloc[0]
    assert test.difference == pytest.approx(gaps.mean())
    assert stats.t.isf(test.p / 2, 149) == pytest.approx(gaps.mean() / variance**0.5, rel=0.07)


def test_the_test_of_two_means_is_the_paired_t_test():
    rng = np.random.default_rng(0)
    dice = rng.beta(5, 2, (2, 25)) - [[0], [0.1]]
    cases = pd.DataFrame({"patient_id": range(25), "true_px": 1, "group_dataset": "one"})
    models = {name: cases.assign(dice=each) for name, each in zip("ab", dice, strict=True)}
    p = summarize_models(models).metrics["dice"].comparison.p
    assert stats.t.isf(p / 2, 24) == pytest.approx(stats.ttest_rel(*dice).statistic, rel=0.07)
