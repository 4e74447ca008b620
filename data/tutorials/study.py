"""A clinician's files: the study that the app offers as its synthetic sample."""

from pathlib import Path

from candidscan.data.phantom import phantom
from candidscan.data.sample import dicom_image


def write_study(folder: Path) -> None:
    """Write one DICOM file for each slice of the contrast T1 and the FLAIR."""
    for sequence, volume in phantom().images.items():
        for index, pixels in enumerate(volume):
            path = folder / f"{sequence}-{index + 1:02}.dcm"
            dicom_image(pixels, sequence, index).save_as(path, enforce_file_format=True)
