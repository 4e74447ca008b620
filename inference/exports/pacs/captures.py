"""A study's key images as secondary captures (PS3.3 A.8.1), which every PACS viewer can show."""

import io
from collections.abc import Sequence

import highdicom as hd
import numpy as np
from PIL import Image
from pydicom import Dataset

from candidscan.inference.exports.key_images import captioned_images
from candidscan.inference.exports.planes import captioned_png
from candidscan.inference.fusion.answer import StudyResult
from candidscan.inference.product import NAME
from candidscan.inference.wording import AUTOMATIC

HEAD_AND_FOOT = str.maketrans("SI", "HF")


def secondary_captures(study: StudyResult, remarks: Sequence[str]) -> list[Dataset]:
    """Return one series with `remarks` burned in, not yet filed under a patient or a study."""
    series_uid, captures = hd.UID(), []
    for number, (image, lines) in enumerate(captioned_images(study), start=1):
        caption = [*lines, *remarks]
        picture = Image.open(io.BytesIO(captioned_png(image, caption)))
        capture: Dataset = hd.sc.SCImage(
            pixel_array=np.asarray(picture.convert("RGB")),
            photometric_interpretation="RGB",
            bits_allocated=8,
            coordinate_system="PATIENT",
            study_instance_uid=hd.UID(),
            series_instance_uid=series_uid,
            series_number=1,
            sop_instance_uid=hd.UID(),
            instance_number=number,
            manufacturer=NAME,
            patient_orientation=("L", "P"),
        )
        # highdicom insists on single letters, but a scan can be oblique or state no orientation.
        right_and_bottom = image.scan.edge_letters[1:3]
        capture.PatientOrientation = [each.translate(HEAD_AND_FOOT) for each in right_and_bottom]
        capture.ConversionType, capture.Laterality = "WSD", None
        capture.ImageComments = "\r\n".join([AUTOMATIC, *caption])
        captures.append(capture)
    return captures
