"""Checking and measuring someone else's network, before it may serve."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from candidscan.bench.cards.added import KEPT_LABEL, STUDY_LABEL, score_added
from candidscan.bench.cards.measuring import store_measured
from candidscan.bench.datasets.partition import Split
from candidscan.bench.running.onnx_file import OnnxFile, completed, pack
from candidscan.bench.running.predict import Failure, Prediction, answered, predict
from candidscan.bench.running.uploads import group_series
from candidscan.bench.scoring.boxes import read_boxes
from candidscan.bench.scoring.inputs.labels import check_findings, with_certain_labels
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.label_maps import read_label_map
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.table import YES
from candidscan.data.vocabulary import Label, Sequence
from candidscan.inference.networks.added import SLIDING, AddedModel
from candidscan.inference.networks.candidates import Progress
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
from candidscan.models.tier import Tier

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
NEVER_NONE = (
    "It cannot say “no tumour”, and gives a healthy scan one of its classes too. So it has no "
    "sensitivity or specificity, and its figures hold only for scans known to show such a lesion."
)
ONLY_WHOLE_STUDIES = (
    "It reads only a study that has all its sequences in register. It was measured on studies "
    "that have them all, and one that could not be registered counts as a miss."
)


def add_model(
    weights: Path,
    described: Description,
    cases: list[Case] | Mapping[Tier, list[Case]],
    *,
    registry: Registry,
    bundles: Path,
    progress: Progress = lambda _done, _total: None,
) -> ModelCard:
    """Check and measure someone else's network, and add it to the registry.

    `cases` are those of the description's `test_tier`, or of each of its tiers. Only those that
    `held_out` gives are measured. Nothing changes in the registry unless every step succeeds.
    `progress` is told of the cases done, again after each slice or window.
    """
    manifests = cases if isinstance(cases, Mapping) else {described.test_tier: cases}
    _check_tiers(manifests, described)
    with registry.adding(described.name) as folder:
        pack(weights, folder / WEIGHTS_FILE)
        network = OnnxFile(folder / WEIGHTS_FILE)
        described = completed(described, network)
        progress(0, sum(map(len, manifests.values())))  # trying a 3D network has taken a while
        usable = {tier: _usable(manifests[tier], described) for tier in described.tiers}
        write_card(folder, _card(folder, described))
        model, pipeline = AddedModel(Bundle.open(folder), network), Pipeline(bundles)
        tables = [_measured(pipeline, model, *each, progress) for each in usable.items()]
        if not network.responds:
            raise BundleError("the network gives the same answer to every image")
        hashes = {GATE: pipeline.gate.card.weights_sha256, described.name: weights_hash(folder)}
        store_measured(model.bundle, pd.concat(tables), hashes)
        return Bundle.open(folder).card


def _check_tiers(manifests: Mapping[Tier, list[Case]], described: Description) -> None:
    if set(manifests) != set(described.tiers):
        raise BundleError(
            f"test_data: it describes {' and '.join(described.tiers)} cases, and the manifests "
            f"are {' and '.join(manifests)}; give a text and a manifest for each tier"
        )
    images = [{case.image.resolve() for case in cases} for cases in manifests.values()]
    if images[1:] and (shared := set.intersection(*images)):
        raise UnreadableError(str(min(shared)), "it is in the manifests of both tiers")


def _measured(
    pipeline: Pipeline, model: AddedModel, tier: Tier, cases: list[Case], progress: Progress
) -> pd.DataFrame:
    """Return a tier's rows of the card's table.

    That is public, so numbers replace the manifest's IDs.
    """
    described, done = model.description, 0
    reasons: list[str] = []

    def supplied(case: Case) -> Supplied:
        return Supplied(sequence=Sequence(case.text("sequence")))

    def report(*_: int) -> None:
        progress(done, len(cases))

    def answers() -> Iterator[Prediction | Failure]:
        nonlocal done
        for answer in predict(pipeline, cases, supplied, model, report):
            done += 1
            report()
            reasons.extend(answered(answer).series.reasons[:1])
            yield answer

    table = score_added(answers(), described, cases, tier)
    if table.label.isna().all():
        raise BundleError(f"it answered none of the {tier} cases. Of the first: {reasons[0]}")
    numbered = {
        name: pd.factorize(table[name])[0] + 1 for name in ("upload", "case_id", "patient_id")
    }
    return table.assign(**numbered)


def held_out(cases: list[Case]) -> list[Case]:
    """Return the cases that a card may be measured on.

    Training rows are left out, and so are validation rows where there are test rows. Each takes
    the other rows of its patient, series and image with it. Raises UnreadableError if none is left.
    """
    splits = [_split_of(case) for case in cases]
    seen = {Split.TRAIN, Split.VALIDATION} if Split.TEST in splits else {Split.TRAIN}

    def identities(case: Case) -> set[object]:
        series = case.text("series_id")
        return {case.patient_id, case.image.resolve(), ("series", series or case.case_id)}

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


def _sequence_of(case: Case, described: Description) -> str:
    """Return the row's sequence, in our spelling if the model is for that sequence."""
    if stated := case.row.word("sequence"):
        return next((name for name in described.sequences if name.lower() == stated), stated)
    if described.sequences[1:]:
        raise case.row.wrong("sequence", f"one of {', '.join(described.sequences)}")
    return described.sequences[0]


def _usable(cases: list[Case], described: Description) -> list[Case]:
    """Return the rows to measure on, each with its label, sequence and study in our words."""
    table = str(cases[0].row.table)
    cases = with_certain_labels([_relabelled(case, described) for case in held_out(cases)])
    check_findings(cases)
    cases = [case.with_cells(sequence=_sequence_of(case, described)) for case in cases]
    stated = {case.text("sequence") for case in cases}
    if lacking := [name for name in described.sequences if name not in stated]:
        cause = f"no row has the sequence {lacking[0]}, so the model cannot be measured on it"
        raise UnreadableError(table, cause)
    if not (cases := list(_read_of_studies(cases, described))):
        cause = "no study has all its sequences; a study's rows share a patient_id or a study_id"
        raise UnreadableError(table, cause)
    for case in cases:
        if not _has_reference(case):
            raise case.row.wrong("label", "filled where a row has neither a mask nor lesions")
        _check_label(case, described)
    is_named = any((case.text(KEPT_LABEL) or case.label) in described.classes for case in cases)
    if not (is_named or described.can_say_none):
        cause = f"no row's label is one of the model's classes, {', '.join(described.classes)}"
        raise UnreadableError(table, cause)
    return cases


def _has_reference(case: Case) -> bool:
    return bool(case.label or case.mask or read_boxes(case.row) is not None)


def _read_of_studies(cases: list[Case], described: Description) -> Iterator[Case]:
    """Yield the rows that the model reads, each with its study and that study's truth.

    For a model of single series, a tumour on a sequence that it does not read counts too. For one
    that reads several together, a series with no reference takes its study's truth.
    """
    if described.together:
        cases = [case for case in cases if case.text("sequence") in described.sequences]
    for study in group_series(cases, strict=described.together):
        rows = [case for series in study for case in series]
        known = list(filter(_has_reference, rows))
        label = Label.TUMOUR if any(map(_finding_of, known)) else Label.NONE if known else ""
        cells = {"study_id": rows[0].case_id, STUDY_LABEL: label}
        if not described.together:
            read = (case for case in rows if case.text("sequence") in described.sequences)
            yield from (case.with_cells(**cells) for case in read)
        elif len(study) == len(described.sequences):
            for case in rows:
                own = case.label if _has_reference(case) else label
                yield case.with_cells(**cells, patient_id=rows[0].patient_id, label=own)


def _finding_of(case: Case) -> bool:
    if case.label:
        return case.label != Label.NONE
    return bool(read_label_map(case.mask).voxels.any() if case.mask else read_boxes(case.row))


def _relabelled(case: Case, described: Description) -> Case:
    """Read a row's label as the description maps it. A kept name goes into a column of its own."""
    own = dict(zip(map(str.lower, described.own_labels), described.labels, strict=False))
    label = case.label if described.parts else own.get(case.label, case.label)
    if len(own) == 2 and (case.label, label) in (("1", Label.NONE), ("0", Label.TUMOUR)):
        raise case.row.wrong("label", "a word, since the network's class 1 is no tumour")
    kept = {name.lower(): name for name in described.classes if name not in list(Label)}
    name = kept.get(label.lower(), "")
    return case.with_cells(label=Label.TUMOUR if name else label, **{KEPT_LABEL: name})


def _check_label(case: Case, described: Description) -> None:
    """Raise UnreadableError if the label says the opposite of the mask or the boxes."""
    boxes = read_boxes(case.row)
    outlined = [] if boxes is None else [bool(boxes)]
    if case.mask:
        values = np.unique(read_label_map(case.mask).voxels)
        outlined.append(bool(values.any()))
        if described.parts and not described.core_values and np.count_nonzero(values) > 1:
            listed = ", ".join(f"{each:g}" for each in values[values > 0][:12])
            raise BundleError(f"core_values: a mask holds {listed}; say which of them are the core")
    if case.label == Label.NONE and any(outlined):
        raise case.row.wrong("label", "what its outline says: that holds a lesion")
    if case.label not in ("", Label.NONE) and not all(outlined) and not case.row.file("uncertain"):
        raise case.row.wrong("label", "what its outline says: that is empty")


def _card(folder: Path, described: Description) -> ModelCard:
    assert isinstance(described.size_px, tuple)
    read = "slice by slice" if len(described.size_px) == 2 else "on whole volumes"
    read += " by sliding window" * (described.framing in SLIDING)
    limits = [NEVER_NONE] * (not described.can_say_none) + [ONLY_WHOLE_STUDIES] * described.together
    return ModelCard(
        name=described.name,
        title=f"Added {described.kind} {described.name}",
        weights_sha256=weights_hash(folder),
        input_px=max(described.size_px),
        thresholds={"mark_from": described.threshold},
        intended_use=described.intended_use,
        method=(
            f"An ONNX {described.kind} for {', '.join(described.sequences)}"
            f"{' together' * described.together}, run {read}. "
            f"Training data: {described.training_data}"
        ),
        limits=(*limits, *described.limits, *OWN_LIMITS),
        sources=(),
        terms=described.terms,
        population=described.population,
        reference_standard=described.reference_standard,
        description=described,
    )
