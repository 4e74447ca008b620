"""From a per-case table to the statistics that evaluations and cards give."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from candidscan.bench.scoring import statistics
from candidscan.bench.scoring.answers import SCORE_PREFIX
from candidscan.bench.scoring.statistics import Auc, Flags, Statistic, Values, mean, ratio
from candidscan.data.tables.table import column_name
from candidscan.data.vocabulary import TUMOUR_TYPES, Label

Prepare = Callable[[pd.DataFrame], Statistic]


def numbers(cases: pd.DataFrame, column: str) -> Values:
    """Return a column as numbers, with NaN for blanks and for a column that the table lacks."""
    return np.asarray(cases.reindex(columns=[column])[column].to_numpy(float, na_value=np.nan))


def _texts(cases: pd.DataFrame, column: str) -> pd.Series:
    return cases.reindex(columns=[column])[column].astype(object).fillna("")


def outline_mean(column: str, region: str = "") -> Prepare:
    """The mean of a score, over the cases whose reference has a lesion, or has this region."""
    suffix = region and f"_{region}"
    return lambda cases: mean(
        numbers(cases, column + suffix), numbers(cases, f"true_px{suffix}") > 0
    )


def region_false_alarms(region: str) -> Prepare:
    """Of the cases whose reference lacks a region, the share in which it is marked."""
    return lambda cases: mean(
        numbers(cases, f"marked_px_{region}") > 0, numbers(cases, f"true_px_{region}") == 0
    )


def _is_offered(cases: pd.DataFrame, column: str) -> bool:
    """Whether the model gives the answers of this column.

    A blank column means a model that gives no such answers, unless it refused every case.
    """
    return bool((_texts(cases, column) != "").any() or (_texts(cases, "verdict") != "").any())


def finding_share(*, present: bool, right: bool = True) -> Prepare:
    """Of cases with or without a lesion, the share whose finding is right, or is not."""

    def prepare(cases: pd.DataFrame) -> Statistic:
        among = (numbers(cases, "true_finding") == present) & _is_offered(cases, "finding")
        return mean((numbers(cases, "finding") == present) == right, among)

    return prepare


def predictive_value(*, found: bool) -> Prepare:
    """Of cases with a finding, or with none, the share that is right. It needs both kinds."""

    def prepare(cases: pd.DataFrame) -> Statistic:
        truth, among = numbers(cases, "true_finding"), numbers(cases, "finding") == found
        return mean(truth == found, among & np.isfinite(truth) & ({0, 1} <= set(truth)))

    return prepare


def finding_f1(cases: pd.DataFrame) -> Statistic:
    """The F1 of lesion against none. A case without an answer counts as one without a finding."""
    truth, found = numbers(cases, "true_finding"), numbers(cases, "finding") == 1
    return statistics.binary_f1(
        truth == 1, found, np.isfinite(truth) & _is_offered(cases, "finding")
    )


def finding_scores(cases: pd.DataFrame) -> tuple[Flags, Flags, Values]:
    """Which cases have a score for a lesion, which truly have one, and the scores."""
    truth, score = numbers(cases, "true_finding"), 1 - numbers(cases, SCORE_PREFIX + Label.NONE)
    return np.isfinite(truth + score), truth == 1, score


def finding_auc(cases: pd.DataFrame) -> Statistic:
    """The area under the ROC curve of lesion against none."""
    counted, truth, score = finding_scores(cases)
    return Auc(counted, truth[:, None], score[:, None])


def lesion_ratio(top: tuple[str, ...], bottom: tuple[str, ...]) -> Prepare:
    """A ratio of the counts of `found`, `false` and `true` lesions. It needs a reference lesion."""

    def prepare(cases: pd.DataFrame) -> Statistic:
        above, below = (
            np.sum([numbers(cases, f"{name}_lesions") for name in names], axis=0)
            for names in (top, bottom)
        )
        statistic = ratio(above, below * (np.nansum(numbers(cases, "true_lesions")) > 0))
        # F1 counts each found lesion twice, so it is no proportion.
        return replace(statistic, is_proportion=statistic.is_proportion and len(top) == 1)

    return prepare


def average_precision(cases: pd.DataFrame) -> statistics.AveragePrecision:
    """mAP@50. No case counts unless every box has a score."""
    truth, found = (
        [json.loads(cell or "[]") for cell in _texts(cases, column)]
        for column in ("lesion_labels", "detections")
    )
    kinds = sorted({label for labels in truth for label in labels}) or [""]
    boxes = pd.DataFrame(
        [(row, *box) for row, each in enumerate(found) for box in each],
        columns=["case", "score", "hit", "label"],
    ).astype({"case": int, "score": float, "hit": bool})
    boxes = boxes.sort_values("score", ascending=False, kind="stable")
    ranked = len(boxes) > 0 and bool(boxes.score.notna().all())
    return statistics.AveragePrecision(
        np.isfinite(numbers(cases, "true_lesions")) & ranked,
        np.array([[labels.count(kind) for kind in kinds] for labels in truth], float),
        statistics.Detections(
            boxes.case.to_numpy(),
            boxes.hit.to_numpy(),
            pd.Index(kinds).get_indexer(boxes.label),
            boxes.score.to_numpy(),
        ),
    )


@dataclass(frozen=True, eq=False)
class Types:
    """The reference classes of a table, with what was predicted of each."""

    names: list[str]
    truth: Flags
    """By case and class, like `given`."""
    given: Flags
    labelled: Flags
    right: Flags
    both_typed: Flags
    scores: Values
    """By case and class; a case's row is NaN unless it covers every class."""
    beyond: Values
    """The sum of squared scores of classes that the reference lacks."""
    confidence: Values

    @property
    def scored(self) -> Flags:
        """The cases with a reference label and a score for every class."""
        return np.asarray(self.truth.any(axis=1) & np.isfinite(self.scores[:, 0]))

    @classmethod
    def of(cls, cases: pd.DataFrame) -> "Types":
        true, given = (_texts(cases, name).map(column_name) for name in ("true_label", "label"))
        classes = sorted(set(true) - {""}) or ["?"]
        truth = true.to_numpy()[:, None] == np.array(classes, object)
        columns = {name: numbers(cases, name) for name in cases if name.startswith(SCORE_PREFIX)}
        own = [SCORE_PREFIX + name for name in classes]
        blank = np.full(len(cases), np.nan)
        scores = np.column_stack([columns.get(name, blank) for name in own])
        scores[np.isnan(scores).any(axis=1)] = np.nan
        others = [np.nan_to_num(values) ** 2 for name, values in columns.items() if name not in own]
        confidence = numbers(cases, "probability")
        if np.isnan(confidence).all():
            of_given = [columns.get(SCORE_PREFIX + name, blank)[n] for n, name in enumerate(given)]
            confidence = np.where(np.isnan(scores[:, 0]), np.nan, of_given)
        untyped, known = ["", Label.NONE, Label.TUMOUR], (true != "").to_numpy()
        is_typed_tumour = (true == Label.TUMOUR) & given.isin(TUMOUR_TYPES)
        answers = given.mask(is_typed_tumour, true).to_numpy()
        if Label.TUMOUR in classes:  # a type that no case has is a plain tumour, also when false
            answers = np.where(given.isin(set(TUMOUR_TYPES) - {*classes}), Label.TUMOUR, answers)
        return cls(
            names=classes,
            truth=truth,
            given=answers[:, None] == np.array(classes, object),
            labelled=known & _is_offered(cases, "label"),
            right=known & ((true == given) | is_typed_tumour).to_numpy(),
            both_typed=(~true.isin(untyped) & ~given.isin(untyped)).to_numpy(),
            scores=scores,
            beyond=np.sum([np.zeros(len(cases)), *others], axis=0),
            confidence=np.where(known, confidence, np.nan),
        )


def of_types(prepare: Callable[[Types], Statistic]) -> Prepare:
    """A statistic of the labels and scores."""
    return lambda cases: prepare(Types.of(cases))


def brier(types: Types) -> Statistic:
    """The squared error of the scores, summed over the classes."""
    squares = ((types.scores - types.truth) ** 2).sum(axis=1) + types.beyond
    return ratio(squares, types.truth.any(axis=1))
