"""Training the serving tumour network further on a site's reviewed scans."""

import math
import shutil
from collections import Counter
from pathlib import Path

import numpy as np

from candidscan.bench.cards.calibration import FITTED_ON
from candidscan.bench.cards.comparing import TRAINED_FILE, pixel_hash
from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import trainable_cases
from candidscan.bench.running.jobs import Track, job_key
from candidscan.data.errors import UnreadableError
from candidscan.data.tables.manifest import Case, read_manifest
from candidscan.data.vocabulary import Label
from candidscan.inference.analysis import OUTLINE_ON
from candidscan.inference.pipeline import Pipeline
from candidscan.models import card as cards
from candidscan.models.bundle import (
    FLOATS_FILE,
    GATE,
    SHIPPED,
    TUMOUR,
    WEIGHTS_FILE,
    Bundle,
    weights_hash,
    write_card,
)
from candidscan.training.tumour.batches import TumourSlices
from candidscan.training.tumour.bundle import RANGE_CASES, export_tumour
from candidscan.training.tumour.configuration import (
    SHIPPED_CONFIGURATION,
    Configuration,
    Schedule,
    Source,
)
from candidscan.training.tumour.examples import read_examples
from candidscan.training.tumour.fit import RunFolder, fit
from candidscan.training.tumour.network import TumourNet

BATCH = 24
# A tenth of a full run's rates. At the full ones, a few hundred steps undo what that run learned.
RATE, ENCODER_RATE = 6e-5, 9e-5
SITE_SHARE = 25
"""Beside the corpus's 100, so a fifth of each batch."""
TUNED_SHARE = 0.5
"""The candidate's weights lie this far from the starting ones toward the tuned ones.

After Wortsman et al., 2022. On validation patients, the tuned weights alone forgot more.
"""
HELD_BACK = ("regression", "test")
FITTED = [name for names in FITTED_ON for name in names]
CREDIT = "Scans that this site's users gave for training, labelled by its reviewers."


def finetune(
    pipeline: Pipeline,
    manifest: Path,
    out: Path,
    *,
    corpus: Path | None,
    steps: int,
    seed: int,
    track: Track,
) -> None:
    """`out` becomes a folder of bundles. A stopped run goes on from the checkpoint in it."""
    cases, start = _trainable(manifest), starting_bundle(pipeline)
    site = _as_source(manifest, cases)
    own = [
        each for case in track(cases, "Scans", len(cases)) for each in read_examples(site, [case])
    ]
    if not own:
        raise UnreadableError(str(manifest), "no row has a slice to learn from")
    if not corpus and len({each.present for each in own}) < 2:
        cause = "it needs slices with and without a tumour, or the corpus beside it"
        raise UnreadableError(str(manifest), cause)
    known = Configuration.read(SHIPPED_CONFIGURATION).cases(corpus, Split.TRAIN) if corpus else []
    slices = TumourSlices([*own, *(each for source in known for each in read_examples(*source))])

    schedule = Schedule(
        seed=seed,
        steps=steps,
        batch=BATCH,
        input_px=start.card.input_px,
        rate=RATE,
        encoder_rate=ENCODER_RATE,
        freeze_first_layers=True,
        freeze_batch_norm=True,
    )
    folder = RunFolder(out / f"run-{job_key((start.card.key, bool(corpus), schedule), [manifest])}")
    folder.claim({})
    starting_weights = start.folder / FLOATS_FILE
    fitting = fit(TumourNet.load(starting_weights), slices, [], schedule, folder)
    for _ in track(fitting, "Training", steps - folder.steps_done()):
        pass
    weights = out / TUMOUR / WEIGHTS_FILE
    weights.parent.mkdir(exist_ok=True)
    drawn = np.random.default_rng(seed).permutation(len(slices.examples))[:RANGE_CASES]
    ranges = [slices.examples[index] for index in drawn]
    network = TumourNet.between(starting_weights, folder.best, TUNED_SHARE)
    export_tumour(network, weights, ranges, schedule.input_px)

    patients = len({each.case.patient_id for each in own})
    write_card(weights.parent, _card(start.card, weights.parent, patients, steps * BATCH))
    earlier = start.folder / TRAINED_FILE
    hashes = {pixel_hash(case) for case in cases}
    hashes |= set(earlier.read_text().split() if earlier.exists() else ())
    (weights.parent / TRAINED_FILE).write_text("\n".join(sorted(hashes)) + "\n")
    shutil.copytree(pipeline.gate.bundle.folder, out / GATE, dirs_exist_ok=True)
    shutil.rmtree(folder.path)


def starting_bundle(pipeline: Pipeline) -> Bundle:
    """The serving model, or the shipped one if that lacks the float weights of this network."""
    serving = pipeline.tumour.bundle
    is_trainable = TumourNet.is_whole_in(serving.folder / FLOATS_FILE)
    return serving if is_trainable else Bundle.open(SHIPPED / TUMOUR)


def _trainable(manifest: Path) -> list[Case]:
    for case in read_manifest(manifest):
        if case.row.word("split") in HELD_BACK:
            cause = f"line {case.row.line} is held back for testing, and is never trained on"
            raise UnreadableError(str(manifest), cause)
        if case.label not in list(Label):
            raise case.row.wrong("label", f"one of {', '.join(Label)}")
    covered = (*OUTLINE_ON, "")
    return [case for case in trainable_cases(manifest) if case.text("sequence") in covered]


def _as_source(manifest: Path, cases: list[Case]) -> Source:
    """Each label counts by the square root of its rows. A reporter may outline only some slices."""
    roots = {label: math.sqrt(count) for label, count in Counter(c.label for c in cases).items()}
    shares = {label: SITE_SHARE * root / sum(roots.values()) for label, root in roots.items()}
    return Source(manifest=manifest, credit=CREDIT, shares=shares, partial_outlines=True)


def _card(start: cards.ModelCard, folder: Path, patients: int, samples: int) -> cards.ModelCard:
    """The figures, calibration and training record were the starting model's, so they go."""
    slices = f"{samples:,} more slices, drawn also from {patients} reviewed cases of this site"
    changes = {
        "weights_sha256": weights_hash(folder),
        "thresholds": {
            name: value for name, value in start.thresholds.items() if name not in FITTED
        },
        "method": f"{start.method} Then trained on {slices}.",
        "sources": (*start.sources, cards.Source(name="field", credit=CREDIT, patients=patients)),
        "reliability": None,
        "training": None,
        "metrics": (),
        "measured_with": {},
    }
    return start.model_copy(update=changes)
