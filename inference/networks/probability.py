"""From the raw scores of the types to a label, a calibrated probability and a conformal set."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from candidscan.data.vocabulary import TUMOUR_TYPES, Label

COVERAGE = 0.9
TEMPERATURE, SET_MASS = "type_temperature", "type_set_mass"
SERIES_TEMPERATURE, SERIES_SET_MASS = "series_type_temperature", "series_type_set_mass"
OTHER_FROM, NAME_FROM = "other_kind_from", "plain_type_from"
"""Their names among a card's thresholds."""

Scores = NDArray[np.float64]


def tempered(scores: Scores, temperature: float) -> Scores:
    """Temperature scaling (Guo et al., 2017), along the last axis. It keeps the order."""
    return np.asarray(special.softmax(np.log(scores.clip(1e-12)) / temperature, axis=-1))


def mass_before(probabilities: Scores) -> Scores:
    """For each type, the summed probability of the likelier ones (after Romano et al., 2020)."""
    others = probabilities[..., None, :]
    return np.asarray((others * (others > probabilities[..., None])).sum(axis=-1))


def among_three(type_scores: Mapping[str, float]) -> dict[Label, float]:
    """Each type's share, if the tumour is one of the three."""
    total = max(sum(type_scores[label] for label in TUMOUR_TYPES), 1e-12)
    return {label: type_scores[label] / total for label in TUMOUR_TYPES}


def type_fields(
    type_scores: Mapping[str, float], thresholds: Mapping[str, float], *, contrast: bool
) -> dict[str, Any]:
    """The label and its raw score. Without `contrast`, a type is named only if it is clear."""
    other = type_scores.get(Label.TUMOUR, 0)
    if other >= thresholds[OTHER_FROM]:
        return {"label": Label.TUMOUR, "score": round(other, 4), "other_kind": True}
    label, score = max(among_three(type_scores).items(), key=lambda vote: vote[1])
    if not contrast and type_scores[label] < thresholds.get(NAME_FROM, 0):
        return {}
    return {"label": label, "score": round(score, 4)}


def calibrated_fields(
    type_scores: Mapping[str, float], thresholds: Mapping[str, float], *, series: bool = False
) -> dict[str, Any]:
    """If the tumour is one of the three types. Nothing for a bundle that was not calibrated."""
    temperature, mass = (SERIES_TEMPERATURE, SERIES_SET_MASS) if series else (TEMPERATURE, SET_MASS)
    if temperature not in thresholds:
        return {}
    ranked = sorted(TUMOUR_TYPES, key=lambda label: -type_scores[label])
    chances = tempered(np.array([type_scores[label] for label in ranked]), thresholds[temperature])
    size = np.count_nonzero(mass_before(chances) <= thresholds[mass])
    return {"probability": round(float(chances[0]), 4), "label_set": tuple(ranked[:size])}
