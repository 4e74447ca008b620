"""`follow` on external patients: moved, with a planted lesion, and paired with someone else."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine
from numpy.typing import NDArray

from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import cases_in, read_sources
from candidscan.bench.running.jobs import Track
from candidscan.bench.running.uploads import group_rows, read_upload
from candidscan.bench.stored_results import SUMMARY_FILE, write_cases
from candidscan.data.readers.masks import read_mask
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.spreadsheet import write_frame
from candidscan.data.vocabulary import Sequence
from candidscan.experiments.shipped_models.patients import by_patient
from candidscan.experiments.shipped_models.revisits import (
    PLANTED_MM,
    placed,
    revisit,
    seeded,
    with_planted,
)
from candidscan.experiments.store import store_shares, summarize_shares
from candidscan.inference.analysis import Result
from candidscan.inference.follow.changes import Status
from candidscan.inference.follow.follow_up import follow
from candidscan.inference.follow.identity import look_different
from candidscan.inference.measure.lesions import numbered
from candidscan.inference.pipeline import Pipeline
from candidscan.inference.registration.rigid import register
from candidscan.inference.registration.volume import placement
from candidscan.inference.supplied import Supplied

EXTERNAL = "brats-africa"
WITHIN_MM = 2.0
PAIRS_IN_A_SOURCE = 12
Row = dict[str, object]
Pair = tuple[list[Case], list[Case]]


def run_follow_experiment(corpus: Path, pipeline: Pipeline, out: Path, track: Track) -> None:
    """Follow each external series against itself, moved and with a ball planted in it."""
    cases = read_sources(corpus, [EXTERNAL])
    rows = [
        {"case_id": case.case_id, "patient_id": case.patient_id, "given": case.text("sequence")}
        | row
        for case in track(cases, "Series", len(cases))
        for row in _followed(case, pipeline)
    ]
    store_shares(out, pd.DataFrame(rows), pipeline.cards)


def _followed(case: Case, pipeline: Pipeline) -> Iterator[Row]:
    assert case.mask
    scan, rng = read_upload([case]).scan, seeded(case.case_id)
    truth, supplied = read_mask(case.mask, scan), Supplied(sequence=case.text("sequence"))
    first = pipeline.analyze(scan, supplied)
    planted, centre_mm = with_planted(
        scan, truth if first.mask is None else truth | first.mask, rng
    )
    again = revisit(planted, rng)
    second, to_second = pipeline.analyze(again.scan, supplied), np.linalg.inv(again.to_first_mm)
    registration = register(second.scan, first.scan)
    found = follow(first, second, registration)

    lesion_mm = apply_affine(placement(scan), np.argwhere(truth))
    round_trip = registration.fixed_to_moving_mm @ to_second
    error_mm = np.linalg.norm(apply_affine(round_trip, lesion_mm) - lesion_mm, axis=1).max()
    is_close = registration.is_good and error_mm <= WITHIN_MM
    yield _row("registered within 2 mm", is_close, error_mm)
    yield _row("warned of different people", found.different_people, found.fit.agreement)
    ball = _lesions_at(second, apply_affine(to_second, centre_mm))
    yield _row("planted lesion marked", ball)
    own = [each for each in found.lesions if ball & set(each.later_lesions)]
    if ball:
        is_new = own and all(each.status is Status.NEW for each in own)
        yield _row("marked planted lesion is new", is_new)
        yield _row(
            "marked planted lesion is new and beyond noise", is_new and not own[0].within_noise
        )
    for each in (each for each in found.lesions if each not in own):
        if each.status is Status.MATCHED:
            yield _row("unchanged volume within noise", each.within_noise, each.volume_change)
            yield _row(
                "unchanged product within noise", each.product_within_noise, each.product_change
            )
        else:
            yield _row("false new or gone within noise", each.within_noise, each.brightness_change)


def _lesions_at(result: Result, centre_mm: NDArray[np.float64]) -> set[int]:
    """The numbers of the marks that reach into the planted ball."""
    if result.mask is None:
        return set()
    marked_mm = apply_affine(placement(result.scan), np.argwhere(result.mask))
    inside = np.linalg.norm(marked_mm - centre_mm, axis=1) <= PLANTED_MM / 2
    return set(numbered(result.mask)[result.mask][inside].tolist())


def run_identity_experiment(corpus: Path, out: Path, track: Track) -> None:
    """Register scans of different people, and real visits of one person. It uses no model."""
    pairs = [*_different_people(corpus), *_second_visits(corpus)]
    rows = [row for one, other in track(pairs, "Pairs", len(pairs)) for row in _paired(one, other)]
    out.mkdir(parents=True, exist_ok=True)
    write_cases(out, pd.DataFrame(rows))
    write_frame(out / SUMMARY_FILE, summarize_shares(out))


def _different_people(corpus: Path) -> Iterator[Pair]:
    """Pair each patient with the one before, of the same source and sequence."""
    for name in ("lgg", "brats18", EXTERNAL):
        cases = read_sources(corpus, [name])
        usable = cases if name == EXTERNAL else cases_in(Split.TRAIN, cases)
        for sequence in (Sequence.FLAIR,) if name == "lgg" else (Sequence.FLAIR, Sequence.T1C):
            series = group_rows(case for case in usable if case.text("sequence") == sequence)
            series = series if name == EXTERNAL else series[:PAIRS_IN_A_SOURCE]
            yield from ((each, series[index - 1]) for index, each in enumerate(series))


def _second_visits(corpus: Path) -> Iterator[Pair]:
    """Pair each whole head with the same person's scans of that sequence from other visits."""
    for patient in by_patient(read_sources(corpus, ["heads"])).values():
        for one, other in combinations(patient, 2):
            is_other_visit = one.image.parent != other.image.parent
            if is_other_visit and one.text("sequence") == other.text("sequence"):
                yield [one], [other]


def _paired(one: list[Case], other: list[Case]) -> Iterator[Row]:
    registration = register(*(placed(read_upload(each)) for each in (one, other)))
    first, fit = one[0], registration.fit
    is_warned = look_different(fit, same_sequence=True)
    pair: Row = {"patient_id": first.patient_id, "other_patient_id": other[0].patient_id}
    pair |= {"given": first.dataset, "sequence": first.text("sequence")}
    if first.patient_id == other[0].patient_id:
        is_taken = registration.is_good and not is_warned
        yield pair | _row("second visit registered, with no warning", is_taken, fit.agreement)
    else:
        yield pair | _row("different people warned of", is_warned, fit.agreement)


def _row(measure: str, holds: object, amount: float | None = None) -> Row:
    return {"measure": measure, "value": bool(holds), "amount": amount and round(amount, 4)}
