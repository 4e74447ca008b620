"""Blacking out what is in a scan's pixels but is not anatomy. The grid stays the source's own."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from candidscan.data.deidentify.lettering import find_lettering, find_loose_marks
from candidscan.data.geometry import Rectangle
from candidscan.data.scan import Scan
from candidscan.data.viewport import Viewport, find_viewport
from candidscan.data.window import intensity_window

# A small head on a picture of a slice's size is the top of the skull, not a wide border.
LARGEST_USUAL_SLICE_PX = 700
WIDEST_SLICE_ASPECT = 1.4
FEWEST_INKED_PX = 8
MOST_MARKS_SHARE = 0.05
MOST_MARKS_PX = 200_000
PAINTED_OVER = "Coloured marks were painted over with the surrounding grey before analysis."
SEVERAL_IMAGES = "The picture shows several images; only the largest was analysed."


def isolated(scan: Scan) -> Scan:
    """Return a picture or screen capture without the chrome and text around the head.

    This is what the models see. The shape stays, and `viewport` says where the image is. A second
    call changes nothing.
    """
    if scan.viewport:
        return scan
    slices, whole = len(scan.voxels), scan.area
    found = None if scan.grid else find_viewport(scan.voxels[slices // 2], scan.coloured)
    area = found.area if found and _needs_cropping(scan, found) else whole
    coloured = scan.coloured if scan.coloured is None or scan.grid else scan.coloured[area.index]
    share = 0.0 if coloured is None else float(coloured.mean())
    scan = replace(scan, viewport=area, coloured=None, colour_share=share)
    if scan.grid or (slices > 1 and area == whole):
        return scan

    voxels = np.full_like(scan.voxels, scan.voxels[:, *area.index].min())
    voxels[:, *area.index] = scan.voxels[:, *area.index]
    warnings = [SEVERAL_IMAGES] if found and found.rivals and area != whole else []
    for values in voxels[:, *area.index]:
        loose = find_loose_marks(values)
        values[loose] = values.min()
        if slices == 1 and coloured is not None and _paint_over(values, coloured & ~loose):
            warnings.append(PAINTED_OVER)
    return replace(
        scan, voxels=voxels, as_uploaded=scan.voxels, warnings=(*scan.warnings, *warnings)
    )


def _paint_over(values: NDArray[np.float32], marks: NDArray[np.bool_]) -> bool:
    """Paint over coloured marks, and return whether there were any.

    In grey, a yellow arrow is as bright as enhancing tumour.
    """
    if (
        not FEWEST_INKED_PX
        <= np.count_nonzero(marks)
        <= min(MOST_MARKS_SHARE * marks.size, MOST_MARKS_PX)
    ):
        return False
    with_fringe = cv2.dilate(marks.astype(np.uint8), np.ones((3, 3), np.uint8))
    values[:] = cv2.inpaint(np.ascontiguousarray(values), with_fringe, 3, cv2.INPAINT_NS)
    return True


def _needs_cropping(scan: Scan, found: Viewport) -> bool:
    """Whether to crop to the viewport.

    Without chrome, only a lone picture is cropped that is mostly something else, or nearly all
    empty.
    """
    values = scan.voxels[len(scan.voxels) // 2]
    black, white = intensity_window(values)
    shorter, longer = sorted(values.shape)
    is_like_a_slice = longer <= min(LARGEST_USUAL_SLICE_PX, WIDEST_SLICE_ASPECT * shorter)
    if is_like_a_slice and _cuts_through(values > black + (white - black) / 4, found.area):
        return False
    if found.in_chrome or len(scan.voxels) > 1:
        return found.in_chrome
    bright = values > (black + white) / 2
    share: float = bright[found.area.index].size / bright.size
    if bright.sum() > bright[found.area.index].sum():
        # Low in the head, the face and the brain lie apart like two images.
        return share < 0.5 and (found.rivals > 1 or not is_like_a_slice)
    return share < 0.2 and longer > LARGEST_USUAL_SLICE_PX


def _cuts_through(bright: NDArray[np.bool_], area: Rectangle) -> bool:
    """Whether the area's edge cuts through the head.

    Just beyond the area, chrome is bright or dark from end to end, and a head is neither.
    """
    rows, cols = area.index
    beyond = [bright[row, cols] for row in (area.top - 1, area.bottom) if 0 <= row < len(bright)]
    beyond += [bright[rows, col] for col in (area.left - 1, area.right) if 0 <= col < len(bright.T)]
    return any(0.05 < line.mean() < 0.9 for line in beyond)


def for_keeping(scan: Scan) -> Scan:
    """Return the scan as it is stored and exported: isolated, with black boxes over its text."""
    scan = isolated(scan)
    # Isolating erases the start of a line, and what it leaves may be too short to know for text.
    searched = scan.voxels if scan.as_uploaded is None else scan.as_uploaded
    scan = replace(scan, as_uploaded=None)
    voxels, area = scan.voxels, scan.area.index
    for index, lettering in _lettering(searched[:, *area], stated=scan.states_burned_in_text):
        voxels = voxels.copy() if voxels is scan.voxels else voxels
        values = voxels[index][area]
        values[lettering | find_loose_marks(values)] = intensity_window(values)[0]
    return scan if voxels is scan.voxels else replace(scan, voxels=voxels, text_blacked_out=True)


def _lettering(
    voxels: NDArray[np.float32], *, stated: bool
) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    """Yield the index and the lettering of each slice that has any.

    Searching every slice would take as long as the analysis, so likely ones are tried first.
    Scanners burn text into all slices of a series, or draw it at a slice's highest value.
    """
    likely = {0, len(voxels) // 2, len(voxels) - 1}
    peaks = (np.count_nonzero(values == values.max()) for values in voxels)
    likely |= {index for index, count in enumerate(peaks) if count >= FEWEST_INKED_PX}
    has_text = stated
    for index in sorted(range(len(voxels)), key=lambda index: index not in likely):
        if not (has_text or index in likely):
            continue
        found = find_lettering(voxels[index])
        if found.any():
            has_text = True
            yield index, found
