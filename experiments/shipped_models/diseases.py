"""What other diseases get called, on teaching patients that no model was fitted on."""

from pathlib import Path

import pandas as pd

from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import cases_in, read_sources
from candidscan.bench.running.jobs import Track
from candidscan.bench.running.predict import answered, predict
from candidscan.bench.stored_results import (
    ANSWERS,
    CASES_FILE,
    NO_MODEL,
    SUMMARY_FILE,
    stamp_weights,
    write_cases,
)
from candidscan.data.tables.spreadsheet import write_frame
from candidscan.data.vocabulary import Label
from candidscan.inference.analysis import Verdict
from candidscan.inference.pipeline import Pipeline


def run_diseases_experiment(corpus: Path, pipeline: Pipeline, out: Path, track: Track) -> None:
    """Store what the models call the teaching images of validation and test patients.

    The input check takes its thresholds on teaching images from training patients alone.
    """
    teaching = read_sources(corpus, ["teaching"])
    cases = cases_in(Split.VALIDATION, teaching) + cases_in(Split.TEST, teaching)
    rows = [
        {"case_id": each.case.case_id, "patient_id": each.case.patient_id}
        | {"diagnosis": each.case.text("note"), "true_sequence": each.case.text("sequence")}
        | each.series.model_dump(include={"verdict", "sequence", "label", "probability"})
        for each in map(answered, track(predict(pipeline, cases), "Images", len(cases)))
    ]
    out.mkdir(parents=True, exist_ok=True)
    write_cases(out, pd.DataFrame(rows))
    stamp_weights(out, pipeline.cards)
    write_frame(out / SUMMARY_FILE, summarize_diseases(out))


def summarize_diseases(folder: Path) -> pd.DataFrame:
    """Count the images with each answer, since each diagnosis has too few patients for a rate."""
    cases = pd.read_csv(folder / CASES_FILE)
    answers = cases.label.fillna(cases.verdict.where(cases.verdict == Verdict.REFUSED, NO_MODEL))
    counts = pd.crosstab(cases.diagnosis, answers).reindex(columns=map(str, ANSWERS), fill_value=0)
    groups = cases.groupby("diagnosis")
    sizes = {"patients": groups.patient_id.nunique(), "images": groups.size()}
    unwarned = (cases.verdict == Verdict.IN_SCOPE) & cases.label.notna() & (answers != Label.NONE)
    table = pd.DataFrame(sizes).join(counts)
    return table.assign(marked_in_scope=unwarned.groupby(cases.diagnosis).sum()).reset_index()
