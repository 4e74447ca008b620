"""`candidscan predict`: the predictions table and masks of a manifest, written upload by upload."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from candidscan.bench.running.jobs import Workers, job_key, run_here, run_overlapped
from candidscan.bench.running.predict import Failure, Prediction, predict, read_at_once
from candidscan.bench.running.serving import Serving
from candidscan.bench.scoring.answers import SCORE_PREFIX
from candidscan.bench.scoring.boxes import boxes_cell
from candidscan.data.readers.masks import safe_stem, write_mask
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.spreadsheet import write_table
from candidscan.data.vocabulary import Label, Sequence
from candidscan.inference.supplied import NOTHING, Supplied
from candidscan.models.bundle import Bundle

PREDICTIONS_FILE = "predictions.csv"
COLUMNS = (
    *("case_id", "verdict", "sequence", "ood_score", "finding", "label", "score"),
    *("probability", "label_set", "mask", "error", "lesions"),
    *(SCORE_PREFIX + label for label in Label),
    *("error_risk", "expected_dice"),
)
MASKS = ("mask", "core_mask")
Cells = dict[str, Any]


@dataclass(frozen=True)
class _PredictionJob:
    cases: list[Case]
    positions: dict[str, int]
    serving: Serving
    folder: Path


def write_predictions(
    cases: list[Case], serving: Serving, folder: Path, workers: Workers
) -> list[str]:
    """Write the table, in the manifest's order, and the masks. Returns what could not be read."""
    folder = folder.resolve()
    position = {case.case_id: number for number, case in enumerate(cases, start=1)}
    jobs = {}
    described = Bundle.open(serving.only).card.description if serving.only else None
    for study in read_at_once(cases, described):
        group = [case for rows in study for case in rows]
        own = {case.case_id: position[case.case_id] for case in group}
        job = _PredictionJob(group, own, serving, folder)
        jobs[job_key(job, [case.image for case in group])] = job

    def is_whole(rows: list[Cells]) -> bool:
        masks = (folder / row[column] for row in rows for column in MASKS if row.get(column))
        return not any("error" in row for row in rows) and all(map(Path.exists, masks))

    if workers.runner is run_here:
        workers = replace(workers, runner=run_overlapped)
    uploads = workers.run("Uploads", _predict_upload, jobs, folder, reusable=is_whole)
    rows = sorted((row for each in uploads for row in each), key=lambda r: position[r["case_id"]])
    # An added model can bring scores of its own classes, and a core.
    columns = dict.fromkeys([*COLUMNS, *(name for row in rows for name in row)])
    write_table(folder / PREDICTIONS_FILE, list(columns), rows)
    return [row["error"] for row in rows if "error" in row]


def _predict_upload(job: _PredictionJob) -> list[Cells]:
    pipeline = job.serving.pipeline
    answers = predict(pipeline, job.cases, _stated if pipeline.only else lambda _: NOTHING)
    return [
        {"case_id": answer.case.case_id}
        | ({"error": str(answer.error)} if isinstance(answer, Failure) else _cells(answer, job))
        for answer in answers
    ]


def _stated(case: Case) -> Supplied:
    """An added model that was named is told the row's sequence, as it was for its card."""
    stated = case.row.word("sequence")
    return Supplied(sequence=next((each for each in Sequence if each.lower() == stated), None))


def _cells(answer: Prediction, job: _PredictionJob) -> Cells:
    series, case_id = answer.series, answer.case.case_id
    stem = safe_stem(job.positions[case_id], case_id)
    files = {
        column: write_mask(answer.scan, mask, job.folder / f"{column}s", stem)
        for column, mask in zip(MASKS, (answer.mask, answer.core), strict=True)
        if answer.finding and mask is not None
    }
    return {
        "verdict": series.verdict,
        "sequence": series.sequence,
        "ood_score": series.ood_score,
        "finding": answer.finding,
        "label": answer.label,
        "score": answer.score,
        "error_risk": answer.error_risk,
        "expected_dice": answer.expected_dice,
        "probability": series.probability,
        "label_set": "|".join(series.label_set or ()),
        **{column: path.relative_to(job.folder).as_posix() for column, path in files.items()},
        "lesions": None if answer.boxes is None else boxes_cell(answer.boxes),
        **{SCORE_PREFIX + label: round(score, 6) for label, score in answer.scores.items()},
    }
