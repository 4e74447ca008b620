"""What a visitor may see of a stored analysis."""

from enum import IntEnum

from sqlmodel import Session, select

from candidscan.review.accounts.visitor import Visitor
from candidscan.review.storage.tables import Report, StoredAnalysis, StoredCase
from candidscan.review.vocabulary import REVIEWABLE, Role


class Access(IntEnum):
    NONE = 0
    SCAN = 1
    """The pixels, and nothing of the model's answer."""
    ANSWER = 2


def access_of(session: Session, visitor: Visitor, stored: StoredAnalysis) -> Access:
    """Reviewers see an answer only once it is reported, so that audit reads stay blind."""
    case = session.get(StoredCase, stored.case_id)
    if case and case.owner_id in visitor.owner_ids:
        return Access.ANSWER
    if case is None or not visitor.is_at_least(Role.REVIEWER):
        return Access.NONE
    if session.exec(select(Report.id).where(Report.analysis_id == stored.id)).first():
        return Access.ANSWER
    return Access.SCAN if case.consent in REVIEWABLE else Access.NONE
