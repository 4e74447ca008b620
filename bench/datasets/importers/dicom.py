"""DICOM series with their SEG or RTSTRUCT outlines. Both are written as NIfTI, without names."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pydicom import Dataset

from candidscan.bench.datasets.importers.draft import Draft, kept_parts
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.dicom import header, outlines, values
from candidscan.data.readers.files import InputFile, Unpacker, files_under
from candidscan.data.readers.masks import nifti_bytes
from candidscan.data.readers.reading import read_files
from candidscan.data.scan import Scan
from candidscan.data.tables.manifest import OLDEST_YEARS

TEXT_COLUMNS = {
    "PatientSex": "sex",
    "Manufacturer": "vendor",
    "ManufacturerModelName": "scanner",
}
NUMBER_COLUMNS = {
    "MagneticFieldStrength": "field_strength",
    "SliceThickness": "slice_thickness_mm",
}
OLDEST_AGE = 90
# What anonymizers give to everyone.
PLACEHOLDER = re.compile(r"anon[a-z]*|unknown|none|noid|na|removed|patient(id)?|x*|0*")


class Person(NamedTuple):
    """Without case, spaces or punctuation. A placeholder is blank."""

    id: str
    name: str
    birth_date: str


def import_dicom(root: Path, draft: Draft, *, keep: Sequence[str]) -> None:
    """Add DICOM series to the draft, with one case for each outline.

    `keep` names the structures that make up the lesion.
    """
    people: dict[str, Person] = {}
    series: dict[str, list[InputFile]] = defaultdict(list)
    drawn: list[tuple[InputFile, Dataset]] = []
    for file, dataset in _headers(root, draft):
        if header.storage_class(dataset) in outlines.OUTLINE_CLASSES:
            drawn.append((file, dataset))
        else:
            uid = str(dataset.get("SeriesInstanceUID"))
            series[uid].append(file)
            with draft.going_on(), header.damage_named(file.name):
                people[uid] = _person(dataset)
    outlined, patients = set(), _patient_ids(set(people.values()), draft)
    for file, dataset in drawn:
        with draft.going_on(), header.damage_named(file.name):
            uid = next(iter(outlines.outlined_series(dataset)), "")
            outlined.add(uid)
            if uid not in series:
                raise UnreadableError(file.name, "the series that it outlines is not here")
            parts = kept_parts(Path(file.name), outlines.part_names(dataset), keep)
            scan = _one_volume(file.name, series[uid])
            outline = outlines.read_outline(file, parts, scan)
            if outline.cut_off:
                cause = "part of its outline lies on slices that are not here, and is left out"
                draft.problems.append(f"{file.name}: {cause}")
            name = _pseudonym(dataset.SOPInstanceUID)
            image = draft.new_file(name, ".nii.gz")
            image.write_bytes(nifti_bytes(scan, scan.voxels))
            facts = _facts(scan, header.read_dataset(series[uid][0], pixels=False))
            facts["patient_id"] = patients[people[uid]]
            draft.add(name, image, mask=draft.new_mask(name, scan, outline.mask), **facts)
    if bare := len(set(series) - outlined):
        draft.notes.append(f"{bare:,} series have no SEG or RTSTRUCT, and are not imported.")


def _headers(root: Path, draft: Draft) -> Iterator[tuple[InputFile, Dataset]]:
    for each in files_under(root):
        for item in Unpacker().unpack([each]):
            if isinstance(item, UnreadableError):
                draft.problems.append(str(item))
            elif header.looks_like_dicom(item[1]):
                with draft.going_on(), header.damage_named(item[0].name):
                    yield item[0], header.read_dataset(item[0], pixels=False)


def _one_volume(source: str, files: list[InputFile]) -> Scan:
    readings = list(read_files(source, files))
    for reading in readings:
        if isinstance(reading, UnreadableError):
            raise reading
    scan, *others = (reading for reading in readings if isinstance(reading, Scan))
    if others or scan.grid is None or not scan.evenly_spaced:
        raise UnreadableError(source, "the series that it outlines is not one evenly spaced volume")
    return scan


def _facts(scan: Scan, dataset: Dataset) -> dict[str, object]:
    age = scan.age_years
    return {
        "modality": scan.modality,
        "sequence": scan.stated_sequence,
        "age": min(int(age), OLDEST_AGE) if age is not None and age <= OLDEST_YEARS else None,
        "year": values.text(dataset, "StudyDate")[:4],
        **{column: values.text(dataset, tag) for tag, column in TEXT_COLUMNS.items()},
        **{column: values.decimal(dataset, tag) for tag, column in NUMBER_COLUMNS.items()},
    }


def _person(dataset: Dataset) -> Person:
    tags = ("PatientID", "PatientName", "PatientBirthDate")
    typed = [values.text(dataset, tag).casefold() for tag in tags]
    plain = [re.sub(r"[\W_]", "", text) for text in typed]
    # In an ID punctuation counts: 1-23 is not 12-3.
    kept = zip([typed[0], *plain[1:]], plain, strict=True)
    return Person(*("" if PLACEHOLDER.fullmatch(bare) else text for text, bare in kept))


def _patient_ids(people: set[Person], draft: Draft) -> dict[Person, str | None]:
    """Give each person a pseudonym.

    The PatientID decides, since names are spelled in many ways. Without one, the other details do.
    """
    by_id = defaultdict(list)
    for person in people:
        by_id[person.id].append(person)
    patients = {each: _pseudonym(tuple(each)) if each.name else None for each in by_id.pop("", [])}
    for stated, alike in sorted(by_id.items()):
        shared = _pseudonym(stated)
        patients |= dict.fromkeys(alike, shared)
        dates, names = {each.birth_date for each in alike} - {""}, {each.name for each in alike}
        if len(dates) > 1 and len(names) > 1:
            patients |= {each: _pseudonym((stated, each.birth_date)) for each in alike}
            draft.notes.append(
                f"One PatientID has several names and {len(dates)} dates of birth. "
                "Each date counts as a patient."
            )
        elif len(alike) > 1:
            draft.notes.append(f"{shared}: the name or date of birth varies under one PatientID.")
    return patients


def _pseudonym(identity: object) -> str:
    """Return a pseudonym that starts with a letter, so that no spreadsheet reads it as a number."""
    return "p" + hashlib.sha256(str(identity).encode()).hexdigest()[:12]
