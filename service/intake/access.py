"""What a user may see of a stored analysis."""

from enum import IntEnum

from sqlmodel import Session

from candidscan.service.accounts.user import User
from candidscan.service.policy import read_policy
from candidscan.service.storage.reviews import is_shared_by_a_report
from candidscan.service.storage.tables import CaseGrant, StoredAnalysis, StoredCase
from candidscan.service.vocabulary import REVIEWABLE, Role


class Access(IntEnum):
    NONE = 0
    SCAN = 1
    """The pixels, and nothing of the model's answer."""
    ANSWER = 2


def access_of(session: Session, user: User, stored: StoredAnalysis) -> Access:
    """Reviewers see an answer only once it is reported, so that audit reads stay blind."""
    case = session.get(StoredCase, stored.case_id)
    if case and may_open(session, user, case):
        return Access.ANSWER
    if case is None or not user.is_at_least(Role.REVIEWER):
        return Access.NONE
    if is_shared_by_a_report(session, case, stored.id):
        return Access.ANSWER
    return Access.SCAN if case.consent in REVIEWABLE else Access.NONE


def may_open(session: Session, user: User, case: StoredCase) -> bool:
    """The whole case: one's own, or a received one that one has found by its number or code."""
    if case.owner_id in user.owner_ids:
        return True
    has_found = session.get(CaseGrant, (case.id, user.id)) is not None
    return has_found and may_open_received(session, user)


def may_open_received(session: Session, user: User) -> bool:
    """In silent mode no answer may reach those who look after the patient."""
    if user.is_at_least(Role.ADMIN):
        return True
    return user.is_at_least(Role.CLINICIAN) and read_policy(session).send_to is not None
