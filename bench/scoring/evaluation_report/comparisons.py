"""The paired difference between every two models, corrected for the number of tests."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from pydantic import BaseModel
from scipy import stats

from candidscan.bench.scoring.metrics import MetricDefinition
from candidscan.bench.scoring.resampling import Draws, Figure, Resamples
from candidscan.bench.scoring.statistics import Flags, Statistic
from candidscan.bench.scoring.subgroups import FALSE_DISCOVERY_RATE

Statistics = Mapping[str, Mapping[str, Statistic]]
"""By model, then by metric."""


class Comparison(BaseModel, frozen=True):
    """One model minus another, on the cases that count for both."""

    metric: str
    model: str
    other: str
    first: Figure
    second: Figure
    difference: Figure
    p: float
    q: float
    """`p` adjusted by Benjamini and Hochberg's method, over every metric of every pair."""

    @property
    def stands_out(self) -> bool:
        return self.q <= FALSE_DISCOVERY_RATE


def compare_models(
    statistics: Statistics, metrics: Sequence[MetricDefinition], resamples: Resamples
) -> list[Comparison]:
    """Return the comparisons, which are one family of tests, by metric and then by pair."""
    tests = [test for metric in metrics for test in _test_pairs(metric, statistics, resamples)]
    rates = stats.false_discovery_control([test.p for test in tests]) if tests else []
    return [
        test.model_copy(update={"q": round(float(rate), 6)})
        for test, rate in zip(tests, rates, strict=True)
    ]


def _test_pairs(
    metric: MetricDefinition, statistics: Statistics, resamples: Resamples
) -> list[Comparison]:
    own = {name: each[metric.key] for name, each in statistics.items() if metric.key in each}
    drawn: dict[tuple[str, bytes], Draws] = {}

    def draw(name: str, other: str) -> Draws:
        among: Flags = own[name].counted & (own[other].counted | (not metric.paired_by_case))
        key = name, among.tobytes()
        if key not in drawn:
            drawn[key] = resamples.draw(own[name], among)
        return drawn[key]

    tests = []
    for model, other in combinations(own, 2):
        first, second = draw(model, other), draw(other, model)
        difference = first.minus(second)
        if difference.values is None or not difference.is_defined:
            continue
        # Read off the same resamples as the interval, so that the two never disagree.
        defined = difference.values[np.isfinite(difference.values)].round(12)
        other_side = min(np.count_nonzero(defined <= 0), np.count_nonzero(defined >= 0))
        p = round(min(2 * (other_side + 1) / len(defined), 1), 6)
        tests.append(
            Comparison(
                metric=metric.key,
                model=model,
                other=other,
                first=metric.figure(first),
                second=metric.figure(second),
                difference=difference.figure(),
                p=p,
                q=p,
            )
        )
    return tests
