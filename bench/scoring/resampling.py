"""One set of patient resamples for a whole evaluation, so that all its differences are paired."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field
from scipy import stats

from candidscan.bench.scoring.statistics import Flags, FromSums, Statistic, Values
from candidscan.models.card import FEWEST_PATIENTS

RESAMPLES = 1000
# With fewer effective events on either side of a proportion, its percentiles are too close.
FEWEST_EVENTS = 10
# Resamples are weighed in blocks of this many cells, so that memory does not grow with the cases.
BLOCK_CELLS = 2_000_000
# Only to hide how processors differ. A figure is rounded for the reader once, where it is shown.
DECIMALS = 10
# A mean is dominated when it moves by this share without its most extreme case, or 2% of cases.
DOMINATING_SHIFT, EXTREME_SHARE = 0.25, 0.02


class Figure(BaseModel, frozen=True):
    """A value with its 95% interval. With too few patients, only the counts."""

    patients: int
    cases: int
    value: float | None = None
    low: float | None = None
    high: float | None = None
    median: float | None = Field(None, exclude_if=lambda median: median is None)
    """Only beside a mean that an extreme case dominates."""


class Quartiles(BaseModel, frozen=True):
    q1: float
    median: float
    q3: float

    @classmethod
    def of(cls, values: ArrayLike) -> "Quartiles":
        q1, median, q3 = np.percentile(np.asarray(values), (25, 50, 75)).round(DECIMALS)
        return cls(q1=q1, median=median, q3=q3)


@dataclass(frozen=True, eq=False)
class Draws:
    patients: int
    cases: int
    values: Values | None
    """On the cases as they are, then on each resample. None with too few patients."""
    per_case: Values | None = None
    """The counted values, where the statistic is their mean."""
    effective_size: float | None = None
    """Only of a proportion: see `effective_size`."""

    @property
    def is_defined(self) -> bool:
        return self.values is not None and bool(np.isfinite(self.values[0]))

    def minus(self, other: "Draws") -> "Draws":
        """The paired difference; both must come from the same `Resamples`."""
        if self.values is None or other.values is None:
            return Draws(self.patients, self.cases, None)
        return Draws(self.patients, self.cases, self.values - other.values)

    def figure(self, *, is_share: bool = False, is_count: bool = False) -> Figure:
        """Return the value with its 95% interval.

        The interval is the percentiles of the resamples, except where those are too close. A
        proportion with few events on one side gets Korn and Graubard's (1998) interval, which is
        Clopper and Pearson's at the effective sample size. Any other share of 0 or 1, such as an
        AUC, gets Clopper and Pearson's over the patients, and a count of 0 gets Poisson's.
        """
        if self.values is None or not self.is_defined:
            return Figure(patients=self.patients, cases=self.cases)
        value, (low, high) = self.values[0], np.nanpercentile(self.values, (2.5, 97.5))
        if is_share and (size := self.effective_size):
            if low == high or round(size * min(value, 1 - value), 6) < FEWEST_EVENTS:
                low, high = clopper_pearson(value, size)
        elif is_share and low == high and value in (0, 1):
            low, high = clopper_pearson(value, self.patients)
        if is_count and high == 0:  # the exact Poisson limit for no event
            high = stats.gamma.ppf(0.975, 1) / self.patients
        value, low, high = (round(float(each), DECIMALS) for each in (value, low, high))
        median = None if self.per_case is None or is_count else _median_if_dominated(self.per_case)
        return Figure(
            patients=self.patients, cases=self.cases, value=value, low=low, high=high, median=median
        )


def _median_if_dominated(values: Values) -> float | None:
    median, extremes = np.median(values), max(1, int(EXTREME_SHARE * len(values)))
    others = values[np.argsort(np.abs(values - median))][:-extremes]
    if len(others) and abs(others.mean() - values.mean()) > DOMINATING_SHIFT * abs(values.mean()):
        return round(float(median), DECIMALS)
    return None


def effective_size(hits: Values, trials: Values) -> float:
    """Return how many independent trials would give a proportion the variance that it has.

    The arguments hold each patient's totals. The variance is the one that resampling patients
    approaches. The size is at most the number of trials, and equals it with one for each patient.
    Where all trials agree, nothing shows how alike a patient's are, so each patient counts once.
    """
    total = float(trials.sum())
    share = float(hits.sum()) / total
    if share in (0, 1):
        return float(np.count_nonzero(trials))
    variance = float(np.sum((hits - share * trials) ** 2)) / total**2
    return min(share * (1 - share) / variance, total) if variance else total


def clopper_pearson(share: float, size: float) -> tuple[float, float]:
    """Return the exact 95% interval of a proportion. The size need not be a whole number."""
    hits, misses = share * size, (1 - share) * size
    low = stats.beta.ppf(0.025, hits, misses + 1) if hits else 0
    high = stats.beta.ppf(0.975, hits + 1, misses) if misses else 1
    return float(low), float(high)


class Resamples:
    """Seeded draws of the patients, given one for each case. A blank one is never drawn."""

    def __init__(self, patients: pd.Series) -> None:
        self._patient, names = pd.factorize(patients, sort=True)
        rng, count = np.random.default_rng(0), len(names)
        self._times_drawn = np.ones((1 + RESAMPLES, count), np.uint8)
        for row in self._times_drawn[1:]:
            row[:] = np.bincount(rng.integers(count, size=count), minlength=count)

    def draw(
        self, statistic: Statistic, among: Flags | bool = True, fewest: int = FEWEST_PATIENTS
    ) -> Draws:
        """The statistic of the cases in `among`, as they are and on every resample."""
        rows = np.flatnonzero(statistic.counted & among)
        owners = self._patient[rows]
        patients = len(np.unique(owners))
        if patients < fewest:
            return Draws(patients, len(rows), None)
        blocks = np.array_split(self._times_drawn, 1 + len(rows) * RESAMPLES // BLOCK_CELLS)
        values = [statistic(rows, block[:, owners].astype(float)) for block in blocks]
        per_case = size = None
        if isinstance(statistic, FromSums) and statistic.per_case is not None:
            per_case = statistic.per_case[rows]
        if isinstance(statistic, FromSums) and statistic.is_proportion:
            hits, trials = (np.bincount(owners, each) for each in statistic.columns[rows].T)
            size = effective_size(hits.astype(float), trials.astype(float))
        return Draws(patients, len(rows), np.concatenate(values), per_case, size)

    def totals_by_patient(self, columns: Values) -> Values:
        """Add up the rows, one for each case, of each patient."""
        return np.asarray(pd.DataFrame(columns).groupby(self._patient).sum())

    def draw_pair(self, first: Statistic, second: Statistic) -> tuple[Draws, Draws]:
        """Two models' statistics on the cases that count for both."""
        shared = first.counted & second.counted
        return self.draw(first, shared), self.draw(second, shared)
