"""Writing and summarizing the kinds of result that several experiments share."""

import gzip
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from candidscan.bench.scoring.evaluation_report import results
from candidscan.bench.scoring.evaluation_report.results import Evaluation
from candidscan.bench.scoring.overlap import dice
from candidscan.bench.scoring.resampling import Resamples
from candidscan.bench.scoring.statistics import ratio
from candidscan.bench.stored_results import (
    CASES_FILE,
    NAMES,
    SUMMARY_FILE,
    stamp_weights,
    write_cases,
)
from candidscan.data.errors import UnreadableError
from candidscan.data.tables.spreadsheet import write_frame
from candidscan.models.card import ModelCard

TRIALS_FILE = "trials.csv"
POOLED = "pooled"


def store_trials(folder: Path, trials: pd.DataFrame, cases: pd.DataFrame) -> None:
    write_frame(folder / TRIALS_FILE, trials)
    write_cases(folder, cases)


def store_shares(folder: Path, cases: pd.DataFrame, cards: Iterable[ModelCard]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_cases(folder, cases)
    stamp_weights(folder, cards)
    write_frame(folder / SUMMARY_FILE, summarize_shares(folder))


def summarize_shares(folder: Path) -> pd.DataFrame:
    """The share of true `value`s for each `measure` and what it was `given`."""
    cases, rows = pd.read_csv(folder / CASES_FILE, dtype=NAMES), []
    for (measure, given), own in cases.groupby(["measure", "given"], sort=False):
        draws = Resamples(own.patient_id).draw(ratio(own.value.to_numpy(float), 1))
        rows.append({"measure": measure, "given": given} | draws.figure(is_share=True).model_dump())
    return pd.DataFrame(rows)


def stored_trials(folder: Path) -> pd.DataFrame:
    """Each test slice of each trial, beside that trial's design."""
    cases = pd.read_csv(folder / CASES_FILE, dtype=NAMES)
    return cases.assign(dice=dice(cases)).merge(pd.read_csv(folder / TRIALS_FILE), on="trial")


def dice_figure(values: pd.Series, patients: pd.Series) -> dict[str, object]:
    figure = Resamples(patients).draw(ratio(values.to_numpy(), 1)).figure()
    interval = {"dice": figure.value, "low": figure.low, "high": figure.high}
    return {"patients": figure.patients, "slices": figure.cases, **interval}


def store_evaluation(scored: Evaluation, folder: Path) -> None:
    """Write an evaluation's per-case tables, page and summary.

    Raises UnreadableError for any problem.
    """
    for problem in scored.report.problems:
        raise UnreadableError(problem.case_id, problem.cause)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in scored.without_pictures().files().items():
        if name in (results.CASES_FILE, results.SERIES_FILE, results.HTML_FILE):
            (folder / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))
    write_frame(folder / SUMMARY_FILE, scored.summary)
