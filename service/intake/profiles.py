"""Describing an analysis for the statistics, and deciding which analyses count in them."""

import math
import random
from collections.abc import Iterable
from datetime import date, timedelta

from sqlmodel import Session, col, or_, select

from candidscan.bench.scoring.factors import SIZE_BANDS, band
from candidscan.inference.analysis import Analysis
from candidscan.service.storage.review_tables import Profile
from candidscan.service.storage.tables import StoredAnalysis, StoredCase
from candidscan.service.vocabulary import UNKNOWN, SetPart

FIRST_MONDAY = date(1970, 1, 5)


def week_of(day: date) -> int:
    """Weeks run from Monday, and are counted from 1970."""
    return (day - FIRST_MONDAY).days // 7


def monday_of(week: int) -> date:
    """The first day of a week that `week_of` numbered."""
    return FIRST_MONDAY + timedelta(weeks=int(week))


def describe(
    stored: StoredAnalysis, case: StoredCase, *, fingerprint: str, vendor: str | None
) -> Profile:
    """With a fresh lot, and outside the audit until the caller says otherwise."""
    analysis = stored.analysis
    tenths = min(math.floor(10 * analysis.ood_score), 10)
    return Profile(
        analysis_id=stored.id,
        case_id=case.id,
        owner_id=case.owner_id,
        fingerprint=fingerprint,
        created_at=stored.created_at,
        week=week_of(stored.created_at.date()),
        sequence=analysis.sequence,
        plane=analysis.facts.plane or UNKNOWN,
        vendor=vendor or UNKNOWN,
        file_kind=analysis.facts.file_kind,
        lesion_size=_lesion_size(analysis),
        verdict=analysis.verdict,
        model=stored.model,
        cluster=UNKNOWN,
        label=analysis.label,
        ood_band=f"{tenths / 10:.1f} "
        + ("and over" if tenths == 10 else f"to {tenths / 10 + 0.1:.1f}"),
        lot=random.random(),
        auditable=False,
        gate=analysis.models[0].weights_sha256,
        error_risk=analysis.error_risk,
        other_kind=bool(analysis.other_kind),
    )


def enter(session: Session, profile: Profile) -> None:
    """A repeat inherits the first upload's lot and its side of the training split.

    The transaction must hold the site, or have the case and the fingerprint as its subjects.
    """
    # A row is changed both by its case's writer and by its twins'. One order spares a deadlock.
    kin = or_(Profile.fingerprint == profile.fingerprint, Profile.case_id == profile.case_id)
    rows = select(Profile.analysis_id).where(kin).order_by(Profile.analysis_id)
    session.exec(rows.with_for_update()).all()
    if twin := session.exec(
        select(Profile).where(Profile.fingerprint == profile.fingerprint)
    ).first():
        profile.lot, profile.set_part = twin.lot, twin.set_part
        # A later model may have been trained on it, and would look better than it is.
        profile.auditable &= twin.set_part != SetPart.TRAIN
    session.add(profile)
    recount(session, [profile.fingerprint])
    choose_lead(session, profile.case_id)


def choose_lead(session: Session, case_id: str) -> None:
    """The series with the lowest lot stands for its case."""
    of_case = select(Profile).where(Profile.case_id == case_id)
    for rank, each in enumerate(session.exec(of_case.order_by(col(Profile.lot), *_AGE)).all()):
        each.leads_case = rank == 0


def recount(session: Session, fingerprints: Iterable[str]) -> None:
    """For each scan and model, the earliest analysis counts; an auditable one before any other."""
    twins = select(Profile).where(col(Profile.fingerprint).in_(set(fingerprints)))
    order = (col(Profile.auditable).desc(), col(Profile.consent_withdrawn), *_AGE)
    seen = set()
    for each in session.exec(twins.order_by(*order)).all():
        each.counted = (each.fingerprint, each.model) not in seen
        seen.add((each.fingerprint, each.model))


_AGE = (col(Profile.created_at), col(Profile.analysis_id))


def _lesion_size(analysis: Analysis) -> str:
    """Of the largest marked lesion, since the true size is known for few uploads."""
    if not analysis.finding:
        return "none marked"
    sizes = [each.longest_mm for each in analysis.lesions if each.longest_mm is not None]
    return band(max(sizes, default=None), SIZE_BANDS) or UNKNOWN
