"""A model's card: what it is for, what it learned from, and what was measured."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from candidscan.data.vocabulary import Sequence
from candidscan.models.description import NOT_STATED, Description
from candidscan.models.tier import Tier

FEWEST_PATIENTS = 10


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
    median: float | None = None
    """Only where `value` is a mean that an extreme case dominates."""
    verdict: str | None = None
    """Set when only answers with this verdict count."""
    size: str | None = None
    """Such as "over 30 mm", when only tumours of this longest diameter count."""
    beside_result: bool = True
    """False for what only the full card shows."""
    heads_card: bool = False
    """True for the figures on whole studies that come first, whatever the sequence."""


class Source(_Frozen):
    name: str
    credit: str
    patients: int


class Regression(_Frozen):
    """Logistic, over named signs of doubt."""

    intercept: float
    weights: dict[str, float]

    def estimate(self, signs: Mapping[str, float]) -> float:
        total = self.intercept + sum(weight * signs[name] for name, weight in self.weights.items())
        return 1 / (1 + math.exp(-total))


class Reliability(_Frozen):
    error_risk: Regression
    expected_dice: Regression
    lesion_risk: Regression | None = None
    """The chance that one mark is not a tumour."""


class Training(_Frozen):
    """What it takes to make the weights again."""

    configuration: dict[str, Any]
    """As in the configuration file, with the seed."""
    corpus_sha256: str
    """Of the training and validation rows, with their images and masks."""
    start_sha256: str | None
    """The weights hash of the earlier run's bundle; None after a public encoder."""
    best_step: int
    core_minutes: float


class ModelCard(_Frozen):
    format_version: Literal[1] = 1
    name: str
    title: str
    weights_sha256: str
    input_px: int
    thresholds: dict[str, float]
    """Set on training or validation patients, never on test patients."""
    reliability: Reliability | None = None
    """Fitted on validation patients. A model without it gives no error risk."""
    intended_use: str
    method: str
    limits: tuple[str, ...]
    sources: tuple[Source, ...]
    terms: str
    measured_with: dict[str, str] = {}
    """The weights hash of every model in the pipeline that produced `metrics`."""
    metrics: tuple[Metric, ...] = ()
    population: str = NOT_STATED
    reference_standard: str = NOT_STATED
    external_candidates: tuple[str, ...] = ()
    """The weights hash of every candidate that was ever scored on the external sets."""
    training: Training | None = None
    description: Description | None = None
    """How an added model is run."""

    @property
    def first_tier(self) -> Tier:
        """The tier that stands beside a result."""
        return self.description.test_tier if self.description else Tier.DEVELOPMENT

    @property
    def short_name(self) -> str:
        return f"{self.name} {self.weights_sha256[:8]}"

    @property
    def key(self) -> str:
        """Differs between models that can answer differently."""
        if self.description is None:
            return self.weights_sha256
        settings = self.weights_sha256 + self.description.model_dump_json(exclude_defaults=True)
        return hashlib.sha256(settings.encode()).hexdigest()
