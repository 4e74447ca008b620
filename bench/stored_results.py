"""The stored results of our experiments: their files, and the words that their tables use.

Each experiment has a folder in `bench/results`, with its per-case results and the summary and
figure that follow from them. `experiments` writes these, and the Transparency page reads them.
"""

import json
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from candidscan.data.vocabulary import Label
from candidscan.inference.analysis import Verdict
from candidscan.models.card import ModelCard

RESULTS = Path(__file__).with_name("results")
CASES_FILE, SUMMARY_FILE, FIGURE_FILE = "cases.csv.gz", "summary.csv", "figure.svg"
SUBGROUPS_FILE, WEIGHTS_FILE = "subgroups.csv", "weights.json"
NAMES = {"case_id": str, "patient_id": str}

# leakage: the values of `split`.
MIXED, APART, GAP = "slices mixed", "patients apart", "mixed minus apart"

# transfer and ablation: the two averages in `tested_on`, and the columns that name a model.
BY_CASE, BY_DOMAIN = "held-out, by case", "held-out, by dataset"
TRANSFER_DESIGN, ABLATION_DESIGN = ["trained_on", "architecture"], ["trained_on", "recipe"]

# diseases: the columns that count each answer.
NO_MODEL = "no model"
ANSWERS = (*Label, Verdict.REFUSED, NO_MODEL)

# shortcuts: the values of `measure`. TYPE is not the card's "Type named correctly", where a
# refused or unmarked slice is wrong.
TYPE, MARKED = "Right type in a forced choice", "Slice marked"
SOURCE, GLIOMA_SOURCE = "Source named correctly", "Source of a contrast T1 glioma named correctly"
# shortcuts: the values of `given`.
THUMBNAIL_PX = 16
COMMONEST, INTACT = "always the commonest answer", "network alone, slice intact"
SHAPE, THUMBNAIL = "the head's silhouette alone", f"a {THUMBNAIL_PX} px thumbnail alone"
SHAPE_AND_PLACE = "the silhouette and the lesion's centre"
BLANKED = "network alone, lesion painted out"


def write_cases(folder: Path, cases: pd.DataFrame) -> None:
    # No time in the gzip header, so that equal results are equal files.
    cases.to_csv(folder / CASES_FILE, index=False, compression={"method": "gzip", "mtime": 0})


def stamp_weights(folder: Path, cards: Iterable[ModelCard]) -> None:
    """Record which weights gave the folder's results, where they hold for those models only."""
    stamp = json.dumps({card.name: card.weights_sha256 for card in cards}, indent=2)
    (folder / WEIGHTS_FILE).write_text(stamp + "\n", encoding="utf-8")


def measured_with(folder: Path, cards: Iterable[ModelCard]) -> bool:
    """Whether every model that the folder's stamp names is among `cards`, with the same weights."""
    stamp = json.loads((folder / WEIGHTS_FILE).read_bytes())
    return bool(stamp.items() <= {card.name: card.weights_sha256 for card in cards}.items())


def dice_matrix(summary: pd.DataFrame, design: list[str]) -> pd.DataFrame:
    """A transfer or ablation summary with one row for each model and one column for each domain."""
    models = summary[design[0]] + ", " + summary[design[1]]
    matrix = summary.assign(model=models).pivot(index="model", columns="tested_on", values="dice")
    return matrix.loc[models.unique(), summary.tested_on.unique()].astype(float)
