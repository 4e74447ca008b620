"""What an evaluation returns, and the files that it saves."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path, PurePosixPath

import pandas as pd

from candidscan.bench.rendering import figure_words, interval, number
from candidscan.bench.scoring.evaluation_report import tables
from candidscan.bench.scoring.evaluation_report.charts import CHART_NAMES, Chart, draw_charts
from candidscan.bench.scoring.evaluation_report.comparisons import Comparison
from candidscan.bench.scoring.evaluation_report.contents import (
    Estimate,
    EvaluationReport,
    Problem,
)
from candidscan.bench.scoring.evaluation_report.page import report_html
from candidscan.bench.scoring.masks.regions import Region
from candidscan.data.tables.spreadsheet import frame_text

CASES_FILE, SERIES_FILE = "cases.csv", "series.csv"
JSON_FILE, HTML_FILE = "report.json", "report.html"
EVERY_FILE = (
    *(CASES_FILE, SERIES_FILE, JSON_FILE, HTML_FILE),
    *(
        f"{name}.{kind}"
        for name in ("summary", "subgroups", "confusion")
        for kind in ("csv", "tex")
    ),
    *(f"{name}.svg" for name in CHART_NAMES),
)

NAME_WIDTH = 26


def model_folder(number: int) -> str:
    """Where the cases of the model in this place are saved: beside the report, or in `against`."""
    return ("", "against", f"against-{number}")[min(number, 2)]


@dataclass(frozen=True, eq=False)
class Tables:
    """One model's scored cases."""

    name: str
    cases: pd.DataFrame
    series: pd.DataFrame | None
    regions: list[Region]
    problems: list[Problem]
    reading: list[str]
    notes: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A model's scores: for each case, in summary, and as the files of a report."""

    report: EvaluationReport
    """What `report.json` holds, with `reading` and `problems`."""
    scored: list[Tables]

    @property
    def cases(self) -> pd.DataFrame:
        """One row for each case, as in `cases.csv`."""
        return self.scored[0].cases

    @property
    def series(self) -> pd.DataFrame | None:
        """One row for each series of several rows; None without any."""
        return self.scored[0].series

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each metric and unit, with its 95% interval, as in `summary.csv`."""
        return tables.summary_table(self.report)

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """One row for each group and metric, as in `subgroups.csv`."""
        return tables.subgroup_table(self.report)

    @cached_property
    def charts(self) -> dict[str, list[Chart]]:
        """The charts as SVG, by case and by series."""
        return {unit: list(draw_charts(level)) for unit, level in self.report.levels.items()}

    def files(self) -> dict[str, bytes]:
        """The report's files, by their relative paths."""
        files = {name: text.encode("utf-8", "replace") for name, text in self._texts()}
        return files | {f"{chart.name}.svg": chart.svg for chart in self.charts["case"]}

    def save(self, folder: Path | str) -> None:
        """Write the files, and remove those of an earlier report that this one lacks."""
        files = self.files()
        earlier = (
            path.relative_to(folder).as_posix()
            for name in (CASES_FILE, SERIES_FILE)
            for path in Path(folder).glob(f"against*/{name}")
            if re.fullmatch(r"against(-\d+)?", path.parent.name)
        )
        for name in {*EVERY_FILE, *earlier, *files}:
            path = Path(folder, name)
            if name in files:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(files[name])
            else:
                path.unlink(missing_ok=True)

    def __repr__(self) -> str:
        report = self.report
        opening = [*report.reading, *report.notes, *map(str, report.problems)]
        return "\n".join([*opening, *result_lines(report)])

    def _texts(self) -> Iterator[tuple[str, str]]:
        yield HTML_FILE, report_html(self.report, self.charts)
        yield JSON_FILE, self.report.model_dump_json()
        for place, scored in enumerate(self.scored):
            for name, table in ((CASES_FILE, scored.cases), (SERIES_FILE, scored.series)):
                if table is not None:
                    yield PurePosixPath(model_folder(place), name).as_posix(), frame_text(table)
        if len(self.summary):
            yield "summary.csv", frame_text(self.summary)
            yield "summary.tex", tables.summary_latex(self.summary)
        if len(self.subgroups):
            yield "subgroups.csv", frame_text(self.subgroups)
            yield "subgroups.tex", tables.subgroup_latex(self.subgroups)
        if self.report.by_case.confusion:
            confusion = tables.confusion_table(self.report.by_case.confusion)
            yield "confusion.csv", frame_text(confusion)
            yield "confusion.tex", tables.as_latex(confusion)


def result_lines(report: EvaluationReport) -> list[str]:
    """One line for each metric of the first model by case, then one for each paired difference."""
    level = report.by_case
    names = {key: f"{metric.name} ".ljust(NAME_WIDTH) for key, metric in report.definitions.items()}
    lines = [names[key] + _overall(result) for key, result in level.metrics.items()]
    paired = {(each.model, each.other, each.metric): each for each in level.comparisons}
    for model, other in combinations(level.models, 2):
        lines.append(f"Paired difference, {model.name} minus {other.name}:")
        shared = (key for key in model.metrics if key in other.metrics)
        lines += [f"  {names[x]}{_paired(paired.get((model.name, other.name, x)))}" for x in shared]
    return lines


def _overall(result: Estimate) -> str:
    words = figure_words(result.overall.model_copy(update={"median": None}))
    if spread := result.quartiles:
        quartiles = f"quartiles {number(spread.q1)} to {number(spread.q3)}"
        words += f", median {number(spread.median)} ({quartiles})"
    return words


def _paired(paired: Comparison | None) -> str:
    if paired is None or paired.difference.value is None:
        return "both models have it for too few patients"
    first, second = (
        number(each.value or 0)
        + ("" if each.median is None else f" (median {number(each.median)})")
        for each in (paired.first, paired.second)
    )
    change = number(paired.difference.value, signed=True)
    within = interval(paired.difference, signed=True)
    return f"{change} ({within}; q = {paired.q:.3f}): {first} against {second}"
