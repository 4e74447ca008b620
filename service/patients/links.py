"""Which of a user's cases are of one patient. Nobody sees the links of another's cases."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta

from sqlmodel import Session, col, delete, select

from candidscan.data.readers.dicom.origin import Origin
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.intake.analyses import GONE
from candidscan.service.intake.cases import Cases, UserCase
from candidscan.service.patients.pseudonyms import (
    EARLIEST_STUDY,
    LOST_SECRET,
    SECRET_FOLDER,
    Pseudonyms,
    study_date,
)
from candidscan.service.policy import Linking, change_policy, read_policy
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.database import Database
from candidscan.service.storage.erasure import forget_comparisons
from candidscan.service.storage.scan_files import ScanFiles
from candidscan.service.storage.tables import Comparison, PatientLink, StoredCase, now
from candidscan.service.vocabulary import Role

IS_OFF = "Linking is off at this site. An admin can turn it on."


@dataclass(frozen=True)
class Visit:
    case: UserCase
    day: int | None
    """Days since the patient's first dated study. None for a study without a date."""


class Links:
    def __init__(self, database: Database, files: ScanFiles, cases: Cases) -> None:
        self._database, self._files, self._cases = database, files, cases

    def set_linking(self, admin: User, linking: Linking) -> None:
        """Set how the site links cases. Turning it off removes every link, and the secret."""
        with self._database.writing() as session:
            change_policy(session, admin, linking=linking)
            if linking == Linking.OFF:
                session.exec(delete(PatientLink))
                session.exec(delete(Comparison))
        with self._database.writing() as session:
            if read_policy(session).linking is Linking.OFF:
                self._files.delete(SECRET_FOLDER)
        self._database.forget_old_pages()

    def count(self, admin: User) -> int:
        """Count the site's linked cases."""
        admin.require(Role.ADMIN)
        with self._database.session() as session:
            return len(session.exec(select(PatientLink.case_id)).all())

    @property
    def has_lost_secret(self) -> bool:
        with self._database.session() as session:
            return _has_links(session) and Pseudonyms.read(self._files) is None

    def link_by_headers(self, owner: User, origins: dict[str, Origin]) -> None:
        """Link an upload's cases, given by case ID, if the site links by patient ID."""
        with self._database.session() as session:
            if not origins or read_policy(session).linking is not Linking.PATIENT_ID:
                return
        with self._database.writing(SECRET_FOLDER) as session:
            if read_policy(session).linking is not Linking.PATIENT_ID:
                return  # turned off meanwhile
            try:
                pseudonyms = self._pseudonyms(session)
            except SiteError as error:  # the upload is worth more than its link
                logging.getLogger(__name__).warning("An upload was not linked. %s", error)
                return
            for case_id, origin in origins.items():
                if patient := pseudonyms.of_header(origin):
                    _link(session, owner, case_id, pseudonyms, patient, study_date(origin))

    def link(
        self,
        user: User,
        case_id: str,
        studied: date | None,
        *,
        reference: str = "",
        same_as: str | None = None,
    ) -> None:
        """Link a case to the patient of a typed reference, or of the linked case `same_as`.

        Without `studied`, a case that is linked already keeps its date. Raises SiteError.
        """
        with self._database.writing() as session:
            if read_policy(session).linking is Linking.OFF:
                raise SiteError(IS_OFF)
            pseudonyms = self._pseudonyms(session)
            if same_as is None:
                patient = pseudonyms.of_reference(reference)
            elif others := _own_links(session, user, [same_as]):
                patient = others[0].patient
            else:
                raise SiteError("That case is no longer linked.")
            for old in _own_links(session, user, [case_id]):
                studied = studied or (
                    old.shifted_date and old.shifted_date + pseudonyms.shift(old.patient)
                )
            # It is already tomorrow in some places.
            if not (studied and EARLIEST_STUDY <= studied <= now().date() + timedelta(days=1)):
                raise SiteError(f"Give the study's date, from {EARLIEST_STUDY.year} to today.")
            _link(session, user, case_id, pseudonyms, patient, studied)
        self._database.forget_old_pages()

    def unlink(self, user: User, case_ids: Iterable[str]) -> None:
        """Remove the pseudonyms and dates of these cases for good, if they are the user's."""
        with self._database.writing() as session:
            for link in _own_links(session, user, case_ids):
                session.delete(link)
                forget_comparisons(session, link.case_id)
                case = session.get_one(StoredCase, link.case_id)
                note(session, user, "unlinked", f"case {case.code}")
        self._database.forget_old_pages()

    def patients(self, user: User) -> list[list[str]]:
        """The IDs of each patient's cases, by date."""
        patients: dict[str, list[str]] = {}
        with self._database.session() as session:
            for link in _own_links(session, user):
                patients.setdefault(link.patient, []).append(link.case_id)
        return list(patients.values())

    def visits(self, user: User, case_id: str) -> list[Visit]:
        """Return the studies of this case's patient by date, the undated last; none if unlinked."""
        with self._database.session() as session:
            links = _own_links(session, user)
        patient = next((each.patient for each in links if each.case_id == case_id), None)
        dates = {each.case_id: each.shifted_date for each in links if each.patient == patient}
        cases = {case.row.id: case for case in self._cases.among(user, set(dates))}
        first = next(iter(dates.values()), None)
        return [
            Visit(cases[own], (shifted - first).days if shifted and first else None)
            for own, shifted in dates.items()
            if own in cases
        ]

    def _pseudonyms(self, session: Session) -> Pseudonyms:
        """Within a transaction, so that two processes do not both make a secret."""
        if pseudonyms := Pseudonyms.read(self._files):
            return pseudonyms
        if _has_links(session):
            raise SiteError(LOST_SECRET)
        return Pseudonyms.create(self._files)


def _has_links(session: Session) -> bool:
    return session.exec(select(PatientLink.case_id).limit(1)).first() is not None


def _own_links(
    session: Session, user: User, case_ids: Iterable[str] | None = None
) -> list[PatientLink]:
    query = select(PatientLink).join(StoredCase).where(col(StoredCase.owner_id).in_(user.owner_ids))
    if case_ids is not None:
        query = query.where(col(PatientLink.case_id).in_(list(case_ids)))
    order = (col(PatientLink.shifted_date).nulls_last(), col(StoredCase.created_at))
    return list(session.exec(query.order_by(*order)))


def _link(
    session: Session,
    user: User,
    case_id: str,
    pseudonyms: Pseudonyms,
    patient: str,
    studied: date | None,
) -> None:
    case = session.get(StoredCase, case_id)
    if case is None or case.owner_id not in user.owner_ids:
        raise SiteError(GONE)
    shifted = studied - pseudonyms.shift(patient) if studied else None
    session.merge(PatientLink(case_id=case_id, patient=patient, shifted_date=shifted))
    note(session, user, "linked", f"case {case.code}")
