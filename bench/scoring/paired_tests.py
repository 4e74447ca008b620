"""The two-sided p value of a difference between two models, with the patient as the unit."""

from collections import Counter
from enum import StrEnum

import numpy as np
from scipy import stats

from candidscan.bench.scoring.resampling import Draws, Resamples
from candidscan.bench.scoring.statistics import FromSums, Statistic, Values

NO_DIFFERENCE = 1e-9


class PairedTest(StrEnum):
    EXACT = "exact"
    T = "t"


def paired_test(
    first: Statistic, second: Statistic, difference: Draws, resamples: Resamples, *, paired: bool
) -> tuple[PairedTest, float]:
    """Return the test that suits the statistic, and its p value.

    `paired` says that only the cases which count for both models were drawn. Neither test reads p
    off the resamples' tails, where it could not fall below 0.002: with many tests, no lone
    difference would then stand.
    """
    p = t_test(difference)
    if not (isinstance(first, FromSums) and isinstance(second, FromSums)):
        return PairedTest.T, p
    if first.columns.shape != second.columns.shape:  # the references differ in their classes
        return PairedTest.T, p
    own, other = (
        np.where((x.counted & (y.counted | (not paired)))[:, None], x.columns, 0)
        for x, y in ((first, second), (second, first))
    )
    gaps = resamples.totals_by_patient(own - other)
    has_same_totals = gaps.shape[1] == 2 and not gaps[:, 1].any()
    if paired and has_same_totals and first.per_case is None and not (gaps % 1).any():
        return PairedTest.EXACT, sign_flip_test(gaps[:, 0])
    # However large the gaps of k patients are, they all favour one model in 2 of 2^k tries.
    differing = np.count_nonzero((np.abs(gaps) > NO_DIFFERENCE).any(axis=1))
    return PairedTest.T, min(max(p, 2.0 ** (1 - int(differing))), 1)


def sign_flip_test(gaps: Values) -> float:
    """The exact permutation test of whole-numbered gaps, one for each patient.

    With one case for each patient, it is McNemar's exact test.
    """
    chances = np.ones(1)
    for size, count in Counter(np.abs(gaps[gaps != 0]).astype(int).tolist()).items():
        of_this_size = np.zeros(size * count + 1)
        of_this_size[::size] = stats.binom.pmf(np.arange(count + 1), count, 0.5)
        chances = np.convolve(chances, of_this_size)
    lesser_side = int(min(gaps[gaps > 0].sum(), -gaps[gaps < 0].sum()))
    return min(2 * float(chances[: lesser_side + 1].sum()), 1)


def t_test(difference: Draws) -> float:
    """Student's test on the bootstrap's standard error.

    Up to the noise of resampling, it is the paired t test for a mean, and DeLong's test for an AUC.
    """
    values, patients = difference.values, difference.patients
    if values is None or abs(values[0]) < NO_DIFFERENCE:
        return 1
    error = max(np.nanstd(values[1:]) * np.sqrt(patients / (patients - 1)), NO_DIFFERENCE)
    return float(2 * stats.t.sf(abs(values[0]) / error, patients - 1))
