"""Checks for columns that were meant to be scored, but have a name that is not read."""

import re
from collections.abc import Collection, Sequence

from candidscan.bench.scoring.inputs.labels import Vocabulary, listed
from candidscan.bench.scoring.inputs.sources import IMAGE_SUFFIX
from candidscan.data.errors import UnreadableError
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.table import Row
from candidscan.data.vocabulary import Label

OUTLINE_WORDS = re.compile(r"mask|seg|pred|label|truth|gt|annot|outline|contour|roi|ref|target")
IMAGE_WORDS = re.compile(r"im(a?g|$)|file|path|name|source|scan|channel|t[12]|flair|dwi|adc|ct$")
BOX_WORDS = re.compile(r"box|detection|lesion")
SCORED = "mask, label, finding, lesions or p_<label>"


def filled_columns(rows: Sequence[Row]) -> list[str]:
    """Return the columns that have text in at least one row."""
    return [name for name in rows[0].cells if any(row.cells.get(name) for row in rows)]


def check_reference(cases: Sequence[Case], *, outlines_predicted: bool) -> None:
    """Raises UnreadableError if the manifest holds nothing to score against, or hides its masks."""
    rows = [case.row for case in cases]
    if outlines_predicted and not has_outlines(cases):
        _refuse_outlines(rows, [name for name in filled_columns(rows) if name != "uncertain"])
    if not (has_outlines(cases) or any(case.label for case in cases)):
        cause = f"it has nothing in a label, mask or lesions column; it has {listed(rows[0].cells)}"
        raise UnreadableError(str(rows[0].table), cause)


def has_outlines(cases: Sequence[Case]) -> bool:
    """Whether any case has a reference mask or boxes."""
    return any(case.mask or case.text("lesions") for case in cases)


def check_predictions(
    rows: Sequence[Row], used: Collection[str], cases: Sequence[Case], vocabulary: Vocabulary
) -> list[str]:
    """The columns that are not used. Raises UnreadableError for one that was meant to be."""
    filled, table = filled_columns(rows), str(rows[0].table)
    unused = [name for name in filled if name not in used]
    answers = set(filled) - {*unused, "case_id", "probability"}
    if has_outlines(cases) and answers.isdisjoint({"mask", "lesions"}):
        _refuse_outlines(rows, unused)
    if answers <= {"mask", "label", "finding", "lesions", "verdict"}:
        for column in unused:
            name = _class_named(column, vocabulary)
            if name and _holds(rows, column, r"^-?\d*[.,]\d"):
                cause = f"the column {column} seems to hold scores; name it p_{name}, from 0 to 1"
                raise UnreadableError(table, cause)
    others = [name for name in filled if name != "case_id"]
    if others and not answers:
        raise UnreadableError(table, f"{listed(others)} cannot be scored; name a column {SCORED}")
    return unused


def _class_named(column: str, vocabulary: Vocabulary) -> str | None:
    if re.search(r"volume|size|area|diameter|dice|iou|_m[lm]\d?$", column):
        return None
    names = (vocabulary.name(part) for part in (column, *column.split("_")) if not part.isdigit())
    return next((name for name in names if name in {*vocabulary.classes, *Label}), None)


def _refuse_outlines(rows: Sequence[Row], columns: Sequence[str]) -> None:
    for column in columns:
        may_outline = OUTLINE_WORDS.search(column) or not IMAGE_WORDS.search(column)
        if may_outline and column != "case_id" and _holds(rows, column, IMAGE_SUFFIX):
            cause = f"the column {column} names files, but only one named mask is read as outlines"
            raise UnreadableError(str(rows[0].table), f"{cause}; rename it, or remove it")
        if BOX_WORDS.search(column) and _holds(rows, column, r"^\["):
            cause = f"the column {column} seems to hold boxes, which are read from lesions alone"
            raise UnreadableError(str(rows[0].table), f"{cause}; rename it, or remove it")


def _holds(rows: Sequence[Row], column: str, pattern: str | re.Pattern[str]) -> bool:
    return any(re.search(pattern, row.text(column)) for row in rows)
