"""Error, sensitivity and specificity from a census of reports and a sample of the rest.

Studies fall in four strata: reported or not, by marked or not. Each stratum's reads speak for
that stratum alone, so it does not matter which errors people choose to report. The interval
resamples patients, under Jeffreys' prior over the strata's sizes and their outcomes.
"""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from candidscan.review.statistics.intervals import (
    DRAWS,
    Integers,
    Share,
    numbered,
    resampled_counts,
    studies_per_patient,
)

Counts = NDArray[np.float64]
"""Studies by reported, marked and `Outcome`."""


class Outcome(IntEnum):
    RIGHT = 0
    WRONG_FINDING = 1
    WRONG_TYPE = 2
    UNSETTLED = 3
    """An undecided report, or a read that could not tell or be made. None is missing at random."""
    UNREAD = 4


SHAPE = (2, 2, len(Outcome))
# Only a marked scan can have the wrong type.
PRIOR = np.array([[0.5, 0.5, 0, 0], [0.5, 0.5, 0.25, 0]])
EVEN_ODDS = np.array([[0.5, 0.5, 0, 0], [0.5, 0.25, 0.25, 0]])
"""Stands in for a stratum of which nothing is settled yet."""
# The prior's own studies. Without them, a site that has not left a scan unmarked yet would be
# certain never to miss a tumour. They are unreported, so that each answer has them once.
PRIOR_SIZES = np.array([PRIOR.sum(axis=1), [0, 0]])


@dataclass(frozen=True)
class Estimate:
    error: Share
    sensitivity: Share
    specificity: Share
    prevalence: Share
    """The share of studies that have a tumour."""


def estimate(cells: Integers, patients: Integers, *, draws: int = DRAWS) -> Estimate:
    """Estimate the figures from each study's flat index into `SHAPE`, and its patient.

    The interval takes every unsettled study as right for one end, and as wrong for the other.
    """
    rng, patients, width = np.random.default_rng(0), numbered(patients), math.prod(SHAPE)
    counts = np.bincount(cells, minlength=width).reshape(SHAPE)
    sizes, read = counts.sum(axis=2), counts[..., : Outcome.UNREAD]
    resampled = resampled_counts(cells, patients, width, rng, draws).reshape(draws, *SHAPE)
    # The prior's patients have as many studies as the real ones, so that they weigh as much.
    is_read = cells % len(Outcome) != Outcome.UNREAD
    each, each_read = studies_per_patient(patients), studies_per_patient(patients[is_read])
    weights = resampled.sum(axis=3) + rng.gamma(PRIOR_SIZES, each, (draws, 2, 2))
    mixes = resampled[..., : Outcome.UNREAD] + rng.gamma(PRIOR, each_read, (draws, *read.shape))
    drawn = weights[..., None] * mixes / mixes.sum(axis=3, keepdims=True)
    ends = [_shares(_settled_as(drawn, end)) for end in (Outcome.RIGHT, Outcome.WRONG_FINDING)]

    settled = read * (np.arange(Outcome.UNREAD) != Outcome.UNSETTLED)
    known = np.where(settled.any(axis=2, keepdims=True), settled, EVEN_ODDS)
    values = _shares(sizes[..., None] * known / known.sum(axis=2, keepdims=True))
    lows = np.minimum(np.quantile(np.minimum(*ends), 0.025, axis=1), values)
    highs = np.maximum(np.quantile(np.maximum(*ends), 0.975, axis=1), values)
    return Estimate(*(Share(*map(float, three)) for three in zip(values, lows, highs, strict=True)))


def _settled_as(studies: Counts, outcome: Outcome) -> Counts:
    settled = studies.copy()
    settled[..., outcome] += settled[..., Outcome.UNSETTLED]
    return settled


def _shares(studies: Counts) -> NDArray[np.float64]:
    """Return the figures of an `Estimate`, along a new first axis."""
    (cleared, missed, _), (found, false, mistyped) = np.moveaxis(
        studies.sum(axis=-3)[..., : Outcome.UNSETTLED], (-2, -1), (0, 1)
    )
    parts = np.array(
        [missed + false + mistyped, found + mistyped, cleared, found + mistyped + missed]
    )
    rests = np.array([cleared + found, missed, false, cleared + false])
    return np.asarray(parts / np.maximum(parts + rests, np.finfo(float).tiny))
