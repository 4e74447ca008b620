"""A run's figures, and the files that it leaves: its tables, its summary and a chart."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from candidscan.bench.charts import BLUE, GREEN, GREY, ORANGE, as_svg, new_chart
from candidscan.data.tables.spreadsheet import write_frame
from candidscan.experiments.benchmark.month.usage import ORTHANC, OURS, POSTGRES

QUARTERS = 4
STUDIES_FILE, MEMORY_FILE = "studies.csv", "memory.csv"
SUMMARY_FILE, CHART_FILE = "summary.json", "run.svg"
COLOURS = {OURS: BLUE, POSTGRES: ORANGE, ORTHANC: GREEN}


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


def write_tables(out: Path, replayed: pd.DataFrame, samples: pd.DataFrame) -> None:
    write_frame(out / STUDIES_FILE, replayed, decimals=2)
    write_frame(out / MEMORY_FILE, samples, decimals=1)


def write_summary(out: Path, summary: Mapping[str, object]) -> None:
    (out / SUMMARY_FILE).write_text(json.dumps(summary, indent=1) + "\n")


def write_chart(out: Path, replayed: pd.DataFrame, samples: pd.DataFrame) -> None:
    """Studies ended, turnaround and memory, over the minutes of the run."""
    figure, (ended, turnaround, memory) = new_chart(7, 6, rows=3)
    minutes = replayed.ended_s / 60
    ended.plot(sorted(minutes), range(1, len(replayed) + 1), color=BLUE)
    ended.set_ylabel("Studies ended")
    seconds = replayed.to_delivery_s.fillna(replayed.to_answer_s).astype(float)
    turnaround.plot(minutes, seconds, ".", color=BLUE, markersize=2)
    turnaround.set_ylabel("Turnaround, s")
    for group, own in samples.groupby("group", sort=False):
        memory.plot(own.seconds / 60, own.memory_mb, color=COLOURS[group], label=group, linewidth=1)
    memory.set(xlabel="Minutes", ylabel="Memory, MB")
    memory.legend(frameon=False, loc="center right")
    change = minutes[replayed.scanner > 0].min()
    for axes in (ended, turnaround, memory):
        axes.set(xlim=(0, minutes.max()), ylim=(0, 1.1 * axes.get_ylim()[1]))
        axes.axvline(change, color=GREY, linestyle=":", label="Change of scanner")
    ended.legend(frameon=False, loc="upper left")
    (out / CHART_FILE).write_bytes(as_svg(figure))
