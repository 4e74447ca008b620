"""Importing a table of final diagnoses or radiology reports."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlmodel import Session, select

from candidscan.review.diagnoses.disagreements import send_to_review, unsent
from candidscan.review.diagnoses.extraction import extracted_reading, stated_reading
from candidscan.review.diagnoses.matching import GIVEN_FOR_REVIEW, Index
from candidscan.review.diagnoses.rows import Entry, Reason
from candidscan.review.readings import Reading, narrowest
from candidscan.service.accounts.user import User
from candidscan.service.intake.results import served_result
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.database import Database
from candidscan.service.storage.keyed_hashes import KeyedHashes
from candidscan.service.storage.review_tables import ImportedDiagnosis
from candidscan.service.storage.reviews import drop_report, forget_diagnosis, reports_on
from candidscan.service.storage.tables import StoredCase
from candidscan.service.vocabulary import DECIDED, Role, Source

MAY_OVERTURN = (Reason.UNCERTAIN, Reason.AMENDED)
"""Beside such a row, another one on the same case is not certain either."""


@dataclass
class Summary:
    """What an import did, or would do. It holds no cell of the table."""

    rows: int
    dry_run: bool
    new: int = 0
    corrected: int = 0
    unchanged: int = 0
    """Cases, like `new` and `corrected`, and like `stated` and `extracted`, which divide them."""
    stated: int = 0
    extracted: int = 0
    zeros_restored: int = 0
    """Rows that fit a study only with leading zeros put back."""
    sent_to_review: int = 0
    awaiting_audit: int = 0
    """The site's disagreements that go to review after their blind read."""
    left_out: dict[Reason, list[int]] = field(default_factory=dict)
    """Row numbers."""

    def leave_out(self, reason: Reason, rows: Iterable[int]) -> None:
        for row in rows:
            self.left_out.setdefault(reason, []).append(row)


class _Said(NamedTuple):
    row: int
    source: Source
    reading: Reading | Reason


class Diagnoses:
    """Every method raises PermissionError for anyone but an admin."""

    def __init__(self, database: Database, hashes: KeyedHashes) -> None:
        self._database, self._hashes = database, hashes

    def take(self, admin: User, entries: list[Entry], *, dry_run: bool = False) -> Summary:
        """Store what is certain, in one transaction. Importing a table again changes nothing."""
        admin.require(Role.ADMIN)
        summary = Summary(len(entries), dry_run)
        said = self._by_case(entries, summary)
        with self._database.session() as session:
            earlier = {row.case_id: row for row in session.exec(select(ImportedDiagnosis))}
        changes = {}
        for case_id, rows in said.items():
            before = earlier.get(case_id)
            settled = _settled(rows, before, summary)
            if settled is None:
                continue
            summary.stated += settled[0] is Source.STATED
            summary.extracted += settled[0] is Source.EXTRACTED
            if before and (before.source, before.reading) == settled:
                summary.unchanged += 1
            else:
                summary.corrected += before is not None
                summary.new += before is None
                changes[case_id] = settled
        if not dry_run:
            self._store(admin, changes, summary)
            summary.sent_to_review = send_to_review(self._database)
            summary.awaiting_audit = len(unsent(self._database))
        left_out = summary.left_out
        summary.left_out = {each: sorted(left_out[each]) for each in Reason if each in left_out}
        return summary

    def forget_all(self, admin: User) -> int:
        """Remove every imported diagnosis with the report made from it, and return how many."""
        admin.require(Role.ADMIN)
        with self._database.writing() as session:
            cases = session.exec(select(ImportedDiagnosis.case_id)).all()
            for case_id in cases:
                forget_diagnosis(session, case_id)
            note(session, admin, "removed the imported diagnoses", f"{len(cases)} cases")
        return len(cases)

    def _by_case(self, entries: list[Entry], summary: Summary) -> dict[str, list[_Said]]:
        self._hashes.prepare()
        with self._database.session() as session:
            index = Index(session, self._hashes)
        said = defaultdict(list)
        for entry in entries:
            match = index.match(entry)
            if isinstance(match, Reason):
                summary.leave_out(match, [entry.row])
                continue
            summary.zeros_restored += match.lost_zeros
            if not (entry.diagnosis or entry.report):
                summary.leave_out(Reason.BLANK, [entry.row])
            elif index.is_of_another_patient(entry.report, match.case_id):
                summary.leave_out(Reason.OTHER_PATIENT, [entry.row])
            elif entry.diagnosis:
                reading = stated_reading(entry.diagnosis)
                said[match.case_id].append(_Said(entry.row, Source.STATED, reading))
            else:
                reading = extracted_reading(entry.report)
                said[match.case_id].append(_Said(entry.row, Source.EXTRACTED, reading))
        return said

    def _store(
        self, admin: User, changes: dict[str, tuple[Source, Reading]], summary: Summary
    ) -> None:
        with self._database.writing() as session:
            still = set(session.exec(select(StoredCase.id).where(GIVEN_FOR_REVIEW)))
            for case_id, (source, reading) in changes.items():
                if case_id in still:
                    _replace(session, case_id, source, reading)
            counts = f"{summary.rows} rows: {summary.new} new, {summary.corrected} corrected"
            note(session, admin, "imported diagnoses", counts)


def _settled(
    rows: list[_Said], before: ImportedDiagnosis | None, summary: Summary
) -> tuple[Source, Reading] | None:
    """Return what all rows on one case come to, and note in `summary` those that do not count."""
    is_stated = any(each.source is Source.STATED for each in rows)
    was_stated = before is not None and before.source == Source.STATED
    source = Source.STATED if is_stated or was_stated else Source.EXTRACTED
    summary.leave_out(Reason.OUTRANKED, (each.row for each in rows if each.source is not source))
    read, is_doubted = {}, False
    for row, _, reading in (each for each in rows if each.source is source):
        if isinstance(reading, Reason):
            summary.leave_out(reading, [row])
            is_doubted |= reading in MAY_OVERTURN
        else:
            read[row] = reading
    agreed = narrowest(read.values())
    if is_doubted or agreed is None:
        summary.leave_out(Reason.CONFLICTING, read)
        return None
    return source, agreed


def _replace(session: Session, case_id: str, source: Source, reading: Reading) -> None:
    """Store a diagnosis. An undecided report on an earlier one goes, and a decided one stays."""
    stored = session.get(ImportedDiagnosis, case_id)
    if stored is None:
        result = served_result(session, case_id)
        stored = ImportedDiagnosis(case_id=case_id, reading=reading, source=source)
        stored.result_id = result.id if result else None
        session.add(stored)
        return
    if stored.reading != reading:
        stored.is_sent = False
        for report in reports_on(session, case_id, imported=True):
            if report.status not in DECIDED:
                drop_report(session, report)
    stored.reading, stored.source = reading, source
