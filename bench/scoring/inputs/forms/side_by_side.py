"""One table that holds the reference and each model's predictions, in columns that are named."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from candidscan.bench.scoring.factors import FACTOR_COLUMNS
from candidscan.bench.scoring.inputs.candidates import NUMBER
from candidscan.bench.scoring.inputs.columns import filled_columns
from candidscan.bench.scoring.inputs.labels import Vocabulary, listed
from candidscan.bench.scoring.inputs.scores import SCORE_PREFIX, SCORE_WORD
from candidscan.bench.scoring.inputs.sources import IMAGE_SUFFIX, Inputs, Layout, Predictions
from candidscan.data.errors import UnreadableError
from candidscan.data.tables.manifest import cases_from
from candidscan.data.tables.table import Row, column_name
from candidscan.data.vocabulary import Label

PATIENT_COLUMN = re.compile(
    r"(patient|subject|participant|pat|subj|pt)[_.]?(id|no|number)?|pid|mrn"
)
CASE_COLUMN = re.compile(r"((case|image|img|scan|sample|file)[_.]?)?(id|name|path)|case|image|file")
GROUP_COLUMN = re.compile(
    r"(patient|subject|participant|study|exam|case)[_.]?(id|uid|no\.?|nr\.?|number|name|code|#)?|id"
)
MODEL_COLUMN = re.compile(r"(model|method|network|algorithm|architecture)(_name)?")
WHOLE_NUMBER = re.compile(r"(-?\d+)([.,]0+)?")
MOST_CLASSES = 100
USUAL_THRESHOLD = 0.5


def split_table(
    rows: Sequence[Row], layout: Layout, *, by: Collection[str], negative: Collection[str]
) -> Inputs:
    """Part a table into a reference and the predictions of each model.

    Raises UnreadableError for a column that is absent, or whose meaning is not certain.
    """
    table, truth = str(rows[0].table), column_name(layout.truth_column)
    models = {name: _columns_of(name, rows[0], truth) for name in layout.prediction_columns}
    answered = {column for columns in models.values() for column in columns}
    filled = filled_columns(rows)
    for name, columns in ({truth: [truth]} | models).items():
        if {*columns}.isdisjoint(filled):
            raise UnreadableError(table, f"the column “{name}” is empty")
    _check_one_model(rows, {truth, *answered, *by})
    patient = _patient_column(rows, layout, {truth, *answered})
    case = _case_column(rows, {truth, patient, *answered})
    width = len(str(len(rows)))
    ids = [row.text(case) if case else f"row {n:0{width}}" for n, row in enumerate(rows, start=1)]
    kind = _usual_name(rows, truth)
    if _holds_scores(rows, truth):
        raise UnreadableError(table, f"the reference {truth} holds scores, where classes belong")
    kept = {*FACTOR_COLUMNS, *by, "series_id", "slice_index", "split"}
    kept |= {"image", "uncertain", "pixel_mm"} if kind != "label" else set()
    kept |= {"image"} if _usual_name(rows, "image") == "mask" else set()  # for the gallery
    kept = kept.intersection(rows[0].cells) - answered
    cases = cases_from(
        [
            replace(
                row,
                cells={name: row.cells[name] for name in sorted(kept)}
                | {"case_id": case_id, "patient_id": row.text(patient)}
                | {kind: _answer(row, truth, layout.classes)},
            )
            for case_id, row in zip(ids, rows, strict=True)
        ]
    )
    vocabulary = Vocabulary((each.label for each in cases), negative=negative)
    if len(vocabulary.classes) > MOST_CLASSES:
        raise UnreadableError(table, f"the reference {truth} has over {MOST_CLASSES} classes")
    reading = [f"The reference is the column “{truth}”."]
    reading.append(
        f"Rows that have the same “{patient}” are one patient."
        if patient
        else "No column names the patient. If one does, name it in --patient-column."
    )
    used = {truth, patient, case, *answered, *kept}
    if unused := [name for name in filled if name not in used]:
        reading.append(f"Columns that are not used: {listed(unused)}.")
    predictions = [
        _predictions(name, columns, dict(zip(ids, rows, strict=True)), vocabulary, layout)
        for name, columns in models.items()
    ]
    return Inputs(cases, predictions, reading)


def _columns_of(model: str, row: Row, truth: str) -> list[str]:
    """Return a model's columns: the one of this name, or those of a list such as `pred,prob_*`."""
    whole, columns = column_name(model), []
    for pattern in [whole] if whole in row.cells else map(column_name, model.split(",")):
        if pattern == truth:
            raise UnreadableError(str(row.table), f"{truth} cannot be reference and prediction")
        found = [x for x in row.cells if x != truth and (x == pattern or fnmatchcase(x, pattern))]
        if not found:
            raise no_column(str(row.table), pattern, row.cells)
        columns += found
    return list(dict.fromkeys(columns))


def no_column(table: str, column: str, header: Collection[str]) -> UnreadableError:
    """The error for a column that the table lacks, with those that it has."""
    return UnreadableError(table, f"it has no column “{column}”; it has {listed(header, 30)}")


def _repeats(rows: Sequence[Row], column: str) -> bool:
    """Whether the column has several values, and one of them in several rows."""
    cells = [cell for row in rows if (cell := row.text(column))]
    return 1 < len(set(cells)) < len(cells)


def _check_one_model(rows: Sequence[Row], taken: Collection[str]) -> None:
    """Refuse a row for each case and model, which would be scored as one model's cases."""
    repeating = [name for name in rows[0].cells if name not in taken and _repeats(rows, name)]
    for model in filter(MODEL_COLUMN.fullmatch, repeating):
        for case in filter(CASE_COLUMN.fullmatch, repeating):
            if len({(row.text(case), row.text(model)) for row in rows}) == len(rows):
                cause = f"each “{case}” has a row for each “{model}”"
                advice = "give each case one row, and each model a column of its own"
                raise UnreadableError(str(rows[0].table), f"{cause}; {advice}")


def _patient_column(rows: Sequence[Row], layout: Layout, taken: Collection[str]) -> str:
    """Return the column that is named so, or else the coarsest ID that rows share, or ""."""
    table, header = str(rows[0].table), rows[0].cells
    if named := column_name(layout.patient_column):
        if named not in header:
            raise no_column(table, named, header)
        return named
    found = [x for x in filled_columns(rows) if PATIENT_COLUMN.fullmatch(x) and x not in taken]
    if "patient_id" in found:
        return "patient_id"
    if len(found) > 1:
        cause = f"{listed(found)} may each name the patient; choose one in --patient-column"
        raise UnreadableError(table, cause)
    shared = [x for x in header if GROUP_COLUMN.fullmatch(x) and x not in (*taken, "case_id")]
    found = found or [x for x in shared if _repeats(rows, x)]
    return min(found, key=lambda name: len({row.text(name) for row in rows}), default="")


def _case_column(rows: Sequence[Row], taken: Collection[str]) -> str:
    """Return `case_id`, or else a column of a like name in which every row differs, or ""."""
    free = [name for name in rows[0].cells if name not in taken]
    if "case_id" in free:
        return "case_id"
    named = filter(CASE_COLUMN.fullmatch, free)
    return next((x for x in named if len({row.text(x) for row in rows} - {""}) == len(rows)), "")


def _usual_name(rows: Sequence[Row], column: str) -> str:
    """Return what a manifest would call a column with such cells."""
    if any(IMAGE_SUFFIX.search(row.text(column)) for row in rows):
        return "mask"
    return "lesions" if any(re.match(r"\[\s*\{", row.text(column)) for row in rows) else "label"


def _holds_scores(rows: Sequence[Row], column: str) -> bool:
    words = [word for row in rows if (word := row.word(column).replace(" ", ""))]
    numbers = list(filter(NUMBER.fullmatch, words))
    return 2 * len(numbers) > len(words) and not all(map(WHOLE_NUMBER.fullmatch, numbers))


def _answer(row: Row, column: str, classes: Sequence[str]) -> str:
    """Return the cell, with the name of a class in place of its number."""
    number = WHOLE_NUMBER.fullmatch(row.stated(column))
    if not (number and classes):
        return row.cells[column]
    if not 0 <= int(number[1]) < len(classes):
        raise row.wrong(column, f"from 0 to {len(classes) - 1}, as the names in --class are")
    return classes[int(number[1])]


def _predictions(
    name: str, columns: Sequence[str], by_id: dict[str, Row], vocabulary: Vocabulary, layout: Layout
) -> Predictions:
    rows = list(by_id.values())
    # Among several columns, a class that never scores between 0 and 1 still has scores.
    scores = {
        column: scored
        for column in columns
        if _holds_scores(rows, column)
        or (columns[1:] and re.search(rf"(^|_){SCORE_WORD}_", column))
        if (scored := _scored_class(column, vocabulary, layout.classes, alone=not columns[1:]))
    }
    others = [column for column in columns if column not in scores]
    answers = {_usual_name(rows, column): column for column in others}
    if len(answers) < len(others) or len({*scores.values()}) < len(scores):
        cause = f"{listed(columns)} are not one model's answer and one score for each class"
        raise UnreadableError(str(rows[0].table), f"{cause}; give each model on its own")
    sides = _two_sides(rows[0], scores, vocabulary) if len(scores) == 1 else None
    if sides and "label" in answers:
        _check_order(rows, answers["label"], next(iter(scores)), sides[0], vocabulary, layout)
    threshold = USUAL_THRESHOLD if layout.threshold is None else layout.threshold
    own = []
    for case_id, row in by_id.items():
        shares = {scored: row.share(column) for column, scored in scores.items()}
        cells = {kind: _answer(row, column, layout.classes) for kind, column in answers.items()}
        cells |= {
            SCORE_PREFIX + column_name(scored): "" if share is None else repr(share)
            for scored, share in shares.items()
        }
        if sides and "label" not in answers:
            (share,) = shares.values()
            cells["label"] = "" if share is None else sides[share < threshold]
        own.append(replace(row, cells={"case_id": case_id, **cells}))
    reading = [f"“{column}” is read as the score of “{x}”." for column, x in scores.items()]
    rule = ""
    if scores and "label" not in answers:
        rule = "The class with the highest score was taken as the answer."
        if sides:
            rule = f"A score of {threshold:g} or more was taken as “{sides[0]}”."
    return Predictions(
        name, own, reading, rule, is_certain=True, has_threshold=bool(sides and rule)
    )


def _check_order(
    rows: Sequence[Row], label: str, score: str, high: str, vocabulary: Vocabulary, layout: Layout
) -> None:
    """Refuse a score that does not rise with its class, as the confidence in an answer does not."""
    shares: dict[bool, list[float]] = {True: [], False: []}
    for row in rows:
        if row.stated(label) and (share := row.share(score)) is not None:
            name = vocabulary.predicted(_answer(row, label, layout.classes))
            is_high = name == high or (high == Label.TUMOUR and name != Label.NONE)
            shares[is_high].append(share)
    if min(shares[True], default=1) < max(shares[False], default=0):
        cause = f"{score} is not the score of “{high}”, since {label} does not follow from it"
        raise UnreadableError(str(rows[0].table), f"{cause}; give {label} alone")


def _scored_class(
    column: str, vocabulary: Vocabulary, classes: Sequence[str], *, alone: bool
) -> str:
    """Return the class that a column scores.

    A model's only column scores a lesion, unless a word such as `prob` stands beside a class in its
    name: `fold_0` and `no_aug` name models, and not the class without a tumour.
    """
    column = re.sub(r"^(p|prob|proba)(\d+)$", r"\1_\2", column)
    column = re.sub(r"_?\((.+)\)$", r"_\1", column)  # as in P(normal)
    beside = re.search(rf"(?:^|_){SCORE_WORD}_(.+)|(.+)_{SCORE_WORD}$", column)
    parts = [beside[1] or beside[2]] if beside else []
    if not alone:
        gaps = [gap.start() for gap in re.finditer("_", column)]
        parts += [column, *(column[n + 1 :] for n in gaps), *(column[:n] for n in gaps[::-1])]
    numbered = {str(number): name for number, name in enumerate(classes)}
    names = [vocabulary.predicted(numbered.get(part, part)) for part in parts]
    known = [name for name in names if name in (*vocabulary.classes, *Label)]
    if known or (beside and not alone and not re.fullmatch(SCORE_WORD, column)):
        return (known or names)[0]
    return vocabulary.only_lesion or str(Label.TUMOUR)


def _two_sides(row: Row, scores: dict[str, str], vocabulary: Vocabulary) -> tuple[str, str]:
    """Return the classes that a high and a low value of a model's only score stand for."""
    ((column, scored),), classes = scores.items(), vocabulary.classes
    if scored in classes and len(classes) == 2:
        return scored, next(name for name in classes if name != scored)
    lesion, none = vocabulary.only_lesion or str(Label.TUMOUR), str(Label.NONE)
    if scored in (lesion, none) and (none in classes or len(classes) < 2):
        return (lesion, none) if scored == lesion else (none, lesion)
    advice = (
        "name the class of the low scores in --negative"
        if len(classes) == 2
        else "give the scores of all classes as one model, as in prob_*, or use --negative"
    )
    cause = f"the one score in {column} cannot decide between {listed(classes)}; {advice}"
    raise UnreadableError(str(row.table), cause)
