"""The summary of the review loop's experiment: each measure before and after fine-tuning."""

from pathlib import Path

import pandas as pd

from candidscan.bench.cards.comparing import changes_between
from candidscan.bench.stored_results import CASES_FILE, NAMES

STAGES = ("before", "after")
REPORTS_FILE = "reports.csv"


def summarize_loop(folder: Path) -> pd.DataFrame:
    """The interval is that of the change, with patients resampled in pairs."""
    cases = pd.read_csv(folder / CASES_FILE, dtype=NAMES)
    rows = [
        {"source": source, "measure": change.measure, "patients": change.difference.patients}
        | {"before": change.current.value, "after": change.candidate.value}
        | {"change": change.difference.value}
        | {"low": change.difference.low, "high": change.difference.high}
        for source, own in cases.groupby("dataset", sort=False)
        for change in changes_between(str(source), *(own[own.stage == each] for each in STAGES))
    ]
    return pd.DataFrame(rows)
