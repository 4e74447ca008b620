"""What the scores of someone else's classifier or segmenter say. Classes are on the last axis."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from candidscan.data.vocabulary import Label
from candidscan.inference.networks.candidates import SliceAnswer
from candidscan.inference.networks.normalize import Frame
from candidscan.models.bundle import BundleError
from candidscan.models.description import OUTLINE_SCORE, Activation, Description, Kind
from candidscan.models.labels import Part

Scores = NDArray[np.float32]
ROUNDING = 5e-3
JUST_UNMARKED = OUTLINE_SCORE - 1e-3


def by_class(output: Scores, described: Description, size: tuple[int, ...]) -> Scores:
    """Return a network's output for an input of `size`, with one raw score for each label.

    A classifier's has one pixel. A label map becomes one-hot, and a lone score for two labels
    speaks for the second. Raises BundleError if the output does not fit the labels.
    """
    count, dimensions = len(described.labels), len(size)
    if described.kind is Kind.CLASSIFIER:
        scores = output.reshape(*[1] * dimensions, -1)
    elif output.ndim == dimensions + 1:
        scores = output[0, ..., None]
    elif output.ndim == dimensions + 2:
        is_last = output.shape[1] not in (1, count) or output.shape[1:-1] == size
        scores = output[0] if is_last else np.moveaxis(output[0], 0, -1)
    else:
        scores = np.zeros(0, np.float32)
    if scores.shape[-1] == count:
        return scores
    is_raw = described.activation is not Activation.NONE
    if scores.shape[-1] == 1 and not is_raw:
        own = described.own_labels
        values = list(map(int, own)) if own and all(map(str.isdecimal, own)) else range(count)
        if (one_hot := scores == np.array(values)).any(axis=-1).all():
            return np.asarray(one_hot, np.float32)
    if scores.shape[-1] == 1 and count == 2 and described.activation is not Activation.SOFTMAX:
        return np.concatenate([-scores if is_raw else 1 - scores, scores], axis=-1)
    wanted = f"{count} scores" if described.kind is Kind.CLASSIFIER else f"{count} maps"
    raise BundleError(
        f"labels: the output has shape {output.shape}, but its labels need {wanted}, or class "
        "numbers that are all among them"
    )


def activated(raw: Scores, activation: Activation) -> Scores:
    """Return scores from 0 to 1. Raises BundleError for logits that are given no activation."""
    if activation is Activation.SIGMOID:
        return np.asarray(special.expit(raw))
    if activation is Activation.SOFTMAX:
        return np.asarray(special.softmax(raw, axis=-1))
    if raw.min() < -ROUNDING or raw.max() > 1 + ROUNDING:
        raise BundleError(
            "activation: the scores are not from 0 to 1, so set activation to sigmoid or softmax"
        )
    return raw.clip(0, 1)


def slice_answer(
    frame: Frame, scores: Scores, described: Description, outline: Scores | None = None
) -> SliceAnswer:
    """Read the scores from 0 to 1 that cover a frame. `outline` is given where boxes draw it."""
    labels = np.array(described.labels)
    of_lesions, of_none = scores[..., labels != Label.NONE], scores[..., labels == Label.NONE]
    adds_up = of_none.size > 0 if described.exclusive is None else described.exclusive
    if not described.can_say_none:
        evidence = np.ones(scores.shape[:2], np.float32)
    elif adds_up and outline is None:
        evidence = of_lesions.sum(axis=-1).clip(0, 1)
        if described.exclusive:  # as in the network's own library, the likeliest class decides
            is_none = of_none.max(axis=-1) >= of_lesions.max(axis=-1)
            evidence[is_none] = evidence[is_none].clip(max=JUST_UNMARKED)
    else:
        evidence = of_lesions.max(axis=-1)
    if outline is None:
        outline = evidence if described.kind is Kind.SEGMENTER else np.zeros_like(evidence)
    marked = scores[evidence >= min(OUTLINE_SCORE, evidence.max())]
    types = np.array([marked[:, labels == name].sum() + 1e-9 for name in described.classes or [""]])
    core = None
    if described.parts == set(Part):
        core = scores[..., labels == Part.CORE].max(axis=-1)
        if described.exclusive:
            core = core / (core + scores[..., labels != Part.CORE].max(axis=-1)).clip(1e-12)
    return SliceAnswer(frame, outline, evidence, types / types.sum(), core=core)
