"""The scores from which a region is marked or shown as doubtful, chosen on validation patients."""

import numpy as np
import pandas as pd
from scipy import special

from candidscan.data.vocabulary import Sequence
from candidscan.inference.marking import (
    DOUBT_ALONE_FROM,
    DOUBT_FROM,
    MARK_ALONE_FROM,
    MARK_FROM,
    MARK_STRONGEST_FROM,
    on_sequence,
)
from candidscan.inference.reliability import bounded_logit
from candidscan.models.card import FEWEST_PATIENTS

STUDY_SENSITIVITY = 0.97
FALSE_SERIES = 0.03
"""A study has about three series, so that under one tumour-free study in ten is marked."""
DOUBTFUL_SERIES = 0.1
FALSE_SLICES, DOUBTFUL_SLICES = 0.02, 0.04


def chosen_thresholds(slices: pd.DataFrame) -> dict[str, float]:
    """From the `slices` of `scored_regions`. Empty with too few patients with a tumour or without.

    A series' threshold lies half-way, in logits, between the score that all but `FALSE_SERIES` of
    tumour-free series stay under and the one that `STUDY_SENSITIVITY` of tumour studies reach. If
    no score does both, it keeps the sensitivity. More false marks raise a sequence's own.
    """
    free, tumours = slices[~slices.patient_has_tumour], slices[slices.has_tumour]
    if min(free.patient_id.nunique(), tumours.patient_id.nunique()) < FEWEST_PATIENTS:
        return {}
    series = free.groupby(["sequence", "series"]).score.max()
    reached = tumours.groupby("patient_id").score.max().quantile(1 - STUDY_SENSITIVITY)
    usual = _between(series.quantile(1 - FALSE_SERIES), reached)
    thresholds = {
        MARK_STRONGEST_FROM: usual,
        MARK_FROM: usual,
        DOUBT_FROM: min(usual, series.quantile(1 - DOUBTFUL_SERIES)),
        MARK_ALONE_FROM: _sparing(free, FALSE_SLICES),
        DOUBT_ALONE_FROM: _sparing(free, DOUBTFUL_SLICES),
    }
    for sequence, own in series.groupby("sequence"):
        higher = _between(own.quantile(1 - FALSE_SERIES), reached)
        thresholds[on_sequence(MARK_STRONGEST_FROM, Sequence(sequence))] = max(usual, higher)
    return {name: round(float(value), 3) for name, value in thresholds.items()}


def _between(false_up_to: float, true_from: float) -> float:
    middle = special.expit((bounded_logit(false_up_to) + bounded_logit(true_from)) / 2)
    return float(min(middle, true_from))


def _sparing(free: pd.DataFrame, share: float) -> float:
    """The score that `share` of tumour-free slices exceed, with each source weighing the same."""
    weights = 1 / free.groupby("dataset").score.transform("size")
    return float(np.quantile(free.score, 1 - share, weights=weights, method="inverted_cdf"))
