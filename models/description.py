"""The small file that says how to feed and read someone else's ONNX network."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from difflib import get_close_matches
from enum import StrEnum
from typing import Annotated, Any, Self

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from candidscan.data.errors import UnreadableError
from candidscan.data.limits import COARSEST_MM
from candidscan.data.vocabulary import ClassName, Label, Sequence
from candidscan.models.labels import Part, usual_label, why_not_kept
from candidscan.models.tier import Tier

RESERVED_NAMES = ("gate", "tumour")
NOT_STATED = "Not stated."
OUTLINE_SCORE = 0.5
LONGEST_SIDE_PX = 2048
OF_NO_BEARING = {"name": "draft", "test_tier": Tier.EXTERNAL, "test_data": NOT_STATED}
"""Stand-ins for the required fields that say nothing of how the network is run."""
CARD_FIELDS = {
    *("test_tier", "test_data", "core_values", "intended_use", "population", "training_data"),
    *("reference_standard", "terms", "limits"),
}
"""The fields that can change a model's card, but none of its answers."""
AXIS_PAIRS = ("LR", "AP", "SI")
AS_STORED = ("nibabel", "simpleitk")
"""For `axes`: each file's own axes, in the order in which that library gives them."""


class Kind(StrEnum):
    SEGMENTER = "segmenter"
    CLASSIFIER = "classifier"
    DETECTOR = "detector"


class Framing(StrEnum):
    WHOLE = "whole"
    """The whole slice, from its lowest value to its highest, padded with black."""
    HEAD = "head"
    """As the shipped networks see it."""
    STRETCH = "stretch"
    """The whole slice or volume, resized with no regard to its proportions."""
    LETTERBOX = "letterbox"
    """The whole slice, padded with YOLO's grey."""
    CENTRE = "centre"
    """The middle of the slice, as torchvision's Resize and CenterCrop leave it."""
    NNUNET = "nnunet"
    """nnU-Net's cropping, normalizing, resampling and sliding window, in that order."""
    MONAI = "monai"
    """MONAI's Spacing, normalizing and sliding window, in that order."""


class Interpolation(StrEnum):
    LINEAR = "linear"
    """As in OpenCV and TensorFlow."""
    NEAREST = "nearest"
    """As in Keras' `load_img` and `flow_from_directory`."""
    PILLOW = "pillow"
    """Bilinear with antialiasing, as in torchvision."""
    CUBIC = "cubic"
    """As in Pillow's own `resize`."""
    AREA = "area"
    """As in MONAI's Resize."""


class Normalization(StrEnum):
    NONE = "none"
    MINMAX = "minmax"
    ZSCORE = "zscore"
    ZSCORE_NONZERO = "zscore_nonzero"
    """Over the voxels that are not background. The others stay 0."""


class Blend(StrEnum):
    CONSTANT = "constant"
    GAUSSIAN = "gaussian"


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
    spelled = {word.lower(): word for word in words} | {"center": Framing.CENTRE}
    return BeforeValidator(lambda typed: spelled.get(str(typed).strip().lower(), typed))


def _as_list(typed: Any) -> Any:
    return typed if isinstance(typed, list | tuple) else [typed]


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    """Leaves `no` and `yes` as words, since many a network's classes are called that."""


_Loader.add_constructor("tag:yaml.org,2002:bool", _Loader.construct_scalar)

Listed = BeforeValidator(_as_list)
Text = Annotated[str, Field(min_length=1, max_length=2000)]
Side = Annotated[int, Field(ge=1, le=LONGEST_SIDE_PX)]
AnyTier = Annotated[Tier, _any_case(Tier)]
Millimetres = Annotated[float, Field(ge=0.1, le=COARSEST_MM)]


class DescriptionError(UnreadableError):
    """A description with wrong fields."""

    wrong: Collection[str] = ()
    rest: "Description | None" = None
    """Its other fields, if they are enough to be checked against the network."""


class Description(BaseModel):
    """A card's key is a hash of the fields that are not at their default, in this order."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    kind: Annotated[Kind, _any_case(Kind)]
    sequences: Annotated[tuple[Annotated[Sequence, _any_case(Sequence)], ...], Listed]
    labels: tuple[ClassName, ...]
    """One for each output channel or class, in order."""
    test_tier: AnyTier
    """Whether the first manifest that it is measured on comes from its training sources."""
    test_data: Text | dict[AnyTier, Text]
    framing: Annotated[Framing, _any_case(Framing)] = Framing.WHOLE
    size_px: Side | tuple[Side, ...] | None = None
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
    own_labels: tuple[str, ...] = ()
    """The network's own names, where `labels` was written as a mapping from them."""
    exclusive: bool | None = None
    """Whether the classes' scores add up to 1. None in a card from before that was found out."""
    together: bool = False
    """Whether the sequences are the channels of one input, and not alternatives."""
    max_value: PositiveFloat = 1.0
    interpolation: Annotated[Interpolation, _any_case(Interpolation)] = Interpolation.LINEAR
    crop: float = Field(default=0.875, ge=0.25, le=1)
    nms_iou: float = Field(default=0.45, gt=0, le=1)
    normalize: Annotated[Normalization, _any_case(Normalization)] = Normalization.NONE
    axes: str | None = None
    spacing_mm: Annotated[tuple[Millimetres, ...], Listed] = ()
    overlap: float = Field(default=0.25, ge=0, le=0.9)
    blend: Annotated[Blend, _any_case(Blend)] = Blend.CONSTANT
    mirror: bool = False
    core_values: Annotated[tuple[PositiveInt, ...], Listed] = ()
    """The values of the manifest's label maps that make up the core."""

    @classmethod
    def parse(cls, source: str, content: bytes) -> Self:
        """Read YAML, or JSON. Raises UnreadableError, which names every wrong field."""
        try:
            fields = yaml.load(content, _Loader)
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            raise UnreadableError(source, f"it is not YAML: {error}") from error
        if not isinstance(fields, dict):
            raise UnreadableError(source, "it has no fields; `models describe` writes them")
        fields = {name: value for name, value in fields.items() if value is not None}
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            refusal = DescriptionError(source, cls.faults_in(error))
            refusal.wrong = {str(each["loc"][0]) for each in error.errors()}
            right = {name: value for name, value in fields.items() if name not in refusal.wrong}
            with suppress(ValidationError):
                refusal.rest = cls.model_validate(right | OF_NO_BEARING)
            raise refusal from error

    @classmethod
    def faults_in(cls, error: ValidationError) -> str:
        """Return one clause for each wrong field."""
        faults: dict[str, str] = {}
        for each in error.errors():
            field, cause = str(each["loc"][0]), each["msg"].removeprefix("Value error, ")
            if each["type"] == "missing":
                cause = "it is missing"
            elif each["type"] == "extra_forbidden":
                alike = get_close_matches(field, cls.model_fields, n=1)
                cause = "there is no such field" + "".join(f" (is it {x}?)" for x in alike)
            elif field == "size_px":
                cause = f"give one side, or a list of sides, from 1 to {LONGEST_SIDE_PX}"
            elif field == "test_data":
                cause = f"give a text, or one for each of {' and '.join(Tier)}"
            faults.setdefault(field, cause.replace("Input should", "it should"))
        return "; ".join(f"{field}: {cause}" for field, cause in faults.items())

    @property
    def tiers(self) -> dict[Tier, str]:
        """What the cases of each tier are, `test_tier` first."""
        if isinstance(self.test_data, str):
            return {self.test_tier: self.test_data}
        return dict(sorted(self.test_data.items(), key=lambda each: each[0] is not self.test_tier))

    @property
    def parts(self) -> set[Part]:
        """The sub-regions that a segmenter's labels name."""
        return {part for part in Part if part in self.labels and self.kind is Kind.SEGMENTER}

    @property
    def classes(self) -> tuple[str, ...]:
        """The kinds of lesion that it names. Empty if it names none."""
        names = tuple(name for name in dict.fromkeys(self.labels) if name != Label.NONE)
        return () if self.parts or names == (Label.TUMOUR,) else names

    @property
    def can_say_none(self) -> bool:
        """False for a classifier that must give every scan one of its classes."""
        must_choose = self.exclusive or self.activation is Activation.SOFTMAX
        return Label.NONE in self.labels or not must_choose

    def runs_like(self, other: "Description") -> bool:
        """Whether the same network gives the same answers under both."""
        return self.model_dump(exclude=CARD_FIELDS) == other.model_dump(exclude=CARD_FIELDS)

    @model_validator(mode="before")
    @classmethod
    def _unfold_mappings(cls, fields: Any) -> Any:
        if not isinstance(fields, Mapping):
            return fields
        fields, labels, tests = dict(fields), fields.get("labels"), fields.get("test_data")
        if isinstance(labels, Mapping):
            is_numbered = all(str(name).isdecimal() for name in labels)
            own = sorted(labels, key=int) if is_numbered else list(labels)
            ours = [name if labels[name] is None else labels[name] for name in own]
            fields |= {"own_labels": list(map(str, own)), "labels": ours}
        if isinstance(tests, Mapping) and tests:
            fields.setdefault("test_tier", min(tests, key=lambda tier: str(tier).lower()))
        return fields

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        _require(name not in RESERVED_NAMES, f"{name} belongs to a shipped model")
        is_plain = re.fullmatch(r"[a-z0-9][a-z0-9-]{0,39}", name)
        _require(is_plain, "use up to 40 lower-case letters, digits and hyphens")
        return name

    @field_validator("sequences")
    @classmethod
    def _check_sequences(cls, sequences: tuple[Sequence, ...]) -> tuple[Sequence, ...]:
        _require(sequences and Sequence.OTHER not in sequences, "name T1c, T1, T2, FLAIR or DWI")
        return sequences

    @field_validator("labels", mode="before")
    @classmethod
    def _name_labels(cls, typed: Any, known: ValidationInfo) -> list[str]:
        names = _as_list(typed)
        _require(all(isinstance(name, str | int) for name in names), "each must be one name")
        outlines = known.data.get("kind") is Kind.SEGMENTER
        names = [str(name).strip() for name in names]
        labels = [usual_label(name, of_segmenter=outlines) or name for name in names]
        lesions = set(labels) - {Label.NONE}
        kept = (name for name in labels if name not in list(Label))
        faults = [f"{name[:60]!r} {why}" for name in kept if (why := why_not_kept(name))]
        _require(not faults, f"{', and '.join(faults)}, so map it to none, tumour or another name")
        _require(lesions, "name at least one class of lesion")
        is_mixed = outlines and lesions & set(Part) and lesions - set(Part)
        _require(not is_mixed, "beside sub-regions, map every class to core, whole or none")
        return labels

    @field_validator("test_data")
    @classmethod
    def _check_tiers(cls, tests: Any, known: ValidationInfo) -> Any:
        is_stated = isinstance(tests, str) or known.data.get("test_tier") in (*tests, None)
        _require(is_stated, "it has no text for test_tier")
        return tests

    @field_validator("activation")
    @classmethod
    def _check_activation(cls, activation: Activation, known: ValidationInfo) -> Activation:
        kind, labels = known.data.get("kind"), known.data.get("labels")
        is_raw = activation is not Activation.NONE
        _require(not (is_raw and kind is Kind.DETECTOR), "a detector's scores need none")
        if labels and activation is Activation.SOFTMAX and Label.NONE not in labels:
            chooses = kind is not Kind.SEGMENTER and len(set(labels)) > 1
            _require(chooses, "a softmax without the class none would mark every scan")
        return activation

    @field_validator("together")
    @classmethod
    def _check_channels(cls, together: bool, known: ValidationInfo) -> bool:
        if together and (sequences := known.data.get("sequences")):
            _require(len(set(sequences)) == len(sequences) > 1, "it needs different sequences")
            _require(known.data.get("framing") is not Framing.HEAD, "not with the framing head")
        return together

    @field_validator("axes")
    @classmethod
    def _check_axes(cls, axes: str | None) -> str | None:
        if axes is None or axes.lower() in AS_STORED:
            return axes and axes.lower()
        named = sum(not set(pair).isdisjoint(axes.upper()) for pair in AXIS_PAIRS)
        advice = f"give a letter for each axis, as in RAS, or {' or '.join(AS_STORED)}"
        _require(named == len(axes) > 1, advice)
        return axes.upper()


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
