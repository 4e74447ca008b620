"""The difference between two models on the studies that both answered.

As in field accuracy, reports are a census and blind reads a random sample of the rest. A study's
stratum is whether it was reported, by what the two models answered. Both are known for every study
and neither sways the draw, so it does not matter whose answer prompted the reports. Where the two
gave the same answer their difference is nought, read or not, which makes the interval narrow.
"""

import math
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candidscan.data.vocabulary import Label
from candidscan.models.card import FEWEST_PATIENTS
from candidscan.review.field_accuracy.accuracy import MOST_OWED_SHARE, is_asked
from candidscan.review.readings import NO_TUMOUR
from candidscan.review.statistics.intervals import (
    DRAWS,
    Integers,
    numbered,
    resampled_counts,
    studies_per_patient,
)
from candidscan.review.statistics.studies import conflicts

Counts = NDArray[np.float64]


class Figure(StrEnum):
    ERROR = "Wrong answers"
    SENSITIVITY = "Sensitivity"
    SPECIFICITY = "Specificity"
    ERROR_ON_TUMOURS = "Wrong answers on tumours"


class Marked(IntEnum):
    """Which of the two models marked a study."""

    NEITHER = 0
    FIRST = 1
    SECOND = 2
    BOTH_ALIKE = 3
    BOTH_UNALIKE = 4


class Found(IntEnum):
    """What a study's review found. The three after `TUMOUR` say who gave it a wrong type."""

    CLEAR = 0
    TUMOUR = 1
    FIRST_MISTYPED = 2
    SECOND_MISTYPED = 3
    BOTH_MISTYPED = 4
    UNSETTLED = 5
    UNREAD = 6


SHAPE = (2, len(Marked), len(Found))
"""Studies by reported, `Marked` and `Found`."""
EVEN_ODDS = np.array(
    [
        [0.5, 0.5, 0, 0, 0, 0],
        [0.5, 0.5, 0.25, 0, 0, 0],
        [0.5, 0.5, 0, 0.25, 0, 0],
        [0.5, 0.5, 0, 0, 0.25, 0],
        [0.5, 0.125, 0.25, 0.25, 0.125, 0],
    ]
)
"""Stands in for a stratum of which nothing is settled yet."""
BEST_FOR_FIRST = (Found.CLEAR, Found.TUMOUR, Found.CLEAR, Found.TUMOUR, Found.SECOND_MISTYPED)
BEST_FOR_SECOND = (Found.CLEAR, Found.CLEAR, Found.TUMOUR, Found.TUMOUR, Found.FIRST_MISTYPED)
"""What an unsettled study of each `Marked` is taken to show, for the two ends of an interval."""
DIFFERING = [Marked.FIRST, Marked.SECOND, Marked.BOTH_UNALIKE]
ADDED_PATIENTS = 0.5
"""The unsettled ones that an interval adds to each stratum in which the models differ. They count
against each end, as in Clopper and Pearson's. Without them, two models that have not differed yet
would be certain never to."""
# By model, and then by `Marked` or by the settled `Found`.
MARKS = np.array([[0, 1, 0, 1, 1], [0, 0, 1, 1, 1]], bool)[:, :, None]
MISTYPES = np.array([[0, 0, 1, 0, 1], [0, 0, 0, 1, 1]], bool)[:, None, :]
HAS_TUMOUR = np.arange(Found.UNSETTLED) != Found.CLEAR
IS_WRONG = (MARKS != HAS_TUMOUR) | MISTYPES
HITS_AMONG = {
    Figure.ERROR: (IS_WRONG, HAS_TUMOUR | ~HAS_TUMOUR),
    Figure.SENSITIVITY: (MARKS, HAS_TUMOUR),
    Figure.SPECIFICITY: (~MARKS, ~HAS_TUMOUR),
    Figure.ERROR_ON_TUMOURS: (IS_WRONG, HAS_TUMOUR),
}


@dataclass(frozen=True)
class Difference:
    """One figure for each model, and the 95% interval of the first minus the second."""

    first: float
    second: float
    low: float
    high: float

    @property
    def value(self) -> float:
        return self.first - self.second

    @property
    def is_clear(self) -> bool:
        """Whether the interval leaves out no difference at all."""
        return self.low > 0 or self.high < 0


@dataclass(frozen=True)
class Paired:
    """Of the studies that both models answered, and that were given for review."""

    studies: int
    audited: int
    reported: int
    has_types: bool
    """False if one of the two named no type. Then both are judged on their finding alone."""
    figures: dict[Figure, Difference | None]
    """None is too few to tell."""

    @classmethod
    def of(cls, studies: pd.DataFrame, first: str, second: str, *, draws: int = DRAWS) -> Self:
        """Compare two models, from rows of `read_studies`."""
        auditable = studies[studies.auditable].astype({"answer": object})
        others = auditable[auditable.model == second].set_index("study").answer
        both = auditable[(auditable.model == first) & auditable.study.isin(others.index)]
        answers = [both.answer, both.study.map(others).astype(object)]
        marks = [each != Label.NONE for each in answers]
        has_types = not any(each.isin([Label.NONE, Label.TUMOUR]).all() for each in answers)
        is_unalike = (answers[0] != answers[1]) & marks[0] & marks[1] & has_types
        marked = (marks[0] + 2 * marks[1] + is_unalike).to_numpy(np.intp)
        mistypes = [
            conflicts(each, both.true_label) & mark & has_types
            for each, mark in zip(answers, marks, strict=True)
        ]
        found = np.select(
            [~is_asked(both), both.true_label.isna(), both.true_label.isin(NO_TUMOUR)],
            [Found.UNREAD, Found.UNSETTLED, Found.CLEAR],
            (Found.TUMOUR + mistypes[0] + 2 * mistypes[1]).to_numpy(np.intp),
        )
        cells = np.ravel_multi_index((both.reported.to_numpy(np.intp), marked, found), SHAPE)
        figures: dict[Figure, Difference | None] = dict.fromkeys(Figure)
        if told := _enough_for(both, cells):
            estimated = _estimate(cells, numbered(both.patient), draws, has_types=has_types)
            figures |= {figure: estimated[figure] for figure in told}
        return cls(len(both), int(both.audited.sum()), int(both.reported.sum()), has_types, figures)

    @classmethod
    def of_diagnosed(cls, diagnosed: pd.DataFrame, first: str, second: str) -> Self:
        """Compare them on rows of `read_diagnosed`, where every case counts as read."""
        rows = diagnosed[diagnosed.answered].reset_index(drop=True)
        flags = {"auditable": True, "audited": True, "drawn": True, "reported": False}
        return cls.of(
            rows.assign(study=rows.case_id, true_label=rows.diagnosis, **flags), first, second
        )


def _enough_for(studies: pd.DataFrame, cells: Integers) -> list[Figure]:
    """Return the figures for which enough patients were read, in enough of the strata."""
    counts = np.bincount(cells, minlength=math.prod(SHAPE)).reshape(SHAPE)
    sizes = counts.sum(axis=2)
    unknown = sizes * ~counts[..., : Found.UNSETTLED].any(axis=2)
    is_guessed = any(
        unknown[:, strata].sum() > MOST_OWED_SHARE * sizes[:, strata].sum()
        for strata in (list(Marked), DIFFERING)
    )
    settled = studies[studies.true_label.notna()]
    if is_guessed or settled.patient[settled.audited].nunique() < FEWEST_PATIENTS:
        return []
    is_clear = settled.true_label.isin(NO_TUMOUR)
    rests_on = dict.fromkeys(Figure, settled.patient[~is_clear])
    rests_on |= {Figure.ERROR: settled.patient, Figure.SPECIFICITY: settled.patient[is_clear]}
    return [figure for figure, each in rests_on.items() if each.nunique() >= FEWEST_PATIENTS]


def _estimate(
    cells: Integers, patients: Integers, draws: int, *, has_types: bool
) -> dict[Figure, Difference]:
    """Weigh each stratum's reviews by its size. The interval is made as in field accuracy."""
    rng, width = np.random.default_rng(0), math.prod(SHAPE)
    odds = EVEN_ODDS * (has_types | (np.arange(Found.UNREAD) <= Found.TUMOUR))
    counts = np.bincount(cells, minlength=width).reshape(SHAPE)
    settled = counts[..., : Found.UNSETTLED]
    known = np.where(settled.any(axis=2, keepdims=True), settled, odds[:, : Found.UNSETTLED])
    values = _shares(counts.sum(axis=2, keepdims=True) * known / known.sum(axis=2, keepdims=True))

    resampled = resampled_counts(cells, patients, width, rng, draws).reshape(draws, *SHAPE)
    is_read = cells % len(Found) != Found.UNREAD
    each, each_read = studies_per_patient(patients), studies_per_patient(patients[is_read])
    prior, added = odds.copy(), np.zeros(SHAPE[:2])
    prior[DIFFERING] = ADDED_PATIENTS * (np.arange(Found.UNREAD) == Found.UNSETTLED)
    added[0, DIFFERING] = ADDED_PATIENTS
    added[0, Marked.BOTH_UNALIKE] *= has_types
    weights = resampled.sum(axis=3) + rng.gamma(added, each, resampled.shape[:3])
    read = resampled[..., : Found.UNREAD]
    mixes = read + rng.gamma(prior, each_read, read.shape)
    drawn = weights[..., None] * mixes / mixes.sum(axis=3, keepdims=True)
    ends = [_shares(_settled_as(drawn, best)) for best in (BEST_FOR_FIRST, BEST_FOR_SECOND)]
    differences = {}
    for figure, (first, second) in values.items():
        gaps = np.array([end[figure][0] - end[figure][1] for end in ends])
        low = min(np.quantile(gaps.min(axis=0), 0.025), first - second)
        high = max(np.quantile(gaps.max(axis=0), 0.975), first - second)
        differences[figure] = Difference(float(first), float(second), float(low), float(high))
    return differences


def _settled_as(studies: Counts, found: tuple[Found, ...]) -> Counts:
    settled = studies[..., : Found.UNSETTLED].copy()
    settled[..., list(Marked), found] += studies[..., Found.UNSETTLED]
    return settled


def _shares(studies: Counts) -> dict[Figure, Counts]:
    """Return each figure for settled studies, with the two models along a new first axis."""
    return {
        figure: np.einsum("...rmf,smf->s...", studies, hits & among)
        / np.maximum((studies * among).sum(axis=(-3, -2, -1)), np.finfo(float).tiny)
        for figure, (hits, among) in HITS_AMONG.items()
    }
