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

        Shares of 0 or 1, and a count of 0, get an exact interval in place of an empty one.
        """
        if self.values is None or not self.is_defined:
            return Figure(patients=self.patients, cases=self.cases)
        value, (low, high) = self.values[0], np.nanpercentile(self.values, (2.5, 97.5))
        if is_share and low == high and value in (0, 1):
            low, high = unanimous_interval(value, self.patients)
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


def unanimous_interval(share: float, patients: int) -> tuple[float, float]:
    """Return the Clopper-Pearson interval over patients, for outcomes that are all the same.

    Resampling those would give no width.
    """
    interval = stats.binomtest(int(share) * patients, patients).proportion_ci()
    return float(interval.low), float(interval.high)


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
        own = statistic.per_case if isinstance(statistic, FromSums) else None
        return Draws(
            patients, len(rows), np.concatenate(values), None if own is None else own[rows]
        )

    def totals_by_patient(self, columns: Values) -> Values:
        """Add up the rows, one for each case, of each patient."""
        return np.asarray(pd.DataFrame(columns).groupby(self._patient).sum())

    def draw_pair(self, first: Statistic, second: Statistic) -> tuple[Draws, Draws]:
        """Two models' statistics on the cases that count for both."""
        shared = first.counted & second.counted
        return self.draw(first, shared), self.draw(second, shared)
