"""A run's figures, from its table of studies and its samples of memory."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

QUARTERS = 4


@dataclass(frozen=True)
class Spread:
    median: float
    percentile_90: float
    slowest: float

    @classmethod
    def of(cls, seconds: pd.Series) -> Self | None:
        """None if there is no value."""
        known = seconds.dropna().astype(float)
        if known.empty:
            return None
        return cls(*known.quantile([0.5, 0.9, 1]).round(1).tolist())

    def __str__(self) -> str:
        return (
            f"median {self.median} s, 90th percentile {self.percentile_90} s, "
            f"slowest {self.slowest} s"
        )


@dataclass(frozen=True)
class GroupUse:
    first_half_mb: int
    second_half_mb: int
    """Medians by the run's time, like `quarters_mb`."""
    quarters_mb: list[int]
    peak_mb: int
    peak_summed_rss_mb: int
    """With what the processes share counted in each of them."""
    most_processes: int
    cpu_seconds_a_study: float

    @classmethod
    def of(cls, samples: pd.DataFrame, studies: int) -> Self:
        def medians(parts: int) -> list[int]:
            part = pd.cut(samples.seconds, parts)
            by_part = samples.memory_mb.groupby(part, observed=False).median().ffill()
            return [round(each) for each in by_part]

        first, second = medians(2)
        cpu_seconds = samples.cpu_seconds.iloc[-1] - samples.cpu_seconds.iloc[0]
        return cls(
            first,
            second,
            medians(QUARTERS),
            peak_mb=round(samples.memory_mb.max()),
            peak_summed_rss_mb=round(samples.summed_rss_mb.max()),
            most_processes=int(samples.processes.max()),
            cpu_seconds_a_study=round(float(cpu_seconds) / studies, 2),
        )

    def __str__(self) -> str:
        return (
            f"{self.first_half_mb} MB in the first half, {self.second_half_mb} MB in the second, "
            f"peak {self.peak_mb} MB; {self.cpu_seconds_a_study} s of CPU a study"
        )


@dataclass(frozen=True)
class Figures:
    studies: int
    minutes: float
    studies_an_hour: int
    to_answer: Spread | None
    to_delivery: Spread | None
    groups: dict[str, GroupUse]

    @classmethod
    def of(cls, replayed: pd.DataFrame, samples: pd.DataFrame) -> Self:
        """`replayed` has at least one row, with the fields of `Replayed`."""
        count, seconds = len(replayed), float(replayed.ended_s.max())
        groups = samples.groupby("group", sort=False)
        return cls(
            count,
            round(seconds / 60, 1),
            int(3600 * count / seconds),
            Spread.of(replayed.to_answer_s),
            Spread.of(replayed.to_delivery_s),
            {name: GroupUse.of(own, count) for name, own in groups},
        )

    def lines(self) -> list[str]:
        times = {"answer": self.to_answer, "results in the PACS": self.to_delivery}
        return [
            f"{self.studies:,} studies in {self.minutes} minutes: {self.studies_an_hour:,} an hour",
            *(
                f"From the first image to the {name}: {each}"
                for name, each in times.items()
                if each
            ),
            *(f"{name}: {use}" for name, use in self.groups.items()),
        ]
