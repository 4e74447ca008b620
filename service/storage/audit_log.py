"""The audit log: who saw and changed what. It holds codes and numbers, never a comment."""

import logging
from datetime import timedelta

import pandas as pd
from sqlalchemy import ColumnElement, insert
from sqlmodel import Session, col, or_, select

from candidscan.service.accounts.user import User
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import Event, SettingChange
from candidscan.service.storage.tables import StoredAnalysis, StoredCase, now
from candidscan.service.vocabulary import Role

SAW_SCAN, SAW_ANSWER = "saw the scan", "saw the answer"
# A viewer fetches one scan in many parts, which would bury the log.
ONE_VIEWING = timedelta(minutes=30)


def note(
    session: Session, user: User, action: str, subject: str, analysis_id: str | None = None
) -> None:
    """Log a change in its own transaction, so that neither is stored without the other."""
    session.add(_event(user, action, subject, analysis_id))


def note_setting(session: Session, admin: User, name: str, before: object, after: object) -> None:
    """Log a changed setting in words for people, and as fields for the governance report."""
    note(session, admin, "changed a setting", f"{name}: {before} to {after}")
    session.add(SettingChange(name=name, before=before, after=after))


def _event(user: User, action: str, subject: str, analysis_id: str | None) -> Event:
    actor = user.name or f"guest {user.id[:8]}"
    return Event(
        actor_id=user.id, actor=actor, action=action, subject=subject, analysis_id=analysis_id
    )


def series_subject(session: Session, stored: StoredAnalysis) -> str:
    """How the log names an analysis: by its case's code and its place in the case."""
    case = session.get(StoredCase, stored.case_id)
    return f"case {case.code}, series {stored.position + 1}" if case else "a deleted case"


def _is_noted(session: Session, user: User, action: str, about: ColumnElement[bool]) -> bool:
    same = (Event.actor_id == user.id, Event.action == action, about)
    lately = select(Event.id).where(*same, Event.at > now() - ONE_VIEWING)
    return session.exec(lately).first() is not None


class AuditLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def saw(self, user: User, action: str, stored: StoredAnalysis) -> None:
        """Note a look at a scan or an answer, once in half an hour, as `add` does."""
        with self._database.session() as session:
            if _is_noted(session, user, action, col(Event.analysis_id) == stored.id):
                return
            subject = series_subject(session, stored)
        self.add(user, action, subject, stored.id)

    def looked(self, user: User, action: str, subject: str) -> None:
        """As `saw`, for a look at anything else."""
        with self._database.session() as session:
            if _is_noted(session, user, action, col(Event.subject) == subject):
                return
        self.add(user, action, subject)

    def add(self, user: User, action: str, subject: str, analysis_id: str | None = None) -> None:
        """For what changes nothing else. On a full disk, the line is stored once there is room."""
        event = _event(user, action, subject, analysis_id)
        row = insert(Event).values(event.model_dump(exclude={"id"}))
        if not self._database.write_when_possible((user.id, action, subject, analysis_id), row):
            words = "Not in the audit log yet, since it cannot be written: %s %s (%s)"
            logging.getLogger(__name__).warning(words, event.actor, action, subject)

    def search(self, admin: User, words: str = "", *, count: int | None = None) -> pd.DataFrame:
        """The lines that hold `words`, newest first. Raises PermissionError but for an admin."""
        admin.require(Role.ADMIN)
        texts = (col(Event.actor), col(Event.action), col(Event.subject))
        found = or_(*(text.icontains(words.strip(), autoescape=True) for text in texts))
        query = select(Event.at, *texts).where(found).order_by(col(Event.id).desc())
        return self._database.frame(query.limit(count))
