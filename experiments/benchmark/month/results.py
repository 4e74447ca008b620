"""The files that a run leaves: its tables, its summary and a chart."""

import json
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from candidscan.bench.charts import BLUE, GREEN, GREY, ORANGE, as_svg, new_chart
from candidscan.data.tables.spreadsheet import write_frame
from candidscan.experiments.benchmark.month.usage import ORTHANC, OURS, POSTGRES

STUDIES_FILE, MEMORY_FILE = "studies.csv", "memory.csv"
SUMMARY_FILE, CHART_FILE = "summary.json", "run.svg"
COLOURS = {OURS: BLUE, POSTGRES: ORANGE, ORTHANC: GREEN}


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
