"""A large made-up site for the benchmark: one stored scan, under many rows with random traits."""

from collections import defaultdict
from datetime import timedelta
from typing import Any

import numpy as np
from sqlalchemy import insert
from sqlmodel import SQLModel

from candidscan.bench.scoring.factors import SIZE_BANDS
from candidscan.data.sample import built_in_sample
from candidscan.data.vocabulary import VENDORS, FileKind, Label, Plane, Sequence
from candidscan.experiments.simulation.replay import simulated_account
from candidscan.inference.analysis import Verdict
from candidscan.review.records import RecordsWithReview
from candidscan.service.accounts.user import User
from candidscan.service.intake.receiving import Intake, receive
from candidscan.service.storage.audit_log import SAW_SCAN
from candidscan.service.storage.embeddings import packed
from candidscan.service.storage.review_tables import (
    Embedding,
    Event,
    Read,
    Report,
    SeriesProfile,
    StudyProfile,
)
from candidscan.service.storage.tables import StoredAnalysis, StoredCase, StoredResult, new_id, now
from candidscan.service.vocabulary import (
    DECIDED,
    Consent,
    Priority,
    ReadPurpose,
    ReportKind,
    ReportStatus,
    Role,
)

DAYS, BLOCK, WIDTH = 730, 5000, 384
TRAITS: dict[str, list[Any]] = {
    "sequence": list(Sequence),
    "plane": list(Plane),
    "vendor": list(VENDORS),
    "file_kind": list(FileKind),
    "lesion_size": list(SIZE_BANDS.values()),
    "cluster": [f"look {number}" for number in range(1, 101)],
    "ood_band": ["0.0 to 0.1", "0.1 to 0.2", "0.2 to 0.3"],
}


def fill_synthetic(records: RecordsWithReview, *, analyses: int, reports: int) -> User:
    """Return an admin. Independent traits are the worst case, since few rows can be grouped."""
    admin, owner = (simulated_account(records, role, role) for role in (Role.ADMIN, Role.CLINICIAN))
    (real,) = receive(records, Intake(records.analyses, owner), [built_in_sample()]).analyses
    (result,) = records.results.of_case(real.case_id)
    rng = np.random.default_rng(0)
    reported = rng.permutation(analyses) < reports
    for start in range(0, analyses, BLOCK):
        rows: dict[type[SQLModel], list[dict[str, Any]]] = defaultdict(list)
        for is_reported in reported[start : start + BLOCK]:
            for table, row in _rows_of_one(real, result, owner, admin, is_reported, rng).items():
                rows[table].append(row)
        with records.database.writing() as session:
            for table in rows:  # each comes after those that it refers to
                session.connection().execute(insert(table), rows[table])
    return admin


def _rows_of_one(
    real: StoredAnalysis,
    result: StoredResult,
    owner: User,
    admin: User,
    is_reported: bool,
    rng: np.random.Generator,
) -> dict[type[SQLModel], dict[str, Any]]:
    def pick(values: Any) -> Any:
        return list(values)[int(rng.random() * len(values))]

    own, at, draw = new_id(), now() - timedelta(days=DAYS * rng.random()), rng.random()
    of, dated = {"analysis_id": own}, {"created_at": at}
    gate = {"gate": real.answer["models"][0]["weights_sha256"]}
    model = "tumour made-up" if at < now() - timedelta(days=DAYS / 2) else real.model
    traits = {name: pick(values) for name, values in TRAITS.items()}
    answer = {"model": model, "error_risk": rng.random(), "label": pick(Label)}
    answer |= {"id": own, "case_id": own, "analysis_ids": [own], "verdict": pick(Verdict)}
    about = of | {"case_id": own, "result_id": own}
    scan = {"fingerprint": own, "auditable": True, "vendor": traits["vendor"]}
    study = {"study": own, "audit_draw": draw, "analysed_at": at, "other_kind": False}
    rows: dict[type[SQLModel], dict[str, Any]] = {
        StoredCase: {"id": own, "owner_id": owner.id, "upload_id": own, "consent": Consent.REVIEW}
        | dated,
        StoredAnalysis: vars(real) | {"id": own, "case_id": own} | dated,
        StoredResult: vars(result) | answer | dated,
        SeriesProfile: of | scan | {"finding": True},
        StudyProfile: about | traits | gate | scan | study,
        Embedding: of
        | gate
        | {"vector": packed(rng.standard_normal(WIDTH, np.float32) / WIDTH**0.5)},
        Event: of | {"actor_id": owner.id, "actor": owner.name, "action": SAW_SCAN, "subject": own},
    }
    if is_reported:
        status = pick((ReportStatus.OPEN, *DECIDED))
        claim = {
            "reporter_id": owner.id,
            "kind": pick(ReportKind),
            "comment": "",
            "priority": pick(Priority),
        }
        settled = {"independent": status in DECIDED, "true_label": pick(Label)}
        rows[Report] = about | dated | claim | settled | {"status": status, "decided_at": at}
    elif draw < 0.09:  # of a tenth that is drawn
        rows[Read] = about | {
            "analysis_id": None,
            "purpose": ReadPurpose.AUDIT,
            "reader_id": admin.id,
            "label": pick(Label),
        }
    return rows
