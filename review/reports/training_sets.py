"""Exporting reviewed, consented scans: a part to train on, and a regression part that never is."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sqlmodel import Session, col, select, update

from candidscan.bench.running.jobs import Track
from candidscan.data.geometry import Grid
from candidscan.data.readers.masks import is_flat, nifti_bytes
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import FileKind, Label, Plane
from candidscan.inference.registration.face import without_face
from candidscan.review.readings import Diagnosis, label_of, readings_conflict
from candidscan.review.reports.outlines import MODELS_OWN, Outlines, approved_version
from candidscan.review.reports.subjects import Marks
from candidscan.service.accounts.accounts import digest
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.storage.audit_log import note, series_subject
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import (
    OutlineVersion,
    Read,
    Report,
    SeriesProfile,
    SetMember,
)
from candidscan.service.storage.tables import StoredAnalysis, StoredCase, StoredResult
from candidscan.service.storage.training_set_files import SCANS, write_part
from candidscan.service.vocabulary import (
    DECIDED,
    UNKNOWN,
    Consent,
    ReadPurpose,
    ReportStatus,
    Role,
    SetPart,
)

REGRESSION_SHARE = 0.3
DATASET = "field"
AROUND_A_POINT_MM = 15.0
UNSTATED = np.diag([-1.0, 1, 1, 1])
"""The axes that nibabel assumes of a file that states none."""


@dataclass(frozen=True)
class _Reviewed:
    stored: StoredAnalysis
    profile: SeriesProfile
    code: str
    label: str
    basis: str
    marks: Marks | None
    outline: OutlineVersion | None
    """The approved one."""

    @property
    def has_tumour(self) -> bool:
        return label_of(self.label) is not Label.NONE


class Exported(NamedTuple):
    parts: Counter[SetPart]
    """How many scans each holds."""
    left_out: int
    """The volumes whose face could not be found, and so not removed."""
    unused_outlines: list[str]
    """A sentence for each series whose latest corrected outline is not in the set."""


def export_set(
    admin: User, database: Database, outlines: Outlines, folder: Path, track: Track
) -> Exported:
    """Write `train.csv`, `regression.csv` and their scans, without their faces.

    Raises SiteError if the folder is not empty, or if there is nothing to export.
    """
    admin.require(Role.ADMIN)
    folder = folder.resolve()
    if folder.exists() and any(folder.iterdir()):
        raise SiteError(f"{folder} is not empty. Choose a new folder.")
    with database.writing() as session:
        reviewed = _without_repeats(_reviewed(session, outlines))
        if not reviewed:
            raise SiteError("No scan is both reviewed and given for training yet.")
        parts = {each.stored.scan_id: _part_of(session, each) for each in reviewed}
        reviewed = [each for each in reviewed if parts[each.stored.scan_id]]
        for each in reviewed:
            session.merge(SetMember(scan_id=each.stored.scan_id, folder=str(folder)))
            note(session, admin, "exported for training", f"case {each.code}", each.stored.id)
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    written = [_write(each, outlines, folder) for each in track(reviewed, "Scans", len(reviewed))]
    rows = [row for row in written if row]
    with database.writing() as session:
        for each in (each for each, row in zip(reviewed, written, strict=True) if row is None):
            note(session, admin, "left out of the export", f"case {each.code}", each.stored.id)
        # A case may have been withdrawn meanwhile, before its files were there to remove.
        kept = set(session.exec(select(SetMember.scan_id).where(SetMember.folder == str(folder))))
        for scan_id in {each.stored.scan_id for each in reviewed} - kept:
            session.add(SetMember(scan_id=scan_id, folder=str(folder), withdrawn=True))
        for part in SetPart:
            own = [row | {"split": part} for row in rows if parts[str(row["case_id"])] is part]
            write_part(folder, part, own)
        in_set = [each for each, row in zip(reviewed, written, strict=True) if row]
        unused = list(_unused_outlines(session, outlines, in_set))
    exported = (parts[str(row["case_id"])] for row in rows)
    return Exported(Counter(part for part in exported if part), len(written) - len(rows), unused)


def _without_repeats(reviewed: Iterator[_Reviewed]) -> list[_Reviewed]:
    """Keep each scan's last review, unless it only repeats a tumour that was outlined before."""
    kept: dict[str, _Reviewed] = {}
    for each in reviewed:
        earlier = kept.get(each.profile.fingerprint)
        if earlier and earlier.outline and earlier.has_tumour:
            is_vaguer = each.outline is None and each.has_tumour
            if is_vaguer and not readings_conflict(earlier.label, each.label):
                continue
        kept[each.profile.fingerprint] = each
    return list(kept.values())


def _unused_outlines(
    session: Session, outlines: Outlines, in_set: list[_Reviewed]
) -> Iterator[str]:
    """Name each latest version that was given for training and is not in the set, and say why."""
    exported = {each.stored.scan_id: each for each in in_set}
    given = select(OutlineVersion).filter_by(withdrawn=False).join(StoredCase)
    given = given.where(StoredCase.consent == Consent.TRAINING)
    versions = session.exec(given.order_by(StoredCase.code, col(OutlineVersion.number)))
    for latest in {each.scan_id: each for each in versions}.values():
        stored = session.get_one(StoredAnalysis, latest.analysis_id)
        own = exported.get(latest.scan_id)
        if approved_version(session, stored) != latest:
            cause = "no reviewer has approved it"
        elif own is None:
            cause = "its scan has no label, was refused, is a repeat, or still has its face"
        elif not own.has_tumour and outlines.mask(stored, latest.number).any():
            cause = "the review found no tumour"
        else:
            continue
        subject = series_subject(session, stored)
        yield f"Outline version {latest.number} of {subject} is not in the set: {cause}."


def _reviewed(session: Session, outlines: Outlines) -> Iterator[_Reviewed]:
    """Yield blind reads first, so that a decided report on the same scan replaces one."""
    is_given = StoredCase.consent == Consent.TRAINING
    reads = select(Read).join(StoredCase).where(is_given, Read.purpose == ReadPurpose.AUDIT)
    reads = reads.where(col(Read.case_id).not_in(select(Report.case_id)))
    for read in session.exec(reads.order_by(col(Read.created_at))).all():
        yield from _series_of(session, read, read.label, "blind read", None)
    reports = select(Report).join(StoredCase).where(is_given)
    # One that names a series comes last, since it may hold a corrected outline.
    order = (col(Report.analysis_id).is_not(None), col(Report.id))
    filed = session.exec(reports.order_by(*order)).all()
    for report in filed:
        yield from _outlined_with(session, outlines, report)
    for report in filed:
        upheld = report.status == ReportStatus.CONFIRMED
        basis = report.basis if upheld and report.stated_label == report.true_label else None
        marks = Marks.model_validate(report.marks) if upheld and report.marks else None
        yield from _series_of(session, report, report.true_label, basis or "review", marks)


def _series_of(
    session: Session, review: Read | Report, label: str | None, basis: str, marks: Marks | None
) -> Iterator[_Reviewed]:
    """Yield the series that a review names, or else each of its study's that has a finding."""
    if label is None:
        return
    named = review.analysis_id
    ids = [named] if named else session.get_one(StoredResult, review.result_id).analysis_ids
    for each in _answered(session, ids, label):
        if not _is_loose(each, ids):
            yield replace(each, basis=basis, marks=marks)


def _outlined_with(session: Session, outlines: Outlines, report: Report) -> Iterator[_Reviewed]:
    """Yield the series of a reported study that have an approved outline, named or not.

    A loose picture is labelled by its outline alone.
    """
    if report.result_id is None or report.status not in DECIDED:
        return
    ids = session.get_one(StoredResult, report.result_id).analysis_ids
    for each in _answered(session, ids, report.true_label or Label.NONE):
        if each.outline and _is_loose(each, ids):
            is_marked = outlines.mask(each.stored, each.outline.number).any()
            yield replace(each, label=Label.TUMOUR if is_marked else Label.NONE)
        elif each.outline and each.has_tumour:
            yield each


def _answered(session: Session, ids: list[str], label: str) -> Iterator[_Reviewed]:
    for stored in session.exec(select(StoredAnalysis).where(col(StoredAnalysis.id).in_(ids))).all():
        profile = session.get_one(SeriesProfile, stored.id)
        if profile.finding is not None:
            code = session.get_one(StoredCase, stored.case_id).code
            outline = approved_version(session, stored)
            yield _Reviewed(stored, profile, code, label, "review", None, outline)


def _is_loose(each: _Reviewed, ids: list[str]) -> bool:
    """Nothing says that several pictures show one patient, so no study's reading labels them."""
    return len(ids) > 1 and each.stored.analysis.facts.file_kind is FileKind.PICTURE


def _part_of(session: Session, each: _Reviewed) -> SetPart | None:
    """Fix the part of a whole case and its repeats for good. None if it is tied to both parts."""
    fingerprint = col(SeriesProfile.fingerprint)
    of_case = select(fingerprint).join(StoredAnalysis)
    kin = fingerprint.in_(session.exec(of_case.filter_by(case_id=each.stored.case_id)).all())
    earlier = {part for part in session.exec(select(SeriesProfile.set_part).where(kin)) if part}
    if len(earlier) > 1:
        return None
    held_back = int(digest(each.profile.fingerprint)[:8], 16) / 16**8 < REGRESSION_SHARE
    part = SetPart(earlier.pop()) if earlier else SetPart.REGRESSION if held_back else SetPart.TRAIN
    session.exec(update(SeriesProfile).where(kin).values(set_part=part))
    return part


def _write(each: _Reviewed, outlines: Outlines, folder: Path) -> dict[str, object] | None:
    """Write a scan, and return its row. Only a person's approved correction becomes its mask.

    Returns None, and writes nothing, if its face cannot be removed.
    """
    stored, own = each.stored, folder / SCANS / each.stored.scan_id
    scan, has_tumour = outlines.scan(stored), each.has_tumour
    marks = each.marks if has_tumour and each.marks else Marks()
    version = each.outline if has_tumour else None
    lesion = outlines.mask(stored, version.number if version else MODELS_OWN) & has_tumour
    voxels = without_face(scan, lesion | _around_point(scan, marks))
    if voxels is None:
        return None
    own.mkdir(parents=True)
    image, mask, outlined_by = _write_volume(scan, voxels, own / "image"), None, None
    if version and lesion.any() and outlines.is_a_correction(version):
        mask = _write_volume(scan, lesion * np.uint8(255), own / "mask")
        outlined_by = "reviewer" if version.by_reviewer else "reporter"
    spacing, plane = scan.spacing, stored.analysis.facts.plane
    traits = {"sequence": stored.sequence, "plane": plane, "vendor": each.profile.vendor}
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
        "outlined_by": outlined_by,
        "model_label": stored.analysis.label,
        "model": stored.model,
    } | {name: value for name, value in traits.items() if value != UNKNOWN}


def _around_point(scan: Scan, marks: Marks) -> NDArray[np.bool_]:
    """Return a box around the place where the reporter points at a tumour, if they do."""
    box, point, spacing = np.zeros(scan.voxels.shape, bool), marks.point, scan.spacing
    if point:
        sizes_mm = (spacing.between_slices, spacing.between_rows, spacing.between_cols)
        reach = np.array([AROUND_A_POINT_MM / size if size else 0 for size in sizes_mm], int)
        centre = np.array([point.slice, point.y, point.x], int)
        box[*map(slice, np.maximum(centre - reach, 0), centre + reach + 1)] = True
    return box


def _write_volume(scan: Scan, values: NDArray[Any], stem: Path) -> Path:
    """Write a file that gives these values when it is read, turned as they are here."""
    if is_flat(scan) and scan.voxels.dtype.kind in "iu" and scan.voxels.min() >= 0:
        depth = np.uint8 if values.dtype == np.uint8 else np.uint16
        Image.fromarray(values[0].astype(depth)).save(stem.with_suffix(".png"))
        return stem.with_suffix(".png")
    if scan.grid is None:
        values = Grid(UNSTATED, values.shape[::-1], Plane.AXIAL, False).to_source(values).T
    path = stem.with_suffix(".nii.gz")
    path.write_bytes(nifti_bytes(scan, values))
    return path
