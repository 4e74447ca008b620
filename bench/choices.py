"""The options of audits and experiments, apart so that `--help` loads no heavy library."""

from dataclasses import dataclass
from enum import StrEnum


class Consensus(StrEnum):
    MAJORITY = "majority"
    UNION = "union"
    INTERSECTION = "intersection"
    STAPLE = "staple"


@dataclass(frozen=True)
class Wanted:
    """The 95% interval's half width, and what the model is expected to reach."""

    half_width: float = 0.05
    sensitivity: float = 0.9
    auc: float = 0.85
    dice_sd: float = 0.2


class Architecture(StrEnum):
    """The small networks that an experiment can train."""

    CNN = "cnn"
    TRANSFORMER = "transformer"
    HYBRID = "hybrid"
    FPN_EFFICIENTNET_B0 = "fpn-efficientnet-b0"


@dataclass(frozen=True)
class Budget:
    """How much training each trial of an experiment gets."""

    steps: int = 1000
    batch: int = 16
    size_px: int = 64
