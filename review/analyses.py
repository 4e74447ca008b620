"""Analysing scans and keeping the answers."""

import threading
from collections.abc import Iterable

import numpy as np
from sqlmodel import col, or_, select

from data.blackout import isolated
from data.scan import Scan
from inference.analysis import Analysis, Result
from inference.candidates import Progress
from inference.pipeline import Pipeline
from inference.supplied import Supplied
from models.card import ModelCard
from review.accounts import Visitor
from review.database import Database
from review.scans import ScanStore
from review.tables import Report, Role, StoredAnalysis, StoredCard, StoredCase


class Analyses:
    def __init__(self, database: Database, scans: ScanStore, pipeline: Pipeline) -> None:
        self._database = database
        self._scans = scans
        self._pipeline = pipeline
        self._kept_cards: list[ModelCard] = []
        self._keeping = threading.Lock()
        self._keep(pipeline.cards)

    def add(
        self,
        case: StoredCase,
        scan: Scan,
        supplied: Supplied,
        *,
        position: int,
        space: int | None,
        progress: Progress | None = None,
    ) -> StoredAnalysis:
        """A new case is stored together with its first analysis, so that none is ever empty."""
        scan = isolated(scan)
        result = self._pipeline.analyze(scan, supplied, progress=progress)
        row = self._row(result, case.id, position, space, self._scans.add(scan))
        with self._database.session() as session:
            if position == 0:
                session.add(case)
                session.flush()
            session.add(row)
            session.commit()
        return row

    def redo(self, earlier: StoredAnalysis, **changes: object) -> StoredAnalysis:
        """With changes to what the user supplied. The earlier answer stays, for its report."""
        supplied = Supplied.model_validate(earlier.analysis.supplied.model_dump() | changes)
        result = self._pipeline.analyze(self._scans.load(earlier.scan_id), supplied)
        row = self._row(result, earlier.case_id, earlier.position, earlier.space, earlier.scan_id)
        with self._database.session() as session:
            session.add(row)
            session.commit()
        return row

    def result_of(self, stored: StoredAnalysis) -> Result:
        analysis, firmness = stored.analysis, None
        scan = analysis.supplied.applied_to(self._scans.load(stored.scan_id))
        if analysis.lesions:
            firmness = self._scans.firmness(stored.scan_id, stored.id)
        elif analysis.outline:
            firmness = np.zeros(scan.voxels.shape, np.uint8)
        return Result(analysis, scan, firmness)

    def visible_to(self, visitor: Visitor, analysis_id: str) -> StoredAnalysis | None:
        """An admin sees other people's scans only once they are reported."""
        allowed = [col(StoredCase.owner_id).in_(visitor.owner_ids)]
        if visitor.role is Role.ADMIN:
            allowed.append(col(StoredAnalysis.id).in_(select(Report.analysis_id)))
        query = select(StoredAnalysis).join(StoredCase).where(StoredAnalysis.id == analysis_id)
        with self._database.session() as session:
            return session.exec(query.where(or_(*allowed))).first()

    def cards_of(self, analysis: Analysis) -> list[ModelCard]:
        """The last model that took part comes first."""
        with self._database.session() as session:
            rows = [session.get_one(StoredCard, used.card_key) for used in analysis.models]
        return [ModelCard.model_validate(row.card) for row in reversed(rows)]

    def _keep(self, cards: Iterable[ModelCard]) -> None:
        with self._keeping:
            if new := [card for card in cards if card not in self._kept_cards]:
                with self._database.session() as session:
                    for card in new:
                        stored = card.model_dump(mode="json")
                        session.merge(StoredCard(weights_sha256=card.key, card=stored))
                    session.commit()
                self._kept_cards += new

    def _row(
        self, result: Result, case_id: str, position: int, space: int | None, scan_id: str
    ) -> StoredAnalysis:
        """Files are written before the row, so that no row ever points at a missing one."""
        analysis = result.analysis
        self._keep(result.cards)
        row = StoredAnalysis(
            case_id=case_id,
            position=position,
            space=space,
            scan_id=scan_id,
            sequence=analysis.sequence,
            model=analysis.models[-1].short_name,
            answer=analysis.model_dump(mode="json"),
        )
        if analysis.finding and result.firmness is not None:
            self._scans.add_firmness(scan_id, row.id, result.firmness)
        return row
