"""Where voxels lie in the patient, and the way between a file's grid and the displayed one.

A *source* array is indexed (i, j, k) as in NIfTI; for DICOM that is (column, row, slice).
A *displayed* array is indexed (slice, row, column) in radiological convention.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from nibabel import orientations
from numpy.typing import NDArray

from data.vocabulary import Plane

# The direction in which slice, row and column indices grow on screen.
DISPLAY_AXES = {
    Plane.AXIAL: ("S", "P", "L"),
    Plane.CORONAL: ("P", "I", "L"),
    Plane.SAGITTAL: ("L", "I", "P"),
}
PLANE_ACROSS_RAS_AXIS = (Plane.SAGITTAL, Plane.CORONAL, Plane.AXIAL)


@dataclass(frozen=True)
class Spacing:
    """Distances in millimetres; None where the file does not say."""

    between_rows: float | None = None
    between_cols: float | None = None
    between_slices: float | None = None

    @property
    def in_plane(self) -> tuple[float, float] | None:
        if self.between_rows is None or self.between_cols is None:
            return None
        return self.between_rows, self.between_cols

    @property
    def pixel_aspect(self) -> float:
        """A pixel's height over its width."""
        height, width = self.in_plane or (1.0, 1.0)
        return height / width


@dataclass(frozen=True, eq=False)
class Grid:
    """A source's voxel grid, with an invertible turn to the displayed orientation."""

    source_to_ras_mm: NDArray[np.float64]
    source_shape: tuple[int, ...]
    plane: Plane
    oriented: bool = True
    """False when the file names no patient axes, so the affine only fixes the order of axes."""

    @classmethod
    def sliced_along(
        cls, axis: int, source_to_ras_mm: NDArray[np.float64], source_shape: tuple[int, ...]
    ) -> Self:
        ras_axis = int(orientations.io_orientation(source_to_ras_mm)[axis, 0])
        return cls(source_to_ras_mm, source_shape, PLANE_ACROSS_RAS_AXIS[ras_axis])

    def to_display(self, source: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(orientations.apply_orientation(source, self._turn()))

    def to_source(self, displayed: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(orientations.apply_orientation(displayed, self._turn(back=True)))

    @property
    def display_to_source(self) -> NDArray[np.float64]:
        return np.asarray(orientations.inv_ornt_aff(self._turn(), self.source_shape))

    @property
    def display_to_ras_mm(self) -> NDArray[np.float64]:
        return self.source_to_ras_mm @ self.display_to_source

    @property
    def source_axes(self) -> tuple[int, ...]:
        """The source axis behind the displayed slices, rows and columns."""
        return tuple(int(axis) for axis in np.argsort(self._turn()[:, 0]))

    @property
    def source_slice_row_col(self) -> list[int]:
        """The source axes as slices, rows and columns; the earlier in-plane axis is the column."""
        slices, *in_plane = self.source_axes
        return [slices, max(in_plane), min(in_plane)]

    def _turn(self, *, back: bool = False) -> NDArray[np.float64]:
        source = orientations.io_orientation(self.source_to_ras_mm)
        display = orientations.axcodes2ornt(DISPLAY_AXES[self.plane])
        start, end = (display, source) if back else (source, display)
        return np.asarray(orientations.ornt_transform(start, end))
