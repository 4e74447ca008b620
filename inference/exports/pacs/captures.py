"""A study's key images as secondary captures (PS3.3 A.8.1), which every PACS viewer can show."""

import io
import textwrap
from collections.abc import Iterator, Sequence

import highdicom as hd
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset

from candidscan.inference.analysis import Verdict
from candidscan.inference.exports.report.planes import KeyImage, draw_acquired_plane
from candidscan.inference.exports.report.study import key_images, legend
from candidscan.inference.fusion.answer import StudyResult
from candidscan.inference.fusion.wording import lesion_line
from candidscan.inference.product import NAME
from candidscan.inference.wording import AUTOMATIC

SHOWN_LESIONS = 3
SIDE_INCHES, BAND_INCHES, DOTS_PER_INCH = 4, 1, 192
LETTERS_IN_A_LINE = 80
HEAD_AND_FOOT = str.maketrans("SI", "HF")


def secondary_captures(study: StudyResult, remarks: Sequence[str]) -> list[Dataset]:
    """One series, with `remarks` burned in. Not yet filed under a patient or a study."""
    series_uid, captures = hd.UID(), []
    for number, (image, lines) in enumerate(_captioned(study), start=1):
        caption = [*lines, *remarks]
        capture: Dataset = hd.sc.SCImage(
            pixel_array=_drawn(image, caption),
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


def _captioned(study: StudyResult) -> Iterator[tuple[KeyImage, list[str]]]:
    answer, count = study.answer, len(study.answer.lesions)
    headline = answer.headline.removesuffix(".") + "."
    if answer.verdict is Verdict.CAUTION:
        headline += " Caution: see the report."
    if not count:
        yield key_images(study)[0], [headline, "The middle of the series."]
    if count > SHOWN_LESIONS:
        headline += f" The largest {SHOWN_LESIONS} of {count} lesions are shown."
    for index, lesion in enumerate(answer.lesions[:SHOWN_LESIONS]):
        for image in key_images(study, index):
            yield image, [headline, lesion_line(index + 1, lesion), legend(study)]


def _drawn(image: KeyImage, caption: Sequence[str]) -> NDArray[np.uint8]:
    """The caption lies under the scan, so that it hides none of it."""
    height = SIDE_INCHES + BAND_INCHES
    figure, band = Figure((SIDE_INCHES, height), DOTS_PER_INCH, facecolor="k"), BAND_INCHES / height
    draw_acquired_plane(figure.add_axes((0, band, 1, 1 - band)), image)
    text = "\n".join(textwrap.fill(line, LETTERS_IN_A_LINE) for line in caption)
    figure.text(0.02, band - 0.005, text, color="white", fontsize=6.5, va="top")
    figure.text(0.02, 0.01, f"{NAME} · {AUTOMATIC}", color="white", fontsize=6.5, weight="bold")
    figure.savefig(content := io.BytesIO(), format="tiff")
    return np.asarray(Image.open(content).convert("RGB"))
