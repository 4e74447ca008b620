"""An outline against its reference: the reference mask, pixel counts, and the scores."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage

from candidscan.bench.scoring.masks.surfaces import Mask, SurfaceDistances, surface_spacing_mm
from candidscan.bench.scoring.statistics import Values, divide
from candidscan.data.geometry import Spacing
from candidscan.data.readers.masks import read_mask
from candidscan.data.scan import Scan
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import Label
from candidscan.inference.measure.diameters import chord_length_mm, longest_chord
from candidscan.inference.measure.lesions import numbered

COUNTS = ("true_px", "marked_px", "overlap_px")
THIRDS = ("upper third of the image", "middle third of the image", "lower third of the image")


def true_mask(case: Case, scan: Scan) -> NDArray[np.bool_] | None:
    """On the displayed grid; None when the case has no outline."""
    if case.mask is None:
        return np.zeros(scan.voxels.shape, bool) if case.label == Label.NONE else None
    return read_mask(case.mask, scan)


def overlap_counts(truth: NDArray[np.bool_], marked: NDArray[np.bool_] | None) -> dict[str, int]:
    """The `COUNTS` of two masks of one shape. No answer counts as an empty mask."""
    marked = np.zeros_like(truth) if marked is None else marked
    masks = (truth, marked, truth & marked)
    return {name: int(np.count_nonzero(mask)) for name, mask in zip(COUNTS, masks, strict=True)}


def overlap_scores(counts: pd.DataFrame | Mapping[str, int]) -> dict[str, Values]:
    """Dice, IoU and the volume errors, for one case's `COUNTS` or a table of them.

    Two empty masks have NaN throughout, and an empty reference has no relative volume error.
    """
    true, marked, overlap = (np.asarray(counts[name], float) for name in COUNTS)
    return {
        "dice": divide(2 * overlap, true + marked),
        "iou": divide(overlap, true + marked - overlap),
        "volume_error": divide(abs(marked - true), true),
        "volume_error_signed": divide(marked - true, true),
        "volume_error_symmetric": divide(2 * abs(marked - true), true + marked),
    }


def dice(counts: pd.DataFrame) -> pd.Series:
    """Each row's Dice, from its `COUNTS`."""
    return pd.Series(overlap_scores(counts)["dice"], counts.index)


def score_outline(
    truth: Mask, marked: Mask, uncertain: Mask, spacing: Spacing, *, nsd_mm: float
) -> dict[str, float | None]:
    """Masks are (slice, row, column); one slice is scored in 2D. Two empty masks have no scores."""
    counts = overlap_counts(truth & ~uncertain, marked & ~uncertain)
    true, found = counts["true_px"], counts["marked_px"]
    scores: dict[str, float | None] = dict(counts)
    if true + found == 0:
        return scores
    scores |= {
        name: None if np.isnan(x) else float(x) for name, x in overlap_scores(counts).items()
    }
    spacing_mm = surface_spacing_mm(spacing, slices=len(truth))
    if spacing_mm and true and found:
        surfaces = SurfaceDistances.between(truth, marked, uncertain, spacing_mm=spacing_mm)
        scores |= {"nsd": surfaces.nsd(tolerance_mm=nsd_mm), "hd95_mm": surfaces.hd95_mm()}
    elif spacing_mm:
        scores["nsd"] = 0.0
    return scores


def describe_lesion(truth: Mask, spacing: Spacing) -> dict[str, object]:
    """Where the largest lesion lies in the image, and its longest diameter within a slice."""
    if not truth.any():
        return {}
    (bounds,) = ndimage.find_objects(truth.astype(np.uint8))
    largest = numbered(truth[bounds]) == 1
    row = bounds[1].start + ndimage.center_of_mass(largest)[1]
    facts: dict[str, object] = {"lesion_position": THIRDS[int(3 * row / truth.shape[1])]}
    if in_plane := spacing.in_plane:
        chords = (longest_chord(section, in_plane) for section in largest if section.any())
        facts["lesion_mm"] = max(map(chord_length_mm, chords))
    return facts
