"""What the readers found: how well they agree, and the diagnoses that the model has no name for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from candidscan.data.vocabulary import TUMOUR_TYPES, Label
from candidscan.review.readings import NO_TUMOUR, Diagnosis
from candidscan.review.statistics.intervals import Share, share_of
from candidscan.review.statistics.studies import conflicts

CALLED: dict[str, str] = {
    **dict.fromkeys(TUMOUR_TYPES, "Given one of the three types"),
    **dict.fromkeys((Label.TUMOUR, Diagnosis.OTHER_TUMOUR), "Marked without such a type"),
    Label.NONE: "Not marked",
}


@dataclass(frozen=True)
class Agreement:
    pairs: int
    agreeing: Share | None
    """On the finding, and on the type where both name one. None with too few patients."""
    kappa: float | None
    """Cohen's, on whether there is a tumour. None also where nobody ever said otherwise."""


def agreement(pairs: pd.DataFrame) -> Agreement:
    """Return how well first and second readers agree, from the table of `BlindReads.pairs`."""
    from sklearn.metrics import cohen_kappa_score  # slow to import

    agreeing = share_of(~conflicts(pairs["first"], pairs.second), pairs.patient)
    clear = pairs[["first", "second"]].isin(NO_TUMOUR).to_numpy()
    has_kappa = agreeing and len(np.unique(clear)) == 2
    return Agreement(
        len(pairs), agreeing, float(cohen_kappa_score(*clear.T)) if has_kappa else None
    )


def count_other_diagnoses(studies: pd.DataFrame) -> pd.DataFrame:
    """Count rows of `read_studies` by `model` and `diagnosis`, in a column for each of `CALLED`.

    These are no rates, since people choose what they report.
    """
    found = studies[studies.true_label.isin(list(Diagnosis))].astype(object)
    diagnosis = found.true_label.rename("diagnosis")
    counts = pd.crosstab([found.model, diagnosis], found.answer.map(CALLED))
    return counts.reindex(columns=list(dict.fromkeys(CALLED.values())), fill_value=0).reset_index()
