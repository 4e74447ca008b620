"""Removing the face from a volume, by where it lies on the template."""

from functools import cache
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from numpy.typing import NDArray
from scipy import ndimage

from candidscan.data.scan import Scan
from candidscan.inference.registration.template import fit_template
from candidscan.inference.registration.volume import FEWEST_SLICES, Matrix, placement, resampled
from candidscan.models import atlas

BRAIN_LEVEL = 30
"""Of the template's 127. Below it lies only the blur of the brain's edge."""
BRAIN_MARGIN_MM = 14.0
"""The least even value at which no training or validation brain of `brats18` loses 1 ml."""
LESION_MARGIN_MM = 5.0
# The face lies below the forehead, and before a plane that leans back towards the jaw. In MNI mm:
FOREHEAD_Z, PLANE_Y, PLANE_Y_PER_Z = 20.0, 20.0, 0.3
BEYOND_TEMPLATE_MM = ((40, 40), (0, 80), (200, 0))
"""The template ends above the mouth, so the region goes on to the sides, the front and the neck."""


def without_face(scan: Scan, lesion: NDArray[np.bool_]) -> NDArray[Any] | None:
    """Return the voxels with the brow, eyes, nose, cheeks and mouth set to the background.

    The brain and `lesion`, on the scan's grid, stay with a margin. A few slices give no face, and
    stay whole. None if the face cannot be found, since the scan does not fit the template.
    """
    if len(scan.voxels) < FEWEST_SLICES:
        return scan.voxels
    fit = fit_template(scan)
    if fit is None:
        return None
    region, region_to_mni_mm = _face_region()
    to_region = np.linalg.inv(region_to_mni_mm) @ fit.to_mni_mm @ placement(scan)
    face = resampled(region, to_region, scan.voxels.shape, nearest=True) > 0
    face &= ~_with_margin(lesion, voxel_sizes(placement(scan)))
    return np.where(face, scan.voxels.min(), scan.voxels)


def _with_margin(lesion: NDArray[np.bool_], spacing_mm: NDArray[np.float64]) -> NDArray[np.bool_]:
    reach = np.ceil(LESION_MARGIN_MM / spacing_mm).astype(int)
    return np.asarray(ndimage.maximum_filter(lesion, 2 * reach + 1)) if lesion.any() else lesion


@cache
def _face_region() -> tuple[NDArray[np.uint8], Matrix]:
    """Return 1 where a face can lie, and the matrix from that grid's indices to MNI millimetres."""
    (brain, to_mni_mm), (areas, _) = atlas.load("brain"), atlas.load("areas")
    spacing_mm = voxel_sizes(to_mni_mm)
    added = (np.array(BEYOND_TEMPLATE_MM) / spacing_mm[:, None]).astype(int)
    outside = (brain <= BRAIN_LEVEL) & (areas != atlas.Area.SELLAR)
    is_far = ndimage.distance_transform_edt(outside, spacing_mm) > BRAIN_MARGIN_MM
    is_far = np.pad(is_far, added, constant_values=True)
    to_mni_mm = to_mni_mm @ from_matvec(np.eye(3), -added[:, 0])
    midline = np.moveaxis(np.indices((1, *is_far.shape[1:])), 0, -1)
    _, y, z = np.moveaxis(apply_affine(to_mni_mm, midline), -1, 0)
    is_face = is_far & (z < FOREHEAD_Z) & (y > PLANE_Y + PLANE_Y_PER_Z * z)
    return is_face.astype(np.uint8), to_mni_mm
