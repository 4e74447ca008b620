"""Training slices from manifest rows, with whatever is known of their two outlines."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from candidscan.bench.scoring.overlap import true_mask
from candidscan.data.readers.masks import read_mask
from candidscan.data.readers.reading import read_one
from candidscan.data.scan import Scan, reformats
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import TUMOUR_TYPES, TYPE_OUTPUTS, Label, Sequence
from candidscan.inference.analysis import OUTLINE_ON, Outline
from candidscan.inference.networks.normalize import normalize_slice, slices_with_signal
from candidscan.training.anatomy import Area, brain_area
from candidscan.training.augment import Image
from candidscan.training.tumour.configuration import Source

STORED_PX = 224
UNTYPED = -1
CONFIDENT_FROM = 0.75
MOST_SLICES = 64
"""Of one tumour-free series."""
# A tumour-free volume is also cut in the two other planes, if its slices are close enough for that.
REFORMAT_UP_TO_MM, REFORMAT_EVERY_MM = 6.0, 12.0
# Oedema that nobody outlined can reach this share of the head's square beyond a core.
OEDEMA_SHARE = 0.12
NOTHING = np.zeros((STORED_PX, STORED_PX, 4), np.uint8)


@dataclass(frozen=True, eq=False)
class Example:
    """One normalized slice, out of 255."""

    image: NDArray[np.uint8]
    areas: NDArray[np.uint8]
    """The core, the whole abnormality, and where each of the two is unknown, on the last axis."""
    present: bool
    type_index: int
    case: Case
    source: Source
    plane: str
    label_only: bool = False
    """Nobody said where the tumour is, so any outline in `areas` is the network's own."""
    one_of_series: bool = False
    """Only its series is known to show a tumour, on this slice or on another."""

    @property
    def sequence(self) -> str:
        return self.case.text("sequence")

    @property
    def lesion(self) -> Area:
        """Where there is or may be anything abnormal."""
        return np.asarray(self.areas[..., 1] | self.areas[..., 3]) > 127

    @property
    def pixels(self) -> Image:
        return np.asarray(self.image / np.float32(255), np.float32)

    @cached_property
    def brain(self) -> Area | None:
        return brain_area(self.pixels, self.areas[..., 1] > 127)

    def showing(self, image: Image, areas: NDArray[np.uint8] | None = None) -> Self:
        return replace(self, image=as_levels(image), areas=self.areas if areas is None else areas)


def as_levels(values: Image) -> NDArray[np.uint8]:
    return np.asarray((values.clip(0, 1) * 255).round(), np.uint8)


def read_examples(
    source: Source, cases: Iterable[Case], *, reformatted: bool = True
) -> Iterator[Example]:
    """Every slice that teaches something. Raises UnreadableError for a row that cannot be read."""
    cases = list(cases)
    on_flair = {_place(case): case for case in cases if case.text("sequence") == Sequence.FLAIR}
    for case in cases:
        scan = read_one(case.image)
        aligned = on_flair.get(_place(case)) if case.slice_index is not None else None
        whole_file = case.row.file("whole_mask") or (aligned and aligned.mask)
        whole = read_mask(whole_file, scan) if whole_file else None
        yield from _of_scan(source, case, scan, whole)
        if reformatted and case.label == Label.NONE:
            yield from _reformatted(source, case, scan)


def _place(case: Case) -> tuple[str, float | None]:
    return case.patient_id, case.slice_index


def _of_scan(source: Source, case: Case, scan: Scan, whole: Area | None) -> Iterator[Example]:
    outlined, usable = true_mask(case, scan), slices_with_signal(scan.voxels)
    is_series = len(scan.voxels) > 1
    if outlined is None or not outlined.any():
        usable = usable[:: 1 + len(usable) // MOST_SLICES]
    elif source.partial_outlines:
        usable = [index for index in usable if outlined[index].any()]
    for index in usable:
        own, around = (None if mask is None else mask[index] for mask in (outlined, whole))
        areas = _areas(source, case, own, around, scan.voxels.shape[1:])
        present = own is None or bool(own.any())
        label_only = own is None and around is None
        yield Example(
            *normalized(scan.voxels[index], areas, scan.spacing.pixel_aspect),
            present=present,
            type_index=_type_index(source, case) if present else UNTYPED,
            case=case,
            source=source,
            plane=scan.plane or case.text("plane"),
            label_only=label_only,
            one_of_series=label_only and is_series,
        )


def _reformatted(source: Source, case: Case, scan: Scan) -> Iterator[Example]:
    spacing = scan.spacing
    steps_mm = [spacing.between_slices, spacing.between_rows, spacing.between_cols]
    if not all(step and step <= REFORMAT_UP_TO_MM for step in steps_mm):
        return
    for plane, turn in reformats(scan).items():
        axes, directions = turn.T
        voxels = np.flip(scan.voxels.transpose(axes), tuple(np.flatnonzero(directions < 0)))
        between, down, across = np.array(steps_mm, float)[axes]
        size = round(voxels.shape[2] * across), round(voxels.shape[1] * down)
        for index in slices_with_signal(voxels)[:: max(1, round(REFORMAT_EVERY_MM / between))]:
            values = cv2.resize(voxels[index].astype("f4"), size, interpolation=cv2.INTER_CUBIC)
            layers = normalized(np.asarray(values.clip(voxels.min()), np.float32), None)
            yield Example(*layers, False, UNTYPED, case, source, plane)


def _type_index(source: Source, case: Case) -> int:
    named = TYPE_OUTPUTS if source.other_kinds else TUMOUR_TYPES
    # Every tumour that we have on FLAIR is a glioma, so FLAIR teaches nothing of types.
    typed = case.label in named and case.text("sequence") != Sequence.FLAIR
    return TYPE_OUTPUTS.index(Label(case.label)) if typed else UNTYPED


def _areas(
    source: Source, case: Case, own: Area | None, whole: Area | None, shape: tuple[int, ...]
) -> list[Area] | None:
    """From the row's own outline and that of the whole abnormality. None if all is normal."""
    nowhere = np.zeros(shape, bool)
    if own is None and whole is None:
        return [nowhere, nowhere, ~nowhere, ~nowhere]
    if own is not None and outline_of(case) is Outline.WHOLE:
        own, whole = None, own
    if whole is not None and own is None:
        core, core_unknown = _middle_of(whole)
    else:
        assert own is not None
        core, core_unknown = _inside_boxes(own) if source.boxes else (own, nowhere)
    if whole is not None:
        areas = [core, whole | core, core_unknown, nowhere]
    else:
        distance = cv2.distanceTransform((~core).astype(np.uint8), cv2.DIST_L2, 3)
        areas = [core, core, core_unknown, (distance < OEDEMA_SHARE * max(shape)) & ~core]
    return areas if areas[1].any() else None


def outline_of(case: Case) -> Outline | None:
    """What the row's own mask covers. None where its sequence is not stated."""
    return next((kind for name, kind in OUTLINE_ON.items() if name == case.text("sequence")), None)


def normalized(
    values: Image, areas: Iterable[Area | Image] | None, pixel_aspect: float = 1.0
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The `image` and `areas` of an example."""
    image, frame = normalize_slice(values, size_px=STORED_PX, pixel_aspect=pixel_aspect)
    if areas is None:
        return as_levels(image), NOTHING
    cut = [frame.cut(area.astype(np.float32), STORED_PX) for area in areas]
    return as_levels(image), as_levels(np.stack(cut, axis=-1))


def self_outlined(example: Example, outlines: Image) -> Example:
    """With the network's strongest region on each channel as its outline, where it is confident.

    Whatever else the network suspects, and the rim of the region, stay unknown.
    """
    insides, unknowns = [], []
    for scores in outlines:
        _, regions = cv2.connectedComponents((scores > 0.5).astype(np.uint8))
        is_confident = scores.max() >= CONFIDENT_FROM
        inside = (regions == regions.flat[scores.argmax()]) & is_confident
        suspected = cv2.dilate((scores > 0.15).astype(np.uint8), np.ones((7, 7), np.uint8)) > 0
        insides.append(inside)
        unknowns.append((suspected | (not is_confident)) & ~inside)
    return replace(example, areas=255 * np.stack([*insides, *unknowns], axis=-1).astype(np.uint8))


def _inside_boxes(boxes: Area) -> tuple[Area, Area]:
    """An oval in the middle of each box is taken as tumour; the rest of the box is unknown."""
    ovals = np.zeros(boxes.shape, np.uint8)
    _, _, statistics, _ = cv2.connectedComponentsWithStats(boxes.astype(np.uint8))
    for left, top, width, height, _ in statistics[1:]:
        centre = (left + width / 2, top + height / 2)
        cv2.ellipse(ovals, (centre, (0.7 * width, 0.7 * height), 0), (1,), -1)
    core = (ovals > 0) & boxes
    return core, boxes & ~core


def _middle_of(whole: Area) -> tuple[Area, Area]:
    """A weak label for a core that nobody outlined: the middle of the whole abnormality.

    Its rim is left unknown. Without it, every contrast T1 slice of a source that outlines only
    FLAIR would be tumour-free, and the network could answer from the source alone.
    """
    depth = cv2.distanceTransform(whole.astype(np.uint8), cv2.DIST_L2, 3)
    core = depth > 0.4 * depth.max()
    return core, (cv2.dilate(whole.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0) & ~core
