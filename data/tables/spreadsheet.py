"""Writing tables that are safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from candidscan.data.errors import UnreadableError

if TYPE_CHECKING:
    import pandas as pd

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
FORMULA = re.compile(r"\s*[=+\-@](?![\d.]*$)|[\t\r]")


def write_table(
    path: Path,
    columns: Sequence[str],
    rows: Iterable[Mapping[str, object]],
    *,
    encoding: str = "utf-8",
) -> None:
    """A CSV of these columns. Raises UnreadableError for a name that promises a workbook."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise UnreadableError(str(path), "tables are written as CSV; give a name that ends in .csv")
    with path.open("w", newline="", encoding=encoding, errors="replace") as file:
        _write(file, columns, rows)


def write_frame(path: Path, frame: "pd.DataFrame", *, decimals: int = 6) -> None:
    """A DataFrame as a CSV, without its index."""
    path.write_text(frame_text(frame, decimals=decimals), "utf-8", "replace", newline="")


def frame_text(frame: "pd.DataFrame", *, decimals: int = 6) -> str:
    """A DataFrame as CSV text, with missing values blank."""
    rounded = frame.round(dict.fromkeys(frame.select_dtypes("number"), decimals))
    cells = rounded.astype(object).where(frame.notna(), None)
    text = io.StringIO(newline="")
    _write(text, list(frame.columns), cells.to_dict("records"))
    return text.getvalue()


def _write(file: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    writer = csv.DictWriter(file, columns, extrasaction="ignore")
    writer.writerow({name: _cell(name) for name in columns})
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)


def _cell(value: object) -> object:
    """Return a value as it is written in a cell.

    A leading apostrophe keeps a spreadsheet from running text as a formula.
    """
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = CONTROL.sub(" ", value)  # a terminal would obey these
    return f"'{text}" if FORMULA.match(text) else text


def as_typed(cell: str) -> str:
    """Return a cell without the apostrophe that writing puts before a formula."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell[1:]) else cell


def cell_text(value: object) -> str:
    """A workbook's or DataFrame's value as a CSV would hold it. Both hold the ID 17 as 17.0."""
    if isinstance(value, bool | list):
        return json.dumps(value, default=float)
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    return str(value).strip()
