"""Reading CSV tables and workbooks as spreadsheets really save them."""

import csv
import io
import math
import re
import unicodedata
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from candidscan.data.errors import UnreadableError
from candidscan.data.tables.cells import decimal_marks, is_ambiguous, parse_number
from candidscan.data.tables.spreadsheet import WORKBOOK_SUFFIXES, as_typed, cell_text

SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 50
# As people, R, pandas, databases and spreadsheets in several languages mark a missing value.
MISSING = {
    *("", "na", "n/a", "n.a", "<na>", "nan", "-nan", "nat", "null", "\\n", "?", "-", "--"),
    *("\u2013", "\u2014", "#n/a", "#na", "#nv", "#n/d", "#n/b", "#н/д"),
    *("missing", "unknown", "not stated", "not available", "not applicable"),
}
NOT_STATED = MISSING | {"none"}
"""For a cell in which "none" is no value of its own, such as a number, a file or an ID."""
FORMULA_ERROR = re.compile(r"#[\w/]+[!?]|err:\d{3}")
SHORTENED_ID = re.compile(r"\d([.,]\d+)?e\+\d\d")
FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*\w*\s*")
RULE = re.compile(r"\s*\|?(\s*:?-{3,}:?\s*\|)+(\s*:?-{3,}:?)?\s*")
"""The line under the header of a Markdown table."""
YES, NO = {"true", "yes", "y", "t", "1", "1.0"}, {"false", "no", "n", "f", "0", "0.0"}
FLAGS = YES | NO

Lines = list[tuple[int, list[str]]]
"""Each row's line number and cells."""
Required = Sequence[str | tuple[str, ...]]
"""Columns. A tuple stands for any one of its names."""


@dataclass(frozen=True)
class Row:
    """One row of a table. A cell that is not what is asked for raises UnreadableError."""

    table: Path
    line: int
    cells: Mapping[str, str]
    """By lower-case column name."""
    decimal_marks: frozenset[str] = field(default=frozenset(), repr=False)  # job keys hash a repr
    """Those that the table's other cells show, which can settle what "1,016" means."""
    position: int = field(default=0, repr=False)
    """Its row in a spreadsheet. In a CSV, `line` runs ahead once a cell holds a line break."""

    def text(self, column: str) -> str:
        """Return the cell as typed.

        Accents are composed, except in a case_id, which comes back as it was given.
        """
        cell = self.cells.get(column, "")
        return cell if column == "case_id" else unicodedata.normalize("NFC", cell)

    def stated(self, column: str) -> str:
        """The text, or "" where the cell marks a missing value, as NA and #N/A do."""
        plain, is_id = _plain(self.text(column)), column.endswith("_id")
        if FORMULA_ERROR.fullmatch(plain):
            raise self.wrong(column, "a value but a spreadsheet's error")
        if is_id and SHORTENED_ID.fullmatch(plain):
            raise self.wrong(column, "a whole ID: a spreadsheet shortened it, so store it as text")
        return "" if plain in (NOT_STATED if is_id else MISSING) else self.text(column)

    def word(self, column: str) -> str:
        """What is stated, in lower case."""
        return _plain(self.stated(column))

    def number(self, column: str, *, unit: str = "", positive: bool = False) -> float | None:
        """Return the cell's number, or None.

        `unit` is a regular expression for what may follow the number.
        """
        text = re.sub(rf"\s*({unit})$", "", self.word(column))
        if is_ambiguous(text, self.decimal_marks):
            whole, decimal = re.sub("[.,]", "", text), text.replace(",", ".") + "0"
            raise self.wrong(column, f"clear: write {whole} or {decimal}")
        return self._parsed(column, text, positive=positive)

    def measure(self, column: str, *, unit: str, most: float) -> float | None:
        """Return the cell's number above zero, or None. One over `most` is a code, such as 999."""
        value = self.number(column, unit=unit, positive=True)
        if value is not None and value > most:
            raise self.wrong(column, f"a number of up to {most:g}; leave an unknown one blank")
        return value

    def share(self, column: str) -> float | None:
        """Return the cell as a share from 0 to 1, which may be typed as a percentage.

        Here "1,000" can only be 1.
        """
        value = self._parsed(column, self.word(column).removesuffix("%"))
        if value is not None and self.word(column).endswith("%"):
            value /= 100
        if value is not None and not 0 <= value <= 1:
            raise self.wrong(column, "a number from 0 to 1")
        return value

    def flag(self, column: str) -> bool | None:
        """Read true or false, yes or no, or 1 or 0."""
        text = self.word(column)
        if text and text not in FLAGS:
            raise self.wrong(column, "true or false")
        return text in YES if text else None

    def file(self, column: str) -> Path | None:
        """Return the cell's path, which is relative to the table and has either kind of slash."""
        if self.word(column) in NOT_STATED:
            return None
        return self.table.parent / self.cells[column].replace("\\", "/")

    def wrong(self, column: str, wanted: str) -> UnreadableError:
        """The error for a cell that is not `wanted`, naming its table, line, column and value."""
        cause = f"line {self.line}: {column} is {self.text(column)[:60]!r}, which is not {wanted}"
        return UnreadableError(str(self.table), cause)

    def _parsed(self, column: str, text: str, *, positive: bool = False) -> float | None:
        if self.word(column) in NOT_STATED:
            return None
        try:
            value = parse_number(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value) or (positive and value <= 0):
            raise self.wrong(column, "a number above zero" if positive else "a number")
        return value


def _plain(text: str) -> str:
    """Remove what typing varies: letter case, wide or decomposed letters, and a full stop."""
    return unicodedata.normalize("NFKC", text).lower().rstrip(".")


def column_name(heading: str) -> str:
    """`Case ID` becomes `case_id`."""
    return re.sub(r"[\s-]+", "_", _plain(heading.strip()))


def read_table(path: Path, required: Required, content: bytes | None = None) -> list[Row]:
    """The rows of a UTF-8 CSV or a workbook, below the first line that names the required columns.

    Each row has every column. With `content`, the path only names the table. Raises
    UnreadableError, naming the line where there is one.
    """
    read = _workbook_lines if path.suffix.lower() in WORKBOOK_SUFFIXES else _csv_lines
    with _opened(path, content) as file:
        (first, headings), *lines = read(path, file, required)
    header = _names(headings)
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise UnreadableError(str(path), f"the column {twice[0]} appears twice")
    lines = [(line, [as_typed(cell.strip()) for cell in cells]) for line, cells in lines]
    marks, rows = decimal_marks(cell for _, cells in lines for cell in cells), []
    for position, (line, cells) in enumerate(lines, start=first + 1):
        if any(cells[len(header) :]):
            cause = f"line {line} has more cells than the header; quote a cell with a separator"
            raise UnreadableError(str(path), cause)
        # A spreadsheet keeps a pasted fence as a row. Joined tables repeat their header.
        is_blank = not any(cells) or (FENCE.fullmatch(cells[0]) and not any(cells[1:]))
        if not is_blank and not (column_name(cells[0]) == header[0] and _names(cells) == header):
            named = zip(header, cells + [""] * len(header), strict=False)
            by_name = {name: cell for name, cell in named if name}
            rows.append(Row(path, line, by_name, marks, position))
    return rows


def require_cells(rows: Iterable[Row], *columns: str) -> None:
    """Raises UnreadableError for the first row in which one of the columns is blank."""
    for row in rows:
        for column in columns:
            if not row.text(column):
                raise UnreadableError(str(row.table), f"line {row.line} has no {column}")


def require_unique(rows: Sequence[Row], column: str) -> None:
    """Raises UnreadableError unless each row has a value of its own in the column."""
    require_cells(rows, column)
    for value, count in Counter(row.text(column) for row in rows).most_common(1):
        if count > 1:
            raise UnreadableError(str(rows[0].table), f"{column} {value!r} stands in {count} rows")


def column_names(path: Path) -> list[str]:
    """Return the names in a table's header, which is the first line as wide as most are.

    Raises UnreadableError for a file that is no table.
    """
    with _opened(path) as file:
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            readings = [rows[:HEADER_SEARCH_LINES] for rows in _read_sheets(path, file).values()]
        else:
            lines = _text_lines(file)[:HEADER_SEARCH_LINES]
            readings = [
                [
                    next(csv.reader([line], delimiter=each, skipinitialspace=True), [])
                    for line in lines
                ]
                for each in SEPARATORS
            ]
    headers = []
    for rows in readings:
        widths = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
        usual = Counter(width for width in widths if width > 1).most_common(1)
        # pandas gives its index no name.
        wide = [n for n, width in enumerate(widths) if usual and width >= max(usual[0][0] - 1, 2)]
        headers += [(n, -widths[n], rows[n]) for n in wide[:1]]
    if not headers:
        raise UnreadableError(str(path), "no header row with two columns or more")
    return list(filter(None, _names(min(headers)[2])))


@contextmanager
def _opened(path: Path, content: bytes | None = None) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") if content is None else io.BytesIO(content) as file:
            yield file
    except UnicodeDecodeError as error:
        raise UnreadableError(str(path), "not UTF-8 text; save it as 'CSV UTF-8'") from error
    except (OSError, csv.Error) as error:
        raise UnreadableError(str(path), f"cannot be read ({error})") from error


def _text_lines(file: BinaryIO) -> list[str]:
    """Return the lines, with Markdown's fences and rules blank, and the prose around a fence."""
    lines = io.StringIO(file.read().decode("utf-8-sig"), newline=None).readlines()
    # A line within a quoted cell has an odd number of quotes before it.
    quotes = [0, *accumulate(line.count('"') for line in lines)]
    fences = [n for n, line in enumerate(lines) if quotes[n] % 2 == 0 and FENCE.fullmatch(line)]
    for n, line in enumerate(lines):
        is_prose = len(fences) > 1 and bisect(fences, n) % 2 == 0
        if is_prose or (quotes[n] % 2 == 0 and (FENCE.fullmatch(line) or RULE.fullmatch(line))):
            lines[n] = "\n"
    return lines


def _csv_lines(path: Path, file: BinaryIO, required: Required) -> Lines:
    lines = _text_lines(file)
    for start, line in enumerate(lines[:HEADER_SEARCH_LINES]):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if _is_header(cells, required):
                # An open quote would take in all later rows, and this blank line with them.
                rest = [*lines[start:], "\n", "\n"]
                reader = csv.reader(rest, delimiter=separator, skipinitialspace=True)
                *rows, (_, last) = [(start + reader.line_num, row) for row in reader]
                if last:
                    cause = f"a quote in line {rows[-1][0] + 1 if rows else 1} is never closed"
                    raise UnreadableError(str(path), cause)
                return rows
    raise _no_header(path, required)


def _workbook_lines(path: Path, file: BinaryIO, required: Required) -> Lines:
    tables = {}
    for name, rows in _read_sheets(path, file).items():
        for start, cells in enumerate(rows[:HEADER_SEARCH_LINES]):
            if _is_header(cells, required):
                tables[name] = list(enumerate(rows, start=1))[start:]
                break
    if len(tables) > 1:
        cause = f"the sheets {' and '.join(map(repr, tables))} each hold a table; hide all but one"
        raise UnreadableError(str(path), cause)
    if not tables:
        raise _no_header(path, required)
    return tables.popitem()[1]


def _names(headings: Iterable[str]) -> list[str]:
    return [column_name(as_typed(heading)) for heading in headings]


def _is_header(cells: Iterable[str], required: Required) -> bool:
    names = set(_names(cells))
    return all(names & ({each} if isinstance(each, str) else set(each)) for each in required)


def _no_header(path: Path, required: Required) -> UnreadableError:
    """Return the error for a table that lacks the required columns.

    Of a column's several names it gives the first two.
    """
    *first, last = (each if isinstance(each, str) else " or ".join(each[:2]) for each in required)
    columns = f"columns {', '.join(first)} and {last}" if first else f"column {last}"
    return UnreadableError(str(path), f"no header row with the {columns}")


def _read_sheets(path: Path, file: BinaryIO) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet, by its name. A formula gives its saved result."""
    try:
        with CalamineWorkbook.from_filelike(file) as book:
            sheets = {
                sheet.name: book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
                for sheet in book.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            }
    except CalamineError as error:
        raise UnreadableError(str(path), f"cannot be read as a workbook ({error})") from error
    return {name: [list(map(cell_text, row)) for row in rows] for name, rows in sheets.items()}
