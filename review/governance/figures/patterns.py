"""The groups in which the model went wrong more often than in the rest, in one period."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from candidscan.review.field_accuracy.estimate import Share
from candidscan.review.governance.figures.small_groups import hidden_groups
from candidscan.review.patterns.ranking import rank


@dataclass(frozen=True)
class Pattern:
    factor: str
    value: str
    q: float
    rate: Share | None
    rest: float | None
    """The rate of all other cases. None, like `rate`, where it would give a small group away."""


@dataclass(frozen=True)
class PatternSearch:
    groups_tested: int
    found: list[Pattern]


def in_reports(uploads: pd.DataFrame, factors: Sequence[str]) -> PatternSearch:
    """A case counts once: by a series with a confirmed report, or else by the one that leads it."""
    ordered = uploads.sort_values(["confirmed", "leads_case"], ascending=False, kind="stable")
    return _search(ordered.drop_duplicates("case"), factors)


def in_disagreements(diagnosed: pd.DataFrame, factors: Sequence[str]) -> PatternSearch:
    """Among one source's rows of `diagnosed_cases`, on the finding or the type."""
    answered = diagnosed[diagnosed.label.notna()]
    return _search(answered.assign(uploads=1, confirmed=answered.disagrees * 1), factors)


def _search(cases: pd.DataFrame, factors: Sequence[str]) -> PatternSearch:
    if not cases.confirmed.any():
        return PatternSearch(0, [])
    groups, found = rank(cases, factors), []
    for row in groups[groups.stands_out].itertuples():
        kin = groups[groups.factor == row.factor]
        sizes = {value: [size] for value, size in zip(kin.value, kin.uploads, strict=True)}
        rates = Share(float(row.rate), float(row.low), float(row.high)), float(row.rest)
        shown = (None, None) if row.value in hidden_groups(sizes) else rates
        found.append(Pattern(row.factor, str(row.value), float(row.q), *shown))
    return PatternSearch(int(groups.is_tested.sum()), found)
