"""Distances between two outlines, weighted by area as in Nikolov et al. (arXiv:1809.04430)."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from surface_distance import lookup_tables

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
        """In 2D or 3D; neither outline may be empty.

        Elements that touch the uncertain region are left out. The other outline could run
        anywhere in that region, so reaching it counts as reaching the outline.
        """
        (bounds,) = ndimage.find_objects((truth | marked | uncertain).astype(np.uint8))
        kernel, area_by_code = _elements(spacing_mm)

        def codes(mask: Mask) -> NDArray[np.uint8]:
            padded = np.pad(mask[bounds], (0, 1)).astype(np.uint8)
            return np.asarray(ndimage.correlate(padded, kernel, mode="constant"))

        doubted = codes(uncertain) > 0
        first, second = (area_by_code[codes(mask)] * ~doubted for mask in (truth, marked))

        def distances(own: Values, other: Values) -> Values:
            away = ndimage.distance_transform_edt(~((other > 0) | doubted), sampling=spacing_mm)
            return np.asarray(away[own > 0])

        return cls(
            (distances(first, second), distances(second, first)),
            (first[first > 0], second[second > 0]),
        )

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


@lru_cache(maxsize=64)
def _elements(spacing_mm: tuple[float, ...]) -> tuple[NDArray[np.int64], Values]:
    """The marching-cubes tables: a code for each corner's neighbours, and each code's area."""
    if len(spacing_mm) == 2:
        lengths = lookup_tables.create_table_neighbour_code_to_contour_length(spacing_mm)
        return lookup_tables.ENCODE_NEIGHBOURHOOD_2D_KERNEL, lengths
    areas = lookup_tables.create_table_neighbour_code_to_surface_area(spacing_mm)
    return lookup_tables.ENCODE_NEIGHBOURHOOD_3D_KERNEL, areas
