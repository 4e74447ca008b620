"""Scores in which every lesion weighs the same, however small. Masks are (slice, row, column)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from candidscan.bench.scoring.masks.surfaces import Mask, SurfaceDistances, surface_spacing_mm
from candidscan.data.geometry import Spacing
from candidscan.inference.measure.lesions import TOUCHING, extent

# BraTS 2023, for gliomas: the penalty is the diagonal of its volumes.
BRATS_SMALLEST_MM3, BRATS_DILATION, BRATS_PENALTY_MM = 50, 3, 374
FACES_AND_EDGES = ndimage.generate_binary_structure(3, 2)
MATCH_IOU = 0.5


@dataclass(frozen=True)
class LesionRules:
    smallest_mm3: float | None = None
    """Lesions of this volume or less are not counted, in either mask. None keeps BraTS's rule."""
    dilation: int = BRATS_DILATION
    """Reference parts that touch after growing by this many voxels are one lesion."""
    smallest_reference_mm3: float = BRATS_SMALLEST_MM3
    """BraTS's rule: in a volume, reference lesions up to this are left out, but no false part."""

    def without_specks(self, mask: Mask, spacing: Spacing) -> Mask:
        """The mask without its parts up to `smallest_mm3`, if that and the spacing are known."""
        volume = voxel_mm3(spacing)
        if not (self.smallest_mm3 and volume and mask.any()):
            return mask
        parts = ndimage.label(mask, TOUCHING)[0]
        return np.asarray(mask & (np.bincount(parts.ravel()) * volume > self.smallest_mm3)[parts])


# As BraTS 2023 scored each of its challenges.
BRATS_RULES = {
    "glioma": LesionRules(),
    "meningioma": LesionRules(dilation=1),
    "metastasis": LesionRules(dilation=1, smallest_reference_mm3=2),
}


def voxel_mm3(spacing: Spacing) -> float | None:
    """Return a voxel's volume, or None unless all three distances are known."""
    if spacing.in_plane is None or spacing.between_slices is None:
        return None
    return math.prod(spacing.in_plane) * spacing.between_slices


def lesionwise_scores(
    truth: Mask, marked: Mask, uncertain: Mask, spacing: Spacing, rules: LesionRules
) -> dict[str, float]:
    """Lesion-wise Dice and HD95 as in BraTS 2023. Empty where no lesion counts on either side.

    A reference lesion is compared with all the marked parts that reach its dilated outline. A
    missed lesion, and a marked part that reaches none, each score Dice 0 and 374 mm.
    """
    spacing_mm, volume = surface_spacing_mm(spacing, slices=len(truth)), voxel_mm3(spacing)
    smallest_mm3 = rules.smallest_mm3
    if smallest_mm3 is None:
        smallest_mm3 = rules.smallest_reference_mm3 if len(truth) > 1 else 0
    box = extent(truth | marked | uncertain)
    uncertain = uncertain[box]
    truth, marked = truth[box] & ~uncertain, marked[box] & ~uncertain
    parts, count = ndimage.label(marked, TOUCHING)
    sizes = np.bincount(parts[marked], minlength=count + 1)
    is_false = sizes * volume > (rules.smallest_mm3 or 0) if volume else sizes > 0
    grown = ndimage.label(_dilated(truth, rules.dilation), TOUCHING)[0]
    dices, distances_mm = [], []
    for number, bounds in enumerate(ndimage.find_objects(grown), start=1):
        reach = grown[bounds] == number
        lesion, hits = truth[bounds] & reach, np.unique(parts[bounds][reach & marked[bounds]])
        is_false[hits] = False
        if volume and lesion.sum() * volume <= smallest_mm3:
            continue
        dices.append(2 * (lesion & marked[bounds]).sum() / (lesion.sum() + sizes[hits].sum()))
        if spacing_mm and len(hits):
            own = truth & (grown == number), np.isin(parts, hits), uncertain
            surfaces = SurfaceDistances.between(*own, spacing_mm=spacing_mm)
            distances_mm.append(surfaces.hd95_mm() or 0)
    lesions = len(dices) + int(is_false.sum())
    if not lesions:
        return {}
    scores = {"lesion_dice": float(sum(dices) / lesions)}
    if spacing_mm:
        penalties = BRATS_PENALTY_MM * (lesions - len(distances_mm))
        scores["lesion_hd95_mm"] = float((sum(distances_mm) + penalties) / lesions)
    return scores


def _dilated(mask: Mask, voxels: int) -> Mask:
    near = tuple(slice(max(axis.start - voxels, 0), axis.stop + voxels) for axis in extent(mask))
    grown = mask.copy()
    if voxels:
        grown[near] = ndimage.binary_dilation(mask[near], FACES_AND_EDGES, voxels)
    return grown


def panoptic_quality(truth: Mask, marked: Mask) -> float | None:
    """The summed IoU of matched parts over the mean number of parts (Kirillov et al., 2019).

    Connected parts match from an IoU of 0.5, as in panoptica. None for two empty masks.
    """
    box = extent(truth | marked)
    (true, true_count), (found, count) = (ndimage.label(m[box], TOUCHING) for m in (truth, marked))
    if true_count + count == 0:
        return None
    both = (true > 0) & (found > 0)
    codes, shared = np.unique(
        true[both].astype(int) * (count + 1) + found[both], return_counts=True
    )
    true_sizes, sizes = (np.bincount(parts[parts > 0], minlength=1) for parts in (true, found))
    iou = shared / (true_sizes[codes // (count + 1)] + sizes[codes % (count + 1)] - shared)
    return float(2 * iou[iou >= MATCH_IOU].sum() / (true_count + count))
