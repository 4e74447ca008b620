"""Writing masks on the grid of the scan that they belong to."""

import gzip
import io
from pathlib import Path

import nibabel
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from data.scan import Scan


def is_flat(scan: Scan) -> bool:
    """Whether the scan is one picture, whose mask is a PNG."""
    return scan.grid is None and len(scan.voxels) == 1


def mask_png(mask: NDArray[np.bool_], *, note: str = "") -> bytes:
    """0 and 255."""
    (text := PngInfo()).add_text("Description", note)
    image = Image.fromarray(mask[0].astype(np.uint8) * 255)
    image.save(content := io.BytesIO(), "PNG", pnginfo=text)
    return content.getvalue()


def mask_nifti(scan: Scan, mask: NDArray[np.bool_], *, note: str = "") -> bytes:
    """0 and 1, gzipped. It claims no orientation that the source did not state."""
    grid = scan.grid
    image = nibabel.Nifti1Image(scan.to_source(mask).astype(np.uint8), None)
    if grid and grid.oriented:
        image.set_sform(grid.source_to_ras_mm, "scanner")
    if grid:
        image.header.set_zooms(nibabel.affines.voxel_sizes(grid.source_to_ras_mm))
        image.header.set_xyzt_units("mm")
    image.header["descrip"] = note.encode()
    return gzip.compress(image.to_bytes(), compresslevel=3, mtime=0)


def write_mask(scan: Scan, mask: NDArray[np.bool_], folder: Path, stem: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / (f"{stem}.png" if is_flat(scan) else f"{stem}.nii.gz")
    path.write_bytes(mask_png(mask) if is_flat(scan) else mask_nifti(scan, mask))
    return path
