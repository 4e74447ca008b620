"""A manifest through the upload pipeline, with one answer per row."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from candidscan.bench.running.uploads import Upload, group_rows, group_series, read_upload
from candidscan.bench.scoring.boxes import LesionBox, boxes_around
from candidscan.data.errors import UnreadableError
from candidscan.data.scan import Scan
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import Label
from candidscan.inference.analysis import Analysis, Result
from candidscan.inference.fusion.together import read_together
from candidscan.inference.measure.lesions import numbered
from candidscan.inference.networks.added import AddedModel
from candidscan.inference.networks.candidates import Progress
from candidscan.inference.pipeline import Pipeline
from candidscan.inference.reliability import estimates
from candidscan.inference.supplied import NOTHING, Supplied
from candidscan.models.description import Description

Numbers = NDArray[np.uint16]


@dataclass(frozen=True, eq=False)
class Prediction:
    case: Case
    scan: Scan
    series: Analysis
    label: str | None
    score: float | None
    mask: NDArray[np.bool_] | None = None
    """Like `label`, `score` and the fields below, about this row alone."""
    scores: Mapping[str, float] = field(default_factory=dict)
    boxes: list[LesionBox] | None = None
    error_risk: float | None = None
    expected_dice: float | None = None
    core: NDArray[np.bool_] | None = None

    @property
    def finding(self) -> bool | None:
        return None if self.label is None else self.label is not Label.NONE


@dataclass(frozen=True)
class Failure:
    case: Case
    error: UnreadableError


def answered(answer: Prediction | Failure) -> Prediction:
    """Return the prediction or raise its failure, for a measurement that needs every case."""
    if isinstance(answer, Failure):
        raise answer.error
    return answer


def predict(
    pipeline: Pipeline,
    cases: Iterable[Case],
    supplied: Callable[[Case], Supplied] = lambda _case: NOTHING,
    by: AddedModel | None = None,
    progress: Progress | None = None,
) -> Iterator[Prediction | Failure]:
    """Run the pipeline on the cases, and yield each one's prediction or failure.

    The rows of one upload come together, in slice order. With `by`, only that model answers.
    """
    by = by or pipeline.only
    for study in read_at_once(cases, by.description if by else None):
        uploads = []
        for rows in study:
            try:
                uploads.append(read_upload(rows))
            except UnreadableError as error:
                yield from (Failure(case, error) for case in rows)
        results = [
            pipeline.analyze(x.scan, supplied(x.cases[0]), progress=progress, by=by)
            for x in uploads
        ]
        together = {}
        if by and by.description.together:
            together = read_together(pipeline, by, results, progress)
        for index, upload in enumerate(uploads):
            result = together.get(index, results[index])
            numbers = None if result.mask is None else numbered(result.mask)
            yield from (_of_row(upload, row, result, numbers) for row in range(len(upload.cases)))


def read_at_once(cases: Iterable[Case], described: Description | None) -> list[list[list[Case]]]:
    """Group the rows into series, and those into what a model reads at once: a study, or one."""
    if described and described.together:
        return group_series(cases, strict=True)
    return [[rows] for rows in group_rows(cases)]


def _of_row(upload: Upload, row: int, result: Result, numbers: Numbers | None) -> Prediction:
    series, own, scan = result.analysis, upload.slices_of(row), upload.parts[row]
    answer = Prediction(upload.cases[row], scan, series, series.label, series.score)
    if result.marked_slices is None or result.slice_scores is None:
        return answer
    if result.doubt:
        fields = estimates(result.cards[-1].reliability, result.doubt.signs(own))
        answer = replace(
            answer, error_risk=fields.get("error_risk"), expected_dice=fields.get("expected_dice")
        )
    presence = float(result.slice_scores[own].max())
    if not result.marked_slices[own].any():
        answer = replace(answer, label=Label.NONE, score=round(1 - presence, 4))
    types = result.type_scores or {Label.TUMOUR: 1.0}
    scores = {str(Label.NONE): 1 - presence} | {x: presence * share for x, share in types.items()}
    if numbers is None:
        return replace(answer, scores=scores)
    in_source = scan.to_source_slices(numbers[own])
    boxes = [
        replace(box, score=lesion.score)
        for number, lesion in enumerate(series.lesions, start=1)
        for box in boxes_around(in_source == number)
    ]
    core = None if result.core is None else result.core[own]
    return replace(answer, mask=numbers[own] > 0, scores=scores, boxes=boxes, core=core)
