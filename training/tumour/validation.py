"""Scoring the network on validation patients while it trains."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from candidscan.bench.scoring.overlap import COUNTS, dice, overlap_counts
from candidscan.data.vocabulary import TUMOUR_TYPES
from candidscan.inference.networks.tumour import OUTLINE_CHANNELS, sequence_input
from candidscan.training.augment import Image
from candidscan.training.tumour.examples import STORED_PX, Example, outline_of

BATCH = 24
STUDY_SENSITIVITY, SLICE_FALSE_ALARMS = 0.97, 0.05
MERIT = "merit"
"""The figure by which the best checkpoint is chosen."""
# Leaving tumour-free studies alone counts as much as the three other kinds of figure together.
MERIT_WEIGHTS = pd.Series({"slice_against_study_auroc": 3, "marked": 1, "dice": 1, "type": 1})


def precision(device: torch.device) -> torch.autocast:
    """Without hardware support, bfloat16 is emulated and far slower than float32."""
    is_fast = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=is_fast)


def network_inputs(examples: Sequence[Example], size_px: int) -> tuple[Tensor, Tensor]:
    """The images and the sequences of these examples, unchanged, as one batch."""
    size = size_px, size_px
    images = [cv2.resize(each.pixels, size, interpolation=cv2.INTER_AREA) for each in examples]
    sequences = [sequence_input(each.sequence) for each in examples]
    return torch.from_numpy(np.stack(images))[:, None], torch.from_numpy(np.stack(sequences))


def answers(
    network: nn.Module, examples: Sequence[Example], size_px: int
) -> Iterator[tuple[Image, Image, NDArray[np.float32]]]:
    """Each example's outline scores by channel, its presence scores and its type scores."""
    device = next(network.parameters()).device
    for first in range(0, len(examples), BATCH):
        inputs = network_inputs(examples[first : first + BATCH], size_px)
        with torch.no_grad(), precision(device):
            outline, presence, types = network(*(each.to(device) for each in inputs))
        outline, presence = (
            nn.functional.interpolate(each.float(), STORED_PX, mode="bilinear").sigmoid().cpu()
            for each in (outline, presence)
        )
        yield from zip(outline.numpy(), presence.numpy(), types.cpu().numpy(), strict=True)


def slice_table(network: nn.Module, examples: Sequence[Example], size_px: int) -> pd.DataFrame:
    """One row for each slice, with its score, its overlap counts and whether its type is right."""
    rows = []
    for example, (outline, presence, types) in zip(
        examples, answers(network, examples, size_px), strict=True
    ):
        case, shown = example.case, outline_of(example.case)
        channel = OUTLINE_CHANNELS.index(shown) if shown else 0
        row = {
            "source": case.dataset,
            "sequence": example.sequence,
            "patient": case.patient_id,
            "present": example.present,
            "score": float((outline * presence)[channel].max()),
        }
        if not example.present or (case.mask and not example.source.boxes):
            marked = (outline[channel] > 0.5) & (presence[channel].max() > 0.5)
            row |= overlap_counts(example.areas[..., channel] > 127, marked)
        if 0 <= example.type_index < len(TUMOUR_TYPES):
            row["type_right"] = float(types[: len(TUMOUR_TYPES)].argmax() == example.type_index)
        rows.append(row)
    columns = [*rows[0], *COUNTS, "type_right"]
    return pd.DataFrame(rows, columns=list(dict.fromkeys(columns)))


def figures(slices: pd.DataFrame) -> dict[str, float]:
    """The curves' figures. Those that the validation patients cannot give are left out.

    A patient's study scores as its highest slice. The threshold for studies finds
    `STUDY_SENSITIVITY` of tumour patients; that for slices marks `SLICE_FALSE_ALARMS` of the
    slices of tumour-free people.
    """
    has_tumour = slices.groupby("patient").present.transform("any")
    tumours, free = slices[slices.present], slices[~has_tumour]
    found = {}
    if len(tumours) and len(free):
        tumour_studies = tumours.groupby("patient").score.max()
        free_studies = free.groupby("patient").score.max()
        # A lone slice is no study, and would make the share of false marks look small.
        whole = free_studies[free.groupby("patient").size() >= min(10, len(free))]
        for_studies = tumour_studies.quantile(1 - STUDY_SENSITIVITY, interpolation="lower")
        for_slices = free.score.quantile(1 - SLICE_FALSE_ALARMS)
        found["free_studies_marked"] = (whole >= for_studies).mean()
        # Single tumour slices stand in for small tumours, of which the corpus has few.
        if len(whole):
            found["slice_against_study_auroc"] = roc_auc_score(
                np.repeat([1, 0], [len(tumours), len(whole)]), [*tumours.score, *whole]
            )
        marked = (tumours.score > for_slices).groupby(tumours.source).mean()
        found |= marked.add_prefix("marked ").to_dict()
    outlined = tumours.dropna(subset=list(COUNTS))
    overlap = dice(outlined).groupby(outlined.source + " " + outlined.sequence).mean()
    found |= overlap.add_prefix("dice ").to_dict()
    found |= tumours.groupby("source").type_right.mean().add_prefix("type ").to_dict()
    kinds = pd.Series(found, dtype=float).dropna()
    goods = kinds.drop("free_studies_marked", errors="ignore")
    by_kind = goods.groupby(goods.index.str.partition(" ").get_level_values(0)).mean()
    merit = np.average(by_kind, weights=MERIT_WEIGHTS[by_kind.index])
    return {name: round(float(value), 4) for name, value in {**kinds, MERIT: merit}.items()}
