"""The small file that says how to feed and read someone else's ONNX network."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    ValidationError,
    model_validator,
)

from candidscan.data.errors import UnreadableError
from candidscan.data.vocabulary import TUMOUR_TYPES, Label, Sequence
from candidscan.models.tier import Tier

RESERVED_NAMES = ("gate", "tumour")
NOT_STATED = "Not stated."
OUTLINE_SCORE = 0.5


class Kind(StrEnum):
    SEGMENTER = "segmenter"
    CLASSIFIER = "classifier"
    DETECTOR = "detector"


class Framing(StrEnum):
    WHOLE = "whole"
    """The whole slice, from its lowest value to its highest, padded with black to a square."""
    HEAD = "head"
    """As the shipped networks see it."""


class Activation(StrEnum):
    SIGMOID = "sigmoid"
    SOFTMAX = "softmax"
    NONE = "none"


class Layout(StrEnum):
    YOLOV8 = "yolov8"
    """(1, 4 + classes, boxes): centre x and y, width, height, class scores."""
    YOLOV5 = "yolov5"
    """(1, boxes, 5 + classes): the same box, objectness, class scores."""
    CORNERS = "corners"
    """(1, boxes, 6): left, top, right, bottom, score, class."""


def _any_case(words: type[StrEnum]) -> BeforeValidator:
    spelled = {word.lower(): word for word in words} | {"tumor": Label.TUMOUR}
    return BeforeValidator(lambda typed: spelled.get(str(typed).strip().lower(), typed))


def _as_list(typed: Any) -> Any:
    return typed if isinstance(typed, list | tuple) else [typed]


Listed = BeforeValidator(_as_list)
Text = Annotated[str, Field(min_length=1, max_length=2000)]


class Description(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str = Field(pattern=r"^[a-z0-9][a-z0-9-]{0,39}$")
    kind: Annotated[Kind, _any_case(Kind)]
    sequences: Annotated[tuple[Annotated[Sequence, _any_case(Sequence)], ...], Listed]
    labels: Annotated[tuple[Annotated[Label, _any_case(Label)], ...], Listed]
    """One for each output channel or class, in order."""
    test_tier: Annotated[Tier, _any_case(Tier)]
    """Whether the manifest that it is measured on comes from its training sources."""
    test_data: Text
    framing: Annotated[Framing, _any_case(Framing)] = Framing.WHOLE
    size_px: int | None = Field(default=None, ge=16, le=2048)
    mean: Annotated[tuple[float, ...], Listed] = (0.0,)
    std: Annotated[tuple[PositiveFloat, ...], Listed] = (1.0,)
    output: str | None = None
    activation: Annotated[Activation, _any_case(Activation)] = Activation.NONE
    layout: Annotated[Layout, _any_case(Layout)] = Layout.YOLOV8
    threshold: float = Field(default=0.5, gt=0, lt=1)
    intended_use: Text = NOT_STATED
    population: Text = NOT_STATED
    training_data: Text = NOT_STATED
    reference_standard: Text = NOT_STATED
    terms: Text = NOT_STATED
    limits: Annotated[tuple[Text, ...], Listed] = ()

    @classmethod
    def read(cls, path: Path) -> Self:
        """YAML, or JSON, which is part of it."""
        try:
            return cls.model_validate(yaml.safe_load(path.read_bytes()))
        except yaml.YAMLError as error:
            raise UnreadableError(str(path), f"it is not YAML: {error}") from error
        except ValidationError as error:
            causes = (
                ": ".join([*map(str, each["loc"][:1]), each["msg"]]) for each in error.errors()
            )
            cause = "; ".join(causes).replace("Value error, ", "")
            raise UnreadableError(str(path), cause) from error

    @property
    def gives_types(self) -> bool:
        return Label.TUMOUR not in self.labels

    @property
    def can_say_none(self) -> bool:
        """False for a classifier that must give every scan one of its classes."""
        return Label.NONE in self.labels or self.activation is not Activation.SOFTMAX

    @model_validator(mode="after")
    def _is_servable(self) -> Self:
        faults = {
            f"the name {self.name} belongs to a shipped model": self.name in RESERVED_NAMES,
            "sequences: name T1c, T1, T2, FLAIR or DWI": (
                not self.sequences or Sequence.OTHER in self.sequences
            ),
            "labels: besides none, use tumour alone, or glioma, meningioma and pituitary": (
                set(self.labels) - {Label.NONE} not in ({Label.TUMOUR}, set(TUMOUR_TYPES))
            ),
            "labels: a softmax without the class none would mark every scan": not self.can_say_none,
            "activation: a detector must give its scores from 0 to 1 itself": (
                self.kind is Kind.DETECTOR and self.activation is not Activation.NONE
            ),
            f"threshold: a segmenter's is at least {OUTLINE_SCORE}, where outlines are drawn": (
                self.kind is Kind.SEGMENTER and self.threshold < OUTLINE_SCORE
            ),
        }
        if found := [fault for fault, applies in faults.items() if applies]:
            raise ValueError("; ".join(found))
        return self
