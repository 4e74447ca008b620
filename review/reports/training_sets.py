"""Exporting reviewed, consented scans: a part to train on, and a regression part that never is."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sqlmodel import Session, col, or_, select, update

from candidscan.bench.running.jobs import Track
from candidscan.data.geometry import Grid
from candidscan.data.readers.masks import is_flat, nifti_bytes
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import Label, Plane
from candidscan.review.readings import Diagnosis, label_of
from candidscan.review.reports.marks import Marks
from candidscan.service.accounts.accounts import digest
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.intake.analyses import Analyses
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import Profile, Read, Report, SetMember
from candidscan.service.storage.tables import StoredAnalysis, StoredCase
from candidscan.service.storage.training_set_files import SCANS, write_part
from candidscan.service.vocabulary import UNKNOWN, Consent, ReadPurpose, ReportStatus, Role, SetPart

REGRESSION_SHARE = 0.3
DATASET = "field"
UNSTATED = np.diag([-1.0, 1, 1, 1])
"""The axes that nibabel assumes of a file that states none."""


@dataclass(frozen=True)
class _Reviewed:
    stored: StoredAnalysis
    profile: Profile
    code: str
    label: str
    basis: str
    marks: Marks | None


def export_set(
    admin: User, database: Database, analyses: Analyses, folder: Path, track: Track
) -> Counter[SetPart]:
    """Writes `train.csv`, `regression.csv` and their scans; returns how many scans each holds.

    Raises SiteError if the folder is not empty, or if there is nothing to export.
    """
    admin.require(Role.ADMIN)
    folder = folder.resolve()
    if folder.exists() and any(folder.iterdir()):
        raise SiteError(f"{folder} is not empty. Choose a new folder.")
    with database.writing() as session:
        reviewed = list({each.profile.fingerprint: each for each in _reviewed(session)}.values())
        if not reviewed:
            raise SiteError("No scan is both reviewed and given for training yet.")
        parts = {each.stored.scan_id: _part_of(session, each.profile) for each in reviewed}
        reviewed = [each for each in reviewed if parts[each.stored.scan_id]]
        for each in reviewed:
            session.merge(SetMember(scan_id=each.stored.scan_id, folder=str(folder)))
            note(session, admin, "exported for training", f"case {each.code}", each.stored.id)
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    rows = [_write(each, analyses, folder) for each in track(reviewed, "Scans", len(reviewed))]
    with database.writing() as session:
        # A case may have been withdrawn meanwhile, before its files were there to remove.
        kept = set(session.exec(select(SetMember.scan_id).where(SetMember.folder == str(folder))))
        for scan_id in {each.stored.scan_id for each in reviewed} - kept:
            session.add(SetMember(scan_id=scan_id, folder=str(folder), withdrawn=True))
        for part in SetPart:
            own = [row | {"split": part} for row in rows if parts[str(row["case_id"])] is part]
            write_part(folder, part, own)
    return Counter(part for part in parts.values() if part)


def _reviewed(session: Session) -> Iterator[_Reviewed]:
    """Blind reads first, so that a decided report on the same scan replaces one."""
    given = (
        select(StoredAnalysis, Profile, StoredCase.code)
        .join(Profile, col(Profile.analysis_id) == StoredAnalysis.id)
        .join(StoredCase, col(StoredCase.id) == StoredAnalysis.case_id)
        .where(StoredCase.consent == Consent.TRAINING, col(Profile.label).is_not(None))
        .order_by(col(StoredAnalysis.created_at))
    )
    unreported = col(StoredAnalysis.id).not_in(select(Report.analysis_id))
    reads = given.add_columns(col(Read.label)).join(
        Read, col(Read.analysis_id) == StoredAnalysis.id
    )
    reads = reads.where(
        col(Read.purpose) == ReadPurpose.AUDIT, col(Read.label).is_not(None), unreported
    )
    for stored, profile, code, label in session.execute(reads).all():
        yield _Reviewed(stored, profile, code, label, "blind read", None)
    decided = given.add_columns(Report).join(Report, col(Report.analysis_id) == StoredAnalysis.id)
    for stored, profile, code, report in session.execute(
        decided.where(col(Report.true_label).is_not(None))
    ).all():
        upheld = report.status == ReportStatus.CONFIRMED
        basis = report.basis if upheld and report.stated_label == report.true_label else None
        marks = Marks.model_validate(report.marks) if upheld and report.marks else None
        yield _Reviewed(stored, profile, code, report.true_label, basis or "review", marks)


def _part_of(session: Session, profile: Profile) -> SetPart | None:
    """Fixed for good, for a whole case and every repeat. None if it is tied to both parts."""
    prints = select(Profile.fingerprint).where(Profile.case_id == profile.case_id)
    kin = or_(col(Profile.fingerprint).in_(prints), Profile.case_id == profile.case_id)
    earlier = {part for part in session.exec(select(Profile.set_part).where(kin)) if part}
    if len(earlier) > 1:
        return None
    held_back = int(digest(profile.fingerprint)[:8], 16) / 16**8 < REGRESSION_SHARE
    part = SetPart(earlier.pop()) if earlier else SetPart.REGRESSION if held_back else SetPart.TRAIN
    session.exec(update(Profile).where(kin).values(set_part=part))
    return part


def _write(each: _Reviewed, analyses: Analyses, folder: Path) -> dict[str, object]:
    """Only a corrected outline is a reference. The model's own would just teach it itself."""
    stored, profile = each.stored, each.profile
    result, own = analyses.result_of(stored), folder / SCANS / stored.scan_id
    own.mkdir(parents=True)
    image, mask = _write_volume(result.scan, result.scan.voxels, own / "image"), None
    if each.marks and each.marks.loops and label_of(each.label) is not Label.NONE:
        marked = np.zeros(result.scan.voxels.shape, bool) if result.mask is None else result.mask
        if (corrected := each.marks.applied_to(marked)).any():
            mask = _write_volume(result.scan, corrected * np.uint8(255), own / "mask")
    spacing = result.scan.spacing
    return {
        "case_id": stored.scan_id,
        "image": image.relative_to(folder).as_posix(),
        "mask": mask and mask.relative_to(folder).as_posix(),
        "label": label_of(each.label),
        "diagnosis": each.label if each.label in list(Diagnosis) else None,
        "patient_id": each.code,
        "dataset": DATASET,
        "pixel_mm": spacing.between_rows,
        "slice_mm": spacing.between_slices,
        "basis": each.basis,
        "model_label": profile.label,
    } | {
        name: value
        for name in ("sequence", "plane", "vendor", "model")
        if (value := getattr(profile, name)) != UNKNOWN
    }


def _write_volume(scan: Scan, values: NDArray[Any], stem: Path) -> Path:
    """So that reading the file gives these values, turned as they are here."""
    if is_flat(scan) and scan.voxels.dtype.kind in "iu" and scan.voxels.min() >= 0:
        depth = np.uint8 if values.dtype == np.uint8 else np.uint16
        Image.fromarray(values[0].astype(depth)).save(path := stem.with_suffix(".png"))
        return path
    if scan.grid is None:
        values = Grid(UNSTATED, values.shape[::-1], Plane.AXIAL, False).to_source(values).T
    (path := stem.with_suffix(".nii.gz")).write_bytes(nifti_bytes(scan, values))
    return path
