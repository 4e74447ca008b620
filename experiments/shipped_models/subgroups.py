"""The shipped models' full reports: one on their test patients, one on the external sets."""

from pathlib import Path

import pandas as pd

from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import BRAIN_SOURCES, EXTERNAL_SOURCES, cases_in, read_sources
from candidscan.bench.running.jobs import Workers
from candidscan.bench.running.predictions import PREDICTIONS_FILE, write_predictions
from candidscan.bench.running.serving import Serving
from candidscan.bench.scoring.evaluate import Options, evaluate
from candidscan.bench.scoring.evaluation_report.results import Evaluation
from candidscan.bench.scoring.evaluation_report.tables import FIGURE
from candidscan.bench.stored_results import SUBGROUPS_FILE, stamp_weights
from candidscan.data.errors import UnreadableError
from candidscan.data.tables.spreadsheet import write_frame
from candidscan.experiments.store import store_evaluation
from candidscan.models.tier import Tier

TYPES_NOTE = (
    "On FLAIR, and where the type is unclear, the model answers “tumour”, which Accuracy "
    "counts as wrong. The p_ scores behind AUC, Brier and ECE are raw, not calibrated."
)


def run_subgroups_experiment(
    corpus: Path, bundles: Path, out: Path, work: Path, workers: Workers
) -> None:
    tiers = {
        Tier.DEVELOPMENT: cases_in(Split.TEST, read_sources(corpus, BRAIN_SOURCES)),
        Tier.EXTERNAL: read_sources(corpus, EXTERNAL_SOURCES),
    }
    serving = Serving.of(bundles)
    cards = serving.pipeline.cards
    weights = " and ".join(f"{card.name} {card.weights_sha256[:8]}" for card in cards)
    for tier, cases in tiers.items():
        predicted = work / tier
        for error in write_predictions(cases, serving, predicted, workers):
            raise UnreadableError(str(corpus), error)
        options = Options(notes=(f"Tier: {tier}. Weights: {weights}.", TYPES_NOTE))
        table = predicted / PREDICTIONS_FILE
        scored = evaluate(cases, table, options, workers=workers, journal=predicted / "report")
        store_evaluation(scored, out / tier)
        write_frame(out / tier / SUBGROUPS_FILE, single_factors(scored))
    stamp_weights(out, cards)


def single_factors(scored: Evaluation) -> pd.DataFrame:
    """Each metric for all cases, then for each group of one factor."""
    overall = scored.summary.assign(group="all cases", stands_out=False)
    rows = pd.concat([overall, scored.subgroups.query("factors == 1")]).query("unit == 'case'")
    return rows[["metric", "group", *FIGURE, "median", "stands_out"]]
