"""A second visit made from one scan: moved, tilted, resliced and noisier, or with a new lesion."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation

from candidscan.bench.running.uploads import Upload
from candidscan.data.geometry import Grid, Spacing
from candidscan.data.scan import Intensities, Scan
from candidscan.data.vocabulary import Plane
from candidscan.data.window import HEAD_LEVEL, intensity_window
from candidscan.inference.registration.volume import Matrix, Volume, placement, resampled

MOST_DEGREES, MOST_MM = 15.0, 20.0
NOISE_SHARE = 0.03
"""Of the median tissue's brightness."""
BIAS_SHARE = 0.1
PLANTED_MM = 20.0
PLANTED_BRIGHTNESS = 1.8
CLEAR_MM = 15.0
"""Between a planted lesion and any other."""
ASSUMED_FIELD_MM, ASSUMED_HEIGHT_MM = 240.0, 150.0


@dataclass(frozen=True, eq=False)
class Revisit:
    scan: Scan
    to_first_mm: Matrix
    """From a point of this scan to the same anatomy at the first visit, in RAS."""


def seeded(name: str) -> np.random.Generator:
    """Return a generator that gives a case the same draws, whichever others are run."""
    return np.random.default_rng(zlib.crc32(name.encode()))


def placed(upload: Upload) -> Scan:
    """Stacked pictures as an axial volume. Where their scale is unknown, a head's is assumed."""
    scan = upload.scan
    if scan.grid:
        return scan
    slices, rows, cols = scan.voxels.shape
    pixel_mm = scan.spacing.between_rows or ASSUMED_FIELD_MM / max(rows, cols)
    slice_mm = scan.spacing.between_slices or ASSUMED_HEIGHT_MM / slices
    grid = Grid(np.diag([-pixel_mm, -pixel_mm, slice_mm, 1]), (cols, rows, slices), Plane.AXIAL)
    return replace(scan, grid=grid, spacing=Spacing(pixel_mm, pixel_mm, slice_mm))


def revisit(scan: Scan, rng: np.random.Generator) -> Revisit:
    """Simulate a second visit, for which the head turns about a random axis and shifts.

    The header knows nothing of that. The slices are planned around the head again, so that none of
    it is cut off.
    """
    centre, to_mm = Volume.of(scan).centre_ras_mm, placement(scan)
    turn = Rotation.from_rotvec(_direction(rng) * rng.uniform(0, MOST_DEGREES), degrees=True)
    shift = _direction(rng) * rng.uniform(0, MOST_MM)
    to_first = from_matvec(turn.as_matrix(), centre - turn.apply(centre + shift))
    values = scan.voxels - intensity_window(scan.voxels)[0]
    head = np.argwhere(_tissue(scan)[:, ::4, ::4]) * (1, 4, 4)
    reached = apply_affine(np.linalg.inv(to_first @ to_mm) @ to_mm, head)[:, 0]
    first, last = int(np.floor(reached.min())), int(np.ceil(reached.max()))
    shape = (last - first + 1, *values.shape[1:])
    new_to_mm = to_mm @ from_matvec(np.eye(3), (first, 0, 0))
    moved = resampled(values, np.linalg.inv(to_mm) @ to_first @ new_to_mm, shape)
    voxels = _acquired(moved, float(np.median(values[_tissue(scan)])), rng)
    grid = Grid.sliced_along(0, new_to_mm, shape)
    return Revisit(
        replace(scan, voxels=voxels, intensities=Intensities.of(voxels), grid=grid), to_first
    )


def with_planted(
    scan: Scan, lesions: NDArray[np.bool_], rng: np.random.Generator
) -> tuple[Scan, NDArray[np.float64]]:
    """Return the scan with a bright ball in the head, clear of `lesions`, and its centre in RAS."""
    to_mm, tissue, radius_mm = placement(scan), _tissue(scan), PLANTED_MM / 2
    spacing_mm = np.linalg.norm(to_mm[:3, :3], axis=0)
    step = np.maximum(np.round(3 / spacing_mm), 1).astype(int)
    coarse = tuple(slice(None, None, each) for each in step)

    def depth_mm(region: NDArray[np.bool_]) -> NDArray[np.float64]:
        inside = ndimage.distance_transform_edt(np.pad(region, 1), spacing_mm * step)
        return np.asarray(inside)[1:-1, 1:-1, 1:-1]

    head = np.stack([ndimage.binary_fill_holes(each) for each in tissue[coarse]])
    room_mm = np.minimum(depth_mm(head) + CLEAR_MM - 5, depth_mm(~lesions[coarse]))
    centre = rng.choice(np.argwhere(room_mm >= min(radius_mm + CLEAR_MM, room_mm.max()))) * step
    offsets_mm = [(np.arange(tissue.shape[i]) - centre[i]) * spacing_mm[i] for i in range(3)]
    distance_mm = np.sqrt(sum(each**2 for each in np.ix_(*offsets_mm)))
    share = np.clip((radius_mm - distance_mm) / 2 + 0.5, 0, 1).astype(np.float32)
    low, level = intensity_window(scan.voxels)[0], float(np.median(scan.voxels[tissue]))
    # A little of the tissue's own texture stays, as in a real lesion.
    ball = low + PLANTED_BRIGHTNESS * (level - low) + 0.3 * (scan.voxels - level)
    planted = replace(scan, voxels=(1 - share) * scan.voxels + share * ball)
    return planted, apply_affine(to_mm, centre)


def _direction(rng: np.random.Generator) -> NDArray[np.float64]:
    vector = rng.normal(size=3)
    return vector / np.linalg.norm(vector)


def _tissue(scan: Scan) -> NDArray[np.bool_]:
    low, high = intensity_window(scan.voxels)
    return scan.voxels > low + HEAD_LEVEL * (high - low)


def _acquired(
    values: NDArray[np.float32], tissue: float, rng: np.random.Generator
) -> NDArray[np.float32]:
    """Apply another gain, a slope of brightness, and Rician noise wherever there is signal."""
    ramps = np.ix_(*(np.linspace(-1, 1, size, dtype=np.float32) for size in values.shape))
    slopes = (BIAS_SHARE * _direction(rng)).tolist()
    bias = 1 + sum(slope * ramp for slope, ramp in zip(slopes, ramps, strict=True))
    shaded, has_signal = np.asarray(values * bias, np.float32), values > HEAD_LEVEL * tissue
    real, imaginary = rng.normal(0, NOISE_SHARE * tissue, (2, int(has_signal.sum())))
    shaded[has_signal] = np.hypot(shaded[has_signal] + real, imaginary)
    return shaded * np.float32(rng.uniform(0.7, 1.4))
