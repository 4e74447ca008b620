"""The one path from a scan to its answer, for the page, the command line and every measurement."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from candidscan.data.deidentify.blackout import isolated
from candidscan.data.facts import SeriesFacts
from candidscan.data.process import release_freed_memory
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import TUMOUR_TYPES, Label, Sequence
from candidscan.inference.analysis import OUTLINE_ON, Analysis, ModelUsed, Outline, Result, Verdict
from candidscan.inference.caveats import caveats
from candidscan.inference.gate.model import Gate, GateOutput
from candidscan.inference.gate.scope import judge
from candidscan.inference.measure.lesions import measure_lesions, voxel_ml
from candidscan.inference.networks.added import AddedModel
from candidscan.inference.networks.candidates import Candidates, Progress
from candidscan.inference.networks.probability import calibrated_fields, type_fields
from candidscan.inference.networks.protocol import LesionModel
from candidscan.inference.networks.tumour import TumourModel
from candidscan.inference.reliability import CAUTION_FROM, Doubt, estimates
from candidscan.inference.supplied import NOTHING, Supplied
from candidscan.models.bundle import GATE, SHIPPED, TUMOUR, Bundle
from candidscan.models.card import ModelCard

Added = Callable[[], Mapping[Sequence, AddedModel]]
Promoted = Callable[[], TumourModel | None]
MARK_FROM, MARK_ALONE_FROM = "mark_from", "mark_alone_from"
MARK_STRONGEST_FROM = "mark_strongest_from"
"""Their names among a card's thresholds."""
UNSURE_FINDING = "The model is unsure of this finding."
UNSIZED = dict.fromkeys(("longest_mm", "perpendicular_mm", "volume_ml"))


class Pipeline:
    def __init__(
        self, bundles: Path = SHIPPED, added: Added = dict, promoted: Promoted = lambda: None
    ) -> None:
        self.gate = Gate(Bundle.open(bundles / GATE))
        self._base = TumourModel(Bundle.open(bundles / TUMOUR))
        self.added, self._promoted = added, promoted
        release_freed_memory()  # loading a network frees several copies of its weights

    @property
    def tumour(self) -> TumourModel:
        return self._promoted() or self._base

    @property
    def bundles(self) -> tuple[Bundle, ...]:
        added = dict.fromkeys(self.added().values())
        return self.tumour.bundle, self.gate.bundle, *(model.bundle for model in added)

    @property
    def cards(self) -> tuple[ModelCard, ...]:
        return tuple(bundle.card for bundle in self.bundles)

    def analyze(
        self, scan: Scan, supplied: Supplied = NOTHING, *, progress: Progress | None = None
    ) -> Result:
        """The answer about one series. Bad images give the verdict `refused`, not an error.

        The result's arrays lie on the scan's displayed grid of slice, row and column.
        """
        scan, added, tumour = supplied.applied_to(isolated(scan)), self.added(), self.tumour
        gate_output = self.gate.assess(scan)
        limits, has_risk = self.gate.card.thresholds, tumour.card.reliability is not None
        scope = judge(scan, gate_output, supplied, limits, added, has_error_risk=has_risk)
        checked = Analysis(
            facts=SeriesFacts.of(scan),
            verdict=scope.verdict,
            reasons=scope.reasons,
            sequence=scope.sequence,
            sequence_basis=scope.basis,
            sequence_choices=scope.choices,
            supplied=supplied,
            ood_score=round(scope.ood_score, 4),
            models=(_used(self.gate.card),),
        )
        covered = scope.sequence in (*added, *OUTLINE_ON)
        if gate_output is None or scope.verdict is Verdict.REFUSED or not covered:
            embedding = gate_output.embedding if gate_output else None
            return Result(checked, scan, cards=(self.gate.card,), embedding=embedding)
        model: LesionModel = added.get(scope.sequence, tumour)
        marked = _mark(model, scan, checked, gate_output, progress, sized=scope.has_possible_scale)
        analysis = _typed(_weighed(marked, model.card), marked.type_scores, model.card)
        explained = analysis.model_copy(update={"caveats": caveats(analysis)})
        cards = (self.gate.card, model.card)
        return replace(marked, analysis=explained, cards=cards, embedding=gate_output.embedding)


def _mark(
    model: LesionModel,
    scan: Scan,
    checked: Analysis,
    gate_output: GateOutput,
    progress: Progress | None,
    *,
    sized: bool,
) -> Result:
    found, outline = model.candidates(scan, progress), model.outline_on(checked.sequence)
    threshold = mark_threshold(model.card, found)
    mask = found.mask(threshold)
    scores = {number: float(found.scores[number]) for number in found.kept(threshold)}
    lesions, each_ml = measure_lesions(scan, found.regions, scores), voxel_ml(scan)
    if not sized or outline in (None, Outline.BOX):  # a box's size is not its lesion's
        lesions, each_ml = tuple(each.model_copy(update=UNSIZED) for each in lesions), None
    marked = np.asarray(mask.any(axis=(1, 2)) if outline else found.slice_scores >= threshold)
    finding, highest = bool(marked.any()), float(found.slice_scores.max())
    answer = {
        "finding": finding,
        "label": Label.TUMOUR if finding else Label.NONE,
        "score": round(max(scores.values(), default=highest) if finding else 1 - highest, 4),
        "outline": outline,
        "lesions": lesions,
        "volume_ml": each_ml and round(each_ml * sum(each.voxels for each in lesions), 3),
        "models": (*checked.models, _used(model.card)),
    }
    types = found.type_vote(mask) if model.gives_types_on(checked.sequence) else None
    outline_scores = doubt = None
    if outline:
        outline_scores, novelty = found.outline_scores(mask), gate_output.novelty
        doubt = Doubt.of(found, outline_scores, novelty=novelty, sequence=checked.sequence)
    analysis = checked.model_copy(update=answer)
    return Result(analysis, scan, outline_scores, found.slice_scores, types, marked, doubt=doubt)


def _weighed(marked: Result, card: ModelCard) -> Analysis:
    """With its reliability, and the verdict `caution` if the finding is too likely to be wrong."""
    analysis = marked.analysis
    if marked.doubt:
        analysis = analysis.model_copy(update=estimates(card.reliability, marked.doubt.signs()))
    if (analysis.error_risk or 0) < CAUTION_FROM:
        return analysis
    doubted = {"verdict": Verdict.CAUTION, "reasons": (UNSURE_FINDING, *analysis.reasons)}
    return analysis.model_copy(update=doubted)


def _typed(analysis: Analysis, types: Mapping[Label, float] | None, card: ModelCard) -> Analysis:
    if not types or not analysis.finding:
        return analysis
    contrast = analysis.sequence is Sequence.T1C
    analysis = analysis.model_copy(update=type_fields(types, card.thresholds, contrast=contrast))
    if not is_calibrated_for(analysis):
        return analysis
    series = analysis.facts.slices > 1
    return analysis.model_copy(update=calibrated_fields(types, card.thresholds, series=series))


def is_calibrated_for(analysis: Analysis) -> bool:
    """Whether the answer is of the kind on which the types' probabilities were fitted."""
    named = analysis.label in TUMOUR_TYPES and analysis.sequence is Sequence.T1C
    return named and analysis.verdict is Verdict.IN_SCOPE


def mark_threshold(card: ModelCard, found: Candidates) -> float:
    """A series has more places for a false mark than a lone slice, so it needs a higher score.

    Its strongest region needs less than the others, since to miss that is to miss the tumour.
    """
    limits, strongest = card.thresholds, float(found.scores.max())
    usual = limits[MARK_FROM]
    if len(found.slice_scores) == 1:
        return limits.get(MARK_ALONE_FROM, usual)
    return min(usual, max(strongest, limits.get(MARK_STRONGEST_FROM, usual)))


def _used(card: ModelCard) -> ModelUsed:
    own_key = card.key if card.description else None
    return ModelUsed(name=card.name, weights_sha256=card.weights_sha256, card_sha256=own_key)
