"""`candidscan stress`: labelled slices through the pipeline, clean and ever more damaged."""

import io
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from candidscan.bench.datasets.partition import Split, hashed_order
from candidscan.bench.datasets.splits import DEVELOPMENT_SOURCES, cases_in
from candidscan.bench.running.damage import DAMAGES, Pair
from candidscan.bench.running.jobs import Workers, job_key
from candidscan.bench.running.serving import Serving
from candidscan.bench.running.stress_curves import CLEAN, draw_stress
from candidscan.bench.running.uploads import read_upload
from candidscan.bench.scoring.inputs.labels import with_certain_labels
from candidscan.bench.scoring.overlap import overlap_counts, true_mask
from candidscan.bench.stored_results import stamp_weights, write_cases
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.picture import read_picture
from candidscan.data.scan import Scan
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import Label
from candidscan.data.window import as_bytes, intensity_window
from candidscan.models.tier import Tier

Cells = dict[str, object]


@dataclass(frozen=True)
class _StressJob:
    case: Case
    serving: Serving


def choose_slices(cases: Sequence[Case], count: int) -> list[Case]:
    """Labelled rows of patients that the shipped models never saw, one from each in turn."""
    cases = with_certain_labels(cases)
    seen = {c.case_id for split in (Split.TRAIN, Split.VALIDATION) for c in cases_in(split, cases)}
    usable = {c.case_id: c for c in cases if c.case_id not in seen and (c.label or c.mask)}
    tables = " and ".join(dict.fromkeys(str(case.row.table) for case in cases))
    if not usable:
        raise UnreadableError(tables, "no row of an unseen patient has a label or a mask")
    if len({_tier(case) for case in usable.values()}) > 1:
        cause = "training sources and other sources must not share a curve; run them apart"
        raise UnreadableError(tables, cause)
    order = pd.Series({name: usable[name].patient_id for name in hashed_order(usable)})
    turns = order.groupby(order).cumcount().sort_values(kind="stable")
    return [usable[name] for name in turns.index[:count]]


def run_stress(cases: Sequence[Case], serving: Serving, out: Path, workers: Workers) -> None:
    planned = (_StressJob(case, serving) for case in cases)
    jobs = {job_key(job, job.case.files.values()): job for job in planned}
    slices = workers.run("Slices", _stress_slice, jobs, out)
    write_cases(out, pd.DataFrame(row for rows in slices for row in rows).convert_dtypes())
    stamp_weights(out, serving.pipeline.cards)
    draw_stress(out)


def _tier(case: Case) -> Tier:
    return Tier.DEVELOPMENT if case.dataset in DEVELOPMENT_SOURCES else Tier.EXTERNAL


def _stress_slice(job: _StressJob) -> list[Cells]:
    case, scan = job.case, read_upload([job.case]).scan
    truth = true_mask(case, scan)
    outlines = np.zeros(scan.voxels.shape, bool) if truth is None else truth
    areas = outlines.sum(axis=(1, 2))
    index = int(areas.argmax()) if areas.any() else len(areas) // 2
    values = scan.voxels[index]
    clean = as_bytes(values, intensity_window(values)), outlines[index].astype(np.uint8)
    label = case.label or (Label.TUMOUR if areas.any() else Label.NONE)
    known = {"case_id": case.case_id, "patient_id": case.patient_id, "dataset": case.dataset}
    known |= {"tier": _tier(case), "true_label": label}
    rows = []
    for condition, (picture, outline) in _versions(clean, zlib.crc32(case.case_id.encode())):
        result = job.serving.pipeline.analyze(_as_upload(picture, scan))
        answer = result.analysis.model_dump(include={"verdict", "ood_score", "sequence", "label"})
        counts = {} if truth is None else overlap_counts(outline[None] > 0, result.mask)
        rows.append(known | condition | answer | counts)
    return rows


def _versions(clean: Pair, seed: int) -> Iterator[tuple[Cells, Pair]]:
    """Yield the clean slice, then each damage at each strength.

    Every strength of a damage gets the same random draws, so that only the strength differs.
    """
    yield {"damage": CLEAN, "level": 0}, clean
    for damage in DAMAGES:
        for level, strength in enumerate(damage.strengths, start=1):
            damaged = damage.apply(*clean, strength, np.random.default_rng(seed))
            yield {"damage": damage.name, "level": level}, damaged


def _as_upload(picture: np.ndarray, original: Scan) -> Scan:
    scan = read_picture(original.source, io.BytesIO(cv2.imencode(".png", picture)[1].tobytes()))
    return replace(scan, spacing=original.spacing, age_years=original.age_years)
