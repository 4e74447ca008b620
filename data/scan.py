"""One image series, whatever file it came from."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from data.geometry import Grid, Spacing
from data.vocabulary import FileKind, Plane, Sequence


@dataclass(frozen=True)
class Intensities:
    """Rescaled values over all volumes of a series."""

    min: float
    max: float
    mean: float

    @classmethod
    def of(cls, *arrays: NDArray[Any]) -> Self:
        return cls(
            min(float(array.min()) for array in arrays),
            max(float(array.max()) for array in arrays),
            sum(float(array.sum(dtype=np.float64)) for array in arrays)
            / sum(array.size for array in arrays),
        )


@dataclass(frozen=True, eq=False)
class Scan:
    source: str
    """The file or folder name. Like `description`, it can identify a patient: never store it."""
    kind: FileKind
    voxels: NDArray[np.float32]
    """The volume to analyse as (slice, row, column), turned as a radiologist views it."""
    intensities: Intensities
    spacing: Spacing = field(default_factory=Spacing)
    grid: Grid | None = None
    """None for pictures, whose voxels stay as they were shown."""
    volumes: int = 1
    modality: str | None = None
    description: str | None = None
    stated_sequence: Sequence | None = None
    """The sequence, where the header settles it."""
    image_numbers: tuple[int | None, ...] | None = None
    """The scanner's number of each displayed slice."""
    evenly_spaced: bool = True
    colour_share: float = 0.0
    """The share of pixels that were coloured before conversion to grey."""
    age_years: float | None = None
    warnings: tuple[str, ...] = ()

    @property
    def plane(self) -> Plane | None:
        return self.grid.plane if self.grid and self.grid.oriented else None

    def to_source(self, displayed: NDArray[Any]) -> NDArray[Any]:
        """A mask on the source's own grid, indexed (i, j, k) as NIfTI does."""
        return self.grid.to_source(displayed) if self.grid else displayed.T

    @property
    def transposed(self) -> bool:
        """Whether the display swaps the source's rows and columns."""
        return self.grid is not None and self.grid.source_axes[1] < self.grid.source_axes[2]

    def to_source_slices(self, displayed: NDArray[Any]) -> NDArray[Any]:
        """A mask as the source's own (slice, row, column)."""
        if self.grid is None:
            return displayed
        return self.grid.to_source(displayed).transpose(self.grid.source_slice_row_col)
