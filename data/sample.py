"""The built-in samples: a real slice without a tumour, and a synthetic study with one."""

import gzip
import io
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset
from pydicom.uid import MRImageStorage, generate_uid

from candidscan.data.phantom import STEPS_MM, phantom
from candidscan.data.readers.files import InputFile
from candidscan.data.vocabulary import Sequence

SYNTHETIC = "Synthetic sample, not a patient"
SYNTHETIC_FOLDER = f"{SYNTHETIC}/"
DESCRIPTIONS = {Sequence.T1C: "Synthetic T1 post contrast", Sequence.FLAIR: "Synthetic FLAIR"}


def sample_pixels() -> NDArray[np.uint16]:
    """A sagittal T1 slice of 256 by 256 px, which matplotlib ships."""
    from matplotlib import cbook  # slow to import, and most runs never need it

    packed = Path(cbook.get_sample_data("s1045.ima.gz", asfileobj=False)).read_bytes()
    return np.frombuffer(gzip.decompress(packed), ">u2").reshape(256, 256).astype(np.uint16)


def built_in_sample() -> InputFile:
    """The real slice, as a PNG file."""
    png = io.BytesIO()
    Image.fromarray(sample_pixels()).save(png, "PNG")
    return InputFile.from_bytes("Built-in sample", png.getvalue())


@cache
def synthetic_sample() -> tuple[InputFile, ...]:
    """The phantom as the DICOM files of one study, with a contrast T1 and a FLAIR series."""
    return tuple(
        InputFile.from_bytes(
            f"{SYNTHETIC_FOLDER}{sequence}-{index}", _encoded(dicom_image(pixels, sequence, index))
        )
        for sequence, volume in phantom().images.items()
        for index, pixels in enumerate(volume)
    )


def dicom_image(
    pixels: NDArray[np.uint16],
    sequence: Sequence,
    index: int,
    patient_id: str = "SYNTHETIC",
    slice_mm: float = STEPS_MM[0],
) -> Dataset:
    """Return one slice of a phantom as an MR image. Each `patient_id` has one study."""

    def uid(*words: object) -> str:
        return generate_uid(entropy_srcs=[SYNTHETIC, patient_id, *map(str, words)])

    dataset = Dataset()
    dataset.SOPClassUID, dataset.Modality = MRImageStorage, "MR"
    dataset.PatientName, dataset.PatientID = "Synthetic^Sample", patient_id
    dataset.StudyDescription, dataset.SeriesDescription = SYNTHETIC, DESCRIPTIONS[sequence]
    dataset.StudyInstanceUID, dataset.FrameOfReferenceUID = uid("study"), uid("frame")
    dataset.SeriesInstanceUID, dataset.SOPInstanceUID = uid(sequence), uid(sequence, index)
    dataset.SeriesNumber, dataset.InstanceNumber = list(DESCRIPTIONS).index(sequence) + 1, index + 1
    if sequence is Sequence.T1C:
        dataset.ContrastBolusAgent = "Gadolinium"
    dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    dataset.ImagePositionPatient = [0, 0, slice_mm * index]
    dataset.SliceThickness, dataset.PixelSpacing = slice_mm, list(STEPS_MM[1:])
    dataset.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
    return dataset


def _encoded(dataset: Dataset) -> bytes:
    content = io.BytesIO()
    dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()
