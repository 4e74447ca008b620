"""A card's figures in words, and the choice of those that speak for one scan."""

from data.vocabulary import Sequence
from models.card import Metric, ModelCard, Tier


def value_words(metric: Metric) -> str:
    return "too few to tell" if metric.value is None else _number(metric, metric.value)


def interval_words(metric: Metric) -> str:
    if metric.low is None or metric.high is None:
        return ""
    return f"{_number(metric, metric.low)} to {_number(metric, metric.high)}"


def sample_words(metric: Metric) -> str:
    patients = "1 patient" if metric.patients == 1 else f"{metric.patients} patients"
    return f"{metric.cases:,} {metric.unit}, {patients}"


def metrics_for(card: ModelCard, tier: Tier, sequence: Sequence) -> list[Metric]:
    return [m for m in card.metrics if m.tier is tier and m.sequence in (sequence, None)]


def _number(metric: Metric, value: float) -> str:
    return f"{value:.1%}" if metric.is_share else f"{value:.2f}"
