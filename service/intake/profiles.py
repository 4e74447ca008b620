"""Describing each series and each result for the review loop, as they are stored."""

import hashlib
import math
from collections.abc import Sequence

from sqlmodel import Session, col, select, update

from candidscan.bench.scoring.factors import SIZE_BANDS, band
from candidscan.data.vocabulary import Label
from candidscan.inference.analysis import Analysis, Result
from candidscan.inference.fusion.answer import StudyAnswer
from candidscan.service.storage.database import Database
from candidscan.service.storage.embeddings import cluster_of, packed, unpacked
from candidscan.service.storage.review_tables import (
    Embedding,
    ImportedDiagnosis,
    NamedPattern,
    SeriesProfile,
    StudyProfile,
)
from candidscan.service.storage.reviews import ABOUT_A_STUDY
from candidscan.service.storage.scans import DamagedScanError, ScanHeader, ScanStore
from candidscan.service.storage.tables import (
    Cause,
    ResultStatus,
    StoredAnalysis,
    StoredCase,
    StoredResult,
)
from candidscan.service.vocabulary import UNKNOWN, Consent, Factor, SetPart

SITE_CAVEAT = "Seen at this site: {}"
AND = " + "
"""Joins the sequences of a study."""
DRAW_DIGITS = 13


def enter_series(
    session: Session, stored: StoredAnalysis, result: Result, header: ScanHeader, *, auditable: bool
) -> None:
    """Store the profile and the embedding of a new analysis."""
    is_twin = SeriesProfile.fingerprint == header.fingerprint
    set_part = session.exec(select(SeriesProfile.set_part).where(is_twin)).first()
    session.add(
        SeriesProfile(
            analysis_id=stored.id,
            fingerprint=header.fingerprint,
            vendor=header.vendor or UNKNOWN,
            finding=result.analysis.finding,
            # A later model may have been trained on it, and would look better than it is.
            auditable=auditable and set_part != SetPart.TRAIN,
            set_part=set_part,
        )
    )
    if result.embedding is not None:
        vector, gate = packed(result.embedding), _gate(result.analysis)
        session.add(Embedding(analysis_id=stored.id, vector=vector, gate=gate))


def enter_first_release(database: Database, scans: ScanStore) -> None:
    """Give a profile to each analysis of database revision 0001. That takes the scans' files."""
    lacking = select(StoredAnalysis.id).except_(select(SeriesProfile.analysis_id))
    with database.session() as session:
        if session.connection().execute(lacking).first() is None:
            return
    with database.writing() as session:
        query = select(StoredAnalysis).where(col(StoredAnalysis.id).in_(lacking))
        for stored in session.exec(query).all():
            try:
                fingerprint = scans.header(stored.scan_id).fingerprint
            except DamagedScanError:
                fingerprint = stored.scan_id
            session.add(
                SeriesProfile(
                    analysis_id=stored.id,
                    fingerprint=fingerprint,
                    vendor=UNKNOWN,
                    finding=stored.analysis.finding,
                    auditable=False,
                )
            )


def site_caveats(session: Session, result: Result, vendor: str | None) -> list[str]:
    """Return the caveats of the failure patterns that a newly analysed series fits."""
    analysis, cluster = result.analysis, UNKNOWN
    patterns = session.exec(select(NamedPattern).where(NamedPattern.caveat != "")).all()
    if patterns and result.embedding is not None:
        cluster = cluster_of(session, result.embedding, _gate(analysis))
    traits: dict[str, str] = {
        Factor.SEQUENCE: analysis.sequence,
        Factor.PLANE: analysis.facts.plane or UNKNOWN,
        Factor.VENDOR: vendor or UNKNOWN,
        Factor.FILE_KIND: analysis.facts.file_kind,
        Factor.LESION_SIZE: _lesion_size(analysis),
        Factor.VERDICT: analysis.verdict,
        Factor.MODEL: analysis.models[-1].short_name,
        Factor.CLUSTER: cluster,
    }
    fitting = (each for each in patterns if traits[each.factor] in each.value.split(AND))
    return sorted({SITE_CAVEAT.format(pattern.caveat) for pattern in fitting})


def enter_result(
    session: Session,
    result: StoredResult,
    series: Sequence[StoredAnalysis],
    main: int,
    own: Sequence[Analysis],
) -> None:
    """Store the profile of a new result. `main` is the index of the series that stands for it.

    `own` holds its model's answer about each series, and nothing for an outside product.
    """
    profiles = [session.get_one(SeriesProfile, stored.id) for stored in series]
    analyses = own or [stored.analysis for stored in series]
    analysis, embedding = analyses[main], session.get(Embedding, series[main].id)
    cluster = UNKNOWN
    if embedding:
        cluster = cluster_of(session, unpacked([embedding.vector])[0], embedding.gate)
    answered = [each for each in analyses if each.finding is not None] or [analysis]
    scans = " ".join(sorted(each.fingerprint for each in profiles))
    fingerprint = hashlib.sha256(scans.encode()).hexdigest()
    study, draw = _join_study(session, result.case_id, fingerprint, profiles[main].earlier_draw)
    is_fair = all(each.auditable for each in profiles)
    if result.status == ResultStatus.SHADOW:
        # Or a shadow that came later would lack the corrected cases, which are the hard ones.
        in_audit = select(StudyProfile.result_id).filter_by(case_id=result.case_id, auditable=True)
        is_fair |= session.exec(in_audit).first() is not None
        is_fair &= not _may_have_taught(session, result, profiles)
    profile = StudyProfile(
        result_id=result.id,
        case_id=result.case_id,
        fingerprint=fingerprint,
        study=study,
        audit_draw=draw,
        auditable=result.label is not None and is_fair,
        analysed_at=max(stored.created_at for stored in series),
        sequence=AND.join(sorted({each.sequence for each in answered})),
        lesion_size=_lesion_size(result.answer),
        other_kind=result.label == Label.TUMOUR and any(each.other_kind for each in own),
        analysis_id=series[main].id,
        plane=analysis.facts.plane or UNKNOWN,
        vendor=profiles[main].vendor,
        file_kind=analysis.facts.file_kind,
        gate=_gate(analysis),
        cluster=cluster,
        ood_band=_ood_band(analysis.ood_score),
    )
    session.add(profile)
    if result.cause == Cause.UPGRADE and result.status != ResultStatus.SHADOW:
        _attach_earlier_reviews(session, result, profile)


def _may_have_taught(session: Session, result: StoredResult, own: list[SeriesProfile]) -> bool:
    """Return whether a model that answers a stored case now may have been trained on it.

    That holds for every case that was given for training up to the last exported one. To leave out
    only the exported ones would take the reported errors out of the population.
    """
    if any(each.set_part == SetPart.TRAIN for each in own):
        return True
    case = session.get_one(StoredCase, result.case_id)
    exported = select(StoredCase.id).join(StoredAnalysis).join(SeriesProfile)
    exported = exported.where(SeriesProfile.set_part == SetPart.TRAIN, SeriesProfile.auditable)
    later = exported.where(StoredCase.created_at >= case.created_at).limit(1)
    return case.consent == Consent.TRAINING and session.exec(later).first() is not None


def _join_study(
    session: Session, case_id: str, fingerprint: str, earlier_draw: float | None
) -> tuple[str, float]:
    """Return the `study` and the `audit_draw` of a new result, and give its whole case the same.

    A new study's draw is read off its hash, so two workers that store it at once agree on it.
    """
    known = select(StudyProfile.study, StudyProfile.audit_draw)
    own = col(StudyProfile.case_id) == case_id
    twin = session.exec(known.where(StudyProfile.fingerprint == fingerprint, ~own)).first()
    if twin:
        session.exec(update(StudyProfile).where(own).values(study=twin[0], audit_draw=twin[1]))
    draw = int(fingerprint[:DRAW_DIGITS], 16) / 16**DRAW_DIGITS
    new = fingerprint, draw if earlier_draw is None else earlier_draw
    return twin or session.exec(known.where(own)).first() or new


def _attach_earlier_reviews(session: Session, result: StoredResult, profile: StudyProfile) -> None:
    """Tie what an earlier release stored about a series to the first result that holds it."""
    for table in ABOUT_A_STUDY:
        loose = col(table.result_id).is_(None) & col(table.analysis_id).in_(result.analysis_ids)
        session.exec(update(table).where(loose).values(result_id=result.id))
    diagnosis = session.get(ImportedDiagnosis, result.case_id)
    if diagnosis and (diagnosis.result_id is None or profile.analysed_at <= diagnosis.imported_at):
        diagnosis.result_id = result.id


def _gate(analysis: Analysis) -> str:
    return analysis.models[0].weights_sha256


def _ood_band(score: float) -> str:
    tenths = math.floor(10 * score)
    return "1.0 and over" if tenths >= 10 else f"{tenths / 10:.1f} to {(tenths + 1) / 10:.1f}"


def _lesion_size(answer: Analysis | StudyAnswer) -> str:
    """Return the band of the largest marked lesion. The true size is known for few studies."""
    if not answer.finding:
        return "none marked"
    sizes = [each.longest_mm for each in answer.lesions if each.longest_mm is not None]
    return band(max(sizes, default=None), SIZE_BANDS) or UNKNOWN
