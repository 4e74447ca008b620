"""A synthetic head with a ring-enhancing mass, drawn from shapes and seeded noise.

It is made from nobody's scan. Lengths are in millimetres from the middle of the head: `x` grows to
the patient's left, `y` to the back and `z` to the top.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from candidscan.data.vocabulary import Sequence

SLICES, SLICE_SHAPE = range(30), (224, 192)
STEPS_MM = (4.0, 1.0, 1.0)
LOWEST_MM = -34

Volume = NDArray[np.float32]


class Mass(NamedTuple):
    middle_mm: tuple[float, float, float]
    """As (z, y, x)."""
    scale: float = 1.0


LEFT_FRONTAL = Mass((16, -18, 29))
NO_MASS = Mass((1000, 0, 0))
"""It lies so far above the head that nothing of it is drawn."""


class Phantom(NamedTuple):
    """Volumes on one axial grid of slice, row and column, `STEPS_MM` apart."""

    images: dict[Sequence, NDArray[np.uint16]]
    abnormality: NDArray[np.bool_]
    """The mass and its oedema."""


class Tissue(NamedTuple):
    """Its brightness on each sequence, from 0 to 1."""

    t1c: float
    flair: float


SKIN, FAT, BONE, MARROW = Tissue(0.45, 0.4), Tissue(0.95, 0.8), Tissue(0.05, 0.04), Tissue(0.4, 0.3)
FLUID, GREY, WHITE = Tissue(0.12, 0.07), Tissue(0.35, 0.52), Tissue(0.46, 0.41)
VESSEL, OEDEMA = Tissue(0.8, 0.15), Tissue(0.445, 0.85)
ENHANCING, NECROSIS = Tissue(0.76, 0.75), Tissue(0.26, 0.6)


def phantom(mass: Mass = LEFT_FRONTAL, *, seed: int = 7, slices: range = SLICES) -> Phantom:
    """Draw these slices of a head, on contrast T1 and FLAIR. Each seed gives another head."""
    rng, shape = np.random.default_rng(seed), (len(slices), *SLICE_SHAPE)
    images, abnormality = np.zeros((2, *shape), np.float32), np.zeros(shape, bool)
    for tissue, inside_mm in _layers(rng, mass, slices):
        cover = np.clip(0.5 + inside_mm / 1.5, 0, 1, dtype=np.float32)
        images += cover * (np.array(tissue, np.float32)[:, None, None, None] - images)
        abnormality[inside_mm > 0] = tissue in (OEDEMA, ENHANCING, NECROSIS)
    images *= 1 + 0.035 * _noise(rng, shape, 1.5) + 0.03 * _noise(rng, shape, 9)
    noisy = np.abs(images + 0.012 * rng.standard_normal(images.shape, np.float32))
    t1c, flair = (1000 * noisy).astype(np.uint16)
    return Phantom({Sequence.T1C: t1c, Sequence.FLAIR: flair}, abnormality)


def some_mass(rng: np.random.Generator) -> Mass:
    """Return a mass of any size in either hemisphere, at the height of the usual one."""
    side = int(rng.choice([-1, 1]))
    middle_mm = (LEFT_FRONTAL.middle_mm[0], rng.uniform(-30, 35), side * rng.uniform(24, 32))
    return Mass(middle_mm, rng.uniform(0.3, 1.1))


def _layers(rng: np.random.Generator, drawn: Mass, slices: range) -> list[tuple[Tissue, Volume]]:
    """In the order of painting, each with about how far inside it every voxel lies."""
    shape = (len(slices), *SLICE_SHAPE)
    z, y, x = (
        (index - origin) * np.float32(step)
        for index, origin, step in zip(
            np.indices(shape, np.float32, sparse=True),
            (-LOWEST_MM / STEPS_MM[0] - slices.start, shape[1] / 2, shape[2] / 2),
            STEPS_MM,
            strict=True,
        )
    )
    side, rough, slow = np.abs(x), _noise(rng, shape, 2.5), _noise(rng, shape, 7)

    def ellipsoid(offsets: tuple[NDArray[np.floating], ...], radii: tuple[float, ...]) -> Volume:
        reach = np.sqrt(sum((at / mm) ** 2 for at, mm in zip(offsets, radii, strict=True)))
        return np.asarray((1 - reach) * min(radii), np.float32)

    head = ellipsoid((np.maximum(z, z / 2), y, x * (1 - y / 900)), (88, 97, 78)) + 0.25 * slow
    brain = head - 13
    mass_at = tuple(at - mm for at, mm in zip((z, y, x), drawn.middle_mm, strict=True))
    radii = tuple(drawn.scale * mm for mm in (18, 21, 17))
    mass = ellipsoid(mass_at, radii) + 1.9 * slow + 0.7 * rough
    folds = 4 * np.abs(_noise(rng, shape, 4, less_mm=6)) + np.maximum(brain - 13, 0) / 2.2
    folds += np.maximum(mass + 9, 0) / 3  # the mass presses the sulci shut
    fissure = np.maximum(side, np.minimum(36 - np.abs(y), 30 - z)) + 0.3 * rough
    surface = np.minimum(np.minimum(brain - 1.2, fissure - 1), folds - 0.1)
    horns = side - 5 - (y / 11) ** 2 * np.where(y > 0, 1.1, 0.9)
    ventricles = ellipsoid((z - 12 + (y / 11) ** 2, y - 3, horns), (11, 39, 5.5)) + 0.25 * slow
    oedema = mass + 9 * drawn.scale + 2.5 * _noise(rng, shape, 5)
    return [
        (SKIN, head),
        (FAT, head - 1.5),
        (BONE, head - 5.5 + 0.3 * rough),
        (MARROW, head - 8 + 0.3 * rough),
        (BONE, head - 10),
        (FLUID, brain),
        (GREY, surface),
        (WHITE, (surface - 2.4) / 1.5),
        (VESSEL, 3 - np.hypot(brain - 1.5, x) - np.maximum(-y - z, 0) / 40),
        (OEDEMA, np.minimum(oedema / 2.5, surface - 1.2)),
        (FLUID, np.minimum(ventricles, -mass - 2)),
        (ENHANCING, mass),
        (NECROSIS, (mass - 5 + 1.3 * rough) / 2),
    ]


def _noise(
    rng: np.random.Generator, shape: tuple[int, ...], grain_mm: float, less_mm: float | None = None
) -> Volume:
    """Return smooth noise with a spread of 1.

    Taking a coarser copy away leaves winding bands, like gyri.
    """
    white = rng.standard_normal(shape, np.float32)
    smooth = ndimage.gaussian_filter(white, np.divide(grain_mm, STEPS_MM), mode="wrap", truncate=3)
    if less_mm:
        smooth -= ndimage.gaussian_filter(white, np.divide(less_mm, STEPS_MM), mode="wrap")
    return np.asarray(smooth / smooth.std(), np.float32)
