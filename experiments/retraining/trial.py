"""One trial of a study: split, train a small network, and count its overlap on each test slice."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.losses import DiceCELoss
from torch import Tensor, nn

from candidscan.bench.datasets.partition import Split, held_out_fold, split_sha256
from candidscan.bench.running.jobs import job_key
from candidscan.bench.scoring.overlap import overlap_counts
from candidscan.data.errors import UnreadableError
from candidscan.experiments.retraining.networks import build_network
from candidscan.experiments.retraining.plan import Recipe, Trial
from candidscan.experiments.retraining.slices import Slice, outlined_slices
from candidscan.training.augment import other_scanner, place, random_placement

RATE = 3e-3
CHECKPOINT_EVERY = 200


def run_trial(job: tuple[Trial, Path]) -> dict[str, Any]:
    """The job is a trial and its checkpoint file."""
    trial, checkpoint = job
    sources = (*trial.train_on, *trial.also_score)
    size_px, normalized = trial.budget.size_px, trial.recipe is not Recipe.NO_NORMALIZATION
    slices = {
        manifest: outlined_slices(manifest, size_px, normalized, job_key("", [manifest]))
        for manifest in (*sources, *trial.score_whole)
    }
    unit = {each: _unit(each, trial) for manifest in sources for each in slices[manifest]}
    held_out = set().union(
        *(held_out_fold((unit[each] for each in slices[name]), trial.seed) for name in sources)
    )
    test = [each for each in unit if unit[each] in held_out]
    test += [each for manifest in trial.score_whole for each in slices[manifest]]
    barred = held_out | {each.patient_id for name in trial.score_whole for each in slices[name]}
    train = [[each for each in slices[name] if unit[each] not in barred] for name in trial.train_on]
    for manifest, pool in zip(trial.train_on, train, strict=True):
        if not pool:
            raise UnreadableError(str(manifest), "it has too few patients to split")

    started = time.process_time()
    network = _fit(trial, train, checkpoint)
    seen = {each.patient_id for pool in train for each in pool}
    assignments = [(each.name, Split.TRAIN) for pool in train for each in pool]
    outcome = {
        "weights": sum(weights.numel() for weights in network.parameters()),
        "cpu_seconds": round(time.process_time() - started),
        "train_slices": len(assignments),
        "split_sha256": split_sha256(assignments + [(each.name, Split.TEST) for each in test]),
        "cases": [
            _score(network, each) | {"patient_seen": each.patient_id in seen} for each in test
        ],
    }
    checkpoint.unlink(missing_ok=True)
    return outcome


def _unit(item: Slice, trial: Trial) -> str:
    return item.name if trial.mix_slices else item.patient_id


def _fit(trial: Trial, pools: Sequence[Sequence[Slice]], checkpoint: Path) -> nn.Module:
    torch.manual_seed(trial.seed)
    budget, device = trial.budget, torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = build_network(trial.architecture, budget.size_px)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, RATE, total_steps=budget.steps, pct_start=0.15
    )
    parts: dict[str, Any] = {"network": network, "optimizer": optimizer, "schedule": schedule}
    if checkpoint.exists():
        for name, state in torch.load(checkpoint, map_location=device).items():
            parts[name].load_state_dict(state)
    loss = DiceCELoss(sigmoid=True, smooth_nr=1.0, smooth_dr=1.0)
    for step in range(schedule.last_epoch, budget.steps):
        images, targets = _batch(trial, pools, np.random.default_rng([trial.seed, step]))
        loss(_logits(network, images.to(device)), targets.to(device)).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if (step + 1) % CHECKPOINT_EVERY == 0:
            partial = checkpoint.with_suffix(".partial")
            torch.save({name: part.state_dict() for name, part in parts.items()}, partial)
            partial.replace(checkpoint)
    return network.cpu().eval()


def _batch(
    trial: Trial, pools: Sequence[Sequence[Slice]], rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Each source is drawn from equally often, whatever its size."""
    size_px, pairs = trial.budget.size_px, []
    for source in rng.integers(len(pools), size=trial.budget.batch).tolist():
        item = pools[source][int(rng.integers(len(pools[source])))]
        target = item.boxes if trial.box_labels else item.outline
        layers = [item.image.astype(np.float32), target.astype(np.float32)]
        if trial.recipe is not Recipe.NO_AUGMENTATION:
            placement = random_placement(rng, size_px, size_px)
            layers = [place(layer, placement, size_px) for layer in layers]
        if trial.recipe in (Recipe.FULL, Recipe.NO_NORMALIZATION):
            layers[0] = other_scanner(layers[0], rng).clip(0, 1)
        pairs.append(layers)
    stacked = torch.from_numpy(np.array(pairs, np.float32))
    return stacked[:, :1], stacked[:, 1:]


def _logits(network: nn.Module, images: Tensor) -> Tensor:
    # The offset starts every network at "little is tumour", which saves it the first steps.
    logits: Tensor = network((images - 0.3) * 4) - 3
    return logits


@torch.no_grad()
def _score(network: nn.Module, item: Slice) -> dict[str, object]:
    scores = _logits(network, torch.from_numpy(item.image).float()[None, None]).sigmoid()
    marked = item.frame.paste(scores[0, 0].numpy()) >= 0.5
    names = {"case_id": item.name, "patient_id": item.patient_id, "domain": item.domain}
    return {**names, **overlap_counts(item.truth, marked)}
