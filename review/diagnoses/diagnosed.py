"""The table that concordance starts from: each case with an imported diagnosis."""

from datetime import datetime
from typing import Any

import pandas as pd
from sqlalchemy import Select, select
from sqlmodel import col, func

from candidscan.data.vocabulary import Label
from candidscan.review.readings import label_of, readings_conflict
from candidscan.service.storage.database import Database
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.storage.review_tables import ImportedDiagnosis
from candidscan.service.storage.tables import StoredCase

AT = func.coalesce(ReceivedStudy.received_at, StoredCase.created_at)


def diagnosed_cases(
    database: Database, start: datetime | None = None, end: datetime | None = None
) -> pd.DataFrame:
    """A row for each case that came from `start` until before `end`, the earliest first.

    The columns are `case_id`, `study_id` (None for an upload), `at`, `model`, the model's
    `finding` and `label` for the whole study (None if refused), `true_finding`, `true_label` (a
    `Label`), `diagnosis` (a `Reading`, which may be narrower), `source`, `disagrees` and `is_sent`.
    """
    period = [*([start <= AT] if start else []), *([end > AT] if end else [])]
    rows = database.frame(_diagnosed().where(*period).order_by(AT)).astype(object)
    rows = rows.where(rows.notna(), None)
    truths = [label_of(each).value for each in rows.diagnosis]
    pairs = list(zip(rows.label, rows.diagnosis, strict=True))
    return rows.assign(
        at=pd.to_datetime(rows["at"], utc=True),
        finding=pd.Series([label and label != Label.NONE for label, _ in pairs], dtype=object),
        true_label=pd.Series(truths, dtype=object),
        true_finding=pd.Series([each != Label.NONE for each in truths], dtype=bool),
        disagrees=pd.Series([disagrees(*pair) for pair in pairs], dtype=bool),
        is_sent=rows.is_sent.astype(bool),
    )


def disagrees(label: str | None, diagnosis: str) -> bool:
    """A refusal is no answer, so it disagrees with nothing."""
    return label is not None and readings_conflict(label, diagnosis)


def _diagnosed() -> Select[*tuple[object, ...]]:
    """A received study's own answer comes first, since late series may have changed it."""
    columns: tuple[Any, ...] = (
        col(ImportedDiagnosis.case_id),
        col(ReceivedStudy.id).label("study_id"),
        AT.label("at"),
        func.coalesce(ReceivedStudy.model, ImportedDiagnosis.model).label("model"),
        func.coalesce(ReceivedStudy.label, ImportedDiagnosis.answer).label("label"),
        col(ImportedDiagnosis.reading).label("diagnosis"),
        col(ImportedDiagnosis.source),
        col(ImportedDiagnosis.is_sent),
    )
    return (
        select(*columns)
        .join(StoredCase, col(StoredCase.id) == ImportedDiagnosis.case_id)
        .outerjoin(ReceivedStudy, col(ReceivedStudy.case_id) == ImportedDiagnosis.case_id)
    )
