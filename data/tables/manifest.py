"""Manifests: tables with one row per case."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from candidscan.data.errors import UnreadableError
from candidscan.data.limits import COARSEST_MM
from candidscan.data.tables.spreadsheet import write_table
from candidscan.data.tables.table import Row, read_table, require_unique

READER_PREFIX = "mask_by_"
"""A column named `mask_by_<reader>` holds that reader's outline."""
AGE_UNIT = r"y|yrs?|years?|\+"
OLDEST_YEARS = 122


@dataclass(frozen=True)
class Case:
    """One row of a manifest."""

    case_id: str
    stated_patient: str
    """The row's patient_id, as the first of that patient's rows spells it. Empty without one."""
    mask: Path | None
    slice_index: float | None
    pixel_mm: float | None
    slice_mm: float | None
    age: float | None
    row: Row

    def text(self, column: str) -> str:
        """The cell, or "" where it is blank or marks a missing value."""
        return self.case_id if column == "case_id" else self.row.stated(column)

    def with_cells(self, **cells: str) -> "Case":
        """Return the case with other texts in these columns."""
        row = replace(self.row, cells={**self.row.cells, **cells})
        return replace(self, row=row, stated_patient=cells.get("patient_id", self.stated_patient))

    @property
    def has_image(self) -> bool:
        return self.row.file("image") is not None

    @property
    def image(self) -> Path:
        """The image's path.

        Without one, the mask stands in for it. Raises UnreadableError if there is neither.
        """
        if path := self.row.file("image") or self.mask:
            return path
        raise UnreadableError(str(self.row.table), f"line {self.row.line} has no image")

    @property
    def patient_id(self) -> str:
        return self.stated_patient or self.text("series_id") or self.case_id

    @property
    def label(self) -> str:
        return self.row.word("label")

    @property
    def dataset(self) -> str:
        return self.text("dataset") or self.row.table.resolve().parent.name

    @property
    def files(self) -> dict[str, Path]:
        """Every file that the row names, by column."""
        named = {name: self.row.file(name) for name in self.row.cells if _holds_files(name)}
        return {name: path for name, path in named.items() if path}

    @property
    def cells(self) -> dict[str, object]:
        """The row as `write_manifest` takes it."""
        return {**self.row.cells, **self.files}


def read_manifest(path: Path, *, needs_images: bool = True) -> list[Case]:
    """The cases of a CSV or workbook. Raises UnreadableError, naming the line and the cause."""
    rows = read_table(path, ["case_id", "image"] if needs_images else ["case_id"])
    if not rows:
        raise UnreadableError(str(path), "the manifest has a header but no cases")
    cases = cases_from(rows)
    for case in cases:
        if needs_images and not case.has_image:
            raise UnreadableError(str(path), f"line {case.row.line} has no image")
    return cases


def cases_from(rows: Sequence[Row]) -> list[Case]:
    """Rows that each have a case_id of their own, as cases. They need no image."""
    require_unique(rows, "case_id")
    return _with_patients_joined([_case(row) for row in rows])


def read_manifests(paths: Iterable[Path], *, needs_images: bool = True) -> list[Case]:
    """The cases of several manifests, among which no case_id may repeat."""
    cases = [case for path in paths for case in read_manifest(path, needs_images=needs_images)]
    case_id, count = Counter(case.case_id for case in cases).most_common(1)[0]
    if count > 1:
        tables = " and ".join(str(case.row.table) for case in cases if case.case_id == case_id)
        raise UnreadableError(tables, f"each has a case_id {case_id!r}; give it a prefix in one")
    return _with_patients_joined(cases)


def first_spellings(texts: Iterable[str]) -> list[str]:
    """Return the texts, with those that differ only in letter case or spaces as the first one."""
    first: dict[str, str] = {}
    return [first.setdefault(" ".join(text.casefold().split()), text) for text in texts]


def write_manifest(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Write rows as a manifest, with paths relative to it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = path.parent.resolve()

    def cell(value: object) -> object:
        if not isinstance(value, Path):
            return value
        return Path(os.path.relpath(value.parent.resolve() / value.name, folder)).as_posix()

    columns = list(dict.fromkeys(name for row in rows for name in row))
    write_table(path, columns, ({name: cell(row[name]) for name in row} for row in rows))


def _with_patients_joined(cases: Sequence[Case]) -> list[Case]:
    names = first_spellings(case.stated_patient for case in cases)
    return [replace(case, stated_patient=name) for case, name in zip(cases, names, strict=True)]


def _age(row: Row) -> float | None:
    """Return the row's age in years. Raises UnreadableError for a code such as -1 or 999."""
    age = row.number("age", unit=AGE_UNIT)
    if age is not None and not 0 <= age <= OLDEST_YEARS:
        raise row.wrong("age", f"an age from 0 to {OLDEST_YEARS} years; leave an unknown one blank")
    return age


def _holds_files(column: str) -> bool:
    is_named = column in ("image", "mask", "whole_mask", "core_mask", "uncertain")
    return is_named or column.startswith(READER_PREFIX)


def _case(row: Row) -> Case:
    for column in ("series_id", "dataset", "label"):
        row.stated(column)  # a broken cell stops the command now, and not in a worker
    return Case(
        case_id=row.text("case_id"),
        stated_patient=row.stated("patient_id"),
        mask=row.file("mask"),
        slice_index=row.number("slice_index"),
        pixel_mm=row.measure("pixel_mm", unit="mm", most=COARSEST_MM),
        slice_mm=row.measure("slice_mm", unit="mm", most=COARSEST_MM),
        age=_age(row),
        row=row,
    )
