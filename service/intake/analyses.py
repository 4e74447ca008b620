"""Analysing scans and keeping the answers."""

from collections.abc import Collection, Iterable
from datetime import timedelta
from threading import Lock
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from sqlmodel import Session, col, delete, func, select

from candidscan.data.deidentify.blackout import isolated
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import Sequence
from candidscan.inference.analysis import Analysis, Result, Verdict
from candidscan.inference.fusion.by_model import served_together
from candidscan.inference.networks.candidates import Progress
from candidscan.inference.pipeline import Pipeline
from candidscan.inference.supplied import Supplied
from candidscan.models.card import ModelCard
from candidscan.service.accounts.user import User
from candidscan.service.errors import ModelFailedError, SiteError
from candidscan.service.intake import profiles
from candidscan.service.intake.access import Access, access_of, may_open
from candidscan.service.storage.audit_log import note, series_subject
from candidscan.service.storage.database import Database
from candidscan.service.storage.disk import is_disk_full
from candidscan.service.storage.review_tables import SeriesProfile
from candidscan.service.storage.scans import CORE, ScanHeader, ScanStore
from candidscan.service.storage.tables import (
    Leftover,
    StoredAnalysis,
    StoredCard,
    StoredCase,
    StoredResult,
    new_id,
    now,
)
from candidscan.service.vocabulary import REVIEWABLE

LONGEST_WRITE = timedelta(hours=1)
TICK = timedelta(microseconds=1)
GONE = "This case has been deleted."


class _Place(NamedTuple):
    case_id: str
    position: int
    space: int | None
    scan_id: str


class Analyses:
    def __init__(self, database: Database, scans: ScanStore, pipeline: Pipeline) -> None:
        self._database = database
        self._scans = scans
        self._pipeline = pipeline
        self._kept_cards: list[ModelCard] = []
        self._catching_up: WeakValueDictionary[str, Lock] = WeakValueDictionary()
        self._keep(pipeline.cards)
        profiles.enter_first_release(database, scans)

    def add(
        self,
        owner: User,
        case: StoredCase,
        scan: Scan,
        supplied: Supplied,
        *,
        position: int,
        space: int | None,
        progress: Progress | None = None,
    ) -> StoredAnalysis:
        """Analyse a scan and store both. A new case is stored with its first series."""
        scan = isolated(scan)
        result = self._pipeline.analyze(scan, supplied, progress=progress)
        place = _Place(case.id, position, space, new_id())
        with self._database.writing(place.scan_id) as session:
            session.add(Leftover(scan_id=place.scan_id, due_at=now() + LONGEST_WRITE))
        try:
            if result.analysis.verdict is Verdict.REFUSED:
                header = self._scans.add_refused(place.scan_id, scan, result.scan)
            else:
                header = self._scans.add(place.scan_id, scan)
            row = self._row(result, place)
            row.created_at = case.created_at
            with self._database.writing(case.id, header.fingerprint) as session:
                session.exec(delete(Leftover).where(col(Leftover.scan_id) == row.scan_id))
                if position == 0:
                    session.add(case)
                    note(session, owner, "uploaded", f"case {case.code}, consent: {case.consent}")
                    session.flush()
                _store(session, row, result, header, is_upload=True)
        except Exception as error:
            if is_disk_full(error):  # the space cannot wait for the upkeep
                self._scans.files.delete(place.scan_id)
            raise
        return row

    def correct(self, series: Iterable[StoredAnalysis], **changes: object) -> None:
        """Notes changes to fields of `Supplied` at once, on top of each series' latest ones.

        With no change, it asks for an answer by today's models. Raises SiteError if the case
        is gone.
        """
        with self._database.writing() as session:
            for stored in series:
                _ask_for(_latest(session, stored), changes)

    def correct_sequence(self, user: User, stored: StoredAnalysis, sequence: Sequence) -> None:
        """As `correct`, for anyone who may open the case. The audit log says who it was.

        Raises PermissionError for anyone else.
        """
        with self._database.writing() as session:
            if not may_open(session, user, existing_case(session, stored.case_id)):
                raise PermissionError("only those who may open a case can correct it")
            _ask_for(_latest(session, stored), {"sequence": sequence})
            subject = f"{series_subject(session, stored)}: {sequence}"
            note(session, user, "corrected a sequence", subject)

    def catch_up(self, stored: StoredAnalysis) -> StoredAnalysis:
        """Analyse a series with every correction so far, in a worker. Earlier analyses stay.

        If the scan cannot be analysed with a correction, that is dropped and the error is raised.
        """
        with self._catching_up.setdefault(stored.scan_id, Lock()):
            while True:
                with self._database.session() as session:
                    latest = _latest(session, stored)
                if latest.wanted is None:
                    return latest
                try:
                    header = self._scans.header(latest.scan_id)
                    if header.preview:
                        return self._stay_refused(latest)
                    scan = self._scans.load(latest.scan_id)
                    result = self._pipeline.analyze(scan, latest.supplied)
                except ModelFailedError:
                    raise  # another model will take the correction
                except Exception:
                    self._settle_correction(latest, None)  # or the case would never open again
                    raise
                self._keep(result.cards)
                self._settle_correction(latest, (result, header))

    def _stay_refused(self, stored: StoredAnalysis) -> StoredAnalysis:
        """A thinned copy could pass the gate and be measured wrongly, so it is never analysed."""
        with self._database.writing() as session:
            latest = _latest(session, stored)
            latest.answer = latest.answer | {"supplied": latest.supplied.model_dump(mode="json")}
            latest.wanted = None
        return latest

    def _settle_correction(
        self, seen: StoredAnalysis, answer: tuple[Result, ScanHeader] | None
    ) -> None:
        """Does nothing if the series was corrected again meanwhile, here or in another process."""
        with self._database.writing() as session:
            latest = _latest(session, seen)  # also keeps an outline out of a deleted folder
            if (latest.id, latest.wanted) != (seen.id, seen.wanted):
                return
            latest.wanted = None
            if answer:
                row = self._row(answer[0], latest)
                row.created_at = max(row.created_at, latest.created_at + TICK)  # clocks differ
                _store(session, row, *answer, is_upload=False)

    def result_of(self, stored: StoredAnalysis) -> Result:
        """Read an analysis with its scan and outline. Raises DamagedScanError."""
        analysis, outline_scores = stored.analysis, None
        scan = analysis.supplied.applied_to(self._scans.load(stored.scan_id))
        if analysis.lesions:
            outline_scores = self._scans.outline_scores(stored.scan_id, stored.id)
        elif analysis.outline:
            outline_scores = np.zeros(scan.voxels.shape, np.uint8)
        has_core = analysis.lesions and analysis.has_core
        core = self._scans.outline_scores(stored.scan_id, stored.id, CORE) if has_core else None
        return Result(analysis, scan, outline_scores, core=core)

    def read_together(self, series: Collection[StoredAnalysis]) -> list[StoredAnalysis]:
        """Let a serving several-sequence model answer a study's series, and return them anew.

        Only workers call it. Raises DamagedScanError, or SiteError if the case is gone.
        """
        if not (self._pipeline.study_models or any(each.analysis.read_with for each in series)):
            return list(series)
        changed = served_together(self._pipeline, [self.result_of(each) for each in series])
        return [
            self._answer_again(stored, changed[index]) if index in changed else stored
            for index, stored in enumerate(series)
        ]

    def _answer_again(self, stored: StoredAnalysis, result: Result) -> StoredAnalysis:
        """Give a series another answer. The earlier one stays only if a result rests on it."""
        earlier = stored.analysis
        if result.analysis.model_copy(update={"caveats": earlier.caveats}) == earlier:
            return stored
        self._keep(result.cards)
        header = self._scans.header(stored.scan_id)
        rested_on = select(StoredResult.analysis_ids).where(StoredResult.case_id == stored.case_id)
        with self._database.writing() as session:
            latest = _latest(session, stored)  # also keeps an outline out of a deleted folder
            if latest.id != stored.id or latest.wanted:  # it was corrected meanwhile
                return stored
            profile = session.get_one(SeriesProfile, stored.id)
            if any(stored.id in ids for ids in session.exec(rested_on)):
                row = self._row(result, latest)
                row.created_at = max(row.created_at, latest.created_at + TICK)
                _store(session, row, result, header, is_upload=profile.auditable)
                return row
            row = self._row(result, latest, latest.id)
            latest.model, latest.answer = row.model, row.answer
            profile.finding = result.analysis.finding
            _add_site_caveats(session, latest, result, header)
            return latest

    def visible_to(
        self, user: User, analysis_id: str, needed: Access = Access.ANSWER
    ) -> StoredAnalysis | None:
        """Return an analysis, or None if it is absent or the user may not see it."""
        with self._database.session() as session:
            stored = session.get(StoredAnalysis, analysis_id)
            return stored if stored and access_of(session, user, stored) >= needed else None

    def owned(self, user: User, *, skip: int, count: int) -> tuple[list[StoredAnalysis], int]:
        """Oldest first, so that new uploads do not shift the pages; and how many there are."""
        whole = select(StoredCase.id).where(col(StoredCase.owner_id).in_(user.owner_ids))
        own = col(StoredAnalysis.case_id).in_(whole.where(~col(StoredCase.arriving)))
        query = select(StoredAnalysis).where(own).offset(skip).limit(count)
        order = (
            col(StoredAnalysis.created_at),
            col(StoredAnalysis.position),
            col(StoredAnalysis.id),
        )
        with self._database.session() as session:
            total = session.exec(select(func.count()).where(own)).one()
            return list(session.exec(query.order_by(*order))), total

    def cards_of(self, analysis: Analysis) -> list[ModelCard]:
        """Return the cards of an analysis' models, that of the last to take part first."""
        with self._database.session() as session:
            rows = [session.get_one(StoredCard, used.card_key) for used in analysis.models]
        return [ModelCard.model_validate(row.card) for row in reversed(rows)]

    def retired(self, analysis: Analysis) -> list[str]:
        """The short names of the models that took part in an answer, and no longer serve."""
        serving = {card.key for card in self._pipeline.cards}
        return [used.short_name for used in analysis.models if used.card_key not in serving]

    def cards(self, *, with_shadows: bool = False) -> list[ModelCard]:
        """Return the card of every model that has served here, or also answered in shadow."""
        self._keep(self._pipeline.cards)
        query = select(StoredCard).order_by(StoredCard.weights_sha256)
        with self._database.session() as session:
            rows = session.exec(query if with_shadows else query.filter_by(only_in_shadow=False))
            return [ModelCard.model_validate(row.card) for row in rows]

    def keep_shadow_card(self, card: ModelCard) -> None:
        """Store the card of a model that answers in shadow, so that it outlasts the model."""
        with self._database.writing(card.key) as session:
            if session.get(StoredCard, card.key) is None:
                stored = card.model_dump(mode="json")
                session.add(StoredCard(weights_sha256=card.key, card=stored, only_in_shadow=True))

    def _keep(self, cards: Iterable[ModelCard]) -> None:
        if new := [card for card in cards if card not in self._kept_cards]:
            with self._database.writing(*(card.key for card in new)) as session:
                for card in new:
                    stored = card.model_dump(mode="json")
                    row = StoredCard(weights_sha256=card.key, card=stored, only_in_shadow=False)
                    session.merge(row)
            self._kept_cards += new

    def _row(
        self, result: Result, place: _Place | StoredAnalysis, row_id: str = ""
    ) -> StoredAnalysis:
        """Files are written before the row, so that no row ever points at a missing one."""
        analysis = result.analysis
        self._keep(result.cards)
        row = StoredAnalysis(
            **{name: getattr(place, name) for name in _Place._fields},
            id=row_id or new_id(),
            sequence=analysis.sequence,
            model=analysis.models[-1].short_name,
            answer=analysis.model_dump(mode="json"),
        )
        if analysis.finding and result.outline_scores is not None:
            self._scans.add_outline_scores(row.scan_id, row.id, result.outline_scores, result.core)
        return row


def existing_case(session: Session, case_id: str) -> StoredCase:
    """Return a case without checking access. Raises SiteError if it has been deleted."""
    if case := session.get(StoredCase, case_id):
        return case
    raise SiteError(GONE)


def _ask_for(latest: StoredAnalysis, changes: dict[str, object]) -> None:
    wanted = Supplied.model_validate(latest.supplied.model_dump() | changes)
    is_answered = changes and wanted == latest.analysis.supplied
    latest.wanted = None if is_answered else wanted.model_dump(mode="json")


def _latest(session: Session, stored: StoredAnalysis) -> StoredAnalysis:
    """The newest answer for the same series."""
    same = (StoredAnalysis.case_id == stored.case_id, StoredAnalysis.position == stored.position)
    query = select(StoredAnalysis).where(*same).order_by(col(StoredAnalysis.created_at).desc())
    if latest := session.exec(query.limit(1)).first():
        return latest
    raise SiteError(GONE)


def _store(
    session: Session, row: StoredAnalysis, result: Result, header: ScanHeader, *, is_upload: bool
) -> None:
    auditable = existing_case(session, row.case_id).consent in REVIEWABLE and is_upload
    _add_site_caveats(session, row, result, header)
    session.add(row)
    session.flush()
    profiles.enter_series(session, row, result, header, auditable=auditable)


def _add_site_caveats(
    session: Session, row: StoredAnalysis, result: Result, header: ScanHeader
) -> None:
    caveats = profiles.site_caveats(session, result, header.vendor)
    row.answer = row.answer | {"caveats": [*row.answer["caveats"], *caveats]}
