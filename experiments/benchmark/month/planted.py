"""Identifiers to plant in the studies, and the search for them afterwards."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path

from pydicom import Dataset

WORD = "QUILLZEBEXA"
"""Every planted text holds it, so that one search covers them all."""
UID_ROOT = "2.25.7731905512846"
BORN, STUDIED = date(1951, 4, 17), date(2011, 11, 23)
PRIVATE_GROUP = 0x0077
CHUNK_BYTES, OVERLAP_BYTES = 2**22, 128
INSIDE_A_NUMBER = b"0123456789abcdef."


def planted_uid(study: int, series: int = 0, image: int = 0) -> str:
    return f"{UID_ROOT}{study:06}{series:02}{image:03}"


def plant(dataset: Dataset, study: int, scanner: int) -> None:
    """All but the UIDs of the series and the image. A scanner keeps its own names."""
    dataset.PatientName = f"{WORD.title()}^Patient{study}"
    dataset.ReferringPhysicianName = f"{WORD.title()}^Referrer"
    dataset.PatientID, dataset.AccessionNumber = f"{WORD}P{study}", accession_number(study)
    dataset.PatientBirthDate, dataset.StudyDate = f"{BORN:%Y%m%d}", f"{STUDIED:%Y%m%d}"
    dataset.StudyInstanceUID = planted_uid(study)
    dataset.FrameOfReferenceUID = planted_uid(study, 99)
    dataset.StudyID, dataset.StudyDescription = f"{WORD}{study}", f"MRI BRAIN {WORD} {study}"
    dataset.SeriesDescription += f" {WORD}"
    dataset.InstitutionName = f"{WORD.title()} Hospital"
    dataset.StationName, dataset.DeviceSerialNumber = f"{WORD}MR{scanner}", f"{WORD}S{scanner}"
    block = dataset.private_block(PRIVATE_GROUP, "BENCHMARK", create=True)
    block.add_new(1, "LO", f"{WORD} private {study}")


def accession_number(study: int) -> str:
    return f"{WORD}{study:05}"


def _encodings(text: str) -> Iterator[bytes]:
    """As text, as a dump shows binary columns, and in base64 at each of its three offsets."""
    for spelling in {text, text.title(), text.lower()}:
        plain = spelling.encode()
        yield from (plain, spelling.encode("utf-16-le"), plain.hex().encode())
        for start in range(3):
            yield base64.b64encode(plain[start : start + (len(plain) - start) // 3 * 3])


def _spellings(day: date) -> tuple[bytes, ...]:
    dicom = f"{day:%Y%m%d}".encode()
    return dicom, dicom.hex().encode(), day.isoformat().encode()


NEEDLES = {
    "text": {form.lower() for form in _encodings(WORD)},
    "UID": {form.lower() for form in _encodings(UID_ROOT)},
    "date": {form for day in (BORN, STUDIED) for form in _spellings(day)},
}


def search(places: Iterable[Path]) -> dict[Path, set[str]]:
    """The kinds of planted identifier in each file's name or content, in any letter case."""
    found = {}
    for place in places:
        for path in (place, *place.rglob("*")):
            kinds = _kinds_in(path.name.encode())
            with suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as stream:
                tail = b""
                while chunk := stream.read(CHUNK_BYTES):
                    kinds |= _kinds_in(tail + chunk, start=len(tail) // 2)
                    tail = chunk[-OVERLAP_BYTES:]
            if kinds:
                found[path] = kinds
    return found


def _kinds_in(content: bytes, start: int = 0) -> set[str]:
    lowered = content.lower()
    return {kind for kind, own in NEEDLES.items() if any(_holds(lowered, n, start) for n in own)}


def _holds(content: bytes, needle: bytes, start: int) -> bool:
    at = content.find(needle, start)
    # Eight digits turn up by chance inside hashes and fractions.
    while len(needle) == len("YYYYMMDD") and at > 0 and content[at - 1] in INSIDE_A_NUMBER:
        at = content.find(needle, at + 1)
    return at >= 0
