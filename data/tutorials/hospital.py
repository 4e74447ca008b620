"""What a hospital holds: studies, a made-up product's outlines, and the final diagnoses."""

from pathlib import Path

import highdicom
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from candidscan.data.phantom import NO_MASS, STEPS_MM, phantom
from candidscan.data.sample import dicom_image
from candidscan.data.tables.spreadsheet import write_table
from candidscan.data.vocabulary import Label, Sequence

STUDIES, TUMOURS = 12, 4
MISSED, UNANSWERED = 0, 11
"""The numbers of the study whose tumour the product misses, and of the one that it leaves out."""
THINNING = 2
"""Only every second slice of the phantom is kept, which halves the wait for the analyses."""
MANUFACTURER, PRODUCT, VERSION = "Example Imaging", "TumourFinder", "1.0"
ABNORMAL = Code("49755003", "SCT", "Morphologically abnormal structure")
NEOPLASM = Code("108369006", "SCT", "Neoplasm")
ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")


def write_hospital(folder: Path) -> None:
    """Write `diagnoses.csv`, and under `studies` each FLAIR series with the product's SEG."""
    rng, diagnoses = np.random.default_rng(0), []
    with_mass, without = phantom(), phantom(NO_MASS)
    for number in range(STUDIES):
        accession, has_tumour = f"SYN{number + 1:02}", number < TUMOURS
        head = with_mass if has_tumour else without
        flair = head.images[Sequence.FLAIR][::THINNING]
        # A site counts studies with the same pixels once.
        images = _images(flair + rng.integers(8, size=flair.shape, dtype=np.uint16), accession)
        study = folder / "studies" / accession
        study.mkdir(parents=True)
        for image in images:
            image.save_as(study / f"flair-{image.InstanceNumber:02}.dcm", enforce_file_format=True)
        if number != UNANSWERED:
            marked = head.abnormality[::THINNING] & (number != MISSED)
            _segmentation(images, marked).save_as(study / "product.dcm")
        diagnosis = Label.GLIOMA if has_tumour else Label.NONE
        diagnoses.append({"accession": accession, "diagnosis": diagnosis})
    write_table(folder / "diagnoses.csv", ["accession", "diagnosis"], diagnoses)


def _images(volume: NDArray[np.uint16], accession: str) -> list[Dataset]:
    images = [
        dicom_image(pixels, Sequence.FLAIR, index, accession, THINNING * STEPS_MM[0])
        for index, pixels in enumerate(volume)
    ]
    for image in images:
        image.AccessionNumber = accession
        # A SEG copies these, so they must be there, if only empty.
        for keyword in ("PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime"):
            setattr(image, keyword, "")
    return images


def _segmentation(images: list[Dataset], marked: NDArray[np.bool_]) -> Dataset:
    algorithm = highdicom.AlgorithmIdentificationSequence(PRODUCT, ARTIFICIAL_INTELLIGENCE, VERSION)
    segment = highdicom.seg.SegmentDescription(
        1, "Tumour", ABNORMAL, NEOPLASM, "AUTOMATIC", algorithm
    )
    study = images[0].StudyInstanceUID
    return highdicom.seg.Segmentation(
        source_images=images,
        pixel_array=marked,
        segmentation_type="BINARY",
        segment_descriptions=[segment],
        series_instance_uid=generate_uid(entropy_srcs=[study, PRODUCT, "series"]),
        series_number=100,
        sop_instance_uid=generate_uid(entropy_srcs=[study, PRODUCT]),
        instance_number=1,
        manufacturer=MANUFACTURER,
        manufacturer_model_name=PRODUCT,
        software_versions=VERSION,
        device_serial_number="1",
        omit_empty_frames=bool(marked.any()),
    )
