"""Which marks on a study's series are one lesion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import NDArray
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet

from candidscan.data.scan import Scan
from candidscan.inference.analysis import Lesion, Result
from candidscan.inference.measure.lesions import numbered
from candidscan.inference.registration.volume import Matrix, is_inside, values_at

MOST_POINTS = 20_000
SAME_LESION_FROM = 0.1
"""The share of one mark that must lie in another."""


@dataclass(frozen=True, eq=False)
class Mark:
    """One lesion of one series."""

    series: int
    number: int
    lesion: Lesion
    points: NDArray[np.float64]
    """An even sample of its voxels, as indices of the reference."""


@dataclass(frozen=True, eq=False)
class Layer:
    """A series in register with the reference."""

    index: int
    result: Result
    from_reference: Matrix
    """From the reference's indices to its own."""

    @cached_property
    def numbers(self) -> NDArray[np.uint16]:
        assert self.result.mask is not None
        return numbered(self.result.mask)

    def marks(self) -> list[Mark]:
        lesions, marks = self.result.analysis.lesions, []
        boxes = ndimage.find_objects(self.numbers) if lesions else []
        for number, (lesion, box) in enumerate(zip(lesions, boxes, strict=False), start=1):
            voxels = np.argwhere(self.numbers[box] == number) + np.array([a.start for a in box])
            if len(voxels) > MOST_POINTS:
                voxels = np.random.default_rng(0).choice(voxels, MOST_POINTS, replace=False)
            points = apply_affine(np.linalg.inv(self.from_reference), voxels)
            marks.append(Mark(self.index, number, lesion, points))
        return marks

    def doubtful_marks(self) -> list[Mark]:
        """They have no stored outline, so the corners of its box stand for each."""
        analysis, marks = self.result.analysis, []
        for number, lesion in enumerate(analysis.doubtful, start=len(analysis.lesions) + 1):
            corners = box_corners(self.result.scan, lesion)
            points = apply_affine(np.linalg.inv(self.from_reference), corners)
            marks.append(Mark(self.index, number, lesion, points))
        return marks

    def numbers_at(self, mark: Mark) -> NDArray[np.uint16]:
        """Of its own lesions, at each point of another series' mark."""
        return values_at(self.numbers, apply_affine(self.from_reference, mark.points))

    def covers(self, mark: Mark) -> bool:
        """Whether it scanned most of the place."""
        own = apply_affine(self.from_reference, mark.points)
        return bool(is_inside(self.result.scan.voxels.shape, own).mean() > 0.5)

    def renumbered(self, lesions: Sequence[Sequence[Mark]]) -> NDArray[np.unsignedinteger[Any]]:
        """Its own among each lesion's marks, on its own grid, by the lesion's place from 1."""
        places = np.zeros(int(self.numbers.max()) + 1, np.min_scalar_type(len(lesions)))
        for place, marks in enumerate(lesions, start=1):
            places[[mark.number for mark in marks if mark.series == self.index]] = place
        return places[self.numbers]


def box_corners(scan: Scan, lesion: Lesion) -> NDArray[np.float64]:
    """Return the eight corners of the box around a mark, as indices of the displayed grid."""
    box = lesion.box
    ends = [
        (lesion.first_slice, lesion.last_slice),
        (box.first_row, box.last_row),
        (box.first_col, box.last_col),
    ]
    corners = np.array(list(product(*ends)), float)
    if scan.grid is None:
        return corners
    in_source = corners[:, np.argsort(scan.grid.source_slice_row_col)]
    return np.asarray(apply_affine(np.linalg.inv(scan.grid.display_to_source), in_source))


def grouped(layers: Mapping[int, Layer]) -> list[list[Mark]]:
    """The marks of each lesion, in the order of `layers` and then from the largest down."""
    marks = {(mark.series, mark.number): mark for each in layers.values() for mark in each.marks()}
    groups = DisjointSet(marks)
    for own, other in permutations(layers.values(), 2):
        for key, mark in marks.items():
            if mark.series == own.index:
                shares = np.bincount(other.numbers_at(mark)) / len(mark.points)
                for number in np.flatnonzero(shares >= SAME_LESION_FROM).tolist():
                    if (other.index, number) in marks:
                        groups.merge(key, (other.index, number))
    return [[mark for key, mark in marks.items() if key in group] for group in groups.subsets()]
