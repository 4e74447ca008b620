"""Writing masks on the grid of the scan that they belong to."""

from pathlib import Path

import nibabel
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from data.scan import Scan


def write_mask(scan: Scan, mask: NDArray[np.bool_], folder: Path, stem: str) -> Path:
    """A PNG (0 and 255) for a picture, a NIfTI (0 and 1) for anything with a grid or slices."""
    folder.mkdir(parents=True, exist_ok=True)
    if scan.grid is None and len(mask) == 1:
        path = folder / f"{stem}.png"
        Image.fromarray(mask[0].astype(np.uint8) * 255).save(path)
        return path
    path = folder / f"{stem}.nii.gz"
    affine = scan.grid.source_to_ras_mm if scan.grid else None
    image = nibabel.Nifti1Image(scan.to_source(mask).astype(np.uint8), affine)
    image.header.set_xyzt_units("mm")
    nibabel.save(image, path)
    return path
