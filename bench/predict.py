"""A manifest through the upload pipeline, with one answer per row."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.uploads import Upload, group_rows, read_upload
from data.errors import UnreadableError
from data.manifest import Case
from data.masks import write_mask
from data.scan import Scan
from data.spreadsheet import write_table
from data.vocabulary import Label
from inference.analysis import Analysis, Result
from inference.pipeline import Pipeline

PREDICTIONS_FILE = "predictions.csv"
COLUMNS = (
    *("case_id", "verdict", "sequence", "ood_score", "finding", "label", "score"),
    *("probability", "label_set", "mask", "error"),
)


@dataclass(frozen=True, eq=False)
class Prediction:
    case: Case
    scan: Scan
    series: Analysis
    label: Label | None
    score: float | None
    mask: NDArray[np.bool_] | None
    """Like `label` and `score`, about this row alone."""

    @property
    def finding(self) -> bool | None:
        return None if self.label is None else self.label is not Label.NONE


@dataclass(frozen=True)
class Failure:
    case: Case
    error: UnreadableError


def predict(pipeline: Pipeline, cases: Iterable[Case]) -> Iterator[Prediction | Failure]:
    for group in group_rows(cases):
        try:
            upload = read_upload(group)
        except UnreadableError as error:
            yield from (Failure(case, error) for case in group)
        else:
            result = pipeline.analyze(upload.scan)
            yield from (_of_row(upload, row, result) for row in range(len(group)))


def _of_row(upload: Upload, row: int, result: Result) -> Prediction:
    series, own = result.analysis, upload.slices_of(row)
    label, score, mask = series.label, series.score, None
    if result.mask is not None and result.slice_scores is not None:
        mask = result.mask[own]
        if not mask.any():
            label, score = Label.NONE, round(1 - float(result.slice_scores[own].max()), 4)
    return Prediction(upload.cases[row], upload.parts[row], series, label, score, mask)


def write_predictions(
    cases: list[Case], answers: Iterable[Prediction | Failure], folder: Path
) -> list[UnreadableError]:
    """Write the table, in the manifest's order, and the masks. Returns what could not be read."""
    folder.mkdir(parents=True, exist_ok=True)
    position = {case.case_id: number for number, case in enumerate(cases, start=1)}
    rows, errors = {}, []
    for answer in answers:
        case_id = answer.case.case_id
        cells: dict[str, object] = {"case_id": case_id}
        if isinstance(answer, Failure):
            cells["error"] = str(answer.error)
            errors.append(answer.error)
        else:
            cells |= _cells(answer, folder, position[case_id])
        rows[case_id] = cells
    write_table(folder / PREDICTIONS_FILE, COLUMNS, (rows[case.case_id] for case in cases))
    return list(dict.fromkeys(errors))


def _cells(answer: Prediction, folder: Path, row: int) -> dict[str, object]:
    mask = None
    if answer.finding and answer.mask is not None:
        stem = f"{row:05}-" + re.sub(r"[^\w-]", "_", answer.case.case_id)[:60]
        mask = write_mask(answer.scan, answer.mask, folder / "masks", stem)
    series = answer.series
    return {
        "verdict": series.verdict,
        "sequence": series.sequence,
        "ood_score": series.ood_score,
        "finding": answer.finding,
        "label": answer.label,
        "score": answer.score,
        "probability": series.probability,
        "label_set": "|".join(series.label_set or ()),
        "mask": mask and mask.relative_to(folder).as_posix(),
    }
