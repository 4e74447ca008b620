"""The parts of an evaluation that are more than one number: confusion and curves."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from candidscan.bench.scoring.outcomes import Types, average_precision, finding_scores, numbers
from candidscan.bench.scoring.resampling import Figure, Resamples
from candidscan.bench.scoring.statistics import Flags, Sensitivity, Values, calibration_bin
from candidscan.data.vocabulary import Label
from candidscan.models.card import FEWEST_PATIENTS

NO_ANSWER, LESION = "no answer", "lesion"
# The LUNA16 challenge starts at an eighth; single slices need less.
FALSE_POSITIVES_PER_SCAN = (0.03125, 0.0625, 0.125, 0.25, 0.5, 1, 2, 4, 8)


class Confusion(BaseModel, frozen=True):
    reference: list[str]
    predicted: list[str]
    counts: list[list[int]]


class FrocPoint(BaseModel, frozen=True):
    false_positives_per_scan: float
    recall: Figure


class ReliabilityBin(BaseModel, frozen=True):
    confidence: float
    accuracy: float
    cases: int


class Curve(BaseModel, frozen=True):
    """The ROC and precision-recall curves of one class against the rest."""

    of: str
    auc: float
    average_precision: float
    false_positive_rate: list[float]
    sensitivity: list[float]
    recall: list[float]
    precision: list[float]


def score_curves(cases: pd.DataFrame) -> list[Curve]:
    """Return the curves for lesion against none, then for each type.

    Each needs enough patients, and both outcomes.
    """
    types, ranked = Types.of(cases), {LESION: finding_scores(cases)}
    if len(set(types.names) - {Label.NONE}) > 1:
        columns = zip(types.names, types.truth.T, types.scores.T, strict=True)
        ranked |= {name: (types.scored, y, p) for name, y, p in columns if name != Label.NONE}
    return [
        _curve(name, truth[counted], scores[counted])
        for name, (counted, truth, scores) in ranked.items()
        if cases.patient_id[counted].nunique() >= FEWEST_PATIENTS and len(set(truth[counted])) == 2
    ]


def _curve(name: str, truth: Flags, scores: Values) -> Curve:
    from sklearn import metrics  # slow to import, and most commands need no curve

    false, true, _ = metrics.roc_curve(truth, scores)
    precision, recall, _ = metrics.precision_recall_curve(truth, scores, drop_intermediate=True)
    return Curve(
        of=name,
        auc=metrics.auc(false, true),
        average_precision=metrics.average_precision_score(truth, scores),
        false_positive_rate=false.round(6).tolist(),
        sensitivity=true.round(6).tolist(),
        recall=recall.round(6).tolist(),
        precision=precision.round(6).tolist(),
    )


def confusion(cases: pd.DataFrame) -> Confusion:
    """The count of cases for each reference label and predicted label."""
    table = pd.crosstab(cases.true_label, cases.label.astype(object).fillna(NO_ANSWER))
    columns = list(dict.fromkeys([*table.index, *table.columns]))
    counts = table.reindex(columns=columns, fill_value=0).to_numpy().tolist()
    return Confusion(reference=list(table.index), predicted=columns, counts=counts)


def froc(cases: pd.DataFrame, resamples: Resamples) -> list[FrocPoint]:
    """The lesion recall at each allowance of false positives."""
    ranked = average_precision(cases)
    lesions = np.nan_to_num(numbers(cases, "true_lesions"))
    return [
        FrocPoint(
            false_positives_per_scan=allowed,
            recall=resamples.draw(
                Sensitivity(ranked.counted, lesions, ranked.detections, allowed)
            ).figure(is_share=True),
        )
        for allowed in FALSE_POSITIVES_PER_SCAN
    ]


def reliability(cases: pd.DataFrame) -> list[ReliabilityBin]:
    """Accuracy against the stated probability, for each tenth that has cases."""
    types = Types.of(cases)
    frame = pd.DataFrame({"confidence": types.confidence, "accuracy": types.right}).dropna()
    return [
        ReliabilityBin(**members.mean().round(6), cases=len(members))
        for _, members in frame.groupby(calibration_bin(frame.confidence.to_numpy()))
    ]
