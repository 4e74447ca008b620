"""The range of values that shows tissue, for the models and for the screen."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

CLIP_PERCENTILE = 99.5
HEAD_LEVEL = 0.12
SURVEY_PX = 128
SURVEY_SLICES = 200


def surveyed(values: NDArray[Any]) -> NDArray[Any]:
    """Enough of the pixels of a slice, or of each slice, for statistics."""
    stride = max(1, min(values.shape[-2:]) // SURVEY_PX)
    return values[..., ::stride, ::stride]


def intensity_window(values: NDArray[Any]) -> tuple[float, float]:
    """The values that become black and white: the background, and nearly the brightest tissue."""
    values = surveyed(values)
    low = float(values.min())
    above = values[values > low]
    if above.size == 0:
        return low, low + max(1.0, abs(low))
    darkest, high = (float(v) for v in np.percentile(above, (1, CLIP_PERCENTILE)))
    # Some scanners pad the corners with a value far below any signal.
    if darkest - low > high - darkest > 0:
        low = darkest
    tissue = above[above > low + HEAD_LEVEL * (high - low)]
    return low, float(np.percentile(tissue, CLIP_PERCENTILE))


def reading_window(voxels: NDArray[Any]) -> tuple[float, float]:
    """Return the window for the screen.

    It is set on the middle of the head, since scalp fat would leave the brain dim.
    """
    voxels = voxels[:: 1 + len(voxels) // SURVEY_SLICES]
    low, high = intensity_window(voxels)
    middle = voxels[tuple(slice(size * 3 // 10, size - size * 3 // 10) for size in voxels.shape)]
    brain_high = low + 1.25 * (float(np.percentile(surveyed(middle), CLIP_PERCENTILE)) - low)
    return low, float(np.clip(brain_high, low + 0.4 * (high - low), high))


def scaled(values: NDArray[Any], window: tuple[float, float]) -> NDArray[np.float32]:
    """Scale values to run from 0 at the window's low end to 1 at its high end."""
    low, high = window
    shifted = np.asarray(values, np.float32) - np.float32(low)
    return np.asarray(np.clip(shifted / np.float32(high - low), 0, 1))


def as_bytes(values: NDArray[Any], window: tuple[float, float]) -> NDArray[np.uint8]:
    return (scaled(values, window) * 255).round().astype(np.uint8)
