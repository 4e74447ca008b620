"""The one normalization that training and serving share.

Each slice is treated alone, so a slice looks the same to a model whether it came in a series or
as a single picture: scale the intensities, find the head, resample a square around it.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from candidscan.data.scan import Scan
from candidscan.data.window import HEAD_LEVEL, SURVEY_PX, intensity_window, scaled, surveyed

MARGIN = 1.04
# A slice through the top of the head is small; enlarging it to fill the frame would distort it.
SMALLEST_FRAME_SHARE = 0.5
# Scaling a slice of air to the full range would turn its noise into something like tissue.
FAINTEST_SLICE_SHARE = 0.08


@dataclass(frozen=True)
class Frame:
    """The part of a slice that a model sees, in slice pixels. Ours see a square in the patient."""

    top: int
    left: int
    height: int
    width: int
    slice_shape: tuple[int, int]

    def cut(self, image: NDArray[np.float32], size_px: int, cols: int = 0) -> NDArray[np.float32]:
        """Return the frame's content as a square, or with `cols` as `size_px` rows of that many."""
        canvas = np.zeros((self.height, self.width), np.float32)
        in_slice, in_frame = self._overlap()
        canvas[in_frame] = image[in_slice]
        cols = cols or size_px
        shrinking = self.height > size_px and self.width > cols
        method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
        return np.asarray(cv2.resize(canvas, (cols, size_px), interpolation=method), np.float32)

    def paste(self, framed: NDArray[np.float32]) -> NDArray[np.float32]:
        """The inverse of `cut`: a model's map on the slice's own pixels, zero outside the frame."""
        image = np.zeros(self.slice_shape, np.float32)
        in_slice, in_frame = self._overlap()
        image[in_slice] = cv2.resize(framed, (self.width, self.height))[in_frame]
        return image

    def _overlap(self) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        top, left = max(self.top, 0), max(self.left, 0)
        bottom = min(self.top + self.height, self.slice_shape[0])
        right = min(self.left + self.width, self.slice_shape[1])
        return (slice(top, bottom), slice(left, right)), (
            slice(top - self.top, bottom - self.top),
            slice(left - self.left, right - self.left),
        )


def slices_with_signal(voxels: NDArray[np.float32]) -> list[int]:
    """The slices that show more than air, judged against the series' strongest one."""
    spreads = np.array([values.std(dtype=np.float64) for values in surveyed(voxels)])
    return np.flatnonzero(spreads > FAINTEST_SLICE_SHARE * spreads.max()).tolist()


def find_frame(image: NDArray[np.float32], *, pixel_aspect: float) -> Frame:
    """A square around the head. Thin marks, such as lettering in the corners, are ignored."""
    rows, cols = image.shape
    survey = cv2.resize(image, (SURVEY_PX, SURVEY_PX), interpolation=cv2.INTER_AREA)
    bright = (survey > HEAD_LEVEL).astype(np.uint8)
    solid = cv2.morphologyEx(bright, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    count, _, stats, _ = cv2.connectedComponentsWithStats(solid)
    start, end = np.zeros(2), np.full(2, SURVEY_PX)
    if count > 1:
        areas = stats[1:, cv2.CC_STAT_AREA]
        boxes = stats[1:][areas >= 0.15 * areas.max()]
        start, end = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:4]).max(axis=0)
    scale = np.array([cols, rows]) / SURVEY_PX
    (centre_x, centre_y), (width, height) = (start + end) / 2 * scale, (end - start) * scale
    smallest = SMALLEST_FRAME_SHARE * min(cols, rows * pixel_aspect)
    side = max(MARGIN * width, MARGIN * height * pixel_aspect, smallest)
    frame_width, frame_height = max(round(side), 1), max(round(side / pixel_aspect), 1)
    top, left = round(centre_y - frame_height / 2), round(centre_x - frame_width / 2)
    return Frame(top, left, frame_height, frame_width, (rows, cols))


def normalize_slice(
    values: NDArray[np.float32], *, size_px: int, pixel_aspect: float = 1.0
) -> tuple[NDArray[np.float32], Frame]:
    """A square image from 0 to 1, and the frame that leads back to the slice."""
    image = scaled(values, intensity_window(values))
    frame = find_frame(image, pixel_aspect=pixel_aspect)
    return frame.cut(image, size_px), frame


def model_view(scan: Scan, index: int, *, size_px: int) -> tuple[NDArray[np.float32], Frame]:
    """One slice of a scan, normalized as if its viewport were all that had been uploaded."""
    whole, port = scan.voxels[index], scan.area
    image, frame = normalize_slice(
        whole[port.index], size_px=size_px, pixel_aspect=scan.spacing.pixel_aspect
    )
    top, left = frame.top + port.top, frame.left + port.left
    return image, replace(frame, top=top, left=left, slice_shape=whole.shape)
