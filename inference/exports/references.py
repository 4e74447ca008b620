"""Tying an exported DICOM object to its source: the patient, the study and the images.

highdicom wants one plain image for each slice. A source may instead hold many frames, echoes or
tiles in one file, and its tags may break the standard. So highdicom is given stand-ins, and what
it made of them is then put right.
"""

from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy

import numpy as np
from highdicom import UID
from pydicom import DataElement, Dataset
from pydicom.config import IGNORE
from pydicom.datadict import dictionary_VR
from pydicom.uid import MRImageStorage
from pydicom.valuerep import format_number_as_ds

from candidscan.data.geometry import LPS_TO_RAS
from candidscan.data.readers.dicom.origin import FILING_KEYWORDS, SourceImage
from candidscan.data.readers.dicom.values import calendar_date, clock_time, text
from candidscan.data.scan import Scan

UTF_8 = "ISO_IR 192"
# Lists of whole files, as opposed to references to one frame.
FILE_LISTS = ("ReferencedInstanceSequence", "ReferencedSOPSequence", "SourceImageSequence")


class StandIns:
    """One plain image for each slice of a DICOM scan, and the true image behind each."""

    def __init__(self, scan: Scan) -> None:
        origin, grid = scan.origin, scan.grid
        assert origin
        assert grid
        self._tags, shared = origin.tags, Dataset()
        for keyword in FILING_KEYWORDS:
            setattr(shared, keyword, None)
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
            setattr(shared, keyword, text(origin.tags, keyword) or UID())
        lossy = text(origin.tags, "LossyImageCompression")
        if lossy in ("00", "01"):
            shared.LossyImageCompression = lossy
        along_row, down_column, _ = (LPS_TO_RAS @ grid.source_to_ras_mm)[:3, :3].T
        col_mm, row_mm = np.linalg.norm([along_row, down_column], axis=1)
        shared.SOPClassUID, shared.Modality = MRImageStorage, "MR"
        shared.Columns, shared.Rows, _ = grid.source_shape
        shared.ImageOrientationPatient = _decimals(*along_row / col_mm, *down_column / row_mm)
        shared.PixelSpacing = _decimals(row_mm, col_mm)
        (shared.SliceThickness,) = _decimals(scan.spacing.between_slices or 1)

        self._series_uids = {image.instance_uid: image.series_uid for image in origin.images}
        self.images: list[Dataset] = []
        self._sources: dict[str, SourceImage] = {}
        for source, position in zip(origin.images, origin.positions_lps_mm, strict=True):
            image = deepcopy(shared)
            image.SOPInstanceUID, image.ImagePositionPatient = UID(), _decimals(*position)
            self.images.append(image)
            self._sources[image.SOPInstanceUID] = source

    def put_right(self, dataset: Dataset) -> None:
        """Give an object that was made from the stand-ins its true patient and references."""
        self._resolved(dataset)
        file_with(dataset, self._tags)

    def _resolved(self, dataset: Dataset, *, by_frame: bool = False) -> Dataset:
        for element in dataset:
            if element.VR == "SQ":
                inner = by_frame or element.keyword in (
                    "DerivationImageSequence",
                    "ContentSequence",
                )
                items = [self._resolved(item, by_frame=inner) for item in element.value]
                if element.keyword in FILE_LISTS and not inner:
                    element.value = list({i.ReferencedSOPInstanceUID: i for i in items}.values())
                if element.keyword == "ReferencedSeriesSequence":
                    element.value = [part for item in items for part in self._by_true_series(item)]
        source = self._sources.get(dataset.get("ReferencedSOPInstanceUID", ""))
        if source:
            dataset.ReferencedSOPClassUID = source.class_uid
            dataset.ReferencedSOPInstanceUID = source.instance_uid
            if by_frame and source.frame_number:
                dataset.ReferencedFrameNumber = source.frame_number
            if source.is_tile and "SpatialLocationsPreserved" in dataset:
                dataset.SpatialLocationsPreserved = "NO"
        return dataset

    def _by_true_series(self, item: Dataset) -> Iterator[Dataset]:
        """Slices that were read as one series can each have a series UID of their own."""
        keyword = next(keyword for keyword in FILE_LISTS if keyword in item)
        by_series = defaultdict(list)
        for file in item[keyword].value:
            series_uid = self._series_uids.get(file.ReferencedSOPInstanceUID)
            by_series[series_uid or item.SeriesInstanceUID].append(file)
        for series_uid, files in by_series.items():
            part = Dataset()
            part.SeriesInstanceUID = series_uid
            setattr(part, keyword, files)
            yield part


def _decimals(*values: float) -> list[str]:
    return [format_number_as_ds(round(float(value), 8)) for value in values]


def file_with(dataset: Dataset, source_tags: Dataset) -> None:
    """Copy the tags by which a PACS files an object, in UTF-8, which can hold any name.

    Dates and times are made valid, or left empty if they are none. Names and IDs stay as they
    are even where they break a rule, since a PACS matches on them.
    """
    dataset.SpecificCharacterSet = UTF_8
    for keyword in (*FILING_KEYWORDS, "IssuerOfPatientID", "StudyDescription"):
        value = _value(source_tags, keyword)
        if value or (keyword in FILING_KEYWORDS and keyword != "StudyInstanceUID"):
            dataset.add(DataElement(keyword, dictionary_VR(keyword), value, validation_mode=IGNORE))


def _value(tags: Dataset, keyword: str) -> str | None:
    if keyword.endswith("Date"):
        date = calendar_date(tags, keyword)
        return date.isoformat().replace("-", "") if date else None
    if keyword.endswith("Time"):
        return clock_time(tags, keyword)
    stated = text(tags, keyword)
    if keyword == "PatientSex":
        return {"M": "M", "MALE": "M", "F": "F", "FEMALE": "F", "O": "O"}.get(stated.upper())
    return stated
