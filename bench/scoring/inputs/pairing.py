"""A reference and one model's predictions, read together, since each explains the other."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from candidscan.bench.scoring.answers import COLUMNS, Answer, named_boxes, read_answers
from candidscan.bench.scoring.boxes import LesionBox
from candidscan.bench.scoring.inputs.columns import check_predictions, check_reference
from candidscan.bench.scoring.inputs.labels import (
    Vocabulary,
    labels_state_findings,
    with_named_labels,
)
from candidscan.bench.scoring.inputs.scores import SCORE_PREFIX, ScoreColumns, class_in
from candidscan.data.errors import UnreadableError
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.table import Row


@dataclass(frozen=True)
class Offered:
    """What the two tables hold at all."""

    masks: bool
    boxes: bool
    box_labels: bool
    findings_in_labels: bool = True
    """False where the reference's labels are classes that may or may not be lesions."""


@dataclass(frozen=True, eq=False)
class Pairing:
    cases: list[Case]
    """With their labels named by the vocabulary."""
    true_boxes: Mapping[str, list[LesionBox] | None]
    answers: Mapping[str, Answer]
    offered: Offered
    names: Mapping[str, str]
    """What each label of either table was read as."""
    score_columns: Mapping[str, str]
    columns: list[str]
    """Those of the predictions, but case_id."""
    unused_columns: list[str]


def pair_tables(cases: Sequence[Case], rows: Sequence[Row], negative: Iterable[str]) -> Pairing:
    """Pair the reference's cases with the rows of predictions.

    Raises UnreadableError, naming the column or value, for whatever is not certain.
    """
    table, header = str(rows[0].table), rows[0].cells
    if {case.case_id for case in cases}.isdisjoint(row.text("case_id") for row in rows):
        example = f"it has {rows[0].text('case_id')!r}, the manifest {cases[0].case_id!r}"
        raise UnreadableError(table, f"no case_id is in the manifest: {example}")
    true_labels = {case.label for case in cases} - {""}
    said = {row.word("label") for row in rows} - {""}
    scored = [own for name in header if (own := class_in(name))]
    vocabulary = Vocabulary(true_labels, [*said, *scored], negative)
    vocabulary.check_negative(str(cases[0].row.table))
    cases = with_named_labels(cases, vocabulary)
    outlines = "mask" in header or "lesions" in header
    check_reference(cases, outlines_predicted=outlines)

    columns = ScoreColumns.of(header, vocabulary)
    unused = check_predictions(rows, {*COLUMNS, *columns.classes}, cases, vocabulary)
    filled = columns.filled(rows, vocabulary)
    predicted = {*map(vocabulary.predicted, said), *filled.values()}
    needed = outlines or not predicted or any(row.stated("finding") for row in rows)
    findings_in_labels = labels_state_findings(cases, vocabulary, predicted, needed=needed)
    vocabulary.check_predicted(predicted, table)
    answers = read_answers(rows, columns, vocabulary)
    _check_probabilities(answers.values(), table)

    true_boxes = {case.case_id: named_boxes(case.row, vocabulary) for case in cases}
    box_labels = _share_classes(cases, true_boxes, answers.values())
    return Pairing(
        cases=cases,
        true_boxes=true_boxes,
        answers=answers,
        offered=Offered("mask" in header, "lesions" in header, box_labels, findings_in_labels),
        names={label: vocabulary.predicted(label) for label in sorted(said)}
        | {label: vocabulary.name(label) for label in sorted(true_labels)},
        score_columns=filled,
        columns=[name for name in header if name != "case_id"],
        unused_columns=unused,
    )


def _share_classes(
    cases: Sequence[Case],
    true_boxes: Mapping[str, list[LesionBox] | None],
    answers: Iterable[Answer],
) -> bool:
    """Whether classes can decide a hit: every box has one, and both sides name the same ones."""
    found = {box.label for answer in answers for box in answer.boxes or ()}
    true = {
        label or case.label
        for case in cases
        for label in [box.label for box in true_boxes[case.case_id] or ()] or [""]
    }
    return "" not in found and not found.isdisjoint(true)


def _check_probabilities(answers: Iterable[Answer], table: str) -> None:
    """Refuse probabilities that seem to be the chance of a tumour, and not of the chosen label."""
    stated = [(each.finding, each.probability) for each in answers if each.probability is not None]
    cleared = sum(finding is False for finding, _ in stated)
    if cleared >= 3 and all((share > 0.5) == finding or share == 0.5 for finding, share in stated):
        cause = "the column probability is low for every case without a finding, so it is not that "
        raise UnreadableError(table, f"{cause}of the given label; name it {SCORE_PREFIX}tumour")
