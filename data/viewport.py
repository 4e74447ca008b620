"""Finding the image inside a screenshot.

Tissue varies a little from each pixel to the next, in both directions. Window chrome is flat,
text and icons are flat between sharp edges, and a gradient varies in one direction only.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from candidscan.data.geometry import Rectangle
from candidscan.data.window import as_bytes

WORKING_PX = 640
TEXTURE_PX = 9
# Grey levels, out of 255.
STEEPEST_TISSUE = 70
DARKEST_TISSUE = 12
FLAT_SPREAD = 3
CHROME_ABOVE_BLACK = 8
EDGE_PX = 3
MOST_OF_A_LINE = 0.6
# Of the shorter side of the screenshot.
SMALLEST_IMAGE_SHARE = 0.12
MARGIN_SHARE = 0.3
RIVAL_AREA_SHARE = 0.5


@dataclass(frozen=True)
class Viewport:
    area: Rectangle
    in_chrome: bool
    """Whether a window's or a page's edge bounds it, and not just empty black."""
    rivals: int
    """Other images of about the same size."""


def find_viewport(
    values: NDArray[np.float32], coloured: NDArray[np.bool_] | None
) -> Viewport | None:
    """The surroundings of the head with the largest patch of grey tissue; None if there is none.

    Both arrays are one slice, as (row, column).
    """
    step = -(-max(values.shape) // WORKING_PX)
    low, high = float(values.min()), float(values.max())
    if high == low or min(values.shape) < 4 * TEXTURE_PX * step:
        return None
    grey = as_bytes(values[::step, ::step], (low, high))
    textured = _textured(grey)
    if coloured is not None:
        textured &= ~coloured[::step, ::step]
    patches, stats = _patches(textured)
    if len(stats) == 0:
        return None
    areas = stats[:, cv2.CC_STAT_AREA]
    left, top, width, height = stats[areas.argmax(), :4].tolist()
    if min(width, height) < max(SMALLEST_IMAGE_SHARE * min(grey.shape), 2 * TEXTURE_PX):
        return None

    patch = Rectangle(top, top + height, left, left + width)
    inner = grey[patch.index][
        TEXTURE_PX // 2 : -TEXTURE_PX // 2, TEXTURE_PX // 2 : -TEXTURE_PX // 2
    ]
    black = float(np.percentile(inner, 2))
    (rows, chrome_y), (cols, chrome_x) = (
        _within_chrome(grey, patch, black),
        _within_chrome(grey.T, patch.turned, black),
    )
    head = np.zeros(grey.shape, bool)
    head[rows, cols] = _whole_head(grey[rows, cols], patches[rows, cols] == areas.argmax() + 1)
    large = np.flatnonzero(areas > RIVAL_AREA_SHARE * areas.max()) + 1
    rivals = np.setdiff1d(large, patches[head])
    taken = np.isin(patches, rivals)
    left, top, width, height = cv2.boundingRect(head.astype(np.uint8))
    down, across = slice(top, top + height), slice(left, left + width)
    margin = round(MARGIN_SHARE * max(width, height))
    rows = _with_margin(down, margin, rows, taken[:, across].max(axis=1))
    cols = _with_margin(across, margin, cols, taken[down].max(axis=0))
    (top, bottom), (left, right) = (
        _in_pixels(rows, step, len(values)),
        _in_pixels(cols, step, values.shape[1]),
    )
    return Viewport(Rectangle(top, bottom, left, right), chrome_y or chrome_x, len(rivals))


def _textured(grey: NDArray[np.uint8]) -> NDArray[np.bool_]:
    steps = [np.abs(grey.astype(np.int16) - np.roll(grey, 2, axis)) for axis in (0, 1)]
    gentle = (np.minimum(*steps) > 0) & (np.maximum(*steps) < STEEPEST_TISSUE)
    return np.asarray(gentle & (grey > DARKEST_TISSUE))


def _patches(textured: NDArray[np.bool_]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    square = np.ones((TEXTURE_PX, TEXTURE_PX), np.uint8)
    dense = (cv2.blur(textured.astype(np.float32), square.shape) > 0.5).astype(np.uint8)
    solid = cv2.morphologyEx(dense, cv2.MORPH_OPEN, square)
    # The dark skull parts the scalp from the brain.
    joined = cv2.morphologyEx(solid, cv2.MORPH_CLOSE, square)
    _, patches, stats, _ = cv2.connectedComponentsWithStats(joined)
    return np.asarray(patches, np.int32), np.asarray(stats[1:], np.int32)


def _within_chrome(grey: NDArray[np.uint8], patch: Rectangle, black: float) -> tuple[slice, bool]:
    """The rows between the nearest chrome above and below the patch, and whether there is any.

    White matter can be as flat as chrome, but it does not begin with a straight, sharp edge.
    """
    lines = grey[:, patch.left : patch.right].astype(np.int16)
    level = np.median(lines, axis=1, keepdims=True)
    flat = (np.abs(lines - level) <= FLAT_SPREAD).mean(axis=1) > MOST_OF_A_LINE
    rows, middle = np.arange(len(lines)), (patch.top + patch.bottom) // 2
    inwards = np.clip(rows + np.where(rows < middle, EDGE_PX, -EDGE_PX), 0, len(lines) - 1)
    sharp = (np.abs(lines - lines[inwards]) > CHROME_ABOVE_BLACK).mean(axis=1) > MOST_OF_A_LINE
    edges = np.flatnonzero(flat & sharp & (level[:, 0] > black + CHROME_ABOVE_BLACK))
    before = edges[edges < patch.top + TEXTURE_PX // 2].max(initial=-1)
    after = edges[edges >= patch.bottom - TEXTURE_PX // 2].min(initial=len(lines))
    return slice(int(before) + 1, int(after)), bool(before >= 0 or after < len(lines))


def _whole_head(grey: NDArray[np.uint8], patch: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The patch with all that adjoins it, since smooth or saturated tissue has no texture."""
    bright = grey > np.percentile(grey, 2) + DARKEST_TISSUE
    solid = cv2.morphologyEx(bright.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    _, pieces = cv2.connectedComponents(np.maximum(solid, patch))
    return np.isin(pieces, np.unique(pieces[patch]))


def _with_margin(head: slice, margin: int, limits: slice, taken: NDArray[np.bool_]) -> slice:
    """Widen the head's span until it meets chrome, another image or the end of the margin."""
    others = np.flatnonzero(taken)
    before = others[others < head.start].max(initial=limits.start - 1)
    after = others[others >= head.stop].min(initial=limits.stop)
    return slice(max(int(before) + 1, head.start - margin), min(int(after), head.stop + margin))


def _in_pixels(lines: slice, step: int, length: int) -> tuple[int, int]:
    """Turn a span of sampled lines into one of pixels.

    Between two sampled lines the chrome may already have begun, so that gap is left out.
    """
    reaches_end = lines.stop * step >= length
    return lines.start * step, length if reaches_end else (lines.stop - 1) * step + 1
