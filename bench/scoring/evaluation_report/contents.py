"""What an evaluation's `report.json` holds, and how it follows from the per-case tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy import stats

from candidscan.bench.scoring.evaluation_report.curves import (
    Confusion,
    Curve,
    FrocPoint,
    ReliabilityBin,
    confusion,
    froc,
    reliability,
    score_curves,
)
from candidscan.bench.scoring.masks.lesionwise import BRATS_SMALLEST_MM3
from candidscan.bench.scoring.metrics import Family, MetricDefinition, metrics_with
from candidscan.bench.scoring.resampling import DECIMALS, Draws, Figure, Resamples
from candidscan.bench.scoring.statistics import Statistic, mean_of_defined
from candidscan.bench.scoring.subgroups import Gap, Group, GroupFigure, find_groups, group_figures

FORMAT = 1
GROUP_PREFIX = "group_"
ROUNDED_GAP = 1e-6


class Worst(BaseModel, frozen=True):
    levels: dict[str, str]
    figure: Figure
    gap: Gap
    groups_searched: int


class Comparison(BaseModel, frozen=True):
    """On the cases that count for both models."""

    first: Figure
    second: Figure
    difference: Figure
    q: float | None = None


class Quartiles(BaseModel, frozen=True):
    q1: float
    median: float
    q3: float


class MetricResult(BaseModel, frozen=True):
    overall: Figure
    quartiles: Quartiles | None
    """Of the cases' own values, where the metric is their mean."""
    macro: Figure | None
    """The plain mean of the datasets' values; None with one dataset."""
    worst: Worst | None
    """None where no group with enough patients is worse than all cases."""
    comparison: Comparison | None


class Subgroup(BaseModel, frozen=True):
    levels: dict[str, str]
    patients: int
    cases: int
    metrics: dict[str, GroupFigure]


class Level(BaseModel, frozen=True):
    """The results with each manifest row, or each whole series, as one case."""

    patients: int
    cases: int
    metrics: dict[str, MetricResult]
    left_out: dict[str, str]
    """By metric, what it needs."""
    subgroups: list[Subgroup]
    confusion: Confusion | None
    curves: list[Curve]
    froc: list[FrocPoint]
    reliability: list[ReliabilityBin]


class Problem(BaseModel, frozen=True):
    case_id: str
    cause: str

    def __str__(self) -> str:
        return f"{self.case_id}: {self.cause}"


class EvaluationReport(BaseModel, frozen=True):
    format: int = FORMAT
    model: str
    against: str | None
    reading: list[str]
    """How the tables and masks were read."""
    nsd_mm: float
    smallest_lesion_mm3: float | None
    smallest_reference_mm3: float = BRATS_SMALLEST_MM3
    """Applies where `smallest_lesion_mm3` is None."""
    lesion_dilation: int
    regions: dict[str, list[int]]
    """The labels of each region, and of each label that is scored alone."""
    notes: list[str]
    problems: list[Problem]
    by_case: Level
    by_series: Level | None

    @property
    def definitions(self) -> dict[str, MetricDefinition]:
        """The definition of every metric that the evaluation may hold, by key."""
        return metrics_with(self.regions)

    @property
    def levels(self) -> dict[str, Level]:
        """The evaluation's levels, by what counts as one case."""
        return {"case": self.by_case} | ({"series": self.by_series} if self.by_series else {})


@dataclass(frozen=True, eq=False)
class _Table:
    cases: pd.DataFrame
    rival: pd.DataFrame | None
    resamples: Resamples
    groups: list[Group]


def summarize(
    cases: pd.DataFrame,
    rival: pd.DataFrame | None = None,
    *,
    cross: int = 2,
    typed: bool = True,
    regions: Sequence[str] = (),
) -> Level:
    """Every metric of a per-case table. `rival` is another model's, of the same cases in order."""
    factors = cases.filter(regex=f"^{GROUP_PREFIX}").rename(
        columns=lambda c: c[len(GROUP_PREFIX) :]
    )
    groups = list(find_groups(factors, cross=cross))
    table = _Table(cases, rival, Resamples(cases.patient_id), groups)
    results, figures, left_out = {}, {}, {}
    metrics = metrics_with(regions).values()
    for metric in (each for each in metrics if typed or each.family != Family.TYPES):
        statistic = metric.prepare(cases)
        if table.resamples.draw(statistic, fewest=1).is_defined:
            figures[metric.key] = group_figures(statistic, groups, table.resamples, metric.figure)
            results[metric.key] = _result(metric, statistic, table, figures[metric.key])
        else:
            left_out[metric.key] = metric.needs
    subgroups = [
        Subgroup(
            levels=dict(group.levels),
            patients=cases.patient_id[group.members].nunique(),
            cases=int(group.members.sum()),
            metrics={key: each[number] for key, each in figures.items() if each[number].cases},
        )
        for number, group in enumerate(groups)
    ]
    return Level(
        patients=cases.patient_id.nunique(),
        cases=len(cases),
        metrics=_with_false_discovery_rates(results),
        left_out=left_out,
        subgroups=subgroups,
        confusion=confusion(cases) if "accuracy" in results else None,
        curves=score_curves(cases),
        froc=froc(cases, table.resamples) if "map50" in results else [],
        reliability=reliability(cases) if "ece" in results else [],
    )


def _result(
    metric: MetricDefinition, statistic: Statistic, table: _Table, figures: Sequence[GroupFigure]
) -> MetricResult:
    overall = table.resamples.draw(statistic)
    return MetricResult(
        overall=metric.figure(overall),
        quartiles=_quartiles(overall),
        macro=_macro(metric, statistic, table, overall),
        worst=_worst(metric, table.groups, figures),
        comparison=None if table.rival is None else _compare(metric, statistic, table),
    )


def _quartiles(overall: Draws) -> Quartiles | None:
    if overall.per_case is None:
        return None
    q1, median, q3 = np.percentile(overall.per_case, (25, 50, 75)).round(DECIMALS)
    return Quartiles(q1=q1, median=median, q3=q3)


def _macro(
    metric: MetricDefinition, statistic: Statistic, table: _Table, overall: Draws
) -> Figure | None:
    datasets = table.cases[f"{GROUP_PREFIX}dataset"].to_numpy()
    names = sorted(set(datasets))
    if len(names) == 1 or not overall.is_defined:
        return None
    each = (table.resamples.draw(statistic, datasets == name, fewest=1) for name in names)
    defined = [draws.values for draws in each if draws.is_defined]
    if len(defined) < 2:
        return None
    return metric.figure(
        Draws(overall.patients, overall.cases, mean_of_defined(np.array(defined).T))
    )


def _worst(
    metric: MetricDefinition, groups: Sequence[Group], figures: Sequence[GroupFigure]
) -> Worst | None:
    def badness(value: float) -> float:
        return -metric.better * value if metric.better else abs(value)

    tested = [
        (group, each, each.gap) for group, each in zip(groups, figures, strict=True) if each.gap
    ]
    if not tested:
        return None
    group, figure, gap = max(tested, key=lambda entry: badness(entry[1].value or 0))
    value = figure.value or 0
    # Groups of too few patients, which are not searched, can hold all the bad cases.
    if badness(value) <= badness(value - gap.value) + ROUNDED_GAP:
        return None
    return Worst(
        levels=dict(group.levels),
        figure=Figure(**figure.model_dump(exclude={"gap"})),
        gap=gap,
        groups_searched=len({each for _, each, _ in tested}),
    )


def _compare(metric: MetricDefinition, statistic: Statistic, table: _Table) -> Comparison | None:
    rival = metric.prepare(table.rival)
    if metric.paired_by_case:
        first, second = table.resamples.draw_pair(statistic, rival)
    else:
        first, second = map(table.resamples.draw, (statistic, rival))
    difference = first.minus(second)
    if difference.values is None or not difference.is_defined:
        return None
    # Read off the same resamples as the interval, so that the two never disagree.
    defined = difference.values[np.isfinite(difference.values)]
    other_side = min(np.count_nonzero(defined <= 0), np.count_nonzero(defined >= 0))
    return Comparison(
        first=metric.figure(first),
        second=metric.figure(second),
        difference=difference.figure(),
        q=min(2 * (other_side + 1) / len(defined), 1),
    )


def _with_false_discovery_rates(results: dict[str, MetricResult]) -> dict[str, MetricResult]:
    """Each comparison's p-value becomes a q-value over the metrics compared."""
    compared = {key: each.comparison for key, each in results.items() if each.comparison}
    rates = (
        stats.false_discovery_control([each.q for each in compared.values()]) if compared else []
    )
    for (key, comparison), rate in zip(compared.items(), rates, strict=True):
        adjusted = comparison.model_copy(update={"q": round(float(rate), 6)})
        results[key] = results[key].model_copy(update={"comparison": adjusted})
    return results
