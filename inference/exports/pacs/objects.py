"""Which objects a study's answer gives, what they say, and where a PACS lists them."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum

import highdicom as hd
import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian

from candidscan.data.readers.dicom.origin import Origin
from candidscan.inference.analysis import Result
from candidscan.inference.exports.dicom import encoded, seg_and_sr
from candidscan.inference.exports.key_images import captioned_images
from candidscan.inference.exports.pdf.result import result_pdf
from candidscan.inference.exports.planes import captioned_png
from candidscan.inference.exports.references import file_with
from candidscan.inference.exports.seg import SERIES_NUMBER
from candidscan.inference.fusion.answer import StudyResult
from candidscan.inference.presentation import Presentation
from candidscan.inference.product import NAME, VERSION
from candidscan.inference.wording import AUTOMATIC
from candidscan.models.card import ModelCard

UPDATE_STEP = 10
REPLACES = (
    "Update of {:%Y-%m-%d %H:%M}, after more images came. It replaces any earlier result. "
    "The last was version {} of {:%Y-%m-%d %H:%M}."
)
INCOMPLETE = "Incomplete: only part of the study was analysed. An update follows if more comes."
NOT_RULED_OUT = "This does not rule out a tumour or any other disease."
NO_CHANGE = "This PDF does not compare the study with an earlier one."
MOVED = "The DICOM outline is carried over onto {}, since the reference series came earlier."
NO_OUTLINE = "No DICOM outline (SEG) or measurement report (SR) comes with this result, since {}."
CAME_EARLIER = "the series that they would refer to came earlier, and its UIDs were not kept"
NO_POSITIONS = "the images state no position"
HEAD_AND_FOOT = str.maketrans("SI", "HF")


class Kind(StrEnum):
    """In the order of their series numbers."""

    SEG = "seg"
    SR = "sr"
    PDF = "pdf"
    IMAGES = "images"


TITLES = {Kind.SEG: "outline", Kind.SR: "report", Kind.PDF: "PDF", Kind.IMAGES: "key images"}
Files = list[tuple[Kind, bytes]]


@dataclass(frozen=True)
class Replaced:
    """The result that an update takes the place of."""

    version: int
    made_at: datetime


@dataclass(frozen=True, repr=False)
class PacsObjects:
    """Builds the DICOM files that a PACS is sent for one study. Each call makes new UIDs."""

    study: StudyResult
    origins: Mapping[int, Origin]
    """By series, where known. There is at least one, and the first names the patient."""
    cards: Sequence[ModelCard]
    title: str
    field_accuracy: str
    replaces: Replaced | None = None
    made_at: datetime = field(default_factory=datetime.now)
    """In local time, as DICOM's times are."""

    def seg_and_sr(self) -> Files:
        """Return both, or neither if they have no series to lie on. Raises UnreadableError."""
        index = self._outlined_series()
        if index is None:
            return []
        remarks = [*self._remarks(), *self._notes(), f"{NAME} {self.title}."]
        seg, sr = seg_and_sr(self._identified(), index, remarks)
        pair = {Kind.SEG: seg, Kind.SR: sr}
        return [self._filed(kind, dcmread(io.BytesIO(each))) for kind, each in pair.items()]

    def pdf(self) -> Files:
        """Return the PDF that the page offers, with the patient's name on it."""
        study, remarks = self._identified(), [*self._remarks(), *self._notes()]
        pdf = result_pdf(study, self.cards, self.title, self.field_accuracy, [NO_CHANGE], remarks)
        return [self._filed(Kind.PDF, encapsulated_pdf(pdf))]

    def key_images(self) -> Files:
        """Return at least one picture, since some viewers show nothing else."""
        captures = _secondary_captures(self.study, list(self._remarks()))
        return [self._filed(Kind.IMAGES, capture) for capture in captures]

    def _remarks(self) -> Iterator[str]:
        if not self.study.answer.finding:
            yield NOT_RULED_OUT
        if self.study.answer.complete is False:
            yield INCOMPLETE
        if self.replaces:
            yield REPLACES.format(self.made_at, self.replaces.version, self.replaces.made_at)

    def _notes(self) -> Iterator[str]:
        """Say why the SEG is missing, or does not lie on the reference series."""
        reference, index = self.study.answer.reference, self._outlined_series()
        if reference is None:
            return
        if index is None:
            yield NO_OUTLINE.format(NO_POSITIONS if reference in self.origins else CAME_EARLIER)
        elif index != reference:
            yield MOVED.format(Presentation.of(self.study).name_of(index))

    def _outlined_series(self) -> int | None:
        """Return the reference or a series in register with it, if its images can be named."""
        reference = self.study.answer.reference
        if reference is None:
            return None
        for index in (reference, *self.study.registrations):
            if index in self.origins and self.study.series[index].scan.grid:
                return index
        return None

    def _identified(self) -> StudyResult:
        def identified(index: int, result: Result) -> Result:
            origin = self.origins.get(index, self._patient)
            return replace(result, scan=replace(result.scan, origin=origin))

        series = tuple(identified(*each) for each in enumerate(self.study.series))
        return replace(self.study, series=series)

    @property
    def _patient(self) -> Origin:
        """The patient's and the study's tags, without any image."""
        first = next(iter(self.origins.values()))
        return Origin(first.study, first.tags)

    def _filed(self, kind: Kind, dataset: Dataset) -> tuple[Kind, bytes]:
        file_with(dataset, self._patient.tags)
        is_update, is_incomplete = self.replaces is not None, self.study.answer.complete is False
        title = TITLES[kind] + ", update" * is_update + ", PARTIAL" * is_incomplete
        dataset.SeriesDescription = f"{NAME} {title}, automatic, research only"
        dataset.SeriesNumber = SERIES_NUMBER + list(Kind).index(kind) + UPDATE_STEP * is_update
        dataset.SeriesDate, dataset.SeriesTime = f"{self.made_at:%Y%m%d %H%M%S}".split()
        dataset.ManufacturerModelName, dataset.SoftwareVersions = NAME, VERSION
        return kind, encoded(dataset)


def encapsulated_pdf(pdf: bytes) -> Dataset:
    """Wrap a PDF as DICOM (PS3.3 A.45.1), not yet filed under a patient or a study."""
    dataset = hd.SOPClass(
        study_instance_uid=hd.UID(),
        series_instance_uid=hd.UID(),
        series_number=1,
        sop_instance_uid=hd.UID(),
        sop_class_uid=EncapsulatedPDFStorage,
        instance_number=1,
        modality="DOC",
        manufacturer=NAME,
        transfer_syntax_uid=ExplicitVRLittleEndian,
    )
    dataset.ConversionType, dataset.BurnedInAnnotation = "WSD", "YES"
    dataset.AcquisitionDateTime, dataset.ConceptNameCodeSequence = None, []
    dataset.DocumentTitle, dataset.VerificationFlag = f"{NAME}: {AUTOMATIC}", "UNVERIFIED"
    dataset.MIMETypeOfEncapsulatedDocument = "application/pdf"
    dataset.EncapsulatedDocument = pdf + b"\0" * (len(pdf) % 2)
    dataset.EncapsulatedDocumentLength = len(pdf)
    return dataset


def _secondary_captures(study: StudyResult, remarks: Sequence[str]) -> list[Dataset]:
    """Return the key images as secondary captures (PS3.3 A.8.1), which every viewer can show.

    They are one series with `remarks` burned in, not yet filed under a patient or a study.
    """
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
