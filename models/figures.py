"""A card's figures in words, and the choice of those that speak for one scan."""

import re
from collections.abc import Iterable

import numpy as np

from candidscan.data.vocabulary import Sequence
from candidscan.models.card import Metric, ModelCard
from candidscan.models.tier import Tier

VOLUME_ERROR_KEY = "volume_error"
TIER_WORDS = {
    Tier.DEVELOPMENT: "held-out patients of the training sources",
    Tier.EXTERNAL: "other sources",
}
TIER_HEADINGS = {
    Tier.DEVELOPMENT: "Development (held-out patients, not real-world accuracy; 95% intervals)",
    Tier.EXTERNAL: "External (sources never trained on)",
}
MAIN_FIGURES = 2
TUMOURS_IN_100 = (1, 10, 50)
# Cards name their datasets, which says nothing to a clinician. Stored cards keep their words.
DATASET = re.compile(r" \((cheng|lgg|ixi|brats18|brats-africa|feltrin|msd|MedPix)\)")
IN_PLAIN_WORDS = {
    "all its sources but ixi": "patients of all training sources, without the healthy volunteers",
    "brats-africa, web and ms-baghdad": "scans from Nigeria and Iraq, and pictures from the web",
    "brats-africa and web": "scans from Nigeria, and pictures from the web",
}


def population_words(metric: Metric) -> str:
    """Who the figure was measured on, without the code name of any dataset."""
    return IN_PLAIN_WORDS.get(metric.population) or DATASET.sub("", metric.population)


def value_words(metric: Metric) -> str:
    """The figure, and with it the median where one case dominates the mean."""
    if metric.value is None:
        return "too few to tell"
    if metric.median is None:
        return _number(metric, metric.value)
    return f"median {_number(metric, metric.median)}, mean {_number(metric, metric.value)}"


def interval_words(metric: Metric) -> str:
    """The 95% interval; empty with too few patients."""
    if metric.low is None or metric.high is None:
        return ""
    return f"{_number(metric, metric.low)} to {_number(metric, metric.high)}"


def sample_words(metric: Metric) -> str:
    """How many cases and patients stand behind the figure."""
    patients = "1 patient" if metric.patients == 1 else f"{metric.patients} patients"
    return f"{metric.cases:,} {metric.unit}, {patients}"


def evidence_words(metric: Metric) -> str:
    """The interval and the sample."""
    interval = f"95% interval {interval_words(metric)}; " if metric.value is not None else ""
    return interval + sample_words(metric)


def metric_words(metric: Metric) -> str:
    """The whole figure in one line of plain text."""
    figure = f"{value_words(metric)} ({evidence_words(metric)})"
    return f"{metric.name}, on {population_words(metric)}: {figure}"


def verdict_error_words(card: ModelCard, verdict: str) -> str:
    """Empty where the card has no such figure."""
    parts = [
        f"{value_words(metric)} on {TIER_WORDS[metric.tier]} ({evidence_words(metric)})"
        for metric in card.metrics
        if metric.verdict == verdict and metric.beside_result
    ]
    return f"Wrong answers under this verdict: {'; '.join(parts)}." if parts else ""


def figures_for(card: ModelCard, sequence: Sequence, verdict: str) -> list[Metric]:
    """What speaks for an answer: whole studies, the errors under its verdict, then its sequence.

    A figure from mixed sequences never stands in for one that this sequence lacks. It is given only
    by a card that has no figure by sequence.
    """
    first = [metric for metric in card.metrics if metric.heads_card]
    shown = [metric for metric in card.metrics if metric.beside_result and not metric.heads_card]
    wanted = sequence if any(metric.sequence for metric in card.metrics) else None
    own = [metric for metric in shown if metric.verdict is None and metric.sequence is wanted]
    figures = [*first, *(metric for metric in shown if metric.verdict == verdict), *own]
    order = [metric.name for metric in figures]
    return sorted(figures, key=lambda metric: (order.index(metric.name), metric.tier))


def headline_figures(card: ModelCard) -> list[Metric]:
    """The few figures that sum a card up: on finding, and for an added model on type and outline.

    Those on finding are of whole studies, where the card has any.
    """
    of_studies = [each for each in card.metrics if each.heads_card]
    keys: tuple[str, ...] = () if of_studies else ("sensitivity", "false_alarms")
    if card.description:
        keys += ("type_accuracy", "class_accuracy", "dice", "dice_3d")
    return of_studies + [x for x in card.metrics if x.beside_result and x.key.endswith(keys)]


def tiers_without_false_alarms(card: ModelCard) -> list[Tier]:
    """The tiers of `headline_figures` that have none on tumour-free cases."""
    figures = headline_figures(card)
    measured = {each.tier for each in figures if each.key.endswith(("false_alarms", "_marked"))}
    return sorted({each.tier for each in figures} - measured)


def tier_line(tier: Tier, answers: Iterable[tuple[ModelCard, Sequence, str]]) -> str:
    """One tier's main figures for answers, each given by its card, sequence and verdict."""
    figures = [
        metric
        for answer in answers
        for metric in [m for m in _general(figures_for(*answer)) if m.tier is tier][:MAIN_FIGURES]
    ]
    parts = [
        f"{m.name[0].lower()}{m.name[1:]}{_on_sequence(m)}, {value_words(m)} "
        f"({interval_words(m)}; {m.patients} patients)"
        for m in dict.fromkeys(figures)
    ]
    return f"{TIER_HEADINGS[tier]}: {'; '.join(parts) or 'not measured on this sequence'}."


def _on_sequence(metric: Metric) -> str:
    return "" if metric.heads_card else f" on {metric.sequence or 'mixed sequences'}"


def mark_meaning(card: ModelCard) -> dict[int, tuple[float, float, float]]:
    """The share of marked studies that have a tumour, where so many in 100 studies have one.

    By Bayes' rule from the two figures that head the card: the estimate, and what the worse and
    the better ends of their intervals give. Empty where either has too few patients to tell.
    """
    heading = [m for m in card.metrics if m.heads_card and m.tier is card.first_tier]
    ranges = [(m.value, m.low, m.high) for m in heading if m.value is not None]
    if len(ranges) != 2:
        return {}
    (found, *found_ends), (false, *false_ends) = np.array(ranges, float)
    true_marks, false_marks = np.array([found, *found_ends]), np.array([false, *false_ends[::-1]])
    return {
        count: tuple(count * true_marks / (count * true_marks + (100 - count) * false_marks))
        for count in TUMOURS_IN_100
    }


def mark_meaning_words(card: ModelCard) -> str:
    """`mark_meaning` as a sentence. It gives only ranges, since so few studies give no more."""
    parts = [
        f"{low:.0%} to {high:.0%} where tumours are {count} in 100"
        for count, (_, low, high) in mark_meaning(card).items()
    ]
    return f"Of marked studies, the share with a tumour is {'; '.join(parts)}." if parts else ""


def _general(figures: list[Metric]) -> list[Metric]:
    """Those that have a value and hold under any verdict: whole studies, then its sequence."""
    return [metric for metric in figures if metric.verdict is None and metric.value is not None]


def volume_errors(card: ModelCard, sequence: Sequence) -> list[Metric]:
    """The card's volume errors on this sequence, of every tier."""
    return [m for m in card.metrics if m.sequence is sequence and m.key.endswith(VOLUME_ERROR_KEY)]


def metrics_for(card: ModelCard, tier: Tier, sequence: Sequence) -> list[Metric]:
    """The figures that stand beside a result of this sequence."""
    shown = (m for m in card.metrics if m.beside_result and m.verdict is None)
    return [m for m in shown if m.tier is tier and m.sequence in (sequence, None)]


def _number(metric: Metric, value: float) -> str:
    return f"{value:.1%}" if metric.is_share else f"{value:.2f}"
