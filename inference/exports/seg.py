"""A DICOM Segmentation with one segment for each outline."""

from dataclasses import dataclass, field
from typing import Any

import highdicom as hd
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.codedict import codes

from candidscan.inference.analysis import Side
from candidscan.inference.product import NAME, VERSION
from candidscan.inference.wording import AUTOMATIC

# High numbers sort after the scanner's own series.
SERIES_NUMBER = 9901
NO_LESION = "No lesion marked"
CORE_RGB, OUTER_RGB = (255, 176, 0), (0, 190, 255)


@dataclass(frozen=True)
class Segment:
    """What a SEG and its SR say of one outline."""

    label: str
    tracking_id: str
    source_slices: slice = field(default_factory=lambda: slice(None))
    side: Side | None = None
    longest_mm: float | None = None
    perpendicular_mm: float | None = None
    volume_ml: float | None = None
    rgb: tuple[int, int, int] = CORE_RGB
    tracking_uid: hd.UID = field(default_factory=hd.UID)


def segmentation(
    pixels: NDArray[Any], images: list[Dataset], segments: list[Segment], version: str
) -> Dataset:
    """Build the SEG. With no lesion marked it holds one empty segment, since it cannot have none.

    `pixels` are the source's (slice, row, column): segment numbers, or a last axis of masks.
    """
    described = enumerate(segments or [Segment(NO_LESION, "Lesion 1")], start=1)
    return hd.seg.Segmentation(
        source_images=images,
        pixel_array=pixels,
        segmentation_type="BINARY",
        segment_descriptions=[_described(each, number, version) for number, each in described],
        series_instance_uid=hd.UID(),
        series_number=SERIES_NUMBER,
        series_description=f"{NAME} outline, automatic, research only",
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer=NAME,
        manufacturer_model_name=NAME,
        software_versions=VERSION,
        device_serial_number="none",
        content_label="RESEARCH_ONLY",
        content_description=AUTOMATIC,
        omit_empty_frames=len(segments) > 1,
    )


def _described(segment: Segment, number: int, version: str) -> hd.seg.SegmentDescription:
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=segment.label,
        segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
        segmented_property_type=codes.SCT.Lesion,
        algorithm_type="AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            NAME, codes.DCM.ArtificialIntelligence, version
        ),
        tracking_uid=segment.tracking_uid,
        tracking_id=segment.tracking_id,
        anatomic_regions=[codes.SCT.Brain],
        display_color=hd.color.CIELabColor.from_rgb(*segment.rgb),
    )
