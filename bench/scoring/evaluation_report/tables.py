"""An evaluation's tables, as DataFrames of plain numbers."""

from collections.abc import Mapping

import pandas as pd

from candidscan.bench.scoring.evaluation_report.classes import CLASS_MEASURES
from candidscan.bench.scoring.evaluation_report.contents import EvaluationReport, MetricResult
from candidscan.bench.scoring.evaluation_report.curves import Confusion

FIGURE = ["patients", "cases", "value", "low", "high"]
SPREAD = ["median", "q1", "q3"]
WORST = ["worst_group", "worst_patients", "worst_value", "gap", "gap_low", "gap_high", "searched"]
PAIRED = ["paired_value", "against", "difference", "difference_low", "difference_high", "q"]
COUNTS = ["tp", "fp", "fn", "tn"]
WHOLE_NUMBERS = ("patients", "cases", "worst_patients", "searched", *COUNTS)
WORDS = (
    *("unit", "metric", "name", "worst_group", "group", "factors", "stands_out"),
    *("model", "other", "class", "characteristic", "level", "test"),
)


def group_name(levels: Mapping[str, str]) -> str:
    """Name a group by its levels, as in `sex: female × site: B`."""
    return " × ".join(f"{name.replace('_', ' ')}: {level}" for name, level in levels.items())


def summary_table(report: EvaluationReport) -> pd.DataFrame:
    """Each metric by case, then by series. A figure of too few patients is blank."""
    metrics = report.definitions
    rows = [
        {"unit": unit, "metric": key, "name": metrics[key].name} | _cells(result)
        for unit, level in report.levels.items()
        for key, result in level.metrics.items()
    ]
    columns = ["unit", "metric", "name", *FIGURE, *SPREAD, "macro", *WORST]
    return _frame(rows, columns + PAIRED * bool(report.against))


def _cells(result: MetricResult) -> dict[str, object]:
    cells = result.overall.model_dump() | {"macro": result.macro and result.macro.value}
    if result.quartiles:
        cells |= result.quartiles.model_dump()
    if worst := result.worst:
        group = (group_name(worst.levels), worst.figure.patients, worst.figure.value)
        gap = (worst.gap.value, worst.gap.low, worst.gap.high, worst.groups_searched)
        cells |= zip(WORST, (*group, *gap), strict=True)
    if paired := result.comparison:
        change = (paired.difference.value, paired.difference.low, paired.difference.high, paired.q)
        cells |= zip(PAIRED, (paired.first.value, paired.second.value, *change), strict=True)
    return cells


def subgroup_table(report: EvaluationReport) -> pd.DataFrame:
    """Each metric in each group. `median` stands only beside a dominated mean."""
    metrics = report.definitions
    rows = [
        {"unit": unit, "metric": key, "name": metrics[key].name, "group": group_name(group.levels)}
        | {"factors": len(group.levels), **figure.model_dump(exclude={"gap"})}
        | {"gap": figure.gap and figure.gap.value, "q": figure.gap and figure.gap.q}
        | {"stands_out": bool(figure.gap and figure.gap.stands_out)}
        for unit, level in report.levels.items()
        for group in level.subgroups
        for key, figure in group.metrics.items()
    ]
    names = ["unit", "metric", "name", "group", "factors"]
    return _frame(rows, [*names, *FIGURE, "median", "gap", "q", "stands_out"])


def model_table(report: EvaluationReport) -> pd.DataFrame:
    """Each metric of each model, with the median and quartiles beside a mean."""
    metrics = report.definitions
    rows = [
        {"unit": unit, "model": model.name, "metric": key, "name": metrics[key].name}
        | estimate.overall.model_dump()
        | (estimate.quartiles.model_dump() if estimate.quartiles else {})
        for unit, level in report.levels.items()
        for model in level.models
        for key, estimate in model.metrics.items()
    ]
    return _frame(rows, ["unit", "model", "metric", "name", *FIGURE, *SPREAD])


def comparison_table(report: EvaluationReport) -> pd.DataFrame:
    """Each metric of each pair of models. The tests of one unit are one family."""
    metrics = report.definitions
    rows = [
        {"unit": unit, "name": metrics[each.metric].name, "stands_out": each.stands_out}
        | each.model_dump(include={"model", "other", "metric", "test", "p", "q"}, mode="json")
        | each.difference.model_dump()
        | {"first": each.first.value, "second": each.second.value}
        | {"difference": each.difference.value}
        for unit, level in report.levels.items()
        for each in level.comparisons
    ]
    names = ["unit", "model", "other", "metric", "name", "patients", "cases", "first", "second"]
    return _frame(rows, [*names, "difference", "low", "high", "test", "p", "q", "stands_out"])


def class_table(report: EvaluationReport) -> pd.DataFrame:
    """Each class of each model against all others, by case."""
    ends = {"": "value", "_low": "low", "_high": "high"}
    rows = [
        {"model": model.name, "class": each.name, **each.model_dump(include={"cases", *COUNTS})}
        | {
            key + end: getattr(getattr(each, key), ends[end])
            for key in CLASS_MEASURES
            for end in ends
        }
        for model in report.by_case.models
        for each in model.classes
    ]
    figures = [key + end for key in CLASS_MEASURES for end in ends]
    return _frame(rows, ["model", "class", "cases", *COUNTS, *figures])


def cohort_table(report: EvaluationReport) -> pd.DataFrame:
    """The patients and cases with each characteristic."""
    rows = [row.model_dump() for row in report.cohort.rows]
    return _frame(rows, ["characteristic", "level", "patients", "cases"])


def confusion_table(confusion: Confusion) -> pd.DataFrame:
    """Reference labels down, predicted ones across."""
    table = pd.DataFrame(confusion.counts, columns=confusion.predicted)
    table.insert(0, "reference label", confusion.reference)
    return table


def _frame(rows: list[dict[str, object]], columns: list[str]) -> pd.DataFrame:
    kinds = {name: "Int64" if name in WHOLE_NUMBERS else float for name in columns}
    return pd.DataFrame(rows, columns=columns).astype(
        {n: kinds[n] for n in kinds if n not in WORDS}
    )
