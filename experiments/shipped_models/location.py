"""How well scans are registered to each other and to the template. No network takes part."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine

from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import cases_in, read_sources
from candidscan.bench.running.jobs import Track
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import Sequence
from candidscan.experiments.shipped_models.patients import (
    Series,
    after_motion,
    by_patient,
    head_motion,
    read_series,
)
from candidscan.experiments.store import store_shares
from candidscan.inference.analysis import Side
from candidscan.inference.fusion.location import Locator
from candidscan.inference.registration.rigid import register
from candidscan.inference.registration.volume import Matrix, placement
from candidscan.models.atlas import Area

DEGREES, SHIFT_MM, WITHIN_MM = 15.0, 20.0, 2.0
PLANTED_RADIUS_MM = 10.0
PLANTED = {
    Area.FRONTAL: (0.18, 0.80, 0.62),
    Area.PARIETAL: (0.24, 0.27, 0.80),
    Area.TEMPORAL: (0.36, 0.55, 0.28),
    Area.OCCIPITAL: (0.12, 0.08, 0.46),
    Area.CEREBELLUM: (0.20, 0.25, 0.13),
    Area.DEEP: (0.13, 0.52, 0.50),
    Area.SELLAR: (0.0, 0.60, 0.27),
}
"""Model-labelled places in a stripped brain, by shares of its extent and without the atlas:
from the midline, from the back and from below."""

Row = tuple[str, str, bool]
"""The measure, what it was given, and whether it held."""


def run_location_experiment(corpus: Path, out: Path, track: Track) -> None:
    """Measure registration and location on `brats-africa`.

    The test patients of `lgg` add heads with a skull.
    """
    stripped = by_patient(read_sources(corpus, ["brats-africa"]))
    whole = by_patient(cases_in(Split.TEST, read_sources(corpus, ["lgg"])))
    rng, rows, stranger = np.random.default_rng(0), [], None
    for patient, cases in track((stripped | whole).items(), "Patients", len(stripped | whole)):
        t1c, flair = read_series(cases, Sequence.T1C), read_series(cases, Sequence.FLAIR)
        if not (t1c and flair):
            continue
        motion = head_motion(flair.scan, rng, degrees=DEGREES, mm=SHIFT_MM)
        moved = replace(flair.scan, voxels=after_motion(flair.scan, flair.scan.voxels, motion))
        given = "without a skull" if patient in stripped else "with a skull"
        own = list(_registered(t1c.scan, flair, moved, motion, given))
        if stranger:
            own.append(
                ("Another person is not fused", given, not register(t1c.scan, stranger).is_good)
            )
        locator, stranger = Locator.of(moved), flair.scan
        own.append(("A location is given", given, locator is not None))
        if locator and patient in stripped:
            own += _planted(flair.scan, motion, locator)
        rows += [(patient, *row) for row in own]
    store_shares(out, pd.DataFrame(rows, columns=["patient_id", "measure", "given", "value"]), [])


def _registered(fixed: Scan, own: Series, moved: Scan, motion: Matrix, given: str) -> Iterator[Row]:
    assert own.truth is not None
    lesion_mm = apply_affine(placement(own.scan), np.argwhere(own.truth).mean(axis=0))
    found = register(fixed, moved)
    error_mm = np.linalg.norm(((found.fixed_to_moving_mm - motion) @ [*lesion_mm, 1])[:3])
    yield "A moved FLAIR is fused", given, found.is_good
    if found.is_good:
        yield f"If so, within {WITHIN_MM:g} mm at the lesion", given, bool(error_mm <= WITHIN_MM)


def _planted(scan: Scan, motion: Matrix, locator: Locator) -> Iterator[Row]:
    brain_mm = apply_affine(placement(scan), np.argwhere(scan.voxels > scan.voxels.min())[::7])
    low, high = brain_mm.min(axis=0), brain_mm.max(axis=0)
    ball = np.argwhere(np.ones((11, 11, 11))) - 5
    ball_mm = ball[np.linalg.norm(ball, axis=1) <= 5] * PLANTED_RADIUS_MM / 5
    to_index = np.linalg.inv(placement(scan)) @ motion
    for area, (out, *shares) in PLANTED.items():
        for side, way in {Side.LEFT: -1, Side.RIGHT: 1}.items() if out else [(Side.MIDLINE, 0)]:
            centre_mm = low + np.array([0.5 + way * out, *shares]) * (high - low)
            found = locator.locate(apply_affine(to_index, centre_mm + ball_mm))
            is_right = found is not None and (found.areas[0], found.side) == (area, side)
            for given in ("anywhere", area.name.lower()):
                yield "A planted lesion gets its area and side", given, is_right
