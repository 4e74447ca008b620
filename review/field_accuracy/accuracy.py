"""Field accuracy: how often each model is right on this site's uploads."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from candidscan.data.vocabulary import Label
from candidscan.models.card import FEWEST_PATIENTS
from candidscan.review.field_accuracy.estimate import (
    DRAWS,
    SHAPE,
    Counts,
    Estimate,
    Outcome,
    Share,
    estimate,
)
from candidscan.review.readings import Diagnosis, label_of, readings_conflict
from candidscan.review.statistics.uploads import UNANSWERED, read_uploads
from candidscan.service.storage.database import Database
from candidscan.service.vocabulary import Factor

READS_TO_PUBLISH = 50
READS_FOR_A_GROUP = 20
# Reads that stay owed may differ from the rest, as when the only reviewer uploaded them.
MOST_OWED_SHARE = 0.2
NO_TUMOUR = [each for each in (*Label, *Diagnosis) if label_of(each) is Label.NONE]


@dataclass(frozen=True)
class Accuracy:
    """Of a group of answered uploads that were given for review."""

    uploads: int
    reported: int
    audited: int
    owed: int
    unsettled: int
    cases_audited: int
    tumour_cases: int
    """Cases in which a read or a decided report found a tumour; and the same for none."""
    clear_cases: int
    figures: Estimate

    def reads_missing(self, needed: int = READS_TO_PUBLISH) -> int:
        """Blind reads that it takes before these figures may be published."""
        lacking = (needed - self.audited, FEWEST_PATIENTS - self.cases_audited)
        return max(*lacking, self.reads_overdue)

    @property
    def reads_overdue(self) -> int:
        """Those that are owed beyond the share that a fair sample can bear."""
        return max(self.owed - math.floor(MOST_OWED_SHARE * (self.owed + self.audited)), 0)

    @property
    def error(self) -> Share | None:
        """None, like the next two, while too few cases were read to tell."""
        return self.figures.error if self.cases_audited >= FEWEST_PATIENTS else None

    @property
    def sensitivity(self) -> Share | None:
        enough = self.error and self.tumour_cases >= FEWEST_PATIENTS
        return self.figures.sensitivity if enough else None

    @property
    def specificity(self) -> Share | None:
        enough = self.error and self.clear_cases >= FEWEST_PATIENTS
        return self.figures.specificity if enough else None


class Field:
    """The audit's population as of one moment."""

    def __init__(self, uploads: pd.DataFrame) -> None:
        self._uploads = _with_outcomes(uploads[uploads.auditable & (uploads.label != UNANSWERED)])

    @classmethod
    def of(cls, database: Database) -> "Field":
        """As the database stands now."""
        return cls(read_uploads(database))

    def overall(self) -> Accuracy | None:
        """Over all models. None if no answered upload was given for review."""
        return _accuracy(_Columns.of(self._uploads)) if len(self._uploads) else None

    def by(
        self, factor: Factor | str, *, model: str | None = None, draws: int = DRAWS
    ) -> dict[str, Accuracy]:
        """By a factor or another column of the uploads. The largest group first."""
        uploads = self._uploads if model is None else self._uploads[self._uploads.model == model]
        columns = _Columns.of(uploads)
        groups = uploads.groupby(str(factor)).indices.items()
        found = {str(value): _accuracy(columns.take(rows), draws) for value, rows in groups}
        return dict(sorted(found.items(), key=lambda group: -group[1].uploads))


def _with_outcomes(uploads: pd.DataFrame) -> pd.DataFrame:
    answers, truths = uploads.label, uploads.true_label
    marked, has_tumour = answers != Label.NONE, ~truths.isin(NO_TUMOUR)
    mistyped = np.zeros(len(uploads), bool)
    for pair, rows in uploads.groupby(["label", "true_label"], observed=True).indices.items():
        mistyped[rows] = readings_conflict(*map(str, pair))
    forgone = uploads.drawn & uploads.consent_withdrawn
    is_asked = uploads.reported | uploads.audited | forgone
    outcome = np.select(
        [~is_asked, truths.isna(), marked != has_tumour, mistyped],
        [Outcome.UNREAD, Outcome.UNSETTLED, Outcome.WRONG_FINDING, Outcome.WRONG_TYPE],
        Outcome.RIGHT,
    )
    return uploads.assign(marked=marked, has_tumour=has_tumour, outcome=outcome)


@dataclass(frozen=True)
class _Columns:
    """Plain arrays, since a page asks for hundreds of groups."""

    reported: np.ndarray
    audited: np.ndarray
    marked: np.ndarray
    outcome: np.ndarray
    drawn: np.ndarray
    has_tumour: np.ndarray
    case: np.ndarray

    @classmethod
    def of(cls, uploads: pd.DataFrame) -> "_Columns":
        return cls(*(uploads[name].to_numpy(int) for name in cls.__dataclass_fields__))

    def take(self, rows: np.ndarray) -> "_Columns":
        return _Columns(*(column[rows] for column in vars(self).values()))


def _accuracy(of: _Columns, draws: int = DRAWS) -> Accuracy:
    cells = np.ravel_multi_index((of.reported, of.marked, of.outcome), SHAPE)
    counts = np.bincount(cells, minlength=math.prod(SHAPE)).reshape(SHAPE).astype(float)
    settled, unreported = of.outcome < Outcome.UNSETTLED, of.reported == 0

    def cases(among: np.ndarray) -> int:
        return len(np.unique(of.case[settled & among]))

    return Accuracy(
        uploads=int(counts.sum()),
        reported=int(counts[1].sum()),
        audited=int(of.audited.sum()),
        owed=int(of.drawn[of.outcome == Outcome.UNREAD].sum()),
        unsettled=int(counts[..., Outcome.UNSETTLED].sum()),
        cases_audited=cases(unreported),
        tumour_cases=cases(of.has_tumour == 1),
        clear_cases=cases(of.has_tumour == 0),
        figures=estimate(
            counts, design_effect=_design_effect(of.take(settled), counts), draws=draws
        ),
    )


def _design_effect(settled: _Columns, counts: Counts) -> float:
    """The linearized variance of the error with cases as units, over that with uploads as units."""
    read = counts[..., : Outcome.UNSETTLED].sum(axis=2).clip(1)
    rates, sizes = 1 - counts[..., Outcome.RIGHT] / read, counts.sum(axis=2)
    overall, own = (rates * sizes).sum() / sizes.sum(), (settled.reported, settled.marked)
    wrong = settled.outcome != Outcome.RIGHT
    influence = (sizes / read)[own] * (wrong - rates[own]) + rates[own] - overall
    apart = (influence**2).sum()
    together = (np.bincount(settled.case, influence) ** 2).sum()
    if apart > 0:
        return max(float(together / apart), 1.0)
    # Reads that all came out alike say nothing of it, so a case's series are taken as one.
    series = np.bincount(settled.case)
    return float((series**2).sum() / series.sum()) if len(settled.case) else 1.0
