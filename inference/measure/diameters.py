"""The two diameters that a radiologist would draw on one slice."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

SAMPLES = 256
PIXEL_EDGE_MIDPOINTS = np.array([[0.5, 0], [-0.5, 0], [0, 0.5], [0, -0.5]])


def main_piece(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The largest connected part of a section, which is where calipers go.

    A lesion can cross a slice in several islands, and a line between two of them spans no tumour.
    """
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    return np.asarray(pieces == 1 + stats[1:, cv2.CC_STAT_AREA].argmax())


def longest_chord(mask: NDArray[np.bool_], spacing_mm: tuple[float, float]) -> NDArray[np.float64]:
    """The two ends, as (row, column) in millimetres, of the outline's longest diameter."""
    rim = np.argwhere(mask & ~ndimage.binary_erosion(mask))
    points = (rim[:, None] + PIXEL_EDGE_MIDPOINTS).reshape(-1, 2)
    hull = cv2.convexHull(points.astype(np.float32))[:, 0] * np.array(spacing_mm)
    distances = np.linalg.norm(hull[:, None] - hull, axis=-1)
    return np.asarray(hull[list(np.unravel_index(distances.argmax(), distances.shape))])


def chord_length_mm(chord: NDArray[np.float64]) -> float:
    return float(np.linalg.norm(chord[1] - chord[0]))


def perpendicular_mm(
    mask: NDArray[np.bool_], spacing_mm: tuple[float, float], chord: NDArray[np.float64]
) -> float:
    """The length of `perpendicular_chord`."""
    return chord_length_mm(perpendicular_chord(mask, spacing_mm, chord))


def perpendicular_chord(
    mask: NDArray[np.bool_], spacing_mm: tuple[float, float], chord: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The two ends of the longest line from edge to edge at a right angle to `chord`."""
    along = chord[1] - chord[0]
    across = np.array([-along[1], along[0]])
    steps, offsets = np.meshgrid(
        np.linspace(0, 1, SAMPLES // 2), np.linspace(-1, 1, 2 * SAMPLES + 1), indexing="ij"
    )
    points_mm = chord[0] + steps[..., None] * along + offsets[..., None] * across
    pixels = np.moveaxis(points_mm / spacing_mm, -1, 0)
    level = ndimage.map_coordinates(mask.astype(np.float32), pixels, order=1, mode="grid-constant")
    inside = level >= 0.5
    spans = inside.shape[1] - inside[:, ::-1].argmax(axis=1) - inside.argmax(axis=1)
    line = int((spans := spans * inside.any(axis=1)).argmax())
    start = points_mm[line, inside[line].argmax()]
    return np.array([start, start + min(spans[line], SAMPLES) / SAMPLES * across])
