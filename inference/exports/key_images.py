"""Which pictures stand for a study in the overlay, the PDF and a PACS, and their captions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import NDArray
from scipy import ndimage

from candidscan.inference.analysis import Outline, Verdict
from candidscan.inference.exports.planes import KeyImage
from candidscan.inference.fusion.answer import Region, StudyLesion, StudyResult
from candidscan.inference.measure.lesions import extent, numbered
from candidscan.inference.presentation import RISK, Presentation

CORE_COLOUR, OUTER_COLOUR = "#ffb000", "#3ddc97"
SHOWN_LESIONS = 3
# A box stands clear of its mark, so that it hides none of it.
BOX_MARGIN_PX = np.array([0, 3, 3])


def key_images(study: StudyResult, lesion_index: int = 0) -> list[KeyImage]:
    """Return up to two series through the same point of a lesion.

    Without a lesion they pass through the first doubtful mark, or else through their middles.
    """
    answer, main = study.answer, Presentation.of(study).main
    if answer.lesions:
        mark = answer.lesions[lesion_index]
        own = _through_lesion(study, mark)
    elif answer.doubtful:
        mark = answer.doubtful[0]
        own = _through_doubtful(study, mark)
    else:
        return [_middle(study, index) for index in main]
    for index in main:
        link = None if index == mark.measured_on else study.between(mark.measured_on, index)
        if link:
            at = apply_affine(link.index_matrix, own.voxel).round().astype(int)
            voxel = np.clip(at, 0, np.subtract(link.moving.voxels.shape, 1))
            return [own, replace(_middle(study, index), voxel=tuple(voxel.tolist()))]
    return [own]


def legend(study: StudyResult) -> str:
    """Say what `key_images` show, and what the colours of their outlines stand for."""
    answer, parts = study.answer, []
    if study.parts.get(Region.CORE):
        parts.append(f"Amber outline: {Outline.CORE}.")
    if answer.lesions and _has_outer_outline(study):
        parts.append(f"Green outline: {Presentation.of(study).outer_outline}.")
    if answer.doubtful:
        parts.append("A dashed box is a doubtful mark, and is not counted.")
    return " ".join(parts) or "The middle of the series."


def captioned_images(study: StudyResult) -> Iterator[tuple[KeyImage, list[str]]]:
    """Yield the key images of the largest lesions, each with a caption that can stand alone."""
    words = Presentation.of(study)
    headline = words.headline.removesuffix(".") + "."
    if words.verdict is Verdict.CAUTION:
        headline += " Caution: see the PDF."
    table = words.lesions if study.answer.lesions else words.doubtful
    small_print = [legend(study), *([words.risk_note] if RISK in table.columns else [])]
    if not study.answer.lesions:
        yield key_images(study)[0], [headline, *table.lines[:1], *small_print]
        return
    for index, line in enumerate(table.lines[:SHOWN_LESIONS]):
        count = f" Lesion {index + 1} of {len(table.rows)} is shown." if table.rows[1:] else ""
        for image in key_images(study, index):
            yield image, [headline + count, line, *small_print]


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
    title = "" if is_refused else str(result.analysis.sequence)
    return KeyImage(title, scan, outlines, voxel, doubtful=_doubtful_boxes(study, series))


def _through_lesion(study: StudyResult, lesion: StudyLesion) -> KeyImage:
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


def _through_doubtful(study: StudyResult, mark: StudyLesion) -> KeyImage:
    _, row, column = _corners(study, mark).mean(axis=0).astype(int).tolist()
    voxel, is_sized = (mark.viewer_slice, row, column), mark.longest_mm is not None
    return replace(_middle(study, mark.measured_on), voxel=voxel, has_scale=is_sized)


def _doubtful_boxes(study: StudyResult, series: int) -> NDArray[np.bool_]:
    boxes = np.zeros(study.series[series].scan.voxels.shape, bool)
    for mark in study.answer.doubtful:
        if mark.measured_on == series:
            first, last = _corners(study, mark)
            start, stop = np.maximum(first - BOX_MARGIN_PX, 0), last + BOX_MARGIN_PX + 1
            boxes[*map(slice, start, stop)] = True
    return boxes


def _corners(study: StudyResult, mark: StudyLesion) -> NDArray[np.int64]:
    """Return the first and last voxel of a mark's box, on its series' displayed grid."""
    own, grid = Presentation.of(study).mark_of(mark), study.series[mark.measured_on].scan.grid
    first = (own.first_slice, own.box.first_row, own.box.first_col)
    corners = np.array([first, (own.last_slice, own.box.last_row, own.box.last_col)])
    if grid:
        in_source = corners[:, np.argsort(grid.source_slice_row_col)]
        corners = apply_affine(np.linalg.inv(grid.display_to_source), in_source).round().astype(int)
    return np.sort(corners, axis=0)
