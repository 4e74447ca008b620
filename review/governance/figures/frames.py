"""The tables that a report is computed from. They hold single studies, so none is ever shown."""

from collections import defaultdict
from datetime import datetime
from typing import Any

import pandas as pd
from sqlalchemy import ColumnElement, String, select, type_coerce
from sqlmodel import col

from candidscan.bench.scoring.factors import AGE_BANDS, band
from candidscan.data.vocabulary import Label
from candidscan.review.statistics.period import Period
from candidscan.service.accounts.user import PACS
from candidscan.service.storage.database import Database
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.storage.review_tables import ImportedDiagnosis, Profile
from candidscan.service.vocabulary import UNKNOWN, Outcome

SEXES = {"F": "female", "M": "male", "O": "other"}
TIMES = ("received_at", "last_image_at", "finished_at", "delivered_at")
OF_A_STUDY = ("outcome", "case_id", "finding", "label", "verdict", "scanner", "age_years", "sex")
OF_A_SERIES = ("sequence", "plane", "ood_band")
TRAITS = ("scanner", "sex", "age")
ANALYSED = (Outcome.ANALYSED, Outcome.REFUSED)
_LEADS, _MANUAL = col(Profile.leads_case), col(Profile.owner_id) != PACS.id


def read_studies(
    database: Database, which: ColumnElement[bool], *, latest: int | None = None
) -> pd.DataFrame:
    """A row for each received study, in the order of arrival, with its `age` band.

    `sequence`, `plane` and `ood_band` are of the one series that stands for its case. They, `age`
    and `sex` are missing once the case is deleted.
    """
    query = (
        select(
            *(_unparsed(getattr(ReceivedStudy, name)).label(name) for name in TIMES),
            *(getattr(ReceivedStudy, name) for name in OF_A_STUDY),
            *(getattr(Profile, name) for name in OF_A_SERIES),
        )
        .outerjoin(Profile, (col(Profile.case_id) == ReceivedStudy.case_id) & _LEADS)
        .where(which)
        .order_by(col(ReceivedStudy.received_at).desc())
    )
    studies = database.frame(query.limit(latest)).iloc[::-1].reset_index(drop=True)
    bands = {age: band(age, AGE_BANDS) for age in studies.age_years.dropna().unique()}
    is_kept = studies.case_id.notna()
    return studies.assign(
        **{name: _times(studies[name]) for name in TIMES},
        age=studies.age_years.map(bands).astype(object).fillna(UNKNOWN).where(is_kept),
        sex=studies.sex.map(SEXES).astype(object).fillna(UNKNOWN).where(is_kept),
    )


def read_uploaded_cases(
    database: Database, which: ColumnElement[bool], *, latest: int | None = None
) -> pd.DataFrame:
    """Manual uploads, with those columns of `read_studies` that drift needs.

    Only the vendor is known of their scanner, and nothing of their patient.
    """
    query = (
        select(
            _unparsed(Profile.created_at).label("received_at"),
            col(Profile.vendor).label("scanner"),
            (col(Profile.label) != Label.NONE).label("finding"),
            *(getattr(Profile, name) for name in ("verdict", *OF_A_SERIES)),
        )
        .where(which, _LEADS, _MANUAL)
        .order_by(col(Profile.created_at).desc())
    )
    cases = database.frame(query.limit(latest)).iloc[::-1].reset_index(drop=True)
    return cases.assign(received_at=_times(cases.received_at), age=None, sex=None)


def arrival(studies: pd.DataFrame, position: int) -> datetime:
    """When the study at that position came, to the minute."""
    moment: datetime = studies.received_at.iloc[position].floor("min").to_pydatetime()
    return moment


def with_traits(rows: pd.DataFrame, studies: pd.DataFrame) -> pd.DataFrame:
    """Rows that have a `case_id`, with their study's `TRAITS`. Those of no study are left out."""
    cases = studies.loc[studies.case_id.notna(), ["case_id", *TRAITS]]
    return rows.astype({"case_id": object}).merge(cases.astype(object), on="case_id")


def sequences_of_diagnosed(database: Database) -> dict[str, str]:
    """Such as "flair + t1c", by the ID of each answered case with an imported diagnosis."""
    query = (
        select(col(Profile.case_id), col(Profile.sequence))
        .join(ImportedDiagnosis, col(ImportedDiagnosis.case_id) == Profile.case_id)
        .where(col(Profile.label).is_not(None))
    )
    sequences = defaultdict(set)
    with database.engine.connect() as connection:
        for case_id, sequence in connection.execute(query):
            sequences[case_id].add(sequence)
    return {case_id: " + ".join(sorted(own)) for case_id, own in sequences.items()}


def of_received_studies(period: Period) -> ColumnElement[bool]:
    """Chooses the profiles of the period's studies, even of series that came after it."""
    cases = select(col(ReceivedStudy.case_id)).where(period.holds(ReceivedStudy.received_at))
    return col(Profile.case_id).in_(cases)


def of_manual_uploads(period: Period) -> ColumnElement[bool]:
    """Chooses the profiles of what people uploaded in the period."""
    return _MANUAL & period.holds(Profile.created_at)


def _unparsed(column: Any) -> ColumnElement[str]:
    """pandas parses a column of times much sooner than SQLAlchemy parses each."""
    return type_coerce(column, String)


def _times(column: pd.Series) -> pd.Series:
    return pd.to_datetime(column, utc=True, format="ISO8601").dt.as_unit("us")
