"""The thinned copy that is kept of a refused scan: enough to see what it was."""

import math
from dataclasses import replace

import numpy as np

from candidscan.data.deidentify.blackout import for_keeping
from candidscan.data.geometry import Rectangle, Spacing
from candidscan.data.scan import Scan

PREVIEW_VOXELS = 4_000_000


def preview_of(scan: Scan) -> Scan:
    """Keep every nth slice, row and column in its place, and black out any text."""
    slices, rows, cols = scan.voxels.shape
    between, within = 1, 1
    while math.prod(kept := _counts((slices, rows, cols), between, within)) > PREVIEW_VOXELS:
        if kept[0] > max(kept[1:]):
            between += 1
        else:
            within += 1
    # Text is found by its shape, so it is sought before the slices lose their detail.
    return _thinned(for_keeping(_thinned(scan, between, 1)), 1, within)


def _counts(shape: tuple[int, int, int], between: int, within: int) -> list[int]:
    return [math.ceil(n / step) for n, step in zip(shape, (between, within, within), strict=True)]


def _thinned(scan: Scan, between: int, within: int) -> Scan:
    voxels, grid, spacing = scan.voxels[::between, ::within, ::within], scan.grid, scan.spacing
    if grid:
        shape = tuple(voxels.shape[grid.source_axes.index(axis)] for axis in range(3))
        to_display = np.linalg.inv(replace(grid, source_shape=shape).display_to_source)
        affine = grid.display_to_ras_mm @ np.diag([between, within, within, 1]) @ to_display
        grid = replace(grid, source_to_ras_mm=affine, source_shape=shape)
    return replace(
        scan,
        voxels=voxels,
        grid=grid,
        spacing=Spacing(
            spacing.between_rows and spacing.between_rows * within,
            spacing.between_cols and spacing.between_cols * within,
            spacing.between_slices and spacing.between_slices * between,
        ),
        viewport=scan.viewport
        and Rectangle(*(math.ceil(edge / within) for edge in vars(scan.viewport).values())),
        image_numbers=scan.image_numbers and scan.image_numbers[::between],
        # These place a mask on the source's grid, and a refused scan has no mask.
        slice_depths_mm=None,
        nifti_forms=None,
    )
