"""Placing a volume that is written as NIfTI, so that it overlays its source in any program.

nibabel follows the sform. ITK cannot hold a shear, and turns to the qform when the sform has one
or is not the scanner's.
"""

import math
from dataclasses import replace
from typing import Any

import nibabel
import numpy as np
from nibabel.affines import voxel_sizes
from numpy.typing import NDArray

from candidscan.data.errors import UnreadableError
from candidscan.data.geometry import Grid, NiftiForms
from candidscan.data.limits import MAX_SERIES_VOXELS
from candidscan.data.readers.nifti import QUATERNION_FIELDS
from candidscan.data.scan import Scan

SQUARE_COSINE = 1e-5
ON_LATTICE_SHARE = 0.05
LAYERS_PER_UNEVEN_SLICE = 8
LONGEST_NIFTI_AXIS = 32767


def placed_image(scan: Scan, displayed: NDArray[Any]) -> nibabel.Nifti1Image:
    """A (slice, row, column) array on the source's own (i, j, k) grid.

    It claims no orientation that the source did not state.
    """
    image, grid = nibabel.Nifti1Image(scan.to_source(displayed), None), scan.grid
    header = image.header
    if grid and scan.nifti_forms:
        _repeat(scan.nifti_forms, header)
        if header["sform_code"] and not header["qform_code"] and _is_sheared(header.get_sform()):
            header.set_qform(squared(header.get_sform()), "scanner")
    elif grid:
        header.set_zooms(voxel_sizes(grid.source_to_ras_mm))
        header.set_xyzt_units("mm")
        if grid.oriented:
            header.set_sform(grid.source_to_ras_mm, "scanner")
            header.set_qform(squared(grid.source_to_ras_mm), "scanner")
    return image


def _repeat(forms: NiftiForms, header: nibabel.Nifti1Header) -> None:
    header["sform_code"], header["qform_code"] = forms.sform_code, forms.qform_code
    header["srow_x"], header["srow_y"], header["srow_z"] = np.reshape(forms.srows, (3, 4))
    for name, value in zip(QUATERNION_FIELDS, forms.quaternion, strict=True):
        header[name] = value
    header["pixdim"][:4] = forms.pixdim
    header.set_xyzt_units(forms.unit)


def _is_sheared(affine: NDArray[np.float64]) -> bool:
    axes = affine[:3, :3] / voxel_sizes(affine)
    return not np.allclose(axes.T @ axes, np.eye(3), atol=SQUARE_COSINE)


def squared(affine: NDArray[np.float64]) -> NDArray[np.float64]:
    """With the slices stacked along their normal, which is how ITK reads a tilted series."""
    directions, triangle = np.linalg.qr(affine[:3, :3])
    squared = affine.copy()
    squared[:3, :3] = directions * np.sign(np.diag(triangle)) * voxel_sizes(affine)
    return squared


def with_slices_in_place(scan: Scan, mask: NDArray[Any]) -> tuple[Scan, NDArray[Any]]:
    """A displayed mask on evenly spaced slices, and a scan whose grid describes it.

    NIfTI has one step for all slices, so a missing slice becomes an empty one, and truly uneven
    slices become several thin layers each. Raises UnreadableError where that cannot be done.
    """
    if scan.evenly_spaced or scan.grid is None:
        return scan, mask
    if scan.slice_depths_mm is None:
        cause = "slices are missing, and the places of the others were not kept; upload it again"
        raise UnreadableError(scan.source, f"no mask was written, since {cause}")
    depths, source = np.array(scan.slice_depths_mm), scan.to_source(mask)
    gaps = np.diff(depths)
    layers = round(np.round(gaps / gaps.min()).sum())
    places = depths * layers / depths[-1]
    if np.abs(places - places.round()).max() < ON_LATTICE_SHARE:
        first = last = places.round().astype(int)
    else:
        layers = math.ceil(LAYERS_PER_UNEVEN_SLICE * depths[-1] / np.median(gaps))
        # Each slice reaches halfway to its neighbours, but not across a missing one.
        reach = np.where(gaps < 1.5 * np.median(gaps), gaps, np.median(gaps)) / 2
        ends = np.array([depths - np.r_[reach[0], reach], depths + np.r_[reach, reach[-1]]])
        ends *= layers / depths[-1]
        first, last = np.ceil(ends[0]).astype(int), np.ceil(ends[1]).astype(int) - 1
    shape = (*source.shape[:2], int(last[-1] - first[0]) + 1)
    if shape[2] > LONGEST_NIFTI_AXIS or math.prod(shape) > MAX_SERIES_VOXELS:
        raise UnreadableError(
            scan.source, "no mask was written, since its slices lie too far apart"
        )
    affine = scan.grid.source_to_ras_mm.copy()
    affine[:3, 2] *= len(gaps) / layers
    affine[:3, 3] += first[0] * affine[:3, 2]
    grid = Grid(affine, shape, scan.grid.plane)
    placed = np.zeros(grid.display_shape, mask.dtype)
    for index, (start, end) in enumerate(zip(first - first[0], last - first[0], strict=True)):
        layer = grid.to_source(placed)[..., start : end + 1]
        np.maximum(layer, source[..., index, None], out=layer)
    return replace(scan, grid=grid), placed


def even_grid(scan: Scan) -> Scan:
    """The scan as `with_slices_in_place` lays it out. Only the shape of its voxels is of use."""
    even, layers = with_slices_in_place(scan, np.broadcast_to(False, scan.voxels.shape))
    return replace(even, voxels=np.broadcast_to(np.float32(0), layers.shape))


def at_slice_depths(scan: Scan, layers: NDArray[Any]) -> NDArray[Any]:
    """The inverse of `with_slices_in_place`: each slice is the layer at its depth."""
    even = even_grid(scan)
    if scan.evenly_spaced or not (scan.grid and even.grid):
        return layers
    to_mm, own_to_mm = even.grid.source_to_ras_mm, scan.grid.source_to_ras_mm
    first_mm, step_mm = map(np.linalg.norm, (own_to_mm[:3, 3] - to_mm[:3, 3], to_mm[:3, 2]))
    at_depths = ((first_mm + np.array(scan.slice_depths_mm)) / step_mm).round().astype(int)
    return scan.grid.to_display(even.to_source(layers)[..., at_depths])
