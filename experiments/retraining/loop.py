"""What the review loop gains: reports from one new source, fine-tuning, and unseen patients."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from candidscan.bench.cards.cases import score_cases
from candidscan.bench.cards.outcomes import is_wrong
from candidscan.bench.datasets.partition import Split, hashed_order
from candidscan.bench.datasets.splits import BRAIN_SOURCES, cases_in, read_sources
from candidscan.bench.running.jobs import Track
from candidscan.bench.running.predict import predict
from candidscan.bench.stored_results import SUMMARY_FILE, write_cases
from candidscan.data.tables.manifest import Case, write_manifest
from candidscan.data.tables.spreadsheet import write_frame
from candidscan.experiments.retraining.loop_summary import (
    HOME,
    NEW_SOURCE,
    REPORTS_FILE,
    STAGES,
    summarize_loop,
)
from candidscan.inference.pipeline import MARK_FROM, Pipeline
from candidscan.models.bundle import GATE, TUMOUR, WEIGHTS_FILE, write_card
from candidscan.training.card_text import tumour_card
from candidscan.training.tumour.bundle import START, export_tumour, range_images
from candidscan.training.tumour.data import INPUT_PX
from candidscan.training.tumour.finetuning import finetune
from candidscan.training.tumour.network import TumourNet

START_THRESHOLD = 0.9
# The share of right answers that a blind audit adds to the reported wrong ones.
AUDIT_SHARE = 0.1


def run_loop_experiment(
    corpus: Path, bundles: Path, out: Path, work: Path, *, uploads: int, steps: int, track: Track
) -> None:
    """The shipped network has seen every source, so the one that it started from serves here."""
    own, new = read_sources(corpus, BRAIN_SOURCES), read_sources(corpus, [NEW_SOURCE])
    known = cases_in(Split.TRAIN, own)
    before = _starting_pipeline(bundles, work / "before", known)

    arrivals = {case.case_id: case for case in cases_in(Split.TRAIN, new)}
    sent = [arrivals[name] for name in hashed_order(arrivals)[:uploads]]
    answers = score_cases(track(predict(before, sent), "Uploads", len(sent)))
    reported = is_wrong(answers)
    audited = ~reported & (np.random.default_rng(0).random(len(sent)) < AUDIT_SHARE)
    # As in a site's export, `tumour` names no type, and nobody has drawn an outline.
    reviewed = [
        c.cells | {"dataset": "field"}
        for c, kept in zip(sent, reported | audited, strict=True)
        if kept
    ]
    write_manifest(manifest := work / "train.csv", reviewed)
    finetune(before, manifest, work / "after", known=known, steps=steps, seed=0, track=track)

    unseen = cases_in(Split.VALIDATION, new) + cases_in(Split.TEST, new)
    unseen += [case for case in cases_in(Split.TEST, own) if case.dataset in HOME]
    tables = [
        score_cases(track(predict(pipeline, unseen), "Unseen patients", len(unseen))).assign(
            stage=stage
        )
        for stage, pipeline in zip(STAGES, (before, Pipeline(work / "after")), strict=True)
    ]
    out.mkdir(parents=True, exist_ok=True)
    write_cases(out, pd.concat(tables).filter(regex="^(?!lesion|true_les|false_marks|note)"))
    counts = {"uploads": len(sent), "reported": reported.sum(), "audited": audited.sum()}
    write_frame(out / REPORTS_FILE, pd.DataFrame([counts | {"steps": steps}]))
    write_frame(out / SUMMARY_FILE, summarize_loop(out))


def _starting_pipeline(bundles: Path, folder: Path, known: list[Case]) -> Pipeline:
    shutil.copytree(bundles / GATE, folder / GATE, dirs_exist_ok=True)
    (tumour := folder / TUMOUR).mkdir(exist_ok=True)
    export_tumour(TumourNet.load(START), tumour / WEIGHTS_FILE, range_images(known, seed=0))
    thresholds = {MARK_FROM: START_THRESHOLD}
    write_card(
        tumour, tumour_card(tumour, known, input_px=INPUT_PX, samples=0, thresholds=thresholds)
    )
    return Pipeline(folder)
