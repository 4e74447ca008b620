"""Error, sensitivity and specificity from a census of reports and a sample of the rest.

Uploads fall in four strata: reported or not, by marked or not. Each stratum's reads speak for
that stratum alone, so it does not matter which errors people choose to report. The interval is a
Dirichlet posterior under Jeffreys' prior, over the strata's sizes and their outcomes.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

DRAWS = 4000
Counts = NDArray[np.float64]
"""Uploads by reported, marked and `Outcome`."""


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
# The prior's own uploads. Without them, a site that has not left a scan unmarked yet would be
# certain never to miss a tumour. They are unreported, so that each answer has them once.
PRIOR_SIZES = np.array([PRIOR.sum(axis=1), [0, 0]])


@dataclass(frozen=True)
class Share:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


@dataclass(frozen=True)
class Estimate:
    error: Share
    sensitivity: Share
    specificity: Share


def estimate(counts: Counts, *, design_effect: float = 1, draws: int = DRAWS) -> Estimate:
    """The interval takes every unsettled upload as right for one end, and as wrong for the other.

    `design_effect` is by how much the likeness of one case's series inflates the variance.
    """
    rng, sizes, read = np.random.default_rng(0), counts.sum(axis=2), counts[..., : Outcome.UNREAD]
    weights = rng.gamma(sizes / design_effect + PRIOR_SIZES, size=(draws, 2, 2))
    mixes = rng.gamma(read / design_effect + PRIOR, size=(draws, *read.shape))
    drawn = weights[..., None] * mixes / mixes.sum(axis=3, keepdims=True)
    ends = [_shares(_settled_as(drawn, end)) for end in (Outcome.RIGHT, Outcome.WRONG_FINDING)]

    settled = read * (np.arange(Outcome.UNREAD) != Outcome.UNSETTLED)
    known = np.where(settled.any(axis=2, keepdims=True), settled, EVEN_ODDS)
    values = _shares(sizes[..., None] * known / known.sum(axis=2, keepdims=True))
    lows = np.minimum(np.quantile(np.minimum(*ends), 0.025, axis=1), values)
    highs = np.maximum(np.quantile(np.maximum(*ends), 0.975, axis=1), values)
    return Estimate(*(Share(*map(float, three)) for three in zip(values, lows, highs, strict=True)))


def _settled_as(uploads: Counts, outcome: Outcome) -> Counts:
    settled = uploads.copy()
    settled[..., outcome] += settled[..., Outcome.UNSETTLED]
    return settled


def _shares(uploads: Counts) -> NDArray[np.float64]:
    """Error, sensitivity and specificity, along a new first axis."""
    (cleared, missed, _), (found, false, mistyped) = np.moveaxis(
        uploads.sum(axis=-3)[..., : Outcome.UNSETTLED], (-2, -1), (0, 1)
    )
    parts = np.array([missed + false + mistyped, found + mistyped, cleared])
    rests = np.array([cleared + found, missed, false])
    return np.asarray(parts / np.maximum(parts + rests, np.finfo(float).tiny))
