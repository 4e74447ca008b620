"""Measuring the bundles in a folder, and writing the results onto their cards."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from bench.measures import CARD_FIGURES, card_metrics
from bench.partition import Split
from bench.predict import Failure, Prediction
from bench.scoring import score_cases
from bench.splits import EXTERNAL_SOURCES, cases_in, read_sources
from data.manifest import Case
from models.bundle import Bundle, write_card
from models.card import Metric


def held_out_cases(corpus: Path, *, external: bool) -> list[Case]:
    tests = cases_in(Split.TEST, read_sources(corpus))
    return tests + (read_sources(corpus, EXTERNAL_SOURCES) if external else [])


def measure_cards(bundles: Path, answers: Iterable[Prediction | Failure]) -> None:
    """Figures are computed from the stored table, so that anyone can repeat them from it."""
    cases = score_cases(answers)
    opened = {name: Bundle.open(bundles / name) for name in CARD_FIGURES}
    hashes = {name: bundle.card.weights_sha256 for name, bundle in opened.items()}
    for name, bundle in opened.items():
        sources = {source for _, group in CARD_FIGURES[name] for source in group.sources}
        cases[cases.dataset.isin(sources)].to_csv(bundle.cases, index=False, lineterminator="\n")
        measured = {"measured_with": hashes, "metrics": recompute_metrics(bundle)}
        write_card(bundle.folder, bundle.card.model_copy(update=measured))


def recompute_metrics(bundle: Bundle) -> tuple[Metric, ...]:
    return card_metrics(bundle.card.name, pd.read_csv(bundle.cases))
