"""Drift: a change in the mix of studies inside a period, or against the studies before it.

Studies are taken in the order of arrival. At each of up to 19 cuts, every value's share before the
cut is set against its share after it. Bonferroni's correction covers all cuts, values and measures.

A day's studies resemble each other, as when a clinic is held on Tuesdays. So a share must pass two
tests: Fisher's exact one, and the likelihood ratio test divided by the design effect of days (Rao
and Scott, 1984). Inside one day the design effect is 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum
from typing import Self

import numpy as np
import pandas as pd
from scipy import special, stats
from sqlalchemy import ColumnElement
from sqlmodel import col

from candidscan.models.card import FEWEST_PATIENTS
from candidscan.review.statistics.arrivals import (
    ANALYSED,
    Population,
    read_received,
    read_uploaded,
    with_answers_of,
)
from candidscan.review.statistics.period import Period
from candidscan.review.statistics.small_groups import may_show
from candidscan.service.accounts.user import User
from candidscan.service.policy import Policies
from candidscan.service.storage.database import Database
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.storage.tables import StoredCase, now
from candidscan.service.vocabulary import Role

FALSE_ALARMS = 0.01
"""The most that an unchanged period's chance of an alarm may be, over all measures together."""
PARTS = 20
EARLIER_STUDIES = 1000
RECENT_DAYS = 28
SMALLEST_CHANGE = 0.05
"""Of a share. With very many studies, less would be certain and of no interest."""
UNSEEN_CORRELATION = 0.15
"""Between a day's studies: how much more is allowed for than a few days can show."""
MEASURES = {
    "scanner": "Scanner",
    "sequence": "Sequence",
    "plane": "Plane",
    "file_kind": "File kind",
    "ood_band": "Gate score",
    "verdict": "Verdict",
    "finding": "Finding",
    "reported": "Reports",
    "age": "Age",
    "sex": "Sex",
}
OF_THE_MODELS = ["ood_band", "verdict", "finding"]
FLAGS = {
    "finding": {True: "marked", False: "not marked"},
    "reported": {True: "reported", False: "not reported"},
}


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
class Drift:
    found: bool | None
    """None with too few studies for any test."""
    tests: int
    false_discovery_rate: float
    shifts: list[Shift]


@dataclass(frozen=True, eq=False)
class Stream:
    """Analysed studies in the order of arrival, with `received_at` and each of `MEASURES`."""

    inside: pd.DataFrame
    earlier: pd.DataFrame
    model_replaced: bool = False
    """If so, the measures that a model gives are missing for the studies before that."""

    @classmethod
    def read(
        cls, database: Database, period: Period, population: Population, model: str | None = None
    ) -> Self:
        """Read a period's studies, and the latest before it that the site's baseline includes.

        With `model`, the verdicts and findings are that model's.
        """
        among: ColumnElement[bool]
        if population is Population.RECEIVED:
            read, at = read_received, col(ReceivedStudy.received_at)
            among = col(ReceivedStudy.outcome).in_(ANALYSED)
        else:
            read, at, among = read_uploaded, col(StoredCase.created_at), ~col(StoredCase.arriving)
        baseline, before = Policies(database).current.baseline_from, period.follows(at)
        if baseline and period.first and baseline <= period.first:
            before &= replace(period, first=baseline, last=None).holds(at)
        earlier = read(database, among & before, latest=EARLIER_STUDIES)
        inside = read(database, among & period.holds(at))
        both = pd.concat([earlier, inside], ignore_index=True)
        if model:
            both = with_answers_of(database, model, both, population)
        both = both.astype(dict.fromkeys(MEASURES, object))
        for measure, words in FLAGS.items():
            both[measure] = both[measure].map(words).astype(object)
        # Another model scores the same scans differently, which is no change in the studies.
        replaced = max(model_switches(both).index, default=0)
        both.loc[both.index < replaced, OF_THE_MODELS] = None
        both["received_at"] = both.received_at.dt.tz_convert(period.zone)
        is_earlier = both.index < len(earlier)
        return cls(both[~is_earlier], both[is_earlier], replaced > 0)

    def weekly_mix(self, measure: str) -> pd.DataFrame:
        """Return the counts of studies, with a row for each value and a column for each Monday."""
        studies = pd.concat([self.earlier, self.inside])
        weeks = studies.received_at.dt.tz_localize(None).dt.to_period("W").dt.start_time
        return pd.crosstab(studies[measure], weeks)


@dataclass(frozen=True)
class RecentDrift:
    population: Population
    period: Period
    stream: Stream
    drift: Drift


def recent_drift(admin: User, database: Database, model: str | None = None) -> list[RecentDrift]:
    """Test the last four weeks, or the days since the baseline's start if those are fewer.

    A population without a study is left out. Raises PermissionError for anyone but an admin.
    """
    admin.require(Role.ADMIN)
    baseline = Policies(database).current.baseline_from or date.min
    period = Period(max(now().date() - timedelta(days=RECENT_DAYS - 1), baseline))
    streams = {each: Stream.read(database, period, each, model) for each in Population}
    return [
        RecentDrift(population, period, stream, find_drift(stream))
        for population, stream in streams.items()
        if len(stream.inside) or len(stream.earlier)
    ]


def model_switches(results: pd.DataFrame) -> pd.DataFrame:
    """Return `before` and `after` wherever the gate, or the model for a sequence, was replaced.

    `results` is in the order of time, and the index is that of the first row with the new model.
    """
    gates = results.gate.dropna().astype(object)
    answered = results[results.finding.notna() & results.sequence.notna()]
    models = answered.model.astype(object)
    before = pd.concat([gates.shift(), models.groupby(answered.sequence).shift()])
    pairs = pd.DataFrame({"before": before, "after": pd.concat([gates, models]).to_numpy()})
    return pairs[pairs.before.notna() & (pairs.before != pairs.after)].sort_index()


def find_drift(stream: Stream) -> Drift:
    """Test every measure. The Admin page and the governance report both show what this returns."""
    candidates = list(_candidates(stream))
    corrected = (replace(each, q=each.q * len(candidates)) for each in candidates)
    shifts = [shift for shift in corrected if shift.q <= FALSE_ALARMS]
    is_tested = len(stream.inside) >= 2 * FEWEST_PATIENTS or candidates
    return Drift(bool(shifts) if is_tested else None, len(candidates), FALSE_ALARMS, shifts)


def _candidates(stream: Stream) -> Iterator[Shift]:
    """Yield one for each test, with its p-value still in the place of `q`."""
    both = pd.concat([stream.earlier, stream.inside])
    times = pd.DatetimeIndex(both.received_at)
    for measure in MEASURES:
        column = both[measure].to_numpy(object)
        known = np.flatnonzero(pd.notna(column))
        inside = known[known >= len(stream.earlier)]
        before, tests = len(known) - len(inside), []
        if len(inside) >= 2 * FEWEST_PATIENTS:
            even = np.arange(1, PARTS) * len(inside) // PARTS
            cuts = np.unique(even.clip(FEWEST_PATIENTS, len(inside) - FEWEST_PATIENTS))
            tests.append((inside, cuts, Against.INSIDE))
        if min(before, len(inside)) >= FEWEST_PATIENTS:
            tests.append((known, np.array([before]), Against.BEFORE))
        for rows, cuts, against in tests:
            if len(set(column[rows])) > 1:
                yield _surest_shift(measure, column[rows], times[rows], cuts, against)


def _surest_shift(
    measure: str, column: np.ndarray, times: pd.DatetimeIndex, cuts: np.ndarray, against: Against
) -> Shift:
    codes, values = pd.factorize(column)
    days = pd.factorize(times.tz_localize(None).to_numpy("datetime64[D]"))[0]
    counts = np.array([_by_side_and_day(codes, days, cut) for cut in cuts])
    hits = counts.sum(axis=2)
    sizes = hits.sum(axis=2, keepdims=True)
    change = np.diff(hits / sizes, axis=1)[:, 0]
    ratio = _surprise(hits.sum(axis=1), len(codes)) - _surprise(hits, sizes).sum(axis=1)
    chance = special.chdtrc(1, 2 * ratio.clip(0) / _design_effect(counts))
    chance[(np.abs(change) < SMALLEST_CHANGE) | (hits.sum(axis=1) < FEWEST_PATIENTS)] = 1
    # Fisher's test is slow, and only ever raises the chance.
    for row, column in np.argwhere(chance <= FALSE_ALARMS):
        exact = _fisher(hits[row, :, column], sizes[row, :, 0])
        chance[row, column] = max(chance[row, column], exact)
    # Of two values that trade places, the one that came is named.
    order = np.lexsort((-change.ravel(), np.log(chance.ravel() + np.finfo(float).tiny).round(6)))
    row, column = np.unravel_index(order[0], chance.shape)
    has = codes == column
    cut = _likeliest_cut(has) if against is Against.INSIDE else int(cuts[row])
    sides = has[:cut], has[cut:]
    parts = [int(part.sum()) for side in sides for part in (side, ~side)]
    is_shown = may_show(*parts) and (measure != "finding" or all(parts))
    first, second = (float(side.mean()) for side in sides)
    distinct_tests = len(cuts) * (len(values) if len(values) > 2 else 1)
    return Shift(
        measure,
        str(values[column]),
        against,
        at=times[cut].to_pydatetime(warn=False).astimezone(UTC).replace(second=0, microsecond=0),
        rose=second > first,
        share_before=first if is_shown else None,
        share_after=second if is_shown else None,
        q=float(chance.min()) * distinct_tests,
    )


def _by_side_and_day(codes: np.ndarray, days: np.ndarray, cut: int) -> np.ndarray:
    shape = (2, days.max() + 1, codes.max() + 1)
    cells = np.ravel_multi_index((np.arange(len(codes)) >= cut, days, codes), shape)
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)


def _design_effect(counts: np.ndarray) -> np.ndarray:
    """Return, by cut and value, how far the likeness of a day's studies inflates the variance.

    `counts` is by cut, side, day and value. The correlation between a day's studies comes from an
    analysis of variance of the days on each side. Few days tell little of it, so its upper 99%
    confidence limit is used, up to `UNSEEN_CORRELATION` above the estimate.
    """
    per_day = counts.sum(axis=3, keepdims=True)
    per_side = per_day.sum(axis=2, keepdims=True)
    studies, weights = per_side.sum(axis=(1, 2)), per_day / per_side
    overall = counts.sum(axis=(1, 2)) / studies
    residuals = counts - weights * counts.sum(axis=2, keepdims=True)
    pearson = (residuals**2 / per_day.clip(1)).sum(axis=(1, 2)) / (overall * (1 - overall))
    # A rare value's own estimate is unsteady, so it gets at least that of the measure.
    pearson = np.maximum(pearson, pearson.mean(axis=1, keepdims=True))
    freedom = np.count_nonzero(per_day, axis=(1, 2)) - 2
    # The statistic's mean is `freedom`, plus `slope` for each unit of correlation.
    slope = (studies - (per_day * weights).sum(axis=(1, 2)) - freedom).clip(1)
    estimate = ((pearson - freedom) / slope).clip(0)
    limit = (pearson * freedom / special.chdtri(freedom.clip(1), 0.99) - freedom) / slope
    limit = np.where(freedom > 1, limit, 1)
    correlation = np.minimum(limit, estimate + UNSEEN_CORRELATION).clip(0, 1)
    if_alike = (np.diff(weights, axis=1) ** 2).sum(axis=(1, 2)) / (1 / per_side).sum(axis=(1, 2))
    return np.asarray((1 + correlation * (if_alike - 1)).clip(1))


def _fisher(hits: np.ndarray, sizes: np.ndarray) -> float:
    """Return twice the smaller tail, for the hits and the sizes of the two sides."""
    total, marked = sizes.sum(), hits.sum()
    if hits[0] / sizes[0] < marked / total:
        hits, sizes = hits[::-1], sizes[::-1]
    return min(2 * float(stats.hypergeom.sf(hits[0] - 1, total, marked, sizes[0])), 1)


def _surprise(hits: np.ndarray, size: np.ndarray | int) -> np.ndarray:
    """Return the negative log likelihood of so many hits, at the share that fits them best."""
    return np.asarray(size * (special.entr(hits / size) + special.entr(1 - hits / size)))


def _likeliest_cut(has: np.ndarray) -> int:
    """Return the cut at which two shares, one before and one after, fit best."""
    cuts = np.arange(FEWEST_PATIENTS, len(has) - FEWEST_PATIENTS + 1)
    before = np.cumsum(has)[cuts - 1]
    surprise = _surprise(before, cuts) + _surprise(has.sum() - before, len(has) - cuts)
    return int(cuts[np.argmin(surprise)])
