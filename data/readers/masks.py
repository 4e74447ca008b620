"""Reading and writing masks on the grid of the scan that they belong to."""

import gzip
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from candidscan.data.errors import UnreadableError
from candidscan.data.nifti_placement import (
    at_slice_depths,
    even_grid,
    placed_image,
    with_slices_in_place,
)
from candidscan.data.readers.label_maps import read_label_map
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import FileKind

# Headers round their matrices; this much of a voxel is rounding, and more is another grid.
GRID_TOLERANCE_VOXELS = 0.1


def is_flat(scan: Scan) -> bool:
    """Whether the scan is one picture, whose mask is a PNG."""
    return scan.grid is None and len(scan.voxels) == 1


def mask_png(mask: NDArray[np.bool_], *, note: str = "") -> bytes:
    """Return the mask as a PNG of 0 and 255."""
    text = PngInfo()
    text.add_text("Description", note)
    image = Image.fromarray(mask[0].astype(np.uint8) * 255)
    content = io.BytesIO()
    image.save(content, "PNG", pnginfo=text)
    return content.getvalue()


def mask_nifti(scan: Scan, mask: NDArray[np.bool_], *, note: str = "") -> bytes:
    """Return the mask as a NIfTI file of 0 and 1.

    Each slice is at its true place, even where others are missing.
    """
    scan, mask = with_slices_in_place(scan, mask)
    return nifti_bytes(scan, mask.astype(np.uint8), note=note)


def nifti_bytes(scan: Scan, displayed: NDArray[Any], *, note: str = "") -> bytes:
    """Return a displayed array as gzipped NIfTI, on the source's grid.

    It claims no orientation that the source did not state.
    """
    image = placed_image(scan, displayed)
    image.header["descrip"] = note.encode()
    return gzip.compress(image.to_bytes(), compresslevel=3, mtime=0)


def safe_stem(number: int, name: str) -> str:
    """A file name for any case_id; the number keeps it unique."""
    return f"{number:05}-" + re.sub(r"[^\w-]", "_", name)[:60]


def write_mask(scan: Scan, mask: NDArray[np.bool_], folder: Path, stem: str) -> Path:
    """A mask on the displayed grid, as a PNG for one picture and as NIfTI otherwise."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / (f"{stem}.png" if is_flat(scan) else f"{stem}.nii.gz")
    path.write_bytes(mask_png(mask) if is_flat(scan) else mask_nifti(scan, mask))
    return path


def read_mask(path: Path, scan: Scan) -> NDArray[np.bool_]:
    """Read a mask with every label as one lesion.

    See `read_labels` for the shape and the errors.
    """
    return read_labels(path, scan) > 0


def read_labels(path: Path, scan: Scan) -> NDArray[np.unsignedinteger[Any]]:
    """A label map as (slice, row, column) on the scan's displayed grid, with 0 as background.

    Nothing is resampled. Raises UnreadableError for a file on another grid, or one whose labels
    cannot be told for certain.
    """
    mask = read_label_map(path)
    if not (scan.grid and scan.slice_depths_mm) or mask.voxels.size == scan.voxels.size:
        return _on_grid(path, mask, scan)
    # As `mask_nifti` writes it for an uneven series.
    return at_slice_depths(scan, _on_grid(path, mask, even_grid(scan)))


def _on_grid(path: Path, mask: Scan, scan: Scan) -> NDArray[np.unsignedinteger[Any]]:
    if mask.kind is FileKind.PICTURE and len(mask.voxels) > 1 and (scan.grid or is_flat(scan)):
        cause = f"it has {len(mask.voxels)} pages, which cannot be matched to its image's slices"
        raise UnreadableError(str(path), f"{cause}; save the image and the mask as NIfTI")
    source = mask.to_source(mask.voxels.astype(np.min_scalar_type(int(mask.voxels.max()))))
    are_oriented = all(each.grid and each.grid.oriented for each in (scan, mask))
    if scan.grid and mask.grid and are_oriented and not share_an_sform(scan, mask):
        grid = replace(mask.grid, plane=scan.grid.plane)
        placed = grid.to_display(source)
        if placed.shape == scan.voxels.shape:
            offset = _offset_voxels(grid.display_to_ras_mm, scan.grid.display_to_ras_mm, placed)
            if offset > GRID_TOLERANCE_VOXELS:
                cause = f"the mask is not on its image's grid: it lies {offset:.1f} voxels away"
                raise UnreadableError(str(path), cause)
    else:
        placed = scan.grid.to_display(source) if scan.grid else source.T
    if placed.shape != scan.voxels.shape:
        own, wanted = (" × ".join(map(str, each.shape[::-1])) for each in (placed, scan.voxels))
        cause = f"the mask is not on its image's grid: it is {own}, and the image is {wanted}"
        raise UnreadableError(str(path), cause)
    return placed


def share_an_sform(scan: Scan, mask: Scan) -> bool:
    """Whether both files have the same sform.

    Then they share a grid, even where the image's sizes follow a qform that the mask lacks.
    """
    own, other = scan.nifti_forms, mask.nifti_forms
    if not (own and other and own.sform_code and other.sform_code):
        return False
    return np.allclose(own.srows, other.srows, atol=1e-3)


def _offset_voxels(
    mask_to_mm: NDArray[np.float64], scan_to_mm: NDArray[np.float64], voxels: NDArray[Any]
) -> float:
    """How far the corners of one grid lie from those of the other."""
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(voxels.shape) - 1)
    moved = nibabel.affines.apply_affine(np.linalg.inv(scan_to_mm) @ mask_to_mm, corners)
    return float(np.abs(moved - corners).max())
