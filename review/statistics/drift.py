"""Drift: each week's mix of uploads against a baseline."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
from scipy import stats

from candidscan.models.card import ModelCard
from candidscan.review.statistics.uploads import GATE_SIGNS, read_uploads
from candidscan.service.accounts.user import User
from candidscan.service.intake.profiles import monday_of, week_of
from candidscan.service.policy import read_policy
from candidscan.service.storage.database import Database
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import Role

FALSE_ALARMS_A_WEEK = 0.01
BASELINE_CASES = 100
OTHER_GATE = "of an earlier gate"
MEASURES = {
    "sequence": "Sequence",
    "plane": "Plane",
    "vendor": "Vendor",
    "file_kind": "File kind",
    "ood_band": "Gate score",
    "verdict": "Verdict",
    "finding": "Finding",
    "report": "Reports",
}


@dataclass(frozen=True, eq=False)
class Drift:
    mix: pd.DataFrame
    """Cases by measure and value, with a column for each week."""
    baseline: list[int]
    """Its weeks; empty until it has its cases."""
    cases_missing: int
    alerts: pd.DataFrame
    """`week`, `measure`, `value`, `share` and `baseline_share`, the latest week first."""
    restarted: bool = False
    """Whether the baseline was begun anew, because a model has been replaced."""

    def recent(self, today: date, weeks: int = 4) -> pd.DataFrame:
        """For each week and measure, the value that moved most."""
        lately = self.alerts[self.alerts.week >= week_of(today) - weeks]
        moved = lately.assign(by=(lately.share - lately.baseline_share).abs().round(6))
        ordered = moved.sort_values(["week", "by", "share"], ascending=False)
        return ordered.drop_duplicates(["week", "measure"])

    @property
    def baseline_days(self) -> tuple[date, date]:
        return monday_of(self.baseline[0]), monday_of(self.baseline[-1]) + timedelta(days=6)


def measure_drift(admin: User, database: Database, serving: Iterable[ModelCard]) -> Drift:
    """One series stands for each case, since the series of a study are not independent.

    Weeks are tested only after the last upload through a model that is not `serving`: another
    model scores the same scans differently. Raises PermissionError for anyone but an admin.
    """
    admin.require(Role.ADMIN)
    with database.session() as session:
        start = read_policy(session).baseline_from
    cases, cards = read_uploads(database).query("leads_case"), list(serving)
    same_gate = cases.gate.isin([card.weights_sha256[:GATE_SIGNS] for card in cards])
    retired = cases.week[~(same_gate & cases.model.isin([card.short_name for card in cards]))]
    asked, replaced = week_of(start) if start else 0, int(retired.max()) + 1 if len(retired) else 0
    cells = cases.assign(
        finding=cases.label,
        report=pd.Categorical.from_codes(cases.reported * 1, ["not reported", "reported"]),
        ood_band=cases.ood_band.cat.add_categories(OTHER_GATE).where(same_gate, OTHER_GATE),
        cases=1,
    )
    drift = drift_of(cells, first_week=max(asked, replaced), this_week=week_of(now().date()))
    return replace(drift, restarted=replaced > asked)


def drift_of(cells: pd.DataFrame, *, first_week: int, this_week: int) -> Drift:
    """A week is tested once it is over: looking every day would raise the false alarm rate."""
    parts = {name: cells.groupby([name, "week"]).cases.sum() for name in MEASURES}
    mix = (
        pd.concat(parts, names=["measure", "value", "week"])
        .unstack(fill_value=0)
        .sort_index(axis=1)
    )
    sizes = cells.groupby("week").cases.sum()
    over = sizes[(sizes.index >= first_week) & (sizes.index < this_week)]
    baseline = list(over.index[over.cumsum() - over < BASELINE_CASES])
    missing = max(BASELINE_CASES - int(over.sum()), 0)
    later = [] if missing else list(over.index.difference(baseline))
    alerts = _alerts(mix[baseline].sum(axis=1), int(over[baseline].sum()), mix[later], over[later])
    return Drift(mix, [] if missing else baseline, missing, alerts)


def _alerts(
    base: pd.Series, base_cases: int, weeks: pd.DataFrame, sizes: pd.Series
) -> pd.DataFrame:
    """Fisher's exact test of every value's share, two-sided, with Bonferroni's correction."""
    seen, before, cases = weeks.to_numpy(int), base.to_numpy(int)[:, None], sizes.to_numpy(int)
    chance = stats.hypergeom(base_cases + cases, seen + before, cases)
    tests = np.count_nonzero(seen + before, axis=0)
    tail = np.minimum(chance.cdf(seen), chance.sf(seen - 1))
    rows, columns = np.nonzero(2 * tail * tests <= FALSE_ALARMS_A_WEEK)
    alerts = weeks.index[rows].to_frame(index=False)
    alerts["week"], alerts["share"] = weeks.columns[columns], seen[rows, columns] / cases[columns]
    alerts["baseline_share"] = before[rows, 0] / max(base_cases, 1)
    return alerts.sort_values("week", ascending=False, kind="stable", ignore_index=True)
