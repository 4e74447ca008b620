"""What one object of a product says, and which of a study's objects still hold."""

import re
from collections.abc import Iterator, Mapping, Sequence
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
from candidscan.inference.fusion.answer import Region, Volumes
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
    """Of the lesions that it marks or measures."""
    regions: tuple[Region, ...] = ()
    outline_hash: str = ""
    outlined_series: tuple[str, ...] = ()
    version: str = ""
    made: float | None = None
    """Orders a study's objects. It is in seconds from a secret moment, and so tells no date."""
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
    evidence = (
        text(instance, "ReferencedSOPInstanceUID")
        for keyword in (
            "CurrentRequestedProcedureEvidenceSequence",
            "PertinentOtherEvidenceSequence",
        )
        for study in dataset.get(keyword) or []
        for series in study.get("ReferencedSeriesSequence") or []
        for instance in series.get("ReferencedSOPSequence") or []
        if text(instance, "ReferencedSOPClassUID") in OUTLINE_CLASSES
    )
    study_uid, made_at = text(dataset, "StudyInstanceUID"), _made_at(dataset)
    shift = int(hashes.of("time", study_uid)[:8], 16)
    fields = {
        "version": _version(dataset, hashes),
        "made": made_at and made_at.timestamp() + shift,
        "refers_to": tuple(sorted({hashes.of("image", each) for each in evidence})),
        "names": tuple(sorted({hashes.of("name", study_uid, each) for each in statement.names})),
    }
    return statement.model_copy(update=fields)


def is_plain_version(version: str) -> bool:
    """Whether a version may be stored as it is: it is short and plain, and holds no UID."""
    return bool(PLAIN_VERSION.fullmatch(version)) and not LIKE_A_UID.search(version)


def still_holding(statements: Mapping[str, Statement], series: Mapping[str, str]) -> list[str]:
    """Return the keys of the statements that no correction has replaced.

    They are given in the order of their arrival, and `series` names each one's own DICOM series.
    A correction that changes the finding also voids the other kinds of object that it contradicts.
    """
    keys = list(statements)
    if all(each.made is not None for each in statements.values()):
        keys.sort(key=lambda key: statements[key].made or 0)
    holding: dict[str, Statement] = {}
    for key in keys:
        new = statements[key]
        replaced = {
            other: old
            for other, old in holding.items()
            if _replaces(new, old, in_one_series=series[key] == series[other])
        }
        if any(old.finding != new.finding for old in replaced.values()):
            others = {other: old for other, old in holding.items() if old.kind != new.kind}
            replaced |= {other: old for other, old in others.items() if old.finding != new.finding}
        holding = {other: old for other, old in holding.items() if other not in replaced}
        holding[key] = new
    return list(holding)


def _replaces(new: Statement, old: Statement, *, in_one_series: bool) -> bool:
    """Some products write an object for each lesion, region or series. Those add up."""
    if new.kind != old.kind or _are_apart(new.outlined_series, old.outlined_series):
        return False
    is_other_lesion = in_one_series and _are_apart(new.names, old.names)
    return not (is_other_lesion or _are_apart(new.regions, old.regions))


def _are_apart(one: Sequence[object], other: Sequence[object]) -> bool:
    return bool(one and other) and set(one).isdisjoint(other)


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
