"""The studies that came in a period, in the order of arrival. A row is one study: never show it."""

from enum import StrEnum
from typing import Any

import pandas as pd
from sqlalchemy import ColumnElement, String, select, type_coerce
from sqlmodel import col, func

from candidscan.bench.scoring.factors import AGE_BANDS, band
from candidscan.review.statistics.models import is_owed_by, read_answers
from candidscan.review.statistics.studies import PATIENT, Query, parsed_times
from candidscan.service.accounts.user import PACS
from candidscan.service.intake.results import IS_SERVED
from candidscan.service.storage.database import Database
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.storage.review_tables import Report, StudyProfile
from candidscan.service.storage.reviews import BY_A_PERSON
from candidscan.service.storage.tables import PatientLink, ResultStatus, StoredCase, StoredResult
from candidscan.service.vocabulary import UNKNOWN, Outcome

SEXES = {"F": "female", "M": "male", "O": "other"}
TIMES = ("received_at", "last_image_at", "finished_at", "delivered_at")
OF_THE_RESULT = ("finding", "label", "verdict", "model")
OF_THE_PROFILE = ("sequence", "plane", "file_kind", "ood_band", "gate")
NO_ANSWER = "no answer"
ANALYSED = (Outcome.ANALYSED, Outcome.REFUSED)


class Population(StrEnum):
    """The two are never pooled in the governance report, nor in the test for drift."""

    RECEIVED = "received studies"
    UPLOADS = "manual uploads"


def read_received(
    database: Database, which: ColumnElement[bool], *, latest: int | None = None
) -> pd.DataFrame:
    """Return a row for each received study, with its served result, `patient` and `age` band.

    Of a deleted case, only the times, the outcome, the scanner and the finding are left.
    """
    query: Query = (
        select(
            *(_unparsed(getattr(ReceivedStudy, name)).label(name) for name in TIMES),
            *(getattr(ReceivedStudy, name) for name in ("outcome", "case_id", "scanner")),
            *(getattr(ReceivedStudy, name) for name in ("age_years", "sex")),
            *(
                func.coalesce(getattr(StoredResult, name), getattr(ReceivedStudy, name)).label(name)
                for name in OF_THE_RESULT
            ),
            func.coalesce(PATIENT, ReceivedStudy.id).label("patient"),
        )
        .select_from(ReceivedStudy)
        .outerjoin(StoredCase, col(StoredCase.id) == ReceivedStudy.case_id)
    )
    query = _described(query, IS_SERVED).where(which)
    studies = _in_order(database, query, ReceivedStudy.received_at, latest)
    bands = {age: band(age, AGE_BANDS) for age in studies.age_years.dropna().unique()}
    is_kept = studies.case_id.notna()
    return studies.assign(
        **{name: parsed_times(studies[name]) for name in TIMES},
        age=studies.age_years.map(bands).astype(object).fillna(UNKNOWN).where(is_kept),
        sex=studies.sex.map(SEXES).astype(object).fillna(UNKNOWN).where(is_kept),
        reported=studies.reported.where(is_kept),
    )


def read_uploaded(
    database: Database, which: ColumnElement[bool], *, latest: int | None = None
) -> pd.DataFrame:
    """Return a row for each manual upload, with its first result. A repeat is left out.

    It has those columns of `read_received` that drift needs. Only the vendor is known of the
    scanner, and nothing of the patient's age or sex.
    """
    query: Query = select(
        _unparsed(StoredCase.created_at).label("received_at"),
        col(StudyProfile.vendor).label("scanner"),
        col(StudyProfile.study),
        col(StudyProfile.case_id),
        *(getattr(StoredResult, name) for name in OF_THE_RESULT),
    ).select_from(StoredCase)
    is_first = (col(StoredResult.version) == 1) & (col(StoredResult.status) != ResultStatus.SHADOW)
    query = _described(query, is_first).where(which, col(StoredCase.owner_id) != PACS.id)
    query = query.where(col(StudyProfile.study).is_not(None))
    cases = _in_order(database, query, StoredCase.created_at, latest).drop_duplicates("study")
    return cases.assign(received_at=parsed_times(cases.received_at), age=None, sex=None)


def with_answers_of(
    database: Database, model: str, studies: pd.DataFrame, population: Population
) -> pd.DataFrame:
    """Put one model's answers in the place of the served ones, from its first answer on.

    A study that it owes one gets the verdict `NO_ANSWER`. The other studies are left out, and so
    are deleted ones, whose answers can no longer be told apart.
    """
    answers = read_answers(database, model)
    is_own = answers.model == model
    is_answered = studies.case_id.isin(answers.case_id[is_own])
    version = studies.case_id.map(dict(zip(answers.case_id, answers.model, strict=True)))
    arrivals = studies.assign(
        at=studies.received_at, received=population is Population.RECEIVED, version=version
    )
    is_silent = is_answered.cummax() & studies.case_id.notna() & version.isna()
    kept = studies[is_answered | (is_silent & is_owed_by(database, model, arrivals))]
    own = answers[is_own].set_index("case_id").reindex(kept.case_id).set_axis(kept.index)
    return kept.assign(
        finding=own.finding, verdict=own.verdict.fillna(NO_ANSWER), model=model, reported=None
    )


def _described(query: Query, which_result: ColumnElement[bool]) -> Query:
    reported = select(col(Report.id)).where(col(Report.case_id) == StoredCase.id, BY_A_PERSON)
    traits = (getattr(StudyProfile, name) for name in OF_THE_PROFILE)
    return (
        query.add_columns(*traits, reported.exists().label("reported"))
        .outerjoin(StoredResult, (col(StoredResult.case_id) == StoredCase.id) & which_result)
        .outerjoin(StudyProfile, col(StudyProfile.result_id) == StoredResult.id)
        .outerjoin(PatientLink, col(PatientLink.case_id) == StoredCase.id)
    )


def _in_order(database: Database, query: Query, at: Any, latest: int | None) -> pd.DataFrame:
    rows = database.frame(query.order_by(at.desc()).limit(latest))
    return rows.iloc[::-1].reset_index(drop=True)


def _unparsed(column: Any) -> ColumnElement[str]:
    return type_coerce(column, String)
