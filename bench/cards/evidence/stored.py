"""Looking up stored figures. What is absent, or was measured on other weights, says so."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from candidscan.bench.cards.evidence.estimates import FIELD, Chart, Estimate, of_tier
from candidscan.bench.stored_results import RESULTS, SUMMARY_FILE, WEIGHTS_FILE, measured_with
from candidscan.data.vocabulary import Sequence
from candidscan.models.bundle import Bundle
from candidscan.models.card import Metric, ModelCard
from candidscan.models.sources import SEQUENCE_NAMES
from candidscan.models.tier import Tier

FOUND, MARKED, WRONG = "Tumours found", "False alarms on tumour-free scans", "Wrong answers"
ALL_STUDIES = "all studies"
SEQUENCE_WORDS = {str(sequence): words for sequence, words in SEQUENCE_NAMES.items()}
FieldFigures = Mapping[tuple[str, str, str], Estimate]
"""By a model's short name, a sequence, a verdict or `ALL_STUDIES`, and one of three measures."""


@dataclass(frozen=True)
class Evidence:
    bundles: tuple[Bundle, ...]
    """The tumour model, the input check, then any added models that serve."""
    results: Path = RESULTS
    serving: Mapping[Sequence, ModelCard] = dataclasses.field(default_factory=dict)
    """The cards of the added models, by the sequences that they serve."""
    field: FieldFigures = dataclasses.field(default_factory=dict)

    @property
    def cards(self) -> tuple[ModelCard, ...]:
        return tuple(bundle.card for bundle in self.bundles)

    @cached_property
    def experiments(self) -> list[str]:
        """The experiments that hold for any model, or that were run on the weights in use."""
        return [
            folder.name
            for folder in sorted(self.results.glob("*/"))
            if not (folder / WEIGHTS_FILE).exists() or measured_with(folder, self.cards)
        ]

    def table(self, experiment: str, files: str = SUMMARY_FILE) -> pd.DataFrame | None:
        """Return the files that match a pattern as one table, with each row's `folder`."""
        paths = sorted((self.results / experiment).glob(files))
        if experiment not in self.experiments or not paths:
            return None
        tables = [pd.read_csv(path).assign(folder=path.parent.name) for path in paths]
        return pd.concat(tables, ignore_index=True)

    def metrics(self, *keys: str) -> list[Metric]:
        """Return those of these figures that the tumour model's or input check's card has."""
        own = {metric.key: metric for card in self.cards[:2] for metric in card.metrics}
        return [own[key] for key in keys if key in own]

    def estimate(self, key: str, label: str) -> Estimate:
        found = map(Estimate.of, self.metrics(key))
        return next((replace(each, label=label) for each in found), Estimate(label))

    def at_site(self, card: ModelCard, group: str, measure: str) -> Estimate:
        return self.field.get((card.short_name, group, measure), Estimate("", FIELD))

    def field_charts(self, card: ModelCard) -> list[Chart]:
        """Return a model's published figures at this site, by sequence and by verdict."""
        rows: dict[str, list[Estimate]] = {}
        for (model, group, measure), each in self.field.items():
            if model == card.short_name:
                label = SEQUENCE_WORDS.get(group, group.replace("_", " "))
                rows.setdefault(measure, []).append(replace(each, label=label))
        return [Chart(*each) for each in rows.items()]


def metric_charts(metrics: list[Metric]) -> list[Chart]:
    """Return a chart for each measure, which says what it means and shows a tier that it lacks."""
    charts = []
    for name, meaning in {metric.name: metric.meaning for metric in metrics}.items():
        own = [Estimate.of(metric) for metric in metrics if metric.name == name]
        charts.append(Chart(name, [row for tier in Tier for row in of_tier(own, tier)], meaning))
    return charts


def card_charts(card: ModelCard) -> dict[str, list[Chart]]:
    """Return every figure of a card, by sequence."""
    return {
        SEQUENCE_NAMES[sequence] if sequence else "all sequences together": metric_charts(
            [metric for metric in card.metrics if metric.sequence is sequence]
        )
        for sequence in dict.fromkeys(metric.sequence for metric in card.metrics)
    }


def candidate_words(card: ModelCard) -> str:
    count = len(card.external_candidates)
    if not count:
        return "How many candidates were scored on external sets is not recorded."
    scored = "One candidate has" if count == 1 else f"{count} candidates have"
    return f"{scored} been scored on the external sets."
