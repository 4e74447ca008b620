import numpy as np
import pytest
from scipy import stats

from candidscan.review.field_accuracy.estimate import SHAPE, Outcome, estimate


def estimate_from(counts, **options):
    """Each study is of another patient."""
    cells = np.repeat(np.arange(counts.size), counts.ravel().astype(int))
    return estimate(cells, np.arange(len(cells)), **options)


def test_with_one_stratum_the_interval_is_jeffreys():
    counts = np.zeros(SHAPE)
    counts[0, 0] = [90, 10, 0, 0, 900]
    error = estimate_from(counts, draws=100_000).error
    assert error.value == pytest.approx(0.1)
    assert (error.low, error.high) == pytest.approx(
        stats.beta.interval(0.95, 10.5, 90.5), abs=0.002
    )


@pytest.mark.parametrize(("marked", "share"), [(1, "sensitivity"), (0, "specificity")])
def test_reads_without_an_error_leave_doubt_though_the_other_answer_was_never_given(marked, share):
    counts = np.zeros(SHAPE)
    counts[0, marked, Outcome.RIGHT] = 32
    found = getattr(estimate_from(counts, draws=100_000), share)
    assert (found.value, found.high) == (1, 1)
    assert found.low == pytest.approx(stats.beta.ppf(0.025, 32.5, 0.5), abs=0.002)


def test_a_small_sites_sensitivity_covers_a_true_one_near_the_top():
    rng, covered = np.random.default_rng(0), 0
    for missed in rng.binomial(32, 0.04, 200):
        counts = np.zeros(SHAPE)
        counts[0, 0, Outcome.WRONG_FINDING], counts[0, 1, Outcome.RIGHT] = missed, 32 - missed
        found = estimate_from(counts, draws=1000).sensitivity
        covered += found.low <= 0.96 <= found.high
    assert covered >= 0.93 * 200


def test_each_stratum_is_weighted_by_its_size():
    counts = np.zeros(SHAPE)
    counts[0] = [[45, 5, 0, 0, 450], [32, 4, 4, 0, 360]]
    counts[1] = [[0, 60, 0, 0, 0], [10, 20, 10, 0, 0]]
    found = estimate_from(counts)
    missed, false, mistyped, right_marks, cleared = 50 + 60, 40 + 20, 40 + 10, 320 + 10, 450
    assert found.error.value == pytest.approx((missed + false + mistyped) / 1000)
    assert found.sensitivity.value == pytest.approx((right_marks + mistyped) / 490)
    assert found.specificity.value == pytest.approx(cleared / (cleared + false))
    assert found.prevalence.value == pytest.approx(0.49)


def test_undecided_reports_may_be_all_right_or_all_wrong():
    counts = np.zeros(SHAPE)
    counts[0, 0, Outcome.RIGHT], counts[1, 0, Outcome.UNSETTLED] = 8000, 2000
    error = estimate_from(counts).error
    assert (error.low, error.high) == pytest.approx((0, 0.21), abs=0.005)


@pytest.mark.parametrize("noticed", [(0, 0), (0.3, 0.3), (0.9, 0.02), (0.02, 0.9)])
def test_intervals_cover_the_truth_whichever_errors_get_reported(noticed):
    rng, covered = np.random.default_rng(0), np.zeros(4)
    marked = np.arange(600) < 450
    wrong = rng.random(600) < np.where(marked, 0.08, 0.3)
    truth = [wrong.mean(), marked[marked != wrong].mean(), 1 - marked[marked == wrong].mean()]
    truth.append((marked != wrong).mean())
    for _ in range(200):
        reported = rng.random(600) < np.where(wrong, np.take(noticed, marked), 0.02)
        outcome = np.where(reported | (rng.random(600) < 1 / 3), wrong, Outcome.UNREAD)
        np.add.at(counts := np.zeros(SHAPE), (reported * 1, marked * 1, outcome), 1)
        shares = vars(estimate_from(counts, draws=1000)).values()
        covered += [s.low <= true <= s.high for s, true in zip(shares, truth, strict=True)]
    assert covered.min() >= 0.92 * 200
