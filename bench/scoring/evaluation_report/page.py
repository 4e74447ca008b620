"""An evaluation as HTML: a document of its own, or the same body for the app."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from candidscan.bench.charts import BLUE, ORANGE, svg_data_url
from candidscan.bench.rendering import render
from candidscan.bench.scoring.evaluation_report.charts import Chart
from candidscan.bench.scoring.evaluation_report.contents import EvaluationReport, Level, Subgroup
from candidscan.bench.scoring.evaluation_report.tables import group_name
from candidscan.bench.scoring.metrics import MetricDefinition
from candidscan.bench.scoring.resampling import RESAMPLES
from candidscan.bench.scoring.subgroups import FALSE_DISCOVERY_RATE, GroupFigure
from candidscan.models.card import FEWEST_PATIENTS

# The gap that gets the full colour: absolute for a share, else relative to the overall value.
FULL_SHARE_GAP, FULL_RELATIVE_GAP = 0.3, 1.0
FULL_OPACITY = 140

Charts = Mapping[str, list[Chart]]
"""By the unit of each of the report's levels."""


def report_html(report: EvaluationReport, charts: Charts) -> str:
    """Return the evaluation as a whole HTML document, which has no script and loads nothing."""
    values = _values(report, charts)
    return render("document.html", title="Model audit", body="report.html", **values)


def report_body(report: EvaluationReport, charts: Charts) -> str:
    """Return the evaluation's HTML without its head, for the app."""
    return render("report.html", **_values(report, charts))


def _values(report: EvaluationReport, charts: Charts) -> dict[str, object]:
    levels = [("Each manifest row as a case", "cases", report.by_case)]
    if report.by_series:
        levels.append(("Each series as a whole, in 3D", "series", report.by_series))
    metrics = report.definitions
    return {
        "report": report,
        "levels": levels,
        "metrics": metrics,
        "resamples": RESAMPLES,
        "fewest": FEWEST_PATIENTS,
        "rate": FALSE_DISCOVERY_RATE,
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
