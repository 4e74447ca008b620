"""Drift inside a period of any length, and against the studies that came before it.

Studies are taken in the order of arrival. At each of up to 19 cuts, every value's share before the
cut is set against its share after it, by Fisher's exact test. A measure's p-value is its smallest,
with Bonferroni's correction, and Benjamini and Yekutieli's rule holds the false discovery rate
over the measures, which depend on each other.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

import numpy as np
import pandas as pd
from scipy import special, stats

from candidscan.models.card import FEWEST_PATIENTS
from candidscan.review.governance.small_groups import may_show

FALSE_DISCOVERY_RATE = 0.01
PARTS = 20
SMALLEST_CHANGE = 0.05
"""Of a share. With very many studies, less would be certain and of no interest."""
FEWEST_DAYS = 7
MEASURES = {
    "scanner": "Scanner",
    "sequence": "Sequence",
    "plane": "Plane",
    "ood_band": "Gate score",
    "verdict": "Verdict",
    "finding": "Finding",
    "age": "Age",
    "sex": "Sex",
}
FINDINGS = {True: "marked", False: "not marked"}


class Against(StrEnum):
    INSIDE = "earlier in the period"
    BEFORE = "before the period"


@dataclass(frozen=True)
class Shift:
    """The value of a measure whose share changed most surely."""

    measure: str
    value: str
    against: Against
    at: datetime
    """The first study after the likeliest point of change, to the minute."""
    rose: bool
    share_before: float | None
    share_after: float | None
    """None, like the one before, where it would give a small group away."""
    q: float


@dataclass(frozen=True)
class PeriodDrift:
    found: bool | None
    """None with too few studies for any test."""
    tests: int
    false_discovery_rate: float
    shifts: list[Shift]


def find_drift(studies: pd.DataFrame, earlier: pd.DataFrame) -> PeriodDrift:
    """Both hold analysed studies in the order of arrival, with `received_at` and `MEASURES`."""
    candidates = list(_candidates(studies, earlier))
    rates = stats.false_discovery_control([each.q for each in candidates], method="by")
    shifts = [
        replace(shift, q=float(q))
        for shift, q in zip(candidates, rates, strict=True)
        if q <= FALSE_DISCOVERY_RATE
    ]
    found = bool(shifts) if candidates else None
    return PeriodDrift(found, len(candidates), FALSE_DISCOVERY_RATE, shifts)


def _candidates(studies: pd.DataFrame, earlier: pd.DataFrame) -> Iterator[Shift]:
    """One for each test, with its p-value still in the place of `q`."""
    for measure in MEASURES:
        inside, before = (each[["received_at", measure]].dropna() for each in (studies, earlier))
        if len(inside) >= 2 * FEWEST_PATIENTS:
            even = np.arange(1, PARTS) * len(inside) // PARTS
            cuts = np.unique(even.clip(FEWEST_PATIENTS, len(inside) - FEWEST_PATIENTS))
            yield _surest_shift(inside, measure, cuts, Against.INSIDE)
        if min(len(before), len(inside)) >= FEWEST_PATIENTS:
            both = pd.concat([before, inside])
            yield _surest_shift(both, measure, np.array([len(before)]), Against.BEFORE)


def _surest_shift(studies: pd.DataFrame, measure: str, cuts: np.ndarray, against: Against) -> Shift:
    codes, values = pd.factorize(studies[measure])
    count, totals = len(codes), np.bincount(codes)
    before = np.array([np.bincount(codes[:cut], minlength=len(values)) for cut in cuts])
    sizes = cuts[:, None]
    change = (totals - before) / (count - sizes) - before / sizes
    cells = np.array([before, sizes - before, totals - before, count - sizes - totals + before])
    chance = _fisher(np.rint(cells / _clumping(studies.received_at, codes)).astype(int))
    chance[(np.abs(change) < SMALLEST_CHANGE) | (totals < FEWEST_PATIENTS)] = 1
    # Of two values that trade places, the one that came is named.
    order = np.lexsort((-change.ravel(), np.log(chance.ravel() + np.finfo(float).tiny).round(6)))
    row, column = np.unravel_index(order[0], chance.shape)
    has = codes == column
    cut = _likeliest_cut(has) if against is Against.INSIDE else int(cuts[row])
    sides = has[:cut], has[cut:]
    parts = [int(part.sum()) for side in sides for part in (side, ~side)]
    is_shown = may_show(*parts) and (measure != "finding" or all(parts))
    first, second = (float(side.mean()) for side in sides)
    return Shift(
        measure,
        FINDINGS[bool(values[column])] if measure == "finding" else str(values[column]),
        against,
        at=studies.received_at.iloc[cut].floor("min").to_pydatetime(),
        rose=second > first,
        share_before=first if is_shown else None,
        share_after=second if is_shown else None,
        q=min(float(chance.min()) * len(cuts) * len(values), 1.0),
    )


def _fisher(cells: np.ndarray) -> np.ndarray:
    """Twice the smaller tail, for tables whose four cells lie along the first axis."""
    hits, misses, later_hits, _ = cells
    total, marked, drawn = cells.sum(axis=0), hits + later_hits, hits + misses
    above = stats.hypergeom.sf(hits - 1, total, marked, drawn)
    below = stats.hypergeom.sf(misses - 1, total, total - marked, drawn)
    return np.asarray(np.nan_to_num(2 * np.minimum(above, below), nan=1).clip(0, 1))


def _clumping(times: pd.Series, codes: np.ndarray) -> np.ndarray:
    """For each value, how many studies are worth one independent study; at least 1.

    A day's studies resemble each other, as when a clinic is held on Tuesdays. This is judged by the
    differences between neighbouring days, to which a lasting change adds only one.
    """
    days, values = pd.factorize(times.to_numpy("datetime64[D]"))[0], codes.max() + 1
    if days.max() + 1 < FEWEST_DAYS:
        return np.ones(values)
    counts = np.bincount(days * values + codes, minlength=(days.max() + 1) * values)
    counts = counts.reshape(-1, values)
    sizes, overall = counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / len(codes)
    expected = overall * (1 - overall) * (1 / sizes[1:] + 1 / sizes[:-1])
    seen = np.diff(counts / sizes, axis=0) ** 2
    return np.asarray((seen / np.maximum(expected, np.finfo(float).tiny)).mean(axis=0).clip(1))


def _likeliest_cut(has: np.ndarray) -> int:
    """Where two shares, one before and one after, fit best."""
    cuts = np.arange(FEWEST_PATIENTS, len(has) - FEWEST_PATIENTS + 1)
    before = np.cumsum(has)[cuts - 1]
    surprise = sum(
        size * (special.entr(hits / size) + special.entr(1 - hits / size))
        for hits, size in ((before, cuts), (has.sum() - before, len(has) - cuts))
    )
    return int(cuts[np.argmin(surprise)])
