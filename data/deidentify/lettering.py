"""Finding burned-in text by its shape: thin, even strokes that stand in a row on one baseline."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from candidscan.data.geometry import Rectangle
from candidscan.data.window import HEAD_LEVEL, as_bytes, intensity_window

SHORTEST_GLYPH_PX = 5
# Of the slice's longer side.
TALLEST_GLYPH_SHARE = 0.09
WIDEST_STROKE_SHARE = 0.02
WORD_GAP_SHARE = 0.022
# Grey levels, out of 255.
FAINTEST_INK = 40
DARK_GROUND = 25
NEARLY_WHITE = 235
FEWEST_STROKES = 3
FEWEST_LETTERS = 4
FEWEST_PRINTED_LETTERS = 5
LONG_WORD_LETTERS = 8
# Of the slice's shorter side: text stands around the edge, and the head in the middle.
THIN_ISLAND_RADIUS, THICK_ISLAND_RADIUS = 0.36, 0.45
# A larger picture is searched at this size, since the time grows with its side's cube.
LONGEST_SEARCHED_PX = 2048


@dataclass(frozen=True)
class _Line:
    box: Rectangle
    is_upright: bool
    sure: bool
    printed: bool
    """Its letters share a top and a bottom, which no anatomy's folds do."""

    @property
    def height(self) -> int:
        box = self.box.turned if self.is_upright else self.box
        return box.bottom - box.top

    def area(self, shape: tuple[int, ...], extra: int = 0) -> tuple[slice, slice]:
        """Return the line's box, with room for smoothing and for a lone letter at either end."""
        across, along = 2 + self.height // 4 + extra, 2 * self.height + extra
        margins = (along, across) if self.is_upright else (across, along)
        return self.box.grown(*margins, shape).index


def find_lettering(values: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The pixels under lines of text on one slice: level or upright, and light or dark.

    Sulci and scalp can pass for a short word. A doubtful line therefore counts only beside a sure
    one, and the head is spared unless printed text lies on it.
    """
    return _at_search_size(_lettering, values)


def find_loose_marks(values: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Anything thin on one slice that lies clear of the head, whether or not it reads as text."""
    return _at_search_size(_loose_marks, values)


def _at_search_size(
    find: Callable[[NDArray[np.float32]], NDArray[np.bool_]], values: NDArray[Any]
) -> NDArray[np.bool_]:
    values, (rows, cols) = np.asarray(values, np.float32), values.shape
    scale = LONGEST_SEARCHED_PX / max(rows, cols)
    if scale >= 1:
        return find(values)
    size = (math.ceil(cols * scale), math.ceil(rows * scale))
    found = find(np.asarray(cv2.resize(values, size, interpolation=cv2.INTER_AREA), np.float32))
    return cv2.resize(found.astype(np.uint8), (cols, rows)) > 0


def _lettering(values: NDArray[np.float32]) -> NDArray[np.bool_]:
    grey = as_bytes(values, (float(values.min()), float(values.max()) + 1e-6))
    lines: list[_Line] = []
    for ink in _inks(values):
        if np.count_nonzero(ink) >= FEWEST_STROKES * SHORTEST_GLYPH_PX:
            lines += _level_lines(ink, grey)
            turned = _level_lines(ink.T, grey.T)
            lines += [replace(line, box=line.box.turned, is_upright=True) for line in turned]
    covered = np.zeros(values.shape, bool)
    if not any(line.sure for line in lines):
        return covered
    head = _head(_bright(values), with_islands=False) > 0
    sure = [
        line for line in lines if line.printed or (line.sure and not head[line.box.index].any())
    ]
    for line in _beside(sure, lines, values.shape):
        covered[line.area(values.shape)] = True
    covered &= ~head
    for is_upright in (False, True):
        parallel = [line for line in lines if line.is_upright is is_upright]
        on_head = [line for line in parallel if head[line.box.index].any()]
        printed = [line for line in parallel if line.printed]
        tallest = 2 * max((line.height for line in printed), default=0)
        for line in _beside(printed, on_head, values.shape):
            covered[line.area(values.shape)] |= line.height <= tallest
    return covered


def _beside(anchors: list[_Line], lines: list[_Line], shape: tuple[int, ...]) -> list[_Line]:
    near = np.zeros(shape, bool)
    for anchor in anchors:
        near[anchor.area(shape, extra=2 * anchor.height)] = True
    return [line for line in lines if near[line.area(shape)].any()]


def _loose_marks(values: NDArray[np.float32]) -> NDArray[np.bool_]:
    bright = _bright(values)
    square = _stroke_square(bright)
    clear = cv2.dilate(_head(bright, with_islands=True), square, iterations=2) == 0
    return np.asarray(clear & (cv2.dilate(bright * clear, square) > 0))


def _bright(values: NDArray[np.float32]) -> NDArray[np.uint8]:
    return (as_bytes(values, intensity_window(values)) > 255 * HEAD_LEVEL).astype(np.uint8)


def _head(bright: NDArray[np.uint8], *, with_islands: bool) -> NDArray[np.uint8]:
    """All within the outline of the pieces that are too large or too thick to be letters."""
    square, (marks, stats) = _stroke_square(bright), _components(bright)
    corners, sizes = stats[:, :2], stats[:, 2:4]
    is_anatomy = sizes.min(axis=1) > 2 * TALLEST_GLYPH_SHARE * min(bright.shape)
    is_anatomy[marks[cv2.erode(bright, square, iterations=2, borderValue=(0,)) > 0]] = True
    if with_islands:
        # The tip of a lobe is an island as small as a letter, but it lies nearer the middle.
        offsets = corners + sizes / 2 - np.array(bright.shape[::-1]) / 2
        reach, half = np.full(len(stats), THIN_ISLAND_RADIUS), len(square) // 2 + 1
        reach[marks[cv2.erode(bright, square[:half, :half]) > 0]] = THICK_ISLAND_RADIUS
        is_anatomy |= np.hypot(*offsets.T) < reach * min(bright.shape)
    is_anatomy[0] = False
    head: NDArray[np.uint8] = is_anatomy.astype(np.uint8)[marks]
    if head.any():
        cv2.fillConvexPoly(head, cv2.convexHull(cv2.findNonZero(head)), (1,))
    return head


def _components(binary: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each pixel's component, and each component's left, top, width, height and area."""
    return cv2.connectedComponentsWithStats(np.ascontiguousarray(binary, np.uint8))[1:3]


def _stroke_square(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    width = max(5, min(round(WIDEST_STROKE_SHARE * max(grey.shape)), *grey.shape)) | 1
    return np.ones((width, width), np.uint8)


def _inks(values: NDArray[np.float32]) -> Iterator[NDArray[np.bool_]]:
    """Yield masks of possible ink at several contrasts.

    Text runs into the tissue around it at one contrast and stands alone at another.
    """
    black, white = intensity_window(values)
    windowed = as_bytes(values, (black, white))
    square = _stroke_square(windowed)
    ground, raised = _strokes(windowed, square)
    yield (raised >= FAINTEST_INK) & (ground < DARK_GROUND)

    unclipped = as_bytes(values, (black, max(white, float(values.max()))))
    _, raised = _strokes(unclipped, square)
    yield (raised >= 1.5 * FAINTEST_INK)
    yield (raised >= FAINTEST_INK) & (cv2.dilate(unclipped, np.ones((3, 3), np.uint8)) > 190)
    yield (cv2.morphologyEx(windowed, cv2.MORPH_CLOSE, square) > NEARLY_WHITE) & (windowed < 140)


def _strokes(
    grey: NDArray[np.uint8], square: NDArray[np.uint8]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The ground, and how far thin things rise above it. A stroke ends at half its peak."""
    ground = cv2.morphologyEx(grey, cv2.MORPH_OPEN, square)
    raised = cv2.subtract(grey, ground)
    return ground, raised * (raised > cv2.dilate(raised, np.ones((3, 3), np.uint8)) // 2)


def _level_lines(ink: NDArray[np.bool_], grey: NDArray[np.uint8]) -> Iterator[_Line]:
    size = max(ink.shape)
    tallest = max(3 * SHORTEST_GLYPH_PX, TALLEST_GLYPH_SHARE * size)
    marks, stats = _components(ink)
    heights = stats[:, cv2.CC_STAT_HEIGHT]
    is_glyph = (heights >= SHORTEST_GLYPH_PX - 1) & (heights <= tallest)
    is_glyph[0] = False
    glyphs = is_glyph.astype(np.uint8)[marks]
    gap = max(7, round(WORD_GAP_SHARE * size)) | 1
    rows = cv2.morphologyEx(glyphs, cv2.MORPH_CLOSE, np.ones((1, gap), np.uint8))
    for left, top, width, height, _ in _components(rows)[1][1:].tolist():
        box = Rectangle(top, top + height, left, left + width)
        in_a_row = SHORTEST_GLYPH_PX <= height <= tallest and width >= 1.6 * height
        if not in_a_row:
            continue
        inked = glyphs[box.index] > 0
        if _has_strokes_on_a_baseline(inked):
            numbers = np.unique(marks[box.index][inked])
            peaks = ndimage.maximum(grey[box.index], marks[box.index], numbers)
            sure = _are_letters(stats[numbers], np.asarray(peaks), height)
            yield _Line(box, False, sure, sure and _are_printed(stats[numbers], height))


def _has_strokes_on_a_baseline(line: NDArray[np.bool_]) -> bool:
    height, width = line.shape
    crossings = (line & ~np.pad(line, ((0, 0), (1, 0)))[:, :-1]).sum(axis=1)
    strokes = np.median(crossings[crossings >= 0.5 * crossings.max()])
    inked = line[:, line.any(axis=0)]
    ends = (inked.argmax(axis=0), inked[::-1].argmax(axis=0))  # a flipped image swaps the two
    aligned = max(_most_at_one_level(end, height) for end in ends) / inked.shape[1]
    return bool(strokes >= max(FEWEST_STROKES, width / height) and aligned >= 0.48)


def _are_letters(stats: NDArray[Any], peaks: NDArray[Any], line_height: int) -> bool:
    """Whether the marks are upright and of one brightness, and several stand on one level."""
    _, tops, widths, heights, _ = stats.T
    level = max(_most_at_one_level(ends, line_height) for ends in (tops, tops + heights))
    even = np.percentile(peaks, 20) >= 0.88 * peaks.max()
    return bool(level >= FEWEST_LETTERS and even and np.median(widths / heights) <= 1.3)


def _are_printed(stats: NDArray[Any], line_height: int) -> bool:
    """Whether many of the marks are of one height on one level, or nearly all of a long row."""
    _, tops, _, heights, _ = stats.T
    tall = np.array([tops, tops + heights])[:, heights >= 0.45 * line_height]
    level = np.abs(tall[:, :, None] - tall[:, None]) <= line_height // 10
    on_one_line = level.sum(axis=2).max(initial=0)
    between_two = level.all(axis=0).sum(axis=1).max(initial=0)
    is_long_row = on_one_line >= max(LONG_WORD_LETTERS, 0.7 * len(stats))
    return bool(is_long_row or between_two >= max(FEWEST_PRINTED_LETTERS, 0.4 * len(stats)))


def _most_at_one_level(rows: NDArray[Any], line_height: int) -> int:
    return int(np.convolve(np.bincount(rows), np.ones(1 + line_height // 10)).max())
