"""A figure with its interval, the one kind of chart that shows such figures, and comparing two."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from candidscan.models.card import Metric
from candidscan.models.figures import population_words

FIELD = "field"
NOT_MEASURED, TOO_FEW = "not measured", "too few to tell"


class Interval(NamedTuple):
    """A value and the ends of its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, value: float | None, low: float | None, high: float | None) -> Self | None:
        """Return None for a stored figure that is blank."""
        if value is None or low is None or high is None or math.isnan(value):
            return None
        return cls(value, low, high)

    def minus(self, other: Self) -> "Interval":
        """Return the difference of two independent figures, by Newcombe's square-and-add method."""
        gap = self.value - other.value
        down = math.hypot(self.value - self.low, other.high - other.value)
        up = math.hypot(self.high - self.value, other.value - other.low)
        return Interval(gap, gap - down, gap + up)

    @property
    def may_be_chance(self) -> bool:
        """Whether this difference's interval holds 0."""
        return self.low <= 0 <= self.high


@dataclass(frozen=True)
class Estimate:
    label: str
    tier: str = ""
    interval: Interval | None = None
    patients: int = 0
    """With patients but no interval, they are too few to tell. With none, it was not measured."""
    cases: int = 0
    unit: str = "cases"
    is_share: bool = True
    remark: str = ""

    @classmethod
    def of(cls, metric: Metric) -> Self:
        """Return a card's figure, named after its population."""
        interval = Interval.of(metric.value, metric.low, metric.high)
        sample = (metric.patients, metric.cases, metric.unit)
        plain = cls(population_words(metric), metric.tier, interval, *sample, metric.is_share)
        if metric.median is None:
            return plain
        return replace(plain, remark=f"median {plain.number(metric.median)}")

    @property
    def value_words(self) -> str:
        if self.interval is None:
            return TOO_FEW if self.patients else NOT_MEASURED
        return self.number(self.interval.value)

    @property
    def range_words(self) -> str:
        if self.interval is None:
            return self.value_words
        if self.interval.low == self.interval.high:  # all cases alike, which proves no certainty
            return "no interval"
        _, low, high = self.interval
        if self.is_share and 0.995 <= high < 1:  # rounded outwards
            high = 1
        return f"{self.number(low).rstrip('%')} to {self.number(high)}"

    @property
    def basis_words(self) -> str:
        """The tier, unless that is all the row's name, with the sample and the remark."""
        sample = f"{self.patients:,} patient" + "s" * (self.patients != 1)
        if self.cases > self.patients:
            sample = f"{self.cases:,} {self.unit} of {sample}"
        parts = (self.label and self.tier.capitalize(), self.patients and sample, self.remark)
        return " · ".join(str(part) for part in parts if part)

    def number(self, value: float) -> str:
        """A share is rounded to a whole percent, unless that would make it none or all."""
        if not self.is_share:
            return f"{value:.2f}"
        is_near_an_end = 0 < value <= 0.005 or 0.995 <= value < 1
        return f"{min(max(value, 0.001), 0.999):.1%}" if is_near_an_end else f"{value:.0%}"


@dataclass(frozen=True)
class Chart:
    """A dot and its interval for each row, on one axis."""

    title: str
    rows: list[Estimate]
    note: str = ""
    leads_with_intervals: bool = False
    """For tiers side by side, where a few patients' value in bold would look the best."""

    @property
    def ends(self) -> tuple[int, int]:
        """The axis runs from 0 to 1, or as far beyond as the intervals do."""
        reached = [0, 1, *(end for row in self.rows for end in row.interval or ())]
        return math.floor(min(reached)), math.ceil(max(reached))

    def place(self, value: float) -> float:
        """Return where a value lies, in percent of the axis."""
        start, stop = self.ends
        return round(100 * (value - start) / (stop - start), 1)


def of_tier(estimates: Iterable[Estimate], tier: str) -> list[Estimate]:
    """Return all of a tier's figures, so that the best does not speak for the others."""
    return [each for each in estimates if each.tier == tier] or [Estimate("", tier)]
