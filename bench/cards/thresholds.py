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
SLICE_SENSITIVITY, LEAST_SLICE_SENSITIVITY = 0.8, 0.75
"""The corpus has few small tumours. Single slices through its large ones stand in for them."""
ALONE_SENSITIVITY, DOUBT_SENSITIVITY = 0.92, 0.94
"""A lower threshold gains few tumour slices, and other hospitals' scans would often pass it."""
FALSE_SERIES, DOUBTFUL_SERIES = 0.03, 0.03
"""A study has about three series, so that under one tumour-free study in ten is marked."""
FALSE_SLICES, DOUBTFUL_SLICES = 0.015, 0.03


def chosen_thresholds(slices: pd.DataFrame) -> dict[str, float]:
    """From the `slices` of `scored_regions`. Empty with too few patients with a tumour or without.

    A series' threshold is the highest that keeps the sensitivities for studies and for slices. It
    is raised for a sequence on which more than `FALSE_SERIES` of tumour-free series reach it, but
    not past `LEAST_SLICE_SENSITIVITY`. Each other threshold is the higher of two: that which keeps
    its sensitivity, and that which spares its share of what has no tumour.
    """
    free, tumours = slices[~slices.patient_has_tumour], slices[slices.has_tumour]
    by_patient = tumours.groupby("patient_id").score
    studies = by_patient.max()[by_patient.size() >= FEWEST_STUDY_SLICES]
    if min(free.patient_id.nunique(), len(studies)) < FEWEST_PATIENTS:
        return {}
    series = free.groupby(["sequence", "series"]).score.max()

    def keeping(sensitivity: float) -> float:
        return float(tumours.score.quantile(1 - sensitivity))

    highest = min(studies.quantile(1 - STUDY_SENSITIVITY), keeping(LEAST_SLICE_SENSITIVITY))
    usual = min(highest, keeping(SLICE_SENSITIVITY))
    doubt = max(keeping(ALONE_SENSITIVITY), series.quantile(1 - DOUBTFUL_SERIES))
    thresholds = {
        MARK_STRONGEST_FROM: usual,
        MARK_FROM: usual,
        DOUBT_FROM: min(usual, doubt),
        MARK_ALONE_FROM: max(keeping(ALONE_SENSITIVITY), _sparing(free, FALSE_SLICES)),
        DOUBT_ALONE_FROM: max(keeping(DOUBT_SENSITIVITY), _sparing(free, DOUBTFUL_SLICES)),
    }
    for sequence, own in series.groupby("sequence"):
        name = on_sequence(MARK_STRONGEST_FROM, Sequence(sequence))
        thresholds[name] = np.clip(own.quantile(1 - FALSE_SERIES), usual, highest)
    return {name: round(float(value), 3) for name, value in thresholds.items()}


def _sparing(free: pd.DataFrame, share: float) -> float:
    """The score that `share` of tumour-free slices exceed, with each source weighing the same."""
    weights = 1 / free.groupby("dataset").score.transform("size")
    return float(np.quantile(free.score, 1 - share, weights=weights, method="inverted_cdf"))
