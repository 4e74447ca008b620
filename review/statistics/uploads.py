"""The table that all statistics start from: each scan once for each model, with its reviews."""

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, Integer, String, case, cast, select, true
from sqlalchemy.orm import aliased
from sqlmodel import col, func

from candidscan.review.readings import Diagnosis
from candidscan.service.policy import read_policy
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import Profile, Read, Report
from candidscan.service.vocabulary import Factor, ReadPurpose, ReportStatus

UNANSWERED = "unanswered"
GATE_SIGNS = 12
"""How much of a gate's hash the `gate` column holds."""
SEPARATOR = "\x1f"
ALL = true()
# An import reports just the disagreements, so its reports belong in no rate.
BY_A_USER = ~col(Report.imported)


def read_uploads(database: Database, profiles: ColumnElement[bool] = ALL) -> pd.DataFrame:
    """A row for each counted analysis, with its `Factor` values, `label`, `week` and `gate`.

    `profiles` chooses among them. `case` numbers the cases, whose IDs are in `case_id`.
    `true_label` is that of a settled report, or else of an audit read. A withdrawn report still
    counts as `reported`, unless it was unsettled and the audit may read its scan instead.
    """
    uploads = _profiles(database, profiles)
    ids = pd.Index(uploads.pop("analysis_id"), object)
    settled = case((col(Report.independent), col(Report.true_label)))
    audits = select(col(Read.analysis_id), col(Read.label)).where(
        col(Read.purpose) == ReadPurpose.AUDIT
    )
    withdrawn = select(col(Profile.analysis_id), col(Profile.withdrawn_label)).where(
        col(Profile.report_withdrawn),
        col(Profile.consent_withdrawn) | col(Profile.withdrawn_label).is_not(None),
    )
    truths = np.full(len(ids), None)
    for flag, query in {
        "audited": audits,
        "withdrawn": withdrawn,
        "reported": select(col(Report.analysis_id), settled).where(BY_A_USER),
    }.items():
        own, labels = database.frame(query).to_numpy(object).T
        rows = ids.get_indexer(own)
        uploads[flag] = np.isin(np.arange(len(ids)), rows)
        truths[rows[rows >= 0]] = labels[rows >= 0]
    uploads["reported"] |= uploads.pop("withdrawn")
    uploads["audited"] &= uploads.drawn & ~uploads.reported
    truths[~(uploads.audited | uploads.reported)] = None
    uploads["true_label"] = pd.Categorical(truths)
    return uploads.assign(confirmed=ids.isin(_confirmed(database)) * 1, uploads=1)


def _profiles(database: Database, which: ColumnElement[bool]) -> pd.DataFrame:
    """Each column travels as one joined text, which is several times quicker than rows.

    One pass feeds every aggregate, so their orders agree. None may be NULL, which joining skips.
    """
    with database.session() as session:
        drawn = col(Profile.lot) < read_policy(session).audit_share
    flags = {
        "drawn": drawn,
        "auditable": col(Profile.auditable),
        "consent_withdrawn": col(Profile.consent_withdrawn),
        "leads_case": col(Profile.leads_case),
    }
    texts = {
        **{
            str(name): getattr(Profile, name)
            for name in (*Factor, "ood_band", "case_id", "analysis_id")
        },
        "label": case(
            (col(Profile.other_kind), Diagnosis.OTHER_TUMOUR.value),
            else_=func.coalesce(Profile.label, UNANSWERED),
        ),
        "gate": func.substr(Profile.gate, 1, GATE_SIGNS),
        "week": cast(col(Profile.week), String),
        **{name: cast(cast(flag, Integer), String) for name, flag in flags.items()},
    }
    query = select(*(func.aggregate_strings(each, SEPARATOR) for each in texts.values()))
    with database.session() as session:
        joined = session.connection().execute(query.where(col(Profile.counted), which)).one()
    columns = {}
    for name, text in zip(texts, joined, strict=True):
        cells = np.array([] if text is None else text.split(SEPARATOR), object)
        if name == "analysis_id":
            columns[name] = pd.Series(cells, dtype=object)
            continue
        codes, values = pd.factorize(cells, sort=name != "case_id")
        if name == "case_id":
            columns["case"], columns[name] = codes, pd.Series(cells, dtype=object)
        elif name == "week" or name in flags:
            columns[name] = values.astype(int).astype(bool if name in flags else int)[codes]
        else:
            columns[name] = pd.Categorical.from_codes(codes, values)
    return pd.DataFrame(columns)


def _confirmed(database: Database) -> list[str]:
    """A report on any repeat of a scan counts, and counts once."""
    twin = aliased(Profile)
    confirmed = select(col(Report.analysis_id)).where(
        col(Report.status) == ReportStatus.CONFIRMED, BY_A_USER
    )
    same = (col(twin.fingerprint) == Profile.fingerprint) & (col(twin.model) == Profile.model)
    query = (
        select(col(twin.analysis_id))
        .join(Profile, same)
        .where(col(Profile.analysis_id).in_(confirmed))
    )
    with database.session() as session:
        return list(session.connection().scalars(query))
