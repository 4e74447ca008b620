"""Ageing drawn onto a normalized slice: wide ventricles and white-matter changes.

The corpus has few old people without a tumour, and a hospital has many. Tumour slices are aged too,
so that age says nothing of the answer.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candidscan.data.vocabulary import Sequence
from candidscan.training.anatomy import Area, depth_in, rescaled, softened
from candidscan.training.augment import Image

# How much brighter than healthy white matter the changes are, at the least and at the most.
CHANGE_CONTRAST = {
    Sequence.FLAIR: (0.35, 1.0),
    Sequence.T2: (0.3, 0.8),
    Sequence.T1: (-0.35, -0.12),
    Sequence.T1C: (-0.35, -0.12),
}
SMALLEST_VENTRICLES_PX = 30
SHALLOWEST_BRAIN_SHARE, LEAST_EVEN_SHARE = 0.29, 0.6


def aged(
    image: Image, brain: Area, spared: Area, sequence: Sequence, rng: np.random.Generator
) -> Image:
    """Nothing changes inside `spared`, or on a slice through the top or the base of the brain."""
    level, depth = float(np.median(image[brain])), depth_in(brain)
    even_share = np.mean(np.abs(image[brain] - level) < 0.3 * level)
    if depth.max() < SHALLOWEST_BRAIN_SHARE * len(image) or even_share < LEAST_EVEN_SHARE:
        return image
    fluid = image > 1.6 * level if sequence is Sequence.T2 else image < 0.55 * level
    central = (fluid & (depth > 0.55 * depth.max()) & ~spared).astype(np.uint8)
    ventricles = cv2.morphologyEx(central, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)) > 0
    # Ventricles come in pairs. Fluid on one side, or on the midline alone, is a sulcus.
    aside = _off_midline(brain)
    paired = ventricles & (softened(_opposite(ventricles, brain), 2.0) > 0.1)
    has_ventricles = (paired & (aside > 0.5)).sum() >= SMALLEST_VENTRICLES_PX
    allowed = softened((depth > 0.25 * depth.max()) & ~spared, 2.0) * ~spared
    if has_ventricles and rng.random() < 0.65:
        image, paired = _widened(image, paired & (aside > 0.5), allowed, rng)
    if rng.random() < 0.75:
        source = paired if has_ventricles else _deep_white_matter(brain, rng)
        # The corpus callosum is spared: what crosses the midline is more often a tumour.
        changes = _patches(source, brain, rng) * aside * allowed * ~(fluid | paired)
        image = image * (1 + changes * np.float32(rng.uniform(*CHANGE_CONTRAST[sequence])))
    return rescaled(np.asarray(image, np.float32))


def _opposite(values: NDArray[Any], brain: Area) -> NDArray[Any]:
    """Mirrored about the middle of the brain."""
    left, _, width, _ = cv2.boundingRect(brain.astype(np.uint8))
    return np.roll(np.fliplr(values), 2 * left + width - len(brain), axis=1)


def _off_midline(brain: Area) -> Image:
    """For each column: 0 on the midline, rising to 1 a centimetre from it."""
    left, _, width, _ = cv2.boundingRect(brain.astype(np.uint8))
    distance = np.abs(np.arange(len(brain)) - left - width / 2) / width
    return np.asarray(np.clip(distance / 0.05 - 0.4, 0, 1), np.float32)


def _widened(
    image: Image, ventricles: Area, allowed: Image, rng: np.random.Generator
) -> tuple[Image, Area]:
    """The tissue around the ventricles is pushed aside, and fluid takes its place."""
    smooth = cv2.GaussianBlur(depth_in(~ventricles).clip(max=60), (0, 0), 2.5)
    push_px = np.float32(rng.uniform(2, 11))
    down, across = np.gradient(smooth)
    reach = np.minimum(smooth + 1, push_px * np.exp(-smooth / (4 * push_px))) * allowed
    rows, cols = np.indices(image.shape, np.float32)
    source = (cols - reach * across).astype("f4"), (rows - reach * down).astype("f4")
    pushed = cv2.remap(image, *source, cv2.INTER_LINEAR)
    wide = softened(smooth < 0.7 * push_px, 1.0) * allowed
    fluid = np.median(image[ventricles]) * (1 + 0.04 * rng.standard_normal(image.shape, "f4"))
    return np.asarray(pushed + wide * (fluid - pushed), np.float32), ventricles | (wide > 0.5)


def _deep_white_matter(brain: Area, rng: np.random.Generator) -> Area:
    """A line from front to back in each hemisphere, for slices above the ventricles."""
    left, top, width, height = cv2.boundingRect(brain.astype(np.uint8))
    lines, aside = np.zeros(brain.shape, np.uint8), rng.uniform(0.14, 0.22)
    for share in (0.5 - aside, 0.5 + aside):
        col = round(left + share * width)
        cv2.line(lines, (col, top + height * 3 // 10), (col, top + height * 7 // 10), (1,))
    return lines > 0


def _patches(source: Area, brain: Area, rng: np.random.Generator) -> Image:
    """From 0 to 1: a rim around `source`, and ragged patches that thin out away from it."""
    size = len(brain)
    noise = np.zeros(brain.shape, np.float32)
    for cells, weight in ((9, 0.5), (22, 0.6), (50, 0.5)):
        coarse = weight * rng.standard_normal((cells, cells), np.float32)
        noise += cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)
    nearly_symmetric = (noise + rng.uniform(0.5, 1) * _opposite(noise, brain)) / 1.3
    reach_px = np.exp(rng.uniform(np.log(3), np.log(14)))
    nearness = 0.9 - 1.1 * depth_in(~source) / reach_px
    strength = (nearness + nearly_symmetric) * rng.uniform(0.7, 2)
    return np.asarray(cv2.GaussianBlur(np.clip(strength, 0, 1), (0, 0), 0.7), np.float32)
