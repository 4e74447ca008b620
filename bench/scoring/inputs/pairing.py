"""A reference and one model's predictions, read together, since each explains the other."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from candidscan.bench.scoring.answers import COLUMNS, Answer, named_boxes, read_answers
from candidscan.bench.scoring.boxes import LesionBox
from candidscan.bench.scoring.inputs.candidates import (
    check_reference_column,
    repeats_reference,
    with_answer_columns,
)
from candidscan.bench.scoring.inputs.columns import check_predictions, check_reference
from candidscan.bench.scoring.inputs.labels import (
    Vocabulary,
    are_plain_classes,
    check_findings,
    labels_state_findings,
    with_named_labels,
)
from candidscan.bench.scoring.inputs.scores import SCORE_PREFIX, ScoreColumns, class_in
from candidscan.bench.scoring.inputs.sources import IMAGE_SUFFIX, Predictions
from candidscan.data.errors import UnreadableError
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.table import Row
from candidscan.data.vocabulary import Label
from candidscan.models.card import FEWEST_PATIENTS


@dataclass(frozen=True)
class Offered:
    """What the two tables hold at all."""

    masks: bool
    boxes: bool
    box_labels: bool
    findings_in_labels: bool = True
    """False where the reference's labels are classes that may or may not be lesions."""
    findings: bool = False
    """Whether the model states findings or labels, apart from its outlines."""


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
    """Those that were found by their names."""
    columns: list[str]
    """Those of the predictions, but case_id."""
    unused_columns: list[str]
    table: str
    """The name of the predictions."""
    renamed: Mapping[str, str]
    """The column that was read instead of `label`, `finding`, `mask` or `lesions`."""
    possible_copy: str | None
    """The column, `label` or `finding`, that repeats the reference and may be a copy of it."""

    def refuse_copy(self, disagreeing: str, count: int) -> None:
        """Raise UnreadableError if the model's other answers show that a column is not its own."""
        if self.possible_copy and count:
            cause = (
                f"the column {self.possible_copy} repeats the reference in every case, while the "
                f"{disagreeing} differ from it in {count:,}; remove it if it is a copy of the "
                f"reference, or name it predicted_{self.possible_copy}"
            )
            raise UnreadableError(self.table, cause)


def pair_tables(cases: Sequence[Case], model: Predictions, negative: Iterable[str]) -> Pairing:
    """Pair the reference's cases with the rows of one model's predictions.

    Raises UnreadableError, naming the column or value, for whatever is not certain.
    """
    rows, renamed, possible_copy = model.rows, dict[str, str](), None
    table = str(rows[0].table)
    _check_ids([case.case_id for case in cases], [row.text("case_id") for row in rows], table)
    check_reference_column(cases)
    if not model.is_certain:
        rows, renamed = with_answer_columns(rows, cases)
        possible_copy = _possible_copy(cases, rows, renamed)
    header = rows[0].cells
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
    if model.is_certain and not outlines and are_plain_classes(cases, vocabulary):
        filled, findings_in_labels = dict(columns.classes), False
        predicted = {*map(vocabulary.predicted, said), *filled.values()}
        vocabulary.check_same_classes(predicted, table)
    else:
        filled = columns.filled(rows, vocabulary)
        predicted = {*map(vocabulary.predicted, said), *filled.values()}
        if model.is_certain and any(map(str.isdigit, predicted)):
            vocabulary.check_same_classes(predicted, table)
        needed = outlines or not predicted or any(row.stated("finding") for row in rows)
        findings_in_labels = labels_state_findings(cases, vocabulary, predicted, needed=needed)
        if findings_in_labels:
            check_findings(cases)
        vocabulary.check_predicted(predicted, table)
    answers = read_answers(rows, columns, vocabulary)
    _check_probabilities(answers.values(), table)
    untyped = {Label.NONE, Label.TUMOUR}
    if model.is_certain and predicted <= untyped and len({*vocabulary.classes} - untyped) > 1:
        # A model that only detects is not asked for types.
        answers = {key: replace(answer, label="") for key, answer in answers.items()}

    true_boxes = {case.case_id: named_boxes(case.row, vocabulary) for case in cases}
    box_labels = _share_classes(cases, true_boxes, answers.values())
    findings = any(answer.finding is not None for answer in answers.values())
    pairing = Pairing(
        cases=cases,
        true_boxes=true_boxes,
        answers=answers,
        offered=Offered(
            "mask" in header, "lesions" in header, box_labels, findings_in_labels, findings
        ),
        names={label: vocabulary.predicted(label) for label in sorted(said)}
        | {label: vocabulary.name(label) for label in sorted(true_labels)},
        score_columns={} if model.is_certain else filled,
        columns=[name for name in header if name != "case_id"],
        unused_columns=unused,
        table=table,
        renamed=renamed,
        possible_copy=possible_copy,
    )
    pairing.refuse_copy("highest scores", sum(map(_scores_differ, answers.values())))
    return pairing


def _check_ids(true_ids: Sequence[str], given_ids: Sequence[str], table: str) -> None:
    """Raise UnreadableError where cases lack a prediction because the IDs are written otherwise."""
    shared = {*true_ids} & {*given_ids}
    missing, strays = ([x for x in ids if x not in shared] for ids in (true_ids, given_ids))
    by_key = {_loose_id(name): name for name in missing}
    if respelled := [name for name in strays if _loose_id(name) in by_key]:
        example = f"it has {respelled[0]!r}, the manifest {by_key[_loose_id(respelled[0])]!r}"
        cause = f"case_id is written otherwise than in the manifest in {len(respelled):,} rows"
        advice = "write them alike, and as text, since a spreadsheet drops leading zeros"
        raise UnreadableError(table, f"{cause}: {example}; {advice}")
    if not shared or min(len(missing), len(strays)) >= max(3, len(shared) / 4):
        cause = f"{len(strays):,} of its {len(given_ids):,} case_ids are not in the manifest"
        example = f"it has {strays[0]!r}, the manifest {missing[0]!r}"
        raise UnreadableError(
            table, f"{cause if shared else 'no case_id is in the manifest'}: {example}"
        )


def _loose_id(case_id: str) -> tuple[str, ...]:
    """Return an ID without leading zeros, letter case, punctuation and a file's extension."""
    bare = re.sub(r"^(\d+)[.,]0+$", r"\1", IMAGE_SUFFIX.sub("", case_id))
    words = re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFKC", bare).casefold())
    return tuple(word.lstrip("0") for word in words) or (case_id,)


def _possible_copy(
    cases: Sequence[Case], rows: Sequence[Row], renamed: Mapping[str, str]
) -> str | None:
    """Return `label` or `finding` if it repeats the reference, and nothing shows it as an answer.

    A few cases may all be right by chance, and no reference has a verdict.
    """
    by_id = {case.case_id: case for case in cases}
    pairs = [(row, by_id[row.text("case_id")]) for row in rows if row.text("case_id") in by_id]
    if len(pairs) < FEWEST_PATIENTS or "verdict" in rows[0].cells:
        return None
    unnamed = (name for name in ("label", "finding") if name not in renamed)
    return next((name for name in unnamed if repeats_reference(name, pairs)), None)


def _scores_differ(answer: Answer) -> bool:
    """Whether the scores make another class likelier than the answer's label."""
    if len(answer.scores) < 2:
        return False
    best = max(answer.scores, key=answer.scores.__getitem__)
    if answer.label in answer.scores:
        return answer.scores[answer.label] < answer.scores[best]
    return (best == Label.NONE) != (answer.label == Label.NONE)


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
