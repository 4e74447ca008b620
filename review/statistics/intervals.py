"""Shares with 95% intervals that resample patients.

Each patient gets a random weight (Rubin's Bayesian bootstrap, 1981), so a patient's studies stand
or fall together. Where every patient has one study, that gives the textbook intervals.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from candidscan.models.card import FEWEST_PATIENTS

DRAWS = 4000
Integers = NDArray[np.intp]


@dataclass(frozen=True)
class Share:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


def share_of(hits: ArrayLike, patients: ArrayLike) -> Share | None:
    """As `interval_of`, but None with too few patients to tell."""
    is_enough = len(pd.unique(np.asarray(patients))) >= FEWEST_PATIENTS
    return interval_of(hits, patients) if is_enough else None


def interval_of(hits: ArrayLike, patients: ArrayLike) -> Share:
    """Return the share of studies that are hits. Both arguments have an entry for each study.

    One more patient is added, as a miss for the lower end and as a hit for the upper. With one
    study for each patient, that is the Clopper-Pearson interval.
    """
    cells, numbers = np.asarray(hits, bool).astype(np.intp), numbered(patients)
    count = int(cells.sum())
    misses, size = len(cells) - count, studies_per_patient(numbers)
    if size == 1:
        ends = stats.beta.ppf([0.025, 0.975], [count, count + 1], [misses + 1, misses])
        low, high = np.where(np.isnan(ends), (0, 1), ends)
    else:
        rng = np.random.default_rng(0)
        missed, hit = resampled_counts(cells, numbers, 2, rng, DRAWS).T
        added = rng.exponential(size, DRAWS)
        low = np.quantile(hit / (hit + missed + added), 0.025)
        high = np.quantile((hit + added) / (hit + missed + added), 0.975)
    return Share(count / len(cells), float(low), float(high))


def resampled_counts(
    cells: Integers, patients: Integers, width: int, rng: np.random.Generator, draws: int
) -> NDArray[np.float64]:
    """Return how many studies are in each of `width` cells, with a row for each resampling.

    `cells` and `patients` give each study's cell and its patient's number from `numbered`.
    """
    is_alone = np.bincount(patients)[patients] == 1
    counts = rng.gamma(np.bincount(cells[is_alone], minlength=width), size=(draws, width))
    if is_alone.all():
        return counts
    followed = numbered(patients[~is_alone])
    own = np.bincount(followed * width + cells[~is_alone], minlength=(followed.max() + 1) * width)
    # The weights of patients who have the same counts add up to one gamma variate.
    kinds, alike = np.unique(own.reshape(-1, width), axis=0, return_counts=True)
    return np.asarray(counts + rng.gamma(alike, size=(draws, len(kinds))) @ kinds)


def numbered(patients: ArrayLike) -> Integers:
    """Return a number from 0 for each patient, in the place of each of their studies."""
    return np.asarray(pd.factorize(np.asarray(patients))[0])


def studies_per_patient(patients: Integers) -> float:
    """Return how many studies the patient of an average study has. It is 1 for no study."""
    return float(np.bincount(patients)[patients].mean()) if len(patients) else 1.0
