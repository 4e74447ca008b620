"""The answer about one series. Its fields are what `analyze --json` prints and the app stores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from candidscan.data.facts import SeriesFacts
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import ClassName, Sequence
from candidscan.inference.reliability import Doubt
from candidscan.inference.supplied import NOTHING, Supplied
from candidscan.models.card import ModelCard

OUTLINE_LEVEL = 128
"""The outline score, out of 255, from which a voxel is inside."""


class Verdict(StrEnum):
    IN_SCOPE = "in_scope"
    CAUTION = "caution"
    REFUSED = "refused"


class SequenceBasis(StrEnum):
    USER = "user"
    HEADER = "header"
    NAME = "name"
    PIXELS = "pixels"


class Outline(StrEnum):
    CORE = "tumour core"
    WHOLE = "whole abnormality"
    LESION = "lesion"
    """By an added segmenter, whose card says what its outlines cover."""
    BOX = "box around the lesion"


class Side(StrEnum):
    """The patient's side."""

    LEFT = "left"
    RIGHT = "right"
    MIDLINE = "midline"


OUTLINE_ON = {
    Sequence.T1C: Outline.CORE,
    Sequence.T1: Outline.CORE,
    Sequence.FLAIR: Outline.WHOLE,
    Sequence.T2: Outline.WHOLE,
}
"""The sequences that the tumour model covers, and what its outline means on each."""


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Box(_Frozen):
    """Inclusive indices from 0, on the source's own grid."""

    first_row: int
    last_row: int
    first_col: int
    last_col: int


class Lesion(_Frozen):
    box: Box
    first_slice: int
    last_slice: int
    viewer_slice: int
    """The slice on which the diameters were measured, counted from 0 in display order."""
    image_number: int | None
    side: Side | None
    longest_mm: float | None
    perpendicular_mm: float | None
    volume_ml: float | None
    voxels: int
    reaches_edge: bool
    score: float
    error_risk: float | None = None
    """The estimated chance that this mark is not a tumour. None if the model gives none."""
    core_ml: float | None = None
    """Only from a model that outlines the core within the whole abnormality."""


class ModelUsed(_Frozen):
    name: str
    weights_sha256: str
    card_sha256: str | None = None
    """Only an added model has one, since the same weights can be added with other settings."""

    @property
    def card_key(self) -> str:
        return self.card_sha256 or self.weights_sha256

    @property
    def short_name(self) -> str:
        return f"{self.name} {self.weights_sha256[:8]}"


class Analysis(_Frozen):
    """Holds nothing that names a patient or a file, so it is safe to store."""

    facts: SeriesFacts
    verdict: Verdict
    reasons: tuple[str, ...]
    complete: bool | None = None
    """False if images are missing or part of the brain is left out. None for a lone picture."""
    missing: tuple[str, ...] = ()
    """Why it is not complete. Unless it is refused, these sentences are among the reasons."""
    sequence: Sequence
    sequence_basis: SequenceBasis | None
    sequence_choices: tuple[Sequence, ...] = ()
    """The likely sequences, best guess first, when the pixels do not settle it. Else empty."""
    supplied: Supplied = NOTHING
    ood_score: float
    finding: bool | None = None
    label: ClassName | None = None
    score: float | None = None
    probability: float | None = None
    label_set: tuple[ClassName, ...] | None = None
    other_kind: bool | None = None
    """True when the label is `tumour` because the tumour is likely none of the three types."""
    classes: tuple[str, ...] = ()
    """The kinds of lesion that an added model names, unless they are our three types."""
    can_say_none: bool = True
    """False from a classifier with no class for "no tumour", whose `finding` is always true."""
    error_risk: float | None = None
    """The estimated chance that `finding` is wrong. None from a model without such an estimate."""
    expected_dice: float | None = None
    """The estimated overlap of the outline with the true one, if there is a tumour."""
    unmeasured_on: str | None = None
    """Such as "children", if the model's errors were never measured on scans like this one.

    Then it gives no error risk, for the finding or for a mark, and no expected overlap.
    """
    outline: Outline | None = None
    lesions: tuple[Lesion, ...] = ()
    doubtful: tuple[Lesion, ...] = ()
    """Marks too weak to be lesions. They count towards neither the finding nor the volume."""
    volume_ml: float | None = None
    has_core: bool = False
    """Whether the model outlines the core too, within its `outline`."""
    core_ml: float | None = None
    read_with: tuple[Sequence, ...] = ()
    """The sequences that one network read together. It worked on the first one's grid."""
    caveats: tuple[str, ...] = ()
    models: tuple[ModelUsed, ...]

    def card_among(self, cards: Iterable[ModelCard]) -> ModelCard:
        """That of the last model that took part, since it gave the answer."""
        return next(card for card in cards if card.key == self.models[-1].card_key)

    @property
    def marks(self) -> tuple[Lesion, ...]:
        """The lesions, and then the doubtful marks."""
        return (*self.lesions, *self.doubtful)

    @property
    def by_added_model(self) -> bool:
        return self.models[-1].card_sha256 is not None

    @property
    def notes(self) -> tuple[str, ...]:
        """All that a reader is shown as caveats: the model's, then the warnings from reading."""
        return (*self.caveats, *self.facts.warnings)


@dataclass(frozen=True, eq=False)
class Result:
    analysis: Analysis
    scan: Scan
    """As the models saw it."""
    outline_scores: NDArray[np.uint8] | None = None
    """The raw outline score, out of 255, in and around the lesions; None with no `outline`."""
    slice_scores: NDArray[np.float64] | None = None
    """The raw score of a lesion being on each displayed slice."""
    type_scores: Mapping[str, float] | None = None
    """The raw score of each type, if there is a tumour; None where the sequence gives no type."""
    marked_slices: NDArray[np.bool_] | None = None
    cards: tuple[ModelCard, ...] = ()
    """Of the models that took part."""
    embedding: NDArray[np.float32] | None = None
    doubt: Doubt | None = None
    """Gives the reliability of the answer about any run of slices."""
    core: NDArray[np.bool_] | None = None
    """The part of `mask` that is the core, where the analysis `has_core`."""

    @cached_property
    def mask(self) -> NDArray[np.bool_] | None:
        """On the displayed grid."""
        return None if self.outline_scores is None else self.outline_scores >= OUTLINE_LEVEL
