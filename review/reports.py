"""Reports of incorrect results, and an admin's decisions on them."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy.exc import IntegrityError
from sqlmodel import col, func, select, update

from review.accounts import Visitor
from review.database import Database
from review.tables import Report, ReportKind, ReportStatus, StoredAnalysis, StoredCase, now

LONGEST_COMMENT = 2000
LONGEST_QUEUE = 200

Grouping = Literal["kind", "sequence", "model"]
GROUPINGS: dict[Grouping, str] = {
    "kind": Report.kind,
    "sequence": StoredAnalysis.sequence,
    "model": StoredAnalysis.model,
}


@dataclass(frozen=True)
class Count:
    group: str
    open: int
    confirmed: int
    dismissed: int


class Reports:
    def __init__(self, database: Database) -> None:
        self._database = database

    def file(
        self, visitor: Visitor, about: StoredAnalysis, kind: ReportKind, comment: str
    ) -> Report:
        """An analysis has one report: sending it again returns the first."""
        with self._database.session() as session:
            case = session.get(StoredCase, about.case_id)
        if case is None or case.owner_id not in visitor.owner_ids:
            raise PermissionError("only its owner may report an analysis")
        if len(comment) > LONGEST_COMMENT:
            raise ValueError(f"a comment holds at most {LONGEST_COMMENT} characters")
        text = comment.replace("\0", "").strip()  # PostgreSQL cannot store NUL
        report = Report(analysis_id=about.id, reporter_id=visitor.id, kind=kind, comment=text)
        try:
            with self._database.session() as session:
                session.add(report)
                session.commit()
        except IntegrityError:
            if first := self.about(about):
                return first
            raise
        return report

    def about(self, analysis: StoredAnalysis) -> Report | None:
        with self._database.session() as session:
            return session.exec(select(Report).where(Report.analysis_id == analysis.id)).first()

    def queue(self, admin: Visitor, status: ReportStatus) -> list[tuple[Report, StoredAnalysis]]:
        """The oldest open reports, or the latest decided ones."""
        admin.require_admin()
        order = col(Report.id) if status is ReportStatus.OPEN else col(Report.decided_at).desc()
        query = select(Report, StoredAnalysis).join(StoredAnalysis).where(Report.status == status)
        with self._database.session() as session:
            return list(session.exec(query.order_by(order).limit(LONGEST_QUEUE)))

    def decide(self, admin: Visitor, report: Report, status: ReportStatus) -> bool:
        """False when someone changed the report since `report` was read; their decision stands."""
        admin.require_admin()
        unchanged = (col(Report.id) == report.id, col(Report.status) == report.status)
        decision = {"status": status, "decided_by": admin.id, "decided_at": now()}
        with self._database.session() as session:
            changed = session.exec(update(Report).where(*unchanged).values(decision)).rowcount
            session.commit()
        return changed == 1

    def counts(self, admin: Visitor, by: Grouping) -> list[Count]:
        """Largest group first."""
        admin.require_admin()
        group = col(GROUPINGS[by])
        each = [func.count().filter(col(Report.status) == status) for status in ReportStatus]
        query = select(group, each[0], each[1], each[2]).select_from(Report).join(StoredAnalysis)
        with self._database.session() as session:
            rows = session.exec(query.group_by(group).order_by(func.count().desc(), group))
            return [Count(*row) for row in rows]
