"""The database's tables. A change here needs a migration in `review/migrations/versions`."""

import secrets
import uuid
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import JSON
from sqlmodel import Field, SQLModel

from inference.analysis import Analysis

# SQLite can only alter a constraint that has a name.
SQLModel.metadata.naming_convention = {
    "pk": "pk_%(table_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "uq": "uq_%(table_name)s_%(column_0_name)s",
    "ix": "ix_%(table_name)s_%(column_0_name)s",
}


class Role(StrEnum):
    GUEST = "guest"
    ADMIN = "admin"


class ReportKind(StrEnum):
    MISSED_TUMOUR = "missed tumour"
    NORMAL_MARKED = "normal tissue marked"
    WRONG_TYPE = "wrong type"
    POOR_OUTLINE = "poor outline"
    WRONGLY_REFUSED = "wrongly refused"
    OTHER = "other"


class ReportStatus(StrEnum):
    OPEN = "open"
    CONFIRMED = "confirmed"
    DISMISSED = "dismissed"


def new_id() -> str:
    return uuid.uuid4().hex


def new_code() -> str:
    """Easy to read aloud: no look-alike signs, and no vowels to spell a word with."""
    signs = "".join(secrets.choice("23456789BCDFGHJKMNPQRTVWX") for _ in range(8))
    return f"{signs[:4]}-{signs[4:]}"


def now() -> datetime:
    return datetime.now(UTC)


class Account(SQLModel, table=True):
    id: str = Field(default_factory=new_id, primary_key=True)
    name: str = Field(unique=True)
    role: str
    password_hash: str
    created_at: datetime = Field(default_factory=now)


class Login(SQLModel, table=True):
    token_hash: str = Field(primary_key=True)
    account_id: str = Field(foreign_key="account.id")
    expires_at: datetime


class SetupLink(SQLModel, table=True):
    __tablename__ = "setup_link"

    token_hash: str = Field(primary_key=True)


class StoredCard(SQLModel, table=True):
    """Kept so that an analysis still shows its own model's card after an upgrade."""

    __tablename__ = "card"

    weights_sha256: str = Field(primary_key=True)
    """The card's `key`."""
    card: dict[str, Any] = Field(sa_type=JSON)


class StoredCase(SQLModel, table=True):
    """One study of one patient, or the loose files of one folder."""

    __tablename__ = "scan_case"

    id: str = Field(default_factory=new_id, primary_key=True)
    code: str = Field(default_factory=new_code, index=True)
    owner_id: str = Field(index=True)
    """An account's ID, or the hash of a guest's cookie."""
    upload_id: str = Field(index=True)
    label: str = ""
    answer_hidden: bool = False
    created_at: datetime = Field(default_factory=now)


class StoredAnalysis(SQLModel, table=True):
    __tablename__ = "analysis"

    id: str = Field(default_factory=new_id, primary_key=True)
    case_id: str = Field(foreign_key="scan_case.id", index=True)
    position: int
    """The series' place in its case. Analysing it again adds a row at the same place."""
    scan_id: str
    space: int | None
    """Equal for the series of a case whose positions can be compared."""
    created_at: datetime = Field(default_factory=now)
    sequence: str
    model: str
    """The last model that took part, as its name and the start of its hash."""
    answer: dict[str, Any] = Field(sa_type=JSON)

    @property
    def analysis(self) -> Analysis:
        return Analysis.model_validate(self.answer)


class Report(SQLModel, table=True):
    # People quote a report's number, so a deleted one's is not used again.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int | None = Field(default=None, primary_key=True)
    analysis_id: str = Field(foreign_key="analysis.id", unique=True)
    reporter_id: str
    kind: str
    comment: str
    created_at: datetime = Field(default_factory=now)
    status: str = Field(default=ReportStatus.OPEN, index=True)
    decided_by: str | None = Field(default=None, foreign_key="account.id")
    decided_at: datetime | None = None
