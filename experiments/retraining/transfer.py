"""Matrices of models against domains, from the stored results of transfer and ablation."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from candidscan.bench.charts import as_svg, as_text, new_chart
from candidscan.bench.scoring.resampling import Draws, Resamples
from candidscan.bench.scoring.statistics import ratio
from candidscan.bench.stored_results import (
    ABLATION_DESIGN,
    BY_CASE,
    BY_DOMAIN,
    FIGURE_FILE,
    SUMMARY_FILE,
    TRANSFER_DESIGN,
    dice_matrix,
)
from candidscan.data.tables.spreadsheet import write_frame
from candidscan.experiments.store import stored_trials

Model = tuple[str, str]


def summarize_transfer(folder: Path) -> pd.DataFrame:
    return _summarize(folder, TRANSFER_DESIGN, "gap_to_pooled")


def summarize_ablation(folder: Path) -> pd.DataFrame:
    return _summarize(folder, ABLATION_DESIGN, "gap_to_full")


def draw_transfer(folder: Path) -> None:
    _draw(folder, summarize_transfer(folder), TRANSFER_DESIGN)


def draw_ablation(folder: Path) -> None:
    _draw(folder, summarize_ablation(folder), ABLATION_DESIGN)


def _summarize(folder: Path, design: list[str], gap_column: str) -> pd.DataFrame:
    """Each model on each domain, and its gap to the first pooled model on the same slices.

    The two averages cover only the domains that some model trained on, since the test-only ones
    belong to another tier of evidence.
    """
    cases = stored_trials(folder)
    models = list(cases.groupby(design, sort=False).groups)
    table = cases.pivot_table("dice", ["domain", "patient_id", "case_id"], design)
    patients, domains = (table.index.get_level_values(name) for name in ("patient_id", "domain"))
    resamples, order = Resamples(patients), list(cases.domain.unique())
    trained = [name for name in order if not cases.test_only[cases.domain == name].all()]

    def draws(model: Model) -> Iterator[tuple[str, Draws]]:
        dice = ratio(table[model].to_numpy(), 1)
        each = {name: resamples.draw(dice, domains == name) for name in order}
        yield from each.items()
        yield BY_CASE, (overall := resamples.draw(dice, domains.isin(trained)))
        parts = [values for name in trained if (values := each[name].values) is not None]
        macro = np.mean(parts, axis=0) if len(parts) == len(trained) else None
        yield BY_DOMAIN, Draws(overall.patients, overall.cases, macro)

    pooled = dict(draws(max(models, key=lambda model: model[0] == models[-1][0])))
    rows = []
    for model in models:
        for name, own in draws(model):
            figure, gap = own.figure(), own.minus(pooled[name]).figure()
            rows.append(
                {design[0]: model[0], design[1]: model[1], "tested_on": name}
                | {"patients": figure.patients, "slices": figure.cases}
                | {"dice": figure.value, "low": figure.low, "high": figure.high}
                | {gap_column: gap.value, "gap_low": gap.low, "gap_high": gap.high}
            )
    return pd.DataFrame(rows)


def _draw(folder: Path, summary: pd.DataFrame, design: list[str]) -> None:
    write_frame(folder / SUMMARY_FILE, summary)
    matrix = dice_matrix(summary, design)
    figure, (axes,) = new_chart(2.5 + 0.7 * matrix.shape[1], 1.8 + 0.45 * len(matrix))
    axes.pcolormesh(matrix, vmin=0, vmax=1, cmap="Blues", edgecolors="white")
    for (row, column), dice in np.ndenumerate(matrix.to_numpy()):
        words, colour = "too few" if np.isnan(dice) else f"{dice:.2f}", "w" if dice > 0.55 else "k"
        axes.text(column + 0.5, row + 0.5, words, ha="center", va="center", color=colour)
    places = [np.arange(size) + 0.5 for size in matrix.shape]
    axes.set_yticks(places[0], map(as_text, matrix.index))
    axes.set_xticks(places[1], map(as_text, matrix.columns), rotation=35, ha="right")
    axes.set(title="Dice by slice", xlabel="Tested on", ylabel="Trained on", ylim=(len(matrix), 0))
    (folder / FIGURE_FILE).write_bytes(as_svg(figure))
