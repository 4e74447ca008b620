"""Fitting the gate's heads and thresholds, and writing its bundle."""

from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, cross_val_predict
from torch.nn import functional

from candidscan.bench.datasets.partition import Split
from candidscan.bench.datasets.splits import TUMOUR_SOURCES
from candidscan.data.readers.reading import read_one
from candidscan.data.vocabulary import Sequence
from candidscan.inference.gate.model import SEQUENCE_OUTPUTS
from candidscan.inference.networks.normalize import normalize_slice
from candidscan.inference.networks.runtime import Network
from candidscan.models.bundle import GATE, write_card
from candidscan.training.card_text import gate_card
from candidscan.training.export import store_rounded_weights, to_onnx
from candidscan.training.gate.data import (
    DRAWING_COUNT,
    VIEWS,
    plan_views,
    views,
    without_end_slices,
)
from candidscan.training.gate.heads import as_module, brain_head, sequence_head
from candidscan.training.gate.network import INPUT_PX, GateEncoder, GateNetwork
from candidscan.training.gate.sequence import fit_contrast
from candidscan.training.run import Run

ENCODED_TOGETHER = 8
BANK_SLICES = 2000
# Teaching images stand in for other hospitals: these shares of them are refused, or doubted.
REFUSED_SHARE = 0.07
DOUBTED_SHARE = 0.12
NOVEL_SHARE = 0.025
NOVELTY_SLICES = 400
MIXED_SEQUENCES = {"feltrin": (Sequence.T1C, Sequence.T1, Sequence.T2)}


@dataclass(frozen=True, eq=False)
class Views:
    features: NDArray[np.float32]
    halved: NDArray[np.uint8]
    sources: NDArray[np.str_]
    sequences: NDArray[np.str_]
    """Empty for what is not brain MRI."""
    altered: NDArray[np.bool_]
    patients: NDArray[np.str_]


def train_gate(run: Run) -> None:
    encoder = GateEncoder().eval()
    seen = _encode_views(run, encoder)
    stated = seen.sequences[:, None] == np.array(SEQUENCE_OUTPUTS)
    possible = stated.copy()
    for source, sequences in MIXED_SEQUENCES.items():
        possible[seen.sources == source] = np.isin(SEQUENCE_OUTPUTS, sequences)
    named, usable = stated.any(axis=1), possible.any(axis=1)
    familiar = seen.features[np.isin(seen.sources, TUMOUR_SOURCES) & ~seen.altered]
    network = GateNetwork(
        encoder,
        brain=as_module(brain_head(run.seed).fit(seen.features, seen.sequences != "")),
        sequence=as_module(sequence_head().fit(seen.features[named], stated[named].argmax(axis=1))),
        contrast=fit_contrast(
            seen.halved[usable], possible[usable], seed=run.seed, track=run.track
        ),
        bank=np.random.default_rng(run.seed).permutation(familiar)[:BANK_SLICES],
    )
    outputs, weights = ["brain", "sequence", "novelty", "embedding"], run.weights_file(GATE)
    store_rounded_weights(to_onnx(network, {"image": (1, 1, INPUT_PX, INPUT_PX)}, outputs), weights)

    thresholds = _brain_thresholds(seen, run.seed)
    thresholds["novel_above"] = _novelty_threshold(run, weights)
    cases = run.cases(Split.TRAIN, VIEWS)
    card = gate_card(weights.parent, cases, input_px=INPUT_PX, thresholds=thresholds)
    write_card(weights.parent, card)


@torch.no_grad()
def _encode_views(run: Run, encoder: GateEncoder) -> Views:
    cache = run.work_file("gate-views.npz")
    if not cache.exists():
        rng = np.random.default_rng(run.seed)
        plan = plan_views(run.cases(Split.TRAIN, VIEWS), rng)
        stream = iter(run.track(views(plan, rng), "Gate features", len(plan) + DRAWING_COUNT))
        rows: list[tuple[object, ...]] = []
        while batch := list(islice(stream, ENCODED_TOGETHER)):
            images = torch.from_numpy(np.array([view.image for view in batch]))[:, None]
            with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
                features = encoder(images).float().numpy()
            halved = (255 * functional.avg_pool2d(images, 2)[:, 0]).byte().numpy()
            rows += [
                (*pixels, view.source, str(view.sequence), view.altered)
                for *pixels, view in zip(features, halved, batch, strict=True)
            ]
        patients = [case.patient_id for case, _ in plan]
        patients += [f"drawing-{number}" for number in range(DRAWING_COUNT)]
        columns = map(np.array, (*zip(*rows, strict=True), patients))
        np.savez(cache, **asdict(Views(*columns)))
    with np.load(cache) as arrays:
        return Views(**arrays)


def _brain_thresholds(seen: Views, seed: int) -> dict[str, float]:
    """From training patients left out in turn; validation has too few teaching patients."""
    scores = cross_val_predict(
        brain_head(seed),
        seen.features,
        seen.sequences != "",
        groups=seen.patients,
        cv=GroupKFold(5),
        method="predict_proba",
    )[(seen.sources == "teaching") & ~seen.altered, 1]
    refuse, doubt = np.quantile(scores, (REFUSED_SHARE, DOUBTED_SHARE)).tolist()
    return {"refuse_below": round(refuse, 3), "doubt_below": round(doubt, 3)}


def _novelty_threshold(run: Run, weights: Path) -> float:
    network = Network(weights)
    cases = without_end_slices(run.cases(Split.VALIDATION, VIEWS))
    cases = [case for case in cases if case.text("dataset") in TUMOUR_SOURCES]
    cases = cases[:: 1 + len(cases) // NOVELTY_SLICES]
    novelties = [
        network(normalize_slice(read_one(case.image).voxels[0], size_px=INPUT_PX)[0], "novelty")
        for case in run.track(cases, "Gate threshold", len(cases))
    ]
    return round(float(np.quantile(novelties, 1 - NOVEL_SHARE)), 3)
