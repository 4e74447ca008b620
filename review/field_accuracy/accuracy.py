"""Field accuracy: how often each model is right on this site's studies, and what is published."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from candidscan.data.vocabulary import Label
from candidscan.models.card import FEWEST_PATIENTS
from candidscan.review.field_accuracy.estimate import SHAPE, Estimate, Outcome, estimate
from candidscan.review.readings import NO_TUMOUR
from candidscan.review.statistics.intervals import DRAWS, Share
from candidscan.review.statistics.studies import conflicts, read_studies
from candidscan.service.storage.database import Database
from candidscan.service.vocabulary import Factor

READS_TO_PUBLISH = 50
READS_FOR_A_GROUP = 20
# Reads that stay owed may differ from the rest, as when the only reviewer uploaded them.
MOST_OWED_SHARE = 0.2


@dataclass(frozen=True)
class Accuracy:
    """The counts and the estimate for a group of answered studies that were given for review."""

    studies: int
    reported: int
    audited: int
    owed: int
    unsettled: int
    cases_read: int
    """The audited studies whose reader could tell."""
    patients_audited: int
    tumour_patients: int
    """Those in whom a read or a decided report found a tumour; and the same for none."""
    clear_patients: int
    figures: Estimate

    def reads_missing(self, needed: int = READS_TO_PUBLISH) -> int:
        """Return the blind reads that it takes before these figures may be published."""
        lacking = (needed - self.audited, FEWEST_PATIENTS - self.patients_audited)
        return max(*lacking, self.reads_overdue)

    @property
    def reads_overdue(self) -> int:
        """How many reads are owed beyond the share that a fair sample can bear."""
        return max(self.owed - math.floor(MOST_OWED_SHARE * (self.owed + self.audited)), 0)

    @property
    def error(self) -> Share | None:
        """None, like the next two, while too few patients were read to tell."""
        return self.figures.error if self.patients_audited >= FEWEST_PATIENTS else None

    @property
    def sensitivity(self) -> Share | None:
        is_enough = self.error and self.tumour_patients >= FEWEST_PATIENTS
        return self.figures.sensitivity if is_enough else None

    @property
    def specificity(self) -> Share | None:
        is_enough = self.error and self.clear_patients >= FEWEST_PATIENTS
        return self.figures.specificity if is_enough else None

    @property
    def false_alarms(self) -> Share | None:
        """The share of tumour-free studies that were marked."""
        clear = self.specificity
        return clear and Share(1 - clear.value, 1 - clear.high, 1 - clear.low)


class Field:
    """The audit's population as of one moment, from any rows of `read_studies`."""

    def __init__(self, studies: pd.DataFrame) -> None:
        self._studies = studies = studies[studies.auditable]
        marked, has_tumour = studies.answer != Label.NONE, ~studies.true_label.isin(NO_TUMOUR)
        is_wrong = conflicts(studies.answer, studies.true_label)
        outcome = np.select(
            [~is_asked(studies), studies.true_label.isna(), marked != has_tumour, is_wrong],
            [Outcome.UNREAD, Outcome.UNSETTLED, Outcome.WRONG_FINDING, Outcome.WRONG_TYPE],
            Outcome.RIGHT,
        )
        # One plain array, since a page asks for hundreds of groups.
        columns = (studies.reported, marked, outcome, studies.audited, studies.drawn, has_tumour)
        self._columns = np.array([*columns, studies.patient], np.intp)

    @classmethod
    def of(cls, database: Database) -> Self:
        """Read it as the database stands now."""
        return cls(read_studies(database))

    def overall(self) -> Accuracy | None:
        """Return the accuracy of all models together, or None if the population is empty."""
        return _accuracy(self._columns, DRAWS) if len(self._studies) else None

    def by(
        self, factor: Factor | str, *, model: str | None = None, draws: int = DRAWS
    ) -> dict[str, Accuracy]:
        """Return the accuracy for each value of a column, the largest group first."""
        values = self._studies[str(factor)]
        if model is not None:
            values = values.where(self._studies.model == model)
        groups = values.groupby(values).indices.items()
        found = {str(value): _accuracy(self._columns[:, rows], draws) for value, rows in groups}
        return dict(sorted(found.items(), key=lambda group: -group[1].studies))


@dataclass(frozen=True)
class PublishedField:
    """The figures that anyone may see. Models are named by their short name."""

    by_model: dict[str, Accuracy]
    groups: dict[str, dict[str, Accuracy]]
    """For each published model, by sequence or verdict."""
    _missing: dict[str, int]

    @classmethod
    def of(cls, database: Database) -> Self:
        """Read it as the database stands now."""
        field = Field.of(database)
        every = field.by(Factor.MODEL)
        missing = {model: whole.reads_missing() for model, whole in every.items()}
        published = {model: whole for model, whole in every.items() if not missing[model]}
        return cls(published, {model: _groups(field, model) for model in published}, missing)

    def reads_missing(self, model: str) -> int:
        """Return the blind reads that a model needs before its figures are published."""
        return self._missing.get(model, READS_TO_PUBLISH)

    def group(self, model: str, value: str) -> Accuracy | None:
        """Return the accuracy for one sequence or verdict, or None while it is not published."""
        return self.groups.get(model, {}).get(value)

    def prevalence(self, model: str) -> float | None:
        """Return the share of the model's studies with a tumour, once the audit can tell it."""
        own = self.by_model.get(model)
        return own.figures.prevalence.value if own and own.sensitivity and own.specificity else None

    def words(self, model: str) -> str | None:
        """Return one sentence for an export, or None while nothing is published for the model."""
        own = self.by_model.get(model)
        if own is None:
            return None
        return (
            f"Field accuracy at this site, on all sequences: {own.error} of answers were wrong "
            f"(95% interval; {own.audited:,} blind reads)."
        )


def is_asked(studies: pd.DataFrame) -> pd.Series:
    """Return which rows of `read_studies` were reported or read, or withdrawn from their read."""
    return studies.reported | studies.audited | (studies.drawn & studies.consent_withdrawn)


def _groups(field: Field, model: str) -> dict[str, Accuracy]:
    return {
        value: accuracy
        for factor in (Factor.SEQUENCE, Factor.VERDICT)
        for value, accuracy in field.by(factor, model=model).items()
        if not accuracy.reads_missing(READS_FOR_A_GROUP)
    }


def _accuracy(columns: np.ndarray, draws: int) -> Accuracy:
    reported, marked, outcome, audited, drawn, has_tumour, patient = columns

    def patients(among: np.ndarray) -> int:
        return len(np.unique(patient[among & (outcome < Outcome.UNSETTLED)]))

    cells = np.asarray(np.ravel_multi_index((reported, marked, outcome), SHAPE))
    return Accuracy(
        studies=len(outcome),
        reported=int(reported.sum()),
        audited=int(audited.sum()),
        owed=int(drawn[outcome == Outcome.UNREAD].sum()),
        unsettled=int((outcome == Outcome.UNSETTLED).sum()),
        cases_read=int(audited[outcome < Outcome.UNSETTLED].sum()),
        patients_audited=patients(reported == 0),
        tumour_patients=patients(has_tumour == 1),
        clear_patients=patients(has_tumour == 0),
        figures=estimate(cells, patient, draws=draws),
    )
