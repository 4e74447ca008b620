"""Which column holds the model's answer, where a table also holds a copy of the reference."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from candidscan.bench.scoring.answers import COLUMNS
from candidscan.bench.scoring.factors import FACTORS
from candidscan.bench.scoring.inputs.columns import IMAGE_WORDS, OUTLINE_WORDS, filled_columns
from candidscan.bench.scoring.inputs.labels import Vocabulary, listed
from candidscan.bench.scoring.inputs.scores import class_in
from candidscan.bench.scoring.inputs.sources import IMAGE_SUFFIX
from candidscan.data.errors import UnreadableError
from candidscan.data.tables.cells import names_a_lesion
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.table import FLAGS, Row
from candidscan.data.vocabulary import Label
from candidscan.models.card import FEWEST_PATIENTS

_WHAT = (
    r"(y|labels?|class(es)?|category|diagnosis|type|findings?|tumou?r|masks?|seg(mentation)?s?"
    r"|lesions|b?box(es)?|name|path|file)"
)
_PREDICTED = r"((model|ai)[_.]?)?(pred(s|ict(ed|ions?)?)?|hat|output)"
PREDICTED = re.compile(
    rf"({_WHAT}[_.]?)*{_PREDICTED}([_.]?{_WHAT})*|(model|ai)[_.]?(labels?|class|finding|mask)"
)
_REFERENCE = r"(true|(ground[_.]?)?truth|actual|gold([_.]?standard)?|gt|ref(erence)?|target)"
REFERENCE = re.compile(rf"({_WHAT}[_.]?)*{_REFERENCE}([_.]?{_WHAT})*")
OF_A_MODEL = re.compile(r"pred(?!ni|isp)|argmax|model|logits|probs|probabilities|softmax")
# These may hold classes or flags, and are neither side's answer.
BESIDE = re.compile(r"label_(set|source|by_.*)|mask_by_.*|uncertain|sex|(is_)?correct")
NUMBER = re.compile(r"-?\d*[.,]?\d+(e-?\d+)?%?")


def with_answer_columns(
    rows: Sequence[Row], cases: Sequence[Case]
) -> tuple[list[Row], dict[str, str]]:
    """Return the rows with each answer under its usual name, and the columns that were so read.

    A column that is named as a prediction goes before `label`, `finding`, `mask` or `lesions`.
    Raises UnreadableError where the names do not tell which column is the model's.
    """
    table, by_id = str(rows[0].table), {case.case_id: case for case in cases}
    pairs = [(row, by_id[row.text("case_id")]) for row in rows if row.text("case_id") in by_id]
    others = [
        name
        for name in filled_columns(rows)
        if name not in COLUMNS and not REFERENCE.fullmatch(name)
        if OF_A_MODEL.search(name) or not (BESIDE.fullmatch(name) or name in FACTORS)
    ]
    true_labels = {case.label for case in cases}
    kinds = {name: _kind(rows, name, true_labels) for name in others}
    chosen = {}
    for kind in ("label", "finding", "mask", "lesions"):
        named = [name for name in others if kinds[name] == kind and PREDICTED.fullmatch(name)]
        values = {name: _values(rows, name, true_labels) for name in named}
        named.sort(key=lambda name: values[name].count(Label.TUMOUR))  # types before a bare yes
        if not all(all(map(_agree, values[name], values[named[0]])) for name in named):
            cause = f"{listed(named)} may each be the model's answer; keep one"
            raise UnreadableError(table, cause)
        if named:
            chosen[kind] = named[0]
    for kind in ("label", "finding", "mask", "lesions"):
        is_settled = kind in chosen or (kind == "finding" and "label" in chosen)
        if not is_settled and (rivals := _rivals(kind, pairs, kinds, true_labels)):
            cause = (
                f"{listed([kind, *rivals])} may each be the model's answer, or a copy of the "
                f"reference; keep only the model's, as {kind} or p_<label>"
            )
            raise UnreadableError(table, cause)
    return [_renamed(row, chosen) for row in rows], chosen


def mask_columns(rows: Sequence[Row]) -> list[str]:
    """Return every column of the predictions whose files may be opened."""
    named = (name for name in rows[0].cells if PREDICTED.fullmatch(name))
    return ["mask", *(name for name in named if _kind(rows, name, ()) == "mask")]


def check_reference_column(cases: Sequence[Case]) -> None:
    """Raise UnreadableError if a column that is named as the truth differs from the one read."""
    rows, labels = [case.row for case in cases], {case.label for case in cases}
    filled = filled_columns(rows)
    for name in filter(REFERENCE.fullmatch, filled):
        kind = _kind(rows, name, labels)
        if kind not in filled:
            continue
        if kind == "mask" and not OUTLINE_WORDS.search(name.replace("ref", "")):
            continue
        pairs = zip(_values(rows, name, labels), _values(rows, kind, labels), strict=True)
        if not all(_agree(named, read) for named, read in pairs if named and read):
            cause = f"{listed([kind, name])} differ, and each may be the reference; keep only "
            raise UnreadableError(str(rows[0].table), f"{cause}the reference, as {kind}")


def repeats_reference(column: str, pairs: Sequence[tuple[Row, Case]]) -> bool:
    """Whether `label` or `finding` says what the reference's label does, wherever both say any."""
    labels = {case.label for _, case in pairs}
    given = _values([row for row, _ in pairs], column, labels)
    true = _values([case.row for _, case in pairs], "label", labels)
    stated = [(own, truth) for own, truth in zip(given, true, strict=True) if own and truth]
    return bool(stated) and all(_agree(own, truth) for own, truth in stated)


def _agree(given: str, true: str) -> bool:
    return given == true or (given == Label.TUMOUR and true not in ("", Label.NONE))


def _values(rows: Sequence[Row], column: str, labels: Iterable[str]) -> tuple[str, ...]:
    """Return a column's cells, with one spelling for each label."""
    words = [_word(row, column) for row in rows]
    vocabulary = Vocabulary(labels, words)
    names = {word: vocabulary.name(word) for word in set(words)}
    return tuple(names[word] for word in words)


def _word(row: Row, column: str) -> str:
    try:
        return row.word(column)
    except UnreadableError:  # a broken cell matters only once its column is read
        return ""


def _kind(rows: Sequence[Row], column: str, labels: Iterable[str]) -> str | None:
    """Return the usual name of a column with such cells, `number`, or None for anything else."""
    words = [word for row in rows if (word := _word(row, column))]

    def mostly(test: Callable[[str], object]) -> bool:
        return 2 * sum(map(bool, map(test, words))) > len(words)

    if any(map(IMAGE_SUFFIX.search, words)):
        return "mask"
    if mostly(re.compile(r"\[\s*(\]|\{)").match):
        return "lesions"
    if "finding" in column and mostly(FLAGS.__contains__):
        return "finding"
    vocabulary = Vocabulary(labels, words)
    known = {*vocabulary.classes, *Label}
    classes = {word for word in set(words) if vocabulary.name(word) in known}
    if mostly(NUMBER.fullmatch):
        return "label" if classes == set(words) and not class_in(column) else "number"
    if PREDICTED.fullmatch(column) and mostly(names_a_lesion):
        return "label"
    return "label" if mostly(classes.__contains__) else None


def _rivals(
    kind: str,
    pairs: Sequence[tuple[Row, Case]],
    kinds: Mapping[str, str | None],
    labels: set[str],
) -> list[str]:
    """Return the columns that may be the model's answer instead of the column `kind`."""
    rows = [row for row, _ in pairs]
    if not any(_word(row, kind) for row in rows):
        return []
    if kind in ("mask", "lesions"):
        alike = [
            name
            for name in kinds
            if kinds[name] == kind and (OUTLINE_WORDS.search(name) or not IMAGE_WORDS.search(name))
        ]
        return alike if alike and _repeats_outlines(kind, pairs) else []
    # No reference has a verdict, so a table with one is a model's own.
    is_copy = "verdict" not in rows[0].cells and repeats_reference(kind, pairs)
    own = _values(rows, kind, labels)

    def is_rival(name: str) -> bool:
        if kinds[name] not in ("label", "finding"):
            scores_a_class = class_in(name) or (kinds[name] == "number" and name in own)
            if not is_copy or kinds[name] in ("mask", "lesions") or scores_a_class:
                return False
            cells = [_word(row, name) for row in rows]
            is_named = PREDICTED.fullmatch(name) or OF_A_MODEL.search(name)
            has_scores = cells[0].startswith("[")
            if is_named and (len(set(cells)) > 1 or has_scores) and _explained(cells, own) != 1:
                return True
            return _is_lesion_score(name, rows, own) or _follows_loosely(cells, own)
        values = _values(rows, name, labels)
        if values == own or repeats_reference(name, pairs):
            return False
        # Flags may be about anything, so they count only beside a copy of the reference.
        are_flags = all(_word(row, name) in {"", *FLAGS} for row in rows)
        are_classes = len({*values} & {*own} - {""}) > 1 and not are_flags
        return is_copy or (kind == "label" and are_classes)

    rivals = [name for name in kinds if is_rival(name)]
    if is_copy and _is_lesion_score("probability", rows, own):
        rivals.append("probability")
    return rivals


def _explained(cells: Sequence[str], labels: Sequence[str]) -> float:
    """Return the share of the labels that follow from the cells, each taken as a code for one.

    Cells that are too varied to be codes explain nothing.
    """
    if len(set(cells)) > len(set(labels)) + 1:
        return 0
    return float(pd.crosstab(list(cells), list(labels)).max(axis=1).sum() / len(labels))


def _follows_loosely(cells: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether the cells go with the labels as a model's answers in another code would."""
    commonest = max(Counter(labels).values()) / len(labels)
    return (
        len(labels) >= FEWEST_PATIENTS and (2 * commonest + 1) / 3 < _explained(cells, labels) < 1
    )


def _is_lesion_score(column: str, rows: Sequence[Row], labels: Sequence[str]) -> bool:
    """Whether the column is the chance of a lesion, and gives other findings than the labels."""
    if not re.fullmatch(r"(y_|pred_|model_)?(p|prob(a|s|ability)?|scores?|logits?)", column):
        return False
    middle = 0 if "logit" in column else 0.5
    found = [
        (float(word.replace(",", ".")) > middle, label != Label.NONE)
        for row, label in zip(rows, labels, strict=True)
        if label and NUMBER.fullmatch(word := _word(row, column)) and "%" not in word
    ]
    clear = [is_high for is_high, has_lesion in found if not has_lesion]
    is_low_when_clear = 2 * sum(clear) < len(clear)
    return is_low_when_clear and any(is_high != has_lesion for is_high, has_lesion in found)


def _repeats_outlines(kind: str, pairs: Sequence[tuple[Row, Case]]) -> bool:
    if kind == "lesions":
        return all(row.text(kind) == case.row.text(kind) for row, case in pairs)
    files = [(own, case.mask) for row, case in pairs if (own := row.file(kind)) and case.mask]
    return all(
        not (own.is_file() and true.is_file()) or own.read_bytes() == true.read_bytes()
        for own, true in files
    )


def _renamed(row: Row, chosen: Mapping[str, str]) -> Row:
    kept = {name: cell for name, cell in row.cells.items() if name not in chosen.values()}
    return replace(row, cells=kept | {kind: row.cells[name] for kind, name in chosen.items()})
