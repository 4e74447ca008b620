"""Rigid registration of two scans of one head."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import NDArray

from candidscan.data.scan import Scan
from candidscan.inference.registration.fit import Fit, fit_of
from candidscan.inference.registration.search import HEAD_RADIUS_MM, Level, search, shifted_by
from candidscan.inference.registration.volume import (
    Matrix,
    Volume,
    corners,
    moved_mask,
    placement,
    resampled,
    why_unplaced,
)

COARSE = Level(voxel_mm=6, samples=4000, first_step_mm=4, last_step_mm=0.3, most_steps=50)
FINE = Level(voxel_mm=2, samples=15000, first_step_mm=1.5, last_step_mm=0.08, most_steps=40)
# Validation patients' T1c and FLAIR peaked at 0.11 or more, and two people's at 0.05 or less.
GOOD_PEAK = 0.06
GOOD_OVERLAP = 0.5
HEADER_WITHIN = 0.005
"""The headers are kept unless the search gains more agreement than this."""
POOR_FIT = "the anatomy does not line up"


@dataclass(frozen=True, eq=False)
class Registration:
    """Arrays and indices are on the scans' displayed grids of (slice, row, column).

    Where a scan has no place in the patient, `problem` says so and the methods raise ValueError.
    """

    fixed: Scan
    moving: Scan
    fixed_to_moving_mm: Matrix
    """Takes a point of `fixed` to the same anatomy in `moving`, both in RAS millimetres."""
    fit: Fit
    moved_mm: float = 0.0
    """How far from the headers' word the head was found, at most."""
    problem: str | None = None
    """A clause that says why the registration must not be used. None for a good one."""

    @property
    def is_good(self) -> bool:
        return self.problem is None

    @property
    def index_matrix(self) -> Matrix:
        """From an index of `fixed` to the index of the same anatomy in `moving`."""
        to_index = np.linalg.inv(placement(self.moving))
        return np.asarray(to_index @ self.fixed_to_moving_mm @ placement(self.fixed))

    def inverse(self) -> Self:
        """With the roles swapped, to bring arrays onto the grid of `moving`."""
        back = np.asarray(np.linalg.inv(self.fixed_to_moving_mm), np.float64)
        return replace(self, fixed=self.moving, moving=self.fixed, fixed_to_moving_mm=back)

    def onto_fixed(self, values: NDArray[Any], *, nearest: bool = False) -> NDArray[Any]:
        """An array of `moving` on the grid of `fixed`; 0 or False where `moving` does not reach.

        A mask stays boolean. Numbered regions need `nearest`; all else comes back as float32.
        """
        if values.dtype == bool:
            return moved_mask(values, self.index_matrix, self.fixed.voxels.shape)
        return resampled(values, self.index_matrix, self.fixed.voxels.shape, nearest=nearest)


def register(fixed: Scan, moving: Scan) -> Registration:
    """Finds how the head moved between two scans of any sequences. The result repeats exactly.

    It starts from the headers, and from the heads' centres if that fits poorly. It never raises
    for a bad pair: look at `is_good`.
    """
    if problem := why_unplaced(moving) or why_unplaced(fixed):
        return Registration(fixed, moving, np.eye(4), Fit(0.0, 0.0), problem=problem)
    one, other = Volume.of(fixed), Volume.of(moving)
    header, centre = np.eye(4), one.centre_ras_mm
    best, fit = header, fit_of(one, other, header)
    centred = shifted_by(other.centre_ras_mm - centre)
    for start in (header, centred) if fit.overlap >= GOOD_OVERLAP else (centred,):
        is_near = start is header and _is_good(fit)
        found = search(one, other, start if is_near else search(one, other, start, COARSE), FINE)
        found_fit = fit_of(one, other, found)
        if found_fit.agreement > fit.agreement + HEADER_WITHIN or fit.overlap < GOOD_OVERLAP:
            best, fit = found, found_fit
        if _is_good(fit):
            break
    reach = HEAD_RADIUS_MM / np.sqrt(3)
    points = corners(centre - reach, centre + reach)
    moved_mm = float(np.linalg.norm(apply_affine(best, points) - points, axis=1).max())
    return Registration(fixed, moving, best, fit, moved_mm, None if _is_good(fit) else POOR_FIT)


def _is_good(fit: Fit) -> bool:
    return fit.peak >= GOOD_PEAK and fit.overlap >= GOOD_OVERLAP
