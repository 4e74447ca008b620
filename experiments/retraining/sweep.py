"""Running a study's trials, and storing what each did on each test slice."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from candidscan.bench.datasets.splits import trainable_cases
from candidscan.bench.running.jobs import Workers, job_key
from candidscan.data.tables.manifest import read_manifest
from candidscan.experiments.retraining.plan import Trial
from candidscan.experiments.retraining.trial import run_trial
from candidscan.experiments.store import POOLED, store_trials


def run_sweep(trials: Sequence[Trial], out: Path, workers: Workers) -> None:
    names = {name: _source_name(name) for name in {each for t in trials for each in t.train_on}}
    test_only = {name for trial in trials for name in trial.score_whole}
    never_trained = {case.patient_id for name in test_only for case in read_manifest(name)}
    jobs = {}
    for trial in trials:
        key = job_key(trial, (*trial.train_on, *trial.also_score, *trial.score_whole))
        jobs[key] = (trial, out.resolve() / f"{key}.pt")
    outcomes = workers.run("Trials", run_trial, jobs, out)
    rows, cases = [], []
    for number, ((trial, _), outcome) in enumerate(zip(jobs.values(), outcomes, strict=True)):
        own = pd.DataFrame(outcome.pop("cases"))
        cases.append(own.assign(trial=number, test_only=own.patient_id.isin(never_trained)))
        design = {
            "trial": number,
            "trained_on": POOLED if len(trial.train_on) > 1 else names[trial.train_on[0]],
            "architecture": trial.architecture,
            "split": "slices mixed" if trial.mix_slices else "patients apart",
            "labels": "boxes" if trial.box_labels else "outlines",
            "recipe": trial.recipe,
            "seed": trial.seed,
        }
        rows.append(design | asdict(trial.budget) | outcome)
    store_trials(out, pd.DataFrame(rows), pd.concat(cases))


def _source_name(manifest: Path) -> str:
    return " + ".join(sorted({case.dataset for case in trainable_cases(manifest)}))
