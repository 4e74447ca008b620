"""The main result and the methods, in sentences that hold only what this run did."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from candidscan.bench.rendering import interval, number, p_value
from candidscan.bench.scoring.evaluation_report.classes import ANY_LESION, CLASS_MEASURES
from candidscan.bench.scoring.evaluation_report.cohort import REFERENCE
from candidscan.bench.scoring.evaluation_report.comparisons import Comparison
from candidscan.bench.scoring.evaluation_report.contents import (
    Estimate,
    EvaluationReport,
    Level,
    ModelResult,
)
from candidscan.bench.scoring.masks.regions import LABEL_PREFIX
from candidscan.bench.scoring.paired_tests import PairedTest
from candidscan.bench.scoring.resampling import FEWEST_EVENTS, RESAMPLES, Figure
from candidscan.bench.scoring.subgroups import FALSE_DISCOVERY_RATE
from candidscan.data.vocabulary import Label
from candidscan.inference.product import NAME, VERSION
from candidscan.models.card import FEWEST_PATIENTS

# The first of these that every model has leads the result, whatever its value.
LEADING = ("dice", "map50", "lesion_f1", "accuracy", "finding_auc", "balanced_accuracy", "f1")
BESIDE = {
    "map50": ("lesion_recall", "false_positives_per_scan"),
    "lesion_f1": ("lesion_recall", "false_positives_per_scan"),
    "accuracy": ("balanced_accuracy", "auc"),
}
MOST_MODELS_IN_FULL = 3
BY_PATIENT = "an exact permutation test that swaps the two models' answers by patient"
NAMES = {
    "dice": "mean Dice",
    "iou": "intersection over union (IoU)",
    "hd95_mm": "95th-percentile Hausdorff distance",
    "volume_error": "relative volume error",
    "precision": "positive predictive value",
    "npv": "negative predictive value",
    "finding_auc": "area under the ROC curve",
    "macro_f1": "macro-averaged F1",
    "auc": "macro-averaged one-against-the-rest area under the ROC curve",
    "ece": "expected calibration error in ten bins",
    "lesion_hd95_mm": "lesion-wise 95th-percentile Hausdorff distance",
    "brier": "Brier score",
    "accuracy_where_typed": "accuracy among cases that both sides gave a type",
}
SHORT_NAMES = {"dice": "mean Dice", "finding_auc": "AUC", "auc": "macro-averaged AUC"}


def in_words(items: Iterable[str]) -> str:
    """Join items as a sentence does."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def class_words(name: str) -> str:
    return "no tumour" if name == Label.NONE else name


def measured(level: Level) -> list[str]:
    """Return the metrics that some model has for enough patients."""
    keys = (
        k for each in level.models for k, x in each.metrics.items() if x.overall.value is not None
    )
    return list(dict.fromkeys(keys))


def headline(level: Level) -> list[str]:
    """Return the metrics of the main result, the leading one first."""
    shared = [key for key in level.metrics if all(key in each.metrics for each in level.models)]
    is_detection = "specificity" in shared and len(level.models[0].classes) <= 2
    leading = [key for key in LEADING if key in shared and not (key == "accuracy" and is_detection)]
    keys = [*leading[:1], *BESIDE.get("".join(leading[:1]), ())]
    # Where every case has a lesion and a classifier must name one, sensitivity is 1 by design.
    if "specificity" in shared or "accuracy" not in keys:
        keys += ["sensitivity", "specificity"]
    return [key for key in keys if key in shared]


def tested_factors(report: EvaluationReport) -> list[str]:
    """Return, in words, the factors in whose groups a gap to all cases was tested."""
    tested = (x for x in report.by_case.subgroups if any(each.gap for each in x.metrics.values()))
    names = dict.fromkeys(name.replace("_", " ") for group in tested for name in group.levels)
    location = "location" if report.cohort.levels("location") else "the lesion's place in the image"
    return [location if name == "location" else name for name in names]


def main_result(report: EvaluationReport) -> list[str]:
    """Return the sentences that open the report."""
    level, keys = report.by_case, headline(report.by_case)
    sentences = [f"The evaluation covered {_cohort_size(report)}."]
    for model in level.models:
        sentences += _model_result(report, model, keys)
    if "sensitivity" in keys and "specificity" not in keys:
        sentences.append("Every case had a lesion, so specificity was not measured.")
    paired = [each for each in level.comparisons if [each.metric] == keys[:1]]
    if len(level.models) > MOST_MODELS_IN_FULL:
        paired = [each for each in paired if each.model == report.model]
    sentences += [_difference(report, each) for each in paired]
    if report.by_series and "dice" in measured(report.by_series):
        whole = (
            f"{_estimate(x.metrics['dice'])} for {x.name}"
            for x in report.by_series.models
            if "dice" in x.metrics
        )
        sentences.append(f"With each series as one volume, mean Dice was {in_words(whole)}.")
    if not keys:
        sentences.append("No main metric follows from the answers of every model.")
    elif not set(keys) & set(measured(level)):
        sentences.append(f"No main figure is given: each needs {FEWEST_PATIENTS} patients.")
    return sentences


def _cohort_size(report: EvaluationReport) -> str:
    cohort = report.cohort
    if cohort.without_patient == cohort.cases:
        groups = f" in {cohort.patients:,} series or lone cases" * (cohort.patients < cohort.cases)
        return f"{counted(cohort.cases, 'case')}{groups}, taken as independent"
    return f"{counted(cohort.cases, 'case')} from {counted(cohort.patients, 'patient')}"


def metric_name(report: EvaluationReport, key: str) -> str:
    """Return a metric's name, which beside several classes says that any of them counts."""
    has_types = len(report.by_case.models[0].classes) > 2
    of_any = has_types and key in ("sensitivity", "specificity")
    return report.definitions[key].name + f" for {ANY_LESION}" * of_any


def unit_of(report: EvaluationReport) -> str:
    """Return what is resampled: `patients`, or `cases` where nothing groups them."""
    cohort = report.cohort
    return "cases" if cohort.without_patient == cohort.cases == cohort.patients else "patients"


def _name(report: EvaluationReport, key: str, *, short: bool = False) -> str:
    name = metric_name(report, key) if short else report.definitions[key].name
    plain = name[0].lower() + name[1:] if name[1:2].islower() else name
    return (SHORT_NAMES if short else NAMES).get(key, plain)


def _estimate(estimate: Estimate) -> str:
    figure, spread = estimate.overall, estimate.quartiles
    if figure.value is None:
        return f"not given ({counted(figure.patients, 'patient')}, too few to tell)"
    median = spread and f"; median {number(spread.median)}"
    return f"{number(figure.value)} (95% CI {interval(figure)}{median or ''})"


def _model_result(report: EvaluationReport, model: ModelResult, keys: list[str]) -> Iterator[str]:
    if any(model.metrics[key].overall.value is not None for key in keys):
        figures = (
            f"{_name(report, x, short=True)} was {_estimate(model.metrics[x])}" for x in keys
        )
        yield f"For {model.name}, {in_words(figures)}."


def _difference(report: EvaluationReport, paired: Comparison) -> str:
    change = number(paired.difference.value or 0, signed=True)
    within = f"95% CI {interval(paired.difference, signed=True)}; {p_value(paired.q, 'adjusted p')}"
    verdict = "" if paired.stands_out else ", which may be chance"
    metric, models = (
        _name(report, paired.metric, short=True),
        f"{paired.model} minus {paired.other}",
    )
    return f"The paired difference in {metric}, {models}, was {change} ({within}){verdict}."


def methods(report: EvaluationReport) -> str:
    """Return the paragraph for a paper's methods."""
    parts = (_data(report), missing_data(report), answer_rules(report), metric_methods(report))
    sentences = [each for part in (*parts, statistical_methods(report)) for each in part]
    return " ".join([*sentences, f"The analysis was run with {NAME} {VERSION}."])


def _data(report: EvaluationReport) -> Iterator[str]:
    cohort, names = report.cohort, [model.name for model in report.by_case.models]
    which = (
        f"{len(names)} models ({in_words(names)}) on the same" if names[1:] else f"{names[0]} on"
    )
    yield f"We evaluated {which} {_cohort_size(report)}."
    if classes := [f"{class_words(x.level)} in {x.cases:,}" for x in cohort.levels(REFERENCE)]:
        yield f"The reference was {in_words(classes)} of the cases."
    if 0 < cohort.without_patient < cohort.cases:
        unnamed = counted(cohort.without_patient, "case")
        yield f"No patient was named for {unnamed}, which we took as independent."


def missing_data(report: EvaluationReport) -> Iterator[str]:
    """Yield a sentence for each way in which a reference or an answer was lacking."""
    if left_out := report.cohort.left_out:
        yield f"We left out {counted(left_out, 'further case')} without a usable reference."
    for model in report.answering:
        if model.unanswered:
            cases = counted(model.unanswered, "case")
            yield f"For {cases}, {model.name} gave no answer, which we counted as wrong."
        if model.unreadable:
            cases = counted(model.unreadable, "case")
            yield f"For {cases}, the mask of {model.name} was unusable, and counted as empty."


def answer_rules(report: EvaluationReport) -> Iterator[str]:
    """Yield a sentence for each way in which scores became answers."""
    by_rule = defaultdict(list)
    for model in filter(lambda each: each.rule, report.answering):
        by_rule[model.rule].append(model.name)
    for rule, names in by_rule.items():
        is_general = len(names) == len(report.answering)
        yield rule if is_general else f"For {in_words(names)}, {rule[0].lower()}{rule[1:]}"


def metric_methods(report: EvaluationReport) -> Iterator[str]:
    """Yield a sentence for each kind of metric that has a value."""
    keys = measured(report.by_case)

    def named(*wanted: str) -> str:
        names = [_name(report, key) for key in wanted if key in keys]
        return in_words(names) if names else ""

    if "dice" in keys:
        surface = [f"normalized surface Dice at {report.nsd_mm:g} mm"] * ("nsd" in keys)
        scores = in_words(
            [
                "the Dice coefficient",
                *surface,
                *(NAMES[x] for x in ("iou", "hd95_mm", "volume_error") if x in keys),
            ]
        )
        yield (
            f"Outlines were scored by {scores}, as means and medians over the cases with a lesion. "
            f"A missed lesion scored a Dice of 0{' and had no distance' * ('hd95_mm' in keys)}."
        )
    regions = [x for x in report.regions if f"dice_{x}" in keys and not x.startswith(LABEL_PREFIX)]
    if regions:
        labels = (f"{x} (labels {', '.join(map(str, report.regions[x]))})" for x in regions)
        yield f"We also scored these regions alone: {in_words(labels)}."
    if lesionwise := named("lesion_dice", "lesion_hd95_mm"):
        yield f"We computed {lesionwise} as in BraTS 2023. {lesion_rules(report)}"
    if boxes := named("lesion_precision", "lesion_recall", "map50", "false_positives_per_scan"):
        yield (
            f"For {boxes}, a lesion counted as found where its bounding box and a predicted one "
            "had an intersection over union of at least 0.5."
        )
    if found := named("sensitivity", "specificity", "precision", "npv", "f1", "finding_auc"):
        yield f"Whether a case had any lesion was scored by {found}."
    if classes := named("accuracy", "balanced_accuracy", "macro_f1", "auc", "brier", "ece"):
        yield f"Classification was scored by {classes}."
    if any(each.value is not None for each in class_figures(report.by_case, but=ANY_LESION)):
        yield (
            "Sensitivity, specificity and the positive and negative predictive values were "
            "computed for each class against all others."
        )
    if report.by_series and measured(report.by_series):
        yield f"The {report.by_series.cases:,} series of several slices were also scored whole."


def lesion_rules(report: EvaluationReport) -> str:
    """Return the sentences on what the lesion-wise scores took for a lesion."""
    dilation = f"Reference lesions were dilated by {counted(report.lesion_dilation, 'voxel')}"
    if smallest := report.smallest_lesion_mm3:
        return f"{dilation}. Parts of up to {smallest:g} mm³ were not counted as lesions."
    if smallest is None and report.has_volumes:
        return f"{dilation}, and those of up to {report.smallest_reference_mm3:g} mm³ left out."
    return f"{dilation}."


def class_figures(level: Level, *, but: str = "") -> list[Figure]:
    """Return every model's figures by class."""
    results = (each for model in level.models for each in model.classes if each.name != but)
    return [getattr(each, measure) for each in results for measure in CLASS_MEASURES]


def statistical_methods(report: EvaluationReport) -> Iterator[str]:
    """Yield a sentence for each interval and test that the report holds."""
    level, metrics = report.by_case, report.definitions
    estimates = [(k, x.overall) for model in level.models for k, x in model.metrics.items()]
    shares = [x for key, x in estimates if metrics[key].is_share] + class_figures(level)
    unit, is_clustered = unit_of(report), report.cohort.patients < report.cohort.cases
    if measured(level):
        whole = ", each with all their cases" * is_clustered
        yield (
            f"The 95% confidence intervals (CI) are percentiles of {RESAMPLES:,} bootstrap "
            f"resamples of {unit}{whole}, drawn with a fixed seed."
        )
    if any(each.value is not None for each in shares):
        few = f"A proportion with fewer than {FEWEST_EVENTS}"
        yield (
            f"{few} effective events or non-events has the Clopper-Pearson interval at the "
            "effective sample size instead (Korn and Graubard, 1998)."
            if is_clustered or "lesion_recall" in level.metrics
            else f"{few} events or non-events has the exact Clopper-Pearson interval instead."
        )
    if any(each.value is None for each in [*(x for _, x in estimates), *shares]):
        yield f"No figure is given for fewer than {FEWEST_PATIENTS} {unit}."
    if level.comparisons:
        yield "Models were compared in pairs, on the same cases and resamples."
        yield from _tests(report)
        yield correction(level)
    if factors := tested_factors(report):
        whose = f" of {report.model}" * (len(level.models) > 1)
        crossed = ", and by their intersections" * any(
            x.gap
            for group in level.subgroups
            if len(group.levels) > 1
            for x in group.metrics.values()
        )
        yield (
            f"Subgroups were formed by {in_words(factors)}"
            f"{crossed}. We compared the performance{whose} in each with that in all cases, at a "
            f"false discovery rate of {FALSE_DISCOVERY_RATE:.0%} over each metric's groups."
        )


def _tests(report: EvaluationReport) -> Iterator[str]:
    tests, cohort = report.by_case.comparisons, report.cohort
    exact = defaultdict(list)
    for key in dict.fromkeys(each.metric for each in tests if each.test is PairedTest.EXACT):
        has_several = cohort.patients < cohort.cases or key == "lesion_recall"
        exact[BY_PATIENT if has_several else "McNemar's exact test"].append(_name(report, key))
    for test, names in exact.items():
        yield f"Differences in {in_words(names)} were tested, two-sided, by {test}."
    if any(each.test is PairedTest.T for each in tests):
        yield (
            f"{'Other differences' if exact else 'Differences'} were tested by a two-sided t test "
            "on their bootstrap standard error."
        )


def correction(level: Level) -> str:
    """Return the sentence that names the family of tests."""
    tests = level.comparisons
    pairs, metrics = {(x.model, x.other) for x in tests}, {each.metric for each in tests}
    return (
        f"The p values were adjusted by the Benjamini-Hochberg method over one family of "
        f"{counted(len(tests), 'test')} ({counted(len(metrics), 'metric')}, "
        f"{counted(len(pairs), 'pair')} of models), at a false discovery rate of "
        f"{FALSE_DISCOVERY_RATE:.0%}."
    )
