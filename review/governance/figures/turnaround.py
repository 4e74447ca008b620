"""How long studies waited, from their last image on."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from candidscan.review.statistics.arrivals import ANALYSED
from candidscan.review.statistics.small_groups import may_show


@dataclass(frozen=True)
class Seconds:
    """With its 95% interval. An end is None where too few studies lie beyond it."""

    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Waits:
    studies: int
    median: Seconds
    percentile_90: Seconds


@dataclass(frozen=True)
class Turnaround:
    """Of the analysed studies. Each is None with too few."""

    to_result: Waits | None
    to_delivery: Waits | None


def measure_turnaround(studies: pd.DataFrame) -> Turnaround:
    """Measure it for rows of `read_received`."""
    analysed = studies[studies.outcome.isin(ANALYSED)]
    return Turnaround(*(waits(analysed, end) for end in ("finished_at", "delivered_at")))


def waits(studies: pd.DataFrame, end: str) -> Waits | None:
    """Measure the waits until the time in the column `end`, for the studies that have one."""
    seconds = (studies[end] - studies.last_image_at).dt.total_seconds().dropna().to_numpy()
    seconds = seconds.clip(0)  # the clocks of two machines may differ
    if not may_show(len(seconds)):
        return None
    return Waits(len(seconds), _quantile(seconds, 0.5), _quantile(seconds, 0.9))


def _quantile(seconds: np.ndarray, share: float) -> Seconds:
    """Return a quantile. Its interval is between two order statistics."""
    ends = stats.quantile_test(seconds, p=share).confidence_interval()
    low, high = (None if math.isnan(end) else float(end) for end in ends)
    return Seconds(float(np.quantile(seconds, share)), low, high)
