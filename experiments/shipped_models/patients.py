"""A corpus patient's series as scans that lie in one space, with their true outlines."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from nibabel.affines import from_matvec
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from candidscan.bench.running.uploads import read_upload
from candidscan.data.geometry import Grid, Spacing
from candidscan.data.readers.masks import read_mask
from candidscan.data.scan import Scan
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import FileKind, Plane, Sequence
from candidscan.inference.registration.volume import Matrix, Volume, placement, resampled

# `lgg` states no spacing. These are usual for its scans, so its millilitres are nominal.
NOMINAL_PIXEL_MM, NOMINAL_SPAN_MM = 0.9, 150.0


@dataclass(frozen=True, eq=False)
class Series:
    scan: Scan
    truth: NDArray[np.bool_] | None
    """None where the source gives this sequence no outline."""


def by_patient(cases: Iterable[Case]) -> dict[str, list[Case]]:
    patients = defaultdict(list)
    for case in cases:
        patients[case.patient_id].append(case)
    return patients


def read_series(patient: list[Case], sequence: Sequence) -> Series | None:
    """Stack a patient's slices of one sequence, or return None without two slices.

    A slice that the corpus lacks is filled with the nearest one.
    """
    rows = [case for case in patient if case.text("sequence") == sequence]
    if not rows:
        return None
    upload = read_upload(rows)
    masks = [
        read_mask(case.mask, part) if case.mask else np.zeros(part.voxels.shape, bool)
        for case, part in zip(upload.cases, upload.parts, strict=True)
    ]
    truth = np.concatenate(masks) if any(case.mask for case in rows) else None
    if upload.scan.grid:
        return Series(upload.scan, truth)
    if len(rows) < 2:
        return None
    have = np.array([case.slice_index for case in upload.cases])
    step = float(np.diff(have).min())
    nearest = np.abs(np.arange(have[0], have[-1] + step / 2, step)[:, None] - have).argmin(axis=1)
    last = max(case.slice_index or 0 for case in patient)
    index_mm = 1.0 if rows[0].slice_mm else NOMINAL_SPAN_MM / last
    pixel_mm, voxels = rows[0].pixel_mm or NOMINAL_PIXEL_MM, upload.scan.voxels[nearest]
    axes = np.array([[0, 0, -pixel_mm], [0, -pixel_mm, 0], [step * index_mm, 0, 0]])
    grid = Grid(from_matvec(axes, [0, 0, have[0] * index_mm]), voxels.shape, Plane.AXIAL)
    spacing = Spacing(pixel_mm, pixel_mm, step * index_mm)
    scan = replace(upload.scan, kind=FileKind.NIFTI, voxels=voxels, spacing=spacing, grid=grid)
    return Series(scan, None if truth is None else truth[nearest])


def head_motion(scan: Scan, rng: np.random.Generator, *, degrees: float, mm: float) -> Matrix:
    """A turn about the head's centre and a shift, each of this size in a random direction."""
    axis, way = (each / np.linalg.norm(each) for each in rng.normal(size=(2, 3)))
    turn = Rotation.from_rotvec(axis * degrees, degrees=True).as_matrix()
    centre = Volume.of(scan).centre_ras_mm
    return np.asarray(from_matvec(turn, centre - turn @ centre + way * mm))


def after_motion(scan: Scan, values: NDArray[Any], motion: Matrix) -> NDArray[Any]:
    """`values` as the scan's grid would show them after the head has moved."""
    back = np.linalg.inv(motion @ placement(scan)) @ placement(scan)
    return resampled(values, back, values.shape)
