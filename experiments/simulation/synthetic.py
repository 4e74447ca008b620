"""A large made-up site for the benchmark: one stored scan, under many rows with random traits."""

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
from candidscan.service.intake.profiles import week_of
from candidscan.service.intake.receiving import receive
from candidscan.service.intake.sorting import Intake
from candidscan.service.storage.audit_log import SAW_SCAN
from candidscan.service.storage.embeddings import packed
from candidscan.service.storage.review_tables import Embedding, Event, Profile, Read, Report
from candidscan.service.storage.tables import StoredAnalysis, StoredCase, new_id, now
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
    "verdict": list(Verdict),
    "cluster": [f"look {number}" for number in range(1, 101)],
    "label": list(Label),
    "ood_band": ["0.0 to 0.1", "0.1 to 0.2", "0.2 to 0.3"],
}


def fill_synthetic(records: RecordsWithReview, *, analyses: int, reports: int) -> User:
    """Returns an admin. Independent traits are the worst case, since few rows can be grouped."""
    admin, owner = (simulated_account(records, role, role) for role in (Role.ADMIN, Role.CLINICIAN))
    (real,) = receive(records, Intake(records.analyses, owner), [built_in_sample()]).analyses
    rng = np.random.default_rng(0)
    reported = rng.permutation(analyses) < reports
    for start in range(0, analyses, BLOCK):
        rows: dict[type[SQLModel], list[dict[str, Any]]] = {
            table: []
            for table in (StoredCase, StoredAnalysis, Profile, Embedding, Report, Read, Event)
        }
        for is_reported in reported[start : start + BLOCK]:
            for table, row in _rows_of_one(real, owner, admin, is_reported, rng).items():
                rows[table].append(row)
        with records.database.writing() as session:
            for table in (table for table in rows if rows[table]):
                session.connection().execute(insert(table), rows[table])
    return admin


def _rows_of_one(
    real: StoredAnalysis,
    owner: User,
    admin: User,
    is_reported: bool,
    rng: np.random.Generator,
) -> dict[type[SQLModel], dict[str, Any]]:
    def pick(values: Any) -> Any:
        return list(values)[int(rng.random() * len(values))]

    own, at, lot = new_id(), now() - timedelta(days=DAYS * rng.random()), rng.random()
    of, dated = {"analysis_id": own}, {"created_at": at}
    gate = {"gate": real.answer["models"][0]["weights_sha256"]}
    model = "tumour made-up" if at < now() - timedelta(days=DAYS / 2) else real.model
    traits = {name: pick(values) for name, values in TRAITS.items()}
    traits |= gate | {"model": model, "error_risk": rng.random()}
    flags = dict.fromkeys(("auditable", "counted", "leads_case"), True)
    keys = {
        "case_id": own,
        "owner_id": owner.id,
        "fingerprint": own,
        "week": week_of(at.date()),
        "lot": lot,
    }
    rows: dict[type[SQLModel], dict[str, Any]] = {
        StoredCase: {"id": own, "owner_id": owner.id, "upload_id": own, "consent": Consent.REVIEW}
        | dated,
        StoredAnalysis: vars(real) | {"id": own, "case_id": own} | dated,
        Profile: of | dated | traits | flags | keys,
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
        rows[Report] = of | dated | claim | settled | {"status": status, "decided_at": at}
    elif lot < 0.09:  # of a tenth that is drawn
        rows[Read] = of | {
            "purpose": ReadPurpose.AUDIT,
            "reader_id": admin.id,
            "label": pick(Label),
        }
    return rows
