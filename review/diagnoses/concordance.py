"""How often the model agrees with imported diagnoses. It is no accuracy: see the manual."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from sqlalchemy import select
from sqlmodel import col

from candidscan.data.vocabulary import TUMOUR_TYPES, Label
from candidscan.review.readings import NO_TUMOUR
from candidscan.review.statistics.intervals import Share, share_of
from candidscan.review.statistics.models import answered_by
from candidscan.review.statistics.studies import UNANSWERED, conflicts, read_results
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import ImportedDiagnosis, SeriesProfile
from candidscan.service.storage.tables import StoredAnalysis
from candidscan.service.vocabulary import SetPart, Source

APART = (
    "Concordance is kept apart from the blind audit. Cases get a diagnosis for a reason, and are "
    "no random sample. A radiologist may have seen the model's answer. A diagnosis that was "
    "extracted from text may have been misread."
)


def read_diagnosed(
    database: Database, results: pd.DataFrame | None = None, model: str | None = None
) -> pd.DataFrame:
    """Return a row for each case with an imported diagnosis, from any rows of `read_results`.

    It holds the latest of the case's results that the diagnosis cannot have swayed: the one that
    was served at the import, or an auditable one. To its columns it adds `diagnosis` (a `Reading`),
    `source`, and the flags `answered`, `has_tumour`, `disagrees` and `is_sent`.

    With `model`, it holds that model's answer, or `UNANSWERED` where the model owes one. The other
    cases are left out.
    """
    taught = (
        select(col(StoredAnalysis.case_id)).join(SeriesProfile).filter_by(set_part=SetPart.TRAIN)
    )
    columns: tuple[Any, ...] = (
        col(ImportedDiagnosis.case_id).in_(taught).label("taught"),
        col(ImportedDiagnosis.result_id).label("served_id"),
        col(ImportedDiagnosis.reading).label("diagnosis"),
        *(getattr(ImportedDiagnosis, name) for name in ("case_id", "source", "is_sent")),
    )
    diagnoses = database.frame(select(*columns)).astype(object)
    if results is None:
        results = read_results(database, with_shadows=model is not None)
    rows = results.merge(diagnoses, on="case_id")
    # A shadow's answer is left out of its case's audit if it may have been trained on that case.
    may_be_learnt = rows.auditable.groupby(rows.case_id).transform("any") | rows.taught.eq(1)
    rows = rows[
        rows.auditable | (rows.shadow & ~may_be_learnt) | (rows.result_id == rows.served_id)
    ]
    if model is None:
        rows = rows[~rows.shadow].drop_duplicates("case_id", keep="last")
    else:
        own = rows[(rows.model == model) & (rows.answer != UNANSWERED)]
        every = answered_by(database, results, model, "case_id")
        owed = every[(every.answer == UNANSWERED) & ~every.other_version]
        both = (own.drop_duplicates("case_id", keep="last"), owed.merge(diagnoses, on="case_id"))
        rows = pd.concat(both, ignore_index=True).drop(columns="other_version")
    return rows.assign(
        answered=rows.answer != UNANSWERED,
        has_tumour=~rows.diagnosis.isin(NO_TUMOUR),
        disagrees=conflicts(rows.answer, rows.diagnosis),
        is_sent=rows.is_sent.astype(bool),
    )


@dataclass(frozen=True)
class Tally:
    agreeing: int
    cases: int
    share: Share | None
    """None with too few patients to tell."""


@dataclass(frozen=True)
class Concordance:
    """Cases without an answer count in `cases` and `refused`, and in no tally."""

    cases: int
    refused: int
    refused_tumours: int
    disagreements: int
    finding: Tally
    sensitivity: Tally
    specificity: Tally
    type_agreement: Tally
    """Where the model names one of its three types, and the diagnosis any kind of tumour."""

    @classmethod
    def of(cls, diagnosed: pd.DataFrame) -> Self:
        """Compute it for any rows of `read_diagnosed`."""
        answered, has_tumour = diagnosed.answered, diagnosed.has_tumour
        is_right = (diagnosed.answer != Label.NONE) == has_tumour
        is_typed = diagnosed.answer.isin(TUMOUR_TYPES) & (diagnosed.diagnosis != Label.TUMOUR)

        def tally(agrees: pd.Series, among: pd.Series) -> Tally:
            hits = agrees[among]
            return Tally(int(hits.sum()), len(hits), share_of(hits, diagnosed.patient[among]))

        return cls(
            cases=len(diagnosed),
            refused=int((~answered).sum()),
            refused_tumours=int((~answered & has_tumour).sum()),
            disagreements=int(diagnosed.disagrees.sum()),
            finding=tally(is_right, answered),
            sensitivity=tally(is_right, answered & has_tumour),
            specificity=tally(is_right, answered & ~has_tumour),
            type_agreement=tally(~diagnosed.disagrees, is_typed & has_tumour),
        )


def by_source(diagnosed: pd.DataFrame) -> dict[Source, Concordance]:
    """Return the concordance with stated and with extracted diagnoses, which are never pooled."""
    return {source: Concordance.of(diagnosed[diagnosed.source == source]) for source in Source}
