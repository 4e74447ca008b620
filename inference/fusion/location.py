"""Naming where a lesion lies."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import NDArray

from candidscan.data.scan import Scan
from candidscan.inference.analysis import Side
from candidscan.inference.registration.template import fit_template
from candidscan.inference.registration.volume import Matrix, placement, values_at
from candidscan.models import atlas
from candidscan.models.atlas import Area

NAMES = {
    Area.FRONTAL: "frontal lobe",
    Area.PARIETAL: "parietal lobe",
    Area.TEMPORAL: "temporal lobe",
    Area.OCCIPITAL: "occipital lobe",
    Area.INSULA: "insula",
    Area.DEEP: "basal ganglia or thalamus",
    Area.CEREBELLUM: "cerebellum",
    Area.BRAINSTEM: "brainstem",
    Area.SELLAR: "sellar region",
}
UNPAIRED = (Area.BRAINSTEM, Area.SELLAR)
SECOND_AREA_FROM = 0.25
ONE_SIDED_FROM = 0.75


class Location(NamedTuple):
    areas: tuple[Area, ...]
    """The one that holds most of the lesion, and a second if it holds a quarter."""
    side: Side

    def __str__(self) -> str:
        names = " and ".join(NAMES[area] for area in self.areas)
        if self.areas[0] in UNPAIRED:
            return names
        if self.side is Side.MIDLINE:
            return f"{names}, across the midline"
        return f"{self.side} {names}"


@dataclass(frozen=True, eq=False)
class Locator:
    index_to_mni_mm: Matrix

    @classmethod
    def of(cls, scan: Scan) -> Self | None:
        """None if the scan does not fit the template well enough to name any place in it."""
        fit = fit_template(scan)
        return cls(fit.to_mni_mm @ placement(scan)) if fit else None

    def locate(self, indices: NDArray[Any]) -> Location | None:
        """Name the place of these voxels, or return None if most lie away from the brain.

        `indices` are rows of (slice, row, column) on the displayed grid, and need not be whole.
        """
        areas, to_mni_mm = atlas.load("areas")
        mni_mm = apply_affine(self.index_to_mni_mm, indices)
        found = values_at(areas, apply_affine(np.linalg.inv(to_mni_mm), mni_mm))
        if 2 * np.count_nonzero(found) <= len(found):
            return None
        shares = np.bincount(found[found > 0]) / np.count_nonzero(found)
        first, second = np.argsort(-shares, kind="stable")[:2]
        named = (first, second) if shares[second] >= SECOND_AREA_FROM else (first,)
        left = np.mean(mni_mm[:, 0] < 0)
        side = Side.LEFT if left > 0.5 else Side.RIGHT
        is_one_sided = max(left, 1 - left) >= ONE_SIDED_FROM
        return Location(tuple(map(Area, named)), side if is_one_sided else Side.MIDLINE)
