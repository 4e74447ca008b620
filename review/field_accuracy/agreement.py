"""How well first and second readers agree."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from candidscan.data.vocabulary import Label
from candidscan.models.card import FEWEST_PATIENTS
from candidscan.review.field_accuracy.estimate import Share
from candidscan.review.patterns.ranking import with_rates
from candidscan.review.readings import label_of, readings_conflict


@dataclass(frozen=True)
class Agreement:
    pairs: int
    agreeing: Share | None
    """On the finding, and on the type where both name one. None with too few pairs."""
    kappa: float | None
    """Cohen's, on whether there is a tumour. None also where nobody ever said otherwise."""


def agreement(pairs: pd.DataFrame) -> Agreement:
    """`pairs` holds a report's two readings in each row, as `first` and `second`."""
    from sklearn.metrics import cohen_kappa_score  # slow to import

    if len(pairs) < FEWEST_PATIENTS:
        return Agreement(len(pairs), None, None)
    same = len(pairs) - sum(map(readings_conflict, pairs["first"], pairs.second))
    rate = with_rates(pd.DataFrame({"confirmed": [same], "uploads": len(pairs)})).iloc[0]
    clear = (pairs.map(label_of) == Label.NONE).to_numpy()
    kappa = float(cohen_kappa_score(*clear.T)) if len(np.unique(clear)) == 2 else None
    return Agreement(len(pairs), Share(rate.rate, rate.low, rate.high), kappa)
