"""Fitting the tumour network in a run's folder, from which a stopped run goes on."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from candidscan.bench.charts import as_svg, new_chart
from candidscan.data.errors import UnreadableError
from candidscan.training.tumour.batches import TumourSlices
from candidscan.training.tumour.configuration import Schedule
from candidscan.training.tumour.examples import Example, self_outlined
from candidscan.training.tumour.losses import slice_losses
from candidscan.training.tumour.network import Logits, TumourNet
from candidscan.training.tumour.validation import MERIT, answers, figures, precision, slice_table

CHECKPOINT_EVERY = 100
WARM_UP_SHARE = 1 / 30
# The rate falls along this much of a cosine. The last tenth would hardly move the weights.
COSINE_SHARE = 0.9
# The weights that are kept are a moving average over about this share of the run.
AVERAGED_SHARE, AVERAGE_EVERY = 1 / 15, 5
LIKELIEST_SLICES = 3
"""Of a series that has only a label, so many are taken to show its tumour."""


@dataclass(frozen=True)
class RunFolder:
    """Holds a run's record, its latest checkpoint, its best weights and its curves."""

    path: Path

    @property
    def latest(self) -> Path:
        return self.path / "latest.pt"

    @property
    def best(self) -> Path:
        return self.path / "best.safetensors"

    @property
    def curves(self) -> Path:
        return self.path / "curves.csv"

    def claim(self, record: Mapping[str, Any]) -> None:
        """Write what the run depends on. Raises UnreadableError if another run has the folder."""
        file = self.path / "run.json"
        if self.latest.exists():
            earlier = json.loads(file.read_text("utf-8")) if file.exists() else {}
            differing = [name for name, value in record.items() if earlier.get(name) != value]
            if differing:
                cause = f"its checkpoint is of a run with another {' and '.join(differing)}"
                raise UnreadableError(str(self.path), f"{cause}; delete it or use another folder")
        self.path.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(record, indent=2) + "\n", "utf-8")

    def steps_done(self) -> int:
        return int(torch.load(self.latest, "cpu")["done"]) if self.latest.exists() else 0

    def write_curves(self, rows: list[dict[str, float]]) -> None:
        curves = pd.DataFrame(rows).set_index("step")
        curves.to_csv(self.curves, lineterminator="\n")
        kinds = ["loss", "marked", "dice", "type", "free_studies|auroc|merit"]
        figure, panels = new_chart(16, 3.5, columns=len(kinds))
        for kind, panel in zip(kinds, panels, strict=True):
            shown = curves.filter(regex=f"^({kind})|({kind})$" if "|" in kind else f"^{kind}")
            panel.set_xlabel("step")
            if not shown.columns.empty:
                panel.plot(shown, marker=".", label=list(shown))
                panel.legend(fontsize=7, frameon=False)
        self.curves.with_suffix(".svg").write_bytes(as_svg(figure))


def fit(
    network: TumourNet,
    slices: TumourSlices,
    validation: Sequence[Example],
    schedule: Schedule,
    folder: RunFolder,
) -> Iterator[int]:
    """Train, yielding the number of steps done. The result is in `folder.best`.

    That holds the averaged weights with the highest merit on `validation`, or without any
    validation slices the last ones.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimizer = _optimizer(network)
    if schedule.freeze_first_layers:
        for early in (network.encoder.conv1, network.encoder.bn1, network.encoder.layer1):
            early.requires_grad_(False).eval()
    if schedule.freeze_batch_norm:
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.eval()
    decay = max(0.0, 1 - AVERAGE_EVERY / (AVERAGED_SHARE * schedule.steps))
    averaged = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True)
    saved = {"network": network, "optimizer": optimizer, "averaged": averaged.eval()}
    first, curves, seconds = 0, [], 0.0
    if folder.latest.exists():
        state = torch.load(folder.latest, "cpu")
        for name, part in saved.items():
            part.load_state_dict(state[name])
        first, curves, seconds = state["done"], state["curves"], state["seconds"]
        slices.difficulty = state["difficulty"].numpy()

    started, recent_losses = time.process_time() - seconds, []
    for step in range(first, schedule.steps):
        if step == first or step % schedule.mine_every == 0:
            _outline_label_only(slices, averaged, schedule.input_px)
        if step and step % schedule.mine_every == 0:
            _seek_false_marks(slices, averaged, schedule.input_px)
        recent_losses.append(_step(network, optimizer, slices, schedule, step))
        done = step + 1
        is_last = done == schedule.steps
        if done % AVERAGE_EVERY == 0 or is_last:
            averaged.update_parameters(network)
        is_validated = done % schedule.validate_every == 0 or is_last
        if is_validated:
            scored = (
                figures(slice_table(averaged, validation, schedule.input_px)) if validation else {}
            )
            if all(scored.get(MERIT, 0) >= earlier.get(MERIT, 0) for earlier in curves):
                cast(TumourNet, averaged.module).save(folder.best)
            minutes, loss = (time.process_time() - started) / 60, float(np.mean(recent_losses))
            curves.append({"step": done, "core_minutes": round(minutes, 1), "loss": round(loss, 4)})
            curves[-1] |= scored
            folder.write_curves(curves)
            recent_losses = []
        if done % CHECKPOINT_EVERY == 0 or is_validated:
            state = {name: part.state_dict() for name, part in saved.items()}
            state |= {"done": done, "curves": curves, "seconds": time.process_time() - started}
            state["difficulty"] = torch.from_numpy(slices.difficulty)
            torch.save(state, partial := folder.latest.with_suffix(".partial"))
            partial.replace(folder.latest)
        yield done


def _step(
    network: TumourNet,
    optimizer: torch.optim.Optimizer,
    slices: TumourSlices,
    schedule: Schedule,
    step: int,
) -> float:
    rates = schedule.encoder_rate, schedule.rate
    for group, rate in zip(optimizer.param_groups, rates, strict=True):
        group["lr"] = rate * _rate_share(step / schedule.steps)
    rng, device = np.random.default_rng([schedule.seed, step]), next(network.parameters()).device
    torch.manual_seed(rng.integers(2**31))
    size_px = schedule.input_px - 32 * (step < schedule.small_steps)
    batch = slices.draw(rng, count=schedule.batch, size_px=size_px)
    images = batch.images.to(device).clone(memory_format=torch.channels_last)
    with precision(device):
        logits = network(images, batch.sequences.to(device))
    losses = slice_losses(Logits(*(each.float().cpu() for each in logits)), batch)
    losses.mean().backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 3.0)
    optimizer.step()
    optimizer.zero_grad()
    latest = losses.detach().clamp(max=1).numpy()
    slices.difficulty[batch.drawn] = (slices.difficulty[batch.drawn] + latest) / 2
    return float(losses.detach().mean())


def _outline_label_only(slices: TumourSlices, network: AveragedModel, size_px: int) -> None:
    """The network outlines what has only a label, and picks the slices of a labelled series."""
    indices = [index for index, each in enumerate(slices.examples) if each.label_only]
    found = answers(network, [slices.examples[index] for index in indices], size_px)
    by_series = defaultdict(list)
    for index, (outlines, presence, _) in zip(indices, found, strict=True):
        example = slices.examples[index] = self_outlined(slices.examples[index], outlines)
        if example.one_of_series:
            by_series[example.case.case_id].append((float((outlines * presence).max()), index))
    for scored in by_series.values():
        for rank, (_, index) in enumerate(sorted(scored, reverse=True)):
            slices.in_use[index] = rank < LIKELIEST_SLICES


def _seek_false_marks(slices: TumourSlices, network: AveragedModel, size_px: int) -> None:
    """The slices of tumour-free people that the network would mark are drawn most from now on."""
    with_tumour = {each.case.patient_id for each in slices.examples if each.present}
    indices = [
        index
        for index, each in enumerate(slices.examples)
        if each.case.patient_id not in with_tumour
    ]
    found = answers(network, [slices.examples[index] for index in indices], size_px)
    scores = np.array([(outlines * presence).max() for outlines, presence, _ in found])
    slices.difficulty[indices] = np.maximum(slices.difficulty[indices], np.sqrt(scores))


def _optimizer(network: TumourNet) -> torch.optim.Optimizer:
    encoding = {p for p in network.encoder.parameters() if p.ndim == 4}
    groups = [
        {"params": [p for p in network.parameters() if p in encoding], "weight_decay": 0.05},
        {"params": [p for p in network.parameters() if p not in encoding], "weight_decay": 0.01},
    ]
    return torch.optim.AdamW(groups, fused=True)


def _rate_share(progress: float) -> float:
    falling = (1 + math.cos(math.pi * COSINE_SHARE * progress)) / 2
    return min(1.0, 0.02 + progress / WARM_UP_SHARE) * falling
