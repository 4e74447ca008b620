"""A draft of a network's description: what its files tell, and the open choices as comments."""

import json
import re
import tempfile
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from candidscan.bench.running.onnx_file import ACTIVATING, OnnxFile, Size, adds_up, completed, pack
from candidscan.data.readers.file_names import named_sequence
from candidscan.data.vocabulary import TUMOUR_TYPES, Label
from candidscan.inference.networks.candidates import Progress
from candidscan.inference.networks.outputs import ROUNDING
from candidscan.models.bundle import WEIGHTS_FILE, BundleError
from candidscan.models.description import (
    RESERVED_NAMES,
    Activation,
    Description,
    Framing,
    Kind,
    Layout,
    Normalization,
)
from candidscan.models.labels import Part, usual_label, why_not_kept

Fields = dict[str, Any]
Choices = dict[str, tuple[Any, str]]
"""By field: an example of its value, and how to choose it."""

TRIAL_SIDES = {2: 256, 3: 64}
ULTRALYTICS_SCORE = 0.25
YOLO_TASKS = ("detect", "segment", "classify")
HEADING = """\
# The lines without a # were read from the network's files. Fill in each line that is marked NEEDED,
# and remove its #. Check the other choices against the code that trained the network.
"""
OF_THE_CARD: Choices = {
    "test_tier": (
        "external",
        "NEEDED. Write development if the manifest is from the training sources, else external",
    ),
    "test_data": ("40 patients of our hospital", "NEEDED. Say what the manifest's cases are"),
    "training_data": (
        "a public dataset",
        "The card shows this text, and intended_use, population, terms and limits",
    ),
}
OF_PICTURES: Choices = {
    "framing": (
        "stretch",
        "How a slice gets the input's size: stretch for a plain resize, centre for a resize and a "
        "crop, letterbox or head. The default, whole, pads it with black",
    ),
    "interpolation": (
        "linear",
        "How it is resized: linear, nearest for Keras' load_img, pillow for torchvision, or cubic",
    ),
    "max_value": (255, "The value of white. The default is 1, and Keras' networks often take 255"),
    "mean": ([0.485, 0.456, 0.406], "This is subtracted from each channel. The default is 0"),
    "std": ([0.229, 0.224, 0.225], "Then each channel is divided by this. The default is 1"),
}
AXES = (
    "NEEDED. Say where the input's axes point: RAS after MONAI's Orientation, or SPL for nnU-Net "
    "on BraTS. Write nibabel or simpleitk for each file's own axes, as that library reads them"
)
OF_VOLUMES: Choices = {
    "framing": (
        "monai",
        "NEEDED. Write monai or nnunet for a sliding window, or stretch to resize",
    ),
    "axes": ("RAS", AXES),
    "normalize": ("zscore_nonzero", "NEEDED. Write zscore_nonzero, zscore, minmax or none"),
    "overlap": (0.5, "How far the windows overlap. The default is 0.25, and 0.5 for nnunet"),
    "blend": (
        "gaussian",
        "How they are weighted. The default is constant, and gaussian for nnunet",
    ),
    "mirror": (
        True,
        "Average over mirrored windows, as nnUNetv2_predict does. It is 8 times slower",
    ),
}
SPACING = "Resample to this spacing, in the order of the axes. The default is not to resample"


def describe(weights: Path) -> str:
    """Return a description in YAML. Raises BundleError for a network that cannot be served."""
    network = _opened(weights)
    if (task := network.noted("task")) and network.is_yolo and task not in YOLO_TASKS:
        raise BundleError(f"its YOLO task is not one of {', '.join(YOLO_TASKS)}")
    name = re.sub(r"[^a-z0-9]+", "-", weights.stem.lower()).strip("-")[:36] or "model"
    planned = _nnunet_fields(weights.parent, network)
    dimensions = len(network.sides)
    size = network.size or tuple(planned.get("size_px", ()))
    tried = size or tuple(side or TRIAL_SIDES[dimensions] for side in network.sides)
    known, choices = _of_outputs(network, tried)
    known = {"name": f"my-{name}" if name in RESERVED_NAMES else name} | known
    known |= ({"size_px": size} if size else {}) | network.settings() | planned
    choices = _of_inputs(network, tried, known) | choices | OF_THE_CARD
    return HEADING + "".join(_lines(known, choices))


def misfits(weights: Path, described: Description, _progress: Progress) -> str:
    """Name the fields of a description that do not fit a network. It is empty if all do."""
    try:
        completed(described, _opened(weights))
    except BundleError as error:
        return str(error)
    return ""


def _opened(weights: Path) -> OnnxFile:
    with tempfile.TemporaryDirectory() as scratch:
        pack(weights, packed := Path(scratch, WEIGHTS_FILE))
        return OnnxFile(packed)


def _lines(known: Fields, choices: Choices) -> Iterator[str]:
    """Values are written as JSON, which is YAML, and keeps a file's own text on one line."""
    for name, value in known.items():
        yield f"{name}: {_written(value)}\n"
    for name, (example, advice) in sorted(choices.items(), key=lambda x: "NEEDED" not in x[1][1]):
        if name not in known:
            comment = textwrap.indent(textwrap.fill(f"{advice}.", 98), "# ")
            yield f"\n{comment}\n# {name}: {_written(example)}\n"


def _written(value: Any) -> str:
    return re.sub(r'(?<!\\)"(?!null"|NULL"|Null")([A-Za-z][\w-]*)"', r"\1", json.dumps(value))


def _of_inputs(network: OnnxFile, size: Size, known: Fields) -> Choices:
    channels, is_volume = network.channels, len(size) == 3 or known.get("framing") == "nnunet"
    choices: Choices = {
        "sequences": (["T1c"], "NEEDED. List those that it reads, of T1c, T1, T2, FLAIR and DWI"),
        "size_px": (size, "NEEDED. It takes any size, so give the one that it was trained on"),
    }
    if channels > 1 and (is_volume or channels != 3):
        example = ["T1", "T1c", "T2", "FLAIR", "DWI"][:channels]
        choices["sequences"] = (example, f"NEEDED. Name its {channels} channels, in their order")
    if network.is_yolo:
        return choices
    if is_volume:
        choices |= OF_VOLUMES | {"spacing_mm": ([1] * len(size), SPACING)}
        return choices | ({"axes": ("SPL", AXES)} if "framing" in known else {})
    if channels == 3:
        choices["together"] = (True, "Set this only if its 3 channels are 3 sequences")
    by_channel = {name: (0.5, OF_PICTURES[name][1]) for name in ("mean", "std") if channels != 3}
    sliding = {"axes": ("SPL", "Set this, normalize and the framing nnunet for a 2D nnU-Net")}
    return choices | OF_PICTURES | by_channel | (sliding if channels != 3 else {})


def _of_outputs(network: OnnxFile, size: Size) -> tuple[Fields, Choices]:
    output, prototypes = network.trial(size, None)
    ending, choices = network.ending(network.outputs[0]), Choices()
    known: Fields = {"max_value": 255} if network.takes_bytes else {}
    if network.outputs[1:] and prototypes is None:
        choices["output"] = (network.outputs[0], f"Its outputs are {json.dumps(network.outputs)}")
    is_numbers = ending == "ArgMax" or output.shape[1:] == size
    if output.ndim == 3 and len(size) == 2 and not is_numbers:
        kind = Kind.DETECTOR if prototypes is None else Kind.SEGMENTER
        layout = Layout.YOLOV8 if output.shape[1] < output.shape[2] else Layout.YOLOV5
        known["layout"] = layout = Layout.CORNERS if network.has_nms else layout
        known |= {"threshold": ULTRALYTICS_SCORE} if network.is_yolo else {}
        columns = min(output.shape[1:]) - (0 if prototypes is None else prototypes.shape[1])
        count = {Layout.YOLOV8: columns - 4, Layout.YOLOV5: columns - 5}.get(layout, 0)
    else:
        kind = Kind.SEGMENTER if output.ndim > 2 and max(output.shape[1:]) > 16 else Kind.CLASSIFIER
        is_first = output.ndim > 2 and output.shape[1] <= output.shape[-1]
        scores = np.moveaxis(output, 1, -1) if is_first else output
        count = 0 if is_numbers else output.size if kind is Kind.CLASSIFIER else scores.shape[-1]
        if is_numbers or ending in ACTIVATING or (count > 1 and adds_up(scores)):
            known["activation"] = Activation.NONE
        elif ending == "LogSoftmax":
            known["activation"] = Activation.SOFTMAX
        else:
            is_bounded = -ROUNDING <= output.min() <= output.max() <= 1 + ROUNDING
            if count == 1 and not is_bounded:
                known["activation"] = Activation.SIGMOID
            advice = "NEEDED. Write softmax if the classes exclude each other, else sigmoid"
            choices["activation"] = (
                Activation.SOFTMAX if count > 1 else Activation.SIGMOID,
                advice + ", or none if the scores already run from 0 to 1" * bool(is_bounded),
            )
    known = {"kind": kind} | known
    names = _mapped(network.names, kind)
    if names and not any(why_not_kept(x) for x in names.values() if x not in list(Label)):
        known["labels"] = names
    elif count == 1 and kind is not Kind.CLASSIFIER:
        known["labels"] = [Label.TUMOUR]
    if kind is Kind.SEGMENTER and count != 1 and prototypes is None:
        choices["core_values"] = ([1, 4], "List the core's values in the manifest's label maps")
    return known, choices | {"labels": _label_choice(kind, count, names)}


def _mapped(names: list[str], kind: Kind) -> dict[str, str]:
    return {x: usual_label(x, of_segmenter=kind is Kind.SEGMENTER) or x for x in names}


def _label_choice(kind: Kind, count: int, names: Mapping[str, str]) -> tuple[Any, str]:
    """`count` is 0 where the output does not tell how many classes there are."""
    ours = "none, tumour, glioma, meningioma or pituitary; any other name is kept"
    if kind is Kind.SEGMENTER:
        ours = f"{Part.CORE} or {Part.WHOLE} for a sub-region, or {ours}"
    if count == 1:
        return [Label.TUMOUR], "NEEDED. If a high score means no tumour, write [tumour, none]"
    # Keras and torchvision number the classes in the order of the alphabet.
    usual: list[str] = [*TUMOUR_TYPES, Label.NONE]
    examples = sorted(usual[:count]) if count > 2 else usual[-1:]
    if kind is Kind.SEGMENTER and count > 2:
        examples = [Label.NONE, Part.WHOLE]
    filler = Part.CORE if kind is Kind.SEGMENTER else Label.TUMOUR
    example = names or [*examples, *[filler] * count][: count or 2]
    number = f"its {count} classes" if count else "its classes"
    advice = f"NEEDED. List {number} in the network's order, or map them as in {{no_tumor: none}}"
    return example, f"{advice}. Use {ours}"


def _nnunet_fields(folder: Path, network: OnnxFile) -> Fields:
    """Return what nnU-Net's own `plans.json` and `dataset.json` say, if they lie beside it."""
    try:
        plans, dataset = (
            json.loads((folder / x).read_bytes()) for x in ("plans.json", "dataset.json")
        )
        (own, *_) = (
            each
            for each in plans["configurations"].values()
            if len(each.get("patch_size", ())) == len(network.sides)
            and network.size in (None, tuple(each["patch_size"]))
        )
        channels = [dataset["channel_names"][str(n)] for n in range(network.channels)]
        classes = {name: x for name, x in dataset["labels"].items() if name != "ignore"}
        fields = {
            "framing": Framing.NNUNET,
            "size_px": own["patch_size"],
            "spacing_mm": own["spacing"],
        }
        is_zscore = set(own["normalization_schemes"]) == {"ZScoreNormalization"}
        (is_masked,) = set(own["use_mask_for_norm"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}  # they are absent, or of another network
    if is_zscore:
        fields["normalize"] = Normalization.ZSCORE_NONZERO if is_masked else Normalization.ZSCORE
    if all(sequences := [named_sequence(str(each)) for each in channels]):
        fields["sequences"] = sequences
    has_regions = any(isinstance(each, list) and each[1:] for each in classes.values())
    names = (
        [x for x in classes if x != "background"]
        if has_regions
        else sorted(classes, key=classes.__getitem__)
    )
    if all((labels := {x: usual_label(x, of_segmenter=True) for x in names}).values()):
        fields["labels"] = labels
    return fields | {"activation": Activation.SIGMOID if has_regions else Activation.SOFTMAX}
