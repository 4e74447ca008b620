"""The paired difference between every two models, corrected for the number of tests."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from pydantic import BaseModel
from scipy import stats

from candidscan.bench.scoring.metrics import MetricDefinition
from candidscan.bench.scoring.paired_tests import PairedTest, paired_test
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
    test: PairedTest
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
        test.model_copy(update={"q": _rounded(rate)})
        for test, rate in zip(tests, rates, strict=True)
    ]


def _rounded(p: float) -> float:
    return float(f"{p:.6g}")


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
        if not difference.is_defined:
            continue
        test, p = paired_test(
            own[model], own[other], difference, resamples, paired=metric.paired_by_case
        )
        tests.append(
            Comparison(
                metric=metric.key,
                model=model,
                other=other,
                first=metric.figure(first),
                second=metric.figure(second),
                difference=difference.figure(),
                test=test,
                p=_rounded(p),
                q=p,
            )
        )
    return tests
