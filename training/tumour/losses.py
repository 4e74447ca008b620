"""What the tumour network is asked to lower."""

import torch
from torch import Tensor
from torch.nn import functional

from candidscan.training.tumour.batches import Batch
from candidscan.training.tumour.examples import UNTYPED
from candidscan.training.tumour.network import Logits

PIXELS = (2, 3)
STRONGEST_CELLS = 4
LEFT_OUT = -30.0
"""A logit that is never the highest, and costs nothing as a false mark."""


def slice_losses(logits: Logits, batch: Batch) -> Tensor:
    """One for each slice."""
    by_channel = _outline_losses(logits.outline, batch) + 0.25 * _presence_losses(
        logits.presence, batch
    )
    typing = functional.cross_entropy(
        logits.type, batch.types, ignore_index=UNTYPED, label_smoothing=0.05, reduction="none"
    )
    return (by_channel * batch.channel_weights).sum(dim=1) + 0.5 * typing


def _outline_losses(outline: Tensor, batch: Batch) -> Tensor:
    """A label alone counts too: a slice is as suspect as its strongest spot."""
    cross_entropy = functional.binary_cross_entropy_with_logits
    by_pixel = cross_entropy(outline, batch.outlines, batch.known, reduction="none").mean(PIXELS)
    marked, truth = outline.sigmoid() * batch.known, batch.outlines * batch.known
    dice = 1 - (2 * (marked * truth).sum(PIXELS) + 1) / ((marked + truth).sum(PIXELS) + 1)
    is_outlined = truth.sum(PIXELS) > 0
    spots = functional.avg_pool2d(outline, 2).flatten(2).topk(STRONGEST_CELLS).values.mean(dim=2)
    shows_any = (is_outlined | batch.present[:, None]).float()
    multiple_instance = cross_entropy(spots, shows_any, reduction="none")
    return 3 * by_pixel + 1.5 * dice * is_outlined + 0.06 * multiple_instance


def _presence_losses(presence: Tensor, batch: Batch) -> Tensor:
    """A mark scores as its best cell, which must be high in a tumour and low anywhere else."""
    cell_px = batch.outlines.shape[-1] // presence.shape[-1]
    covered = functional.avg_pool2d(batch.outlines * batch.known, cell_px)
    inside = covered > 0.5 * covered.amax(PIXELS, keepdim=True)
    possible = functional.max_pool2d(torch.maximum(batch.outlines, 1 - batch.known), cell_px)
    elsewhere = functional.max_pool2d(possible, 3, stride=1, padding=1) < 0.1
    is_outlined = inside.any(dim=PIXELS)

    sought = torch.where(is_outlined[..., None, None], inside, ~elsewhere)
    best = presence.masked_fill(~sought, LEFT_OUT).amax(PIXELS)
    is_sought = (is_outlined | batch.present[:, None]) & sought.any(dim=PIXELS)
    missed = functional.softplus(-best) * is_sought
    # Every part of a tumour is asked for as well, or a second lesion would never have to score.
    faint = (functional.softplus(-presence) * inside).sum(PIXELS) / inside.sum(PIXELS).clamp(min=1)
    worst = presence.masked_fill(~elsewhere, LEFT_OUT).flatten(2).topk(STRONGEST_CELLS).values
    false = functional.softplus(worst)
    return 0.7 * missed + 0.3 * faint + 0.6 * false[..., 0] + 0.4 * false.mean(dim=2)
