"""The shipped models' full reports: one on their test patients, one on the external sets."""

from pathlib import Path

from bench.evaluation.evaluate import Options, evaluate
from bench.jobs import Workers
from bench.partition import Split
from bench.predictions import PREDICTIONS_FILE, write_predictions
from bench.splits import EXTERNAL_SOURCES, cases_in, read_sources
from bench.studies.store import store_report
from data.errors import UnreadableError
from models.bundle import GATE, TUMOUR, Bundle
from models.tier import Tier

BRAIN_SOURCES = ("cheng", "lgg", "brats18", "ixi", "other-disease")
TYPES_NOTE = (
    "The model names a type on contrast T1 alone. Elsewhere it answers “tumour”, which Accuracy "
    "counts as wrong. The p_ scores behind AUC, Brier and ECE are raw, not calibrated."
)


def run_subgroups_study(
    corpus: Path, bundles: Path, out: Path, work: Path, workers: Workers
) -> None:
    tiers = {
        Tier.DEVELOPMENT: cases_in(Split.TEST, read_sources(corpus, BRAIN_SOURCES)),
        Tier.EXTERNAL: read_sources(corpus, EXTERNAL_SOURCES),
    }
    cards = [Bundle.open(bundles / name).card for name in (TUMOUR, GATE)]
    weights = " and ".join(f"{card.name} {card.weights_sha256[:8]}" for card in cards)
    for tier, cases in tiers.items():
        predicted, scored = work / tier, work / tier / "report"
        for error in write_predictions(cases, bundles, predicted, workers):
            raise UnreadableError(str(corpus), error)
        options = Options(notes=(f"Tier: {tier}. Weights: {weights}.", TYPES_NOTE))
        report = evaluate(cases, predicted / PREDICTIONS_FILE, scored, options, workers)
        store_report(report, scored, out / tier)
