"""The slices that the gate learns from: brain MRI, wrong uploads, and drawn non-images."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice

import cv2
import numpy as np
from numpy.typing import NDArray

from candidscan.bench.datasets.splits import WRONG_UPLOADS
from candidscan.data.readers.reading import read_one
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import Sequence
from candidscan.inference.networks.normalize import normalize_slice
from candidscan.training.anatomy import as_t2, brain_area
from candidscan.training.augment import Image, degrade, place, random_placement
from candidscan.training.gate.network import INPUT_PX

DRAWINGS = "drawings"
DRAWING_COUNT = 250
# Views drawn from each source and sequence. Small, varied sources are seen many times over.
VIEWS = {
    WRONG_UPLOADS: 2500,
    "cheng": 700,
    "lgg": 500,
    "brats18": 150,
    "brats-planes": 200,
    "rsna-boxes": 300,
    "ixi": 250,
    "other-disease": 100,
    "teaching": 230,
    "tumour-free": 280,
    "feltrin": 1600,
    "heads": 160,
    "ixi-sharp": 80,
    "ms-cyprus": 80,
    "msd": 150,
}
SKULL_STRIPPED = ("brats18", "brats-planes", "rsna-boxes", "msd")
END_SLICE_SHARE = 0.08
# Head CT is the wrong upload that looks most like a brain MRI, so it is shown more often.
HEAD_CT, HEAD_CT_VIEWS = "head-ct", 600
AS_T2, STRIP, AS_BLOB = 0.08, 0.4, 0.25
UNSTATED = "unstated"
"""The sequence of a brain MRI whose source does not give it."""


@dataclass(frozen=True, eq=False)
class View:
    image: NDArray[np.float32]
    source: str
    sequence: str
    altered: bool


def plan_views(cases: list[Case], rng: np.random.Generator) -> list[tuple[Case, bool]]:
    """Which cases to show, and whether altered. A case's first view is unaltered half the time."""
    groups = defaultdict(list)
    for case in without_end_slices(cases):
        groups[case.text("dataset"), case.text("sequence")].append(case)
    plan = []
    for (source, _), members in groups.items():
        order = rng.permutation(len(members))
        for turn in range(VIEWS[source]):
            unaltered = turn < min(len(members), VIEWS[source] // 2)
            plan.append((members[order[turn % len(members)]], not unaltered))
    head_cts = cycle(case for case in cases if case.text("note") == HEAD_CT)
    return plan + [(case, True) for case in islice(head_cts, HEAD_CT_VIEWS)]


def views(plan: list[tuple[Case, bool]], rng: np.random.Generator) -> Iterator[View]:
    for case, altered in plan:
        voxels = read_one(case.image).voxels
        values = voxels[int(len(voxels) * rng.uniform(0.25, 0.8))]
        image, _ = normalize_slice(values, size_px=INPUT_PX)
        source = case.text("dataset")
        sequence = "" if source == WRONG_UPLOADS else case.text("sequence") or UNSTATED
        if altered and source not in (WRONG_UPLOADS, *SKULL_STRIPPED):
            image, sequence = _other_protocol(image, sequence, rng)
        if altered and source == WRONG_UPLOADS and rng.random() < AS_BLOB:
            image = as_blob(image, rng)
        if altered:
            image = degrade(place(image, random_placement(rng, INPUT_PX, INPUT_PX), INPUT_PX), rng)
        yield View(image, source, sequence, altered)
    for _ in range(DRAWING_COUNT):
        yield View(normalize_slice(_drawing(rng), size_px=INPUT_PX)[0], DRAWINGS, "", altered=True)


def as_blob(image: Image, rng: np.random.Generator) -> Image:
    """Coarse, noisy and cut to an oval, so that this look alone does not mean a stripped brain."""
    coarse_px = int(rng.integers(48, 128))
    coarse = cv2.resize(image, (coarse_px, coarse_px), interpolation=cv2.INTER_AREA)
    coarse = coarse ** rng.uniform(0.5, 1) + rng.uniform(0, 0.12) * rng.standard_normal(
        coarse.shape
    )
    oval, middle = np.zeros(image.shape, np.float32), len(image) // 2
    axes = (rng.uniform(0.65, 1.2, 2) * middle).astype(int).tolist()
    cv2.ellipse(oval, (middle, middle), axes, 0, 0, 360, (1,), -1)
    return np.asarray(cv2.resize(coarse, image.shape).clip(0, 1) * oval, np.float32)


def _other_protocol(image: Image, sequence: str, rng: np.random.Generator) -> tuple[Image, str]:
    brain = brain_area(image, np.zeros(image.shape, bool))
    if brain is None or brain.mean() < 0.3:
        return image, sequence
    if sequence == Sequence.FLAIR and rng.random() < AS_T2:
        image, sequence = as_t2(image, brain, rng), Sequence.T2
    if rng.random() < STRIP:
        image, _ = normalize_slice(image * brain, size_px=INPUT_PX)
    return image, sequence


def without_end_slices(cases: list[Case]) -> list[Case]:
    """The ends of a series show air or scalp, which should not teach what a brain looks like."""
    indices = defaultdict(list)
    for case in cases:
        if case.slice_index is not None:
            indices[case.patient_id].append(case.slice_index)

    def is_end(case: Case) -> bool:
        if case.slice_index is None:
            return False
        first, last = min(indices[case.patient_id]), max(indices[case.patient_id])
        margin = END_SLICE_SHARE * (last - first)
        return not first + margin <= case.slice_index <= last - margin

    return [case for case in cases if not is_end(case)]


def _drawing(rng: np.random.Generator) -> NDArray[np.float32]:
    """Noise, shapes or a page of text: uploads of which the corpus has no example."""
    size = 256
    canvas = np.full((size, size), rng.choice([0, 255, int(rng.integers(255))]), np.uint8)
    ink = (float((int(canvas[0, 0]) + 128) % 256),)
    kind = rng.integers(3)
    if kind == 0:
        grain = int(2 ** rng.uniform(1, 8))
        return np.asarray(cv2.resize(rng.random((grain, grain), np.float32), (size, size)))
    if kind == 1:
        for _ in range(rng.integers(1, 8)):
            centre, axes = rng.integers(70, 186, 2).tolist(), rng.integers(5, 110, 2).tolist()
            shade, line = (rng.uniform(0, 255),), int(rng.choice([-1, -1, 2, 8]))
            cv2.ellipse(canvas, centre, axes, rng.uniform(0, 180), 0, 360, shade, line)
    else:
        for row in range(12, size, rng.integers(10, 40)):
            text = "".join(chr(code) for code in rng.integers(32, 123, rng.integers(5, 50)))
            cv2.putText(canvas, text, (8, row), cv2.FONT_HERSHEY_SIMPLEX, 0.35, ink)
    return canvas + rng.uniform(0, 8) * rng.standard_normal((size, size), np.float32)
