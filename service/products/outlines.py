"""Reading what a product outlines in a SEG or an RTSTRUCT, onto a stored series of the study."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from numpy.typing import NDArray
from pydicom import Dataset

from candidscan.data import vocabulary
from candidscan.data.readers.dicom import outlines
from candidscan.data.readers.dicom.own_grid import PlacedMask, outline_on_own_grid
from candidscan.data.readers.dicom.values import text
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import Label
from candidscan.inference.fusion.answer import Region, Volumes
from candidscan.inference.measure.lesions import voxel_ml
from candidscan.inference.registration.volume import is_inside, moved_mask, placement
from candidscan.service.pacs.received_studies import series_hash
from candidscan.service.products import terms
from candidscan.service.products.statements import Kind, NotUnderstoodError, Statement
from candidscan.service.products.terms import CORE_PARTS, Structure, meaning
from candidscan.service.storage.keyed_hashes import KeyedHashes

Masks = Mapping[Region, NDArray[np.bool_]]
"""On a series' displayed grid. `AROUND` may include the core."""
OF_THE_CORE = (Structure.CORE, *CORE_PARTS)
SAME_STEP = 0.1

FAILED = "it says that the product could not assess the study"
NO_LESION_NAMED = (
    "none of its segments is named as a tumour; if one is, give its name to "
    "`candidscan models register --lesion`, and send the object again"
)
ENCLOSES_NOTHING = "its lesion is only points, lines, or probabilities under one half"
SERIES_ABSENT = "the series that it outlines has not come"
OTHER_FRAME = "it is in another frame of reference than its series"
OUTSIDE = "its outline lies outside the images that have come"
TAKEN_AS_LESION = "Its only segment has no name, and is taken as the lesion."
LEFT_OUT = "A segment whose name is not known as a tumour or as anatomy is left out."
RESAMPLED = "Its outline was resampled to the series. The total volumes are those of the original."
CUT_OFF = "Part of its outline lies beyond the images that have come."
OTHER_SERIES = "The series that it outlines has not come, so it is drawn on another in that frame."


class ImagesLackingError(NotUnderstoodError):
    """The object may be understood once more of its study has come."""


@dataclass(frozen=True, eq=False)
class Target:
    """A stored series on which an outline may lie."""

    scan_id: str
    scan: Scan
    sequence: vocabulary.Sequence
    series_hashes: Collection[str]
    frame_hash: str | None


@dataclass(frozen=True, eq=False)
class Reading:
    statement: Statement
    scan_id: str | None = None
    masks: Masks = field(default_factory=dict)
    is_final: bool = True
    """False if late images would let it be drawn better."""

    @cached_property
    def voxels(self) -> NDArray[np.intp]:
        """The flat indices of all that it outlines."""
        return np.unique(np.concatenate([np.flatnonzero(each) for each in self.masks.values()]))


@dataclass(frozen=True, eq=False)
class _Drawn:
    mask: NDArray[np.bool_]
    volume_ml: float | None
    is_resampled: bool = False
    is_cut_off: bool = False


def read_outlines(
    dataset: Dataset, lesion_names: Collection[str], targets: Sequence[Target], hashes: KeyedHashes
) -> Reading:
    """Return what an object outlines. `targets` are the study's series, the best first.

    Raises UnreadableError, which is an ImagesLackingError if late images may help.
    """
    kind = Kind.SEG if "SegmentSequence" in dataset else Kind.RTSTRUCT
    referenced = tuple(series_hash(hashes, each) for each in outlines.outlined_series(dataset))
    words = _words(dataset)
    lesions, is_drawn, warnings = _lesions(dataset, words, lesion_names)
    statement = Statement(
        kind=kind,
        finding=is_drawn,
        label=Label.NONE,
        volumes_ml=Volumes(core=0, whole=0),
        names=tuple(words[number][0] for number in lesions),
        structures=tuple(sorted(set(lesions.values()))),
        outlined_series=referenced,
    )
    if not is_drawn:
        return Reading(statement)

    frame_uid = outlines.frame_of_reference(dataset)
    frame_hash = hashes.of("frame", frame_uid) if frame_uid else None
    target, whole = _locate(dataset, list(lesions), targets, referenced, frame_hash)
    in_core = _core_parts(lesions, target.sequence)
    core = whole if len(in_core) == len(lesions) else None
    if in_core and core is None:
        core = _draw(dataset, in_core, target.scan)
    masks = {Region.CORE: core.mask} if core else {}
    masks |= {} if core is whole else {Region.AROUND: whole.mask}
    is_only_core = all(each in OF_THE_CORE for each in lesions.values())
    is_elsewhere = bool(referenced) and set(referenced).isdisjoint(target.series_hashes)
    signs = {RESAMPLED: whole.is_resampled, CUT_OFF: whole.is_cut_off, OTHER_SERIES: is_elsewhere}
    packed = b"".join(np.packbits(each).tobytes() for each in masks.values())
    core_ml, whole_ml = core.volume_ml if core else None, None if is_only_core else whole.volume_ml
    measured = {
        "label": terms.label_of(each for number in lesions for each in words[number]),
        "volumes_ml": Volumes(core=core_ml, whole=whole_ml),
        "warnings": (*warnings, *filter(signs.get, signs)),
        "outline_hash": hashlib.sha256(packed).hexdigest(),
    }
    is_final = target.scan.evenly_spaced and not (whole.is_cut_off or is_elsewhere)
    return Reading(statement.model_copy(update=measured), target.scan_id, masks, is_final)


def _core_parts(lesions: Mapping[int, Structure], sequence: vocabulary.Sequence) -> list[int]:
    """Return the parts that make up the core.

    Unless the core or its enhancing part is named, a plain "tumour" belongs to it beside any other
    region, and alone on contrast T1, as with our own model.
    """
    found = set(lesions.values())
    is_named = Structure.CORE in found or Structure.ENHANCING in found
    is_core = not is_named and (len(found) > 1 or sequence is vocabulary.Sequence.T1C)
    wanted = (*OF_THE_CORE, Structure.TUMOUR) if is_core else OF_THE_CORE
    return [number for number, each in lesions.items() if each in wanted]


def volume_ml(mask: NDArray[np.bool_], scan: Scan) -> float | None:
    """Measure a mask on a scan's grid. None where the scan's scale gives no volume."""
    each_ml = voxel_ml(scan)
    return each_ml and round(int(mask.sum()) * each_ml, 3)


def onto_scan(placed: PlacedMask, scan: Scan) -> NDArray[np.bool_]:
    """Resample a mask to a scan's displayed grid, also where slices are missing."""
    to_mask, shape = np.linalg.inv(placed.to_ras_mm) @ placement(scan), scan.voxels.shape
    if scan.evenly_spaced:
        return moved_mask(placed.mask, to_mask, shape)
    shifts = (from_matvec(np.eye(3), [place, 0, 0]) for place in _slice_places(scan))
    return np.concatenate(
        [moved_mask(placed.mask, to_mask @ shift, (1, *shape[1:])) for shift in shifts]
    )


def _slice_places(scan: Scan) -> NDArray[np.float64]:
    """Return where each displayed slice lies, in the grid's mean steps from the first."""
    assert scan.grid
    count = len(scan.voxels)
    if not scan.slice_depths_mm:
        return np.arange(count, dtype=float)
    places: NDArray[np.float64] = (
        np.array(scan.slice_depths_mm) / scan.slice_depths_mm[-1] * (count - 1)
    )
    return places if scan.grid.display_to_source[2, 0] > 0 else count - 1 - places[::-1]


def lesion_parts(dataset: Dataset, lesion_names: Collection[str]) -> list[int]:
    """Return the numbers of the segments or regions that are named as lesions."""
    words = _words(dataset)
    return [n for n, each in words.items() if terms.structure_of(*each, lesion_names).is_lesion]


def _words(dataset: Dataset) -> dict[int, tuple[str, str, str]]:
    """Return each part's own name, its coded type and its category."""
    coded = {
        each.SegmentNumber: (
            meaning(each, "SegmentedPropertyTypeCodeSequence"),
            meaning(each, "SegmentedPropertyCategoryCodeSequence"),
        )
        for each in dataset.get("SegmentSequence", [])
    }
    for each in dataset.get("RTROIObservationsSequence", []):
        role = text(each, "RTROIInterpretedType")
        coded[each.ReferencedROINumber] = (
            meaning(each, "RTROIIdentificationCodeSequence") or role,
            "",
        )
    names = outlines.part_names(dataset)
    return {number: (name, *coded.get(number, ("", ""))) for number, name in names.items()}


def _lesions(
    dataset: Dataset, words: Mapping[int, tuple[str, str, str]], lesion_names: Collection[str]
) -> tuple[dict[int, Structure], bool, list[str]]:
    """Return the lesions that are drawn, or else those that were sought; which; and warnings."""
    structures = {number: terms.structure_of(*each, lesion_names) for number, each in words.items()}
    drawn, warnings = outlines.drawn_parts(dataset), []
    if list(structures.values()) == [Structure.UNNAMED]:
        structures, warnings = dict.fromkeys(structures, Structure.TUMOUR), [TAKEN_AS_LESION]
    found = {number: structures.get(number, Structure.UNKNOWN) for number in drawn}
    lesions = {number: each for number, each in found.items() if each.is_lesion}
    has_unknown = any(not (each.is_lesion or each is Structure.OTHER) for each in found.values())
    if enclosed := {number: each for number, each in lesions.items() if drawn[number]}:
        return enclosed, True, [*warnings, LEFT_OUT] if has_unknown else warnings
    if lesions:
        raise NotUnderstoodError(ENCLOSES_NOTHING)
    remarks = (text(dataset, keyword) for keyword in ("SeriesDescription", "ContentDescription"))
    if any(map(terms.tells_of_failure, [*remarks, *(name for name, _, _ in words.values())])):
        raise NotUnderstoodError(FAILED)
    sought = {number: each for number, each in structures.items() if each.is_lesion}
    is_blank = not drawn and Structure.OTHER not in structures.values()
    if has_unknown or not (sought or is_blank):
        raise NotUnderstoodError(NO_LESION_NAMED)
    return sought, False, []


def _locate(
    dataset: Dataset,
    parts: list[int],
    targets: Sequence[Target],
    referenced: Collection[str],
    frame_hash: str | None,
) -> tuple[Target, _Drawn]:
    """Draw on the series that the object names, or else on another in its frame of reference."""
    placed = [each for each in targets if each.scan.grid and each.scan.grid.oriented]
    named = [each for each in placed if not set(referenced).isdisjoint(each.series_hashes)]
    fitting = named or [each for each in placed if frame_hash and each.frame_hash == frame_hash]
    if not fitting:
        raise ImagesLackingError(SERIES_ABSENT)
    fitting = [each for each in fitting if each.frame_hash in (frame_hash, None) or not frame_hash]
    if not fitting:
        raise NotUnderstoodError(OTHER_FRAME)
    first: tuple[Target, _Drawn] | None = None
    for target in fitting:
        drawn = _draw(dataset, parts, target.scan)
        if drawn.mask.any() and not drawn.is_resampled:
            return target, drawn
        if drawn.mask.any():
            first = first or (target, drawn)
    if first is None:
        raise ImagesLackingError(OUTSIDE)
    return first


def _draw(dataset: Dataset, parts: list[int], scan: Scan) -> _Drawn:
    step_mm = scan.spacing.between_slices or 1.0
    exact = outlines.outline_on_grid("", dataset, parts, scan) if scan.evenly_spaced else None
    if exact and not exact.mask.any():
        exact = None
    # Contours state no thickness, so those in the series' own slices are as thick as these.
    if exact and not exact.cut_off and "SegmentSequence" not in dataset:
        return _Drawn(exact.mask, volume_ml(exact.mask, scan))
    placed = outline_on_own_grid("", dataset, parts, step_mm)
    is_thicker = placed.step_mm > (1 + SAME_STEP) * step_mm and len(placed.mask) > 1
    if exact and not (exact.cut_off or is_thicker):
        return _Drawn(exact.mask, volume_ml(exact.mask, scan))

    to_scan = np.linalg.inv(placement(scan)) @ placed.to_ras_mm
    indices = apply_affine(to_scan, np.argwhere(placed.mask))
    inside = is_inside(scan.voxels.shape, indices)
    is_resampled = exact is None or is_thicker
    mask = exact.mask if exact and not is_thicker else onto_scan(placed, scan)
    if scan.evenly_spaced and not mask.any():  # it lies between the centres of thick slices
        mask[tuple(indices[inside].round().astype(int).T)] = True
    return _Drawn(mask, round(placed.volume_ml, 3), is_resampled, not inside.all())
