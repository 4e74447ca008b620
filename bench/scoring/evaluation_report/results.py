"""What an evaluation returns, and the files that it saves."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path, PurePosixPath

import pandas as pd

from candidscan.bench.rendering import figure_words, interval, number, p_value
from candidscan.bench.scoring.evaluation_report import tables
from candidscan.bench.scoring.evaluation_report.charts import CHART_NAMES, draw_charts
from candidscan.bench.scoring.evaluation_report.comparisons import Comparison
from candidscan.bench.scoring.evaluation_report.contents import (
    Answering,
    Estimate,
    EvaluationReport,
    Problem,
)
from candidscan.bench.scoring.evaluation_report.gallery import contact_sheet, legend, worst_cases
from candidscan.bench.scoring.evaluation_report.page import Shown, report_html
from candidscan.bench.scoring.inputs.pairing import Pairing
from candidscan.bench.scoring.masks.regions import Region
from candidscan.bench.scoring.paper import latex, prose
from candidscan.bench.scoring.paper.checklists import checklist, checklist_table
from candidscan.bench.scoring.paper.tables import paper_tables
from candidscan.data.tables.spreadsheet import frame_text

CASES_FILE, SERIES_FILE = "cases.csv", "series.csv"
JSON_FILE, HTML_FILE, LATEX_FILE = "report.json", "report.html", "report.tex"
RESULTS_FILE, METHODS_FILE, GALLERY_FILE = "results.txt", "methods.txt", "worst.png"
TABLE_NAMES = (
    *("summary", "subgroups", "confusion", "models", "comparisons", "classes", "cohort"),
    *("worst", "checklists"),
)
EVERY_FILE = (
    *(CASES_FILE, SERIES_FILE, JSON_FILE, HTML_FILE, LATEX_FILE),
    *(RESULTS_FILE, METHODS_FILE, GALLERY_FILE),
    *(f"{name}.{kind}" for name in TABLE_NAMES for kind in ("csv", "tex")),
    *(f"{name}.{kind}" for name in CHART_NAMES for kind in ("svg", "pdf")),
)

NAME_WIDTH = 26


def model_folder(number: int) -> str:
    """Where the cases of the model in this place are saved: beside the report, or in `against`."""
    return ("", "against", f"against-{number}")[min(number, 2)]


@dataclass(frozen=True, eq=False)
class Tables:
    """One model's scored cases."""

    pairing: Pairing
    answering: Answering
    cases: pd.DataFrame
    series: pd.DataFrame | None
    regions: list[Region]
    problems: list[Problem]
    reading: list[str]
    notes: list[str]
    has_volumes: bool

    @property
    def name(self) -> str:
        return self.answering.name


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The scores of one model or several: for each case, as tables, and as a paper's text."""

    report: EvaluationReport
    """What `report.json` holds, with `reading` and `problems`."""
    _scored: list[Tables]
    _with_pictures: bool = True

    @property
    def cases(self) -> pd.DataFrame:
        """One row for each case of the first model, as in `cases.csv`."""
        return self._scored[0].cases

    @property
    def series(self) -> pd.DataFrame | None:
        """One row for each series of several rows; None without any."""
        return self._scored[0].series

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each metric of the first model, with its 95% interval."""
        return tables.summary_table(self.report)

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """One row for each group and metric, as in `subgroups.csv`."""
        return tables.subgroup_table(self.report)

    @cached_property
    def models(self) -> pd.DataFrame:
        """One row for each model and metric, with medians beside means, as in `models.csv`."""
        return tables.model_table(self.report)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """One row for each pair of models and metric. `q` is `p` corrected for all these tests."""
        return tables.comparison_table(self.report)

    @cached_property
    def classes(self) -> pd.DataFrame:
        """One row for each model and class, with its sensitivity, specificity, PPV and NPV."""
        return tables.class_table(self.report)

    @cached_property
    def cohort(self) -> pd.DataFrame:
        """The number of patients and cases with each characteristic."""
        return tables.cohort_table(self.report)

    @cached_property
    def worst(self) -> pd.DataFrame:
        """The first model's worst cases, by the letters of their panels in `worst.png`."""
        rows = [(x.letter, x.case_id, x.patient_id, x.error) for x in self._shown.worst]
        return pd.DataFrame(rows, columns=["panel", "case_id", "patient_id", "error"])

    @property
    def checklists(self) -> pd.DataFrame:
        """Every item of CLAIM 2024 and TRIPOD+AI, with this run's answer or as open."""
        return self._shown.checklists

    @property
    def main_result(self) -> str:
        """A paragraph with the main figures and differences, for a paper's results."""
        return " ".join(prose.main_result(self.report))

    @property
    def methods(self) -> str:
        """A paragraph on what this run did, for a paper's methods."""
        return prose.methods(self.report)

    def without_pictures(self) -> "Evaluation":
        """The same evaluation, whose files show no scan."""
        return replace(self, _with_pictures=False)

    def html(self, *, whole: bool = True) -> str:
        """The report as an HTML document, or without `whole` as a part of a page."""
        return report_html(self.report, self._shown, whole=whole)

    def files(self) -> dict[str, bytes]:
        """The report's files, by their relative paths."""
        shown, files, captions = self._shown, {}, {}
        if sheet := contact_sheet(shown.worst):
            files[GALLERY_FILE] = sheet
            captions[GALLERY_FILE] = f"The worst cases of {self.report.model}. {shown.legend}"
        for chart in shown.charts["case"]:
            files |= {f"{chart.name}.svg": chart.svg, f"{chart.name}.pdf": chart.pdf}
            captions[f"{chart.name}.pdf"] = f"{chart.description}."
        written = [*shown.tables.values(), checklist_table(shown.checklists)]
        main_tables = [table for table in written if table.name != "subgroups"]
        sections = {"Results": self.main_result, "Methods": self.methods}
        texts = dict(self._texts()) | {f"{x.name}.tex": latex.table_file(x) for x in written}
        texts[LATEX_FILE] = latex.document(sections, main_tables, captions)
        return {name: text.encode("utf-8", "replace") for name, text in texts.items()} | files

    def save(self, folder: Path | str) -> None:
        """Write the files, and remove those of an earlier report that this one lacks."""
        files = self.files()
        held_a_report = Path(folder, JSON_FILE).exists()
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
            elif held_a_report:
                path.unlink(missing_ok=True)

    def __repr__(self) -> str:
        report = self.report
        opening = [*report.reading, *report.notes, *map(str, report.problems)]
        return "\n".join([self.main_result, *opening, *result_lines(report)])

    @cached_property
    def _shown(self) -> Shown:
        report, first = self.report, self._scored[0]
        worst = worst_cases(first.cases, first.pairing, drawn=self._with_pictures)
        return Shown(
            charts={unit: list(draw_charts(level)) for unit, level in report.levels.items()},
            tables=paper_tables(report, worst),
            worst=worst,
            legend=legend(worst, has_volumes=report.has_volumes),
            checklists=checklist(report, has_worst=bool(worst)),
        )

    def _texts(self) -> Iterator[tuple[str, str]]:
        yield HTML_FILE, self.html()
        yield JSON_FILE, self.report.model_dump_json()
        yield RESULTS_FILE, f"{self.main_result}\n"
        yield METHODS_FILE, f"{self.methods}\n"
        for place, scored in enumerate(self._scored):
            for name, table in ((CASES_FILE, scored.cases), (SERIES_FILE, scored.series)):
                if table is not None:
                    yield PurePosixPath(model_folder(place), name).as_posix(), frame_text(table)
        if confusion := self.report.by_case.confusion:
            yield "confusion.csv", frame_text(tables.confusion_table(confusion))
        for name in TABLE_NAMES:
            if name != "confusion" and len(table := getattr(self, name)):
                yield f"{name}.csv", frame_text(table)


def result_lines(report: EvaluationReport) -> list[str]:
    """One line for each metric of the first model by case, then one for each paired difference."""
    level = report.by_case
    names = {x: f"{metric.name} ".ljust(NAME_WIDTH) for x, metric in report.definitions.items()}
    lines = [names[x] + _overall(result) for x, result in level.metrics.items()]
    paired = {(each.model, each.other, each.metric): each for each in level.comparisons}
    for model, other in combinations(level.models, 2):
        lines.append(f"Paired difference, {model.name} minus {other.name}:")
        shared = (x for x in model.metrics if x in other.metrics)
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
    return f"{change} ({within}; {p_value(paired.q, 'q')}): {first} against {second}"
