"""One DICOM file as rescaled 2D frames, each with its place in the patient."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut
from pydicom.pixels.decoders import JPEGExtended12BitDecoder

from candidscan.data.errors import UnreadableError
from candidscan.data.limits import MAX_PIXEL_ASPECT
from candidscan.data.readers.dicom.header import (
    decoded_size,
    image_type,
    is_secondary_capture,
    storage_class,
    uih_tiles,
)
from candidscan.data.readers.dicom.jpeg import check_codestreams
from candidscan.data.readers.dicom.origin import SourceImage
from candidscan.data.readers.dicom.values import (
    calendar_date,
    clock_time,
    decimal,
    decimals,
    text,
    whole_number,
)
from candidscan.data.readers.picture import to_grey
from candidscan.data.scan import Intensities

PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
COMPONENTS = {"P": "PHASE", "R": "REAL", "I": "IMAGINARY"}

JPEGExtended12BitDecoder.add_plugin("gdcm12", (f"{__package__}.jpeg", "decode_frame"))
# A geometry beyond these is damage, and would overflow the matrices made from it.
SMALLEST_SPACING_MM, LARGEST_MM = 1e-5, 1e5


@dataclass(frozen=True, eq=False)
class Placement:
    """The image plane of PS3.3 C.7.6.2, in LPS millimetres."""

    position: NDArray[np.float64]
    along_row: NDArray[np.float64]
    down_column: NDArray[np.float64]

    @property
    def normal(self) -> NDArray[np.float64]:
        return np.asarray(np.cross(self.along_row, self.down_column), np.float64)


@dataclass(frozen=True, eq=False)
class DicomFrame:
    values: NDArray[Any]
    """Rescaled. Small whole numbers stay so until they are stacked, which halves the memory."""
    placement: Placement | None
    spacing_mm: tuple[float, float] | None
    """Between rows, then between columns."""
    number: int | None
    acquisition: tuple[int, int]
    """The temporal position (PS3.3 C.7.6.16.2.2) and the AcquisitionNumber; 0 where unstated."""
    time: str
    """When it was acquired, as text that sorts. It can differ from slice to slice."""
    volume_order: tuple[float, ...]
    """Of frames at one position that agree in the two above, the lowest is the first volume's."""
    step_mm: float | None
    """The stated distance between slices, which the positions may belie."""
    thickness_mm: float | None
    contrast: tuple[str, ...]
    """Echo and component: frames that differ in these are different images of one place."""
    image: SourceImage
    encoding: str
    inverted: bool
    burned_in_text: bool
    invalid_tags: tuple[str, ...]
    """The keywords of geometry tags that hold something other than valid numbers."""
    colour: Intensities | None = None
    """For a colour frame, the values over its channels."""
    coloured: NDArray[np.bool_] | None = None


def read_frames(source: str, dataset: Dataset) -> Iterator[DicomFrame]:
    if not any(dataset.get(keyword) for keyword in PIXEL_KEYWORDS):
        raise UnreadableError(source, "the DICOM file has no pixel data, or is cut short")
    count = decoded_size(source, dataset).images
    check_codestreams(source, dataset)
    try:
        pixels = dataset.pixel_array
    except (RuntimeError, NotImplementedError) as error:
        cause = f"its pixels ({dataset.file_meta.TransferSyntaxUID.name}) cannot be decoded"
        raise UnreadableError(source, cause) from error
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, dataset)
        pixels = pixels >> 8 if pixels.dtype.itemsize == 2 else pixels
    for index, stored in enumerate(pixels if count > 1 else [pixels]):
        yield _frame(source, dataset, index, stored, multi_frame=count > 1)


def _frame(
    source: str, dataset: Dataset, index: int, stored: NDArray[Any], *, multi_frame: bool
) -> DicomFrame:
    per_frame = (dataset.get("PerFrameFunctionalGroupsSequence") or [])[index : index + 1]

    def macro(keyword: str) -> Dataset:
        """Where this frame's attributes stand: a functional group (PS3.3 C.7.6.16) or the top."""
        for groups in (*per_frame, *(dataset.get("SharedFunctionalGroupsSequence") or [])):
            if groups.get(keyword):
                item: Dataset = groups[keyword][0]
                return item
        return dataset

    if stored.ndim == 3:
        (values, coloured), colour = to_grey(stored), Intensities.of(stored)
    else:
        values = _rescaled(source, stored, macro("PixelValueTransformationSequence"))
        coloured, colour = None, None

    # A screen capture may copy the geometry of the image it shows, but its pixels do not obey it.
    measurable = not is_secondary_capture(dataset)
    measures, content = macro("PixelMeasuresSequence"), macro("FrameContentSequence")
    position_holder = macro("PlanePositionSequence")
    placed = measurable and not (multi_frame and position_holder is dataset)
    invalid: list[str] = []
    spacing_mm = _spacing_mm(measures, invalid) if measurable else None
    orientation_holder = macro("PlaneOrientationSequence")
    placement = _placement(position_holder, orientation_holder, invalid) if placed else None
    number = index + 1 if multi_frame else whole_number(dataset, "InstanceNumber")
    echo = macro("MREchoSequence").get("EffectiveEchoTime") or dataset.get("EchoNumbers")
    component = macro("MRImageFrameTypeSequence").get("ComplexImageComponent") or next(
        (COMPONENTS[word] for word in image_type(dataset)[2:] if word in COMPONENTS), "MAGNITUDE"
    )
    return DicomFrame(
        values=np.nan_to_num(values, copy=False, posinf=0, neginf=0),
        placement=placement,
        spacing_mm=spacing_mm,
        number=number,
        acquisition=_acquisition(dataset, content),
        time=_time(dataset),
        volume_order=_volume_order(dataset, content),
        step_mm=abs(decimal(measures, "SpacingBetweenSlices") or 0) or None,
        thickness_mm=abs(decimal(measures, "SliceThickness") or 0) or None,
        contrast=(str(echo), str(component)),
        image=SourceImage(
            storage_class(dataset),
            str(dataset.get("SOPInstanceUID", "")),
            index + 1 if multi_frame else None,
            series_uid=text(dataset, "SeriesInstanceUID"),
        ),
        encoding=dataset.file_meta.TransferSyntaxUID,
        inverted=dataset.PhotometricInterpretation == "MONOCHROME1",
        burned_in_text=text(dataset, "BurnedInAnnotation").upper() in ("YES", "Y"),
        invalid_tags=tuple(invalid),
        colour=colour,
        coloured=coloured,
    )


def _rescaled(source: str, stored: NDArray[Any], holder: Dataset) -> NDArray[Any]:
    """The Modality LUT of PS3.3 C.11.1."""
    if holder.get("ModalityLUTSequence"):
        stored = apply_modality_lut(stored, holder)
    else:
        slope = _factor(source, holder, "RescaleSlope", 1) or 1
        intercept = _factor(source, holder, "RescaleIntercept", 0)
        if (slope, intercept) != (1, 0):
            stored = stored * np.float64(slope) + intercept
    return stored if stored.itemsize <= 2 else stored.astype(np.float32, copy=False)


def _factor(source: str, holder: Dataset, keyword: str, unstated: float) -> float:
    value = decimal(holder, keyword) if text(holder, keyword) else unstated
    if value is None:
        raise UnreadableError(source, f"its {keyword} is not a number")
    return value


def _acquisition(dataset: Dataset, content: Dataset) -> tuple[int, int]:
    position = whole_number(content, "TemporalPositionIndex")
    position = position or whole_number(dataset, "TemporalPositionIdentifier")
    return position or 0, whole_number(dataset, "AcquisitionNumber") or 0


def _time(dataset: Dataset) -> str:
    day, time = calendar_date(dataset, "AcquisitionDate"), clock_time(dataset, "AcquisitionTime")
    return f"{day or ''} {time}" if time else text(dataset, "AcquisitionDateTime")


def _volume_order(dataset: Dataset, content: Dataset) -> tuple[float, ...]:
    """Return the file's number, and then the frame's place in the file's own dimensions."""
    dimensions = text(content, "DimensionIndexValues").split("\\")
    indices = (int(index) for index in dimensions if index.isdecimal())
    return (whole_number(dataset, "InstanceNumber") or 0, *indices)


def _numbers(
    holder: Dataset, keyword: str, count: int, invalid: list[str]
) -> NDArray[np.float64] | None:
    values = decimals(holder, keyword, count)
    if values is not None and (np.abs(values) <= LARGEST_MM).all():
        return values
    invalid += [keyword] if text(holder, keyword) else []
    return None


def _spacing_mm(holder: Dataset, invalid: list[str]) -> tuple[float, float] | None:
    spacing = _numbers(holder, "PixelSpacing", 2, invalid)
    if spacing is None:
        return None
    if spacing.min() < max(SMALLEST_SPACING_MM, spacing.max() / MAX_PIXEL_ASPECT):
        invalid.append("PixelSpacing")
        return None
    return float(spacing[0]), float(spacing[1])


def _placement(
    position_holder: Dataset, orientation_holder: Dataset, invalid: list[str]
) -> Placement | None:
    """Return where the frame lies in the patient, or None if the header does not say.

    A UIH grid states a position for each tile and none for the sheet, so the first stands in.
    """
    if tiles := uih_tiles(position_holder):
        position_holder = tiles[0]
    position = _numbers(position_holder, "ImagePositionPatient", 3, invalid)
    cosines = _numbers(orientation_holder, "ImageOrientationPatient", 6, invalid)
    if position is None or cosines is None:
        return None
    placement = Placement(position, cosines[:3], cosines[3:])
    if np.isclose(np.linalg.norm(placement.normal), 1, atol=0.01):
        return placement
    invalid.append("ImageOrientationPatient")
    return None
