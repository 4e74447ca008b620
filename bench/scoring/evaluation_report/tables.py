"""An evaluation's tables, as DataFrames and as LaTeX for the booktabs and longtable packages."""

from collections.abc import Mapping

import pandas as pd

from candidscan.bench.rendering import TOO_FEW, number
from candidscan.bench.scoring.evaluation_report.contents import EvaluationReport, MetricResult
from candidscan.bench.scoring.evaluation_report.curves import Confusion

FIGURE = ["patients", "cases", "value", "low", "high"]
SPREAD = ["median", "q1", "q3"]
WORST = ["worst_group", "worst_patients", "worst_value", "gap", "gap_low", "gap_high", "searched"]
PAIRED = ["paired_value", "against", "difference", "difference_low", "difference_high", "q"]
WHOLE_NUMBERS = ("patients", "cases", "worst_patients", "searched")
WORDS = ("unit", "metric", "name", "worst_group", "group", "factors", "stands_out")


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


def summary_latex(summary: pd.DataFrame) -> str:
    """The headline table, with the paired differences if there are any."""
    columns = {
        "Metric": _names(summary),
        "Patients": summary.patients,
        "Value (95% interval)": _figures(summary, "value", "low", "high", TOO_FEW),
    }
    if summary["median"].notna().any():
        columns["Median (quartiles)"] = _figures(summary, *SPREAD)
    if "difference" in summary:
        columns["Other model"] = summary.against.map(number, na_action="ignore")
        columns["Difference (95% interval)"] = _figures(summary, *PAIRED[2:5])
    return as_latex(pd.DataFrame(columns))


def subgroup_latex(subgroups: pd.DataFrame) -> str:
    """Return the subgroups as LaTeX.

    It holds single factors only, since their intersections would fill many pages.
    """
    own = subgroups[subgroups.factors == 1]
    figures = _figures(own, "value", "low", "high", TOO_FEW)
    medians = own["median"].map(lambda each: "" if pd.isna(each) else f", median {number(each)}")
    columns = {"Group": own.group, "Metric": _names(own), "Patients": own.patients}
    return as_latex(pd.DataFrame(columns | {"Value (95% interval)": figures + medians}), long=True)


def as_latex(table: pd.DataFrame, *, long: bool = False) -> str:
    """Return a table as LaTeX. Every cell is escaped, so a user's label stays text."""
    return str(table.to_latex(index=False, escape=True, na_rep="", longtable=long))


def _names(table: pd.DataFrame) -> pd.Series:
    return table.name.where(table.unit == "case", table.name + ", by series")


def _figures(table: pd.DataFrame, value: str, low: str, high: str, blank: str = "") -> pd.Series:
    texts = [
        blank if pd.isna(row[0]) else "{} ({} to {})".format(*map(number, row))
        for row in table[[value, low, high]].to_numpy()
    ]
    return pd.Series(texts, table.index, str)
