"""What the review loop gains: reports from one site, fine-tuning, and unseen patients."""

from pathlib import Path

import numpy as np
import pandas as pd

from candidscan.bench.cards.cases import score_cases
from candidscan.bench.cards.outcomes import is_wrong
from candidscan.bench.datasets.partition import Split, hashed_order
from candidscan.bench.datasets.splits import cases_in, read_sources
from candidscan.bench.running.jobs import Track
from candidscan.bench.running.predict import predict
from candidscan.bench.running.uploads import alone
from candidscan.bench.stored_results import SUMMARY_FILE, write_cases
from candidscan.data.tables.manifest import read_manifest, write_manifest
from candidscan.data.tables.spreadsheet import write_frame
from candidscan.experiments.retraining.loop_summary import (
    REPORTS_FILE,
    STAGES,
    summarize_loop,
)
from candidscan.inference.pipeline import Pipeline
from candidscan.training.tumour.finetuning import finetune

SITE_SOURCES = ("feltrin", "tumour-free", "ms-cyprus")
TESTED_SOURCES = ("feltrin", "ms-cyprus", "cheng", "lgg")
TAUGHT = "taught"
"""The name of the reviewed uploads among the sources in the results."""
# The share of right answers that a blind audit adds to the reported wrong ones.
AUDIT_SHARE = 0.1


def run_loop_experiment(
    corpus: Path, bundles: Path, out: Path, work: Path, *, uploads: int, steps: int, track: Track
) -> None:
    """The validation patients, whom the network never learned from, stand in for a site's own."""
    before, new = Pipeline(bundles), read_sources(corpus, SITE_SOURCES)
    arrivals = {case.case_id: alone(case) for case in cases_in(Split.VALIDATION, new)}
    sent = [arrivals[name] for name in hashed_order(arrivals)[:uploads]]
    answers = score_cases(track(predict(before, sent), "Uploads", len(sent)))
    reported = is_wrong(answers)
    audited = ~reported & (np.random.default_rng(0).random(len(sent)) < AUDIT_SHARE)
    # As in a site's export, `tumour` names no type, and nobody has drawn an outline.
    reviewed = [
        c.cells | {"dataset": TAUGHT}
        for c, kept in zip(sent, reported | audited, strict=True)
        if kept
    ]
    write_manifest(manifest := work / "train.csv", reviewed)
    finetune(before, manifest, work / "after", corpus=corpus, steps=steps, seed=0, track=track)

    tested = read_manifest(manifest) + cases_in(Split.TEST, read_sources(corpus, TESTED_SOURCES))
    tables = [
        score_cases(track(predict(pipeline, tested), "Test patients", len(tested))).assign(
            stage=stage
        )
        for stage, pipeline in zip(STAGES, (before, Pipeline(work / "after")), strict=True)
    ]
    out.mkdir(parents=True, exist_ok=True)
    write_cases(out, pd.concat(tables).filter(regex="^(?!lesion|true_les|false_marks|note)"))
    counts = {"uploads": len(sent), "reported": reported.sum(), "audited": audited.sum()}
    write_frame(out / REPORTS_FILE, pd.DataFrame([counts | {"steps": steps}]))
    write_frame(out / SUMMARY_FILE, summarize_loop(out))
