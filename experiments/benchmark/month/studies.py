"""DICOM studies made from the corpus: real heads, each time placed anew and with fresh noise."""

import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset
from pydicom.uid import MRImageStorage

from candidscan.data.errors import UnreadableError
from candidscan.data.tables.manifest import Case, read_manifest
from candidscan.experiments.benchmark.month.planted import plant, planted_uid

SOURCE = "lgg"
SLICES, SLICE_MM, FIELD_MM = 25, 6, 240
DESCRIPTIONS = {"T1c": "AX T1 POST", "FLAIR": "AX FLAIR"}
IMAGES = SLICES * len(DESCRIPTIONS)
LARGEST_TURN_DEGREES, LARGEST_SHIFT, LARGEST_ZOOM = 8, 0.02, 0.05
GAIN, NOISE = 8, 8
"""From the corpus's 8 bits to a scanner's range; and the noise there, which is one grey level."""

Head = dict[str, list[Case]]
"""One patient's slices, by sequence."""


@dataclass(frozen=True)
class Scanner:
    hospital: str
    """Whose images it shows, by the manifest's `site`. The rest is made up."""
    manufacturer: str
    model: str
    tesla: float


SCANNERS = (
    Scanner("DU", "GE MEDICAL SYSTEMS", "Signa HDxt", 1.5),
    Scanner("HT", "SIEMENS", "Skyra", 3),
)


class Studies:
    """`count` studies, numbered from 0. The second half is from the second scanner.

    Raises UnreadableError if the corpus lacks their images.
    """

    def __init__(self, corpus: Path, count: int, matrix_px: int) -> None:
        self.count, self.matrix_px = count, matrix_px
        manifest = corpus / SOURCE / "manifest.csv"
        cases = read_manifest(manifest)
        self._heads = [_heads(cases, scanner.hospital) for scanner in SCANNERS]
        if not all(self._heads):
            sites = " and ".join(scanner.hospital for scanner in SCANNERS)
            raise UnreadableError(str(manifest), f"it lacks FLAIR and T1c of the sites {sites}")

    @property
    def pixel_bytes(self) -> int:
        """Of all the studies."""
        return self.count * IMAGES * 2 * self.matrix_px**2

    def scanner_of(self, study: int) -> int:
        return int(study >= self.count // 2)

    def files(self, study: int) -> Iterator[bytes]:
        """The same number gives the same files."""
        rng, scanner = np.random.default_rng(study), self.scanner_of(study)
        head = self._heads[scanner][rng.integers(len(self._heads[scanner]))]
        age, sex = head["FLAIR"][0].age, head["FLAIR"][0].text("sex")
        depths = np.linspace(0, max(_depths(head["FLAIR"])), SLICES)
        turn, zoom, *shift = rng.uniform(-1, 1, 4)
        for series, (sequence, description) in enumerate(DESCRIPTIONS.items(), start=1):
            dataset = self._header(SCANNERS[scanner], description)
            plant(dataset, study, scanner)
            dataset.PatientAge, dataset.PatientSex = f"{age:03.0f}Y" if age else "", sex
            dataset.SeriesInstanceUID, dataset.SeriesNumber = planted_uid(study, series), series
            moved = turn + rng.uniform(-0.2, 0.2)  # as a patient does between two series
            for image, depth in enumerate(depths, start=1):
                nearest = head[sequence][np.abs(_depths(head[sequence]) - depth).argmin()]
                placed = self._placed(nearest.image, moved, zoom, np.array(shift))
                noisy = np.abs(GAIN * placed + NOISE * rng.standard_normal(placed.shape, "f4"))
                dataset.set_pixel_data(noisy.astype(np.uint16), "MONOCHROME2", 12)
                dataset.SOPInstanceUID = planted_uid(study, series, image)
                dataset.InstanceNumber = image
                dataset.ImagePositionPatient = [-FIELD_MM / 2, -FIELD_MM / 2, SLICE_MM * image]
                content = io.BytesIO()
                dataset.save_as(content, enforce_file_format=True)
                yield content.getvalue()

    def _header(self, scanner: Scanner, description: str) -> Dataset:
        dataset = Dataset()
        dataset.SOPClassUID, dataset.Modality = MRImageStorage, "MR"
        dataset.ImageType, dataset.BodyPartExamined = ["ORIGINAL", "PRIMARY", "OTHER"], "BRAIN"
        dataset.Manufacturer, dataset.ManufacturerModelName = scanner.manufacturer, scanner.model
        dataset.MagneticFieldStrength, dataset.SeriesDescription = scanner.tesla, description
        dataset.StudyTime, dataset.SliceThickness = "120000", SLICE_MM
        dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        dataset.PixelSpacing = [round(FIELD_MM / self.matrix_px, 6)] * 2
        return dataset

    def _placed(
        self, picture: Path, turn: float, zoom: float, shift: NDArray[np.float64]
    ) -> NDArray[np.float32]:
        """The three changes run from about -1 to 1."""
        with Image.open(picture) as opened:
            pixels = np.asarray(opened.convert("L"), np.float32)
        side, centre = self.matrix_px, np.array(pixels.shape[::-1]) / 2
        scale = (1 + LARGEST_ZOOM * zoom) * side / max(pixels.shape)
        matrix = cv2.getRotationMatrix2D(tuple(centre), LARGEST_TURN_DEGREES * turn, scale)
        matrix[:, 2] += side * (0.5 + LARGEST_SHIFT * shift) - centre
        return np.asarray(cv2.warpAffine(pixels, matrix, (side, side)), np.float32)


def _heads(cases: list[Case], hospital: str) -> list[Head]:
    patients: dict[str, Head] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        if case.text("site") == hospital:
            patients[case.patient_id][case.text("sequence")].append(case)
    return [head for head in patients.values() if head.keys() >= DESCRIPTIONS.keys()]


def _depths(slices: list[Case]) -> NDArray[np.float64]:
    return np.array([case.slice_index for case in slices], float)
