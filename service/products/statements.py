"""What one object of a product says, and which version made it, when and from what."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from enum import StrEnum

from pydantic import BaseModel
from pydicom import Dataset
from pydicom.uid import KeyObjectSelectionDocumentStorage, RTStructureSetStorage
from pydicom.valuerep import TM

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.dicom.header import storage_class
from candidscan.data.readers.dicom.outlines import OUTLINE_CLASSES
from candidscan.data.readers.dicom.values import calendar_date, clock_time, text
from candidscan.data.vocabulary import Label
from candidscan.inference.fusion.answer import Volumes
from candidscan.service.products.terms import Structure
from candidscan.service.storage.keyed_hashes import KeyedHashes, plain

REPORT_CLASSES = "1.2.840.10008.5.1.4.1.1.88."
ALGORITHM_VERSION = "111003"
PLAIN_VERSION = re.compile(r"[A-Za-z0-9 .,_+/()-]{0,40}")
LIKE_A_UID = re.compile(r"(\d+\.){5}|\d{15}")
IDENTIFYING = ("PatientName", "PatientID", "PatientBirthDate", "AccessionNumber")
SHORTEST_IDENTIFIER = 4


class Kind(StrEnum):
    SEG = "SEG"
    RTSTRUCT = "RTSTRUCT"
    SR = "SR"


class NotUnderstoodError(UnreadableError):
    """An object gives no answer. The cause is stored, so it never quotes the object."""

    def __init__(self, cause: str) -> None:
        super().__init__("", cause)


class Statement(BaseModel, frozen=True):
    """It is stored, so whatever stands for the object's own text or UIDs is a keyed hash."""

    kind: Kind
    finding: bool
    label: Label
    volumes_ml: Volumes = Volumes()
    warnings: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    """Of the lesions that it marks or measures, or of its empty segments if it marks none."""
    structures: tuple[Structure, ...] = ()
    """Which parts of a tumour those are."""
    outline_hash: str = ""
    outlined_series: tuple[str, ...] = ()
    version: str = ""
    made: float | None = None
    """Orders a study's objects. It is in seconds from a secret moment, and so tells no date."""
    instance: str = ""
    predecessors: tuple[str, ...] = ()
    """The instances that it says it replaces."""
    refers_to: tuple[str, ...] = ()
    """The instances that a report rests on, among which may be its SEG."""


def kind_of(dataset: Dataset) -> Kind | None:
    """Return which kind of answer an object can hold, or None."""
    sop_class = storage_class(dataset)
    if sop_class in OUTLINE_CLASSES:
        return Kind.RTSTRUCT if sop_class == RTStructureSetStorage else Kind.SEG
    is_report = sop_class.startswith(REPORT_CLASSES)
    return Kind.SR if is_report and sop_class != KeyObjectSelectionDocumentStorage else None


def with_provenance(statement: Statement, dataset: Dataset, hashes: KeyedHashes) -> Statement:
    """Add which version made an object, when, and from what. Hash the names of its lesions."""
    evidence = _referenced(
        dataset, "CurrentRequestedProcedureEvidenceSequence", "PertinentOtherEvidenceSequence"
    )
    outlines = (each for each in evidence if each.get("ReferencedSOPClassUID") in OUTLINE_CLASSES)
    predecessors = (
        *_referenced(dataset, "PredecessorDocumentsSequence"),
        *dataset.get("PredecessorStructureSetSequence", []),
    )
    study_uid, made_at = text(dataset, "StudyInstanceUID"), _made_at(dataset)
    shift = int(hashes.of("time", study_uid)[:8], 16)
    fields = {
        "version": _version(dataset, hashes),
        "made": made_at and made_at.timestamp() + shift,
        "instance": hashes.of("image", text(dataset, "SOPInstanceUID")),
        "predecessors": _instance_hashes(predecessors, hashes),
        "refers_to": _instance_hashes(outlines, hashes),
        "names": tuple(sorted({hashes.of("name", study_uid, each) for each in statement.names})),
    }
    return statement.model_copy(update=fields)


def is_plain_version(version: str) -> bool:
    """Whether a version may be stored as it is: it is short and plain, and holds no UID."""
    return bool(PLAIN_VERSION.fullmatch(version)) and not LIKE_A_UID.search(version)


def _referenced(dataset: Dataset, *keywords: str) -> Iterator[Dataset]:
    """Yield the instances in these lists of studies (PS3.3 C.17.2.1)."""
    for keyword in keywords:
        for study in dataset.get(keyword) or []:
            for series in study.get("ReferencedSeriesSequence") or []:
                yield from series.get("ReferencedSOPSequence") or []


def _instance_hashes(references: Iterable[Dataset], hashes: KeyedHashes) -> tuple[str, ...]:
    uids = {text(each, "ReferencedSOPInstanceUID") for each in references}
    return tuple(sorted(hashes.of("image", each) for each in uids))


def _made_at(dataset: Dataset) -> datetime | None:
    for event in ("Content", "StructureSet", "InstanceCreation"):
        day, clock = calendar_date(dataset, f"{event}Date"), clock_time(dataset, f"{event}Time")
        if day and clock:
            return datetime.combine(day, TM(clock), UTC)
    return None


def _version(dataset: Dataset, hashes: KeyedHashes) -> str:
    """Return the stated version, or a code for it if its text could identify someone."""
    stated = " ".join(next(filter(None, _versions(dataset)), "").replace("\\", "/").split())
    identifiers = (
        plain(part)
        for keyword in IDENTIFYING
        for part in re.split(r"[\^ =]", text(dataset, keyword))
    )
    names_patient = any(
        len(each) >= SHORTEST_IDENTIFIER and each in plain(stated) for each in identifiers
    )
    if names_patient or not is_plain_version(stated):
        return f"#{hashes.of('version', stated)[:8]}"
    return stated


def _versions(dataset: Dataset) -> Iterator[str]:
    """Yield the software's version, and then those of the algorithms that the object names."""
    yield text(dataset, "SoftwareVersions")
    waiting = [*dataset.get("SegmentSequence", []), *dataset.get("ContentSequence", [])]
    while waiting:
        item = waiting.pop(0)
        waiting += item.get("ContentSequence") or []
        for algorithm in item.get("SegmentationAlgorithmIdentificationSequence") or []:
            yield text(algorithm, "AlgorithmVersion")
        concepts = item.get("ConceptNameCodeSequence") or []
        if any(text(each, "CodeValue") == ALGORITHM_VERSION for each in concepts):
            yield text(item, "TextValue")
