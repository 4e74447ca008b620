"""The objects that an outside product would send, written by highdicom or tag by tag."""

import io
from copy import deepcopy

import highdicom as hd
import numpy as np
import pydicom
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import ExplicitVRLittleEndian, RTStructureSetStorage, generate_uid

from candidscan.data.readers.dicom.origin import FILING_KEYWORDS
from tests.builders import dicom_bytes

MAKER = {"manufacturer": "Acme AI", "manufacturer_model_name": "Brain", "software_versions": "2.1"}
ABNORMAL, NORMAL = codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.AnatomicalStructure
TUMOUR = ("Lesion 1", codes.SCT.Neoplasm, ABNORMAL)
OEDEMA = ("Around", codes.SCT.Edema, ABNORMAL)
VENTRICLE = ("Left", Code("35764002", "SCT", "Brain ventricle"), NORMAL)


def own_code(meaning):
    return Code(str(len(meaning)), "99ACME", meaning)


def _sources(series):
    sources = deepcopy(series)
    for each in sources:
        for keyword in FILING_KEYWORDS:
            each.setdefault(keyword, None)
        each.setdefault("SliceThickness", 5)
    return sources


def _new_object(options):
    uids = {"series_instance_uid": hd.UID(), "sop_instance_uid": hd.UID()}
    return uids | {"series_number": 700, "instance_number": 1} | MAKER | options


def _as_sent(dataset):
    return pydicom.dcmread(io.BytesIO(dicom_bytes(dataset)))


def seg_of(series, pixels, segments=(TUMOUR,), kind="BINARY", **options):
    """`pixels` are the series' (slice, row, column), or a highdicom volume with its own grid."""
    algorithm = hd.AlgorithmIdentificationSequence("net", codes.DCM.ArtificialIntelligence, "7")
    described = [
        hd.seg.SegmentDescription(number, label, category, code, "AUTOMATIC", algorithm)
        for number, (label, code, category) in enumerate(segments, start=1)
    ]
    options = _new_object({"device_serial_number": "1"} | options)
    return _as_sent(hd.seg.Segmentation(_sources(series), pixels, kind, described, **options))


def group(name, finding=None, *sizes, **evaluations):
    """Each size is a number and its unit, for a volume, or begins with the measurement's name."""
    named = [size if len(size) == 3 else ("Volume", *size) for size in sizes]
    return sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(identifier=name),
        finding_type=own_code(finding) if isinstance(finding, str) else finding,
        measurements=[
            sr.Measurement(own_code(words), number, Code(unit, "UCUM", unit))
            for words, number, unit in named
        ],
        qualitative_evaluations=[
            sr.QualitativeEvaluation(_concept(question), own_code(value))
            for question, value in evaluations.items()
        ],
    )


def _concept(words):
    return codes.DCM.Finding if words == "Finding" else own_code(words.replace("_", " "))


def report_of(series, *groups, seg=None, **options):
    device = sr.DeviceObserverIdentifyingAttributes(hd.UID())
    context = sr.ObservationContext(
        observer_device_context=sr.ObserverContext(codes.DCM.Device, device)
    )
    content = sr.MeasurementReport(context, Code("24590-2", "LN", "MR Brain"), list(groups))
    evidence = [*_sources(series), *([seg] if seg else [])]
    return _as_sent(sr.Comprehensive3DSR(evidence, content[0], **_new_object(options)))


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def structure_set_of(series, **regions):
    """Each region is a list of contours, as corners in LPS millimetres."""
    first = _sources(series[:1])[0]
    outlined = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=first.SeriesInstanceUID)])
    frame = item(
        FrameOfReferenceUID=first.FrameOfReferenceUID, RTReferencedStudySequence=[outlined]
    )
    dataset = item(
        **{keyword: first[keyword].value for keyword in FILING_KEYWORDS},
        SOPClassUID=RTStructureSetStorage,
        SOPInstanceUID=generate_uid(),
        SeriesInstanceUID=generate_uid(),
        Modality="RTSTRUCT",
        Manufacturer=MAKER["manufacturer"],
        SoftwareVersions=MAKER["software_versions"],
        ReferencedFrameOfReferenceSequence=[frame],
        StructureSetROISequence=[
            item(ROINumber=number, ROIName=name) for number, name in enumerate(regions, start=1)
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=number, ContourSequence=list(map(_contour, contours)))
            for number, contours in enumerate(regions.values(), start=1)
        ],
    )
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def _contour(corners):
    numbers = np.round(corners, 4).ravel().tolist()
    return item(ContourGeometricType="CLOSED_PLANAR", ContourData=numbers)


def in_patient(image, rows, columns):
    """Where pixels of one image lie, by highdicom."""
    to_patient = hd.spatial.ImageToReferenceTransformer.for_image(image)
    return to_patient(np.column_stack([columns, rows]) + 0.5)
