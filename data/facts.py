"""A series' size, spacing and range of values, with no pixels and no identifiers."""

from dataclasses import dataclass
from typing import Self

from candidscan.data.geometry import Spacing
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import FileKind, Plane, Purpose


@dataclass(frozen=True)
class SeriesFacts:
    """Sizes follow the source's own grid, which the display may turn."""

    file_kind: FileKind
    modality: str | None
    series_number: int | None
    purpose: Purpose
    plane: Plane | None
    rows: int
    cols: int
    slices: int
    volumes: int
    spacing_mm: Spacing
    min: float
    max: float
    mean: float
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, scan: Scan) -> Self:
        slices, rows, cols = scan.voxels.shape
        spacing = scan.spacing
        between = [spacing.between_rows, spacing.between_cols]
        if scan.transposed:
            rows, cols, between = cols, rows, between[::-1]
        distances = [mm and round(mm, 4) for mm in (*between, spacing.between_slices)]
        return cls(
            file_kind=scan.kind,
            modality=scan.modality,
            series_number=scan.series_number,
            purpose=scan.purpose,
            plane=scan.plane,
            rows=rows,
            cols=cols,
            slices=slices,
            volumes=scan.volumes,
            spacing_mm=Spacing(*distances),
            min=round(scan.intensities.min, 4),
            max=round(scan.intensities.max, 4),
            mean=round(scan.intensities.mean, 4),
            warnings=scan.warnings,
        )
