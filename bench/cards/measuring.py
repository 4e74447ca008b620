"""Measuring bundles, and writing the results onto their cards."""

from pathlib import Path

import pandas as pd

from candidscan.bench.cards.added import added_figures
from candidscan.bench.cards.cases import score_cases
from candidscan.bench.cards.measures import Measure
from candidscan.bench.cards.populations import (
    SHIPPED_FIGURES,
    STUDY_SOURCES,
    Figures,
    Population,
)
from candidscan.bench.cards.studies import score_studies
from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import EXTERNAL_SOURCES, cases_in, read_sources, unseen_kinds
from candidscan.bench.running.jobs import Track
from candidscan.bench.running.predict import predict
from candidscan.bench.running.uploads import stacked
from candidscan.bench.scoring.resampling import Figure, Resamples
from candidscan.data.tables.manifest import Case
from candidscan.inference.pipeline import Pipeline
from candidscan.models.bundle import SHIPPED, Bundle, write_card
from candidscan.models.card import Metric, ModelCard


def held_out_cases(corpus: Path, *, external: bool) -> list[Case]:
    """The test patients' cases, the kinds never fitted on and, if asked for, the external sets.

    The loose slices of `cheng` come a second time, stacked into a series for each patient.
    """
    known = read_sources(corpus)
    tests = list({c.case_id: c for c in cases_in(Split.TEST, known) + unseen_kinds(known)}.values())
    tests += stacked(case for case in tests if case.dataset == "cheng")
    return tests + (read_sources(corpus, EXTERNAL_SOURCES) if external else [])


def held_out_table(pipeline: Pipeline, cases: list[Case], track: Track) -> pd.DataFrame:
    """A row for each of `held_out_cases`, and one for each whole study among them.

    An unreadable case raises its error.
    """
    by_row = score_cases(track(predict(pipeline, cases), "Test cases", len(cases)))
    whole = [case for case in cases if case.dataset in STUDY_SOURCES]
    return pd.concat([by_row, score_studies(pipeline, whole, track)], ignore_index=True)


def measure_cards(bundles: Path, cases: pd.DataFrame) -> None:
    """Store the cases of a `held_out_table`, and the figures from them, in both bundles."""
    opened = {name: Bundle.open(bundles / name) for name in SHIPPED_FIGURES}
    hashes = {name: bundle.card.weights_sha256 for name, bundle in opened.items()}
    for name, bundle in opened.items():
        earlier = Bundle.open(SHIPPED / name).card
        scored = [*earlier.external_candidates, *bundle.card.external_candidates]
        if cases.dataset.isin(EXTERNAL_SOURCES).any():
            scored.append(hashes[name])
        card = bundle.card.model_copy(update={"external_candidates": tuple(dict.fromkeys(scored))})
        sources = {source for group in SHIPPED_FIGURES[name] for source in group.sources}
        store_measured(Bundle(bundle.folder, card), cases[cases.dataset.isin(sources)], hashes)


def store_measured(bundle: Bundle, cases: pd.DataFrame, measured_with: dict[str, str]) -> None:
    """Figures are computed from the stored table, so that anyone can repeat them from it."""
    cases.to_csv(bundle.cases, index=False, lineterminator="\n")
    measured = {"measured_with": measured_with, "metrics": recompute_metrics(bundle)}
    write_card(bundle.folder, bundle.card.model_copy(update=measured))


def figures_of(card: ModelCard) -> Figures:
    """The populations on a card, and the measures of each."""
    return added_figures(card.description) if card.description else SHIPPED_FIGURES[card.name]


def recompute_metrics(bundle: Bundle) -> tuple[Metric, ...]:
    """The figures of a bundle's card, from its stored cases alone."""
    return card_metrics(figures_of(bundle.card), pd.read_csv(bundle.cases, dtype={"dataset": str}))


def card_metrics(figures: Figures, cases: pd.DataFrame) -> tuple[Metric, ...]:
    """A figure with no case at all is left out."""
    return tuple(
        _metric(measure, population, figure)
        for population, measures in figures.items()
        for measure in measures
        if (figure := figure_of(measure, population.select(cases))).cases
    )


def figure_of(measure: Measure, cases: pd.DataFrame) -> Figure:
    """One measure of a population's stored cases, with its interval."""
    if (rows := measure.rows(cases)).empty:
        return Figure(patients=0, cases=0)
    statistic = measure.statistic(rows)
    patients = rows.patient_id.where(statistic.counted | measure.resamples_everyone)
    draws = Resamples(patients).draw(statistic)
    return draws.figure(is_share=measure.is_share, is_count=measure.is_count)


def _metric(measure: Measure, population: Population, figure: Figure) -> Metric:
    return Metric(
        key=f"{population.key}_{measure.key}",
        tier=population.tier,
        name=measure.name,
        meaning=measure.meaning,
        population=population.words,
        sequence=population.sequence,
        is_share=measure.is_share,
        unit=measure.unit or population.unit,
        **figure.model_dump(),
        verdict=measure.verdict,
        size=measure.size,
        heads_card=measure.heads_card and population.beside_result,
        beside_result=measure.beside_result and population.beside_result,
    )
