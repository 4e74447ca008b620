"""What the model found in the received studies: in all, by scanner and over the period."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from candidscan.data.vocabulary import Label
from candidscan.review.governance.figures.turnaround import Waits, waits
from candidscan.review.statistics.arrivals import ANALYSED
from candidscan.review.statistics.intervals import Share, share_of
from candidscan.review.statistics.small_groups import hidden_groups, may_show, shown_counts

MOST_STEPS, SMALLEST_STEP = 12, 20


@dataclass(frozen=True)
class Findings:
    """Of the studies that got an answer. None stands for a hidden count."""

    marked: int | None
    not_marked: int | None
    marked_share: Share | None
    by_label: dict[str, int | None]
    """Of the marked ones."""


@dataclass(frozen=True)
class Scanner:
    name: str
    studies: int | None = None
    """Analysed ones. None, like the rest, for a hidden scanner."""
    first_study: datetime | None = None
    last_study: datetime | None = None
    refused_share: Share | None = None
    marked_share: Share | None = None


@dataclass(frozen=True)
class Step:
    """One of several runs of equally many analysed studies."""

    start: datetime
    studies: int
    by_scanner: dict[str, int]
    """Without those that have only a few."""
    to_result: Waits | None


def count_findings(studies: pd.DataFrame) -> Findings:
    """Count the findings in rows of `read_received`."""
    marked, clear = _split(studies.finding)
    labels = {str(each): int((studies.label == each).sum()) for each in Label}
    del labels[Label.NONE]
    if not may_show(marked, clear):
        return Findings(None, None, None, dict.fromkeys(labels))
    return Findings(marked, clear, _marked_share(studies), shown_counts(labels))


def describe_scanners(studies: pd.DataFrame) -> list[Scanner]:
    """Describe the scanners in the order of their first studies, and the hidden ones last."""
    groups = studies[studies.outcome.isin(ANALYSED)].groupby("scanner", sort=False)
    private = hidden_groups({str(name): _split(own.finding) for name, own in groups})
    scanners = [_scanner(str(name), own, is_private=name in private) for name, own in groups]
    return sorted(scanners, key=lambda each: each.studies is None)


def follow_course(studies: pd.DataFrame) -> list[Step]:
    """Divide the analysed studies into steps. There are none with too few studies for two."""
    analysed = studies[studies.outcome.isin(ANALYSED)]
    count = min(len(analysed) // SMALLEST_STEP, MOST_STEPS)
    if count < 2:
        return []
    steps = []
    for rows in np.array_split(np.arange(len(analysed)), count):
        own = analysed.iloc[rows]
        sizes = own.scanner.value_counts().items()
        shown = {str(name): int(size) for name, size in sizes if may_show(size)}
        steps.append(Step(_arrival(own, 0), len(own), shown, waits(own, "finished_at")))
    return steps


def _scanner(name: str, own: pd.DataFrame, *, is_private: bool) -> Scanner:
    if not may_show(len(own)):
        return Scanner(name)
    refused = share_of(own.finding.isna(), own.patient)
    found = None if is_private else _marked_share(own)
    return Scanner(name, len(own), _arrival(own, 0), _arrival(own, -1), refused, found)


def _split(findings: pd.Series) -> tuple[int, int]:
    """Count those marked, and those not marked. A refused study is neither."""
    answered = findings.dropna().astype(bool)
    return int(answered.sum()), int((~answered).sum())


def _marked_share(studies: pd.DataFrame) -> Share | None:
    answered = studies.dropna(subset="finding")
    return share_of(answered.finding, answered.patient)


def _arrival(studies: pd.DataFrame, position: int) -> datetime:
    moment: datetime = studies.received_at.iloc[position].floor("min").to_pydatetime()
    return moment
