"""The scores from which a region is marked or shown as doubtful, chosen on validation patients."""

import numpy as np
import pandas as pd

from candidscan.data.vocabulary import Sequence
from candidscan.inference.marking import (
    DOUBT_ALONE_FROM,
    DOUBT_FROM,
    MARK_ALONE_FROM,
    MARK_FROM,
    MARK_STRONGEST_FROM,
    on_sequence,
)
from candidscan.models.card import FEWEST_PATIENTS

STUDY_SENSITIVITY = 0.97
FEWEST_STUDY_SLICES = 5
"""A patient with fewer slices through their tumour does not stand for a study."""
SLICE_SENSITIVITY = 0.8
"""The corpus has few small tumours. Single slices through its large ones stand in for them."""
FALSE_SERIES, DOUBTFUL_SERIES = 0.03, 0.07
"""A study has about three series, so that under one tumour-free study in ten is marked."""
FALSE_SLICES, DOUBTFUL_SLICES = 0.015, 0.03


def chosen_thresholds(slices: pd.DataFrame) -> dict[str, float]:
    """From the `slices` of `scored_regions`. Empty with too few patients with a tumour or without.

    A series' threshold is the highest that keeps both sensitivities. It is raised for a sequence
    on which more than `FALSE_SERIES` of tumour-free series reach it, as far as the sensitivity for
    studies allows.
    """
    free, tumours = slices[~slices.patient_has_tumour], slices[slices.has_tumour]
    by_patient = tumours.groupby("patient_id").score
    studies = by_patient.max()[by_patient.size() >= FEWEST_STUDY_SLICES]
    if min(free.patient_id.nunique(), len(studies)) < FEWEST_PATIENTS:
        return {}
    series = free.groupby(["sequence", "series"]).score.max()
    highest = studies.quantile(1 - STUDY_SENSITIVITY)
    usual = min(highest, tumours.score.quantile(1 - SLICE_SENSITIVITY))
    thresholds = {
        MARK_STRONGEST_FROM: usual,
        MARK_FROM: usual,
        DOUBT_FROM: min(usual, series.quantile(1 - DOUBTFUL_SERIES)),
        MARK_ALONE_FROM: _sparing(free, FALSE_SLICES),
        DOUBT_ALONE_FROM: _sparing(free, DOUBTFUL_SLICES),
    }
    for sequence, own in series.groupby("sequence"):
        name = on_sequence(MARK_STRONGEST_FROM, Sequence(sequence))
        thresholds[name] = np.clip(own.quantile(1 - FALSE_SERIES), usual, highest)
    return {name: round(float(value), 3) for name, value in thresholds.items()}


def _sparing(free: pd.DataFrame, share: float) -> float:
    """The score that `share` of tumour-free slices exceed, with each source weighing the same."""
    weights = 1 / free.groupby("dataset").score.transform("size")
    return float(np.quantile(free.score, 1 - share, weights=weights, method="inverted_cdf"))
