"""Agreement between each pair of readers over a whole test set, and who the readers are."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel

from candidscan.bench.datasets.checks.readers import LABEL_PREFIX
from candidscan.bench.scoring.metrics import numbers
from candidscan.bench.scoring.resampling import Figure, Resamples
from candidscan.bench.scoring.statistics import FromSums, Values, divide, ratio
from candidscan.data.tables.manifest import AGE_UNIT
from candidscan.data.tables.table import column_name, read_table, require_unique


class Reader(BaseModel, frozen=True):
    name: str
    role: str = ""
    years_of_experience: float | None = None


class PairAgreement(BaseModel, frozen=True):
    readers: tuple[str, str]
    dice: Figure | None
    kappa: Figure | None
    """Cohen's, of the labels."""


def read_readers(path: Path) -> list[Reader]:
    """Read the table of readers. Raises UnreadableError unless the table lists each reader once."""
    rows = read_table(path, ("reader", "years_of_experience"))
    require_unique(rows, "reader")
    return [
        Reader(
            name=column_name(row.text("reader")),
            role=row.text("role"),
            years_of_experience=row.number("years_of_experience", unit=AGE_UNIT),
        )
        for row in rows
    ]


def dice_column(first: str, second: str) -> str:
    return f"dice_{min(first, second)}_with_{max(first, second)}"


def agreements(cases: pd.DataFrame, readers: Sequence[str]) -> list[PairAgreement]:
    resamples, pairs = Resamples(cases.patient_id), []
    for pair in combinations(readers, 2):
        dice = resamples.draw(ratio(numbers(cases, dice_column(*pair)), 1))
        labels = cases.reindex(columns=[LABEL_PREFIX + name for name in pair]).astype(object)
        kappa = resamples.draw(cohens_kappa(labels.iloc[:, 0], labels.iloc[:, 1]))
        pairs.append(
            PairAgreement(
                readers=pair,
                dice=dice.figure(is_share=True) if dice.cases else None,
                kappa=kappa.figure() if kappa.cases else None,
            )
        )
    return pairs


def cohens_kappa(first: pd.Series, second: pd.Series) -> FromSums:
    """(observed - chance) / (1 - chance), from sums so that it can be resampled by patient."""
    classes = np.array(sorted({*first.dropna(), *second.dropna()}), object)
    own, other = (labels.to_numpy(object)[:, None] == classes for labels in (first, second))

    def combine(sums: Values) -> Values:
        shares = divide(sums[:, 1:], sums[:, :1])
        chance = np.prod(np.split(shares[:, 1:], 2, axis=1), axis=0).sum(axis=1)
        return divide(shares[:, 0] - chance, 1 - chance)

    columns = np.column_stack([np.ones(len(own)), (own & other).any(axis=1), own, other])
    return FromSums(own.any(axis=1) & other.any(axis=1), columns, combine)
