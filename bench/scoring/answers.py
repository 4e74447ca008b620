"""A model's predictions. Only `case_id` is required; the other columns decide what is scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from candidscan.bench.scoring.boxes import LesionBox, read_boxes
from candidscan.bench.scoring.inputs.labels import Vocabulary, check_finding
from candidscan.bench.scoring.inputs.scores import SCORE_PREFIX as SCORE_PREFIX
from candidscan.bench.scoring.inputs.scores import ScoreColumns
from candidscan.data.tables.table import Row
from candidscan.data.vocabulary import Label

COLUMNS = ("case_id", "mask", "finding", "label", "verdict", "lesions", "probability")


@dataclass(frozen=True)
class Answer:
    """The default is no answer, which scores as a miss."""

    answered: bool = False
    finding: bool | None = None
    label: str = ""
    probability: float | None = None
    scores: Mapping[str, float] = field(default_factory=dict)
    """By class."""
    mask: Path | None = None
    boxes: list[LesionBox] | None = None
    left_out: str | None = None
    """The class whose score is what the others leave of 1."""


def read_answers(
    rows: Sequence[Row], columns: ScoreColumns, vocabulary: Vocabulary
) -> dict[str, Answer]:
    """Return each row's answer, by case_id.

    Raises UnreadableError for a cell that cannot be read for certain.
    """
    # A table that states findings or labels leaves them blank where the model gave no answer.
    declines = any(row.stated(name) for row in rows for name in ("verdict", "finding", "label"))
    return {row.text("case_id"): _answer(row, columns, vocabulary, declines) for row in rows}


def named_boxes(row: Row, vocabulary: Vocabulary) -> list[LesionBox] | None:
    """A row's boxes, with their labels spelled as the reference's are."""
    boxes = read_boxes(row)
    return boxes and [replace(box, label=vocabulary.name(box.label)) for box in boxes]


def _answer(row: Row, columns: ScoreColumns, vocabulary: Vocabulary, declines: bool) -> Answer:
    if row.word("verdict") == "refused":
        return Answer()
    label, finding = vocabulary.predicted(row.word("label")), row.flag("finding")
    check_finding(row, label)
    scores = columns.read(row)
    rest = columns.left_out(row, scores, decides=not label)
    scores |= rest
    if scores and not label:
        # A model's own threshold may lie elsewhere than where its highest score changes.
        fitting = [name for name in scores if finding in (None, name != Label.NONE)]
        label = max(fitting, key=scores.__getitem__, default=str(Label.NONE) * (not finding))
    if finding is None and label:
        finding = label != Label.NONE
    mask, boxes = row.file("mask"), named_boxes(row, vocabulary)
    if finding is None and not (mask or boxes):
        has_outlines = not {"mask", "lesions"}.isdisjoint(row.cells)
        if declines or not has_outlines:
            return Answer()
    probability = row.share("probability")
    return Answer(True, finding, label, probability, scores, mask, boxes, next(iter(rest), None))
