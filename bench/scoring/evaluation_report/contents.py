"""What an evaluation's `report.json` holds, and how it follows from the per-case tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import BaseModel

from candidscan.bench.scoring.evaluation_report.classes import ClassResult, class_results
from candidscan.bench.scoring.evaluation_report.cohort import Cohort
from candidscan.bench.scoring.evaluation_report.comparisons import Comparison, compare_models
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
from candidscan.bench.scoring.factors import GROUP_PREFIX
from candidscan.bench.scoring.masks.lesionwise import BRATS_SMALLEST_MM3
from candidscan.bench.scoring.metrics import Family, MetricDefinition, metrics_with, numbers
from candidscan.bench.scoring.resampling import Draws, Figure, Quartiles, Resamples
from candidscan.bench.scoring.statistics import Statistic, mean_of_defined
from candidscan.bench.scoring.subgroups import Gap, Group, GroupFigure, find_groups, group_figures

FORMAT = 1
ROUNDED_GAP = 1e-6


class Worst(BaseModel, frozen=True):
    levels: dict[str, str]
    figure: Figure
    gap: Gap
    groups_searched: int


class Estimate(BaseModel, frozen=True):
    overall: Figure
    quartiles: Quartiles | None
    """Of the cases' own values, where the metric is their mean."""


class ModelResult(BaseModel, frozen=True):
    """What is given for every model. Subgroups are given for the first alone."""

    name: str
    metrics: dict[str, Estimate]
    classes: list[ClassResult]
    curves: list[Curve]


class MetricResult(Estimate, frozen=True):
    macro: Figure | None
    """The plain mean of the datasets' values; None with one dataset."""
    worst: Worst | None
    """None where no group with enough patients is worse than all cases."""
    comparison: Comparison | None
    """With the second model."""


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
    models: list[ModelResult]
    comparisons: list[Comparison]


class Problem(BaseModel, frozen=True):
    case_id: str
    cause: str

    def __str__(self) -> str:
        return f"{self.case_id}: {self.cause}"


class Answering(BaseModel, frozen=True):
    """How a model's output became its answers."""

    name: str
    rule: str
    """A sentence on how its scores became answers, if they did."""
    unanswered: int
    unreadable: int
    """Masks that count as empty."""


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
    cohort: Cohort
    answering: list[Answering]
    has_volumes: bool
    """Whether any outline was scored in 3D with a known spacing."""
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
    resamples: Resamples
    groups: list[Group]


def summarize(cases: pd.DataFrame, *, cross: int = 2, regions: Sequence[str] = ()) -> Level:
    """Every metric of one model's per-case table."""
    return summarize_models({"model": cases}, cross=cross, regions=regions)


def summarize_models(
    models: Mapping[str, pd.DataFrame],
    *,
    cross: int = 2,
    typed: bool = True,
    regions: Sequence[str] = (),
) -> Level:
    """Every metric of each model's table of the same cases, and the first model's subgroups."""
    (name, cases), *others = models.items()
    factors = cases.filter(regex=f"^{GROUP_PREFIX}").rename(
        columns=lambda c: c[len(GROUP_PREFIX) :]
    )
    groups, resamples = list(find_groups(factors, cross=cross)), Resamples(cases.patient_id)
    table = _Table(cases, resamples, groups)
    metrics = {
        key: x for key, x in metrics_with(regions).items() if typed or x.family != Family.TYPES
    }
    statistics = {model: _defined(metrics, own, resamples) for model, own in models.items()}
    estimates = [
        ModelResult(
            name=model,
            metrics={
                key: _estimate(metrics[key], x, resamples) for key, x in statistics[model].items()
            },
            classes=class_results(own, resamples, typed=typed),
            curves=score_curves(own),
        )
        for model, own in models.items()
    ]
    comparisons = compare_models(statistics, list(metrics.values()), resamples)
    first_pair = [name, *(model for model, _ in others[:1])]
    paired = {each.metric: each for each in comparisons if [each.model, each.other] == first_pair}
    results, figures = {}, {}
    for key, statistic in statistics[name].items():
        metric, estimate = metrics[key], estimates[0].metrics[key]
        own = _mixed_only(groups, cases) if metric.needs_both_kinds else groups
        figures[key] = group_figures(statistic, own, resamples, metric.figure)
        results[key] = MetricResult(
            overall=estimate.overall,
            quartiles=estimate.quartiles,
            macro=_macro(metric, statistic, table, estimate.overall),
            worst=_worst(metric, groups, figures[key]),
            comparison=paired.get(key),
        )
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
        metrics=results,
        left_out={key: metric.needs for key, metric in metrics.items() if key not in results},
        subgroups=subgroups,
        confusion=confusion(cases) if "accuracy" in results else None,
        curves=estimates[0].curves,
        froc=froc(cases, table.resamples) if "map50" in results else [],
        reliability=reliability(cases) if "ece" in results else [],
        models=estimates,
        comparisons=comparisons,
    )


def _defined(
    metrics: Mapping[str, MetricDefinition], cases: pd.DataFrame, resamples: Resamples
) -> dict[str, Statistic]:
    """Return the statistic of each metric that the table has a value for, however few patients."""
    prepared = {key: metric.prepare(cases) for key, metric in metrics.items()}
    return {key: x for key, x in prepared.items() if resamples.draw(x, fewest=1).is_defined}


def _estimate(metric: MetricDefinition, statistic: Statistic, resamples: Resamples) -> Estimate:
    draws = resamples.draw(statistic)
    quartiles = None if draws.per_case is None else Quartiles.of(draws.per_case)
    return Estimate(overall=metric.figure(draws), quartiles=quartiles)


def _macro(
    metric: MetricDefinition, statistic: Statistic, table: _Table, overall: Figure
) -> Figure | None:
    datasets = table.cases[f"{GROUP_PREFIX}dataset"].to_numpy()
    names = sorted(set(datasets))
    if len(names) == 1 or overall.value is None:
        return None
    each = (table.resamples.draw(statistic, datasets == name, fewest=1) for name in names)
    defined = [draws.values for draws in each if draws.is_defined]
    if len(defined) < 2:
        return None
    return metric.figure(
        Draws(overall.patients, overall.cases, mean_of_defined(np.array(defined).T))
    )


def _mixed_only(groups: Sequence[Group], cases: pd.DataFrame) -> list[Group]:
    """Empty each group that lacks cases with a lesion, or cases without one."""
    truth = numbers(cases, "true_finding")
    return [Group(x.levels, x.members & ({0, 1} <= set(truth[x.members]))) for x in groups]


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
