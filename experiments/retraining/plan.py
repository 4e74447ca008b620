"""The trials of each experiment: what one training run is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from candidscan.bench.choices import Architecture, Budget


class Recipe(StrEnum):
    """How slices are prepared. The first is how the shipped network's are."""

    FULL = "full"
    NO_NORMALIZATION = "no normalization"
    GEOMETRY_ONLY = "geometric augmentation only"
    NO_AUGMENTATION = "no augmentation"


@dataclass(frozen=True)
class Trial:
    """Train on the first manifests, without a third that is held out, and score all of them."""

    train_on: tuple[Path, ...]
    also_score: tuple[Path, ...]
    """Manifests that other trials train on. The same third of each is scored."""
    score_whole: tuple[Path, ...]
    architecture: Architecture
    budget: Budget
    seed: int
    mix_slices: bool = False
    """Hold out a third of the slices, not of the patients."""
    box_labels: bool = False
    """Train on the boxes around the outlines. Scoring still uses the outlines."""
    recipe: Recipe = Recipe.GEOMETRY_ONLY


def leakage_trials(
    manifests: Sequence[Path], architecture: Architecture, budget: Budget, seeds: int
) -> list[Trial]:
    return [
        Trial((manifest,), (), (), architecture, budget, seed, mix_slices, box_labels)
        for box_labels in (False, True)
        for manifest in manifests
        for seed in range(seeds)
        for mix_slices in (False, True)
    ]


def ablation_trials(
    manifests: Sequence[Path], test_only: Sequence[Path], budget: Budget, seeds: int
) -> list[Trial]:
    return [
        Trial(tuple(manifests), (), tuple(test_only), Architecture.CNN, budget, seed, recipe=recipe)
        for seed in range(seeds)
        for recipe in Recipe
    ]


def transfer_trials(
    manifests: Sequence[Path],
    test_only: Sequence[Path],
    architectures: Sequence[Architecture],
    budget: Budget,
    seeds: int,
) -> list[Trial]:
    """The first architecture trains on each manifest alone, and every one on all of them."""
    alone: list[tuple[Path, ...]] = [(manifest,) for manifest in manifests if len(manifests) > 1]
    designs = [(architectures[0], train_on) for train_on in alone]
    designs += [(architecture, tuple(manifests)) for architecture in architectures]
    return [
        Trial(
            train_on,
            tuple(other for other in manifests if other not in train_on),
            tuple(test_only),
            architecture,
            budget,
            seed,
        )
        for seed in range(seeds)
        for architecture, train_on in designs
    ]
