"""Which pictures stand for a study in the overlay, the PDF and a PACS, and their captions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from candidscan.inference.analysis import Outline, Verdict
from candidscan.inference.exports.planes import KeyImage
from candidscan.inference.fusion.answer import Region, StudyLesion, StudyResult
from candidscan.inference.measure.lesions import extent, numbered
from candidscan.inference.presentation import Presentation

CORE_COLOUR, OUTER_COLOUR = "#ffb000", "#3ddc97"
SHOWN_LESIONS = 3


def key_images(study: StudyResult, lesion_index: int = 0) -> list[KeyImage]:
    """Return up to two series through the same point of a lesion; without one, their middles."""
    main = Presentation.of(study).main
    if not study.answer.lesions:
        return [_middle(study, index) for index in main]
    lesion = study.answer.lesions[lesion_index]
    own = _through(study, lesion)
    for index in main:
        link = None if index == lesion.measured_on else study.between(lesion.measured_on, index)
        if link:
            at = apply_affine(link.index_matrix, own.voxel).round().astype(int)
            voxel = np.clip(at, 0, np.subtract(link.moving.voxels.shape, 1))
            return [own, replace(_middle(study, index), voxel=tuple(voxel.tolist()))]
    return [own]


def legend(study: StudyResult) -> str:
    """Say what `key_images` show, and what the colours of their outlines stand for."""
    if not study.answer.lesions:
        return "The middle of the series."
    amber = [f"Amber outline: {Outline.CORE}."] if study.parts.get(Region.CORE) else []
    outer = Presentation.of(study).outer_outline
    return " ".join([*amber, f"Green outline: {outer}."] if _has_outer_outline(study) else amber)


def captioned_images(study: StudyResult) -> Iterator[tuple[KeyImage, list[str]]]:
    """Yield the key images of the largest lesions, each with a caption that can stand alone."""
    words = Presentation.of(study)
    headline = words.headline.removesuffix(".") + "."
    if words.verdict is Verdict.CAUTION:
        headline += " Caution: see the PDF."
    lines = words.lesions.lines
    if not lines:
        yield key_images(study)[0], [headline, legend(study)]
    for index, line in enumerate(lines[:SHOWN_LESIONS]):
        count = f" Lesion {index + 1} of {len(lines)} is shown." if lines[1:] else ""
        for image in key_images(study, index):
            yield image, [headline + count, line, legend(study)]


def _has_outer_outline(study: StudyResult) -> bool:
    return study.answer.whole_series is not None or bool(study.parts.get(Region.AROUND))


def _middle(study: StudyResult, series: int) -> KeyImage:
    result, labels = study.series[series], study.labels_on(series)
    outlines = {}
    if labels is not None:
        outlines = {OUTER_COLOUR: labels > 0} if _has_outer_outline(study) else {}
        outlines[CORE_COLOUR] = labels == Region.CORE
    scan, area = result.scan, result.scan.area
    voxel = (len(scan.voxels) // 2, (area.top + area.bottom) // 2, (area.left + area.right) // 2)
    is_refused = result.analysis.verdict is Verdict.REFUSED
    return KeyImage("" if is_refused else str(result.analysis.sequence), scan, outlines, voxel)


def _through(study: StudyResult, lesion: StudyLesion) -> KeyImage:
    """Return the series that measures a lesion, through the middle of its widest slice."""
    mask = study.series[lesion.measured_on].mask
    assert mask is not None
    box, own = extent(mask), np.zeros(mask.shape, bool)
    own[box] = numbered(mask[box]) == lesion.measured_lesion + 1
    centre = ndimage.center_of_mass(own[lesion.viewer_slice][box[1:]])
    in_plane = (edge.start + round(at) for edge, at in zip(box[1:], centre, strict=True))
    is_sized = lesion.longest_mm is not None
    return replace(
        _middle(study, lesion.measured_on),
        voxel=(lesion.viewer_slice, *in_plane),
        measured=own if is_sized else None,
        has_scale=is_sized,
    )
