"""The drawn metric card: for each figure, a dot and an interval in each tier, on one axis."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from candidscan.data.vocabulary import Sequence
from candidscan.inference.analysis import Analysis
from candidscan.models.card import Metric, ModelCard
from candidscan.models.figures import (
    evidence_words,
    figures_for,
    mark_meaning_words,
    metrics_for,
    population_words,
    value_words,
)
from candidscan.models.tier import Tier
from candidscan.review.field_accuracy.accuracy import PublishedField
from candidscan.review.statistics.intervals import Share

FIELD = "field"
LEGEND = {
    str(Tier.DEVELOPMENT): "Development: unseen patients, same hospitals",
    str(Tier.EXTERNAL): "External: other hospitals",
    FIELD: "Field: this site",
}
FIELD_METHOD = (
    "Reports are all reviewed, and a random sample of the other uploads is read blind. Field "
    "figures count whole uploads, not slices."
)


@dataclass(frozen=True)
class Dot:
    tier: str
    share: Share | None
    """None where there were too few patients to tell."""
    words: str
    detail: str
    is_mixed: bool

    @staticmethod
    def place(value: float) -> float:
        """In percent of the axis, which a volume error can exceed."""
        return round(100 * min(max(value, 0), 1), 1)


@dataclass(frozen=True)
class Method:
    name: str
    meaning: str
    lines: list[str]


@dataclass(frozen=True)
class MetricCard:
    title: str
    legend: dict[str, str]
    rows: dict[str, list[Dot]]
    methods: list[Method]
    mark_meaning: str

    @classmethod
    def of(cls, analysis: Analysis, cards: list[ModelCard], field: PublishedField) -> Self:
        """The model that answered is drawn; the other figures in `cards` go among the methods."""
        card, sequence = analysis.card_among(cards), analysis.sequence
        by_sequence = any(metric.sequence for metric in card.metrics)
        figures = figures_for(card, sequence, analysis.verdict)
        drawn = [metric for metric in figures if metric.is_share or "dice" in metric.key]
        rows: dict[str, list[Dot]] = defaultdict(list)
        for metric in drawn:
            is_mixed = by_sequence and not (metric.sequence or metric.heads_card)
            rows[metric.name].append(_dot(metric, is_mixed=is_mixed))
        own = list(_field_dots(analysis, card, field, drawn))
        for name, dot in own:
            rows[name].append(dot)
        rest = [m for each in cards for tier in Tier for m in metrics_for(each, tier, sequence)]
        methods = _methods(list(dict.fromkeys([*figures, *rest])))
        if own:
            lines = [f"{name}. {dot.detail}" for name, dot in own]
            methods.append(Method("At this site", FIELD_METHOD, lines))
        legend = LEGEND if own else LEGEND | {FIELD: "Field: not measured at this site yet"}
        title = f"{card.title}, as measured" + (f" on {sequence}." if by_sequence else ".")
        return cls(title, legend, dict(rows), methods, mark_meaning_words(card))

    @property
    def has_field(self) -> bool:
        return any(dot.tier == FIELD for dots in self.rows.values() for dot in dots)

    @property
    def has_mixed(self) -> bool:
        return any(dot.is_mixed for dots in self.rows.values() for dot in dots)


def _dot(metric: Metric, *, is_mixed: bool) -> Dot:
    if metric.value is None or metric.low is None or metric.high is None:
        return Dot(metric.tier, None, "too few", _detail(metric), is_mixed)
    words = f"{metric.value:.0%}" if metric.is_share else f"{metric.value:.2f}"
    share = Share(metric.value, metric.low, metric.high)
    return Dot(metric.tier, share, words, _detail(metric), is_mixed)


def _detail(metric: Metric) -> str:
    figure = f"{value_words(metric)} ({evidence_words(metric)})"
    return f"{metric.tier.capitalize()}, on {population_words(metric)}: {figure}"


def _methods(metrics: list[Metric]) -> list[Method]:
    meanings = {metric.name: metric.meaning for metric in metrics}
    return [
        Method(name, meaning, [_detail(metric) for metric in metrics if metric.name == name])
        for name, meaning in meanings.items()
    ]


def _field_dots(
    analysis: Analysis, card: ModelCard, field: PublishedField, drawn: list[Metric]
) -> Iterator[tuple[str, Dot]]:
    """Each joins the row of the card's figure that counts the same event, if that is drawn."""

    def row(key: str, otherwise: str) -> str:
        return next((metric.name for metric in drawn if metric.key.endswith(key)), otherwise)

    def dot(share: Share, reads: int, sequence: Sequence | None) -> Dot:
        detail = f"Field, on {sequence or 'all sequences'}: {share}; {reads:,} blind reads"
        return Dot(FIELD, share, f"{share.value:.0%}", detail, sequence is None)

    model, sequence = card.short_name, analysis.sequence
    if (alike := field.group(model, analysis.verdict)) and alike.error:
        name = row(f"wrong_{analysis.verdict}", "Wrong answers with this verdict")
        yield name, dot(alike.error, alike.audited, None)
    own = field.group(model, sequence)
    if (whole := own or field.by_model.get(model)) and whole.error:
        yield "Wrong answers", dot(whole.error, whole.audited, sequence if own else None)
    if own and own.sensitivity:
        yield row("sensitivity", "Tumours marked"), dot(own.sensitivity, own.audited, sequence)
    if own and (clear := own.specificity):
        alarms = Share(1 - clear.value, 1 - clear.high, 1 - clear.low)
        yield row("false_alarms", "Tumour-free scans marked"), dot(alarms, own.audited, sequence)
