"""The leakage experiment's summary and figure, from its stored per-slice results."""

from pathlib import Path

import numpy as np
import pandas as pd

from candidscan.bench.charts import BLUE, ORANGE, as_svg, as_text, new_chart
from candidscan.bench.stored_results import APART, FIGURE_FILE, GAP, MIXED, SUMMARY_FILE
from candidscan.data.tables.spreadsheet import write_frame
from candidscan.experiments.store import dice_figure, stored_trials


def summarize_leakage(folder: Path) -> pd.DataFrame:
    """Three seeds score every slice once under each split, so the gap is paired by slice."""
    rows = []
    for (source, labels), cases in stored_trials(folder).groupby(
        ["trained_on", "labels"], sort=False
    ):
        by_slice = cases.pivot_table("dice", ["patient_id", "case_id"], "split").reset_index()
        by_slice[GAP] = by_slice[MIXED] - by_slice[APART]
        by_seed = cases.pivot_table("dice", "seed", "split")
        by_seed[GAP] = by_seed[MIXED] - by_seed[APART]
        seen = cases.groupby("split").patient_seen.mean()
        rows += [
            {"dataset": source, "labels": labels, "split": split}
            | dice_figure(by_slice[split], by_slice.patient_id)
            | {"lowest_seed": by_seed[split].min(), "highest_seed": by_seed[split].max()}
            | {"share_with_patient_in_training": seen.get(split)}
            for split in (MIXED, APART, GAP)
        ]
    return pd.DataFrame(rows)


def draw_leakage(folder: Path) -> None:
    summary = summarize_leakage(folder)
    write_frame(folder / SUMMARY_FILE, summary)
    figure, (axes,) = new_chart(7, 3.6)
    for offset, split, colour in ((-0.19, MIXED, ORANGE), (0.19, APART, BLUE)):
        own = summary[summary.split == split].astype(dict.fromkeys(("dice", "low", "high"), float))
        places, reach = np.arange(len(own)), [own.dice - own.low, own.high - own.dice]
        bars = axes.bar(places + offset, own.dice, 0.36, yerr=reach, color=colour, label=split)
        axes.bar_label(bars, fmt="%.2f", label_type="center", color="white")
    names = [f"{as_text(row.dataset)}\ntrained on {row.labels}" for row in own.itertuples()]
    axes.set_xticks(places, names)
    axes.set(ylabel="Dice by slice, with 95% interval", ylim=(0, 1))
    axes.legend(frameon=False, ncols=2, loc="upper right")
    (folder / FIGURE_FILE).write_bytes(as_svg(figure))
