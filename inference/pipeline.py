"""The one path from a scan to its answer, for the page, the command line and every measurement."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from candidscan.data.deidentify.blackout import isolated
from candidscan.data.facts import SeriesFacts
from candidscan.data.process import release_freed_memory
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import TUMOUR_TYPES, Sequence
from candidscan.inference.analysis import OUTLINE_ON, Analysis, ModelUsed, Result, Verdict
from candidscan.inference.caveats import caveats
from candidscan.inference.gate.coverage import signs_of_missing
from candidscan.inference.gate.model import Gate
from candidscan.inference.gate.scope import Scope, judge
from candidscan.inference.marking import LesionModel, mark
from candidscan.inference.networks.added import AddedModel
from candidscan.inference.networks.candidates import Candidates, Progress
from candidscan.inference.networks.probability import calibrated_fields, type_fields
from candidscan.inference.networks.tumour import TumourModel
from candidscan.inference.reliability import CAUTION_FROM
from candidscan.inference.supplied import NOTHING, Supplied
from candidscan.inference.wording import NOT_READ
from candidscan.models.bundle import GATE, SHIPPED, TUMOUR, Bundle
from candidscan.models.card import ModelCard
from candidscan.models.description import Description

Added = Callable[[], Mapping[Sequence, AddedModel]]
Promoted = Callable[[], TumourModel | None]
UNSURE_FINDING = "The model is unsure of this finding."
CANNOT_SAY_NONE = (
    "This model cannot say “no tumour”. It gives every scan one of its classes, a healthy one too, "
    "so its answer is no sign of a tumour."
)
OF_THE_INPUT = (
    *("facts", "verdict", "reasons", "complete", "missing", "supplied", "ood_score"),
    *("sequence", "sequence_basis", "sequence_choices"),
)


@dataclass(frozen=True, eq=False)
class Checked:
    """A scan as the models see it, with what the input check says of it."""

    scan: Scan
    analysis: Analysis
    scope: Scope
    novelty: float = 0.0
    embedding: NDArray[np.float32] | None = None


class Pipeline:
    def __init__(
        self,
        bundles: Path = SHIPPED,
        added: Added = dict,
        promoted: Promoted = lambda: None,
        *,
        only: AddedModel | None = None,
    ) -> None:
        """With `only`, every scan is analysed `by` that model."""
        self.gate = Gate(Bundle.open(bundles / GATE))
        self._base = TumourModel(Bundle.open(bundles / TUMOUR))
        self.added, self._promoted, self.only = added, promoted, only
        release_freed_memory()  # loading a network frees several copies of its weights

    @property
    def tumour(self) -> TumourModel:
        return self._promoted() or self._base

    @property
    def study_models(self) -> list[AddedModel]:
        """The several-sequence models that serve all of their sequences, or that answer `only`."""
        only = self.only
        serving = dict.fromkeys(only.description.sequences, only) if only else self.added()
        together = (each for each in dict.fromkeys(serving.values()) if each.description.together)
        return [x for x in together if all(serving.get(s) is x for s in x.description.sequences)]

    @property
    def bundles(self) -> tuple[Bundle, ...]:
        added = dict.fromkeys(self.added().values())
        return self.tumour.bundle, self.gate.bundle, *(model.bundle for model in added)

    @property
    def cards(self) -> tuple[ModelCard, ...]:
        return tuple(bundle.card for bundle in self.bundles)

    def analyze(
        self,
        scan: Scan,
        supplied: Supplied = NOTHING,
        *,
        progress: Progress | None = None,
        by: AddedModel | None = None,
    ) -> Result:
        """The answer about one series. Bad images give the verdict `refused`, not an error.

        The result's arrays lie on the scan's displayed grid of slice, row and column. With `by`,
        only that model answers, and a scan that it does not read gets no finding.
        """
        scan, tumour, by = supplied.applied_to(isolated(scan)), self.tumour, by or self.only
        serving = dict.fromkeys(by.description.sequences, by) if by else self.added()
        added = {
            sequence: model
            for sequence, model in serving.items()
            if model.fits(scan) and not model.description.together
        }
        checked = self.check(scan, supplied, added)
        analysis, sequence = checked.analysis, checked.analysis.sequence
        covered = sequence in added or (by is None and sequence in OUTLINE_ON)
        if analysis.verdict is Verdict.REFUSED or not covered:
            analysis = _warned_of_missing(unread(analysis, by.needs) if by else analysis)
            return Result(analysis, scan, cards=(self.gate.card,), embedding=checked.embedding)
        model: LesionModel = added.get(sequence, tumour)
        return self.answer(checked, model, model.candidates(scan, sequence, progress))

    def check(self, scan: Scan, supplied: Supplied, added: Collection[Sequence]) -> Checked:
        """Run the input check on a scan as the models see it. Added models read `added`."""
        gate_output = self.gate.assess(scan)
        limits, has_risk = self.gate.card.thresholds, self.tumour.card.reliability is not None
        scope = judge(scan, gate_output, supplied, limits, added, has_error_risk=has_risk)
        missing = signs_of_missing(scan)
        analysis = Analysis(
            facts=SeriesFacts.of(scan),
            verdict=scope.verdict,
            reasons=scope.reasons,
            complete=not missing if missing or len(scan.voxels) > 1 else None,
            missing=missing,
            sequence=scope.sequence,
            sequence_basis=scope.basis,
            sequence_choices=scope.choices,
            supplied=supplied,
            ood_score=round(scope.ood_score, 4),
            models=(_used(self.gate.card),),
        )
        if gate_output is None:
            return Checked(scan, analysis, scope)
        return Checked(scan, analysis, scope, gate_output.novelty, gate_output.embedding)

    def answer(self, checked: Checked, model: LesionModel, found: Candidates) -> Result:
        """Turn a model's candidates on a checked scan into its answer."""
        scope, cards = checked.scope, (self.gate.card, model.card)
        analysis = checked.analysis.model_copy(update={"models": tuple(map(_used, cards))})
        sized = scope.has_possible_scale
        marked = mark(model, found, checked.scan, analysis, novelty=checked.novelty, sized=sized)
        analysis = _typed(_cautioned(marked.analysis), marked.type_scores, model.card)
        if scope.unmeasured_on:
            analysis = _without_estimates(analysis, scope.unmeasured_on)

        analysis = _warned_of_missing(analysis)
        explained = analysis.model_copy(update={"caveats": caveats(analysis)})
        return replace(marked, analysis=explained, cards=cards, embedding=checked.embedding)


def unread(analysis: Analysis, needs: str = "") -> Analysis:
    """Return what the input check said of a series that a model does not read, with no finding."""
    fields = {name: getattr(analysis, name) for name in OF_THE_INPUT}
    if analysis.verdict is not Verdict.REFUSED:
        fields |= {"verdict": Verdict.CAUTION, "reasons": (f"{NOT_READ} {needs}".strip(),)}
    return Analysis(**fields, models=analysis.models[:1])


def _cautioned(analysis: Analysis) -> Analysis:
    """With the verdict `caution` if the finding is too likely to be wrong."""
    is_near_miss = bool(analysis.doubtful) and not analysis.finding
    if (analysis.error_risk or 0) < CAUTION_FROM and not is_near_miss:
        return analysis
    doubted = {"verdict": Verdict.CAUTION, "reasons": (UNSURE_FINDING, *analysis.reasons)}
    return analysis.model_copy(update=doubted)


def _without_estimates(analysis: Analysis, unmeasured_on: str) -> Analysis:
    marks = {
        field: tuple(each.model_copy(update={"error_risk": None}) for each in own)
        for field, own in {"lesions": analysis.lesions, "doubtful": analysis.doubtful}.items()
    }
    withheld = {"error_risk": None, "expected_dice": None, "unmeasured_on": unmeasured_on}
    return analysis.model_copy(update=marks | withheld)


def _warned_of_missing(analysis: Analysis) -> Analysis:
    """With the verdict `caution` if the series is incomplete.

    Its type keeps any probability, which is calibrated on a few slices through each tumour.
    """
    if not analysis.missing or analysis.verdict is Verdict.REFUSED:
        return analysis
    if analysis.finding is None:  # the first reason says why there is no finding
        reasons = (*analysis.reasons, *analysis.missing)
    else:
        reasons = (*analysis.missing, *analysis.reasons)
    return analysis.model_copy(update={"verdict": Verdict.CAUTION, "reasons": reasons})


def _typed(analysis: Analysis, types: Mapping[str, float] | None, card: ModelCard) -> Analysis:
    if not types or not analysis.finding:
        return analysis
    if card.description:
        return _classed(analysis, types, card.description)
    contrast = analysis.sequence is Sequence.T1C
    analysis = analysis.model_copy(update=type_fields(types, card.thresholds, contrast=contrast))
    if not is_calibrated_for(analysis):
        return analysis
    series = analysis.facts.slices > 1
    return analysis.model_copy(update=calibrated_fields(types, card.thresholds, series=series))


def _classed(analysis: Analysis, shares: Mapping[str, float], described: Description) -> Analysis:
    """With the likeliest of an added model's classes as the label."""
    label = max(shares, key=shares.__getitem__)
    fields = {
        "label": label,
        "score": round(shares[label], 4) if len(shares) > 1 else analysis.score,
        "classes": () if set(shares) == set(TUMOUR_TYPES) else tuple(map(str, shares)),
        "can_say_none": described.can_say_none,
        "reasons": (CANNOT_SAY_NONE,) * (not described.can_say_none) + analysis.reasons,
    }
    return analysis.model_copy(update=fields)


def is_calibrated_for(analysis: Analysis) -> bool:
    """Whether the answer is of the kind on which the types' probabilities were fitted."""
    named = analysis.label in TUMOUR_TYPES and analysis.sequence is Sequence.T1C
    return named and analysis.verdict is Verdict.IN_SCOPE


def _used(card: ModelCard) -> ModelUsed:
    own_key = card.key if card.description else None
    return ModelUsed(name=card.name, weights_sha256=card.weights_sha256, card_sha256=own_key)
