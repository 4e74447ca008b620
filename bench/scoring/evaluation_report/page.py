"""An evaluation as HTML: a document of its own, or the same body for the app."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import pandas as pd

from candidscan.bench.charts import BLUE, ORANGE, svg_data_url
from candidscan.bench.rendering import render
from candidscan.bench.scoring.evaluation_report.charts import Chart
from candidscan.bench.scoring.evaluation_report.contents import EvaluationReport, Level, Subgroup
from candidscan.bench.scoring.evaluation_report.gallery import WorstCase, as_data_url
from candidscan.bench.scoring.evaluation_report.tables import group_name
from candidscan.bench.scoring.metrics import MetricDefinition
from candidscan.bench.scoring.paper import prose
from candidscan.bench.scoring.paper.checklists import OPEN, checklist_table
from candidscan.bench.scoring.paper.latex import PaperTable
from candidscan.bench.scoring.subgroups import GroupFigure
from candidscan.models.card import FEWEST_PATIENTS

# The gap that gets the full colour: absolute for a share, else relative to the overall value.
FULL_SHARE_GAP, FULL_RELATIVE_GAP = 0.3, 1.0
FULL_OPACITY = 140


@dataclass(frozen=True, eq=False)
class Shown:
    """What the report's page and its other files both show."""

    charts: Mapping[str, list[Chart]]
    """By the unit of each of the report's levels."""
    tables: Mapping[str, PaperTable]
    worst: list[WorstCase]
    legend: str
    checklists: pd.DataFrame


def report_html(report: EvaluationReport, shown: Shown, *, whole: bool) -> str:
    """Return a whole document, or its body for the app. Neither has a script or loads anything."""
    values = _values(report, shown)
    if whole:
        return render("document.html", title="Model audit", body="report.html", **values)
    return render("report.html", **values)


def _values(report: EvaluationReport, shown: Shown) -> dict[str, object]:
    items, charts = shown.checklists, shown.charts
    levels = [("Every metric, by case", "cases", report.by_case)]
    if report.by_series:
        levels.append(("Every metric, with each series as one volume", "series", report.by_series))
    metrics = report.definitions
    return {
        "report": report,
        "levels": levels,
        "metrics": metrics,
        "main_result": prose.main_result(report),
        "methods": prose.methods(report),
        "lesion_rules": prose.lesion_rules(report),
        "correction": prose.correction,
        "tables": shown.tables,
        "gallery": [(x, as_data_url(x.picture)) for x in shown.worst if x.picture is not None],
        "legend": shown.legend,
        "answered": checklist_table(items[items.state != OPEN]),
        "open_items": checklist_table(items[items.state == OPEN]),
        "fewest": FEWEST_PATIENTS,
        "group_name": group_name,
        "by_family": partial(_by_family, metrics),
        "left_out": partial(_left_out, metrics),
        "split_groups": _split_groups,
        "shade": _shade,
        "charts": {"cases": charts["case"], "series": charts.get("series", ())},
        "data_url": svg_data_url,
    }


def _by_family(metrics: Mapping[str, MetricDefinition], level: Level) -> dict[str, list[str]]:
    families = defaultdict(list)
    for key in level.metrics:
        families[str(metrics[key].family)].append(key)
    return families


def _left_out(metrics: Mapping[str, MetricDefinition], level: Level) -> dict[str, list[str]]:
    names = defaultdict(list)
    for key, needs in level.left_out.items():
        names[needs].append(metrics[key].name)
    return names


def _split_groups(level: Level) -> tuple[list[Subgroup], list[Subgroup]]:
    crossed = [group for group in level.subgroups if len(group.levels) > 1]
    return [group for group in level.subgroups if len(group.levels) == 1], crossed


def _shade(metric: MetricDefinition, figure: GroupFigure) -> str:
    if figure.gap is None or figure.value is None:
        return "none"
    overall = figure.value - figure.gap.value
    gain = metric.better * figure.gap.value if metric.better else abs(overall) - abs(figure.value)
    is_absolute = metric.is_share or not metric.better
    full = FULL_SHARE_GAP if is_absolute else FULL_RELATIVE_GAP * max(abs(overall), 1e-9)
    return f"{BLUE if gain > 0 else ORANGE}{round(FULL_OPACITY * min(abs(gain) / full, 1)):02x}"
