"""Random changes that imitate other scanners and careless exports."""

import cv2
import numpy as np
from numpy.typing import NDArray

from candidscan.bench.running.damage import jpeg
from candidscan.data.window import HEAD_LEVEL

Image = NDArray[np.float32]
Ink = NDArray[np.uint8]
Point = NDArray[np.float64]
# Marks are drawn this many times finer than the slice, as they are on a screen.
FINE = 3


def random_placement(rng: np.random.Generator, from_px: int, to_px: int) -> NDArray[np.float64]:
    """An affine matrix that mirrors, turns, stretches and shifts a slice."""
    angle = np.radians(rng.uniform(-180, 180) if rng.random() < 0.08 else rng.uniform(-18, 18))
    stretch = np.exp(rng.uniform(-0.18, 0.22) + rng.uniform(-0.1, 0.1, 2))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn @ np.diag(stretch * [rng.choice([-1, 1]), 1]) * to_px / from_px
    shift = (to_px - 1) / 2 + rng.uniform(-0.07, 0.07, 2) * to_px
    return np.column_stack([linear, shift - linear @ np.full(2, (from_px - 1) / 2)])


def place(image: Image, placement: NDArray[np.float64], size_px: int) -> Image:
    return np.asarray(cv2.warpAffine(image, placement, (size_px, size_px)), np.float32)


def degrade(image: Image, rng: np.random.Generator) -> Image:
    """Another window and scanner, then lettering, drawn marks and JPEG, each at random."""
    image = other_scanner(_other_tones(image, rng), rng)
    if rng.random() < 0.12:
        image = _letter(image, rng)
    if rng.random() < 0.12:
        image = _annotate(image, rng)
    image = np.clip(image, 0, 1).astype(np.float32)
    if rng.random() < 0.25:
        compressed = jpeg((255 * image).astype(np.uint8), int(rng.integers(20, 85)))
        image = (compressed / 255).astype(np.float32)
    return image


def other_scanner(image: Image, rng: np.random.Generator) -> Image:
    """Bias field, contrast, resolution, ghosts and noise, each at random."""
    shape = image.shape[::-1]
    if rng.random() < 0.5:
        field = rng.normal(0, 0.15, (3, 3)).astype(np.float32)
        image = image * np.exp(cv2.resize(field, shape, interpolation=cv2.INTER_CUBIC))
    gain, gamma = np.exp(rng.uniform((-0.25, -0.4), (0.35, 0.4))).astype(np.float32)
    image = np.clip(image * gain, 0, 1) ** gamma
    if rng.random() < 0.2:
        coarse_px = int(rng.integers(80, 128))
        coarse = cv2.resize(image, (coarse_px, coarse_px), interpolation=cv2.INTER_AREA)
        image = np.asarray(cv2.resize(coarse, shape), np.float32)
    elif rng.random() < 0.25:
        image = image + rng.uniform(0.3, 1.5) * (image - cv2.GaussianBlur(image, (0, 0), 1.0))
    if rng.random() < 0.1:
        ghost = np.roll(image, int(len(image) * rng.uniform(0.05, 0.5)), axis=rng.integers(2))
        image = np.abs(image + np.float32(rng.uniform(-0.12, 0.12)) * ghost)
    if rng.random() < 0.35:
        # A magnitude image has Rician noise, which also lifts the air to grey.
        real, imaginary = rng.uniform(0, 0.055) * rng.standard_normal((2, *image.shape), np.float32)
        image = np.hypot(image + real, imaginary)
    return image


def reformatted(image: Image, rng: np.random.Generator) -> Image:
    """Blurred from top to bottom, as a cut across thick axial slices is."""
    height, width = image.shape
    thick = cv2.resize(image, (width, int(rng.integers(32, 60))), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(thick, (width, height), interpolation=cv2.INTER_CUBIC), np.float32)


def _other_tones(image: Image, rng: np.random.Generator) -> Image:
    """A random rising curve, as a viewer's window or a picture editor leaves it."""
    tissue = image[image > HEAD_LEVEL]
    if tissue.size and tissue.mean() > 0.6 and rng.random() < 0.7:
        # With no fat to set the white level, a brain is bright, and more gain would burn it out.
        image = image * np.float32(rng.uniform(0.55, 0.85))
    if rng.random() >= 0.3:
        return image
    levels = np.concatenate([[0], np.cumsum(rng.uniform(0.4, 1.6, 5))])
    curve = np.interp(np.linspace(0, 5, 256), np.arange(6), levels / levels[-1])
    return np.asarray(curve.astype(np.float32)[(255 * image.clip(0, 1)).astype(np.uint8)])


def _letter(image: Image, rng: np.random.Generator) -> Image:
    height, width = image.shape
    ink = np.zeros(image.shape, np.uint8)
    for _ in range(rng.integers(1, 5)):
        text = "".join(chr(code) for code in rng.integers(48, 91, rng.integers(3, 14)))
        row = rng.choice([rng.uniform(0.04, 0.15), rng.uniform(0.88, 1)]) * height
        corner = (int(rng.uniform(0, 0.8) * width), int(row))
        cv2.putText(ink, text, corner, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.2, 0.4), (255,))
    lettering = ink.astype(np.float32) * np.float32(rng.uniform(0.5, 1) / 255)
    return np.asarray(np.maximum(image, lettering))


def _annotate(image: Image, rng: np.random.Generator) -> Image:
    """Arrows and calipers, placed without regard to the lesion so that they say nothing of it."""
    size = FINE * len(image)
    ink = np.zeros((size, size), np.uint8)
    for _ in range(rng.integers(1, 4)):
        angle = rng.uniform(0, 2 * np.pi)
        along = np.array([np.cos(angle), np.sin(angle)]) * size
        draw = _arrow if rng.random() < 0.6 else _caliper
        draw(ink, rng.uniform(0.2, 0.8, 2) * size, along, rng)
    cover = cv2.resize(ink, image.shape[::-1], interpolation=cv2.INTER_AREA) / np.float32(255)
    shade = 1.0 if rng.random() < 0.7 else rng.random()
    return np.asarray(image + cover * (shade - image), np.float32)


def _arrow(ink: Ink, tip: Point, along: Point, rng: np.random.Generator) -> None:
    length, head = rng.uniform(0.07, 0.3), rng.uniform(0.025, 0.08)
    width, across = rng.uniform(0.004, 0.4 * head), np.array([-along[1], along[0]])
    barbs = [tip + head * along + side * rng.uniform(0.4, 0.6) * head * across for side in (-1, 1)]
    if rng.random() < 0.6:
        cv2.fillPoly(ink, [np.array([tip, *barbs], np.int32)], (255,))
        _stroke(ink, [tip + head * along, tip + length * along], width)
    else:
        _stroke(ink, [barbs[0], tip, tip + length * along, tip, barbs[1]], min(width, 0.018))


def _caliper(ink: Ink, start: Point, along: Point, rng: np.random.Generator) -> None:
    end, width = start + rng.uniform(0.06, 0.3) * along, rng.uniform(0.003, 0.012)
    stops = np.linspace(start, end, rng.choice([2, 12, 20]))
    for dash in stops.reshape(-1, 2, 2):
        _stroke(ink, list(dash), width)
    for centre in (start, end):
        for arm in np.eye(2) * 0.02 * len(ink):
            _stroke(ink, [centre - arm, centre + arm], width)
    corner, scale = (int(end[0] + 0.03 * len(ink)), int(end[1])), rng.uniform(1, 2) * len(ink) / 900
    text = f"{rng.uniform(5, 60):.1f} mm"
    cv2.putText(ink, text, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, (255,), 2)


def _stroke(ink: Ink, points: list[Point], width_share: float) -> None:
    width_px = max(1, round(width_share * len(ink)))
    cv2.polylines(ink, [np.array(points, np.int32)], False, (255,), width_px)
