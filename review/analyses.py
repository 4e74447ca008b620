"""Analysing uploads and keeping the answers, each for its owner."""

from sqlalchemy import ColumnElement
from sqlmodel import col, or_, select

from data.scan import Scan
from data.vocabulary import Sequence
from inference.analysis import Analysis, Result
from inference.pipeline import Pipeline
from inference.tumour import Progress
from models.card import ModelCard
from review.accounts import Visitor
from review.database import Database
from review.scans import ScanStore
from review.tables import Report, Role, StoredAnalysis, StoredCard


class Analyses:
    def __init__(self, database: Database, scans: ScanStore, pipeline: Pipeline) -> None:
        self._database = database
        self._scans = scans
        self._pipeline = pipeline
        with database.session() as session:
            for card in pipeline.cards:
                stored = card.model_dump(mode="json")
                session.merge(StoredCard(weights_sha256=card.weights_sha256, card=stored))
            session.commit()

    def add(
        self,
        visitor: Visitor,
        scan: Scan,
        *,
        upload_id: str,
        position: int,
        progress: Progress | None = None,
    ) -> StoredAnalysis:
        result = self._pipeline.analyze(scan, progress=progress)
        return self._store(result, visitor.id, upload_id, position, self._scans.add(scan))

    def redo(self, earlier: StoredAnalysis, sequence: Sequence | None) -> StoredAnalysis:
        """The earlier answer stays, since a report may be about it."""
        result = self._pipeline.analyze(self._scans.load(earlier.scan_id), sequence=sequence)
        place = (earlier.owner_id, earlier.upload_id, earlier.position, earlier.scan_id)
        return self._store(result, *place)

    def of_upload(self, visitor: Visitor, upload_id: str) -> list[StoredAnalysis]:
        """The latest answer for each series."""
        query = select(StoredAnalysis).where(StoredAnalysis.upload_id == upload_id, _owned(visitor))
        with self._database.session() as session:
            rows = session.exec(query.order_by(col(StoredAnalysis.created_at))).all()
        latest = {row.position: row for row in rows}
        return [latest[position] for position in sorted(latest)]

    def visible_to(self, visitor: Visitor, analysis_id: str) -> StoredAnalysis | None:
        """An admin sees other people's scans only once they are reported."""
        allowed = _owned(visitor)
        if visitor.role is Role.ADMIN:
            allowed = or_(allowed, col(StoredAnalysis.id).in_(select(Report.analysis_id)))
        query = select(StoredAnalysis).where(StoredAnalysis.id == analysis_id, allowed)
        with self._database.session() as session:
            return session.exec(query).first()

    def cards_of(self, analysis: Analysis) -> list[ModelCard]:
        with self._database.session() as session:
            rows = [session.get_one(StoredCard, used.weights_sha256) for used in analysis.models]
        return [ModelCard.model_validate(row.card) for row in reversed(rows)]

    def _store(
        self, result: Result, owner_id: str, upload_id: str, position: int, scan_id: str
    ) -> StoredAnalysis:
        analysis = result.analysis
        row = StoredAnalysis(
            owner_id=owner_id,
            upload_id=upload_id,
            position=position,
            scan_id=scan_id,
            sequence=analysis.sequence,
            model=f"{analysis.models[-1].name} {analysis.models[-1].weights_sha256[:8]}",
            answer=analysis.model_dump(mode="json"),
        )
        # Files come first, so that no row ever points at a missing one.
        if analysis.finding and result.mask is not None:
            self._scans.add_mask(scan_id, row.id, result.mask)
        with self._database.session() as session:
            session.add(row)
            session.commit()
        return row


def _owned(visitor: Visitor) -> ColumnElement[bool]:
    return col(StoredAnalysis.owner_id).in_(visitor.owner_ids)
