"""The anonymous count that a deleted case leaves.

People delete wrong answers more readily than right ones, so a figure without them would flatter.
"""

from datetime import datetime, timedelta
from random import SystemRandom
from typing import Any

from sqlalchemy import distinct, union_all
from sqlmodel import Session, col, func, select, update

from candidscan.service.accounts.user import PACS
from candidscan.service.policy import read_policy
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.storage.review_tables import DeletedResult, DeletedReview, StudyProfile
from candidscan.service.storage.reviews import select_reviews
from candidscan.service.storage.tables import (
    ResultStatus,
    StoredAnalysis,
    StoredCase,
    StoredResult,
    new_id,
)
from candidscan.service.vocabulary import REVIEWABLE, UNKNOWN

TIME_STEP_MINUTES = 15
"""The coarsest step that keeps a moment on its day in every time zone."""
OF_THE_RESULT = {"model", "verdict", "label"}
OF_THE_PROFILE = {
    *("study", "audit_draw", "auditable", "sequence", "lesion_size", "other_kind"),
    *("plane", "vendor", "file_kind", "gate", "cluster"),
}


def keep_count(session: Session, case: StoredCase, *, expired: bool) -> None:
    """Copy what the figures need of a case that is about to be erased, under new random IDs."""
    own = select(StoredResult, StudyProfile).join(StudyProfile)
    own = own.where(StoredResult.case_id == case.id)
    order = (col(StudyProfile.analysed_at), col(StoredResult.created_at))
    results = session.exec(own.order_by(*order)).all()
    if case.arriving or not results:
        return
    received = session.exec(select(ReceivedStudy).filter_by(case_id=case.id)).first()
    scans = select(func.count(distinct(col(StoredAnalysis.scan_id))))
    of_case: dict[str, Any] = {
        "case_id": new_id(),
        "at": _coarse(received.received_at if received else case.created_at),
        "received": case.owner_id == PACS.id,
        "scanner": received.scanner if received else UNKNOWN,
        "series": session.exec(scans.where(StoredAnalysis.case_id == case.id)).one(),
        "consent_withdrawn": not expired or case.consent not in REVIEWABLE,
    }
    new_ids = {result.id: new_id() for result, _ in results}
    for place, (result, profile) in enumerate(results):
        session.add(
            DeletedResult(
                **of_case,
                **result.model_dump(include=OF_THE_RESULT),
                **profile.model_dump(include=OF_THE_PROFILE),
                result_id=new_ids[result.id],
                analysed_at=_coarse(profile.analysed_at) + timedelta(microseconds=place),
                is_shadow=result.status == ResultStatus.SHADOW,
            )
        )
    session.flush()
    _keep_reviews(session, new_ids)
    for study, draw in {profile.study: profile.audit_draw for _, profile in results}.items():
        _forget_pixels(session, case.id, study, draw)


def _keep_reviews(session: Session, new_ids: dict[str, str]) -> None:
    queries = (q.where(q.selected_columns.result_id.in_(list(new_ids))) for q in select_reviews())
    for review in session.connection().execute(union_all(*queries)).all():
        session.add(
            DeletedReview(
                result_id=new_ids[review.result_id],
                kind=review.kind,
                true_label=review.true_label,
                status=review.status,
                of_unmarked_series=bool(review.of_unmarked_series),
            )
        )


def _forget_pixels(session: Session, case_id: str, study: str, draw: float) -> None:
    """Replace a study's key and draw, which come from its pixels, once its last copy goes."""
    copies = select(StudyProfile).where(StudyProfile.study == study)
    if session.exec(copies.where(StudyProfile.case_id != case_id)).first():
        return
    share = read_policy(session).audit_share
    same_side = (0.0, share) if draw < share else (share, 1.0)
    new = {"study": new_id(), "audit_draw": SystemRandom().uniform(*same_side)}
    session.exec(update(DeletedResult).where(col(DeletedResult.study) == study).values(new))


def _coarse(moment: datetime) -> datetime:
    minute = moment.minute - moment.minute % TIME_STEP_MINUTES
    return moment.replace(minute=minute, second=0, microsecond=0)
