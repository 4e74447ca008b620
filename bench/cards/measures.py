"""Each kind of figure on a card: the engine's statistic, the rows that it counts, and its words."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pandas as pd

from candidscan.bench.cards.outcomes import (
    by_lesion,
    by_row,
    by_series,
    by_size,
    by_upload,
    is_wrong,
    typed_rows,
)
from candidscan.bench.datasets.splits import WRONG_UPLOADS
from candidscan.bench.scoring.factors import SIZE_BANDS, band
from candidscan.bench.scoring.metrics import BY_KEY
from candidscan.bench.scoring.outcomes import Prepare, finding_share, numbers
from candidscan.bench.scoring.statistics import Statistic, calibration_error, mean
from candidscan.data.vocabulary import TUMOUR_TYPES, Label
from candidscan.inference.analysis import Verdict
from candidscan.inference.networks.probability import COVERAGE
from candidscan.models.figures import VOLUME_ERROR_KEY

ENGINE = {key: metric.prepare for key, metric in BY_KEY.items()}


@dataclass(frozen=True)
class Measure:
    key: str
    name: str
    meaning: str
    statistic: Prepare
    rows: Callable[[pd.DataFrame], pd.DataFrame] = by_row
    """From a population's stored cases to the table that `statistic` reads."""
    unit: str | None = None
    """None where it counts the population's rows."""
    is_share: bool = True
    is_count: bool = False
    beside_result: bool = True
    verdict: Verdict | None = None
    size: str | None = None
    heads_card: bool = False
    resamples_everyone: bool = False
    """Whether patients with nothing to count are drawn too."""


def _false_marks(series: pd.DataFrame, *, any_at_all: bool = False) -> Statistic:
    marks = numbers(series, "false_marks")
    among = (marks >= 0) & (series.upload_slices > 1) & series.label.notna()
    return mean(marks > 0 if any_at_all else marks, among)


def _touched(size: str, lesions: pd.DataFrame) -> Statistic:
    return mean(lesions.touched, [band(each, SIZE_BANDS) == size for each in lesions.size_mm])


def _sets(cases: pd.DataFrame) -> list[list[str]]:
    return [str(types).split("|") for types in cases.label_set]


def _set_holds_type(cases: pd.DataFrame) -> Statistic:
    held = [label in types for label, types in zip(cases.true_label, _sets(cases), strict=True)]
    return mean(held, cases.probability.notna())


def _raw_score_error(cases: pd.DataFrame) -> Statistic:
    scores = cases.score.where(cases.label.notna()).to_numpy(float)
    return calibration_error(scores, ~is_wrong(cases).to_numpy())


def _wrong_under(verdict: Verdict, cases: pd.DataFrame) -> Statistic:
    return mean(is_wrong(cases), cases.label.notna() & (cases.verdict == verdict))


def _given(verdict: Verdict) -> Prepare:
    return lambda uploads: mean(uploads.verdict == verdict)


RIGHT_ANSWERS = Measure(
    "right_answers", "Right answers",
    "Of the answers, the share with the right finding, and type where both sides name one.",
    lambda cases: mean(~is_wrong(cases), cases.label.notna()),
)  # fmt: skip
TYPE_ACCURACY = Measure(
    "type_accuracy", "Type named correctly",
    "Accuracy: of slices with a tumour, the share given the right one of the three types. A slice "
    "that was refused, left unmarked or given no type counts as wrong. Higher is better.",
    ENGINE["accuracy"], typed_rows,
)  # fmt: skip
TYPE_WHERE_NAMED = Measure(
    "type_where_named", "Type right, where one is named",
    "Of slices with one of the three types that were given one of the three names, the share "
    "given the right one. Read it with the share that is given a name.",
    lambda cases: mean(cases.label == cases.true_label, cases.label.isin(TUMOUR_TYPES)), typed_rows,
)  # fmt: skip
NAMED = Measure(
    "named", "Given a type",
    "Of slices with one of the three types, the share that was marked and given one of the three "
    "names, right or not.",
    lambda cases: mean(cases.label.isin(TUMOUR_TYPES)), typed_rows, beside_result=False,
)  # fmt: skip
OTHER_KINDS_NAMED = Measure(
    "other_kinds_named", "Other kinds given one of the three names",
    "Of marked slices whose tumour is none of the three types, the share that was called one of "
    "them all the same. Lower is better.",
    lambda cases: mean(
        cases.label.isin(TUMOUR_TYPES), (cases.true_label == Label.TUMOUR) & (cases.finding == 1)
    ),
)  # fmt: skip
SLICE_DICE = Measure(
    "dice", "Outline overlap (Dice)",
    "Twice the overlap of the model's outline and the reference outline, over the sum of their "
    "areas: 1 is identical, 0 is no overlap. A missed or refused tumour scores 0. Small tumours "
    "score lower for the same error in millimetres.",
    ENGINE["dice"], is_share=False,
)  # fmt: skip
VOLUME_DICE = Measure(
    "dice_3d", "Outline overlap (3D Dice)",
    "Dice over a whole series, averaged over series. Marks on tumour-free slices lower it. It is "
    "usually higher than Dice by slice, so do not compare the two.",
    ENGINE["dice"], by_series, unit="series", is_share=False,
)  # fmt: skip
VOLUME_ERROR = Measure(
    VOLUME_ERROR_KEY, "Volume error",
    "How far a series' outlined volume is from the reference volume, up or down, as a share of "
    "the reference, averaged over series. A missed or refused tumour counts as 100%. Lower is "
    "better.",
    ENGINE["volume_error"], by_series, unit="series",
)  # fmt: skip
SENSITIVITY = Measure(
    "sensitivity", "Tumour slices marked",
    "Of slices with a tumour, the share on which anything was marked, whether or not in the "
    "right place. A refusal counts as a miss. Higher is better.",
    ENGINE["sensitivity"],
)  # fmt: skip
FALSE_ALARMS = Measure(
    "false_alarms", "Tumour-free slices marked or unanswered",
    "Of slices without a tumour, the share that did not get “No lesion marked”. A series has "
    "many slices, so its chance of at least one false mark is higher. Lower is better.",
    finding_share(present=False, right=False),
)  # fmt: skip
STUDIES_FOUND = Measure(
    "found", "Tumour studies found",
    "Of whole studies of people with a tumour, the share with a lesion marked. A doubtful mark or "
    "a refusal counts as a miss. Most of these tumours are large. Higher is better.",
    ENGINE["sensitivity"], heads_card=True,
)  # fmt: skip
STUDIES_MARKED = Measure(
    "marked", "Tumour-free studies marked",
    "Of whole studies of people without a tumour, the share with a lesion marked or with no "
    "answer. Lower is better.",
    finding_share(present=False, right=False), heads_card=True,
)  # fmt: skip
OF_FREE_STUDIES = (
    Measure(
        "marked_in_scope", "Tumour-free studies marked with no warning",
        "The share with a lesion marked and the verdict “in scope”. Lower is better.",
        lambda rows: mean(
            (rows.finding == 1) & (rows.verdict == Verdict.IN_SCOPE), rows.true_finding == 0
        ),
        beside_result=False,
    ),
    Measure(
        "doubtful", "Tumour-free studies with a doubtful mark",
        "The share with a mark that is shown as doubtful, and not counted. Lower is better.",
        lambda rows: mean(rows.doubtful_marks > 0, rows.true_finding == 0), beside_result=False,
    ),
)  # fmt: skip
FALSE_LESIONS = Measure(
    "false_lesions", "False lesions per series",
    "Marked lesions, joined across slices, that touch no reference outline. Lower is better.",
    _false_marks, by_upload, unit="series", is_share=False, is_count=True,
)  # fmt: skip
ANY_FALSE_LESION = Measure(
    "any_false_lesion", "Series with a false lesion",
    "The share of series with at least one such lesion. Lower is better.",
    partial(_false_marks, any_at_all=True), by_upload, unit="series", beside_result=False,
)  # fmt: skip
BY_SIZE = tuple(
    Measure(
        f"lesions_{size.replace(' ', '_')}", f"Lesions found, {size}",
        "Of reference lesions with this longest diameter, the share that a mark touches. Most "
        "small ones are satellites or edge slices of a large tumour, not early tumours.",
        partial(_touched, size), by_lesion, unit="lesions", beside_result=False,
    )
    for size in SIZE_BANDS.values()
)  # fmt: skip
DICE_BY_SIZE = tuple(
    Measure(
        f"dice_{size.replace(' ', '_')}", f"Outline overlap (Dice), tumours {size}",
        "Dice over each upload whose largest reference lesion has this longest diameter. A missed "
        "or refused tumour scores 0. Higher is better.",
        ENGINE["dice"], partial(by_size, size), is_share=False, beside_result=False, size=size,
    )
    for size in SIZE_BANDS.values()
)  # fmt: skip
BOXES = (
    Measure(
        "map50", "mAP@50",
        "A box is drawn around each marked lesion, and hits when it shares at least half of its "
        "union with a reference lesion's box. mAP@50 is the mean precision as ever lower scores "
        "are let in, with all types as one class. Higher is better.",
        ENGINE["map50"], is_share=False, beside_result=False, resamples_everyone=True,
    ),
    Measure(
        "precision", "Precision",
        "Of the model's boxes, the share that hit. A box on the right lesion but of the wrong "
        "size counts as false. Higher is better.",
        ENGINE["lesion_precision"], beside_result=False, resamples_everyone=True,
    ),
    Measure(
        "recall", "Recall",
        "Of the reference boxes, the share that were hit. Every separate piece of a reference "
        "outline has a box, however small, so ragged outlines lower it. Higher is better.",
        ENGINE["lesion_recall"], beside_result=False, resamples_everyone=True,
    ),
)  # fmt: skip
CALIBRATION = (
    Measure(
        "given_probability", "Given a probability",
        "The share of tumour slices that were in scope and typed, and so got a probability.",
        lambda cases: mean(cases.probability.notna(), cases.true_finding == 1), beside_result=False,
    ),
    Measure(
        "ece", "Calibration error (ECE)",
        "How far the stated probability of a type is from how often it was right, averaged over "
        "ten bins. 0 is perfect; chance alone raises it in small groups.",
        ENGINE["ece"], typed_rows, is_share=False, beside_result=False,
    ),
    Measure(
        "coverage", f"Right type within the {COVERAGE:.0%} set",
        f"The set of types is built to hold the right one at least {COVERAGE:.0%} of the time, "
        "for patients like the calibration patients. At another hospital that promise is void.",
        _set_holds_type, typed_rows, beside_result=False,
    ),
    Measure(
        "set_size", "Types in the set",
        "Its mean size. A set of all three types is always right and says nothing.",
        lambda cases: mean(list(map(len, _sets(cases))), cases.probability.notna()), typed_rows,
        is_share=False, beside_result=False,
    ),
)  # fmt: skip
RAW_SCORE_ERROR = Measure(
    "raw_ece", "Calibration error of the raw score",
    "The same error if the raw score of each answer were read as a probability, which it is not.",
    _raw_score_error, is_share=False, beside_result=False,
)  # fmt: skip
BY_VERDICT = tuple(
    Measure(
        f"wrong_{verdict}", f"Wrong answers, {words}",
        "Of the answers with this verdict, the share with a wrong finding, or a wrong type where "
        "both sides name one. Outlines are not judged. It depends on the mix of cases.",
        partial(_wrong_under, verdict), verdict=verdict,
    )
    for verdict, words in ((Verdict.IN_SCOPE, "in scope"), (Verdict.CAUTION, "under caution"))
)  # fmt: skip
WRONG_REFUSALS = Measure(
    "wrong_refusals", "Refusals that were brain MRI",
    "Of refused uploads, the share that should have been read. It depends on how many wrong "
    "uploads there are: where nearly all uploads are brain MRI, it is far higher.",
    lambda uploads: mean(uploads.dataset != WRONG_UPLOADS, uploads.verdict == Verdict.REFUSED),
    by_upload, unit="uploads", verdict=Verdict.REFUSED,
)  # fmt: skip
WRONG_REFUSED = Measure(
    "wrong_refused", "Wrong uploads refused",
    "Of images that are not brain MRI, the share given no finding. Higher is better.",
    _given(Verdict.REFUSED), by_upload, unit="uploads",
)  # fmt: skip
BRAIN_REFUSED = Measure(
    "brain_refused", "Brain MRI wrongly refused",
    "Of brain MRI uploads, the share that the input check turned away. Lower is better.",
    _given(Verdict.REFUSED), by_upload, unit="uploads",
)  # fmt: skip
CAUTIONED = Measure(
    "cautioned", "Given caution",
    "Of brain MRI uploads, the share with a doubt about the input or a high error risk.",
    _given(Verdict.CAUTION), by_upload, unit="uploads", beside_result=False,
)  # fmt: skip
SEQUENCE_ACCURACY = Measure(
    "sequence_accuracy", "Sequence recognized",
    "Of brain MRI uploads, the share whose sequence was named correctly from the pixels alone. "
    "A refusal counts as wrong. Higher is better.",
    lambda uploads: mean(uploads.sequence == uploads.true_sequence, uploads.true_sequence.notna()),
    by_upload, unit="uploads",
)  # fmt: skip
