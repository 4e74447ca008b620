"""How many independent patients give a 95% interval of a wanted width."""

import math
from bisect import bisect_left
from collections.abc import Callable

from pydantic import BaseModel
from scipy import stats

from candidscan.bench.choices import Wanted

Z = float(stats.norm.ppf(0.975))
MOST_PATIENTS = 10**9


class Need(BaseModel, frozen=True):
    metric: str
    assumption: str
    method: str
    with_lesion: int
    without_lesion: int = 0
    half_width_now: float | None
    """What the audited patients give; None where they cannot give the metric."""


def needs(wanted: Wanted, *, with_lesion: int, without_lesion: int, outlined: int) -> list[Need]:
    """Return how many patients each figure needs for the wanted interval.

    The AUC keeps the set's own ratio of patients without a lesion to those with one, or else 1.
    """
    ratio = without_lesion / with_lesion if with_lesion and without_lesion else 1.0

    def need(
        metric: str, assumption: str, method: str, width: Callable[[int], float], have: int
    ) -> Need:
        fewest = 2 + bisect_left(
            range(2, MOST_PATIENTS), True, key=lambda n: width(n) <= wanted.half_width
        )
        return Need(
            metric=metric,
            assumption=assumption,
            method=method,
            with_lesion=fewest,
            without_lesion=math.ceil(fewest * ratio) if metric == "AUC" else 0,
            half_width_now=round(width(have), 4) if have > 1 else None,
        )

    return [
        need(
            "Sensitivity",
            f"a sensitivity of {wanted.sensitivity:g}",
            "Wilson's score interval",
            lambda n: wilson_half_width(wanted.sensitivity, n),
            with_lesion,
        ),
        need(
            "AUC",
            f"an AUC of {wanted.auc:g}",
            "Hanley and McNeil, Radiology 143, 1982",
            lambda n: Z * auc_standard_error(wanted.auc, n, n * ratio),
            with_lesion if without_lesion else 0,
        ),
        need(
            "Dice",
            f"a standard deviation of {wanted.dice_sd:g} between patients",
            "Student's interval of a mean",
            lambda n: float(stats.t.ppf(0.975, n - 1)) * wanted.dice_sd / math.sqrt(n),
            outlined,
        ),
    ]


def wilson_half_width(share: float, patients: int) -> float:
    return Z * math.sqrt(patients * share * (1 - share) + Z**2 / 4) / (patients + Z**2)


def auc_standard_error(auc: float, positives: float, negatives: float) -> float:
    two_positives, two_negatives = auc / (2 - auc) - auc**2, 2 * auc**2 / (1 + auc) - auc**2
    spread = auc * (1 - auc) + (positives - 1) * two_positives + (negatives - 1) * two_negatives
    return math.sqrt(spread / (positives * negatives))
