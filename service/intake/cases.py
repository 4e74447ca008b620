"""A user's own cases: finding, labelling and deleting them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, func, or_, select

from candidscan.data.vocabulary import FileKind
from candidscan.inference.analysis import Verdict
from candidscan.inference.series_choice import SeriesChoice
from candidscan.inference.wording import series_name, series_words
from candidscan.service.accounts.user import PACS, User
from candidscan.service.errors import SiteError
from candidscan.service.intake.access import may_open
from candidscan.service.intake.analyses import GONE, existing_case
from candidscan.service.intake.results import IS_SERVED
from candidscan.service.storage.audit_log import SAW_ANSWER, AuditLog, note
from candidscan.service.storage.database import Database
from candidscan.service.storage.erasure import (
    BRIEF_HOURS,
    Erasure,
    restrict,
)
from candidscan.service.storage.keyed_hashes import KeyedHashes
from candidscan.service.storage.reviews import reports_on, withdraw_report
from candidscan.service.storage.tables import StoredAnalysis, StoredCase, StoredResult, as_code, now
from candidscan.service.vocabulary import REVIEWABLE, Consent, Role

LONGEST_LABEL = 60
FRESH = timedelta(hours=1)
"""For so long after an upload, keeping it for a day still means about a day from now."""


@dataclass(frozen=True)
class ConsentChange:
    """What a new consent would cost, and so what its owner has to be asked first."""

    consent: Consent
    reports: tuple[int, ...]
    """The numbers of the reports by which reviewers would still see the case."""
    deletes_at: datetime | None
    """Set if the case would go sooner than the choice's name suggests."""

    @property
    def needs_asking(self) -> bool:
        return bool(self.reports or self.deletes_at)

    @property
    def deletes_now(self) -> bool:
        return self.deletes_at is not None and self.deletes_at <= now()

    @property
    def may_keep_reports(self) -> bool:
        """A report cannot outlive its case."""
        return bool(self.reports) and self.consent is not Consent.BRIEF


@dataclass(frozen=True)
class UserCase:
    row: StoredCase
    series: list[StoredAnalysis]
    """The latest analysis of each, by position."""
    result: StoredResult | None
    """The served one. None for a case from an earlier release, until a worker has built it."""

    @property
    def current_result(self) -> StoredResult | None:
        """The served result if it rests on `series`, as it does unless a worker is adding one."""
        analysis_ids = [stored.id for stored in self.series]
        return self.result if self.result and self.result.analysis_ids == analysis_ids else None

    @property
    def is_received(self) -> bool:
        """Whether a PACS sent it, in which case those who open it can change only a sequence."""
        return self.row.owner_id == PACS.id

    @cached_property
    def choice(self) -> SeriesChoice:
        """Which series to show first, and which to fold away."""
        return SeriesChoice.of([stored.analysis for stored in self.series])

    @cached_property
    def series_names(self) -> list[str]:
        answers = [stored.analysis for stored in self.series]
        return [series_name(answers, index) for index in range(len(answers))]

    @property
    def contents(self) -> str:
        if self.series[1:] and self.is_loose_pictures:
            return f"{len(self.series)} pictures"
        if self.series[1:]:
            best = " and ".join(self.series[index].sequence for index in self.choice.best)
            return f"{len(self.series)} series" + (f", with {best}" if best else "")
        analysis = self.series[0].analysis
        sequence = f"{analysis.sequence}, " if analysis.sequence_basis else ""
        return sequence + series_words(analysis.facts)

    @property
    def main_series(self) -> StoredAnalysis:
        return self.series[next(iter(self.choice.best), 0)]

    @property
    def behind(self) -> list[StoredAnalysis]:
        """The series that were corrected, and not yet analysed again."""
        return [stored for stored in self.series if stored.wanted]

    @property
    def has_loose_files(self) -> bool:
        """Whether nothing but their folder says that the series belong together."""
        return any(each.analysis.facts.file_kind is not FileKind.DICOM for each in self.series)

    @cached_property
    def pictures(self) -> list[int]:
        """The indices of its pictures, which need not show one patient."""
        kinds = (stored.analysis.facts.file_kind for stored in self.series)
        return [index for index, kind in enumerate(kinds) if kind is FileKind.PICTURE]

    @property
    def volumes(self) -> list[int]:
        """The indices of the series that are not pictures."""
        pictures = set(self.pictures)
        return [index for index in range(len(self.series)) if index not in pictures]

    @property
    def answered_volumes(self) -> list[int]:
        """Those of `volumes` that have an answer, the best first."""
        volumes = set(self.volumes)
        return [index for index in (*self.choice.best, *self.choice.others) if index in volumes]

    @property
    def is_loose_pictures(self) -> bool:
        """Whether it holds nothing but pictures."""
        return len(self.pictures) == len(self.series)

    def numbered(self, number: str) -> StoredAnalysis | None:
        """The series that a link names, from 1, or the only one. None stands for the summary."""
        if not self.series[1:]:
            return self.series[0]
        return next((each for each in self.series if str(each.position + 1) == number), None)

    def of_one_patient(self, opened: StoredAnalysis | None) -> list[StoredAnalysis]:
        """The series that a fact about the patient on the screen holds for.

        That is an opened picture alone, or else every series that is not a picture.
        """
        if opened and opened.analysis.facts.file_kind is FileKind.PICTURE:
            return [opened]
        return [self.series[index] for index in self.volumes]

    def is_ticked(self, field: str, opened: StoredAnalysis | None = None) -> bool:
        """Whether a flag of `Supplied` holds for all that is `of_one_patient`."""
        series = self.of_one_patient(opened) or self.series
        return all(getattr(stored.supplied, field) for stored in series)

    def comparable(self, sequence: str | None = None) -> list[int]:
        """The series to offer for a comparison, by index: the best of `sequence` comes first."""
        indices = [*self.choice.best, *self.choice.others] or [0]
        return sorted(indices, key=lambda index: self.series[index].sequence != sequence)


def takes_scale(stored: StoredAnalysis) -> bool:
    """Whether a user can supply its pixel size and plane, which its files do not state."""
    analysis = stored.analysis
    placed = stored.space is not None or analysis.facts.file_kind is FileKind.NIFTI
    has_scale = analysis.supplied.pixel_mm or analysis.supplied.slice_mm
    return not placed and (analysis.verdict is not Verdict.REFUSED or bool(has_scale))


def answers_hidden(cases: list[UserCase]) -> bool:
    """Whether any is set to “Read first”, since one answer would give the other away."""
    return any(case.row.answer_hidden for case in cases)


class Cases:
    def __init__(self, database: Database, erasure: Erasure, hashes: KeyedHashes) -> None:
        self._database = database
        self._erasure, self._hashes = erasure, hashes

    def get(self, user: User, case_id: str) -> UserCase | None:
        """Return a case, or None if it is absent, still arriving or someone else's."""
        return next(iter(self._where(user, col(StoredCase.id) == case_id)), None)

    def open(self, user: User, case_id: str, *, to_compare: bool = False) -> UserCase | None:
        """As `get`, or a received case that the user has found, to look at.

        `to_compare` its models, an admin also opens any case that was given for review. A look at
        another's case is logged for every series, which bars the user from reading them blind.
        """
        with self._database.session() as session:
            row = session.get(StoredCase, case_id)
            if row is None or row.arriving:
                return None
            may_compare = to_compare and user.is_at_least(Role.ADMIN) and row.consent in REVIEWABLE
            if not (may_compare or may_open(session, user, row)):
                return None
            (case,) = user_cases(session, [row])
        is_anothers = case.is_received or row.owner_id not in user.owner_ids
        for stored in case.series if is_anothers else ():
            AuditLog(self._database).saw(user, SAW_ANSWER, stored)
        return case

    def numbered(
        self, user: User, *, accession: str = "", reference: str = "", code: str = ""
    ) -> list[StoredCase]:
        """Return the user's cases that have exactly this accession number, reference or code."""
        fits = or_(StoredCase.code == as_code(code), *self._hashed(accession, reference))
        with self._database.session() as session:
            return list(session.exec(select(StoredCase).where(_listed(user), fits)))

    def among(self, user: User, case_ids: set[str]) -> list[UserCase]:
        """Return those of these cases that are the user's, the earliest upload first."""
        return self._where(user, col(StoredCase.id).in_(case_ids))[::-1]

    def of_upload(self, user: User, upload_id: str) -> list[UserCase]:
        """Return the cases of an upload, in the order in which they were read."""
        return self._where(user, col(StoredCase.upload_id) == upload_id)[::-1]

    def search(self, user: User, words: str, *, skip: int, count: int) -> list[UserCase]:
        """Find cases by part of a code or label, or a whole number or reference, newest first."""
        return self._where(user, self._matches(words), skip=skip, count=count)

    def count(self, user: User, words: str) -> int:
        """Count the cases that `search` finds."""
        found = (_listed(user), self._matches(words))
        query = select(func.count()).select_from(StoredCase).where(*found)
        with self._database.session() as session:
            return session.exec(query).one()

    def code_of(self, stored: StoredAnalysis) -> str:
        """Return the code of an analysis' case. Raises SiteError if the case is gone."""
        with self._database.session() as session:
            return existing_case(session, stored.case_id).code

    def is_answer_hidden(self, stored: StoredAnalysis) -> bool:
        """Whether an analysis' case, even one still arriving, is set to “Read first” or gone."""
        with self._database.session() as session:
            case = session.get(StoredCase, stored.case_id)
        return case is None or case.answer_hidden

    def discard(self, owner: User, upload_id: str) -> None:
        """Deletes what was stored of an upload, unless it was finished."""
        hidden = select(StoredCase).where(StoredCase.upload_id == upload_id, StoredCase.arriving)
        with self._database.session() as session:
            if session.exec(hidden).first() is None:
                return
        with self._database.writing() as session:
            for case in session.exec(hidden).all():
                self._erasure.erase(session, owner, case)
        self._erasure.sweep()

    def set_label(self, user: User, case_id: str, label: str) -> None:
        """Label a case. Like every change here, it does nothing to someone else's case."""
        printable = "".join(filter(str.isprintable, label)).strip()
        with self._database.writing() as session:
            if case := _own(session, user, case_id):
                case.label = printable[:LONGEST_LABEL]
                note(session, user, "changed the label", f"case {case.code}")

    def hide_answer(self, user: User, case_id: str, *, hidden: bool) -> None:
        """Sets or ends “Read first”."""
        with self._database.writing() as session:
            if case := _own(session, user, case_id):
                case.answer_hidden = hidden

    def consent_change(self, user: User, case_id: str, consent: Consent) -> ConsentChange:
        """Say what a new consent would cost. Raises SiteError if the user has no such case."""
        with self._database.session() as session:
            if (case := _own(session, user, case_id)) is None:
                raise SiteError(GONE)
            reports = [] if consent in REVIEWABLE else reports_on(session, case_id)
        is_cut_short = consent is Consent.BRIEF and case.created_at < now() - FRESH
        deletes_at = case.created_at + timedelta(hours=BRIEF_HOURS) if is_cut_short else None
        return ConsentChange(consent, tuple(each.id for each in reports if each.id), deletes_at)

    def set_consent(
        self, user: User, case_id: str, consent: Consent, *, withdraw_reports: bool = False
    ) -> None:
        """Change a case's consent. That never adds it to the audit: its owner saw the answer.

        Keeping a case only briefly withdraws its reports, and deletes it if its time is up.
        """
        with self._database.writing() as session:
            if case := _own(session, user, case_id):
                restrict(session, case, consent)
                note(session, user, "changed consent", f"case {case.code}: {consent}")
                if withdraw_reports or consent is Consent.BRIEF:
                    for report in reports_on(session, case_id):
                        withdraw_report(session, user, report)
        if consent is Consent.BRIEF:
            self._erasure.expire()
        else:
            self._erasure.sweep()

    def delete(self, user: User, case_id: str) -> bool:
        """Delete one's own case, or as an admin a received one. Return whether there was one."""
        with self._database.writing() as session:
            case = _own(session, user, case_id)
            if case is None and user.is_at_least(Role.ADMIN):
                case = _own(session, PACS, case_id)
            if case:
                self._erasure.erase(session, user, case)
        self._erasure.sweep()
        return case is not None

    def _where(
        self, user: User, wanted: ColumnElement[bool], skip: int = 0, count: int | None = None
    ) -> list[UserCase]:
        query = select(StoredCase).where(_listed(user), wanted).offset(skip).limit(count)
        with self._database.session() as session:
            rows = session.exec(query.order_by(col(StoredCase.created_at).desc())).all()
            return user_cases(session, rows)

    def _matches(self, words: str) -> ColumnElement[bool]:
        columns = (col(StoredCase.code), col(StoredCase.label))
        parts = (column.icontains(words.strip(), autoescape=True) for column in columns)
        return or_(*parts, *self._hashed(words, words))

    def _hashed(self, accession: str, reference: str) -> list[ColumnElement[bool]]:
        hashes = {
            StoredCase.accession_hash: self._hashes.of_accession(accession),
            StoredCase.reference_hash: self._hashes.of_reference(reference),
        }
        return [col(column) == value for column, value in hashes.items() if value]


def user_cases(session: Session, rows: Sequence[StoredCase]) -> list[UserCase]:
    """Give each case its latest analyses and its served result. It checks no access."""
    latest: dict[str, dict[int, StoredAnalysis]] = {row.id: {} for row in rows}
    answers = select(StoredAnalysis).where(col(StoredAnalysis.case_id).in_(latest))
    order = (col(StoredAnalysis.position), col(StoredAnalysis.created_at))
    for stored in session.exec(answers.order_by(*order)):
        latest[stored.case_id][stored.position] = stored
    served = select(StoredResult).where(col(StoredResult.case_id).in_(latest), IS_SERVED)
    results = {result.case_id: result for result in session.exec(served)}
    return [UserCase(row, list(latest[row.id].values()), results.get(row.id)) for row in rows]


def _owned(user: User) -> ColumnElement[bool]:
    return col(StoredCase.owner_id).in_(user.owner_ids)


def _listed(user: User) -> ColumnElement[bool]:
    return _owned(user) & ~col(StoredCase.arriving)


def _own(session: Session, user: User, case_id: str) -> StoredCase | None:
    return session.exec(select(StoredCase).where(StoredCase.id == case_id, _owned(user))).first()
