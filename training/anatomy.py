"""Changes to what a normalized slice shows, for what the training sources hardly hold.

Left alone, a slice's source would give its answer away: some sources have no skull, some only
tumours, and some none.
"""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from candidscan.data.window import HEAD_LEVEL
from candidscan.training.augment import Image

Area = NDArray[np.bool_]
# Lengths are shares of the head's square, which is about 200 mm wide.
SCALP_SHARE = 0.04
SMALLEST_BRAIN_SHARE, LARGEST_BRAIN_SHARE = 0.08, 0.72


def brain_area(image: Image, lesion: Area) -> Area | None:
    """The largest piece of tissue under the scalp. None where that cannot be a brain."""
    inside = depth_in(_head(image)) > SCALP_SHARE * len(image)
    if not SMALLEST_BRAIN_SHARE <= inside.mean() <= LARGEST_BRAIN_SHARE:
        return None
    tissue = inside & (image > 0.6 * np.median(image[inside])) | lesion
    pieces, count = ndimage.label(_shaped(tissue, cv2.MORPH_OPEN, 0.03))
    if not count:
        return None
    sizes = np.bincount(pieces.ravel())[1:]
    largest = np.isin(pieces, np.flatnonzero(sizes >= 0.3 * sizes.max()) + 1)
    brain: Area = ndimage.binary_fill_holes(_shaped(largest, cv2.MORPH_CLOSE, 0.07)) | lesion
    return brain if brain.mean() >= SMALLEST_BRAIN_SHARE else None


def as_t2(flair: Image, brain: Area, rng: np.random.Generator) -> Image:
    """FLAIR is T2 with its fluid suppressed, so lighting the fluid up again imitates T2."""
    level = float(np.median(flair[brain]))
    darkness = np.clip((rng.uniform(0.8, 0.95) - flair / level) / 0.55, 0, 1)
    eyes = _shaped(_head(flair) & ~brain & (flair < 0.5 * level), cv2.MORPH_OPEN, 0.075)
    fluid = darkness * softened(_shaped(brain, cv2.MORPH_DILATE, rng.uniform(0, 0.025)) | eyes, 0.8)
    tissue = flair * min(rng.uniform(0.3, 0.5) / level, 1.2)
    stretch = 1 + rng.uniform(0.2, 1.2) * np.clip(flair / level - 1.1, 0, 0.6) * brain
    return rescaled(np.asarray(tissue * stretch * (1 - fluid) + fluid * rng.uniform(0.8, 1)))


def with_plaques(flair: Image, brain: Area, rng: np.random.Generator) -> Image:
    """Small bright ovals deep in the brain, like those of multiple sclerosis or ageing."""
    level, depth = float(np.median(flair[brain])), depth_in(brain)
    places = np.argwhere((depth > 0.4 * depth.max()) & (flair > 0.75 * level))
    spots = np.zeros(flair.shape, np.float32)
    for row, col in rng.permutation(places)[: rng.integers(2, 14)].tolist():
        half = np.exp(rng.uniform(np.log(0.006), np.log(0.03))) * len(flair)
        axes = (round(half), max(1, round(half * rng.uniform(0.5, 1))))
        cv2.ellipse(
            spots, (col, row), axes, rng.uniform(0, 180), 0, 360, rng.uniform(0.25, 0.7), -1
        )
    brighter = 1 + cv2.GaussianBlur(spots, (0, 0), rng.uniform(0.7, 1.4))
    return rescaled(np.asarray(flair * brighter, np.float32))


def transplanted(
    host: Image, brain: Area, donor: Image, lesion: Area, rng: np.random.Generator
) -> tuple[Image, Area] | None:
    """The host with the donor's lesion blended in, and its outline. None if it does not fit."""
    level = np.median(host[brain])
    # Face and neck also lie under the skin, but they are not as even as a brain.
    even = softened(brain & (np.abs(host - level) < 0.22 * level), 0.04 * len(host)) > 0.72
    depth, radius = depth_in(brain) * even, float(np.sqrt(lesion.sum() / np.pi))
    surround = _shaped(lesion, cv2.MORPH_DILATE, 0.12) & ~lesion & (donor > HEAD_LEVEL)
    scale = min(rng.uniform(0.35, 1.1), 0.7 * depth.max() / max(radius, 1))
    if even.mean() < 0.04 or radius * scale < 0.025 * len(host) or not surround.any():
        return None
    row, col = rng.choice(np.argwhere(depth >= radius * scale))
    centre = np.argwhere(lesion).mean(axis=0)[::-1]
    move = cv2.getRotationMatrix2D(centre, rng.uniform(0, 360), scale)
    move[:, 2] += (col, row) - centre
    graft, cover = (cv2.warpAffine(a.astype(np.float32), move, host.shape) for a in (donor, lesion))
    outline = (cover > 0.5) & brain
    # A margin comes along, so that the seam does not lie on the outline and give it away.
    blend = softened(_shaped(outline, cv2.MORPH_DILATE, 0.045) & brain, 2.0) * rng.uniform(0.7, 1)
    matched = graft * float(level / np.median(donor[surround]))
    return rescaled(np.asarray(host + blend * (matched - host), np.float32)), outline


def with_skull(
    stripped: Image, areas: list[Image], host: Image, brain: Area
) -> tuple[Image, list[Image]] | None:
    """A skull-stripped slice, with its `areas`, stretched into the place of the host's `brain`.

    None where the two brains differ too much in shape to be from one level of the head.
    """
    own = _head(stripped)
    (x, y, width, height), to = (cv2.boundingRect(a.astype(np.uint8)) for a in (own, brain))
    if not width:
        return None
    across, down = to[2] / width, to[3] / height
    move = np.array([[across, 0, to[0] - across * x], [0, down, to[1] - down * y]])
    moved, cover, *carried = (
        np.asarray(cv2.warpAffine(each.astype(np.float32), move, host.shape), np.float32)
        for each in (stripped, own, *areas)
    )
    inside = cover > 0.5
    if (inside & brain).sum() < 0.82 * (inside | brain).sum():
        return None
    matched = moved * float(np.median(host[brain]) / max(float(np.median(moved[inside])), 0.05))
    blend = softened(inside | brain, 1.0)
    return rescaled(np.asarray(host + blend * (matched - host), np.float32)), carried


def mirrored(layers: Image, lesion: Area, *, keep_lesion: bool) -> Image | None:
    """One hemisphere replaced by the mirror image of the other. The first layer is the image.

    None where the head has no midline, or the lesion comes near it.
    """
    size, small_px = len(layers), 56
    small = cv2.resize(layers[..., 0], (small_px, small_px), interpolation=cv2.INTER_AREA)
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-3)
    try:
        likeness, move = cv2.findTransformECC(
            small, cv2.flip(small, 1), np.eye(2, 3, dtype=np.float32), cv2.MOTION_EUCLIDEAN, stop
        )
    except cv2.error:  # it did not converge
        return None
    move = move * np.array([1, 1, size / small_px])
    rows, cols = np.mgrid[:size, :size]
    # A point and its mirror image lie equally far from the midline, on either side.
    offset = (cols - (size - 1 - (move[0, 0] * cols + move[0, 1] * rows + move[0, 2]))) / 2
    offset = offset * np.sign(offset[lesion].mean())
    if likeness < 0.85 or offset[lesion].min() < 0.025 * size:
        return None
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    image = cv2.warpAffine(cv2.flip(layers, 1), move, (size, size), flags=flags)
    replaced = np.clip(0.5 + (-offset if keep_lesion else offset) / 3, 0, 1)[..., None]
    return np.asarray(layers + replaced * (image - layers), np.float32)


def rescaled(image: Image) -> Image:
    """What is brighter than white dims the rest, as normalization would have it."""
    white = max(1, float(np.percentile(image, 99.8)))
    return np.asarray(np.clip(image / white, 0, 1), np.float32)


def _head(image: Image) -> Area:
    return np.asarray(ndimage.binary_fill_holes(_shaped(image > HEAD_LEVEL, cv2.MORPH_CLOSE, 0.05)))


def depth_in(area: Area) -> Image:
    padded = np.pad(area, 1).astype(np.uint8)
    return np.asarray(cv2.distanceTransform(padded, cv2.DIST_L2, 3)[1:-1, 1:-1], np.float32)


def _shaped(area: Area, operation: int, width_share: float) -> Area:
    width_px = int(width_share * len(area)) | 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width_px, width_px))
    return cv2.morphologyEx(area.astype(np.uint8), operation, disc) > 0


def softened(area: Area, sigma_px: float) -> Image:
    return np.asarray(cv2.GaussianBlur(area.astype(np.float32), (0, 0), sigma_px), np.float32)
