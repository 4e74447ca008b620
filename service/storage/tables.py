"""The database's tables. A change here needs a migration in `migrations/versions`."""

import secrets
import uuid
from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import JSON, Index, text
from sqlmodel import Field, SQLModel

from candidscan.inference.analysis import Analysis
from candidscan.inference.fusion.answer import StudyAnswer
from candidscan.inference.supplied import Supplied
from candidscan.service.vocabulary import Consent, TokenScope

# SQLite can only alter a constraint that has a name.
SQLModel.metadata.naming_convention = {
    "pk": "pk_%(table_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "uq": "uq_%(table_name)s_%(column_0_name)s",
    "ix": "ix_%(table_name)s_%(column_0_name)s",
}


def new_id() -> str:
    return uuid.uuid4().hex


def new_code() -> str:
    """Easy to read aloud: no look-alike signs, and no vowels to spell a word with."""
    signs = "".join(secrets.choice("23456789BCDFGHJKMNPQRTVWX") for _ in range(8))
    return f"{signs[:4]}-{signs[4:]}"


def as_code(typed: str) -> str:
    """A case's code, however it was spaced, hyphenated or capitalized."""
    signs = "".join(filter(str.isalnum, typed)).upper()
    return f"{signs[:4]}-{signs[4:]}"


def now() -> datetime:
    return datetime.now(UTC)


class Account(SQLModel, table=True):
    id: str = Field(default_factory=new_id, primary_key=True)
    name: str = Field(unique=True)
    role: str
    password_hash: str
    """Empty for someone who signs in only through the identity provider."""
    created_at: datetime = Field(default_factory=now)
    active: bool = True
    identity: str | None = Field(default=None, unique=True, index=True)
    """The provider's issuer and subject."""
    vouched_at: datetime | None = None
    """When the provider last signed them in."""
    is_member: bool = False
    """Whether they have matched the allowed domains, groups and tenants, and so must go on to."""


class Login(SQLModel, table=True):
    token_hash: str = Field(primary_key=True)
    account_id: str = Field(foreign_key="account.id")
    expires_at: datetime
    created_at: datetime | None = Field(default_factory=now)
    token_name: str | None = None
    """Set for an API token, which opens no page."""
    scope: str = TokenScope.FULL


class Link(SQLModel, table=True):
    """An invitation to a role, or a reset of an account's password."""

    token_hash: str = Field(primary_key=True)
    role: str | None = None
    account_id: str | None = Field(default=None, foreign_key="account.id")
    expires_at: datetime


class Attempt(SQLModel, table=True):
    """A failed sign-in. The name is hashed, since people type their password there by mistake."""

    id: str = Field(default_factory=new_id, primary_key=True)
    name_hash: str = Field(index=True)
    address_hash: str = Field(index=True)
    at: datetime = Field(default_factory=now)


class MissedSearch(SQLModel, table=True):
    """A search for a received study that found none. The same words count once."""

    __tablename__ = "missed_search"

    account_id: str = Field(primary_key=True)
    words_hash: str = Field(primary_key=True)
    at: datetime = Field(default_factory=now)


class Setting(SQLModel, table=True):
    name: str = Field(primary_key=True)
    value: Any = Field(sa_type=JSON)


class SetupLink(SQLModel, table=True):
    __tablename__ = "setup_link"

    token_hash: str = Field(primary_key=True)


class StoredCard(SQLModel, table=True):
    """Kept so that an analysis still shows its own model's card after an upgrade."""

    __tablename__ = "card"

    weights_sha256: str = Field(primary_key=True)
    """The card's `key`."""
    card: dict[str, Any] = Field(sa_type=JSON)
    only_in_shadow: bool = False
    """True until its model has served. Until then only admins see it."""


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
    consent: str = Consent.PRIVATE
    arriving: bool = False
    """True, and the case hidden, until the last series of its upload is stored."""
    problems: dict[str, int] | None = Field(default=None, sa_type=JSON)
    """How many files of its upload could not be read, by cause."""
    reference_hash: str | None = Field(default=None, index=True)
    accession_hash: str | None = Field(default=None, index=True)
    """Keyed, like the hash of the caller's reference."""


class PatientLink(SQLModel, table=True):
    """Only where the site links studies. Nothing else is stored about a patient."""

    __tablename__ = "patient_link"

    case_id: str = Field(foreign_key="scan_case.id", primary_key=True)
    patient: str
    """A keyed hash of the patient ID, or of the reference that the user typed."""
    shifted_date: date | None
    """The study's date, moved back by a secret number of days for each patient."""


class CaseGrant(SQLModel, table=True):
    """Someone has found this received case by a number that they knew."""

    __tablename__ = "case_grant"

    case_id: str = Field(foreign_key="scan_case.id", primary_key=True)
    account_id: str = Field(primary_key=True)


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
    wanted: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    """What the user has supplied since, until the series has been analysed with it."""

    @property
    def analysis(self) -> Analysis:
        return Analysis.model_validate(self.answer)

    @property
    def supplied(self) -> Supplied:
        """The user's latest word, which the answer may not follow yet."""
        return Supplied.model_validate(self.wanted) if self.wanted else self.analysis.supplied


class Cause(StrEnum):
    """Why a result was made."""

    FIRST = "first analysis"
    CORRECTION = "correction"
    LATE_SERIES = "late series"
    NEW_MODEL = "new model"
    UPGRADE = "upgrade"
    """The case was stored before results were, and this was built from its stored analyses."""
    RESTORED_SCAN = "restored scan"
    """The version before it lacked a series whose files were missing or damaged."""


class ResultStatus(StrEnum):
    SERVED = "served"
    """The one result of its case that pages, exports, deliveries and statistics give."""
    SUPERSEDED = "superseded"
    """It was served until the next version was made."""
    SHADOW = "shadow"
    """Another model's answer, which was never served. Only admins see it."""


_IS_SERVED = text(f"status = '{ResultStatus.SERVED}'")


class StoredResult(SQLModel, table=True):
    """What the site said about a study. Nothing of it changes later, apart from its status."""

    __tablename__ = "result"
    __table_args__ = (
        Index(
            "ix_result_served",
            "case_id",
            unique=True,
            sqlite_where=_IS_SERVED,
            postgresql_where=_IS_SERVED,
        ),
    )

    id: str = Field(default_factory=new_id, primary_key=True)
    case_id: str = Field(foreign_key="scan_case.id", index=True)
    version: int
    """From 1 in each case. The results of a shadow model are numbered on their own."""
    status: str
    cause: str
    created_at: datetime = Field(default_factory=now)
    model: str
    """The model that gave it, as its name and the start of its hash."""
    models: list[dict[str, Any]] = Field(sa_type=JSON)
    """Each `ModelUsed` that took part, the input check included."""
    analysis_ids: list[str] = Field(sa_type=JSON)
    """Of the series that it rests on. The answer names a series by its index in this list."""
    finding: bool | None
    label: str | None
    verdict: str
    headline: str
    """This and the three columns above repeat the answer's fields, for lists and statistics."""
    error_risk: float | None
    """That of its main series, by which reports are ordered. Several series have no joint risk."""
    answer_json: dict[str, Any] = Field(sa_type=JSON)
    registrations: dict[str, Any] = Field(sa_type=JSON)
    """By analysis ID, how each series that is in register lies on the reference series."""
    outlined: list[str] = Field(sa_type=JSON)
    """The IDs of the analyses whose scan's folder holds outlines of this result."""
    lacks_series: bool = False
    """True if a series' files were missing or damaged, so that it may hold only a finding."""

    @property
    def answer(self) -> StudyAnswer:
        return StudyAnswer.model_validate(self.answer_json)


class Comparison(SQLModel, table=True):
    """What changed between two series. It hints that they show one patient, so it soon expires."""

    earlier_id: str = Field(foreign_key="analysis.id", primary_key=True)
    later_id: str = Field(foreign_key="analysis.id", primary_key=True)
    created_at: datetime = Field(default_factory=now)
    outcome: dict[str, Any] = Field(sa_type=JSON)


class UploadPreference(SQLModel, table=True):
    __tablename__ = "upload_preference"

    owner_id: str = Field(primary_key=True)
    consent: str = Consent.PRIVATE
    read_first: bool = False
    problems: dict[str, int] | None = Field(default=None, sa_type=JSON)
    """As on a case, for the latest upload that gave none."""


class Leftover(SQLModel, table=True):
    """Files to remove. Noted first, so that a crash orphans none."""

    scan_id: str = Field(primary_key=True)
    due_at: datetime = Field(default_factory=now)
