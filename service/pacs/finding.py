"""Finding a received study by a number that one knows, and which numbers the site keeps."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, func, or_, select, update

from candidscan.service.accounts.user import PACS, User
from candidscan.service.errors import ThrottledError
from candidscan.service.intake.access import may_open_received
from candidscan.service.policy import Accessions, change_policy
from candidscan.service.storage.audit_log import AuditLog, note
from candidscan.service.storage.database import Database
from candidscan.service.storage.keyed_hashes import KeyedHashes, plain
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.storage.tables import CaseGrant, MissedSearch, StoredCase, as_code, now
from candidscan.service.vocabulary import Outcome, Role

MOST_FOUND = 200
LOOKED_UP = "looked up"
MOST_MISSES, MISSES_COUNT_FOR = 20, timedelta(hours=1)
"""Accession numbers are often consecutive, so guessing them must be slow and must show."""
TOO_MANY_MISSES = (
    f"{MOST_MISSES} of your searches in the last hour found no received study. Wait before you "
    "look for another, or ask an admin."
)


@dataclass(frozen=True)
class FoundStudy:
    """A search's hit. It holds nothing of the model's answer, so it bars no blind read."""

    received_at: datetime
    outcome: Outcome | None
    """None while it waits."""
    reasons: tuple[str, ...]
    delivered_at: datetime | None
    case_id: str | None
    case_code: str | None


class Finder:
    def __init__(self, database: Database, hashes: KeyedHashes) -> None:
        self._database, self._hashes = database, hashes

    def may_find(self, user: User) -> bool:
        """Whether the user may search: an admin always, others while results are sent back."""
        with self._database.session() as session:
            return may_open_received(session, user)

    def find(
        self, user: User, *, accession: str = "", reference: str = "", code: str = ""
    ) -> list[FoundStudy]:
        """Return the matching studies, newest first, and let the user open their cases.

        Only an admin finds by reference, or finds a study without a case. The look is logged.
        Anyone else gets ThrottledError after `MOST_MISSES`, even for a right number.
        """
        is_admin = user.is_at_least(Role.ADMIN)
        reference = reference if is_admin else ""
        if not (self.may_find(user) and (accession + reference + code).strip()):
            return []
        hashed = {
            ReceivedStudy.accession_hash: self._hashes.of_accession(accession),
            ReceivedStudy.reference_hash: self._hashes.of_reference(reference),
        }
        words_hash = self._hashes.of("search", user.id, *map(plain, (accession, reference, code)))
        coded = select(StoredCase.id).where(StoredCase.code == as_code(code))
        fits = [col(column) == value for column, value in hashed.items() if value]
        query = (
            select(ReceivedStudy, StoredCase.code)
            .join(StoredCase, col(StoredCase.id) == ReceivedStudy.case_id, isouter=True)
            .where(or_(col(ReceivedStudy.case_id).in_(coded), *fits))
            .order_by(col(ReceivedStudy.received_at).desc())
        )
        # One transaction, so that searches that are sent at once cannot slip past the limit.
        with self._database.writing(user.id) as session:
            misses = _recent_misses(session, user)
            is_refused = len(misses) >= MOST_MISSES and not is_admin
            matches = [_found(*each) for each in session.exec(query.limit(MOST_FOUND))]
            if not (is_refused or matches or words_hash in misses):
                session.add(MissedSearch(account_id=user.id, words_hash=words_hash))
                subject = f"a received study, and found none ({len(misses) + 1} in the last hour)"
                note(session, user, LOOKED_UP, subject)
        log = AuditLog(self._database)
        if is_refused:
            log.looked(user, "was refused a search", f"after {MOST_MISSES} that found nothing")
            raise ThrottledError(TOO_MANY_MISSES)
        found = [each for each in matches if is_admin or each.case_code]
        self._grant(user, [each.case_id for each in found if each.case_id])
        for case_code in {each.case_code for each in found if each.case_code}:
            log.looked(user, LOOKED_UP, f"case {case_code}")
        if matches and not any(each.case_code for each in matches):
            log.looked(user, LOOKED_UP, "a received study, and found no case")
        return found

    def forgotten_by(self, admin: User, accessions: Accessions) -> int:
        """How many studies and uploads `set_accessions` would take the hash from."""
        admin.require(Role.ADMIN)
        cases, studies = _not_allowed(accessions)
        caseless = col(ReceivedStudy.case_id).is_(None)
        with self._database.session() as session:
            return sum(
                session.exec(select(func.count()).where(which)).one()
                for which in (cases, studies & caseless)
            )

    def set_accessions(self, admin: User, accessions: Accessions) -> None:
        """Choose which accession hashes are kept, and remove those that are no longer allowed."""
        with self._database.writing() as session:
            change_policy(session, admin, accessions=accessions)
            for table, which in zip(
                (StoredCase, ReceivedStudy), _not_allowed(accessions), strict=True
            ):
                session.exec(update(table).where(which).values(accession_hash=None))
        self._database.forget_old_pages()

    def _grant(self, user: User, case_ids: list[str]) -> None:
        held = select(CaseGrant.case_id).where(CaseGrant.account_id == user.id)
        lacking = select(StoredCase.id).where(
            col(StoredCase.id).in_(case_ids), col(StoredCase.id).not_in(held)
        )
        with self._database.session() as session:
            if session.exec(lacking).first() is None:
                return
        with self._database.writing() as session:
            for case_id in session.exec(lacking).all():
                session.add(CaseGrant(case_id=case_id, account_id=user.id))


def _recent_misses(session: Session, user: User) -> set[str]:
    own = col(MissedSearch.account_id) == user.id
    session.exec(delete(MissedSearch).where(own, col(MissedSearch.at) < now() - MISSES_COUNT_FOR))
    return set(session.exec(select(MissedSearch.words_hash).where(own)))


def _found(study: ReceivedStudy, code: str | None) -> FoundStudy:
    outcome = Outcome(study.outcome) if study.outcome else None
    return FoundStudy(
        study.received_at, outcome, tuple(study.reasons), study.delivered_at, study.case_id, code
    )


def _not_allowed(accessions: Accessions) -> tuple[ColumnElement[bool], ColumnElement[bool]]:
    """Conditions for the cases, and the received studies, whose hash the choice forbids."""
    cases = col(StoredCase.accession_hash).is_not(None) & (accessions is not Accessions.ALL)
    if accessions is Accessions.RECEIVED:
        cases &= col(StoredCase.owner_id) != PACS.id
    return cases, col(ReceivedStudy.accession_hash).is_not(None) & (accessions is Accessions.NONE)
