"""Every metric of an evaluation: its name, its meaning and its statistic."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from candidscan.bench.scoring import statistics
from candidscan.bench.scoring.masks.layers import REGION_SCORES
from candidscan.bench.scoring.outcomes import (
    Prepare,
    average_precision,
    brier,
    finding_auc,
    finding_f1,
    finding_scores,
    finding_share,
    lesion_ratio,
    of_types,
    outline_mean,
    predictive_value,
    region_false_alarms,
)
from candidscan.bench.scoring.outcomes import numbers as numbers
from candidscan.bench.scoring.resampling import Draws, Figure
from candidscan.bench.scoring.statistics import Auc, mean, ratio


class Family(StrEnum):
    OUTLINES = "Outlines"
    FINDINGS = "Findings"
    LESIONS = "Lesions"
    TYPES = "Types"


@dataclass(frozen=True)
class MetricDefinition:
    key: str
    name: str
    family: str
    meaning: str
    needs: str
    """Shown when the metric is left out."""
    prepare: Prepare
    better: int = 1
    """1 where higher is better, -1 where lower is, and 0 where neither."""
    is_share: bool = True
    is_count: bool = False
    paired_by_case: bool = True
    """False where each model counts other cases by definition, so a comparison keeps them all."""
    needs_both_kinds: bool = False
    """True where the mix of cases decides it if all have a lesion, or none has."""

    def figure(self, draws: Draws) -> Figure:
        """Return the figure of these draws, with the interval that suits this kind of metric."""
        return draws.figure(is_share=self.is_share, is_count=self.is_count)


MASKS = "a mask column in the predictions, and reference outlines"
MILLIMETRES = f"{MASKS}, with their spacing in the files or in pixel_mm and slice_mm"
FINDINGS = "a finding, label, mask or lesions column, and cases {} a lesion"
BOXES = "a lesions or mask column in the predictions, and reference outlines or boxes"
LABELS = "a label column or p_<label> columns in the predictions, and reference labels"
FINDING_SCORES = "p_<label> columns that score none, and cases with and without a lesion"
SCORES = "a p_<label> column for every reference label"

METRICS = (
    MetricDefinition(
        "dice", "Dice", Family.OUTLINES,
        "2|P∩R| / (|P| + |R|) for the predicted and reference outlines P and R, averaged over "
        "cases with a lesion. A miss or a refusal scores 0. False alarms are counted under "
        "specificity instead.",
        MASKS, outline_mean("dice"),
    ),
    MetricDefinition(
        "iou", "IoU", Family.OUTLINES, "The overlap of the two outlines over their union.",
        MASKS, outline_mean("iou"),
    ),
    MetricDefinition(
        "nsd", "NSD", Family.OUTLINES,
        "Normalized surface Dice: the share of both surfaces that lies within the tolerance of "
        "the other. A miss scores 0.",
        MILLIMETRES, outline_mean("nsd"),
    ),
    MetricDefinition(
        "hd95_mm", "HD95 (mm)", Family.OUTLINES,
        "The distance within which 95% of each surface lies from the other. A miss has none and "
        "is left out, so read it beside sensitivity.",
        MILLIMETRES, outline_mean("hd95_mm"), better=-1, is_share=False,
    ),
    MetricDefinition(
        "volume_error", "Volume error", Family.OUTLINES,
        "The difference between |P| and |R|, up or down, over |R|, as on the model cards. A miss "
        "is 1. It has no upper limit, so one small lesion can dominate the mean.",
        MASKS, outline_mean("volume_error"), better=-1, is_share=False,
    ),
    MetricDefinition(
        "volume_error_signed", "Volume error, signed", Family.OUTLINES,
        "(|P| - |R|) / |R|. Above 0 the outlines are too large; a miss is -1. Errors cancel.",
        MASKS, outline_mean("volume_error_signed"), better=0, is_share=False,
    ),
    MetricDefinition(
        "volume_error_symmetric", "Volume error, symmetric", Family.OUTLINES,
        "The difference between |P| and |R| over their mean, from 0 to 2. LesionBench names an "
        "“SRVE” without a formula, so this may not be the same quantity.",
        MASKS, outline_mean("volume_error_symmetric"), better=-1, is_share=False,
    ),
    MetricDefinition(
        "sensitivity", "Sensitivity", Family.FINDINGS,
        "Of cases with a lesion, the share with a finding, wherever it lies. No answer is a miss.",
        FINDINGS.format("with"), finding_share(present=True),
    ),
    MetricDefinition(
        "specificity", "Specificity", Family.FINDINGS,
        "Of cases without a lesion, the share cleared. No answer counts against it.",
        FINDINGS.format("without"), finding_share(present=False),
    ),
    MetricDefinition(
        "precision", "Precision", Family.FINDINGS,
        "Of cases with a finding, the share with a lesion: the positive predictive value. It "
        "depends on the share of cases with a lesion.",
        FINDINGS.format("with and without"), predictive_value(found=True), paired_by_case=False,
        needs_both_kinds=True,
    ),
    MetricDefinition(
        "npv", "NPV", Family.FINDINGS,
        "Of cases that were cleared, the share without a lesion: the negative predictive value. It "
        "too depends on the share of cases with a lesion.",
        FINDINGS.format("with and without"), predictive_value(found=False), paired_by_case=False,
        needs_both_kinds=True,
    ),
    MetricDefinition(
        "f1", "F1", Family.FINDINGS, "The harmonic mean of sensitivity and precision.",
        FINDINGS.format("with and without"), finding_f1,
        needs_both_kinds=True,
    ),
    MetricDefinition(
        "finding_auc", "AUC, lesion or none", Family.FINDINGS,
        "How often a case with a lesion outscores one without, among cases that have a score.",
        FINDING_SCORES, finding_auc,
    ),
    MetricDefinition(
        "finding_ap", "Average precision", Family.FINDINGS,
        "The area under precision against recall for lesion or none, as scikit-learn computes it. "
        "It depends on the share of cases with a lesion.",
        FINDING_SCORES, lambda cases: statistics.PrecisionArea(*finding_scores(cases)),
        needs_both_kinds=True,
    ),
    MetricDefinition(
        "lesion_dice", "Lesion-wise Dice", Family.LESIONS,
        "As in BraTS 2023: the mean Dice of a case's reference lesions, in which each missed and "
        "each false lesion scores 0. It is averaged over cases with a lesion.",
        MASKS, outline_mean("lesion_dice"),
    ),
    MetricDefinition(
        "lesion_hd95_mm", "Lesion-wise HD95 (mm)", Family.LESIONS,
        "The same for HD95, in which each missed and each false lesion counts as 374 mm.",
        MILLIMETRES, outline_mean("lesion_hd95_mm"), better=-1, is_share=False,
    ),
    MetricDefinition(
        "pq", "Panoptic quality", Family.LESIONS,
        "The mean IoU of the connected parts that match with an IoU of 0.5 or more, times the F1 "
        "of matching them. It is averaged over cases with a lesion.",
        MASKS, outline_mean("pq"),
    ),
    MetricDefinition(
        "lesion_precision", "Lesion precision", Family.LESIONS,
        "Of the boxes found, at any score, the share with an IoU of 0.5 or more with a reference "
        "lesion's box. Without a lesions column, boxes are drawn around the mask's parts.",
        BOXES, lesion_ratio(("found",), ("found", "false")),
        paired_by_case=False,
    ),
    MetricDefinition(
        "lesion_recall", "Lesion recall", Family.LESIONS,
        "Of the reference lesions, the share hit by such a box.",
        BOXES, lesion_ratio(("found",), ("true",)),
    ),
    MetricDefinition(
        "lesion_f1", "Lesion F1", Family.LESIONS,
        "The harmonic mean of lesion precision and lesion recall.",
        BOXES, lesion_ratio(("found", "found"), ("found", "false", "true")), paired_by_case=False,
    ),
    MetricDefinition(
        "map50", "mAP@50", Family.LESIONS,
        "The area under precision against recall, as COCO computes it. It is averaged over "
        "classes when every predicted box has a label.",
        "a lesions column with a score for every box, and reference lesions", average_precision,
    ),
    MetricDefinition(
        "false_positives_per_scan", "False positives per scan", Family.LESIONS,
        "Boxes that hit no lesion, for each case. Where a case is one slice, so is the scan.",
        BOXES, lambda cases: mean(numbers(cases, "false_lesions")),
        better=-1, is_share=False, is_count=True,
    ),
    MetricDefinition(
        "accuracy", "Accuracy", Family.TYPES,
        "The share of cases given the reference label. No answer, or “tumour” where the "
        "reference names a type, is wrong. Where the reference says only “tumour”, glioma, "
        "meningioma and pituitary are right too.",
        LABELS, of_types(lambda types: ratio(types.right, types.labelled)),
    ),
    MetricDefinition(
        "accuracy_where_typed", "Accuracy where typed", Family.TYPES,
        "The same among cases where both sides name a type. It hides misses.",
        LABELS, of_types(lambda types: ratio(types.right, types.both_typed)),
    ),
    MetricDefinition(
        "balanced_accuracy", "Balanced accuracy", Family.TYPES,
        "The mean of each reference label's recall, so that rare labels weigh as much.",
        f"{LABELS} of two classes or more",
        of_types(lambda t: statistics.balanced_accuracy(t.truth & t.labelled[:, None], t.right)),
    ),
    MetricDefinition(
        "macro_f1", "F1, types", Family.TYPES, "The mean of each label's F1.",
        f"{LABELS} of two classes or more",
        of_types(lambda types: statistics.f1_score(types.truth, types.given, types.labelled)),
    ),
    MetricDefinition(
        "auc", "AUC, types", Family.TYPES,
        "Each label against the rest, averaged, among cases that have scores.",
        f"{SCORES}, of two classes or more",
        of_types(lambda types: Auc(types.scored, types.truth, types.scores)),
    ),
    MetricDefinition(
        "brier", "Brier score", Family.TYPES,
        "The squared error of the scores, summed over labels: 0 to 2.",
        SCORES, of_types(brier), better=-1, is_share=False,
    ),
    MetricDefinition(
        "ece", "ECE", Family.TYPES,
        "Expected calibration error: how far the chosen label's probability is from its accuracy, "
        "in ten bins. Chance alone raises it in small groups.",
        f"a probability column, or {SCORES}",
        of_types(lambda types: statistics.calibration_error(types.confidence, types.right)),
        better=-1, is_share=False,
    ),
)  # fmt: skip
BY_KEY = {metric.key: metric for metric in METRICS}


def metrics_with(regions: Iterable[str]) -> dict[str, MetricDefinition]:
    """Return every metric by its key, then those of each named region or label."""
    return BY_KEY | {metric.key: metric for name in regions for metric in _of_region(name)}


def _of_region(region: str) -> list[MetricDefinition]:
    words = region.replace("_", " ")
    family, needs = f"Region: {words}", f"reference masks that hold {words}"
    scores = [
        replace(
            BY_KEY[key],
            key=f"{key}_{region}",
            name=f"{BY_KEY[key].name}, {words}",
            family=family,
            meaning="",
            needs=needs + ", with their spacing" * (BY_KEY[key].needs == MILLIMETRES),
            prepare=outline_mean(key, region),
        )
        for key in REGION_SCORES
    ]
    false_alarms = MetricDefinition(
        f"false_alarms_{region}", f"False alarms, {words}", family, "",
        f"reference masks that lack {words}", region_false_alarms(region), better=-1,
    )  # fmt: skip
    return [*scores, false_alarms]
