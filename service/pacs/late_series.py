"""Adding series that came late to the case that their study already has."""

from collections.abc import Collection, Mapping

from sqlmodel import Session, col, select

from candidscan.service.accounts.user import PACS
from candidscan.service.intake.profiles import choose_lead
from candidscan.service.storage.erasure import erase
from candidscan.service.storage.review_tables import Profile, Read, Report
from candidscan.service.storage.tables import StoredAnalysis, StoredCase


def staying_series(
    session: Session, case_id: str | None, replaced_scans: Collection[str]
) -> list[StoredAnalysis]:
    """The latest answers, by position. A replaced series stays if someone reported or read it."""
    answers = _answers(session, case_id)
    ids = [stored.id for stored in answers]
    looked_at = {
        analysis_id
        for table in (Report, Read)
        for analysis_id in session.exec(
            select(table.analysis_id).where(col(table.analysis_id).in_(ids))
        )
    }
    going = set(replaced_scans) - {each.scan_id for each in answers if each.id in looked_at}
    return list({each.scan_id: each for each in answers if each.scan_id not in going}.values())


def merge(session: Session, case: StoredCase, late: StoredCase, frames: Mapping[str, str]) -> None:
    """`frames` names the scans that `case` is to hold, in order, each with its frame of reference.

    The others are erased with `late`.
    """
    scans, spaces = list(frames), list(frames.values())
    for stored in [*_answers(session, case.id), *_answers(session, late.id)]:
        stays = stored.scan_id in frames
        stored.case_id = session.get_one(Profile, stored.id).case_id = (case if stays else late).id
        if stays:
            stored.position = scans.index(stored.scan_id)
            stored.space = None if stored.space is None else spaces.index(frames[stored.scan_id])
    case.problems = late.problems
    session.flush()
    erase(session, PACS, late, f"added to case {case.code}")
    choose_lead(session, case.id)


def _answers(session: Session, case_id: str | None) -> list[StoredAnalysis]:
    order = (col(StoredAnalysis.position), col(StoredAnalysis.created_at))
    own = select(StoredAnalysis).where(StoredAnalysis.case_id == case_id)
    return list(session.exec(own.order_by(*order)))
