"""Each metric within each group, and how much of a gap is more than the luck of searching."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy import stats

from candidscan.bench.scoring.factors import OF_THE_LESION, UNSTATED, in_order
from candidscan.bench.scoring.resampling import Draws, Figure, Resamples
from candidscan.bench.scoring.statistics import Flags, Statistic
from candidscan.models.card import FEWEST_PATIENTS

FALSE_DISCOVERY_RATE = 0.05
NO_SPREAD = 1e-9


class Gap(BaseModel, frozen=True):
    """A group's value minus that of all cases."""

    value: float
    low: float
    high: float
    """The interval holds at 95% for all searched groups together, so also for the worst."""
    q: float
    """The false discovery rate at which this gap would be flagged (Benjamini-Hochberg)."""

    @property
    def stands_out(self) -> bool:
        return self.q <= FALSE_DISCOVERY_RATE


class GroupFigure(Figure, frozen=True):
    gap: Gap | None = None


@dataclass(frozen=True, eq=False)
class Group:
    levels: Mapping[str, str]
    members: Flags


def find_groups(factors: pd.DataFrame, *, cross: int) -> Iterator[Group]:
    """Each level of each factor that varies, then intersections of up to `cross` factors."""
    varying = [name for name in factors if factors[name].nunique() > 1]
    single = {
        name: {level: (factors[name] == level).to_numpy() for level in in_order(factors[name])}
        for name in varying
    }
    seen = set()
    crossable = {
        name: {level for level, members in single[name].items() if members.sum() >= FEWEST_PATIENTS}
        - {UNSTATED}
        for name in varying
    }
    for name in varying:
        for level, members in single[name].items():
            seen.add(np.packbits(members).tobytes())
            if level != UNSTATED or name not in OF_THE_LESION:
                yield Group({name: level}, members)
    for depth in range(2, cross + 1):
        for names in combinations(varying, depth):
            for levels in sorted(set(factors[list(names)].itertuples(index=False, name=None))):
                chosen = dict(zip(names, levels, strict=True))
                if not all(level in crossable[name] for name, level in chosen.items()):
                    continue
                members = np.all([single[name][level] for name, level in chosen.items()], axis=0)
                key = np.packbits(members).tobytes()
                if key not in seen:
                    seen.add(key)
                    yield Group(chosen, members)


def group_figures(
    statistic: Statistic,
    groups: list[Group],
    resamples: Resamples,
    as_figure: Callable[[Draws], Figure],
) -> list[GroupFigure]:
    """Return the statistic's figure in each group.

    Groups that hold the same counted cases are one test, not several.
    """
    overall = resamples.draw(statistic)
    keys = [np.packbits(group.members & statistic.counted).tobytes() for group in groups]
    distinct = dict(zip(keys, groups, strict=True))
    draws = {key: resamples.draw(statistic, group.members) for key, group in distinct.items()}
    varies = overall.values is not None and np.nanstd(overall.values) > NO_SPREAD
    tested = [
        key
        for key, each in draws.items()
        if varies and each.is_defined and each.cases < overall.cases
    ]
    gaps = dict(zip(tested, _gaps([draws[key] for key in tested], overall), strict=True))
    figures = {key: as_figure(each).model_dump() for key, each in draws.items()}
    return [GroupFigure(**figures[key], gap=gaps.get(key)) for key in keys]


def _gaps(groups: list[Draws], overall: Draws) -> list[Gap]:
    """Student intervals on bootstrap standard errors, widened by Bonferroni over the groups.

    A small group whose patients happen to agree has almost no spread of its own. So its standard
    error is never taken as less than that of as many patients drawn from everyone.
    """
    if not groups or overall.values is None:
        return []
    differences = np.array([group.values for group in groups]) - overall.values
    patients = np.array([group.patients for group in groups])
    by_chance = np.nanstd(overall.values) * np.sqrt(overall.patients / patients - 1)
    errors = np.maximum(np.nanstd(differences, axis=1), by_chance).clip(NO_SPREAD)
    gaps = differences[:, 0]
    reach = stats.t.ppf(1 - 0.025 / len(groups), patients - 1) * errors
    q = stats.false_discovery_control(2 * stats.t.sf(np.abs(gaps) / errors, patients - 1))
    rows = np.column_stack([gaps, gaps - reach, gaps + reach, q]).round(6)
    return [Gap(value=gap, low=low, high=high, q=rate) for gap, low, high, rate in rows]
