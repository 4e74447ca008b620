"""The validation patients' answers, uploaded in each of the ways that users upload."""

from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from candidscan.bench.datasets.partition import Split, hashed_order
from candidscan.bench.datasets.splits import (
    BOXED,
    TUMOUR_SOURCES,
    WHOLE_HEADS,
    cases_in,
    read_sources,
)
from candidscan.bench.running.damage import DAMAGES
from candidscan.bench.running.jobs import Track
from candidscan.bench.running.uploads import Upload, alone, group_rows, read_upload, stacked
from candidscan.bench.scoring.overlap import overlap_counts, overlap_scores, true_mask
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import Label
from candidscan.data.window import as_bytes, intensity_window
from candidscan.inference.analysis import Result
from candidscan.inference.parallel import in_parallel
from candidscan.inference.pipeline import UNSURE_FINDING, Pipeline

MOST_SLICES = 100
"""Of each source, with a tumour and again without."""
SLAB_SLICES = 6
# These leave the outline in its place. Their three mildest strengths stand in for other hospitals.
LIKE_OTHER_HOSPITALS = ("noise", "blur", "compression", "contrast", "overlays")
MILDEST = 3
TYPE_PREFIX = "type_"


class Kind(StrEnum):
    SLICE = "slice"
    DAMAGED = "damaged slice"
    SERIES = "series"
    SLAB = "part of a series"
    ROW = "slice within a series"
    STACK = "a patient's slices together"


def validation_cases(corpus: Path) -> list[Case]:
    return cases_in(Split.VALIDATION, read_sources(corpus, TUMOUR_SOURCES))


def validation_answers(pipeline: Pipeline, cases: list[Case], track: Track) -> pd.DataFrame:
    """One row for each answer, with its signs of doubt, its raw type scores and the truth."""
    volumes = [[case] for case in cases if case.dataset == WHOLE_HEADS]
    singles = [[alone(case)] for case in _some_of_each(cases) if case.dataset != WHOLE_HEADS]
    series = [group for group in group_rows(cases) if len(group) > 1]
    slabs = [
        group[first : first + SLAB_SLICES]
        for group in series
        for first in range(0, len(group) - SLAB_SLICES + 1, SLAB_SLICES)
    ]
    plan = {
        Kind.SLICE: singles,
        Kind.DAMAGED: singles[::2],
        Kind.SERIES: series + volumes,
        Kind.SLAB: slabs,
        Kind.STACK: group_rows(stacked(case for case in cases if case.dataset == "cheng")),
    }
    jobs = [(kind, group) for kind, groups in plan.items() for group in groups]
    answers = in_parallel(partial(_answers, pipeline), list(enumerate(jobs)))
    return pd.DataFrame([row for rows in track(answers, "Validation", len(jobs)) for row in rows])


def _some_of_each(cases: list[Case]) -> Iterator[Case]:
    by_id = {case.case_id: case for case in cases}
    shuffled = [by_id[name] for name in hashed_order(by_id)]
    for group in dict.fromkeys((case.dataset, case.label == Label.NONE) for case in cases):
        yield from [c for c in shuffled if (c.dataset, c.label == Label.NONE) == group][
            :MOST_SLICES
        ]


def _answers(
    pipeline: Pipeline, job: tuple[int, tuple[Kind, list[Case]]]
) -> list[dict[str, object]]:
    seed, (kind, cases) = job
    upload = read_upload(cases)
    if kind is Kind.DAMAGED:
        upload = _damaged(upload, np.random.default_rng(seed))
    result = pipeline.analyze(upload.scan)
    if result.doubt is None:
        return []
    rows = range(len(cases)) if kind is Kind.SERIES and len(cases) > 1 else ()
    own = [_cells(upload, result, slice(row, row + 1)) | {"kind": Kind.ROW} for row in rows]
    types = {TYPE_PREFIX + label: score for label, score in (result.type_scores or {}).items()}
    return [_cells(upload, result, slice(None)) | {"kind": kind} | types, *own]


def _damaged(upload: Upload, rng: np.random.Generator) -> Upload:
    values = upload.scan.voxels[0]
    picture = as_bytes(values, intensity_window(values))
    mild = [damage for damage in DAMAGES if damage.name in LIKE_OTHER_HOSPITALS]
    for index in sorted(rng.choice(len(mild), 2, replace=False)):
        strength = mild[index].strengths[rng.integers(MILDEST)]
        picture, _ = mild[index].apply(picture, np.zeros_like(picture), strength, rng)
    return replace(upload, scan=replace(upload.scan, voxels=picture[None].astype(np.float32)))


def _cells(upload: Upload, result: Result, part: slice) -> dict[str, object]:
    assert result.doubt and result.mask is not None  # noqa: PT018
    cases, analysis = upload.cases[part], result.analysis
    tumours = [case.label for case in cases if case.label != Label.NONE]
    truths = [true_mask(*pair) for pair in zip(cases, upload.parts[part], strict=True)]
    outlines = [truth for truth in truths if truth is not None]
    dice = None
    if tumours and len(outlines) == len(cases) and cases[0].dataset != BOXED:
        counts = overlap_counts(np.concatenate(outlines), result.mask[part])
        dice = float(overlap_scores(counts)["dice"])
    in_scope = set(analysis.reasons) <= {UNSURE_FINDING, *analysis.missing}
    return {
        "case_id": cases[0].case_id,
        "patient_id": cases[0].patient_id,
        "dataset": cases[0].row.table.parent.name,
        "true_label": tumours[0] if tumours else Label.NONE,
        "sequence": analysis.sequence,
        "passes_input_check": in_scope,
        "dice": dice,
    } | result.doubt.signs(part)
