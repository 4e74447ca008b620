"""What reading a patient's contrast T1 and FLAIR together gains or loses against each alone."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage

from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import cases_in, read_sources
from candidscan.bench.running.jobs import Track
from candidscan.bench.scoring.resampling import Resamples
from candidscan.bench.scoring.statistics import ratio
from candidscan.bench.stored_results import (
    CASES_FILE,
    NAMES,
    SUMMARY_FILE,
    stamp_weights,
    write_cases,
)
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.spreadsheet import write_frame
from candidscan.data.vocabulary import Sequence
from candidscan.experiments.shipped_models.patients import by_patient, read_series
from candidscan.inference.fusion.answer import StudyResult
from candidscan.inference.fusion.fuse import fuse
from candidscan.inference.measure.lesions import TOUCHING
from candidscan.inference.pipeline import Pipeline
from candidscan.inference.registration.volume import moved_mask, placement
from candidscan.inference.supplied import Supplied
from candidscan.models.tier import Tier

READINGS = ("contrast T1 alone", "FLAIR alone", "every mark of both", "study")
MEASURES = {
    "found": "Tumour found",
    "false_lesions": "False lesions for each patient",
    "dice": "Dice of the whole abnormality",
}
TRUE_FROM = 0.1
"""The share of a mark that must lie in the true whole abnormality."""

Mask = NDArray[np.bool_]


def run_fusion_experiment(
    corpus: Path, pipeline: Pipeline, out: Path, track: Track, *, validation: bool = False
) -> None:
    """On test and external patients, or on the validation patients that the rules came from."""
    development = read_sources(corpus, ["brats18", "lgg"])
    tiers: dict[str, list[Case]] = {"validation": cases_in(Split.VALIDATION, development)}
    if not validation:
        external = read_sources(corpus, ["brats-africa"])
        tiers = {Tier.DEVELOPMENT: cases_in(Split.TEST, development), Tier.EXTERNAL: external}
    patients = [(tier, own) for tier, cases in tiers.items() for own in by_patient(cases).values()]
    rows = [
        {"tier": tier, "patient_id": own[0].patient_id} | row
        for tier, own in track(patients, "Patients", len(patients))
        for row in _readings(pipeline, own)
    ]
    out.mkdir(parents=True, exist_ok=True)
    write_cases(out, pd.DataFrame(rows))
    stamp_weights(out, pipeline.cards)
    write_frame(out / SUMMARY_FILE, summarize_fusion(out))


def summarize_fusion(folder: Path) -> pd.DataFrame:
    """Each `measure`'s mean over patients with its interval, by `tier` and `reading`."""
    cases, rows = pd.read_csv(folder / CASES_FILE, dtype=NAMES), []
    for (tier, reading), own in cases.groupby(["tier", "reading"], sort=False):
        for column, words in MEASURES.items():
            if own[column].notna().all():
                draws = Resamples(own.patient_id).draw(ratio(own[column].to_numpy(float), 1))
                is_share, is_count = column == "found", column == "false_lesions"
                figure = draws.figure(is_share=is_share, is_count=is_count)
                row = {"tier": tier, "reading": reading, "measure": words}
                rows.append(row | figure.model_dump())
    return pd.DataFrame(rows)


def _readings(pipeline: Pipeline, patient: list[Case]) -> Iterator[dict[str, object]]:
    """All are scored on the FLAIR's grid, against its true outline."""
    t1c, flair = read_series(patient, Sequence.T1C), read_series(patient, Sequence.FLAIR)
    if not (t1c and flair) or (truth := flair.truth) is None:
        return
    results = [
        pipeline.analyze(each.scan, Supplied(sequence=sequence))
        for each, sequence in ((t1c, Sequence.T1C), (flair, Sequence.FLAIR))
    ]
    core, whole = (
        np.zeros(each.scan.voxels.shape, bool) if each.mask is None else each.mask
        for each in results
    )
    to_t1c = np.linalg.inv(placement(t1c.scan)) @ placement(flair.scan)
    core, study = moved_mask(core, to_t1c, truth.shape), fuse(results, locate=False)
    labels = study.labels_on(1)
    fused = core if labels is None else labels > 0
    scores = [_scores(mask, truth) for mask in (core, whole, core | whole, fused)]
    scores[0]["dice"] = None  # a core is not meant to cover the whole
    scores[-1] |= _about(study)
    for reading, own in zip(READINGS, scores, strict=True):
        yield {"reading": reading} | own


def _scores(mask: Mask, truth: Mask) -> dict[str, object]:
    numbers, _ = ndimage.label(mask, TOUCHING)
    sizes = np.bincount(numbers[mask])[1:]
    is_true = np.bincount(numbers[mask], truth[mask])[1:] >= TRUE_FROM * sizes
    return {
        "found": bool(is_true.any()),
        "false_lesions": int((~is_true).sum()),
        "dice": round(2 * (mask & truth).sum() / (mask.sum() + truth.sum()), 4),
    }


def _about(study: StudyResult) -> dict[str, object]:
    answer = study.answer
    return {
        "registered": all(fit.registered for fit in answer.fits),
        "confirmed": any(lesion.seen_on[1:] for lesion in answer.lesions),
        "dropped": len(answer.dropped),
        "error_risk": answer.error_risk,
    }
