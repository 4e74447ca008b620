"""How likely a finding is to be wrong, and how good its outline, from the model's own doubt."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from candidscan.data.vocabulary import Sequence
from candidscan.models.card import Reliability

CAUTION_FROM = 0.15
"""The error risk from which an answer gets the verdict `caution`."""
# Scores closer than this to 0 or 1 say no more than that the network is sure.
SUREST = 1e-3

BySlice = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Doubt:
    """The signs of doubt on each displayed slice of one series."""

    scores: BySlice
    mirror_gaps: BySlice
    areas: NDArray[np.float64]
    """By slice: the marked area, the outline score summed inside it, and summed everywhere.

    All are shares of the head's square.
    """
    novelty: float
    sequence: Sequence

    def signs(self, part: slice = slice(None)) -> dict[str, float]:
        """What the estimates are regressed on, for the answer about these slices together."""
        indices, total = np.arange(len(self.scores))[part], len(self.scores)
        strongest = int(indices[self.scores[part].argmax()])
        area, inside, everywhere = self.areas[part].sum(axis=0)
        marked_slices = np.count_nonzero(self.areas[part, 0])
        marked = marked_slices > 0
        against = 1 - self.scores[strongest] if marked else self.scores[strongest]
        beside = [self.scores[i] for i in (strongest - 1, strongest + 1) if 0 <= i < total]
        support = float(np.mean(beside)) - 0.5 if beside else 0.0
        signs = {
            "marked": marked,
            "score_against": against,
            "logit_against": bounded_logit(against),
            "mirror_gap": self.mirror_gaps[strongest],
            "neighbours_agree": support if marked else -support,
            "soft_dice": marked and bounded_logit(2 * inside / (area + everywhere)),
            "log_area": marked and math.log(area / marked_slices / 0.02),
            "log_slices": math.log(len(indices)),
            "plain_t1": self.sequence is Sequence.T1,
            "flair": self.sequence is Sequence.FLAIR,
            "novelty": self.novelty,
        }
        return {name: float(value) for name, value in signs.items()}


def estimates(reliability: Reliability | None, signs: dict[str, float]) -> dict[str, float]:
    """`error_risk`, and `expected_dice` if anything is marked. Empty where none were fitted."""
    if reliability is None:
        return {}
    fields = {"error_risk": round(reliability.error_risk.estimate(signs), 4)}
    if signs["marked"]:
        fields["expected_dice"] = round(reliability.expected_dice.estimate(signs), 4)
    return fields


def at_prevalence(risk: float, prevalence: float, *, marked: bool) -> float:
    """Move a risk that was fitted where half of all scans have a tumour, by Bayes' rule."""
    shift = float(special.logit(prevalence))
    return float(special.expit(special.logit(risk) + (-shift if marked else shift)))


def bounded_logit(score: float) -> float:
    """The logit of a score, as a regression takes it."""
    return float(special.logit(np.clip(score, SUREST, 1 - SUREST)))
