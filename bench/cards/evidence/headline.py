"""The page's first tables. A figure is of one tier, and of the model that serves its sequence."""

from dataclasses import dataclass
from typing import Self

from candidscan.bench.cards import measures as m
from candidscan.bench.cards.evidence.stored import Evidence
from candidscan.data.vocabulary import Sequence
from candidscan.inference.analysis import OUTLINE_ON, Verdict
from candidscan.models.card import Metric, ModelCard
from candidscan.models.tier import Tier

BY_SEQUENCE = (
    m.SENSITIVITY,
    m.FALSE_ALARMS,
    m.TYPE_ACCURACY,
    m.SLICE_DICE,
    m.VOLUME_DICE,
    m.BOXES[0],
)


@dataclass(frozen=True)
class HeadlineRow:
    name: str
    metrics: list[Metric]
    verdict: Verdict | None

    @classmethod
    def of(cls, measure: m.Measure, metrics: list[Metric]) -> Self:
        own = [metric for metric in metrics if metric.name == measure.name]
        return cls(measure.name, own, measure.verdict)

    def of_tier(self, tier: Tier) -> list[Metric]:
        """Return all of a tier's figures, so that the best does not speak for the others."""
        return [metric for metric in self.metrics if metric.tier is tier]


def study_rows(evidence: Evidence) -> list[HeadlineRow]:
    """Return the figures for whole studies, and for all sequences together.

    They were measured with the tumour model on every sequence. So they have no figure at a site
    where an added model has taken over one of those.
    """
    tumour = evidence.cards[0]
    is_alone = evidence.serving.keys().isdisjoint(OUTLINE_ON)
    metrics = [each for each in tumour.metrics if each.beside_result] if is_alone else []
    measures = (m.STUDIES_FOUND, m.STUDIES_MARKED, *m.BY_VERDICT)
    return [HeadlineRow.of(measure, metrics) for measure in measures]


def sequence_rows(evidence: Evidence) -> dict[Sequence, list[HeadlineRow]]:
    """Return the main figures of each sequence that a model serves."""
    tables = {}
    for sequence in Sequence:
        if card := serving_card(evidence, sequence):
            own = [metric for metric in card.metrics if metric.sequence is sequence]
            rows = (HeadlineRow.of(measure, own) for measure in BY_SEQUENCE)
            tables[sequence] = [row for row in rows if row.metrics]
    return tables


def serving_card(evidence: Evidence, sequence: Sequence) -> ModelCard | None:
    return evidence.serving.get(sequence) or (evidence.cards[0] if sequence in OUTLINE_ON else None)
