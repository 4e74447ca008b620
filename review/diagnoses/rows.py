"""Reading a table of diagnoses or reports. Nothing here is stored, and no error quotes a cell."""

import re
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from candidscan.data.errors import UnreadableError
from candidscan.data.tables.table import FORMULA_ERROR, MISSING, NOT_STATED, Row, read_table
from candidscan.service.storage.keyed_hashes import plain

MOST_BYTES, MOST_ROWS = 50_000_000, 100_000
ACCESSION = (
    *("accession", "accession_number", "accessionnumber", "accession_no", "accession_nr"),
    *("accession_num", "accession_#", "accession#", "accession_id", "acc", "acc_no"),
)
REFERENCE = ("reference", "ref", "reference_number", "reference_no", "reference_id")
DIAGNOSIS = ("diagnosis", "final_diagnosis", "finaldiagnosis", "dx", "label")
REPORT = ("report", "report_text", "reporttext", "radiology_report")
FINDINGS, IMPRESSION = ("findings",), ("impression", "conclusion")
SPREADSHEET_DIGITS = 15
"""A spreadsheet turns any later digit of a number into 0."""
LONGEST_ACCESSION = 16
SHORTENED = re.compile(r"\d([.,]\d+)?e\+\d+|\d[.,]\d+e\d+")
AS_TEXT = re.compile(r"=\"(.*)\"|'(.*)")
FORMATTED = re.compile(r"(\d+|\d{1,3}(?:[,.'\u2019]\d{3})+)(?:[.,]0{1,2})?")


class Reason(Enum):
    """Why a row was left out. The names, in lower case, are keys of `review truth --json`."""

    NO_KEY = "It has no accession number or reference"
    MANGLED = "A spreadsheet has damaged its number. Export that column again, as text"
    UNMATCHED = "No case that was given for review has this accession number or reference"
    SEVERAL = "It fits more than one case"
    SKIPPED = "Its study was skipped, or failed"
    WAITING = "Its study has not been analysed yet. Import the table again later"
    BLANK = "It has no diagnosis and no report"
    NO_DIAGNOSIS = "It names no diagnosis that the rules know"
    UNCERTAIN = "Its wording is uncertain"
    HISTORY = "It speaks only of an earlier disease, or of the reason for the scan"
    AMENDED = "The report has an addendum or a correction"
    TOO_LONG = "The report, or a sentence of it, is too long"
    OTHER_PATIENT = "The report's age or sex is not that of the study"
    CONFLICTING = "Another row says something else about the same case"
    OUTRANKED = "The case has a stated diagnosis, which a report's text does not replace"


@dataclass(frozen=True, repr=False)
class Key:
    """An accession number or a reference, and what it may have been before a spreadsheet had it."""

    spellings: tuple[str, ...] = ()
    padded: tuple[str, ...] = ()
    """With leading zeros put back."""
    is_literal: bool = False
    """Its column has kept leading zeros, so a match of `spellings` is the only one."""
    is_mangled: bool = False


@dataclass(frozen=True, repr=False)
class Entry:
    row: int
    """As a spreadsheet numbers it."""
    accession: Key
    reference: Key
    diagnosis: str
    report: str


def read_entries(path: Path, content: bytes | None = None) -> list[Entry]:
    """`content` stands for the file's. Raises UnreadableError for a table that cannot be used."""
    if (path.stat().st_size if content is None else len(content)) > MOST_BYTES:
        raise UnreadableError(str(path), f"it is over {MOST_BYTES // 10**6} MB; split it")
    keys = ("accession", "reference", *ACCESSION, *REFERENCE)
    values = ("diagnosis", "report", *DIAGNOSIS, *REPORT, *FINDINGS, *IMPRESSION)
    rows = read_table(path, [keys, values], content)
    if not rows:
        raise UnreadableError(str(path), "it has a header but no rows")
    if len(rows) > MOST_ROWS:
        raise UnreadableError(str(path), f"it has over {MOST_ROWS:,} rows; split it")
    texts = zip(*(_column(rows, names) for names in (REPORT, FINDINGS, IMPRESSION)), strict=True)
    columns = (
        [row.position for row in rows],
        _keys(_column(rows, ACCESSION)),
        _keys(_column(rows, REFERENCE)),
        _column(rows, DIAGNOSIS),
        [_report(*parts) for parts in texts],
    )
    return [Entry(*cells) for cells in zip(*columns, strict=True)]


def _column(rows: list[Row], names: tuple[str, ...]) -> list[str]:
    found = [name for name in names if name in rows[0].cells]
    if found[1:]:
        cause = f"the columns {found[0]} and {found[1]} mean the same; remove or rename one"
        raise UnreadableError(str(rows[0].table), cause)
    cells = (row.text(found[0]) if found else "" for row in rows)
    return ["" if cell.lower().rstrip(".") in MISSING else cell for cell in cells]


def _report(whole: str, findings: str, impression: str) -> str:
    parts = (
        whole,
        findings and f"Findings: {findings}",
        impression and f"Impression: {impression}",
    )
    return "\n\n".join(filter(None, parts))


def _keys(cells: list[str]) -> list[Key]:
    typed = [plain(cell) for cell in cells]
    quoted = [(each, AS_TEXT.fullmatch(each)) for each in typed]
    typed = [found[found.lastindex or 0] if found else each for each, found in quoted]
    numbers = [each for each in typed if each.isdecimal()]
    keeps_zeros = any(each.startswith("0") for each in numbers)
    keeps_digits = any(each[SPREADSHEET_DIGITS:].strip("0") for each in numbers)
    return [_key(each, keeps_zeros=keeps_zeros, keeps_digits=keeps_digits) for each in typed]


def _key(typed: str, *, keeps_zeros: bool, keeps_digits: bool) -> Key:
    if typed in NOT_STATED:
        return Key()
    if SHORTENED.fullmatch(typed) or FORMULA_ERROR.fullmatch(typed):
        return Key(is_mangled=True)
    number = FORMATTED.fullmatch(typed)
    if number is None:
        return Key((typed,))
    digits = re.sub(r"\D", "", number[1])
    if digits.startswith("0"):
        return Key((typed,))
    if len(digits) > SPREADSHEET_DIGITS and not keeps_digits and digits.endswith("0"):
        return Key(is_mangled=True)
    padded = tuple(digits.zfill(width) for width in range(len(digits) + 1, LONGEST_ACCESSION + 1))
    return Key(tuple({typed, digits}), padded, is_literal=keeps_zeros)
