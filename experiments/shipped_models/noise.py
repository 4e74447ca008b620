"""The noise floor: how lesions seem to change when the same head is only scanned again."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import cases_in, read_sources
from candidscan.bench.running.jobs import Track
from candidscan.bench.running.uploads import group_rows, read_upload
from candidscan.bench.stored_results import CASES_FILE, SUMMARY_FILE, stamp_weights, write_cases
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.spreadsheet import write_frame
from candidscan.data.vocabulary import Sequence
from candidscan.experiments.shipped_models.revisits import placed, revisit, seeded
from candidscan.inference.follow.changes import Status
from candidscan.inference.follow.follow_up import follow
from candidscan.inference.pipeline import Pipeline
from candidscan.inference.registration.fit import Fit
from candidscan.inference.registration.rigid import Registration
from candidscan.inference.supplied import Supplied
from candidscan.models.noise_floor import Floor, NoiseFloor, sphere_mm

REVISITS = 2
KEPT = (
    *("status", "earlier_ml", "later_ml", "earlier_product_mm2", "later_product_mm2"),
    *("brightness_change", "scanned_twice"),
)


def run_noise_experiment(corpus: Path, pipeline: Pipeline, out: Path, track: Track) -> NoiseFloor:
    """On validation patients, and for contrast T1, where they are too few, on training ones too."""
    lgg, brats = (read_sources(corpus, [name]) for name in ("lgg", "brats18"))
    chosen = {
        Sequence.FLAIR: cases_in(Split.VALIDATION, lgg + brats),
        Sequence.T1C: cases_in(Split.VALIDATION, brats) + cases_in(Split.TRAIN, brats),
    }
    series = group_rows(
        case for name, cases in chosen.items() for case in cases if case.text("sequence") == name
    )
    rows = [row for each in track(series, "Series", len(series)) for row in _rows(each, pipeline)]
    out.mkdir(parents=True, exist_ok=True)
    write_cases(out, pd.DataFrame(rows))
    stamp_weights(out, pipeline.cards)
    write_frame(out / SUMMARY_FILE, summarize_noise(out))
    return NoiseFloor(weights_sha256=pipeline.tumour.card.weights_sha256, floors=floors_in(out))


def _rows(cases: list[Case], pipeline: Pipeline) -> Iterator[dict[str, object]]:
    """The true motion stands in for registration, whose error `study follow` measures."""
    name, supplied = cases[0].text("series_id"), Supplied(sequence=cases[0].text("sequence"))
    scan, rng = placed(read_upload(cases)), seeded(name)
    first = pipeline.analyze(scan, supplied)
    for number in range(REVISITS):
        again = revisit(scan, rng)
        second = pipeline.analyze(again.scan, supplied)
        known = Registration(second.scan, first.scan, again.to_first_mm, Fit(1, 1, 1))
        pair = {"case_id": f"{name}-{number}", "patient_id": cases[0].patient_id}
        changes = [asdict(each) for each in follow(first, second, known).lesions]
        for change in changes or [dict.fromkeys(KEPT)]:
            yield pair | {"sequence": supplied.sequence} | {key: change[key] for key in KEPT}


def floors_in(folder: Path) -> dict[Sequence, Floor]:
    """From the stored lesions. Marks that came or went count towards the brightness alone."""

    def bound(steps: pd.Series) -> float:
        return round(float(steps.abs().max()), 3)

    floors = {}
    for sequence, own in pd.read_csv(folder / CASES_FILE).groupby("sequence"):
        both = own[own.status == Status.MATCHED]
        products = both[["earlier_product_mm2", "later_product_mm2"]]
        floors[Sequence(str(sequence))] = Floor(
            patients=both.patient_id.nunique(),
            lesions=len(both),
            sphere_mm=bound(both.later_ml.map(sphere_mm) - both.earlier_ml.map(sphere_mm)),
            square_mm=bound(both.later_product_mm2**0.5 - both.earlier_product_mm2**0.5),
            product_ratio=bound(products.max(axis=1) / products.min(axis=1)),
            brightness=bound(own.brightness_change),
        )
    return floors


def summarize_noise(folder: Path) -> pd.DataFrame:
    """Each sequence's floor, and in how many of its pairs a mark came or went."""
    cases = pd.read_csv(folder / CASES_FILE)
    flickers = cases[cases.status.isin([Status.NEW, Status.GONE])]
    return pd.DataFrame(
        {"sequence": str(sequence)}
        | floor.model_dump()
        | {
            name: table.case_id[table.sequence == sequence].nunique()
            for name, table in {"pairs": cases, "pairs_with_new_or_gone": flickers}.items()
        }
        for sequence, floor in floors_in(folder).items()
    )
