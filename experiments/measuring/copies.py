"""Known copies of a slice, made as copies come about, to measure how many are found."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candidscan.bench.running.damage import jpeg

Picture = NDArray[Any]
Rng = np.random.Generator


def _re_encoded(picture: Picture, rng: Rng) -> Picture:
    return jpeg(picture, int(rng.integers(30, 80)))


def _resized(picture: Picture, rng: Rng) -> Picture:
    across, down = rng.uniform(0.6, 2) * rng.uniform(0.9, 1.1, 2)
    return cv2.resize(picture, None, fx=across, fy=down, interpolation=cv2.INTER_AREA)


def _flipped(picture: Picture, rng: Rng) -> Picture:
    return np.ascontiguousarray(np.rot90(picture[:, ::-1], int(rng.integers(4))))


def _cropped(picture: Picture, rng: Rng) -> Picture:
    (top, left), (bottom, right) = (rng.uniform(0, 0.25, (2, 2)) * picture.shape).astype(int)
    return picture[top : len(picture) - bottom, left : picture.shape[1] - right]


def _re_windowed(picture: Picture, rng: Rng) -> Picture:
    low, high = rng.uniform((0, 0.65), (0.1, 1.2)) * np.percentile(picture, 99.9)
    shades = ((picture - low) / (high - low)).clip(0, 1) ** np.exp(rng.uniform(-0.5, 0.5))
    return np.asarray(255 * shades, np.uint8)


def _all_at_once(picture: Picture, rng: Rng) -> Picture:
    for change in (_cropped, _flipped, _re_windowed, _resized, _re_encoded):
        picture = change(picture, rng)
    return picture


CHANGES: dict[str, Callable[[Picture, Rng], Picture]] = {
    "re-encoded": _re_encoded,
    "resized": _resized,
    "flipped": _flipped,
    "cropped": _cropped,
    "re-windowed": _re_windowed,
    "all five": _all_at_once,
}
