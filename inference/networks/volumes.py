"""Running someone else's network over a volume, as nnU-Net or MONAI would.

Arrays have their channels or classes last.
"""

import math
from collections.abc import Callable
from functools import reduce
from itertools import combinations, product

import numpy as np
from nibabel import orientations
from numpy.typing import NDArray
from scipy import ndimage

from candidscan.data.geometry import DISPLAY_AXES
from candidscan.data.scan import FEWEST_SLICES, Scan
from candidscan.data.vocabulary import Plane
from candidscan.inference.measure.lesions import extent
from candidscan.inference.networks.candidates import Progress
from candidscan.inference.networks.pictures import pooled
from candidscan.models.bundle import BundleError
from candidscan.models.description import (
    AXIS_PAIRS,
    Blend,
    Description,
    Framing,
    Interpolation,
    Normalization,
)

Values = NDArray[np.float32]
Run = Callable[[Values], Values]
MOST_VOXELS = 150_000_000
ANISOTROPIC_FROM = 3
"""Past this ratio of spacings, nnU-Net does not interpolate between slices."""
SPLINE_ORDERS = {Interpolation.NEAREST: 0, Interpolation.CUBIC: 3}
SIGMA_SHARE = 1 / 8
MONAI_LEAST_WEIGHT = 1e-3


def fits_volume(scan: Scan, described: Description, size: tuple[int, ...]) -> bool:
    """Whether a scan has the slices that a 3D network needs, and can be resampled as described."""
    is_3d, spacing = len(size) == 3, scan.spacing
    if is_3d and (len(scan.voxels) < FEWEST_SLICES or not scan.evenly_spaced):
        return False
    if described.spacing_mm and not (spacing.in_plane and (spacing.between_slices or not is_3d)):
        return False
    turn = orientations.ornt_transform(*_axes(scan, described.axes or "", len(size)))
    own_mm, target_mm = _spacings_mm(scan, turn, described)
    return bool(scan.voxels.size * (own_mm / target_mm).prod() <= MOST_VOXELS)


def normalized(image: Values, how: Normalization, inside: NDArray[np.bool_] | None) -> Values:
    """Normalize each channel by itself. `inside` stands in for each one's nonzero voxels."""
    if how is Normalization.NONE:
        return image
    result = np.zeros(image.shape, np.float32)
    for values, channel in zip(np.moveaxis(image, -1, 0), np.moveaxis(result, -1, 0), strict=True):
        where = np.ones(values.shape, bool)
        if how is Normalization.ZSCORE_NONZERO:
            where = values != 0 if inside is None else inside
        if (own := values[where]).size:
            is_range = how is Normalization.MINMAX
            middle, spread = (own.min(), np.ptp(own)) if is_range else (own.mean(), own.std())
            channel[where] = (own - middle) / (spread or 1)
    return result


def volume_scores(
    scans: list[Scan],
    described: Description,
    size: tuple[int, ...],
    run: Run,
    progress: Progress | None,
) -> tuple[Values, tuple[slice, ...]]:
    """Return the raw scores in a box of the scans' shared displayed grid, and that box.

    `run` takes one input of `size`. A classifier's scores have one voxel.
    """
    image = np.stack([each.voxels for each in scans], axis=-1, dtype=np.float32)
    box: tuple[slice, ...] = (slice(None),) * 3
    if described.framing is Framing.NNUNET:
        inside = np.asarray(ndimage.binary_fill_holes(image.any(axis=-1)))
        box = extent(inside)
        image = normalized(image[box], described.normalize, inside[box])
    shown, wanted = _axes(scans[0], described.axes or "", len(size))
    turn = orientations.ornt_transform(shown, wanted)
    image = orientations.apply_orientation(image, turn)
    shape, (own_mm, target_mm) = np.array(image.shape[:3]), _spacings_mm(scans[0], turn, described)
    patch = (1, *size)[-3:]
    if described.framing is Framing.MONAI:
        new_shape = np.round((shape - 1) * own_mm / target_mm + 1).astype(np.int64)
        image = _from_first_voxel(image, new_shape, target_mm / own_mm)
        image = normalized(image, described.normalize, None)
        scores = _slide(image, patch, run, described, progress)
        scores = _from_first_voxel(scores, shape, own_mm / target_mm)
    elif described.framing is Framing.NNUNET:
        new_shape = np.round(shape * own_mm / target_mm).clip(1).astype(np.int64)
        image = _edge_to_edge(image, new_shape, 3, _coarse_axis(own_mm, target_mm))
        scores = _slide(image, patch, run, described, progress)
        scores = _edge_to_edge(scores, shape, 1, _coarse_axis(target_mm, own_mm))
    else:
        image, how = normalized(image, described.normalize, None), described.interpolation
        if how is Interpolation.AREA:
            scores = run(pooled(image, size))
        else:
            scores = run(_edge_to_edge(image, np.array(size), SPLINE_ORDERS.get(how, 1)))
        scores = scores if scores.shape[:3] == (1, 1, 1) else _edge_to_edge(scores, shape, 1)
    back = orientations.ornt_transform(wanted, shown)
    return np.asarray(orientations.apply_orientation(scores, back)), box


def _axes(scan: Scan, axes: str, dimensions: int) -> tuple[NDArray[np.float64], ...]:
    """Return the orientations of the displayed array and of the network's, as nibabel has them."""
    shown = DISPLAY_AXES[scan.grid.plane if scan.grid else scan.plane or Plane.AXIAL]
    i, j, k = orientations.aff2axcodes(scan.grid.source_to_ras_mm) if scan.grid else shown[::-1]
    as_stored = {"nibabel": (i, j, k) if dimensions == 3 else (k, i, j), "simpleitk": (k, j, i)}
    wanted = as_stored.get(axes, tuple(axes))
    if len(wanted) == 2:  # a 2D network reads slices along the axis that it does not name
        across = next(pair for pair in AXIS_PAIRS if set(pair).isdisjoint(axes))
        own_plane = next(each for each in DISPLAY_AXES.values() if each[0] in across)
        wanted = (own_plane[0], *wanted)
        shown = own_plane if len(scan.voxels) == 1 else shown  # a lone slice cannot be cut anew
    return orientations.axcodes2ornt(shown), orientations.axcodes2ornt(wanted)


def _spacings_mm(
    scan: Scan, turn: NDArray[np.float64], described: Description
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the scan's spacing and the network's, both along the network's axes."""
    own_mm, known = np.empty(3), scan.spacing
    # Like nnU-Net, take a lone slice to be very thick.
    own_mm[turn[:, 0].astype(int)] = known.between_slices or 999, *(known.in_plane or (1, 1))
    return own_mm, np.array([*own_mm[: 3 - len(described.spacing_mm)], *described.spacing_mm])


def _from_first_voxel(
    image: Values, shape: NDArray[np.int64], steps: NDArray[np.float64]
) -> Values:
    """Resample linearly, with the first voxel's centre kept in place, as MONAI's Spacing does."""
    if np.allclose(steps, 1):
        return image
    channels = [
        ndimage.affine_transform(each, np.diag(steps), 0, tuple(shape), order=1, mode="nearest")
        for each in np.moveaxis(image, -1, 0)
    ]
    return np.stack(channels, axis=-1)


def _coarse_axis(old_mm: NDArray[np.float64], new_mm: NDArray[np.float64]) -> int | None:
    for spacing in (old_mm, new_mm):
        if spacing.max() > ANISOTROPIC_FROM * spacing.min():
            coarsest = np.flatnonzero(spacing == spacing.max())
            return int(coarsest[0]) if len(coarsest) == 1 else None
    return None


def _edge_to_edge(
    image: Values, shape: NDArray[np.int64], order: int, coarse_axis: int | None = None
) -> Values:
    """Resize by splines. Along `coarse_axis` the nearest slice is taken instead."""

    def resized(values: Values, sides: NDArray[np.int64], order: int) -> Values:
        factors = sides / values.shape
        if (factors == 1).all():
            return values
        zoomed = ndimage.zoom(values, factors, order=order, mode="nearest", grid_mode=True)
        return np.asarray(zoomed.clip(values.min(), values.max()))

    def channel(values: Values) -> Values:
        if coarse_axis is None:
            return resized(values, shape, order)
        in_plane = np.delete(shape, coarse_axis)
        slices = [resized(each, in_plane, order) for each in np.moveaxis(values, coarse_axis, 0)]
        return resized(np.stack(slices, coarse_axis), shape, 0)

    return np.stack([channel(each) for each in np.moveaxis(image, -1, 0)], axis=-1)


def _slide(
    image: Values,
    patch: tuple[int, ...],
    run: Run,
    described: Description,
    progress: Progress | None,
) -> Values:
    """Return the weighted mean of the scores of overlapping windows."""
    lacking = np.maximum(np.subtract(patch, image.shape[:3]), 0)
    before = lacking // 2
    kept = tuple(map(slice, before, before + image.shape[:3]))
    image = np.pad(image, [*zip(before, lacking - before, strict=True), (0, 0)])
    starts = (_starts(*sides, described) for sides in zip(image.shape, patch, strict=False))
    mirrored = [axis for axis in range(3) if described.mirror and patch[axis] > 1]
    flips = [each for count in range(4) for each in combinations(mirrored, count)]
    looks = list(product(product(*starts), flips))
    weight = _weights(patch, described)[..., None]
    total, weights = np.zeros(0, np.float32), np.zeros((*image.shape[:3], 1), np.float32)
    for done, (start, flip) in enumerate(looks, start=1):
        window = tuple(map(slice, start, np.add(start, patch)))
        scores = np.flip(run(np.flip(image[window], flip)), flip)
        if scores.shape[:3] != patch:
            raise BundleError(f"a window of {patch} voxels gives a map of {scores.shape[:3]}")
        if done == 1:
            total = np.zeros((*image.shape[:3], scores.shape[-1]), np.float32)
        total[window] += scores * weight
        weights[window] += weight
        if progress:
            progress(done, len(looks))
    return np.asarray(total[kept] / weights[kept])


def _starts(side: int, window: int, described: Description) -> list[int]:
    """nnU-Net spreads its windows evenly. MONAI steps on, and moves the last one back."""
    last, step = side - window, max(window * (1 - described.overlap), 1)
    if described.framing is Framing.MONAI:
        return [*range(0, last, int(step)), last]
    return [round(each) for each in np.linspace(0, last, math.ceil(last / step) + 1)]


def _weights(patch: tuple[int, ...], described: Description) -> Values:
    if described.blend is Blend.CONSTANT:
        return np.ones(patch, np.float32)
    is_monai = described.framing is Framing.MONAI
    offsets = (np.arange(side) - ((side - 1) / 2 if is_monai else side // 2) for side in patch)
    bells = [np.exp(-((each / (SIGMA_SHARE * len(each))) ** 2) / 2) for each in offsets]
    weights = reduce(np.multiply.outer, bells)
    return np.asarray(weights.clip(MONAI_LEAST_WEIGHT * is_monai), np.float32)
