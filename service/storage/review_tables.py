"""The tables of the review loop and the audit log. A change here needs a migration."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON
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


class SettingChange(SQLModel, table=True):
    """A change to a field of the site's `Policy`, with the values as they are stored."""

    __tablename__ = "setting_change"

    id: str = Field(default_factory=new_id, primary_key=True)
    at: datetime = Field(default_factory=now)
    name: str
    before: Any = Field(sa_type=JSON)
    after: Any = Field(sa_type=JSON)


class ImportedDiagnosis(SQLModel, table=True):
    """What a table of the site's says that a study shows. None of the table's text is kept."""

    __tablename__ = "imported_diagnosis"

    case_id: str = Field(foreign_key="scan_case.id", primary_key=True)
    result_id: str | None = Field(default=None, foreign_key="result.id", index=True)
    """The result that was served at the first import."""
    reading: str
    source: str
    imported_at: datetime = Field(default_factory=now)
    is_sent: bool = False
    """Whether its disagreement with the model has gone to review."""


class AboutStudy(SQLModel):
    """The columns by which a report, a read or a confirmation is attached to its study."""

    case_id: str = Field(foreign_key="scan_case.id", index=True)
    result_id: str | None = Field(foreign_key="result.id", index=True)
    """The result that was seen. None until a case of an earlier release has been given one."""
    analysis_id: str | None = Field(default=None, foreign_key="analysis.id", index=True)
    """The series that it names, if it names one."""


class Report(AboutStudy, table=True):
    # People quote a report's number, so a deleted one's is not used again.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int | None = Field(default=None, primary_key=True)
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
    lesion: int | None = None
    """The lesion that it names, by its number in the result's table, from 1."""
    series_only: bool = False
    """It was filed on one series, as in earlier releases, so its reporter shared only that one."""
    imported: bool = False
    """Made from an imported diagnosis, and not by a person. It counts in no rate."""

    @property
    def sent_reply(self) -> str:
        """Until the report is decided, a reply is a draft that its reporter must not see."""
        return self.reply if self.status in DECIDED else ""


class OutlineVersion(SQLModel, table=True):
    """A person's correction of a series' outline. Its mask is a file in the scan's folder."""

    __tablename__ = "outline_version"

    id: str = Field(default_factory=new_id, primary_key=True)
    case_id: str = Field(foreign_key="scan_case.id", index=True)
    analysis_id: str = Field(foreign_key="analysis.id", index=True)
    """The analysis whose outline its author saw."""
    scan_id: str = Field(index=True)
    number: int
    based_on: int = 0
    """The number of the latest version that its author knew, or 0 for the model's outline."""
    author_id: str
    author: str
    """The account's name. Empty for a guest."""
    by_reviewer: bool
    source: str
    created_at: datetime = Field(default_factory=now)
    report_id: int | None = None
    """Set if it is that report's loops on the model's outline. Then it has no file."""
    withdrawn: bool = False
    """Its file and this row go with the next sweep."""


class Read(AboutStudy, table=True):
    """What a reader says that a study shows. Only earlier releases had single series read."""

    id: str = Field(default_factory=new_id, primary_key=True)
    report_id: int | None = Field(default=None, index=True)
    """Set for the first and the second read of a report."""
    purpose: str
    reader_id: str = Field(foreign_key="account.id")
    label: str | None
    """None if the reader could not tell."""
    created_at: datetime = Field(default_factory=now)


class Confirmation(AboutStudy, table=True):
    """A case's owner says that a result is right. It counts in no figure."""

    id: str = Field(default_factory=new_id, primary_key=True)


class WithdrawnReport(AboutStudy, table=True):
    """What field accuracy keeps of a report that was withdrawn."""

    __tablename__ = "withdrawn_report"

    id: str = Field(default_factory=new_id, primary_key=True)
    true_label: str | None
    """What reviewers had found. None if the report was unsettled."""
    series_only: bool = False


class SeriesProfile(SQLModel, table=True):
    """What the review loop needs of a series, and knows only while the series is analysed."""

    __tablename__ = "series_profile"

    analysis_id: str = Field(foreign_key="analysis.id", primary_key=True)
    fingerprint: str = Field(index=True)
    vendor: str
    finding: bool | None
    auditable: bool
    """Review was allowed before the answer was seen, so the answer cannot have swayed that."""
    earlier_draw: float | None = None
    """The `audit_draw` that an earlier release gave its case."""
    set_part: str | None = None


class StudyProfile(SQLModel, table=True):
    """What the statistics need of a result, beside the result's own columns."""

    __tablename__ = "study_profile"

    result_id: str = Field(foreign_key="result.id", primary_key=True)
    case_id: str = Field(index=True)
    fingerprint: str = Field(index=True)
    """Of all the result's series together."""
    study: str = Field(index=True)
    """The same for every result of a case, and for every case that holds the same scans."""
    audit_draw: float
    """Evenly spread from 0 to 1. The study is in the audit if this is under the audit share."""
    auditable: bool
    """It has a finding, and each of its series is auditable."""
    analysed_at: datetime
    sequence: str
    """Of the series that have a finding, such as "FLAIR + T1c"."""
    lesion_size: str
    other_kind: bool
    analysis_id: str = Field(index=True)
    """The main series. The columns below describe that one."""
    plane: str
    vendor: str
    file_kind: str
    gate: str
    """The weights hash of the gate, on whose scale `cluster` and `ood_band` are."""
    cluster: str
    ood_band: str


class DeletedResult(SQLModel, table=True):
    """What the figures keep of a deleted case's result. Its IDs are new, and lead nowhere else.

    The columns without a note are those of `StoredResult` and `StudyProfile`.
    """

    __tablename__ = "deleted_result"

    result_id: str = Field(primary_key=True)
    case_id: str
    study: str = Field(index=True)
    audit_draw: float
    """Random, like `study`, unless another case still holds the same scans."""
    at: datetime
    analysed_at: datetime
    """To the quarter of an hour, like `at`. Its microseconds keep a case's results in order."""
    received: bool
    scanner: str
    series: int
    is_shadow: bool
    auditable: bool
    consent_withdrawn: bool
    """Someone chose to end its review. False if the retention period did, which sees no answer."""
    model: str
    verdict: str
    label: str | None
    other_kind: bool
    sequence: str
    lesion_size: str
    plane: str
    vendor: str
    file_kind: str
    gate: str
    cluster: str


class DeletedReview(SQLModel, table=True):
    """A row of `select_reviews` for a deleted result. It names no reporter and no reader."""

    __tablename__ = "deleted_review"

    id: str = Field(default_factory=new_id, primary_key=True)
    result_id: str = Field(foreign_key="deleted_result.result_id", index=True)
    kind: str
    true_label: str | None
    status: str | None
    of_unmarked_series: bool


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
