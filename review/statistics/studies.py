"""The stored results as tables, from which accuracy, concordance and patterns are computed."""

from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import Integer, Select, String, case, cast, false, literal, select, true
from sqlmodel import col, func

from candidscan.data.vocabulary import Label
from candidscan.review.readings import NO_TUMOUR, Diagnosis, readings_conflict
from candidscan.service.accounts.user import PACS
from candidscan.service.policy import Policies
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import DeletedResult, DeletedReview, StudyProfile
from candidscan.service.storage.reviews import select_reviews
from candidscan.service.storage.tables import PatientLink, ResultStatus, StoredCase, StoredResult
from candidscan.service.vocabulary import REVIEWABLE, Factor, ReportStatus, ReviewKind

Query = Select[*tuple[Any, ...]]
UNANSWERED = "unanswered"
SEPARATOR = "\x1f"
FACTOR_COLUMNS: dict[str, Any] = {
    factor.value: getattr(StoredResult if hasattr(StoredResult, factor) else StudyProfile, factor)
    for factor in Factor
}
PATIENT = func.coalesce(PatientLink.patient, StudyProfile.study)
"""The linked patient where the site has one, and otherwise the study."""
GROUPS = (*FACTOR_COLUMNS, "answer", "gate")
TIMES = ("at", "analysed_at", "made_at")
FLAGS = ("received", "auditable", "drawn", "consent_withdrawn", "deleted", "shadow")
OF_A_REVIEW = ("result_id", "kind", "true_label", "status", "of_unmarked_series")
OF_THE_ARRIVAL = ["case_id", "at", "received", "auditable", "consent_withdrawn", "deleted"]


def read_results(database: Database, *, with_shadows: bool = False) -> pd.DataFrame:
    """Return a row for every version of every case's result, deleted or not, oldest first.

    The columns are each `Factor`, `result_id`, `case_id`, `gate`, `at` (the case's time),
    `analysed_at`, `study` and `patient` (both numbered), `answer` (a `Reading` or `UNANSWERED`),
    and each of `FLAGS`. A deleted case has IDs that lead nowhere, and is a patient of its own.
    A shadow's result follows the served one that rests on the same series.
    """
    share = Policies(database).current.audit_share
    sources = (_deleted_results(with_shadows), _stored_results(with_shadows))
    results = pd.concat([_read_columns(database, each, share) for each in sources])
    results = results.reset_index(drop=True)
    study = pd.factorize(results.study)[0]
    # A link on any copy of a study tells whose it is.
    links = pd.Series(pd.factorize(results.patient.mask(results.patient == ""))[0])
    linked = links.groupby(study).transform("max").to_numpy(int)
    results = results.assign(
        study=study,
        patient=np.where(linked < 0, study, len(results) + linked),
        **{name: pd.Categorical(results[name]) for name in GROUPS},
        **{name: parsed_times(results[name]) for name in TIMES},
        **{name: results[name] == "1" for name in FLAGS},
    )
    results = results.sort_values(["analysed_at", "made_at"], kind="stable", ignore_index=True)
    return results.drop(columns="made_at")


def read_studies(database: Database, results: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return a row for each study and each model that gave it a result, with the study's reviews.

    To the columns of `results` it adds `true_label`, and the flags `reported`, `audited` and
    `confirmed`. One truth serves all of a study's models. Of one model's results, the row holds
    the one that was reviewed, and otherwise the latest that is auditable. So an error stays
    counted when its study is analysed again, sent twice or deleted. A shadow is scored on the
    series on which the serving model is. A refusal has no `model`.
    """
    results = read_results(database) if results is None else results
    reviews = _read_reviews(database, results)
    truths = reviews.dropna(subset="true_label").drop_duplicates("study")
    rank = results.auditable * 1
    for step, chosen in enumerate((reviews, reviews[reviews.confirmed], truths), start=1):
        rank += results.result_id.isin(chosen.result_id) * 2**step
    if results.shadow.any():
        rank = rank.mask(results.shadow).groupby(results.case_id).ffill().fillna(0)
    pair = results.groupby(["study", "model"], observed=True, sort=False).ngroup()
    scored = rank[::-1].groupby(pair).idxmax()
    preference = 4 * results.auditable + 2 * ~results.consent_withdrawn + ~results.deleted
    arrival = preference.groupby(pair).idxmax()
    studies = results.loc[scored].reset_index(drop=True)
    studies[OF_THE_ARRIVAL] = results.loc[arrival, OF_THE_ARRIVAL].reset_index(drop=True)
    is_confirmed = results.result_id.isin(reviews.result_id[reviews.confirmed])
    reported = studies.study.isin(reviews.study[reviews.is_report])
    audited = studies.study.isin(reviews.study[~reviews.is_report]) & studies.drawn & ~reported
    truth = studies.study.map(truths.set_index("study").true_label).where(reported | audited)
    # The retention period is blind to the answer, so a study that it took unread is as if undrawn.
    expired = studies.deleted & ~studies.consent_withdrawn
    return studies.assign(
        model=studies.model.where(studies.answer != UNANSWERED).cat.remove_unused_categories(),
        drawn=studies.drawn & (audited | reported | ~expired),
        reported=reported,
        audited=audited,
        confirmed=is_confirmed.groupby(pair).any().to_numpy(bool),
        true_label=pd.Categorical(truth.astype(object)),
    )


def has_cases_without_result(database: Database) -> bool:
    """Return whether cases of an earlier release wait for their results, and are in no figure."""
    has_result = select(col(StoredResult.id)).where(col(StoredResult.case_id) == StoredCase.id)
    lacking = select(col(StoredCase.id)).where(~col(StoredCase.arriving), ~has_result.exists())
    return not database.frame(lacking.limit(1)).empty


def conflicts(answers: pd.Series, readings: pd.Series) -> pd.Series:
    """Return where an answer and a reading cannot both be true. What is missing agrees."""
    found = np.zeros(len(answers), bool)
    for (answer, reading), rows in answers.groupby([answers, readings]).indices.items():
        is_known = answer != UNANSWERED and pd.notna(reading)
        found[rows] = is_known and readings_conflict(answer, reading)
    return pd.Series(found, answers.index)


def parsed_times(column: pd.Series) -> pd.Series:
    """Parse a column of stored times, which pandas does much sooner than SQLAlchemy."""
    return pd.to_datetime(column, utc=True, format="ISO8601").dt.as_unit("us")


def _stored_results(with_shadows: bool) -> Query:
    own = ("result_id", "case_id", "study", "audit_draw", "auditable", "analysed_at", "gate")
    columns = FACTOR_COLUMNS | {name: getattr(StudyProfile, name) for name in (*own, "other_kind")}
    columns |= {
        "label": StoredResult.label,
        "at": StoredCase.created_at,
        "made_at": StoredResult.created_at,
        "shadow": col(StoredResult.status) == ResultStatus.SHADOW,
        "patient": func.coalesce(PatientLink.patient, ""),
        "received": col(StoredCase.owner_id) == PACS.id,
        "consent_withdrawn": col(StoredCase.consent).not_in(REVIEWABLE),
        "deleted": false(),
    }
    query = (
        select(*(column.label(name) for name, column in columns.items()))
        .select_from(StudyProfile)
        .join(StoredResult)
        .join(StoredCase)
        .outerjoin(PatientLink)
        .where(~col(StoredCase.arriving))
    )
    return query if with_shadows else query.where(col(StoredResult.status) != ResultStatus.SHADOW)


def _deleted_results(with_shadows: bool) -> Query:
    query: Query = select(
        DeletedResult,
        literal("").label("patient"),
        true().label("deleted"),
        col(DeletedResult.analysed_at).label("made_at"),
        col(DeletedResult.is_shadow).label("shadow"),
    )
    return query if with_shadows else query.where(~col(DeletedResult.is_shadow))


def _read_columns(database: Database, results: Query, audit_share: float) -> pd.DataFrame:
    """Fetch each column as one joined text, which is several times quicker than rows.

    One pass feeds every aggregate, so their orders agree. None may be NULL, which joining skips.
    """
    of = results.subquery().c
    answer = case(
        (of.other_kind, Diagnosis.OTHER_TUMOUR.value), else_=func.coalesce(of.label, UNANSWERED)
    )
    columns: dict[str, Any] = dict(of.items())
    columns |= {"answer": answer, "drawn": of.audit_draw < audit_share}
    texts = (
        {name: columns[name] for name in ("result_id", "case_id", "study", *GROUPS, "patient")}
        | {name: cast(columns[name], String) for name in TIMES}
        | {name: cast(cast(columns[name], Integer), String) for name in FLAGS}
    )
    query = select(*(func.aggregate_strings(each, SEPARATOR) for each in texts.values()))
    with database.engine.connect() as connection:
        joined = connection.execute(query).one()
    cells: list[list[str]] = [[] if text is None else text.split(SEPARATOR) for text in joined]
    return pd.DataFrame(dict(zip(texts, cells, strict=True)), dtype=object)


def _read_reviews(database: Database, results: pd.DataFrame) -> pd.DataFrame:
    """Return people's reports and the audit's reads, with the one to trust most first.

    A report outranks a read. Among equals, one that found its result wrong comes first.
    """
    queries = select_reviews()
    queries.append(select(*(getattr(DeletedReview, name) for name in OF_A_REVIEW)))
    reviews = pd.concat([database.frame(query).astype(object) for query in queries])
    reviews = reviews.merge(results[["result_id", "study", "answer"]], on="result_id")
    # An unsettled report that was withdrawn leaves its study to the audit, if that may read it.
    readable = results.study[results.auditable & ~results.consent_withdrawn]
    is_void = (reviews.kind == ReviewKind.WITHDRAWN) & reviews.true_label.isna()
    reviews = reviews[~(is_void & reviews.study.isin(readable))]
    # That one series shows no tumour says nothing of a mark on another.
    is_beside = reviews.of_unmarked_series.eq(other=True) & (reviews.answer != Label.NONE)
    truth = reviews.true_label.mask(is_beside & reviews.true_label.isin(NO_TUMOUR))
    reviews = reviews.assign(
        true_label=truth,
        is_report=reviews.kind != ReviewKind.READ,
        confirmed=reviews.status == ReportStatus.CONFIRMED,
        is_wrong=conflicts(reviews.answer, truth),
    )
    return reviews.sort_values(["is_report", "is_wrong"], ascending=False, kind="stable")
