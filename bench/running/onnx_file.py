"""What someone else's ONNX file tells of itself, and whether a description fits it."""

import ast
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
import onnx
from numpy.typing import NDArray
from pydantic import ValidationError

from candidscan.data.vocabulary import Label
from candidscan.inference.networks import yolo
from candidscan.inference.networks.added import SLIDING, draws_boxes, main_output
from candidscan.inference.networks.outputs import ROUNDING, activated, by_class
from candidscan.inference.networks.runtime import ForeignNetwork
from candidscan.models.bundle import BundleError
from candidscan.models.description import (
    AS_STORED,
    LONGEST_SIDE_PX,
    OUTLINE_SCORE,
    Activation,
    Blend,
    Description,
    Framing,
    Kind,
    Layout,
)

Scores = NDArray[np.float32]
Size = tuple[int, ...]
MOST_BYTES = onnx.checker.MAXIMUM_PROTOBUF
MOST_INPUT_VOXELS = 256**3
REARRANGING = {"Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
ACTIVATING = {"Softmax", "Sigmoid", "ArgMax"}
ULTRALYTICS_IOU = 0.7


def pack(source: Path, target: Path) -> None:
    """Copy a network into one file, with any weights that lie beside it. Raises BundleError."""
    if source.stat().st_size > MOST_BYTES:
        raise BundleError("the network is over the limit of 2 GB")
    try:
        model = onnx.load(source, format="protobuf", load_external_data=False)
    except Exception as error:  # protobuf's errors have no base in onnx
        raise BundleError("the network does not load: it is not ONNX, or is cut short") from error
    inside = model.ByteSize()
    try:
        # onnx refuses a file outside the network's folder.
        onnx.load_external_data_for_model(model, str(source.parent))
        content = None if model.ByteSize() == inside else model.SerializeToString()
    except Exception as error:
        cause = "the file of its weights must lie beside it, whole, and hold under 2 GB"
        raise BundleError(f"the network does not load: {cause}: {error}") from error
    if content is None:
        shutil.copyfile(source, target)
    else:
        target.write_bytes(content)


class OnnxFile(ForeignNetwork):
    """A packed network that is being looked at. It notes whether its outputs ever differ."""

    def __init__(self, weights: Path) -> None:
        super().__init__(weights)
        graph = onnx.load(weights).graph
        nodes, axes = graph.node, graph.output[0].type.tensor_type.shape.dim
        self._output_sides = [axis.dim_value for axis in axes]  # 0 where it takes any length
        self._makers = {x: (node.op_type, node.input[:1]) for node in nodes for x in node.output}
        self._seen: set[int] = set()

    def __call__(self, image: NDArray[np.floating]) -> dict[str, Scores]:
        outputs = super().__call__(image)
        if not self.responds:
            self._seen.add(hash(tuple(each.tobytes() for each in outputs.values())))
        return outputs

    @property
    def responds(self) -> bool:
        """Whether it has given two different answers. One whose weights were lost never does."""
        return len(self._seen) > 1

    def noted(self, key: str) -> Any:
        """Return a value of the metadata, which Ultralytics writes as Python. None if it lacks."""
        text = self.metadata.get(key)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return text and ast.literal_eval(text)
        return text

    @property
    def names(self) -> list[str]:
        """The classes' names, where the metadata has them."""
        names = self.noted("names")
        names = list(names.values()) if isinstance(names, dict) else names
        return list(map(str, names)) if isinstance(names, list) else []

    @property
    def is_yolo(self) -> bool:
        """Whether its metadata says how it is run. That of YOLOv5's classifiers does not."""
        has_task = "task" in self.metadata or len(self._output_sides) != 2
        return bool(self.names) and "stride" in self.metadata and has_task

    @property
    def has_nms(self) -> bool:
        """Whether it chooses among its boxes itself."""
        return any(op in ("NonMaxSuppression", "TopK") for op, _ in self._makers.values())

    @property
    def size(self) -> Size | None:
        """The sides of its input, if the graph or the metadata fixes them."""
        for sides in (self.sides, self.noted("imgsz")):
            is_list = isinstance(sides, list) and len(sides) == len(self.sides)
            if is_list and all(isinstance(side, int) for side in sides):
                return cast(Size, tuple(sides))
        return None

    def ending(self, output: str) -> str:
        """Return the last operation that changes the values of an output."""
        operation, inputs = self._makers.get(output, ("", []))
        while operation in REARRANGING:
            operation, inputs = self._makers.get(inputs[0], ("", []))
        return str(operation)

    def trial(self, size: Size, output: str | None, seed: int = 0) -> tuple[Scores, Scores | None]:
        """Run it on noise, and return what `main_output` does."""
        if not 0 < min(size) <= max(size) <= LONGEST_SIDE_PX or np.prod(size) > MOST_INPUT_VOXELS:
            limit = f"{LONGEST_SIDE_PX} a side and {MOST_INPUT_VOXELS:,} in all"
            raise BundleError(f"an input of {size} pixels is past the limit of {limit}")
        noise = np.random.default_rng(seed).random((*size, self.channels), np.float32)
        outputs = self(noise * (255 if self.takes_bytes else 1 + seed))
        return main_output(outputs, output or self.outputs[0])

    def settings(self) -> dict[str, Any]:
        """Return the fields of a description that a YOLO export's metadata settles."""
        if not self.is_yolo:
            return {}
        if self.noted("task") == "classify":
            return {"framing": Framing.CENTRE, "crop": 1.0, "interpolation": "pillow"}
        found: dict[str, Any] = {"framing": Framing.LETTERBOX}
        if self.has_nms:
            return found | {"layout": Layout.CORNERS, "nms_iou": 1.0}
        # YOLOv5's exporter notes no task, and nor did the first releases of YOLOv8.
        if "task" in self.metadata or self._output_sides[1:2] == [4 + len(self.names)]:
            return found | {"layout": Layout.YOLOV8, "nms_iou": ULTRALYTICS_IOU}
        return found | {"layout": Layout.YOLOV5}


def completed(described: Description, network: OnnxFile) -> Description:
    """Return the description with what the network settles, where it is left open.

    Raises BundleError, which names every field that does not fit the network.
    """
    stated, dimensions = described.model_dump(exclude_unset=True), len(network.sides)
    found = network.settings()
    if described.framing is Framing.NNUNET:
        found |= {"overlap": 0.5, "blend": Blend.GAUSSIAN}
    is_picture = dimensions == 2 and network.channels == 3 and described.framing not in SLIDING
    if network.channels == len(described.sequences) > 1 and not is_picture:
        found["together"] = True
    sides = described.size_px or network.size or ()
    size = (sides,) * dimensions if isinstance(sides, int) else sides
    described = _valid(found | stated | {"size_px": size})
    faults = [*_size_faults(described, network, size), *_input_faults(described, network, stated)]
    if network.size or (size and not any(each.startswith("size_px") for each in faults)):
        try:
            described = _with_outputs(described, network, _tried_size(network, size))
        except BundleError as error:
            faults.append(str(error))
    if faults:
        raise BundleError("; ".join(faults))
    return _valid(described.model_dump())


def _valid(fields: dict[str, Any]) -> Description:
    try:
        return Description.model_validate(fields)
    except ValidationError as error:
        raise BundleError(Description.faults_in(error)) from error


def _is_taken(network: OnnxFile, size: Size) -> bool:
    pairs = zip(network.sides, size, strict=False)
    return len(size) == len(network.sides) and all(own in (None, side) for own, side in pairs)


def _tried_size(network: OnnxFile, size: Size) -> Size:
    return size if _is_taken(network, size) else network.size or size


def _size_faults(described: Description, network: OnnxFile, size: Size) -> Iterator[str]:
    if not size:
        yield "size_px: the network takes any size, so give the one that it was trained on"
    elif not _is_taken(network, size):
        sides = " × ".join(str(side or "any") for side in network.sides)
        yield f"size_px: the network takes {sides}"
    elif described.framing is Framing.HEAD and len(set(size)) > 1:
        yield "framing: head needs a square input"


def _input_faults(
    described: Description, network: OnnxFile, stated: dict[str, Any]
) -> Iterator[str]:
    channels, dimensions, framing = network.channels, len(network.sides), described.framing
    if described.together and len(described.sequences) != channels:
        yield f"sequences: name one for each of the network's {channels} channels"
    elif not described.together and channels not in (1, 3):
        yield f"sequences: name one for each of the network's {channels} channels, in their order"
    for name in ("mean", "std"):
        if len(getattr(described, name)) not in (1, channels):
            yield f"{name}: give one value, or one for each of {channels} channels"
    if network.takes_bytes and described.max_value == 1:
        yield "max_value: the network takes bytes, so it must be 255"
    own = described.own_labels
    if sorted(own) == sorted(network.names) and list(own) != network.names:
        yield f"labels: the network's order is {', '.join(network.names)}"
    if dimensions == 3 and framing not in (*SLIDING, Framing.STRETCH):
        yield "framing: a 3D network needs nnunet, monai or stretch"
    if framing in SLIDING and described.kind is not Kind.SEGMENTER:
        yield f"framing: only a segmenter has a sliding window, so not {framing}"
    if dimensions == 3 and described.kind is Kind.DETECTOR:
        yield "kind: a detector must be 2D"
    if dimensions == 3 or framing in SLIDING:
        for name in ("axes", "normalize"):
            if stated.get(name) is None:
                yield f"{name}: it is missing, and a network that reads volumes needs it"
        if described.axes not in (None, *AS_STORED) and len(described.axes or "") != dimensions:
            example = (
                "RAS" if dimensions == 3 else "PL, where its rows and then its columns advance"
            )
            yield f"axes: a {dimensions}D network needs {dimensions} letters, such as {example}"
    elif described.axes:
        yield "axes: a picture is not turned; it needs the framing nnunet or monai"
    if described.spacing_mm and (framing not in SLIDING or len(described.spacing_mm) != dimensions):
        yield f"spacing_mm: give {dimensions} values, and the framing nnunet or monai"


def _with_outputs(described: Description, network: OnnxFile, size: Size) -> Description:
    """Try the network, and return the description with what its outputs show."""
    trials = [network.trial(size, described.output, seed) for seed in range(2)]
    output, prototypes = trials[0]
    if draws_boxes(described, prototypes):
        yolo.decoded(output, described, 0 if prototypes is None else prototypes.shape[1])
        return described.model_copy(update={"exclusive": False, "activation": Activation.NONE})
    # Scores that the network has already brought between 0 and 1 must not be squeezed again.
    if network.ending(described.output or network.outputs[0]) in ACTIVATING:
        described = described.model_copy(update={"activation": Activation.NONE})
    raw = np.stack([by_class(each, described, size) for each, _ in trials])
    if raw.shape[-1] > 1 and raw.min() >= 0 and adds_up(raw):
        described = described.model_copy(update={"activation": Activation.NONE})
    scores, exclusive = activated(raw, described.activation), described.exclusive
    if exclusive is None:
        exclusive = scores.shape[-1] > 1 and adds_up(scores)
    described = described.model_copy(update={"exclusive": exclusive})
    faults = {
        f"threshold: a segmenter's is at least {OUTLINE_SCORE}, where outlines are drawn": (
            described.threshold < OUTLINE_SCORE
        ),
        f"labels: its scores add up to 1, so one class must be {Label.NONE}": (
            not described.can_say_none
        ),
    }
    if described.kind is Kind.SEGMENTER and (found := [x for x in faults if faults[x]]):
        raise BundleError("; ".join(found))
    return described


def adds_up(scores: Scores) -> bool:
    """Whether the scores on the last axis add up to 1 everywhere, as those of a softmax do."""
    return bool(np.abs(scores.sum(axis=-1) - 1).max() < ROUNDING)
