"""A DataFrame as the rows of a table."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from candidscan.data.errors import UnreadableError
from candidscan.data.tables.spreadsheet import cell_text
from candidscan.data.tables.table import Row, column_name


def rows_of(frame: pd.DataFrame, name: str, required: Sequence[str]) -> list[Row]:
    """Return a DataFrame as the rows of a table called `name` in the working folder.

    Paths in it are relative to that folder. A named index counts as a column. Raises
    UnreadableError for a missing or repeated column.
    """
    frame = frame.reset_index(drop=not all(frame.index.names) or frame.index.name in frame)
    header = [column_name(str(heading)) for heading in frame.columns]
    for column in required:
        if column not in header:
            raise UnreadableError(name, f"it has no column {column}")
    if twice := [column for column in header if header.count(column) > 1]:
        raise UnreadableError(name, f"the column {twice[0]} appears twice")
    cells = frame.astype(object).where(frame.notna(), "").itertuples(index=False)
    return [
        Row(Path(name), line, dict(zip(header, map(cell_text, row), strict=True)))
        for line, row in enumerate(cells, start=2)
    ]
