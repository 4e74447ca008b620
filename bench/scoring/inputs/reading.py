"""The sentences that open an evaluation: how the tables and the masks were read."""

from collections.abc import Iterator, Sequence

import pandas as pd

from candidscan.bench.datasets.partition import Split
from candidscan.bench.scoring.answers import Answer
from candidscan.bench.scoring.cases import CONTRADICTS, UNREAD
from candidscan.bench.scoring.inputs.labels import listed
from candidscan.bench.scoring.inputs.pairing import Pairing
from candidscan.bench.scoring.masks.regions import (
    BINARY,
    BRATS_2024,
    MOST_SCORED_LABELS,
    Region,
    labels_in,
)
from candidscan.data.vocabulary import TUMOUR_TYPES, Label


def describe_reading(pairing: Pairing, table: pd.DataFrame, regions: Sequence[Region]) -> list[str]:
    """Return sentences on how the tables were read.

    `table` holds the scored cases, in the order of the pairing's.
    """
    answers = [pairing.answers.get(case.case_id, Answer()) for case in pairing.cases]
    return [
        *(
            f"The model's {kind} is read from the column “{name}”, and from no other."
            for kind, name in pairing.renamed.items()
        ),
        *_masks(pairing, table, regions),
        *_labels(pairing, table),
        *_scores(pairing, answers),
        *_left_out(pairing, table, answers),
    ]


def _cases(count: int) -> str:
    return "1 case" if count == 1 else f"{count:,} cases"


def _numbers(labels: Sequence[int]) -> str:
    return ", ".join(map(str, labels[:MOST_SCORED_LABELS])) + " and more" * (
        len(labels) > MOST_SCORED_LABELS
    )


def _masks(pairing: Pairing, table: pd.DataFrame, regions: Sequence[Region]) -> Iterator[str]:
    true, marked = labels_in(table, "true_mask_labels"), labels_in(table, "mask_labels")
    held = (
        f"the reference masks hold {_numbers(true) or 'no label'}, "
        f"and the predicted masks {_numbers(marked) or 'no label'}"
    )
    if pairing.offered.masks and any(len(x) > 1 and x != BINARY for x in (true, marked)):
        yield (
            f"The masks have several labels: {held}. The plain outline and lesion scores merge "
            "them all into one lesion, so a wrong class costs nothing there."
            + " Classes are judged by region and by label."
            * bool(regions)
        )
    elif pairing.offered.masks and true:
        yield f"In a mask, 0 is background and anything else is lesion: {held}."
    if BRATS_2024[0] in regions:
        yield (
            "The masks hold both 3 and 4, so in every case 4 is the resection cavity, as in BraTS "
            "2024. It is in no tumour region, and the plain scores leave it out."
        )
    if named := [region for region in regions if not region.is_one_label]:
        each = (f"{region.name} is labels {_numbers(region.labels)}" for region in named)
        yield f"Regions: {'; '.join(each)}."
    if any(box.label for each in pairing.answers.values() for box in each.boxes or ()):
        yield (
            "A box hits only a lesion of its own class."
            if pairing.offered.box_labels
            else "The boxes' labels are not used: some lack one, or the reference has none of them."
        )


def _labels(pairing: Pairing, table: pd.DataFrame) -> Iterator[str]:
    if not pairing.offered.findings_in_labels:
        yield (
            f"No label is known to mean no tumour, so {listed(pairing.names)} are scored only as "
            "classes. If one of them does, name it in --negative."
        )
    elif pairing.names:
        negative = [label for label, name in pairing.names.items() if name == Label.NONE]
        lesions = [
            label if label == name else f"{label}” as “{name}"
            for label, name in pairing.names.items()
            if name != Label.NONE
        ]
        yield (
            f"Labels that count as no tumour: {listed(negative) or 'there is none'}. "
            f"Labels that count as a lesion: {listed(lesions) or 'there is none'}."
        )
    known = table.true_finding.dropna()
    if known.size:
        ill, well = known.sum(), (~known).sum()
        yield f"The reference has {_cases(ill)} with a lesion and {well:,} without."
    labelled = table.dropna(subset=["true_label", "label"])
    if known.size and known.all() and labelled.true_label.nunique() > 1:
        yield "“Sensitivity” counts a lesion of any class. The table by class gives that of each."
    if untyped := (labelled.true_label.isin(TUMOUR_TYPES) & (labelled.label == Label.TUMOUR)).sum():
        yield f"Accuracy counts “tumour” as wrong for {_cases(untyped)} with a reference type."


def _scores(pairing: Pairing, answers: Sequence[Answer]) -> Iterator[str]:
    if not (pairing.score_columns and any(answer.scores for answer in answers)):
        return
    given = (f"{column} scores “{name}”" for column, name in pairing.score_columns.items())
    derived = sorted({answer.left_out for answer in answers if answer.left_out})
    yield (
        f"Scores: {', '.join(given)}."
        + f" The score of {listed(derived)} is 1 minus the others where it is left out."
        * bool(derived)
        + " A case without a label of its own gets the class with the highest score."
    )


def _left_out(pairing: Pairing, table: pd.DataFrame, answers: Sequence[Answer]) -> Iterator[str]:
    problems = table.problem.fillna("").astype(str)
    contradicted, unread = (problems.str.contains(x, regex=False) for x in (CONTRADICTS, UNREAD))
    if contradicted.any():
        yield f"Left out because the reference contradicts itself: {_cases(contradicted.sum())}."
    if unread.any():
        yield (
            "Left out of the outline and lesion metrics because the image or the reference mask "
            f"cannot be read: {_cases(unread.sum())}."
        )
    unlabelled = table.true_label.isna() & ~contradicted & ~unread
    if blank := (unlabelled & table.true_finding.isna()).sum():
        yield f"Left out for want of a reference label or outline: {_cases(blank)}."
    rest = unlabelled.sum() - blank
    if rest and not unlabelled.all():
        yield f"Left out of the type metrics for want of a reference label: {_cases(rest)}."
    outlined = table.reindex(columns=["true_lesions"]).true_lesions.notna()
    bare = (table.true_finding.fillna(False) & ~outlined & ~unread).sum()
    if bare and (pairing.offered.masks or pairing.offered.boxes):
        yield f"Left out of the outline and lesion metrics for want of an outline: {_cases(bare)}."
    if silent := sum(not answer.answered for answer in answers):
        yield f"No answer was given for {_cases(silent)}, which counts as wrong."
    if pairing.unused_columns:
        yield f"Columns of the predictions that are not used: {listed(pairing.unused_columns)}."


def describe_cautions(pairing: Pairing, table: pd.DataFrame, differing: int) -> Iterator[str]:
    """Yield a sentence for each thing that was read for certain, but may not be what was meant.

    `differing` counts the cases in which the model's finding and its outline disagree.
    """
    if unnamed := sum(not case.text("patient_id") for case in pairing.cases):
        yield (
            f"No patient is named for {_cases(unnamed)}, so these are taken as independent: each "
            "series or lone case is one patient. If some share one, the intervals are too narrow."
        )
    if pairing.possible_copy:
        yield (
            f"The column {pairing.possible_copy} of the predictions repeats the reference in every "
            "case. Check that it is the model's answer, and not a copy of the reference."
        )
    masks = (
        (case.mask, pairing.answers.get(case.case_id, Answer()).mask) for case in pairing.cases
    )
    if same := sum(true.resolve() == own.resolve() for true, own in masks if true and own):
        yield f"The predicted mask is the reference's own file in {_cases(same)}."
    if trained := sum(case.row.word("split").startswith(Split.TRAIN) for case in pairing.cases):
        yield f"The split is train in {_cases(trained)}, which flatters a model trained on them."
    if empty := (table.true_label.fillna(Label.NONE).ne(Label.NONE) & ~table.true_finding).sum():
        yield f"A lesion's label beside an empty outline counts as no lesion: {_cases(empty)}."
    if differing:
        yield (
            f"The model's finding and its outline disagree in {_cases(differing)}. Findings and "
            "types are scored by the first, and outlines and lesions by the second."
        )
    labelled = table.dropna(subset=["true_label", "label"])
    if strange := sorted(set(labelled.label) - {*table.true_label.dropna(), *Label}):
        yield f"Predicted labels that no case has count as wrong: {', '.join(strange[:10])}."
