"""Received studies written straight into a site's tables, so that thousands take a moment."""

from datetime import UTC, datetime, timedelta

import numpy as np
from sqlalchemy import insert

from candidscan.review.governance.governance_report import make_governance_report
from candidscan.review.readings import label_of
from candidscan.review.statistics.period import Period
from candidscan.service.accounts.user import OPERATOR, PACS
from candidscan.service.storage.product_tables import Product
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.storage.review_tables import (
    ImportedDiagnosis,
    Read,
    Report,
    SeriesProfile,
    StudyProfile,
)
from candidscan.service.storage.tables import (
    Account,
    PatientLink,
    StoredAnalysis,
    StoredCase,
    StoredResult,
    new_id,
)

MARCH = datetime(2026, 3, 1, tzinfo=UTC)
OLD, NEW = "Siemens Skyra 3 T (a3f1)", "GE Signa 1.5 T (0c3e)"
TABLES = (Account, StoredCase, PatientLink, StoredAnalysis, StoredResult, StudyProfile)
TABLES += (SeriesProfile, Read, Report, ImportedDiagnosis, Product)


class Ledger:
    """`add` notes studies, a minute apart unless told otherwise, and `report` stores them first."""

    def __init__(self, database, gate="", model="tumour 00000000"):
        self.database, self.gate, self.model, self.at = database, gate, model, MARCH
        self._rows = {table: [] for table in (*TABLES, ReceivedStudy)}
        self._reader = new_id()
        self._note(Account, id=self._reader, name=self._reader, role="reviewer", password_hash="")

    def add(self, count=1, *, at=None, apart=timedelta(minutes=1), **study):
        self.at = at or self.at
        for _ in range(count):
            self._add(**study)
            self.at += apart

    def register(self, name, removed_at=None):
        """A product that is watched from the next study on."""
        made = {"manufacturer": name, "device_model": "", "lesion_names": []}
        self._note(Product, name=name, **made, registered_at=self.at, removed_at=removed_at)

    def store(self):
        with self.database.writing() as session:
            for table, rows in self._rows.items():
                if rows:
                    session.connection().execute(insert(table), rows)
                rows.clear()

    def report(self, first=None, last=None, time_zone="UTC", model=None):
        self.store()
        period = Period.of(first, last, time_zone)
        return make_governance_report(OPERATOR, self.database, period, model)

    def _add(self, label="none", outcome="analysed", seconds=60, manual=False, **options):
        case = {key: options.pop(key) for key in _OF_A_CASE if key in options}
        study = {"channel": "C-STORE", "received_at": self.at, "last_image_at": self.at}
        study |= {"outcome": outcome, "scanner": OLD, "reasons": []}
        if outcome:
            study["finished_at"] = self.at + timedelta(seconds=seconds)
        if outcome in ("analysed", "refused"):
            label = label if outcome == "analysed" else None
            verdict, owner = "in_scope" if label else "refused", "someone" if manual else PACS.id
            study |= {"case_id": self._case(label, verdict, owner, **case), "model": self.model}
            study |= {"label": label, "finding": label and label != "none", "verdict": verdict}
        if not manual:
            self._note(ReceivedStudy, **study | {"id": new_id()} | options)

    def _case(self, label, verdict, owner, sequences=("t1c",), read=None, **truth):
        """`read` is a blind read, or "owed". `confirmed` is what a report's reviewer found.

        `shadows` holds other models' labels by name.
        """
        own = new_id()
        dated, about = {"case_id": own, "created_at": self.at}, {"case_id": own, "result_id": own}
        case = {"id": own, "owner_id": owner, "upload_id": "", "created_at": self.at}
        self._note(StoredCase, **case, code="CODE", consent="review")
        ids = [f"{own}-{position}" for position in range(len(sequences))]
        for position, (analysis, sequence) in enumerate(zip(ids, sequences, strict=True)):
            place = {"id": analysis, "position": position, "scan_id": analysis}
            self._note(StoredAnalysis, **dated | place, sequence=sequence, model="", answer={})
            # Without a profile, a starting site would take it for the first release's and read it.
            known = {"analysis_id": analysis, "fingerprint": analysis, "vendor": _PLAIN["vendor"]}
            self._note(SeriesProfile, **known, finding=None, auditable=label is not None)
        answer = {"label": label, "finding": label and label != "none", "verdict": verdict}
        self._note(
            StoredResult, **_RESULT | dated | answer, id=own, model=self.model, analysis_ids=ids
        )
        keys = {"fingerprint": own, "study": own, "analysis_id": ids[0], "analysed_at": self.at}
        audit = {"audit_draw": 0.0 if read else 0.999, "auditable": label is not None}
        traits = {"sequence": " + ".join(sorted(sequences)), "gate": self.gate}
        traits["ood_band"] = truth.get("ood_band", "0.1 to 0.2")
        self._note(StudyProfile, **_PLAIN | about | keys | audit | traits)
        for model, said in truth.get("shadows", {}).items():
            other = {"id": new_id(), "status": "shadow", "model": model, "analysis_ids": ids}
            other |= {"label": said, "finding": said != "none", "verdict": "in_scope"}
            other["created_at"] = self.at + timedelta(seconds=1)
            self._note(StoredResult, **_RESULT | dated | other)
            its = {"result_id": other["id"], "auditable": True}
            self._note(StudyProfile, **_PLAIN | about | keys | audit | traits | its)
        if "patient" in truth:
            self._note(PatientLink, case_id=own, patient=truth["patient"], shifted_date=None)
        if read not in (None, "owed"):
            self._note(Read, **about, id=own, purpose="audit", reader_id=self._reader, label=read)
        if "confirmed" in truth:
            settled = {"status": "confirmed", "independent": True, "true_label": truth["confirmed"]}
            claim = {"reporter_id": "someone", "kind": "other", "comment": ""}
            self._note(Report, **about | settled | claim, imported=truth.get("imported", False))
        if truth.get("diagnosis"):
            given = {"reading": truth["diagnosis"], "source": truth.get("source", "stated")}
            # These cases have no answers for the upkeep to report.
            self._note(ImportedDiagnosis, **about | given, is_sent=True)
        return own

    def _note(self, table, **row):
        if table is ReceivedStudy:
            row = dict.fromkeys(ReceivedStudy.model_fields) | row
        self._rows[table].append(row)


_OF_A_CASE = ("sequences", "read", "diagnosis", "source", "confirmed", "imported", "ood_band")
_OF_A_CASE += ("patient", "shadows")
_RESULT = {"version": 1, "status": "served", "cause": "first", "models": [], "headline": ""}
_RESULT |= {"answer_json": {}, "registrations": {}, "outlined": []}
_PLAIN = {"other_kind": False, "plane": "axial", "vendor": "Siemens", "file_kind": "dicom"}
_PLAIN |= {"lesion_size": "unknown", "cluster": "unknown"}


def a_month(ledger, studies=1000):
    """A new scanner half-way, on which the model does worse. Nothing else changes."""
    rng, apart = np.random.default_rng(0), timedelta(days=30) / studies

    def pick(*values, p=None):
        return values[rng.choice(len(values), p=p)]

    for number in range(studies):
        is_new = number >= studies / 2
        outcome = pick("analysed", "refused", "skipped", "failed", p=[0.84, 0.03, 0.125, 0.005])
        truth = pick("none", "glioma", "meningioma", "metastasis", p=[0.6, 0.25, 0.1, 0.05])
        label = label_of(truth).value
        if rng.random() < (0.2 if is_new else 0.05):
            label = "glioma" if truth == "none" else "none"
        reasons = {"skipped": ["It is not MRI."], "failed": ["Its worker crashed 3 times."]}
        ledger.add(
            apart=apart,
            outcome=outcome,
            label=label,
            reasons=reasons.get(outcome, []),
            seconds=60 + rng.gamma(2, 15),
            scanner=NEW if is_new else OLD,
            sex=pick("F", "M"),
            age_years=int(rng.integers(16, 91)),
            sequences=("t1c", "flair")[:: pick(1, -1)],
            ood_band=pick("0.1 to 0.2", "0.2 to 0.3"),
            read=truth if rng.random() < 0.2 else None,
            diagnosis=truth if rng.random() < 0.5 else None,
        )
