"""Means with 95% intervals that resample patients, since one patient's slices fail together."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

RESAMPLES = 4000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def patient_mean(values: pd.Series, patients: pd.Series) -> Estimate:
    """The mean over cases, with a percentile bootstrap over patients."""
    groups = values.astype(float).groupby(patients.to_numpy())
    sums, counts = groups.sum().to_numpy(), groups.count().to_numpy()
    mean = float(sums.sum() / counts.sum())
    if mean in (0, 1):
        return Estimate(mean, *unanimous_interval(mean, len(sums)))
    interval = stats.bootstrap(
        (sums, counts), _ratio, paired=True, n_resamples=RESAMPLES, method="percentile", rng=0
    ).confidence_interval
    return Estimate(mean, float(interval.low), float(interval.high))


def unanimous_interval(share: float, patients: int) -> tuple[float, float]:
    """Resampling identical outcomes gives no width; Clopper-Pearson over patients does."""
    interval = stats.binomtest(int(share) * patients, patients).proportion_ci()
    return float(interval.low), float(interval.high)


def _ratio(sums: NDArray[np.float64], counts: NDArray[np.int64], axis: int) -> NDArray[np.float64]:
    return np.asarray(sums.sum(axis=axis) / counts.sum(axis=axis))
