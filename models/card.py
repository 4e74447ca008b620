"""A model's card: what it is for, what it learned from, and what was measured."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict

from data.vocabulary import Sequence

FEWEST_PATIENTS = 10


class Tier(StrEnum):
    DEVELOPMENT = "development"
    """Unseen patients of the training sources."""
    EXTERNAL = "external"
    """Sources that nothing was trained or fitted on."""


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Metric(_Frozen):
    key: str
    tier: Tier
    name: str
    meaning: str
    population: str
    sequence: Sequence | None
    """The sequence that the figure speaks for; None when it is not tied to one."""
    is_share: bool
    patients: int
    cases: int
    unit: str
    """What `cases` counts."""
    value: float | None
    """None, like the 95% interval, when there are too few patients to tell."""
    low: float | None
    high: float | None


class Source(_Frozen):
    name: str
    credit: str
    patients: int


class ModelCard(_Frozen):
    format_version: Literal[1] = 1
    name: str
    title: str
    weights_sha256: str
    input_px: int
    thresholds: dict[str, float]
    """Set on training or validation patients, never on test patients."""
    intended_use: str
    method: str
    limits: tuple[str, ...]
    sources: tuple[Source, ...]
    terms: str
    measured_with: dict[str, str] = {}
    """The weights hash of every model in the pipeline that produced `metrics`."""
    metrics: tuple[Metric, ...] = ()
