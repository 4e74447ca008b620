"""The benchmark's built-in uploads, made from the built-in sample."""

import io

import cv2
import nibabel
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.uid import MRImageStorage, generate_uid

from candidscan.data.readers.files import InputFile
from candidscan.data.sample import sample_pixels

SIZE_PX = 512
SERIES_SLICES = 25


def built_in_uploads() -> dict[str, list[InputFile]]:
    """The built-in sample at a scanner's usual size, alone and repeated as a series."""
    pixels = np.asarray(cv2.resize(sample_pixels(), (SIZE_PX, SIZE_PX)), np.uint16)
    png, series_uid = cv2.imencode(".png", pixels)[1].tobytes(), generate_uid()
    return {
        "one PNG slice": [InputFile.from_bytes("slice.png", png)],
        f"{SERIES_SLICES}-slice DICOM series": [
            InputFile.from_bytes(f"{index}.dcm", _dicom(pixels, series_uid, index))
            for index in range(SERIES_SLICES)
        ],
    }


def volume_upload(slices: int) -> list[InputFile]:
    """A 1 mm NIfTI volume of 256 by 256 px. No slice is empty, so none is skipped."""
    voxels = np.repeat(sample_pixels().T[::-1, ::-1, None], slices, axis=2)
    image = nibabel.Nifti1Image(voxels, np.eye(4))
    return [InputFile.from_bytes("volume.nii", image.to_bytes())]


def _dicom(pixels: NDArray[np.uint16], series_uid: str, index: int) -> bytes:
    dataset = Dataset()
    dataset.SOPClassUID, dataset.SeriesInstanceUID = MRImageStorage, series_uid
    dataset.Modality, dataset.InstanceNumber = "MR", index + 1
    dataset.ImageOrientationPatient = [0, 1, 0, 0, 0, -1]
    dataset.ImagePositionPatient = [5 * index, 0, 0]
    dataset.PixelSpacing = [0.5, 0.5]
    dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
    content = io.BytesIO()
    dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()
