"""The one path from a scan to its answer, for the page, the command line and every measurement."""

from dataclasses import replace
from pathlib import Path

from data.blackout import isolated
from data.facts import SeriesFacts
from data.scan import Scan
from data.vocabulary import Label, Sequence
from inference.analysis import OUTLINE_ON, Analysis, ModelUsed, Result, Verdict
from inference.caveats import caveats
from inference.gate import Gate
from inference.lesions import measure_lesions, voxel_ml
from inference.scope import judge
from inference.supplied import NOTHING, Supplied
from inference.tumour import Progress, TumourModel
from models.bundle import GATE, SHIPPED, TUMOUR, Bundle
from models.card import ModelCard


class Pipeline:
    def __init__(self, bundles: Path = SHIPPED) -> None:
        self.gate = Gate(Bundle.open(bundles / GATE))
        self.tumour = TumourModel(Bundle.open(bundles / TUMOUR))

    @property
    def cards(self) -> tuple[ModelCard, ...]:
        return self.tumour.card, self.gate.card

    def analyze(
        self, scan: Scan, supplied: Supplied = NOTHING, *, progress: Progress | None = None
    ) -> Result:
        scan = supplied.applied_to(isolated(scan))
        look = self.gate.look(scan)
        scope = judge(scan, look, supplied, self.gate.card.thresholds)
        checked = Analysis(
            facts=SeriesFacts.of(scan),
            verdict=scope.verdict,
            reasons=scope.reasons,
            sequence=scope.sequence,
            sequence_basis=scope.basis,
            supplied=supplied,
            ood_score=round(scope.ood_score, 4),
            models=(_used(self.gate.card),),
        )
        if look is None or scope.verdict is Verdict.REFUSED or scope.sequence not in OUTLINE_ON:
            return Result(checked, scan)
        marked = self._mark(scan, checked, progress)
        explained = marked.analysis.model_copy(update={"caveats": caveats(marked.analysis, look)})
        return replace(marked, analysis=explained)

    def _mark(self, scan: Scan, checked: Analysis, progress: Progress | None) -> Result:
        found = self.tumour.candidates(scan, progress)
        threshold = self.tumour.card.thresholds["mark_from"]
        mask = found.mask(threshold)
        scores = {number: float(found.scores[number]) for number in found.kept(threshold)}
        lesions = measure_lesions(scan, found.regions, scores)
        types = found.type_vote(mask) if checked.sequence is Sequence.T1C else None
        if not lesions:
            label, score = Label.NONE, 1 - float(found.slice_scores.max())
        elif types:
            label, score = max(types.items(), key=lambda vote: vote[1])
        else:
            label, score = Label.TUMOUR, max(scores.values())
        each_ml = voxel_ml(scan)
        answer = {
            "finding": bool(lesions),
            "label": label,
            "score": round(score, 4),
            "outline": OUTLINE_ON[checked.sequence],
            "lesions": lesions,
            "volume_ml": each_ml and round(each_ml * sum(each.voxels for each in lesions), 3),
            "models": (*checked.models, _used(self.tumour.card)),
        }
        analysis = checked.model_copy(update=answer)
        return Result(analysis, scan, found.firmness(mask), found.slice_scores, types)


def _used(card: ModelCard) -> ModelUsed:
    return ModelUsed(name=card.name, weights_sha256=card.weights_sha256)
