"""Every region that the network outlines on the validation patients, and whether it is a tumour."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candidscan.bench.datasets.splits import BOXED
from candidscan.bench.running.jobs import Track
from candidscan.bench.running.uploads import Upload, group_rows, read_upload
from candidscan.bench.scoring.overlap import true_mask
from candidscan.data.deidentify.blackout import isolated
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import Label, Sequence
from candidscan.inference.analysis import OUTLINE_ON
from candidscan.inference.networks.candidates import Candidates
from candidscan.inference.parallel import in_parallel
from candidscan.inference.pipeline import Pipeline

FAINTEST_SCORE = 0.05
TRUE_FROM = 0.1
"""The share of a region that must lie in the reference outline."""

Cells = dict[str, object]


@dataclass(frozen=True, eq=False)
class Scored:
    slices: pd.DataFrame
    """Each slice's `score`, with its `series`, and whether it or its patient has a tumour."""
    regions: pd.DataFrame
    """Each region's signs, with `is_false` where the reference can tell."""


def scored_regions(pipeline: Pipeline, cases: list[Case], track: Track) -> Scored:
    """The tumour model alone, before any threshold. The input check only names what is unstated."""
    uploads = group_rows(case for case in cases if case.text("sequence") in (*OUTLINE_ON, ""))
    found = list(track(in_parallel(partial(_rows, pipeline), uploads), "Regions", len(uploads)))
    slices = pd.DataFrame([row for own, _ in found for row in own])
    slices["patient_has_tumour"] = slices.groupby("patient_id").has_tumour.transform("any")
    return Scored(slices, pd.DataFrame([row for _, own in found for row in own]))


def _rows(pipeline: Pipeline, cases: list[Case]) -> tuple[list[Cells], list[Cells]]:
    upload, first = read_upload(cases), cases[0]
    scan, stated = isolated(upload.scan), first.text("sequence")
    checked = None if stated else pipeline.gate.assess(scan)
    sequence = checked.sequence if checked else Sequence(stated or Sequence.OTHER)
    if sequence not in OUTLINE_ON:
        return [], []
    found = pipeline.tumour.candidates(scan, sequence)
    # A patient's loose slices of one sequence stand in for a series.
    is_loose = len(scan.voxels) == 1
    series = f"{first.patient_id} {sequence}" if is_loose else first.text("series_id")
    shared: Cells = {"dataset": first.dataset, "patient_id": first.patient_id}
    shared |= {"sequence": sequence, "series": series or first.case_id, "is_loose": is_loose}
    slices = [
        shared | {"has_tumour": case.label != Label.NONE, "score": score}
        for row, case in enumerate(upload.cases)
        for score in found.slice_scores[upload.slices_of(row)]
    ]
    return slices, [shared | own for own in _regions(upload, found)]


def _regions(upload: Upload, found: Candidates) -> Iterator[Cells]:
    """Without an outline, the strongest region of a scan with a tumour is taken to be that."""
    truth = _truth(upload)
    for number in found.kept(FAINTEST_SCORE):
        signs = found.signs(number)
        if truth is not None:
            is_false = bool(truth[found.regions == number].mean() < TRUE_FROM)
            yield {"score": found.scores[number], "is_false": is_false, **signs}
        elif not signs["behind_strongest"]:
            yield {"score": found.scores[number], "is_false": False, **signs}


def _truth(upload: Upload) -> NDArray[np.bool_] | None:
    masks = [true_mask(*pair) for pair in zip(upload.cases, upload.parts, strict=True)]
    known = [mask for mask in masks if mask is not None]
    is_outlined = len(known) == len(masks) and upload.cases[0].dataset != BOXED
    return np.concatenate(known) if is_outlined else None
