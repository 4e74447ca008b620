"""The groups in which the model went wrong more often than in the rest, in one period."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from candidscan.review.patterns.ranking import rank
from candidscan.review.statistics.intervals import Share
from candidscan.review.statistics.small_groups import hidden_groups


@dataclass(frozen=True)
class Pattern:
    factor: str
    value: str
    q: float
    rate: Share | None
    rest: float | None
    """The rate of all other cases. None, like `rate`, where it would give a small group away."""
    name: str | None
    """The one that an admin gave the group."""


@dataclass(frozen=True)
class PatternSearch:
    groups_tested: int
    found: list[Pattern]


def search(
    cases: pd.DataFrame, factors: Sequence[str], names: Mapping[tuple[str, str], str]
) -> PatternSearch:
    """Run `rank`, which the Admin page shows too, and keep what may be passed around."""
    if not cases.confirmed.any():
        return PatternSearch(0, [])
    groups, found = rank(cases, factors), []
    for row in groups[groups.stands_out].itertuples():
        kin = groups[groups.factor == row.factor]
        sizes = {value: [size] for value, size in zip(kin.value, kin.uploads, strict=True)}
        rates = Share(float(row.rate), float(row.low), float(row.high)), float(row.rest)
        rate, rest = (None, None) if row.value in hidden_groups(sizes) else rates
        name = names.get((row.factor, str(row.value)))
        found.append(Pattern(row.factor, str(row.value), float(row.q), rate, rest, name))
    return PatternSearch(int(groups.is_tested.sum()), found)
