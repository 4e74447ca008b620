"""Recompute the cards' headline figures from their per-case tables: `python recompute.py`.

It runs in the unpacked download, and needs only numpy and scipy.
"""

import csv
import json
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

SELECTIONS_FILE = "headline.json"
FEWEST_PATIENTS, FEWEST_EVENTS, RESAMPLES = 10, 10, 1000
TYPES = {"glioma", "meningioma", "pituitary"}
Row = dict[str, str]
Scores = list[tuple[str, float]]
"""Each counted case's patient and score."""


def found(rows: list[Row]) -> Scores:
    """Of cases with a tumour, those with a lesion marked. No answer is a miss."""
    tumours = (row for row in rows if row["true_label"] not in ("", "none"))
    return [(row["patient_id"], row["label"] not in ("", "none")) for row in tumours]


def marked(rows: list[Row]) -> Scores:
    """Of cases without a tumour, those with a lesion marked or with no answer."""
    free = (row for row in rows if row["true_label"] == "none")
    return [(row["patient_id"], row["label"] != "none") for row in free]


def wrong(verdict: str, rows: list[Row]) -> Scores:
    """Of answers with this verdict, those with a wrong finding, or one type for another."""
    scores: Scores = []
    for row in rows:
        if row["label"] and row["verdict"] == verdict:
            labels = {row["label"], row["true_label"]}
            conflict = len(labels) > 1 and ("none" in labels or labels <= TYPES)
            scores.append((row["patient_id"], conflict))
    return scores


MEASURES: dict[str, Callable[[list[Row]], Scores]] = {
    "found": found,
    "sensitivity": found,
    "marked": marked,
    "false_alarms": marked,
    "wrong_in_scope": partial(wrong, "in_scope"),
    "wrong_caution": partial(wrong, "caution"),
}


def is_selected(row: Row, selection: dict[str, Any]) -> bool:
    return (
        row["dataset"] in selection["sources"]
        and selection["sequence"] in (None, row["true_sequence"])
        and (not selection["notes"] or row["note"] in selection["notes"])
        and row.get("note") not in selection["without_notes"]
    )


def figure(scores: Scores) -> list[float]:
    """Return the share and its 95% interval, or nothing if the patients are too few to tell."""
    by_patient = defaultdict(list)
    for patient, score in scores:
        by_patient[patient].append(score)
    if (count := len(by_patient)) < FEWEST_PATIENTS:
        return []
    width = 9 if all(map(str.isdigit, by_patient)) else 0  # numbered patients sort as numbers
    order = sorted(by_patient, key=lambda name: name.zfill(width))
    hits, cases = np.array([(sum(by_patient[each]), len(by_patient[each])) for each in order]).T
    share = hits.sum() / cases.sum()
    rng = np.random.default_rng(0)
    draws = (rng.integers(count, size=count) for _ in range(RESAMPLES))
    shares = [share, *(hits[drawn].sum() / cases[drawn].sum() for drawn in draws)]
    low, high = np.percentile(shares, (2.5, 97.5))
    # With few events, Korn and Graubard's interval stands in: the exact one at the effective size.
    variance = np.sum((hits - share * cases) ** 2) / cases.sum() ** 2
    size = min(share * (1 - share) / variance, cases.sum()) if variance else cases.sum()
    if share in (0, 1):
        size = count
    yes, no = share * size, (1 - share) * size
    if low == high or round(min(yes, no), 6) < FEWEST_EVENTS:
        low = stats.beta.ppf(0.025, yes, no + 1) if yes else 0
        high = stats.beta.ppf(0.975, yes + 1, no) if no else 1
    return [share, low, high]


def words(figure: list[float]) -> str:
    return "{:.1%} ({:.1%} to {:.1%})".format(*figure) if figure else "too few to tell"


def main() -> None:
    checked = differing = 0
    for path in sorted(Path(__file__).parent.glob(f"models/*/{SELECTIONS_FILE}")):
        selections = json.loads(path.read_bytes())
        card = json.loads(path.with_name("card.json").read_bytes())
        with path.with_name("cases.csv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        for metric in (each for each in card["metrics"] if each["key"] in selections):
            selection = selections[metric["key"]]
            own = [row for row in rows if is_selected(row, selection)]
            again = figure(MEASURES[selection["measure"]](own))
            stated = [metric[name] for name in ("value", "low", "high") if metric[name] is not None]
            agrees = len(again) == len(stated) and np.allclose(again, stated)
            checked, differing = checked + 1, differing + (not agrees)
            print(f"{card['title']}, {metric['tier']}: {metric['name']}, on {metric['population']}")
            print(f"  recomputed {words(again)}; card {words(stated)}" + "; DIFFERS" * (not agrees))
    print(f"{checked} figures were checked, and {differing} differ from their card.")
    sys.exit(bool(differing or not checked))


if __name__ == "__main__":
    main()
