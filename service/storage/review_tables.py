"""The tables of the review loop and the audit log. A change here needs a migration."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, UniqueConstraint
from sqlmodel import Field, SQLModel

from candidscan.service.storage.tables import new_id, now
from candidscan.service.vocabulary import DECIDED, Priority, ReportStatus


class Event(SQLModel, table=True):
    """A line of the audit log. It outlives what it names, so it has no foreign key."""

    id: int | None = Field(default=None, primary_key=True)
    at: datetime = Field(default_factory=now)
    actor_id: str = Field(index=True)
    actor: str
    action: str
    subject: str
    analysis_id: str | None = Field(default=None, index=True)


class ImportedDiagnosis(SQLModel, table=True):
    """What a table of the site's says that a case shows. None of the table's text is kept."""

    __tablename__ = "imported_diagnosis"

    case_id: str = Field(foreign_key="scan_case.id", primary_key=True)
    reading: str
    source: str
    answer: str | None
    """The model's label for the whole case when this was imported. None if it was refused."""
    model: str
    imported_at: datetime = Field(default_factory=now)
    is_sent: bool = False
    """Whether its disagreement with the model has gone to review."""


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
    stated_label: str | None = None
    basis: str | None = None
    marks: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    priority: str = Priority.NORMAL
    assignee_id: str | None = None
    unread: bool = True
    true_label: str | None = None
    """What the reviewer found; None if they could not tell."""
    reply: str = ""
    proposed: str | None = None
    """The decision that stands if the second read agrees with the first."""
    independent: bool = False
    """Whether someone other than the reporter settled it."""
    version: int = 0
    imported: bool = False
    """Made from an imported diagnosis, and not by a person. It counts in no rate."""

    @property
    def sent_reply(self) -> str:
        """Until the report is decided, a reply is a draft that its reporter must not see."""
        return self.reply if self.status in DECIDED else ""


class Read(SQLModel, table=True):
    __table_args__ = (UniqueConstraint("analysis_id", "purpose"),)

    id: str = Field(default_factory=new_id, primary_key=True)
    analysis_id: str = Field(foreign_key="analysis.id")
    purpose: str
    reader_id: str = Field(foreign_key="account.id")
    label: str | None
    """None if the reader could not tell."""
    created_at: datetime = Field(default_factory=now)


class Profile(SQLModel, table=True):
    """What the statistics need of an analysis, in a narrow table that is quick to scan."""

    analysis_id: str = Field(foreign_key="analysis.id", primary_key=True)
    case_id: str = Field(index=True)
    owner_id: str = Field(index=True)
    fingerprint: str = Field(index=True)
    created_at: datetime
    week: int
    sequence: str
    plane: str
    vendor: str
    file_kind: str
    lesion_size: str
    verdict: str
    model: str
    cluster: str
    label: str | None
    ood_band: str
    lot: float
    """Drawn evenly from 0 to 1. The audit sample is every lot under the site's audit share."""
    auditable: bool
    """Review was allowed before the answer was seen, so the answer cannot have swayed that."""
    counted: bool = False
    """True for one analysis of each scan and model, however often it was uploaded."""
    leads_case: bool = False
    """True for one series of each case, chosen by lot."""
    agreed: bool = False
    set_part: str | None = None
    gate: str = ""
    """The weights hash of the gate, on whose scale `cluster` and `ood_band` are."""
    error_risk: float | None = None
    other_kind: bool = False
    consent_withdrawn: bool = False
    """Nobody may audit it now. It stays in the audit's population, as an answer left out."""
    report_withdrawn: bool = False
    withdrawn_label: str | None = None
    """What reviewers had found when the report was withdrawn. Only field accuracy uses it."""


class Embedding(SQLModel, table=True):
    analysis_id: str = Field(foreign_key="analysis.id", primary_key=True)
    vector: bytes
    gate: str
    """The weights hash of the gate that gave it. Two gates' vectors cannot be compared."""


class Cluster(SQLModel, table=True):
    name: str = Field(primary_key=True)
    centre: bytes
    gate: str


class NamedPattern(SQLModel, table=True):
    __tablename__ = "pattern"

    factor: str = Field(primary_key=True)
    value: str = Field(primary_key=True)
    name: str
    caveat: str = ""


class SetMember(SQLModel, table=True):
    """Where a scan was exported to, so that deleting it reaches that copy."""

    __tablename__ = "set_member"

    scan_id: str = Field(primary_key=True)
    folder: str = Field(primary_key=True)
    withdrawn: bool = False
