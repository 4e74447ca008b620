"""Stored scans: a folder each, with `voxels.npy`, `scan.json` and an outline for each analysis."""

import hashlib
import math
import shutil
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from data.blackout import for_keeping
from data.dicom.origin import Origin
from data.files import InputFile
from data.geometry import Grid, Rectangle, Spacing
from data.reading import read_files
from data.scan import Intensities, Scan
from data.vocabulary import FileKind, Plane, Purpose, Sequence
from data.window import reading_window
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
    series_number: int | None
    purpose: Purpose
    stated_sequence: Sequence | None
    image_numbers: tuple[int | None, ...] | None
    evenly_spaced: bool
    colour_share: float
    viewport: Rectangle
    text_blacked_out: bool
    age_years: int | None
    warnings: tuple[str, ...]
    window: tuple[float, float]
    """The values shown as black and white."""
    fingerprint: str


def fingerprint(scan: Scan) -> str:
    """Recognizes the same series when it is uploaded again, without keeping any of its UIDs."""
    digest = hashlib.sha256(np.ascontiguousarray(scan.voxels).data)
    digest.update(scan.grid.source_to_ras_mm.round(3).tobytes() if scan.grid else b"")
    return digest.hexdigest()


class ScanStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)

    def add(self, scan: Scan) -> str:
        uploaded, scan = fingerprint(scan), for_keeping(scan)
        grid, age = scan.grid, scan.age_years
        header = ScanHeader.model_validate(
            vars(scan)
            | {
                "grid": grid and vars(grid) | {"source_to_ras_mm": grid.source_to_ras_mm.tolist()},
                "age_years": age and min(math.floor(age), OLDEST_STORED_AGE),
                "window": reading_window(scan.voxels[:, *scan.area.index]),
                "fingerprint": uploaded,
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
        """Its voxels stay on disk, in the type they were stored in, until they are used."""
        header = self.header(scan_id)
        kept = {name: value for name, value in header if name in Scan.__dataclass_fields__}
        if grid := header.grid:
            affine = np.array(grid.source_to_ras_mm)
            kept["grid"] = Grid(affine, grid.source_shape, grid.plane, grid.oriented)
        return Scan(source="", voxels=self.voxels(scan_id), **kept)

    def origin_among(self, scan_id: str, files: list[InputFile]) -> Origin | None:
        """The identifiers of a stored scan, from its files if they are among these."""
        wanted = self.header(scan_id).fingerprint
        scans = (each for each in read_files("", files) if isinstance(each, Scan))
        return next((scan.origin for scan in scans if fingerprint(scan) == wanted), None)

    def add_firmness(self, scan_id: str, analysis_id: str, firmness: NDArray[np.uint8]) -> None:
        np.savez_compressed(self._outline_file(scan_id, analysis_id), firmness=firmness)

    def firmness(self, scan_id: str, analysis_id: str) -> NDArray[np.uint8]:
        with np.load(self._outline_file(scan_id, analysis_id)) as arrays:
            return np.asarray(arrays["firmness"])

    def delete(self, scan_id: str) -> None:
        if (self._folder / scan_id).exists():
            shutil.rmtree(self._folder / scan_id)

    def _outline_file(self, scan_id: str, analysis_id: str) -> Path:
        return self._folder / scan_id / f"outline-{analysis_id}.npz"


def _narrowest(voxels: NDArray[np.float32]) -> NDArray[Any]:
    """Most scans hold whole numbers, which take a half or a quarter of the space."""
    low, high = voxels.min(), voxels.max()
    for limits in (np.iinfo(np.uint8), np.iinfo(np.int16), np.iinfo(np.uint16)):
        if limits.min <= low and high <= limits.max:
            whole = voxels.astype(limits.dtype)
            return whole if np.array_equal(whole, voxels) else voxels
    return voxels
