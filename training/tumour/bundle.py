"""Training the tumour network by its configuration, and writing its bundle."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from candidscan.bench.datasets.partition import Split
from candidscan.inference.marking import (
    DOUBT_ALONE_FROM,
    DOUBT_FROM,
    MARK_ALONE_FROM,
    MARK_FROM,
    MARK_STRONGEST_FROM,
)
from candidscan.inference.networks.probability import NAME_FROM, OTHER_FROM
from candidscan.inference.networks.tumour import MIRROR_FROM, SEQUENCE_INPUTS
from candidscan.models.bundle import FLOATS_FILE, TUMOUR, write_card
from candidscan.models.card import Training
from candidscan.training.card_text import tumour_card
from candidscan.training.export import quantize_convolutional, to_onnx
from candidscan.training.run import Run
from candidscan.training.tumour.batches import TumourSlices
from candidscan.training.tumour.configuration import Configuration, corpus_sha256
from candidscan.training.tumour.examples import Example, read_examples
from candidscan.training.tumour.fit import RunFolder, fit
from candidscan.training.tumour.network import Served, TumourNet
from candidscan.training.tumour.start import starting_network
from candidscan.training.tumour.validation import MERIT, network_inputs

CURVES_FILE = "curves.csv"
RANGE_CASES = 200
"""So many rows show the quantizer the range of each activation."""
# Chosen on validation patients. They have too few tumours of other kinds for a fit.
FIXED_THRESHOLDS = {MIRROR_FROM: 0.3, OTHER_FROM: 0.3, NAME_FROM: 0.6}
UNCALIBRATED_THRESHOLDS = {
    **{MARK_ALONE_FROM: 0.5, MARK_STRONGEST_FROM: 0.9, MARK_FROM: 0.9},
    **{DOUBT_ALONE_FROM: 0.3, DOUBT_FROM: 0.7},
}


def train_tumour(run: Run, configuration: Configuration) -> None:
    """Train until the schedule ends, and write the best weights as a bundle to be calibrated."""
    schedule, folder = configuration.schedule, RunFolder(run.work / TUMOUR)
    training = configuration.cases(run.corpus, Split.TRAIN)
    validation = configuration.cases(run.corpus, Split.VALIDATION)
    network, start = starting_network(configuration.start, run.work)
    record = {
        "configuration": configuration.model_dump(mode="json", exclude_defaults=True),
        "corpus_sha256": corpus_sha256([case for _, own in training + validation for case in own]),
        "start_sha256": start and start.card.weights_sha256,
    }
    folder.claim(record)
    steps_left = schedule.steps - folder.steps_done()
    if steps_left:
        slices = TumourSlices([each for source in training for each in read_examples(*source)])
        unseen = [
            each for source in validation for each in read_examples(*source, reformatted=False)
        ]
        for _ in run.track(fit(network, slices, unseen, schedule, folder), "Training", steps_left):
            pass

    rows = [(source, case) for source, own in training for case in own]
    sample = [rows[each] for each in np.random.default_rng(0).permutation(len(rows))[:RANGE_CASES]]
    ranges = [each for source, case in sample for each in read_examples(source, [case])]
    weights = run.weights_file(TUMOUR)
    export_tumour(TumourNet.load(folder.best), weights, ranges, schedule.input_px)

    curves = pd.read_csv(folder.curves)
    curves.to_csv(weights.with_name(CURVES_FILE), index=False, lineterminator="\n")
    best = curves.loc[curves[MERIT][::-1].idxmax()] if MERIT in curves else curves.iloc[-1]
    record["configuration"] = configuration.model_dump(mode="json", exclude_none=True)
    made = Training(**record, best_step=int(best.step), core_minutes=curves.core_minutes.max())
    card = tumour_card(weights.parent, configuration, training, made, start.card if start else None)
    thresholds = FIXED_THRESHOLDS | UNCALIBRATED_THRESHOLDS
    write_card(weights.parent, card.model_copy(update={"thresholds": thresholds}))


def export_tumour(
    network: TumourNet, weights: Path, ranges: Sequence[Example], size_px: int
) -> None:
    """Write the float weights beside `weights`, and the 8-bit file from exactly those."""
    floats = weights.with_name(FLOATS_FILE)
    network.save(floats)
    shapes = {"image": (1, 1, size_px, size_px), "sequence": (1, len(SEQUENCE_INPUTS))}
    exported = to_onnx(Served(TumourNet.load(floats)), shapes, ["outline", "presence", "type"])
    feeds = (
        dict(
            zip(shapes, (tensor.numpy() for tensor in network_inputs([each], size_px)), strict=True)
        )
        for each in ranges
    )
    quantize_convolutional(exported, weights, feeds)
