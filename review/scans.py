"""Stored scans: one folder each, with `voxels.npy`, `scan.json` and a mask for each analysis."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from data.geometry import Grid, Spacing
from data.scan import Intensities, Scan
from data.vocabulary import FileKind, Plane, Sequence
from inference.normalize import SURVEY_PX, intensity_window
from review.tables import new_id

VOXELS_FILE = "voxels.npy"
HEADER_FILE = "scan.json"
OLDEST_STORED_AGE = 90  # a greater age can single a person out


class StoredGrid(BaseModel):
    source_to_ras_mm: list[list[float]]
    source_shape: tuple[int, ...]
    plane: Plane
    oriented: bool


class ScanHeader(BaseModel):
    """The allow-list of what is kept about a scan: no name, description, date or UID."""

    format_version: Literal[1] = 1
    kind: FileKind
    intensities: Intensities
    spacing: Spacing
    grid: StoredGrid | None
    volumes: int
    modality: str | None
    stated_sequence: Sequence | None
    image_numbers: tuple[int | None, ...] | None
    evenly_spaced: bool
    colour_share: float
    age_years: float | None
    warnings: tuple[str, ...]
    window: tuple[float, float]
    """The values shown as black and white."""


class ScanStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)

    def add(self, scan: Scan) -> str:
        stride = max(1, min(scan.voxels.shape[1:]) // SURVEY_PX)
        grid = scan.grid
        header = ScanHeader.model_validate(
            vars(scan)
            | {
                "grid": grid and vars(grid) | {"source_to_ras_mm": grid.source_to_ras_mm.tolist()},
                "age_years": scan.age_years and min(scan.age_years, OLDEST_STORED_AGE),
                "window": intensity_window(scan.voxels[:, ::stride, ::stride]),
            }
        )
        scan_id = new_id()
        folder = self._folder / scan_id
        folder.mkdir()
        np.save(folder / VOXELS_FILE, _narrowest(scan.voxels))
        (folder / HEADER_FILE).write_text(header.model_dump_json(), encoding="utf-8")
        return scan_id

    def header(self, scan_id: str) -> ScanHeader:
        return ScanHeader.model_validate_json((self._folder / scan_id / HEADER_FILE).read_bytes())

    def voxels(self, scan_id: str) -> NDArray[Any]:
        """Mapped from disk, so that reading one slice costs one slice."""
        return np.asarray(np.load(self._folder / scan_id / VOXELS_FILE, mmap_mode="r"))

    def load(self, scan_id: str) -> Scan:
        header = self.header(scan_id)
        kept = {name: value for name, value in header if name in Scan.__dataclass_fields__}
        if grid := header.grid:
            affine = np.array(grid.source_to_ras_mm)
            kept["grid"] = Grid(affine, grid.source_shape, grid.plane, grid.oriented)
        return Scan(source="", voxels=self.voxels(scan_id).astype(np.float32), **kept)

    def add_mask(self, scan_id: str, analysis_id: str, mask: NDArray[np.bool_]) -> None:
        np.savez_compressed(self._mask_file(scan_id, analysis_id), mask=mask)

    def mask(self, scan_id: str, analysis_id: str) -> NDArray[np.bool_]:
        with np.load(self._mask_file(scan_id, analysis_id)) as arrays:
            return np.asarray(arrays["mask"])

    def _mask_file(self, scan_id: str, analysis_id: str) -> Path:
        return self._folder / scan_id / f"mask-{analysis_id}.npz"


def _narrowest(voxels: NDArray[np.float32]) -> NDArray[Any]:
    """Most scans hold whole numbers, which take a half or a quarter of the space."""
    low, high = voxels.min(), voxels.max()
    for limits in (np.iinfo(np.uint8), np.iinfo(np.int16), np.iinfo(np.uint16)):
        if limits.min <= low and high <= limits.max:
            whole = voxels.astype(limits.dtype)
            return whole if np.array_equal(whole, voxels) else voxels
    return voxels
