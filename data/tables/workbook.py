"""Excel and OpenDocument workbooks, as the text that their cells would have in a CSV."""

from pathlib import Path
from typing import BinaryIO

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from candidscan.data.errors import UnreadableError
from candidscan.data.tables.spreadsheet import cell_text


def read_sheets(path: Path, file: BinaryIO) -> dict[str, list[list[str]]]:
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
