"""What the model found in the received studies: in all, by scanner and over the period."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from candidscan.data.vocabulary import Label
from candidscan.review.governance.frames import ANALYSED
from candidscan.review.governance.small_groups import hidden_groups, may_show, shown_counts
from candidscan.review.governance.turnaround import Waits, waits
from candidscan.review.learning.estimate import Share
from candidscan.review.truth.concordance import Tally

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
    """Without the hidden ones."""
    to_result: Waits | None


def count_findings(studies: pd.DataFrame) -> Findings:
    """`studies` is as `read_studies` gives it, here and below."""
    marked, clear = _split(studies.finding)
    labels = {str(each): int((studies.label == each).sum()) for each in Label}
    del labels[Label.NONE]
    if not may_show(marked, clear):
        return Findings(None, None, None, dict.fromkeys(labels))
    return Findings(marked, clear, Tally(marked, marked + clear).share, shown_counts(labels))


def describe_scanners(studies: pd.DataFrame) -> list[Scanner]:
    """In the order of their first studies, and the hidden ones last."""
    groups = dict(iter(studies[studies.outcome.isin(ANALYSED)].groupby("scanner", sort=False)))
    findings = {name: _split(own.finding) for name, own in groups.items()}
    small = hidden_groups({name: [len(own)] for name, own in groups.items()})
    # A scanner that is hidden whole takes its findings with it, however many they are.
    private = hidden_groups(findings, already=small)
    return [
        Scanner(
            name,
            len(own),
            *(own.received_at.iloc[end].floor("min").to_pydatetime() for end in (0, -1)),
            refused_share=Tally(int(own.finding.isna().sum()), len(own)).share,
            marked_share=None
            if name in private
            else Tally(findings[name][0], sum(findings[name])).share,
        )
        for name, own in groups.items()
        if name not in small
    ] + [Scanner(name) for name in sorted(small)]


def follow_course(studies: pd.DataFrame, scanners: list[Scanner]) -> list[Step]:
    """Empty with too few studies for two steps."""
    analysed = studies[studies.outcome.isin(ANALYSED)]
    if (count := min(len(analysed) // SMALLEST_STEP, MOST_STEPS)) < 2:
        return []
    small, steps = {each.name for each in scanners if each.studies is None}, []
    for rows in np.array_split(np.arange(len(analysed)), count):
        own = analysed.iloc[rows]
        sizes = {str(name): int(size) for name, size in own.scanner.value_counts().items()}
        hidden = hidden_groups({name: [size] for name, size in sizes.items()}, already=small)
        shown = {name: size for name, size in sizes.items() if name not in hidden}
        start = own.received_at.iloc[0].floor("min").to_pydatetime()
        steps.append(Step(start, len(own), shown, waits(own, "finished_at")))
    return steps


def _split(findings: pd.Series) -> tuple[int, int]:
    """Marked, and not marked. A refused study is neither."""
    answered = findings.dropna().astype(bool)
    return int(answered.sum()), int((~answered).sum())
