"""One image series, whatever file it came from."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from nibabel import orientations
from numpy.typing import NDArray

from candidscan.data.geometry import (
    DISPLAY_AXES,
    EDGE_LETTERS,
    Grid,
    NiftiForms,
    Rectangle,
    Spacing,
    edge_letters,
)
from candidscan.data.readers.dicom.origin import Origin
from candidscan.data.vocabulary import FileKind, Plane, Purpose, Sequence

LARGE_SERIES_VOXELS = 128_000_000

FEWEST_SLICES = 8


def voxel_type(stored: np.dtype[Any], voxels: int) -> np.dtype[Any]:
    """float32, but a large series of small whole numbers keeps its type, to spare memory."""
    stays = voxels > LARGE_SERIES_VOXELS and stored.kind in "iu" and stored.itemsize <= 2
    return stored.newbyteorder("=") if stays else np.dtype(np.float32)


@dataclass(frozen=True)
class ContrastClues:
    """What a DICOM header says of contrast: given, not given, or None for nothing."""

    is_named_t1: bool = False
    by_tags: bool | None = None
    by_name: bool | None = None

    @property
    def settled(self) -> Sequence | None:
        """What a T1 series is by its tags, unless its name contradicts them."""
        if self.by_tags is None or self.by_name not in (None, self.by_tags):
            return None
        return Sequence.T1C if self.by_tags else Sequence.T1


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
    """The volume to analyse as (slice, row, column), turned as a radiologist views it.

    A stored or very large scan may hold whole numbers instead; see `voxel_type`.
    """
    intensities: Intensities
    spacing: Spacing = field(default_factory=Spacing)
    grid: Grid | None = None
    """None for pictures, whose voxels stay as they were shown."""
    volumes: int = 1
    modality: str | None = None
    vendor: str | None = None
    """One of a fixed list, never the header's own text."""
    description: str | None = None
    series_number: int | None = None
    purpose: Purpose = Purpose.DIAGNOSTIC
    origin: Origin | None = None
    supplied_plane: Plane | None = None
    """What the user says a picture shows, in radiological convention."""
    stated_sequence: Sequence | None = None
    """The sequence, where the header settles it."""
    named_sequence: Sequence | None = None
    """What a NIfTI file's name says."""
    subject: str = ""
    """Whose a NIfTI file is, where the names in its folder show several people. Never store it."""
    contrast: ContrastClues = field(default_factory=ContrastClues)
    image_numbers: tuple[int | None, ...] | None = None
    """The scanner's number of each displayed slice."""
    evenly_spaced: bool = True
    slice_depths_mm: tuple[float, ...] | None = None
    """Where slices are missing: how far each of the source's slices lies from the first."""
    missing: tuple[str, ...] = ()
    """A sentence for each sign in its files, or in how they came, that images are lacking."""
    nifti_forms: NiftiForms | None = None
    coloured: NDArray[np.bool_] | None = None
    """Where the first slice was coloured before conversion to grey."""
    colour_share: float = 0.0
    """How much of the viewport that is; known once the scan has been isolated."""
    viewport: Rectangle | None = None
    """The part of each slice that shows the image; known once the scan has been isolated."""
    as_uploaded: NDArray[np.float32] | None = None
    """The voxels before isolating changed them. They can show names: never store them."""
    states_burned_in_text: bool = False
    text_blacked_out: bool = False
    age_years: float | None = None
    warnings: tuple[str, ...] = ()

    @property
    def plane(self) -> Plane | None:
        return self.grid.plane if self.grid and self.grid.oriented else self.supplied_plane

    @property
    def edge_letters(self) -> list[str]:
        """The patient's directions at the top, right, bottom and left, if they are known."""
        if self.grid and self.plane:
            return edge_letters(*self.grid.display_to_ras_mm[:3, 1:3].T)
        return list(EDGE_LETTERS[self.plane]) if self.plane else []

    @property
    def area(self) -> Rectangle:
        """The viewport, or else the whole slice."""
        return self.viewport or Rectangle(0, self.voxels.shape[1], 0, self.voxels.shape[2])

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


def reformats(scan: Scan) -> dict[Plane, NDArray[np.int64]]:
    """For each plane's slices, rows and columns: the displayed volume's axis, and 1 or -1.

    Empty unless the scan is oriented and has enough evenly spaced slices.
    """
    if not (scan.grid and scan.plane and scan.evenly_spaced) or len(scan.voxels) < FEWEST_SLICES:
        return {}
    turns = {plane: orientations.axcodes2ornt(codes) for plane, codes in DISPLAY_AXES.items()}
    shown = turns.pop(scan.plane)
    return {
        plane: orientations.ornt_transform(turn, shown).astype(int) for plane, turn in turns.items()
    }
