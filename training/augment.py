"""Random changes that imitate other scanners and careless exports."""

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float32]


def random_placement(rng: np.random.Generator, from_px: int, to_px: int) -> NDArray[np.float64]:
    """An affine matrix that mirrors, turns, stretches and shifts a slice."""
    angle = np.radians(rng.uniform(-180, 180) if rng.random() < 0.08 else rng.uniform(-18, 18))
    stretch = np.exp(rng.uniform(-0.18, 0.22) + rng.uniform(-0.08, 0.08, 2))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn @ np.diag(stretch * [rng.choice([-1, 1]), 1]) * to_px / from_px
    shift = (to_px - 1) / 2 + rng.uniform(-0.07, 0.07, 2) * to_px
    return np.column_stack([linear, shift - linear @ np.full(2, (from_px - 1) / 2)])


def place(image: Image, placement: NDArray[np.float64], size_px: int) -> Image:
    return np.asarray(cv2.warpAffine(image, placement, (size_px, size_px)), np.float32)


def degrade(image: Image, rng: np.random.Generator) -> Image:
    """Bias field, contrast, resolution, noise and lettering, each at random."""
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
    if rng.random() < 0.3:
        image = np.abs(image + rng.uniform(0, 0.04) * rng.standard_normal(image.shape, np.float32))
    if rng.random() < 0.15:
        image = _letter(image, rng)
    return np.clip(image, 0, 1).astype(np.float32)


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
