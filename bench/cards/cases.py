"""The per-case table from which every figure on a card can be recomputed."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd
from scipy import ndimage

from candidscan.bench.running.predict import Failure, Prediction, answered
from candidscan.bench.running.uploads import read_upload
from candidscan.bench.scoring.boxes import read_boxes
from candidscan.bench.scoring.masks.layers import Cells, Layers
from candidscan.bench.scoring.masks.surfaces import Mask
from candidscan.bench.scoring.overlap import describe_lesion, overlap_counts
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import Label
from candidscan.inference.measure.lesions import TOUCHING

# Smaller pieces of a reference outline are specks left by drawing it, not lesions.
SMALLEST_LESION_MM = 3


def _layers(answer: Prediction) -> Layers:
    layers = Layers.of_reference(answer.case, answer.scan)
    return layers if answer.mask is None else replace(layers, marked=answer.mask)


def score_cases(
    answers: Iterable[Prediction | Failure], layers_of: Callable[[Prediction], Layers] = _layers
) -> pd.DataFrame:
    """One row for each answer. An unreadable case raises its error."""
    rows = []
    for upload, members in groupby(map(answered, answers), key=upload_of):
        own = [(answer, layers_of(answer)) for answer in members]
        cells = [{"upload": upload} | _of_row(answer, layers) for answer, layers in own]
        truths = [each.sure(each.truth) for _, each in own if each.truth is not None]
        if len(truths) == len(own):
            marked = np.concatenate([each.sure(each.marked) for _, each in own])
            cells[0] |= _of_upload(own[0][0].case, np.concatenate(truths), marked)
        rows += cells
    return pd.DataFrame(rows).convert_dtypes()


def upload_of(answer: Prediction) -> str:
    return answer.case.text("series_id") or answer.case.case_id


def _of_row(answer: Prediction, layers: Layers) -> Cells:
    case, series = answer.case, answer.series
    hits = layers.score_boxes(read_boxes(case.row), answer.boxes or [])
    implied = "" if not hits else Label.TUMOUR if hits["true_lesions"] else Label.NONE
    cells: Cells = {
        "case_id": case.case_id,
        "patient_id": case.patient_id,
        "dataset": case.text("dataset"),
        "true_sequence": case.text("sequence"),
        "true_label": case.label or implied,
        "upload_slices": series.facts.slices,
        "verdict": series.verdict,
        "ood_score": series.ood_score,
        "sequence": series.sequence,
        "label": answer.label,
        "score": answer.score,
        "probability": series.probability,
        "label_set": "|".join(series.label_set or ()),
        "error_risk": answer.error_risk,
        "expected_dice": answer.expected_dice,
        "note": case.text("note"),
    }
    if layers.truth is None:
        return cells | hits
    return cells | hits | overlap_counts(layers.sure(layers.truth), layers.sure(layers.marked))


def _of_upload(first: Case, truth: Mask, marked: Mask) -> Cells:
    """Lesions joined across slices. Any overlap finds one, as it would draw a reader's eye."""
    marks, count = ndimage.label(marked, TOUCHING)
    cells: Cells = {"false_marks": count - np.count_nonzero(np.unique(marks[truth]))}
    spacing = read_upload([first]).scan.spacing
    if spacing.in_plane:
        lesions, sizes = ndimage.label(truth, TOUCHING)[0], []
        for number, bounds in enumerate(ndimage.find_objects(lesions), start=1):
            inside = lesions[bounds] == number
            size_mm = np.asarray(describe_lesion(inside, spacing)["lesion_mm"]).round(1).item()
            if size_mm >= SMALLEST_LESION_MM:
                sizes.append((size_mm, bool(marked[bounds][inside].any())))
        cells["lesion_mm_and_touched"] = json.dumps(sizes)
    return cells
