"""The batches that the tumour network learns from: which slices are drawn, and how they change."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from candidscan.data.vocabulary import Label, Plane, Sequence
from candidscan.inference.analysis import OUTLINE_ON
from candidscan.inference.networks.tumour import OUTLINE_CHANNELS, sequence_input
from candidscan.training.ageing import aged
from candidscan.training.anatomy import (
    Area,
    as_t2,
    mirrored,
    transplanted,
    with_plaques,
    with_skull,
)
from candidscan.training.augment import Image, degrade, place, random_placement, reformatted
from candidscan.training.tumour.examples import (
    STORED_PX,
    UNTYPED,
    Example,
    as_levels,
    normalized,
    outline_of,
)

# The chance of each change, on a slice that it suits.
TRANSPLANT, AGE, PLAQUES, AS_T2, STRIP, SKULL, MIRROR = 0.2, 0.4, 0.1, 0.13, 0.12, 0.45, 0.15
# Some mirrored slices keep the tumour on both sides, or symmetry would mean "no tumour".
MIRRORED_TUMOUR = 0.25
# Only tumour-free volumes are cut in other planes, so tumour slices get that blur by chance.
BLUR_AS_REFORMAT = 0.08
# The input check can name a sequence wrongly, and some sources name none.
HIDE_SEQUENCE, WRONG_SEQUENCE = 0.15, 0.05
# The weight of the outline that is not the one shown on a slice's sequence.
OTHER_OUTLINE = 0.3
# Within its group, a slice that the network gets wrong is drawn up to six times as often.
EASIEST_DIFFICULTY = 0.2


@dataclass(frozen=True)
class Batch:
    images: Tensor
    sequences: Tensor
    outlines: Tensor
    """By slice, outline channel, row and column, at half the images' size."""
    known: Tensor
    """1 where the outline is known, 0 where no loss applies."""
    channel_weights: Tensor
    present: Tensor
    types: Tensor
    drawn: NDArray[np.int64]
    """Where each slice stands among the examples."""


class TumourSlices:
    def __init__(self, examples: list[Example]) -> None:
        self.examples = examples
        groups = [(each.source.manifest, each.source.group_of(each.case)) for each in examples]
        shares = {
            group: each.source.shares[group[1]]
            for group, each in zip(groups, examples, strict=True)
        }
        numbers = {group: number for number, group in enumerate(shares)}
        self._groups = np.array([numbers[group] for group in groups])
        self._shares = np.array(list(shares.values()))
        # Within a group, a patient counts by the square root of their number of slices.
        owners = list(zip(groups, (each.case.patient_id for each in examples), strict=True))
        slices = Counter(owners)
        self._weights = np.array([slices[owner] ** -0.5 for owner in owners])
        self.difficulty = np.full(len(examples), 0.3)
        """Each example's recent loss, from 0 to 1."""
        self.in_use = np.ones(len(examples), bool)
        """False for the slices of a labelled series that are less likely to show its tumour."""

        self._donors: dict[str, list[Example]] = defaultdict(list)
        self._skulls: dict[str, list[Example]] = defaultdict(list)
        for each in examples:
            # Where the other two types grow is part of what they are, so only gliomas are moved.
            is_outlined = each.present and each.case.mask and not each.source.boxes
            if is_outlined and each.case.label == Label.GLIOMA:
                self._donors[each.sequence].append(each)
            if not (each.present or each.source.skull_stripped) and each.plane == Plane.AXIAL:
                self._skulls[each.sequence].append(each)

    @property
    def chances(self) -> NDArray[np.float64]:
        weights = self._weights * (EASIEST_DIFFICULTY + self.difficulty) * self.in_use
        chances = weights * (self._shares / np.bincount(self._groups, weights))[self._groups]
        return np.asarray(chances / chances.sum())

    def draw(self, rng: np.random.Generator, *, count: int, size_px: int) -> Batch:
        drawn = rng.choice(len(self.examples), count, p=self.chances)
        changed = [self._changed(self.examples[index], rng) for index in drawn]
        chosen, sequences = zip(*changed, strict=True)
        images, areas = zip(*(_placed(each, rng, size_px) for each in chosen), strict=True)
        outlines, unknown = torch.from_numpy(np.stack(areas)).permute(0, 3, 1, 2).chunk(2, dim=1)
        return Batch(
            images=torch.from_numpy(np.stack(images))[:, None],
            sequences=torch.from_numpy(np.stack([_told(each, rng) for each in sequences])),
            outlines=outlines.contiguous(),
            known=1 - unknown.contiguous(),
            channel_weights=torch.tensor([_channel_weights(each) for each in chosen]),
            present=torch.tensor([each.present for each in chosen]),
            types=torch.tensor([each.type_index for each in chosen]),
            drawn=drawn,
        )

    def _changed(self, example: Example, rng: np.random.Generator) -> tuple[Example, str]:
        """The example with some of its anatomy changed, and the sequence that it then shows."""
        example = self._in_a_skull(_mirrored(example, rng), rng)
        sequence, donors = example.sequence, self._donors.get(example.sequence)
        is_flair, is_located = sequence == Sequence.FLAIR, example.lesion.mean() < 0.5
        suits = [
            bool(donors) and not example.lesion.any(),
            sequence in OUTLINE_ON and is_located and example.plane != Plane.SAGITTAL,
            is_flair,
            is_flair,
            is_located and not example.source.skull_stripped,
        ]
        chosen = (rng.random(5) < (TRANSPLANT, AGE, PLAQUES, AS_T2, STRIP)) & suits
        brain = example.brain if chosen.any() else None
        if brain is None:
            return example, sequence
        transplant, age, plaques, t2, strip = chosen
        if transplant and donors:
            example = _with_lesion_of(donors[int(rng.integers(len(donors)))], example, brain, rng)
        image = example.pixels
        if age:
            image = aged(image, brain, example.lesion, Sequence(sequence), rng)
        if plaques:
            image = with_plaques(image, brain, rng)
        if t2:
            image, sequence = as_t2(image, brain, rng), Sequence.T2
        if strip:
            levels, areas = normalized(image * brain, np.moveaxis(example.areas / 255, -1, 0))
            return replace(example, image=levels, areas=areas), sequence
        return example.showing(image), sequence

    def _in_a_skull(self, example: Example, rng: np.random.Generator) -> Example:
        hosts = self._skulls.get(example.sequence)
        suits = example.source.skull_stripped and example.plane == Plane.AXIAL
        if not suits or not hosts or rng.random() >= SKULL:
            return example
        for host in (hosts[index] for index in rng.integers(len(hosts), size=3)):
            if host.brain is None or host.lesion.any():
                continue
            areas = [np.asarray(example.areas / np.float32(255), np.float32)]
            if whole := with_skull(example.pixels, areas, host.pixels, host.brain):
                return example.showing(whole[0], as_levels(whole[1][0]))
        return example


def _with_lesion_of(
    donor: Example, host: Example, brain: Area, rng: np.random.Generator
) -> Example:
    """The same slice is also drawn without the lesion, so only the lesion tells the two apart."""
    shown = outline_of(donor.case)
    channel = OUTLINE_CHANNELS.index(shown) if shown else 0
    grafted = transplanted(host.pixels, brain, donor.pixels, donor.areas[..., channel] > 127, rng)
    if grafted is None:
        return host
    image, outline = grafted
    areas = np.zeros_like(host.areas)
    areas[..., channel] = 255 * outline
    areas[..., 3 - channel] = cv2.dilate(areas[..., channel].copy(), np.ones((13, 13), np.uint8))
    return replace(host.showing(image, areas), present=True)


def _mirrored(example: Example, rng: np.random.Generator) -> Example:
    """A tumour-free slice from a source that has none, made of the healthy hemisphere."""
    if not example.present or rng.random() >= MIRROR or example.plane == Plane.SAGITTAL:
        return example
    layers = np.asarray(np.dstack([example.image, example.areas]) / np.float32(255), np.float32)
    keep = bool(rng.random() < MIRRORED_TUMOUR)
    lesion = layers[..., [1, 2, 3]].sum(axis=-1) > 0.5
    both = mirrored(layers, lesion, keep_lesion=keep) if lesion.any() else None
    if both is None:
        return example
    areas = as_levels(both[..., 1:]) * np.uint8(keep)
    return replace(example.showing(both[..., 0], areas), present=keep, type_index=UNTYPED)


def _placed(example: Example, rng: np.random.Generator, size_px: int) -> tuple[Image, Image]:
    placement, image = random_placement(rng, STORED_PX, size_px), example.pixels
    if example.plane != Plane.AXIAL and rng.random() < BLUR_AS_REFORMAT * (1 + example.present):
        image = reformatted(image, rng)
    half_px = size_px // 2
    areas = np.zeros((half_px, half_px, 4), np.float32)
    if example.areas.any():
        moved = cv2.warpAffine(example.areas, placement, (size_px, size_px))
        areas += cv2.resize(moved, (half_px, half_px), interpolation=cv2.INTER_AREA) / 255
    return degrade(place(image, placement, size_px), rng), areas


def _told(sequence: str, rng: np.random.Generator) -> NDArray[np.float32]:
    chance = rng.random()
    if chance < WRONG_SEQUENCE:
        return sequence_input(rng.choice(list(OUTLINE_ON)))
    return sequence_input("" if chance < WRONG_SEQUENCE + HIDE_SEQUENCE else sequence)


def _channel_weights(example: Example) -> list[float]:
    shown = outline_of(example.case)
    if shown is None:
        return [(1 + OTHER_OUTLINE) / 2] * len(OUTLINE_CHANNELS)
    return [1.0 if outline is shown else OTHER_OUTLINE for outline in OUTLINE_CHANNELS]
