"""The tables of a paper, with each figure written out."""

from collections import defaultdict
from collections.abc import Sequence

from candidscan.bench.rendering import TOO_FEW, interval, number, p_value
from candidscan.bench.scoring.evaluation_report.classes import CLASS_MEASURES
from candidscan.bench.scoring.evaluation_report.cohort import Cohort
from candidscan.bench.scoring.evaluation_report.contents import Estimate, EvaluationReport
from candidscan.bench.scoring.evaluation_report.gallery import WorstCase
from candidscan.bench.scoring.evaluation_report.tables import group_name
from candidscan.bench.scoring.paper.latex import PaperTable
from candidscan.bench.scoring.paper.prose import (
    class_words,
    correction,
    headline,
    metric_name,
    unit_of,
)
from candidscan.bench.scoring.resampling import Figure, Quartiles

VALUE, SPREAD = "Value (95% CI)", "Median (quartiles)"
Groups = defaultdict[str, list[list[str]]]


def paper_tables(report: EvaluationReport, worst: Sequence[WorstCase]) -> dict[str, PaperTable]:
    """Return the tables that have rows, by name and in the order of a paper."""
    tables = (
        *(_models(report), _comparisons(report), _cohort(report.cohort), _classes(report)),
        *(_confusion(report), _worst(report, worst), _summary(report), _subgroups(report)),
    )
    return {table.name: table for table in tables if any(table.groups.values())}


def _figure(figure: Figure, *, signed: bool = False) -> str:
    if figure.value is None:
        return TOO_FEW if figure.cases else "undefined"
    return f"{number(figure.value, signed=signed)} ({interval(figure, signed=signed)})"


def _spread(spread: Quartiles | None) -> str:
    if spread is None:
        return ""
    return f"{number(spread.median)} ({number(spread.q1)} to {number(spread.q3)})"


def _estimate(estimate: Estimate) -> list[str]:
    return [
        f"{estimate.overall.patients:,}",
        _figure(estimate.overall),
        _spread(estimate.quartiles),
    ]


def _without_blank_columns(
    name: str, caption: str, header: list[str], groups: Groups
) -> PaperTable:
    rows = [row for each in groups.values() for row in each]
    kept = [n for n in range(len(header)) if any(row[n] for row in rows)]
    narrowed = {key: [[row[n] for n in kept] for row in each] for key, each in groups.items()}
    return PaperTable(name, caption, [header[n] for n in kept], narrowed)


def _models(report: EvaluationReport) -> PaperTable:
    level, groups = report.by_case, Groups(list)
    for key in headline(level):
        name = metric_name(report, key)
        for model in level.models:
            heading, first = (name, model.name) if report.against else ("", name)
            groups[heading].append([first, *_estimate(model.metrics[key])])
    caption = "The main figures" + (" of each model." if report.against else f" of {report.model}.")
    header = ["Model" if report.against else "Metric", unit_of(report).capitalize(), VALUE, SPREAD]
    return _without_blank_columns("models", caption, header, groups)


def _comparisons(report: EvaluationReport) -> PaperTable:
    level, groups = report.by_case, Groups(list)
    for key in headline(level):
        groups[metric_name(report, key)] = [
            [
                f"{x.model} minus {x.other}",
                _figure(x.difference, signed=True),
                p_value(x.p),
                p_value(x.q),
            ]
            for x in level.comparisons
            if x.metric == key
        ]
    caption = f"Paired differences in the main figures. {correction(level)}"
    header = ["Models", "Difference (95% CI)", "p", "Adjusted p"]
    return PaperTable("comparisons", caption, header, {k: x for k, x in groups.items() if x})


def _cohort(cohort: Cohort) -> PaperTable:
    def share(count: int, whole: int) -> str:
        return f"{count:,} ({count / whole:.1%})"

    has_patients = cohort.without_patient < cohort.cases
    has_cases = cohort.patients < cohort.cases or not has_patients
    groups = Groups(list)
    for row in cohort.rows:
        counts = [
            share(row.patients, cohort.patients) * has_patients,
            share(row.cases, cohort.cases) * has_cases,
        ]
        groups[row.characteristic.replace("_", " ").capitalize()].append(
            [class_words(row.level), *counts]
        )
    if age := cohort.age:
        years = f"{age.median:.0f} ({age.q1:.0f} to {age.q3:.0f})"
        cells = [years, ""] if has_patients else ["", years]
        groups["Age"].insert(0, ["median (quartiles), years", *cells])
    if size := cohort.lesion_mm:
        mm = f"{size.median:.1f} ({size.q1:.1f} to {size.q3:.1f})"
        cells = ["", mm] if has_cases else [mm, ""]
        groups["Lesion size"].insert(0, ["median (quartiles), mm", *cells])
    caption = "The cohort."
    if any(
        sum(x.patients for x in cohort.levels(row.characteristic)) > cohort.patients
        for row in cohort.rows
    ):
        caption += " A patient is counted in every row that holds one of their cases."
    header = [
        "Characteristic",
        f"Patients (n = {cohort.patients:,})",
        f"Cases (n = {cohort.cases:,})",
    ]
    return _without_blank_columns("cohort", caption, header, groups)


def _classes(report: EvaluationReport) -> PaperTable:
    groups = {
        model.name * bool(report.against): [
            [
                class_words(x.name),
                f"{x.cases:,}",
                *(_figure(getattr(x, key)) for key in CLASS_MEASURES),
            ]
            for x in model.classes
        ]
        for model in report.by_case.models
        if model.classes
    }
    caption = (
        "Each class against all others, with 95% CI. PPV and NPV are the positive and negative "
        "predictive values, which hold only where the classes are as common as here."
    )
    return PaperTable("classes", caption, ["Class", "Cases", *CLASS_MEASURES.values()], groups)


def _confusion(report: EvaluationReport) -> PaperTable:
    confusion, rows, header = report.by_case.confusion, [], ["Reference"]
    if confusion:
        header += map(class_words, confusion.predicted)
        counts = zip(confusion.reference, confusion.counts, strict=True)
        rows = [[class_words(label), *map("{:,}".format, each)] for label, each in counts]
    caption = f"Cases by their reference (rows) and the answer of {report.model} (columns)."
    return PaperTable("confusion", caption, header, {"": rows})


def _worst(report: EvaluationReport, worst: Sequence[WorstCase]) -> PaperTable:
    rows = [[case.letter, case.case_id, case.error] for case in worst]
    caption = f"The worst cases of {report.model}, at most one of a patient for each kind of error."
    return PaperTable("worst", caption, ["Key", "Case", "Error"], {"": rows}, (0.05, 0.4, 0.45))


def _summary(report: EvaluationReport) -> PaperTable:
    groups = Groups(list)
    for unit, level in report.levels.items():
        for key, result in level.metrics.items():
            name, paired = (
                report.definitions[key].name + ", by series" * (unit != "case"),
                result.comparison,
            )
            second = (
                [number(paired.second.value or 0), _figure(paired.difference)]
                if paired
                else ["", ""]
            )
            groups[""].append([name, *_estimate(result), *second])
    header = [
        "Metric",
        unit_of(report).capitalize(),
        VALUE,
        SPREAD,
        report.against or "",
        "Difference (95% CI)",
    ]
    return _without_blank_columns("summary", f"Every metric of {report.model}.", header, groups)


def _subgroups(report: EvaluationReport) -> PaperTable:
    """It holds single factors only, since their intersections would fill many pages."""
    groups = Groups(list)
    for unit, level in report.levels.items():
        for group in (each for each in level.subgroups if len(each.levels) == 1):
            for key, figure in group.metrics.items():
                median = "" if figure.median is None else number(figure.median)
                name = report.definitions[key].name + ", by series" * (unit != "case")
                groups[name].append(
                    [group_name(group.levels), f"{figure.patients:,}", _figure(figure), median]
                )
    caption = f"The metrics of {report.model} in each subgroup."
    header = ["Group", unit_of(report).capitalize(), VALUE, "Median"]
    return _without_blank_columns("subgroups", caption, header, groups)
