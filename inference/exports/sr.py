"""A DICOM measurement report (PS3.16 TID 1500), marked as unverified."""

import highdicom as hd
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from candidscan.inference.analysis import Side
from candidscan.inference.exports.seg import NO_LESION, SERIES_NUMBER, Segment
from candidscan.inference.product import NAME
from candidscan.inference.wording import AUTOMATIC

HEAD_MRI = Code("24590-2", "LN", "MR Brain")
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
MILLILITRE = Code("ml", "UCUM", "milliliter")
LATERALITIES = {Side.LEFT: codes.SCT.Left, Side.RIGHT: codes.SCT.Right}
DEVICE_UID = generate_uid(entropy_srcs=[NAME])


def measurement_report(
    images: list[Dataset], seg: Dataset, segments: list[Segment], remarks: list[str], version: str
) -> Dataset:
    """Build the SR. The type is text in `remarks`, so that no system files it as a diagnosis."""
    device = sr.DeviceObserverIdentifyingAttributes(DEVICE_UID, name=NAME)
    algorithm = sr.AlgorithmIdentification(NAME, version)
    numbered = enumerate(segments, start=1)
    groups = [_group(each, number, seg, images, algorithm) for number, each in numbered]
    report = sr.MeasurementReport(
        observation_context=sr.ObservationContext(
            observer_device_context=sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=HEAD_MRI,
        imaging_measurements=groups or [_empty_group(algorithm)],
    )
    comments = sr.ContainerContentItem(EVALUATIONS, relationship_type="CONTAINS")
    comments.ContentSequence = sr.ContentSequence(
        [sr.TextContentItem(codes.DCM.Comment, text, "CONTAINS") for text in (AUTOMATIC, *remarks)]
    )
    report[0].ContentSequence.append(comments)
    return sr.Comprehensive3DSR(
        evidence=[*images, seg],
        content=report[0],
        series_instance_uid=hd.UID(),
        series_number=SERIES_NUMBER + 1,
        series_description=f"{NAME} report, automatic, research only",
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer=NAME,
        is_complete=True,
    )


def _group(
    segment: Segment,
    number: int,
    seg: Dataset,
    images: list[Dataset],
    algorithm: sr.AlgorithmIdentification,
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    sizes = (
        (codes.SCT.LongAxis, segment.longest_mm, codes.UCUM.Millimeter),
        (codes.SCT.PerpendicularAxis, segment.perpendicular_mm, codes.UCUM.Millimeter),
        (codes.SCT.Volume, segment.volume_ml, MILLILITRE),
    )
    sources = [
        sr.SourceImageForSegmentation(image.SOPClassUID, image.SOPInstanceUID)
        for image in images[segment.source_slices]
    ]
    laterality = LATERALITIES.get(segment.side) if segment.side else None
    return sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(segment.tracking_uid, segment.tracking_id),
        referenced_segment=sr.ReferencedSegment(
            seg.SOPClassUID, seg.SOPInstanceUID, number, source_images=sources
        ),
        finding_type=codes.SCT.Lesion,
        finding_sites=[sr.FindingSite(codes.SCT.Brain, laterality)],
        algorithm_id=algorithm,
        measurements=[sr.Measurement(*size) for size in sizes if size[1] is not None],
    )


def _empty_group(algorithm: sr.AlgorithmIdentification) -> sr.MeasurementsAndQualitativeEvaluations:
    """Return a group that measures nothing, since highdicom writes no SR without a group."""
    identifier = sr.TrackingIdentifier(identifier=NO_LESION)
    return sr.MeasurementsAndQualitativeEvaluations(identifier, algorithm_id=algorithm)
