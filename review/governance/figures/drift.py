"""Drift inside a period of any length, and against the studies that came before it.

Studies are taken in the order of arrival. At each of up to 19 cuts, every value's share before the
cut is set against its share after it, by Fisher's exact test. A measure's p-value is its smallest,
with Bonferroni's correction, and Benjamini and Yekutieli's rule holds the false discovery rate
over the measures, which depend on each other. Over a week or more, the test also allows for days
that each have a mix of their own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from candidscan.models.card import FEWEST_PATIENTS
from candidscan.review.governance.figures.frames import arrival
from candidscan.review.governance.figures.small_groups import may_show

FALSE_DISCOVERY_RATE = 0.01
PARTS = 20
SMALLEST_CHANGE = 0.05
"""Of a share. With very many studies, less would be certain and of no interest."""
FEWEST_DAYS, SHORTEST_SIDE_DAYS, CLUMPING_LEVEL = 7, 4, 0.1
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


class _Clumping(NamedTuple):
    factor: np.ndarray
    """By cut and value, how many studies are worth one independent study; at least 1."""
    freedom: np.ndarray
    is_near_an_end: np.ndarray
    """One odd day could then pass for a change."""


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
    chance = _chances(cells, change, _clumping(studies.received_at, codes, cuts))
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
        at=arrival(studies, cut),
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


def _chances(cells: np.ndarray, change: np.ndarray, clumping: _Clumping | None) -> np.ndarray:
    """Where days clearly differ, the doubt about how much they do is allowed for by Student's t."""
    plain = _fisher(cells)
    if clumping is None:
        return plain
    factor, freedom, is_near_an_end = clumping
    chance = _fisher(np.rint(cells / factor).astype(int))
    earlier, later = cells[:2].sum(axis=0), cells[2:].sum(axis=0)
    variance = _variance(cells[::2].sum(axis=0) / (earlier + later), earlier, later)
    by_t = 2 * stats.t.sf(np.abs(change) / np.sqrt(factor * variance), freedom)
    is_clear = stats.chi2.sf(factor.mean(axis=1, keepdims=True) * freedom, freedom) < CLUMPING_LEVEL
    # Going from none of the studies to most of them, for days, is no ripple of the daily mix.
    came_or_went = (cells[::2] == 0).any(axis=0) & (np.abs(change) > 0.5) & ~is_near_an_end
    return np.select(
        [came_or_went, ~is_clear, is_near_an_end], [plain, chance, 1], np.maximum(chance, by_t)
    )


def _clumping(times: pd.Series, codes: np.ndarray, cuts: np.ndarray) -> _Clumping | None:
    """None with too few days to judge it by.

    A day's studies resemble each other, as when a clinic is held on Tuesdays. That is measured by
    the differences between neighbouring days, but for the two in which a change at the cut shows.
    """
    days, values = pd.factorize(times.to_numpy("datetime64[D]"))[0], codes.max() + 1
    if (day_count := days.max() + 1) < FEWEST_DAYS:
        return None
    counts = np.bincount(days * values + codes, minlength=day_count * values).reshape(-1, values)
    sizes, overall = counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / len(codes)
    ratios = np.diff(counts / sizes, axis=0) ** 2 / _variance(overall, sizes[1:], sizes[:-1])
    away = ~np.isin(days[cuts, None] - np.arange(day_count - 1), (0, 1))
    used = away.sum(axis=1, keepdims=True)
    to_an_end = np.minimum(days[cuts, None], day_count - days[cuts, None])
    is_near_an_end = to_an_end < min(SHORTEST_SIDE_DAYS, day_count // 3)
    # Neighbouring differences share a day, which costs a third of their degrees of freedom.
    own = (away @ ratios / used).clip(1)
    # A rare value's own estimate is unsteady, so it gets at least that of the measure.
    return _Clumping(np.maximum(own, own.mean(axis=1, keepdims=True)), 2 / 3 * used, is_near_an_end)


def _variance(share: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Of the difference in a share between two groups of independent studies. It is never 0."""
    return np.asarray(np.maximum(share * (1 - share), 1e-12) * (1 / one + 1 / other))


def _likeliest_cut(has: np.ndarray) -> int:
    """Where two shares, one before and one after, fit best."""
    cuts = np.arange(FEWEST_PATIENTS, len(has) - FEWEST_PATIENTS + 1)
    before = np.cumsum(has)[cuts - 1]
    surprise = sum(
        size * (special.entr(hits / size) + special.entr(1 - hits / size))
        for hits, size in ((before, cuts), (has.sum() - before, len(has) - cuts))
    )
    return int(cuts[np.argmin(surprise)])
