"""Distances between two outlines, weighted by area as in Nikolov et al. (arXiv:1809.04430)."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, spatial
from surface_distance import lookup_tables

from candidscan.data.geometry import Spacing

Mask = NDArray[np.bool_]
Values = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class SurfaceDistances:
    """For each surface element of each outline: its distance to the other outline, and its area."""

    distances_mm: tuple[Values, Values]
    areas: tuple[Values, Values]

    @classmethod
    def between(
        cls, truth: Mask, marked: Mask, uncertain: Mask, *, spacing_mm: tuple[float, ...]
    ) -> Self:
        """Measure the distances between the surfaces of two (slice, row, column) masks.

        With two spacings they are measured in 2D. Neither mask may be empty. Elements that touch
        the uncertain region are left out. The other outline could run anywhere in that region, so
        reaching it counts as reaching the outline.
        """
        if len(spacing_mm) == 2:
            truth, marked, uncertain = truth[0], marked[0], uncertain[0]
        (bounds,) = ndimage.find_objects((truth | marked | uncertain).view(np.uint8))
        kernel, area_by_code = _elements(spacing_mm)

        def codes(mask: Mask) -> NDArray[np.uint8]:
            padded = np.pad(mask[bounds], (0, 1)).view(np.uint8)
            return np.asarray(ndimage.correlate(padded, kernel, mode="constant"))

        def on_surface(code: NDArray[np.uint8]) -> Mask:
            return np.asarray((code > 0) & (code < kernel.sum()))

        doubted = codes(uncertain)
        rim, points, areas = np.argwhere(on_surface(doubted)), [], []
        for code in map(codes, (truth, marked)):
            counted = on_surface(code) & (doubted == 0)
            points.append(np.argwhere(counted))
            areas.append(area_by_code[code[counted]])
        there, back = (
            _nearest_mm(own, np.vstack([other, rim]), spacing_mm)
            for own, other in (points, points[::-1])
        )
        return cls((there, back), (areas[0], areas[1]))

    def nsd(self, *, tolerance_mm: float) -> float | None:
        """The share of both surfaces that lies within the tolerance of the other."""
        distances, areas = np.concatenate(self.distances_mm), np.concatenate(self.areas)
        return float(np.average(distances <= tolerance_mm, weights=areas)) if len(areas) else None

    def hd95_mm(self) -> float | None:
        """The larger of the two directed 95th percentiles."""
        directed = [
            float(np.quantile(distances, 0.95, weights=areas, method="inverted_cdf"))
            for distances, areas in zip(self.distances_mm, self.areas, strict=True)
            if len(areas)
        ]
        return max(directed, default=None)


def surface_spacing_mm(spacing: Spacing, *, slices: int) -> tuple[float, ...] | None:
    """Two distances for one slice, and three for a volume; None where one is unknown."""
    if spacing.in_plane is None or slices == 1:
        return spacing.in_plane
    return (spacing.between_slices, *spacing.in_plane) if spacing.between_slices else None


def _nearest_mm(
    points: NDArray[np.int64], targets: NDArray[np.int64], spacing_mm: tuple[float, ...]
) -> Values:
    """Return each point's distance to the nearest target, through a k-d tree.

    A tree's memory follows the surface, where a distance map's would follow the volume.
    """
    _, nearest = spatial.KDTree(targets * spacing_mm).query(points * spacing_mm)
    # From whole steps, so that rounding cannot push a distance over an equal tolerance.
    return np.asarray(np.sqrt((((targets[nearest] - points) * spacing_mm) ** 2).sum(axis=1)))


@lru_cache(maxsize=64)
def _elements(spacing_mm: tuple[float, ...]) -> tuple[NDArray[np.int64], Values]:
    """The marching-cubes tables: a code for each corner's neighbours, and each code's area."""
    if len(spacing_mm) == 2:
        lengths = lookup_tables.create_table_neighbour_code_to_contour_length(spacing_mm)
        return lookup_tables.ENCODE_NEIGHBOURHOOD_2D_KERNEL, lengths
    areas = lookup_tables.create_table_neighbour_code_to_surface_area(spacing_mm)
    return lookup_tables.ENCODE_NEIGHBOURHOOD_3D_KERNEL, areas
