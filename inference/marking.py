"""From a model's candidates to its answer: which regions are lesions, and which are doubtful."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from candidscan.data.scan import Scan
from candidscan.data.vocabulary import Label, Sequence
from candidscan.inference.analysis import Analysis, Lesion, Outline, Result
from candidscan.inference.measure.lesions import measure_lesions, numbered, voxel_ml
from candidscan.inference.networks.candidates import Candidates, Progress
from candidscan.inference.reliability import estimates
from candidscan.models.bundle import Bundle
from candidscan.models.card import ModelCard

MARK_FROM, MARK_ALONE_FROM = "mark_from", "mark_alone_from"
MARK_STRONGEST_FROM = "mark_strongest_from"
DOUBT_FROM, DOUBT_ALONE_FROM = "doubt_from", "doubt_alone_from"
"""Their names among a card's thresholds."""
MOST_DOUBTFUL = 5
UNSIZED = dict.fromkeys(("longest_mm", "perpendicular_mm", "volume_ml"))


class LesionModel(Protocol):
    """What the pipeline asks of a model that looks for lesions, whether shipped or added."""

    bundle: Bundle
    card: ModelCard

    def outline_on(self, sequence: Sequence, /) -> Outline | None:
        """What its outline covers on this sequence; None if it draws none."""

    def types_on(self, sequence: Sequence, /) -> tuple[str, ...]:
        """What its type scores stand for. Empty if it gives no type on this sequence."""

    def candidates(
        self, scan: Scan, sequence: Sequence, /, progress: Progress | None = None
    ) -> Candidates:
        """All that it outlines on the scan's displayed grid, before any threshold."""


def on_sequence(threshold: str, sequence: Sequence) -> str:
    """The name under which a card gives a threshold another value for one sequence."""
    return f"{threshold}_on_{sequence.lower()}"


@dataclass(frozen=True)
class Cutoffs:
    """The scores from which one scan's regions are marked, or else shown as doubtful."""

    mark: float
    doubt: float

    @classmethod
    def of(cls, thresholds: Mapping[str, float], found: Candidates, sequence: Sequence) -> Self:
        """A series has more places for a false mark than a lone slice, so it needs a higher score.

        Its strongest region needs less than the others, since to miss that is to miss the tumour.
        """
        if len(found.slice_scores) == 1:
            return cls(thresholds[MARK_ALONE_FROM], thresholds[DOUBT_ALONE_FROM])
        own = on_sequence(MARK_STRONGEST_FROM, sequence)
        lowest = thresholds.get(own, thresholds[MARK_STRONGEST_FROM])
        strongest = float(found.scores.max())
        return cls(max(lowest, min(strongest, thresholds[MARK_FROM])), thresholds[DOUBT_FROM])


def mark(
    model: LesionModel,
    found: Candidates,
    scan: Scan,
    checked: Analysis,
    *,
    novelty: float,
    sized: bool,
) -> Result:
    """Add a model's finding, lesions and their risks to the input check's answer."""
    sequence, reliability = checked.sequence, model.card.reliability
    outline = model.outline_on(sequence)
    cutoffs = Cutoffs.of(model.card.thresholds, found, sequence)
    kept, mask = found.kept(cutoffs.mark), found.mask(cutoffs.mark)
    weaker = set(found.kept(cutoffs.doubt)) - set(kept)
    doubted = sorted(weaker, key=lambda number: -found.scores[number])[:MOST_DOUBTFUL]
    marked = np.asarray(mask.any(axis=(1, 2)) if outline else found.slice_scores >= cutoffs.mark)

    outline_scores = doubt = None
    estimated: dict[str, float] = {}
    if outline:
        outline_scores = found.outline_scores(mask)
        doubt = found.doubt(outline_scores, novelty=novelty, sequence=sequence)
        estimated = estimates(reliability, doubt.signs())
    # A box's size is not its lesion's.
    is_sized = sized and outline not in (None, Outline.BOX)

    def measured(numbers: list[int], least_risk: float) -> tuple[Lesion, ...]:
        scores, risks = {number: float(found.scores[number]) for number in numbers}, {}
        if reliability and reliability.lesion_risk:
            risk_of = reliability.lesion_risk.estimate
            risks = {
                each: round(max(risk_of(found.signs(each)), least_risk), 4) for each in numbers
            }
        lesions = measure_lesions(scan, found.regions, scores, risks)
        return lesions if is_sized else tuple(each.model_copy(update=UNSIZED) for each in lesions)

    # If the finding is wrong then so is each of its lesions, so none can have a lower risk.
    lesions = measured(kept, estimated.get("error_risk", 0))
    risks = [each.error_risk for each in lesions if each.error_risk is not None]
    if risks and len(scan.voxels) > 1:
        # A series' finding is no surer than its best lesion. Its own fit rests on single slices.
        estimated["error_risk"] = min(risks)
    finding, highest = bool(marked.any()), float(found.slice_scores.max())
    strongest = max((each.score for each in lesions), default=highest)
    each_ml = voxel_ml(scan) if is_sized else None
    answer = {
        "finding": finding,
        "label": Label.TUMOUR if finding else Label.NONE,
        "score": round(strongest if finding else 1 - highest, 4),
        "outline": outline,
        "lesions": lesions,
        "doubtful": measured(doubted, 0),
        "volume_ml": each_ml and round(each_ml * sum(each.voxels for each in lesions), 3),
    }
    names = model.types_on(sequence)
    types = found.type_vote(mask, names) if names else None
    analysis = checked.model_copy(update=answer | estimated)
    result = Result(analysis, scan, outline_scores, found.slice_scores, types, marked, doubt=doubt)
    return result if found.core is None else _with_core(result, mask, found.core & mask, each_ml)


def _with_core(
    result: Result, mask: NDArray[np.bool_], core: NDArray[np.bool_], each_ml: float | None
) -> Result:
    lesions = result.analysis.lesions
    voxels = np.bincount(numbered(mask)[core], minlength=len(lesions) + 1)[1:].tolist()
    fields = {
        "has_core": True,
        "core_ml": each_ml and round(each_ml * sum(voxels), 3),
        "lesions": tuple(
            each.model_copy(update={"core_ml": each_ml and round(each_ml * count, 3)})
            for each, count in zip(lesions, voxels, strict=True)
        ),
    }
    return replace(result, analysis=result.analysis.model_copy(update=fields), core=core)
