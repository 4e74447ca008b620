"""Manifest rows as uploads: a row alone, or the rows of one series stacked in order."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from candidscan.data.errors import UnreadableError
from candidscan.data.geometry import Spacing
from candidscan.data.readers.reading import read_one
from candidscan.data.scan import Intensities, Scan
from candidscan.data.tables.manifest import Case

STACKED = "-stacked"


@dataclass(frozen=True, eq=False)
class Upload:
    scan: Scan
    cases: list[Case]
    parts: list[Scan]
    """Each row's own scan, whose grid its mask is written on."""

    def slices_of(self, row: int) -> slice:
        return slice(None) if len(self.cases) == 1 else slice(row, row + 1)


def group_rows(cases: Iterable[Case]) -> list[list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        series = case.text("series_id")
        groups[series, "" if series else case.case_id].append(case)
    return list(groups.values())


def group_series(cases: Iterable[Case], *, strict: bool) -> list[list[list[Case]]]:
    """Return the studies, each as the rows of its series.

    A study is the rows of one `study_id`. Without that, it is a patient's rows, or where a patient
    has a sequence twice, those of one folder and `slice_index`. If that leaves a sequence twice,
    `strict` raises UnreadableError, and otherwise each series without a `study_id` stands alone.
    """
    patients = defaultdict(list)
    for series in group_rows(cases):
        study = series[0].text("study_id")
        patient = series[0].stated_patient or study or series[0].image.parent
        patients[patient, study].append(series)
    studies = []
    for (_, study), own in patients.items():
        by_place = defaultdict(list)
        for rows in own:
            by_place[rows[0].image.parent, None if rows[1:] else rows[0].slice_index].append(rows)
        if not _repeats_a_sequence(own) or (study and not strict):
            studies.append(own)
        elif not any(map(_repeats_a_sequence, by_place.values())):
            studies += by_place.values()
        elif strict:
            raise own[-1][0].row.wrong("study_id", "one that tells this patient's studies apart")
        else:
            studies += [[rows] for rows in own]
    return studies


def _repeats_a_sequence(series: list[list[Case]]) -> bool:
    stated = [name for rows in series if (name := rows[0].row.word("sequence"))]
    return len(set(stated)) < len(stated)


def alone(case: Case) -> Case:
    """The row as an upload of its own, even if it is part of a series."""
    return case.with_cells(series_id="")


def stacked(cases: Iterable[Case]) -> list[Case]:
    """Each patient's loose slices of one size as a series, under new names of case and source."""
    return [
        replace(case, case_id=case.case_id + STACKED, slice_index=number).with_cells(
            series_id=f"{case.patient_id}-{read_one(case.image).voxels.shape[-1]}{STACKED}",
            dataset=case.dataset + STACKED,
        )
        for number, case in enumerate(cases)
    ]


def read_upload(cases: list[Case]) -> Upload:
    if len(cases) > 1:
        cases = in_slice_order(cases)
    parts = [read_one(case.image) for case in cases]
    scan = parts[0] if len(parts) == 1 else _stack(cases[0].text("series_id"), parts)
    first, known = cases[0], scan.spacing
    spacing = Spacing(
        known.between_rows or first.pixel_mm,
        known.between_cols or first.pixel_mm,
        known.between_slices or first.slice_mm,
    )
    age_years = scan.age_years if first.age is None else first.age
    return Upload(replace(scan, spacing=spacing, age_years=age_years), cases, parts)


def in_slice_order(cases: list[Case]) -> list[Case]:
    indices = {case.slice_index for case in cases} - {None}
    if len(indices) < len(cases):
        cause = "each of its rows needs a slice_index of its own"
        raise UnreadableError(f"series {cases[0].text('series_id')}", cause)
    return sorted(cases, key=lambda case: case.slice_index or 0)


def _stack(series_id: str, parts: list[Scan]) -> Scan:
    if len({part.voxels.shape for part in parts}) > 1 or len(parts[0].voxels) > 1:
        raise UnreadableError(f"series {series_id}", "its rows are not single slices of one size")
    voxels = np.concatenate([part.voxels for part in parts])
    return replace(
        parts[0],
        voxels=voxels,
        intensities=Intensities.of(voxels),
        grid=None,
        image_numbers=None,
        origin=None,
    )
