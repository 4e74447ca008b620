"""The tables of jobs and received studies. As in `tables`, a change needs a migration."""

from datetime import datetime

from sqlalchemy import JSON
from sqlmodel import Field, SQLModel

from candidscan.service.storage.tables import new_id, now
from candidscan.service.vocabulary import UNKNOWN, JobKind, JobState


class Job(SQLModel, table=True):
    """The record of a piece of work. Its files wait in the spool, in the folder named by its ID."""

    id: str = Field(default_factory=new_id, primary_key=True)
    kind: str
    queue: str
    owner_id: str = Field(index=True)
    study_id: str | None = Field(default=None, index=True)
    """The received study that it analyses or delivers."""
    subject: str | None = Field(default=None, index=True)
    """The ID of the case that it updates, or those of the two analyses that it compares.

    In the background it is a model's name, and after a slash any case's ID.
    """
    state: str = Field(default=JobState.WAITING, index=True)
    created_at: datetime = Field(default_factory=now)
    due_at: datetime = Field(default_factory=now)
    """When its quiet period, or the pause before its next try, ends."""
    finished_at: datetime | None = None
    turn: int = 0
    """How often it has been queued again. What was queued for an earlier turn does nothing."""
    worker_id: str | None = None
    attempt: str | None = None
    """The latest run's ID, and its cases' `upload_id`. No other run may finish the job."""
    crashes: int = 0
    retries: int = 0
    problem: str = ""
    """In our own words, never a file's or a peer's."""
    has_files: bool = True
    """Whether it has any in the spool. A study whose images were all skipped has none."""
    series_hashes: list[str] = Field(default_factory=list, sa_type=JSON)
    """Of the series that a study's job has taken, so that no image has to list the spool."""
    lacking: dict[str, str] = Field(default_factory=dict, sa_type=JSON)
    """Why the site could not store an image of the study, by the hash of its UID."""
    last_image_at: datetime | None = None
    """Of a study's job. Late images pass it on to the study only if they change its answer."""
    series: int = 0
    slices_done: int = 0
    slices: int = 0
    """How far the run is: the series from 1, and its slices. Only uploads say so.

    While it fuses the series, `slices` is 0.
    """
    first_analysis_id: str | None = None

    @property
    def can_run_again(self) -> bool:
        """Whether it is set aside with its files. An upload's are its owner's, and are not kept."""
        is_uploaded = self.kind in (JobKind.UPLOAD, JobKind.NEW_MODEL)
        return self.state == JobState.SET_ASIDE and self.has_files and not is_uploaded


class Worker(SQLModel, table=True):
    id: str = Field(primary_key=True)
    seen_at: datetime = Field(default_factory=now)


class ReceivedStudy(SQLModel, table=True):
    """A study that a PACS sent or that was fetched. As a count, it outlives its case."""

    __tablename__ = "received_study"

    id: str = Field(default_factory=new_id, primary_key=True)
    study_hash: str | None = Field(unique=True)
    """Keyed, of the study's UID and its patient, like the other hashes."""
    accession_hash: str | None = Field(default=None, index=True)
    reference_hash: str | None = Field(default=None, index=True)
    uid_hash: str | None = Field(default=None, index=True)
    """Of the study's UID alone."""
    source: str | None = None
    """Who may add to it: `sources.SITE`, or the ID of the account that sent it.

    None if it came by STOW-RS before senders were recorded.
    """
    channel: str
    received_at: datetime = Field(default_factory=now, index=True)
    last_image_at: datetime = Field(default_factory=now)
    """The last image of its latest answer. `finished_at` and `delivered_at` are that answer's."""
    finished_at: datetime | None = None
    delivered_at: datetime | None = None
    outcome: str | None = None
    """None until it has been worked on."""
    reasons: list[str] = Field(default_factory=list, sa_type=JSON)
    """Why it, or some of its images, gave no answer. In our own words."""
    case_id: str | None = Field(default=None, index=True)
    finding: bool | None = None
    label: str | None = None
    verdict: str | None = None
    model: str | None = None
    awaited: dict[str, int] = Field(default_factory=dict, sa_type=JSON)
    """The least number of images of each series that is known not to have come whole, by hash."""
    scanner: str = UNKNOWN
    age_years: int | None = None
    sex: str | None = None


class ReceivedSeries(SQLModel, table=True):
    """The images of one series that were read together, by which a repeat is known."""

    __tablename__ = "received_series"

    id: str = Field(default_factory=new_id, primary_key=True)
    study_id: str = Field(foreign_key="received_study.id", index=True)
    series_hash: str
    image_hashes: list[str] = Field(sa_type=JSON)
    frame_hashes: dict[str, str] = Field(sa_type=JSON)
    """The frame of reference of each scan that the images gave, by scan ID."""
    held_until: datetime | None = Field(default=None, index=True)
    """Until then its images are kept sealed, so that late ones can join them."""
