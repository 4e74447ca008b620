"""The benchmark's built-in uploads: the built-in sample, and a made-up study."""

import io

import cv2
import nibabel
import numpy as np
from nibabel.affines import from_matvec
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.uid import MRImageStorage, generate_uid
from scipy.spatial.transform import Rotation

from candidscan.data.readers.files import InputFile
from candidscan.data.sample import sample_pixels
from candidscan.inference.registration.volume import resampled
from candidscan.models import atlas

SIZE_PX = 512
SERIES_SLICES = 25

STUDY_PX, FIELD_MM, SPAN_MM = 256, 240.0, 140.0
BALL_MNI_MM, CORE_MM, WHOLE_MM = (-28, 22, 24), 13.0, 21.0
TEMPLATE_LEVELS = (0, 8, 16, 42, 57, 127)
"""Air, bone, fluid, grey matter, white matter and fat."""
# What those become, then the tumour's core and the oedema around it.
LEVELS = {
    "t1ce": ((0, 8, 16, 42, 57, 127), 105, 38),
    "flair": ((0, 6, 10, 66, 50, 80), 105, 115),
    "t2": ((0, 8, 110, 62, 42, 70), 100, 105),
    "t1": ((0, 8, 16, 42, 57, 127), 28, 38),
}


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


def study_upload(slices: int) -> list[InputFile]:
    """Four sequences as NIfTI files, from the head template with a ball for a tumour.

    The head turns and shifts between them, so that each has to be registered.
    """
    head, to_mni_mm = atlas.load("head")
    mni_mm = nibabel.affines.apply_affine(to_mni_mm, np.moveaxis(np.indices(head.shape), 0, -1))
    from_ball_mm = np.linalg.norm(mni_mm - BALL_MNI_MM, axis=-1)
    steps_mm = [FIELD_MM / STUDY_PX, FIELD_MM / STUDY_PX, SPAN_MM / slices]
    affine = from_matvec(np.diag(steps_mm), [-FIELD_MM / 2, -FIELD_MM / 2 - 18, -55])
    files = []
    for number, (name, (tissues, core, around)) in enumerate(LEVELS.items()):
        values = np.interp(head, TEMPLATE_LEVELS, tissues)
        values[from_ball_mm < WHOLE_MM], values[from_ball_mm < CORE_MM] = around, core
        turn = Rotation.from_euler("xz", [2 * number] * 2, degrees=True).as_matrix()
        to_template = np.linalg.inv(to_mni_mm) @ from_matvec(turn, [2 * number, 0, 0]) @ affine
        voxels = 8 * resampled(values, to_template, (STUDY_PX, STUDY_PX, slices))
        image = nibabel.Nifti1Image(voxels.astype(np.int16), affine)
        files.append(InputFile.from_bytes(f"study_{name}.nii", image.to_bytes()))
    return files
