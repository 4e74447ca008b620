"""Fingerprints that find a slice again after it was re-encoded, resized, mirrored or cropped."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from candidscan.data.window import HEAD_LEVEL, intensity_window, scaled

SIDE_PX = 128
KEYPOINTS = 48
# SIFT's 4 by 4 cells of 8 directions, as the mirrored image gives them.
MIRRORED = np.roll(np.arange(128).reshape(4, 4, 8)[::-1, :, ::-1], 1, axis=2).ravel()
FEWEST_INLIERS = 4
INLIER_PX = 2.0
# Less common anatomy than this, about a tenth of the frame, can match by chance.
FEWEST_SHARED_PX = 1500


@dataclass(frozen=True, eq=False)
class Fingerprint:
    thumbnail: NDArray[np.uint8]
    """The anatomy without its margins."""
    points: NDArray[np.float32]
    descriptors: NDArray[np.uint8]
    pixel_hash: bytes

    @classmethod
    def of(cls, values: NDArray[np.float32]) -> Self | None:
        """Return the slice's fingerprint, or None if it is blank."""
        image = scaled(values, intensity_window(values))
        x, y, width, height = cv2.boundingRect((image > HEAD_LEVEL).astype(np.uint8))
        if not width:
            return None
        zoom = SIDE_PX / max(width, height)
        size = (max(round(width * zoom), 1), max(round(height * zoom), 1))
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
        small = cv2.resize(image[y : y + height, x : x + width], size, interpolation=method)
        thumbnail = (255 * small.clip(0, 1)).astype(np.uint8)
        sift = cv2.SIFT.create(KEYPOINTS, contrastThreshold=0.01, enable_precise_upscale=True)
        keypoints, descriptors = sift.detectAndCompute(thumbnail, None)
        return cls(
            thumbnail,
            np.array([each.pt for each in keypoints], np.float32).reshape(-1, 2),
            np.array(descriptors if keypoints else [], np.uint8).reshape(-1, 128),
            hashlib.sha256(values.tobytes()).digest(),
        )

    @property
    def unhanded(self) -> NDArray[np.float32]:
        """Descriptors that are equal for an image and its mirror image."""
        plain = np.sqrt(self.descriptors, dtype=np.float32)
        half = np.flatnonzero(np.arange(128) < MIRRORED)
        own, mirrored = plain[:, half], plain[:, MIRRORED[half]]
        return np.hstack([own + mirrored, np.abs(own - mirrored)])


def similarity(first: Fingerprint, second: Fingerprint) -> float:
    """The correlation of fine detail once the two are laid over each other; 0 if they cannot be.

    Heads resemble each other in outline and brightness, but not in their fine detail.
    """
    best = 0.0
    for mirror in (False, True):
        placement = _placement(first, second, mirror=mirror)
        if placement is not None:
            best = max(best, _detail_correlation(first.thumbnail, second.thumbnail, placement))
    return best


def _placement(first: Fingerprint, second: Fingerprint, *, mirror: bool) -> NDArray[Any] | None:
    """The affine map from the first thumbnail's pixels to the second's, by RANSAC."""
    descriptors = second.descriptors[:, MIRRORED] if mirror else second.descriptors
    own, other = (np.sqrt(each, dtype=np.float32) for each in (first.descriptors, descriptors))
    distances = (own**2).sum(axis=1)[:, None] + (other**2).sum(axis=1) - 2 * own @ other.T
    nearest = distances.argmin(axis=1)
    mutual = np.flatnonzero(distances.argmin(axis=0)[nearest] == np.arange(len(own)))
    if len(mutual) < FEWEST_INLIERS:
        return None
    placement, inliers = cv2.estimateAffine2D(
        first.points[mutual],
        second.points[nearest[mutual]],
        ransacReprojThreshold=INLIER_PX,
        maxIters=200,
    )
    if placement is None or inliers.sum() < FEWEST_INLIERS or not np.isfinite(placement).all():
        return None
    stretches = np.linalg.svd(placement[:, :2], compute_uv=False)
    return placement if 0.4 < stretches[1] <= stretches[0] < min(2.5, 2 * stretches[1]) else None


def _detail_correlation(
    first: NDArray[np.uint8], second: NDArray[np.uint8], placement: NDArray[Any]
) -> float:
    if abs(np.linalg.det(placement[:, :2])) < 1:  # compare on the coarser of the two grids
        first, second, placement = second, first, cv2.invertAffineTransform(placement)
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, first.shape[::-1]
    laid, covered = (
        cv2.warpAffine(each, placement, size, flags=flags, borderMode=border)
        for each, border in (
            (second, cv2.BORDER_REFLECT),
            (np.ones_like(second), cv2.BORDER_CONSTANT),
        )
    )
    # The skin's edge is left out, since any two heads agree on it.
    tissue = covered * (np.minimum(first, laid) > 255 * HEAD_LEVEL).astype(np.uint8)
    tissue = cv2.morphologyEx(tissue, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    shared = cv2.erode(tissue, np.ones((7, 7), np.uint8), borderValue=(0,)) > 0
    if np.count_nonzero(shared) < FEWEST_SHARED_PX:
        return 0.0
    own, other = _detail(first)[shared], _detail(laid)[shared]
    return float(own @ other / np.sqrt((own @ own) * (other @ other) + 1e-9))


def _detail(image: NDArray[Any]) -> NDArray[np.float32]:
    """A band of fine detail at even local contrast, which a new window barely changes."""
    values = image.astype(np.float32)
    band = cv2.GaussianBlur(values, (5, 5), 0.8) - cv2.GaussianBlur(values, (9, 9), 1.8)
    return np.asarray(band / np.sqrt(cv2.blur(band * band, (9, 9)) + 1), np.float32)
