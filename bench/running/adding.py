"""Checking and measuring someone else's network, before it may serve."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from candidscan.bench.cards.cases import score_cases
from candidscan.bench.cards.measuring import store_measured
from candidscan.bench.datasets.partition import Split
from candidscan.bench.running.jobs import Track
from candidscan.bench.running.predict import predict
from candidscan.bench.scoring.boxes import read_boxes
from candidscan.bench.scoring.inputs.labels import check_findings, with_certain_labels
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.label_maps import read_label_map
from candidscan.data.readers.reading import read_one
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.table import YES
from candidscan.data.vocabulary import Label, Sequence
from candidscan.inference.networks.added import AddedModel
from candidscan.inference.networks.runtime import ForeignNetwork
from candidscan.inference.pipeline import Pipeline
from candidscan.inference.supplied import Supplied
from candidscan.models.bundle import (
    GATE,
    WEIGHTS_FILE,
    Bundle,
    BundleError,
    weights_hash,
    write_card,
)
from candidscan.models.card import ModelCard
from candidscan.models.description import Description
from candidscan.models.registry import Registry

PROBED_CASES = 20
SPLIT_WORDS = {
    Split.TRAIN: re.compile(r"(?<!un)train|^(tr|trn|fit|learn(ing)?)$"),
    Split.VALIDATION: re.compile(r"^(val|dev|tun[ei]|calib)"),
    Split.TEST: re.compile(r"test|^(ts|te)$|h[eo]ld.?out|external|eval"),
}
SPLIT_COLUMN = re.compile(
    r"(.*_)?(split|set|subset|partition|fold|phase|usage|cohort|group)s?(_.*)?"
)
OWN_LIMITS = (
    "Its texts and its tier are as stated by whoever added it. Whether its test patients were "
    "kept from its training was not checked.",
    "Its scores are not calibrated.",
    "It was measured with each case's sequence given. An upload whose sequence is recognized "
    "wrongly goes to another model.",
)


def add_model(
    weights: Path,
    described: Description,
    cases: list[Case],
    *,
    registry: Registry,
    bundles: Path,
    track: Track,
) -> ModelCard:
    """Check and measure someone else's network, and add it to the registry.

    Only the cases that `held_out` gives are measured. Nothing changes in the registry unless
    every step succeeds.
    """
    cases = with_certain_labels(held_out(cases))
    check_findings(cases)
    sequences = {case.case_id: _sequence_of(case, described) for case in cases}
    cases = _usable([case for case in cases if sequences[case.case_id]], described, cases[0])
    with registry.adding(described.name) as folder:
        shutil.copyfile(weights, folder / WEIGHTS_FILE)
        write_card(folder, _card(folder, described))
        model = AddedModel(Bundle.open(folder))
        _check_responds(model, cases)
        pipeline = Pipeline(bundles, lambda: dict.fromkeys(described.sequences, model))
        answers = predict(pipeline, cases, lambda case: Supplied(sequence=sequences[case.case_id]))
        table = score_cases(track(answers, "Measuring", len(cases)))
        if table.label.isna().all():
            raise BundleError("the input check refused every case, so nothing could be measured")
        table = _without_names(table.assign(true_sequence=table.case_id.map(sequences)))
        hashes = {GATE: pipeline.gate.card.weights_sha256, described.name: weights_hash(folder)}
        store_measured(model.bundle, table.assign(dataset=described.name), hashes)
        return Bundle.open(folder).card


def held_out(cases: list[Case]) -> list[Case]:
    """Return the cases that a card may be measured on.

    Training rows are left out, and so are validation rows where there are test rows. Each takes
    the other rows of its patient, series and image with it. Raises UnreadableError if none is left.
    """
    splits = [_split_of(case) for case in cases]
    seen = {Split.TRAIN, Split.VALIDATION} if Split.TEST in splits else {Split.TRAIN}

    def identities(case: Case) -> set[object]:
        series = case.text("series_id")
        return {
            case.patient_id.casefold(),
            case.image.resolve(),
            ("series", series or case.case_id),
        }

    pairs = zip(cases, splits, strict=True)
    used = {each for case, split in pairs if split in seen for each in identities(case)}
    kept = [case for case in cases if used.isdisjoint(identities(case))]
    if not kept:
        cause = "every row's split is train, or its patient is in such a row; a card needs cases "
        raise UnreadableError(str(cases[0].row.table), f"{cause}that the model was not trained on")
    return kept


def _split_of(case: Case) -> Split | None:
    """Return the split that the row states, under any usual heading."""
    row = case.row
    for column in ("is_train", "is_training", "train", "training"):
        if row.word(column) in YES:
            return Split.TRAIN
    columns = filter(SPLIT_COLUMN.fullmatch, row.cells)
    words = [row.word(column) for column in columns]
    split = next((x for x, known in SPLIT_WORDS.items() if any(map(known.search, words))), None)
    if split is None and row.word("split"):
        raise row.wrong("split", "train, validation or test")
    return split


def _sequence_of(case: Case, described: Description) -> Sequence | None:
    """Return the row's sequence, or None if the model is not for that sequence."""
    if stated := case.row.word("sequence"):
        return next((name for name in described.sequences if name.lower() == stated), None)
    if described.sequences[1:]:
        raise case.row.wrong("sequence", f"one of {', '.join(described.sequences)}")
    return described.sequences[0]


def _usable(cases: list[Case], described: Description, first: Case) -> list[Case]:
    measured = {_sequence_of(case, described) for case in cases}
    if lacking := [name for name in described.sequences if name not in measured]:
        cause = f"no row has the sequence {lacking[0]}, so the model cannot be measured on it"
        raise UnreadableError(str(first.row.table), cause)
    for case in cases:
        if not (case.label or case.mask or read_boxes(case.row) is not None):
            raise case.row.wrong("label", "filled where a row has neither a mask nor lesions")
        _check_label(case)
    return cases


def _check_label(case: Case) -> None:
    """Raise UnreadableError if the label says the opposite of the mask or the boxes."""
    if not case.label:
        return
    boxes = read_boxes(case.row)
    outlined = [] if boxes is None else [bool(boxes)]
    if case.mask:
        outlined.append(bool(read_label_map(case.mask).voxels.any()))
    if case.label == Label.NONE and any(outlined):
        raise case.row.wrong("label", "what its outline says: that holds a lesion")
    if case.label != Label.NONE and not all(outlined) and not case.row.file("uncertain"):
        raise case.row.wrong("label", "what its outline says: that is empty")


def _card(folder: Path, described: Description) -> ModelCard:
    sides = ForeignNetwork(folder / WEIGHTS_FILE, described.output).fixed_sides
    sides |= {described.size_px} if described.size_px else set()
    if len(sides) != 1:
        cause = f"it and size_px give the sides {sorted(sides)}" if sides else "set size_px"
        raise BundleError(f"the network needs one square input size: {cause}")
    return ModelCard(
        name=described.name,
        title=f"Added {described.kind} {described.name}",
        weights_sha256=weights_hash(folder),
        input_px=sides.pop(),
        thresholds={"mark_from": described.threshold},
        intended_use=described.intended_use,
        method=(
            f"An ONNX {described.kind} for {', '.join(described.sequences)}, run slice by slice. "
            f"Training data: {described.training_data}"
        ),
        limits=(*described.limits, *OWN_LIMITS),
        sources=(),
        terms=described.terms,
        population=described.population,
        reference_standard=described.reference_standard,
        description=described,
    )


def _check_responds(model: AddedModel, cases: list[Case]) -> None:
    """Raise BundleError if the network gives every picture the same answer.

    Weights that were lost in export do that.
    """
    seen = set()
    for case in cases[:: -(-len(cases) // PROBED_CASES)]:
        scan = read_one(case.image)
        for shown in (scan, replace(scan, voxels=np.ascontiguousarray(scan.voxels[:, ::-1]))):
            seen.add(model.read_slice(shown, len(scan.voxels) // 2).evidence.tobytes())
        if len(seen) > 1:
            return
    raise BundleError("the network gives the same answer to every image")


def _without_names(table: pd.DataFrame) -> pd.DataFrame:
    """Replace the manifest's own names and notes, since the table is offered on the public page."""
    numbered = {
        name: pd.factorize(table[name])[0] + 1 for name in ("upload", "case_id", "patient_id")
    }
    known = table.true_label.where(table.true_label.isin(list(Label)), Label.TUMOUR)
    return table.assign(**numbered, true_label=known, note="")
