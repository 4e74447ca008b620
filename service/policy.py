"""Stored choices: an admin's for the whole site, and each user's on the upload form."""

from datetime import date
from enum import StrEnum
from typing import Annotated

from pydantic import BaseModel, Field
from sqlmodel import Session, select

from candidscan.service.accounts.user import User
from candidscan.service.storage.audit_log import note_setting
from candidscan.service.storage.database import Database
from candidscan.service.storage.tables import Setting, UploadPreference
from candidscan.service.vocabulary import Role

LONGEST_MINUTES = 43_200
ShareLimit = Annotated[float | None, Field(gt=0, lt=1)]
"""No interval can show that a share is exactly 0 or 1, so neither can be a limit."""


class Linking(StrEnum):
    """How the studies of one patient may be linked. By patient ID, references work too."""

    OFF = "off"
    REFERENCE = "reference"
    PATIENT_ID = "patient ID"


class Accessions(StrEnum):
    """Of which studies a keyed hash of the accession number is kept."""

    NONE = "none"
    RECEIVED = "received studies"
    ALL = "received studies and uploads"


class Policy(BaseModel, frozen=True):
    audit_share: float = Field(default=0.1, ge=0, le=1)
    retention_days: int | None = Field(default=None, ge=1, le=36_500)
    baseline_from: date | None = None
    linking: Linking = Linking.OFF
    """Changed through `Links.set_linking`, which removes what it no longer allows."""
    accessions: Accessions = Accessions.RECEIVED
    send_to: str | None = None
    """Where the results of received studies go. None is silent mode."""
    simulated: bool = False
    sealed_for: str | None = None
    """The public half of the key with which scans are encrypted."""
    limit_failed: ShareLimit = None
    """The acceptance limits, which `governance.limits` explains. Only the site sets any."""
    limit_refused: ShareLimit = None
    limit_minutes_to_result: float | None = Field(default=None, gt=0, le=LONGEST_MINUTES)
    limit_field_error: ShareLimit = None
    limit_field_sensitivity: ShareLimit = None
    limit_field_specificity: ShareLimit = None
    limit_stated_agreement: ShareLimit = None
    limit_stated_sensitivity: ShareLimit = None
    limit_stated_specificity: ShareLimit = None
    limit_extracted_agreement: ShareLimit = None


def read_policy(session: Session) -> Policy:
    return Policy.model_validate({row.name: row.value for row in session.exec(select(Setting))})


def change_policy(session: Session, admin: User, **changes: object) -> None:
    """Store changes, and note each in the audit log. Raises PermissionError but for an admin."""
    admin.require(Role.ADMIN)
    before = read_policy(session).model_dump(mode="json")
    for name, value in Policy.model_validate(before | changes).model_dump(mode="json").items():
        if value != before[name]:
            session.merge(Setting(name=name, value=value))
            note_setting(session, admin, name, before[name], value)


class Policies:
    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def current(self) -> Policy:
        with self._database.session() as session:
            return read_policy(session)

    def change(self, admin: User, **changes: object) -> None:
        with self._database.writing() as session:
            change_policy(session, admin, **changes)


class Preferences:
    """What each user last chose on the upload form, so that a reload does not take it back."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, user: User) -> UploadPreference:
        """Return the user's last choices, or the defaults if there are none."""
        with self._database.session() as session:
            stored = session.get(UploadPreference, user.id)
        return stored or UploadPreference(owner_id=user.id)

    def change(self, user: User, **changes: object) -> None:
        """Sets the fields named, and leaves the others as they are stored."""
        with self._database.writing(user.id) as session:
            stored = session.get(UploadPreference, user.id)
            session.add((stored or UploadPreference(owner_id=user.id)).sqlmodel_update(changes))
