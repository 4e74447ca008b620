"""Manifests: CSV files with one row per case, as spreadsheets really save them."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from data.errors import UnreadableError

REQUIRED_COLUMNS = ("case_id", "image")
SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 50
NOT_STATED = {"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?"}


@dataclass(frozen=True)
class Case:
    case_id: str
    image: Path
    mask: Path | None
    slice_index: float | None
    pixel_mm: float | None
    slice_mm: float | None
    age: float | None
    columns: Mapping[str, str]
    """Every cell as text, by lower-case column name."""

    def text(self, column: str) -> str:
        return self.columns.get(column, "")

    @property
    def patient_id(self) -> str:
        return self.text("patient_id") or self.text("series_id") or self.case_id

    @property
    def label(self) -> str:
        return self.text("label").lower()


def read_manifest(path: Path) -> list[Case]:
    cases = [_case(path, line, cells) for line, cells in _rows(path)]
    if not cases:
        raise UnreadableError(str(path), "the manifest has a header but no cases")
    case_id, count = Counter(case.case_id for case in cases).most_common(1)[0]
    if count > 1:
        raise UnreadableError(str(path), f"case_id {case_id!r} stands in {count} rows")
    return cases


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    try:
        lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
        start, separator, header = _find_header(path, lines)
        reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
        rows = [(start + 1 + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except UnicodeDecodeError as error:
        raise UnreadableError(str(path), "not UTF-8 text; save it as 'CSV UTF-8'") from error
    except (OSError, csv.Error) as error:
        raise UnreadableError(str(path), f"cannot be read ({error})") from error
    for line, cells in rows:
        if any(cells[len(header) :]):
            cause = f"line {line} has more cells than the header; quote cells with {separator!r}"
            raise UnreadableError(str(path), cause)
        if any(cells):
            yield line, dict(zip(header, cells, strict=False))


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for index, line in enumerate(lines[:HEADER_SEARCH_LINES]):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            header = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
            if all(column in header for column in REQUIRED_COLUMNS):
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise UnreadableError(str(path), f"the column {twice[0]} appears twice")
                return index, separator, header
    raise UnreadableError(str(path), "no header row with the columns case_id and image")


def _case(path: Path, line: int, cells: dict[str, str]) -> Case:
    def number(column: str, *, unit: str = "", positive: bool = False) -> float | None:
        text = cells.get(column, "").lower()
        if text in NOT_STATED:
            return None
        try:
            value = float(re.sub(f"({unit})$", "", text).replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value) or (positive and value <= 0):
            wanted = "a number above zero" if positive else "a number"
            cause = f"line {line}: {column} is {cells[column]!r}, which is not {wanted}"
            raise UnreadableError(str(path), cause)
        return value

    def file(column: str) -> Path:
        return path.parent / cells[column].replace("\\", "/")

    for column in REQUIRED_COLUMNS:
        if not cells.get(column):
            raise UnreadableError(str(path), f"line {line} has no {column}")
    return Case(
        case_id=cells["case_id"],
        image=file("image"),
        mask=file("mask") if cells.get("mask") else None,
        slice_index=number("slice_index"),
        pixel_mm=number("pixel_mm", unit="mm", positive=True),
        slice_mm=number("slice_mm", unit="mm", positive=True),
        age=number("age", unit=r"y|yrs?|years?|\+"),
        columns=cells,
    )
