"""Ways in which a slice gets worse on its way to an upload, each at five rising strengths."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.uint8]
Rng = np.random.Generator
Pair = tuple[Picture, Picture]
"""A picture and its reference outline, which moves with it."""
# Lengths are given for a picture of this width, and scale with the picture.
USUAL_PX = 256


@dataclass(frozen=True)
class Damage:
    name: str
    unit: str
    strengths: tuple[float, ...]
    apply: Callable[[Picture, Picture, float, Rng], Pair]


def jpeg(picture: Picture, quality: int) -> Picture:
    encoded = cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE), np.uint8)


def _bytes(values: NDArray[np.floating]) -> Picture:
    return values.clip(0, 255).round().astype(np.uint8)


def _noise(picture: Picture, outline: Picture, percent: float, rng: Rng) -> Pair:
    """Add Rician noise, as in a magnitude image (Gudbjartsson and Patz, 1995)."""
    real, imaginary = rng.normal(0, 2.55 * percent, (2, *picture.shape))
    return _bytes(np.hypot(picture + real, imaginary)), outline


def _blur(picture: Picture, outline: Picture, sigma_px: float, _rng: Rng) -> Pair:
    blurred = cv2.GaussianBlur(picture, (0, 0), sigma_px * picture.shape[1] / USUAL_PX)
    return np.asarray(blurred, np.uint8), outline


def _compress(picture: Picture, outline: Picture, quality: float, _rng: Rng) -> Pair:
    return jpeg(picture, int(quality)), outline


def _contrast(picture: Picture, outline: Picture, gamma: float, rng: Rng) -> Pair:
    return _bytes(255 * (picture / 255) ** (gamma ** rng.choice([-1.0, 1.0]))), outline


def _crop(picture: Picture, outline: Picture, percent: float, rng: Rng) -> Pair:
    """Crop anywhere that keeps the whole lesion, so that the reference stays true."""
    kept = []
    for axis, size in enumerate(picture.shape):
        length, lesion = round(size * (1 - percent / 100)), np.nonzero(outline)[axis]
        first, stop = (lesion.min(), lesion.max() + 1) if lesion.size else (size // 2,) * 2
        length = max(length, stop - first)
        start = rng.integers(max(0, stop - length), min(first, size - length) + 1)
        kept.append(slice(start, start + length))
    return picture[tuple(kept)], outline[tuple(kept)]


def _overlay(picture: Picture, outline: Picture, count: float, rng: Rng) -> Pair:
    marked, scale = picture.copy(), picture.shape[1] / USUAL_PX
    for _ in range(int(count)):
        start, end = (rng.uniform(0, 1, (2, 2)) * picture.shape[::-1]).astype(int)
        if rng.random() < 0.3:
            tip = start + (end - start) // 3
            cv2.arrowedLine(marked, start.tolist(), tip.tolist(), (255,), max(1, round(scale)))
        else:
            words = f"TR {rng.integers(400, 9000)} TE {rng.integers(8, 140)}"
            cv2.putText(
                marked, words, start.tolist(), cv2.FONT_HERSHEY_DUPLEX, 0.35 * scale, (255,)
            )
    return marked, outline


def _photograph(picture: Picture, outline: Picture, strength: float, rng: Rng) -> Pair:
    """A screen seen at an angle, with glare, moiré, shake and the camera's noise."""
    size, share = picture.shape[::-1], strength / 5
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
    seen = corners + (0.5 - corners) * rng.uniform(0, 0.35 * share, (4, 2))
    flat, tilted = ((each * size).astype(np.float32) for each in (corners, seen))
    view = cv2.getPerspectiveTransform(flat, tilted)
    screen = 35 * share + picture * (1 - 0.25 * share)
    photo = cv2.warpPerspective(screen, view, size, borderValue=(rng.uniform(0, 140) * share,))
    rows, cols = np.indices(picture.shape) / picture.shape[1]
    down, across = rng.uniform(0, 1, 2)
    glare = 110 * share * np.exp(-((rows - down) ** 2 + (cols - across) ** 2) / 0.08)
    moire = 1 + 0.12 * share * np.sin(rng.uniform(90, 260) * (rows + rng.uniform(-1, 1) * cols))
    shaken, _ = _blur(_bytes(photo * moire + glare), outline, 0.3 + share, rng)
    grainy = _bytes(shaken + rng.normal(0, 6 * share, picture.shape))
    moved = cv2.warpPerspective(outline, view, size, flags=cv2.INTER_NEAREST)
    return jpeg(grainy, 70), np.asarray(moved, np.uint8)


DAMAGES = (
    Damage("noise", "standard deviation, % of white", (2, 4, 8, 12, 20), _noise),
    Damage("blur", f"sigma, px of {USUAL_PX}", (0.5, 1, 2, 3, 5), _blur),
    Damage("compression", "JPEG quality", (60, 30, 15, 8, 3), _compress),
    Damage("contrast", "gamma, or its inverse", (1.25, 1.6, 2, 3, 4), _contrast),
    Damage("cropping", "% of width and height cut", (10, 25, 40, 55, 70), _crop),
    Damage("overlays", "texts and arrows", (2, 5, 10, 20, 40), _overlay),
    Damage("phone photo", "simulated strength", (1, 2, 3, 4, 5), _photograph),
)
