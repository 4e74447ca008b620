"""Stored scans: a folder each, with the voxels, the header, and every outline drawn on them."""

import hashlib
import io
import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from tokenize import TokenError
from typing import Any, Literal
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from candidscan.data.deidentify.blackout import for_keeping
from candidscan.data.geometry import Grid, NiftiForms, Rectangle, Spacing
from candidscan.data.scan import ContrastClues, Intensities, Scan
from candidscan.data.vocabulary import FileKind, Plane, Purpose, Sequence
from candidscan.data.window import reading_window
from candidscan.service.errors import SiteError
from candidscan.service.storage.encryption import SUFFIX
from candidscan.service.storage.scan_files import ScanFiles

VOXELS_FILE = "voxels.npy"
HEADER_FILE = "scan.json"
CORE = "core"
OUTLINE_FILE = "outline-{}.npz"
RESULT_FILE = "result-{}.npz"
CORRECTED_FILE = "corrected-{}.npz"
OLDEST_STORED_AGE = 90  # a greater age can single a person out
PREVIEW_VOXELS = 4_000_000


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
    vendor: str | None = None
    named_sequence: Sequence | None = None
    contrast: ContrastClues = ContrastClues()
    slice_depths_mm: tuple[float, ...] | None = None
    missing: tuple[str, ...] = ()
    nifti_forms: NiftiForms | None = None
    preview: bool = False
    """Whether this is only a thinned copy, which is for looking at and never for analysing."""
    voxels_sha256: str | None = None
    """Of the stored voxels' file, before any encryption. Earlier releases kept none."""


def fingerprint(scan: Scan) -> str:
    """Hash a scan's voxels and place, to recognize it again without keeping its UIDs."""
    digest = hashlib.sha256(np.ascontiguousarray(scan.voxels).data)
    digest.update(scan.grid.source_to_ras_mm.round(3).tobytes() if scan.grid else b"")
    return digest.hexdigest()


class DamagedScanError(SiteError):
    def __init__(self) -> None:
        super().__init__(
            "The stored copy of this scan is missing or damaged. Upload it again, or ask an admin "
            "to restore it from a backup."
        )


@contextmanager
def _damage_named() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, KeyError, BadZipFile, zlib.error, TokenError) as error:
        raise DamagedScanError from error


class ScanStore:
    """Scans by their ID. Whatever reads one raises DamagedScanError if a file is not whole."""

    def __init__(self, files: ScanFiles) -> None:
        self.files = files

    def add(self, scan_id: str, scan: Scan) -> ScanHeader:
        """Store it with its text blacked out. After an OSError, nothing of it is left."""
        return self._add(scan_id, for_keeping(scan), fingerprint(scan), preview=False)

    def add_refused(self, scan_id: str, scan: Scan, as_analysed: Scan) -> ScanHeader:
        """Store a refused scan. A large one is cut to a preview, at the scale of `as_analysed`."""
        if scan.voxels.size <= PREVIEW_VOXELS:
            return self.add(scan_id, scan)
        return self._add(scan_id, preview_of(as_analysed), fingerprint(scan), preview=True)

    def _add(self, scan_id: str, scan: Scan, uploaded: str, *, preview: bool) -> ScanHeader:
        grid, age = scan.grid, scan.age_years
        head, values = _npy_parts(narrowest(scan.voxels))
        checksum = hashlib.sha256(head)
        checksum.update(values)
        header = ScanHeader.model_validate(
            vars(scan)
            | {
                "grid": grid and vars(grid) | {"source_to_ras_mm": grid.source_to_ras_mm.tolist()},
                "age_years": age and min(math.floor(age), OLDEST_STORED_AGE),
                "window": reading_window(scan.voxels[:, *scan.area.index]),
                "fingerprint": uploaded,
                "preview": preview,
                "voxels_sha256": checksum.hexdigest(),
            }
        )
        try:
            self.files.write(scan_id, VOXELS_FILE, head, values)
            self.files.write(scan_id, HEADER_FILE, header.model_dump_json().encode())
        except OSError:
            self.files.delete(scan_id)
            raise
        return header

    @_damage_named()
    def header(self, scan_id: str) -> ScanHeader:
        """Read all that is kept about a scan but its voxels."""
        return ScanHeader.model_validate_json(self.files.read(scan_id, HEADER_FILE))

    @_damage_named()
    def voxels(self, scan_id: str) -> NDArray[Any]:
        """Return a read-only (slice, row, column) array, mapped from disk unless encrypted."""
        path = self.files.path(scan_id, VOXELS_FILE)
        if path.suffix != SUFFIX:
            return np.asarray(np.load(path, mmap_mode="r"))
        # `np.load` would copy the whole volume for each part that the viewer asks for.
        content = self.files.read(scan_id, VOXELS_FILE)
        stream = io.BytesIO(content)
        np.lib.format.read_magic(stream)
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
        values = np.frombuffer(content, dtype, offset=stream.tell())
        return values.reshape(shape, order="F" if is_fortran else "C")

    def load(self, scan_id: str) -> Scan:
        """Read a scan. Its voxels keep their stored type, and stay on disk until used."""
        header = self.header(scan_id)
        kept = {name: value for name, value in header if name in Scan.__dataclass_fields__}
        grid = header.grid
        if grid:
            affine = np.array(grid.source_to_ras_mm)
            kept["grid"] = Grid(affine, grid.source_shape, grid.plane, grid.oriented)
        return Scan(source="", voxels=self.voxels(scan_id), **kept)

    def add_outline_scores(
        self,
        scan_id: str,
        analysis_id: str,
        outline_scores: NDArray[np.uint8],
        core: NDArray[np.bool_] | None = None,
    ) -> None:
        """Keep an analysis' score for each voxel, out of 255, as (slice, row, column)."""
        content = pack_arrays({"firmness": outline_scores} | ({} if core is None else {CORE: core}))
        self.files.write(scan_id, OUTLINE_FILE.format(analysis_id), content)

    @_damage_named()
    def outline_scores(
        self, scan_id: str, analysis_id: str, name: str = "firmness"
    ) -> NDArray[Any]:
        """Read an analysis' outline scores, or its `CORE`. It has them only with a lesion."""
        content = self.files.read(scan_id, OUTLINE_FILE.format(analysis_id))
        with np.load(io.BytesIO(content)) as arrays:
            return np.asarray(arrays[name])

    def add_result_outlines(self, scan_id: str, result_id: str, packed: bytes) -> None:
        """Keep what a series adds to a result's outlines, as `pack_arrays` gave it."""
        self.files.write(scan_id, RESULT_FILE.format(result_id), packed)

    @_damage_named()
    def result_outlines(self, scan_id: str, result_id: str) -> dict[str, NDArray[Any]]:
        """Read what a series adds to a result's outlines, by the region's name."""
        content = self.files.read(scan_id, RESULT_FILE.format(result_id))
        with np.load(io.BytesIO(content)) as arrays:
            return dict(arrays)

    def add_corrected_runs(self, scan_id: str, version_id: str, runs: list[int]) -> None:
        """Keep a version of the outline, as `runs_of` gives it for the displayed grid."""
        content = pack_arrays({"runs": np.array(runs, np.int64)})
        self.files.write(scan_id, CORRECTED_FILE.format(version_id), content)

    @_damage_named()
    def corrected_runs(self, scan_id: str, version_id: str) -> NDArray[np.int64]:
        """Read a version of the outline."""
        content = self.files.read(scan_id, CORRECTED_FILE.format(version_id))
        with np.load(io.BytesIO(content)) as arrays:
            return np.asarray(arrays["runs"])

    def is_whole(self, scan_id: str, name: str) -> bool:
        """Whether one of a scan's files can be read to its end, and is as it was stored."""
        with suppress(DamagedScanError), _damage_named():
            if name == HEADER_FILE:
                self.header(scan_id)
            elif name == VOXELS_FILE:
                self.voxels(scan_id)
                return not self._has_changed_voxels(scan_id)
            else:
                return ZipFile(io.BytesIO(self.files.read(scan_id, name))).testzip() is None
            return True
        return False

    def _has_changed_voxels(self, scan_id: str) -> bool:
        if not self.is_whole(scan_id, HEADER_FILE):
            return False  # that is named on its own
        found = hashlib.sha256(self.files.read(scan_id, VOXELS_FILE)).hexdigest()
        return self.header(scan_id).voxels_sha256 not in (None, found)


def pack_arrays(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Return the content of a compressed `.npz` file with these arrays."""
    content = io.BytesIO()
    np.savez_compressed(content, allow_pickle=False, **arrays)
    return content.getvalue()


def _npy_parts(voxels: NDArray[Any]) -> tuple[bytes, memoryview]:
    """`np.save` copies a volume into a buffer, and hides a full disk's error number on a file."""
    voxels, head = np.ascontiguousarray(voxels), io.BytesIO()
    np.lib.format.write_array_header_1_0(head, np.lib.format.header_data_from_array_1_0(voxels))
    return head.getvalue(), voxels.data.cast("B")


def narrowest(voxels: NDArray[np.float32]) -> NDArray[Any]:
    """Return the voxels in the smallest type that holds them exactly."""
    low, high = voxels.min(), voxels.max()
    for limits in (np.iinfo(np.uint8), np.iinfo(np.int16), np.iinfo(np.uint16)):
        if limits.min <= low and high <= limits.max:
            whole = voxels.astype(limits.dtype)
            return whole if all(map(np.array_equal, whole, voxels)) else voxels
    return voxels


def preview_of(scan: Scan) -> Scan:
    """Thin a refused scan to every nth slice, row and column, and black out any text."""
    slices, rows, cols = scan.voxels.shape
    between, within = 1, 1
    while math.prod(kept := _counts((slices, rows, cols), between, within)) > PREVIEW_VOXELS:
        if kept[0] > max(kept[1:]):
            between += 1
        else:
            within += 1
    # Text is found by its shape, so it is sought before the slices lose their detail.
    return _thinned(for_keeping(_thinned(scan, between, 1)), 1, within)


def _counts(shape: tuple[int, int, int], between: int, within: int) -> list[int]:
    return [math.ceil(n / step) for n, step in zip(shape, (between, within, within), strict=True)]


def _thinned(scan: Scan, between: int, within: int) -> Scan:
    voxels, grid, spacing = scan.voxels[::between, ::within, ::within], scan.grid, scan.spacing
    if grid:
        shape = tuple(voxels.shape[grid.source_axes.index(axis)] for axis in range(3))
        to_display = np.linalg.inv(replace(grid, source_shape=shape).display_to_source)
        affine = grid.display_to_ras_mm @ np.diag([between, within, within, 1]) @ to_display
        grid = replace(grid, source_to_ras_mm=affine, source_shape=shape)
    return replace(
        scan,
        voxels=voxels,
        grid=grid,
        spacing=Spacing(
            spacing.between_rows and spacing.between_rows * within,
            spacing.between_cols and spacing.between_cols * within,
            spacing.between_slices and spacing.between_slices * between,
        ),
        viewport=scan.viewport
        and Rectangle(*(math.ceil(edge / within) for edge in vars(scan.viewport).values())),
        image_numbers=scan.image_numbers and scan.image_numbers[::between],
        # These place a mask on the source's grid, and a refused scan has no mask.
        slice_depths_mm=None,
        nifti_forms=None,
    )
