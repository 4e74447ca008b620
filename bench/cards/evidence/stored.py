"""Looking up stored figures. What is absent, or was measured on other weights, says so."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from candidscan.bench.stored_results import RESULTS, SUMMARY_FILE, WEIGHTS_FILE, measured_with
from candidscan.data.vocabulary import Sequence
from candidscan.models.bundle import Bundle
from candidscan.models.card import Metric, ModelCard
from candidscan.models.figures import interval_words, value_words
from candidscan.models.tier import Tier

NOT_MEASURED = "not measured"

TITLES = {Sequence.T1C: "Contrast T1", Sequence.T1: "Plain T1", None: "Mixed sequences"}
Row = dict[Tier, list[Metric]]


@dataclass(frozen=True)
class Evidence:
    bundles: tuple[Bundle, ...]
    """The tumour model, the input check, then any added models."""
    results: Path = RESULTS
    serving: Mapping[Sequence, ModelCard] = field(default_factory=dict)
    """The cards of the added models, by the sequences that they serve."""

    @property
    def cards(self) -> tuple[ModelCard, ...]:
        return tuple(bundle.card for bundle in self.bundles)

    @property
    def experiments(self) -> list[str]:
        """The experiments that hold for any model, or that were run on the weights in use."""
        return [
            folder.name
            for folder in sorted(self.results.glob("*/"))
            if not (folder / WEIGHTS_FILE).exists() or measured_with(folder, self.cards)
        ]

    def table(self, experiment: str, file: str = SUMMARY_FILE) -> pd.DataFrame | None:
        path = self.results / experiment / file
        return pd.read_csv(path) if experiment in self.experiments and path.exists() else None

    def metric(self, key: str) -> Metric | None:
        own = (metric for card in self.cards if not card.description for metric in card.metrics)
        return next((metric for metric in own if metric.key == key), None)

    def card_figure(self, key: str) -> str:
        """Return a card's figure as Markdown, with its 95% interval."""
        metric = self.metric(key)
        return NOT_MEASURED if metric is None else figure_words(metric)

    def experiment_figure(
        self, experiment: str, form: str, column: str = "value", **where: object
    ) -> str:
        table = self.table(experiment)
        rows = None if table is None else table[table[list(where)].eq(where).all(axis=1)]
        if rows is None or rows[column].isna().all():
            return NOT_MEASURED
        value, low, high = (format(each, form) for each in rows[[column, "low", "high"]].iloc[0])
        return f"**{value}** ({low} to {high})"


def figure_words(metric: Metric) -> str:
    if metric.value is None:
        return value_words(metric)
    return f"**{value_words(metric)}** ({interval_words(metric)})"


def side_by_side(card: ModelCard) -> dict[str, dict[str, Row]]:
    """Group a card's metrics by sequence, measure and tier.

    A tier's list is empty where nothing was measured.
    """
    tables: dict[str, dict[str, Row]] = defaultdict(dict)
    for metric in card.metrics:
        rows = tables[TITLES.get(metric.sequence, str(metric.sequence))]
        rows.setdefault(metric.name, {tier: [] for tier in Tier})[metric.tier].append(metric)
    return dict(tables)


def candidate_words(card: ModelCard) -> str:
    count = len(card.external_candidates)
    if not count:
        return "How many candidates were scored on external sets is not recorded."
    scored = "One candidate has" if count == 1 else f"{count} candidates have"
    return f"{scored} been scored on the external sets."
