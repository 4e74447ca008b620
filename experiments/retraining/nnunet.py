"""A short run of the real nnU-Net on an exported split, scored like any other model."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from candidscan.bench.datasets.nnunet import (
    FOLDS_FILE,
    PREDICTED_FOLDER,
    TEST_MANIFEST,
    export_split,
)
from candidscan.bench.datasets.partition import split_cases
from candidscan.bench.datasets.splits import trainable_cases
from candidscan.bench.running.jobs import Workers
from candidscan.bench.running.predictions import PREDICTIONS_FILE
from candidscan.bench.scoring.evaluate import Options, evaluate
from candidscan.data.errors import UnreadableError
from candidscan.data.tables.manifest import read_manifest, write_manifest
from candidscan.experiments.store import store_evaluation

NUMBER, DATASET = "501", "Dataset501_Study"
TRAINER = "nnUNetTrainer_1epoch"
# nnU-Net plans its batches for a GPU.
BATCH = 8
ONE_HELPER = {"nnUNet_n_proc_DA": "1", "nnUNet_def_n_proc": "1"}


def run_nnunet_experiment(
    manifest: Path, programs: Path, out: Path, work: Path, workers: Workers
) -> None:
    """`programs` holds nnU-Net's commands, which need an environment of their own."""
    folders = {f"nnUNet_{name}": work / name for name in ("raw", "preprocessed", "results")}
    raw, prepared = work / "raw" / DATASET, work / "preprocessed" / DATASET
    for folder in folders.values():
        shutil.rmtree(folder / DATASET, ignore_errors=True)
    cases = trainable_cases(manifest)
    splits = split_cases(cases, (), test_share=1 / 3, validation_share=0.05, seed=0)
    write_manifest(work / "split.csv", [c.cells | {"split": splits[c.case_id]} for c in cases])
    for problem in export_split(read_manifest(work / "split.csv"), raw, workers.track):
        raise UnreadableError(str(manifest), problem)

    def nnunet(command: str, *arguments: object) -> None:
        words = [str(each) for each in (programs / f"nnUNetv2_{command}", *arguments)]
        settings = {name: str(path) for name, path in folders.items()} | ONE_HELPER
        if subprocess.run(words, env=os.environ | settings, stdout=sys.stderr).returncode:
            raise OSError(f"nnU-Net's {command} failed; its own message is above")

    nnunet(
        "plan_and_preprocess",
        "-d",
        NUMBER,
        "-c",
        "2d",
        "-np",
        1,
        "-npfp",
        1,
        "--verify_dataset_integrity",
    )
    shutil.copy(raw / FOLDS_FILE, prepared)
    plans = json.loads((plans_file := prepared / "nnUNetPlans.json").read_bytes())
    plans["configurations"]["2d"]["batch_size"] = BATCH
    plans_file.write_text(json.dumps(plans), "utf-8")
    run = ("-tr", TRAINER, "-device", "cpu")
    nnunet("train", NUMBER, "2d", 0, *run)
    files = ("-i", raw / "imagesTs", "-o", raw / PREDICTED_FOLDER, "-npp", 1, "-nps", 1)
    nnunet("predict", "-d", NUMBER, "-c", "2d", "-f", 0, "--disable_tta", *files, *run)

    note = f"nnU-Net in 2D after one of its usual 1,000 epochs, with batches of {BATCH}."
    tables = raw / TEST_MANIFEST, raw / PREDICTIONS_FILE
    store_evaluation(evaluate(*tables, Options(notes=(note,)), workers=workers), out)
