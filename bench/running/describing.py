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
        "How it is resized: linear, nearest for Keras' load_img, pillow for torchvision, area for "
        "MONAI's Resize, or cubic",
    ),
    "max_value": (255, "The value of white. The default is 1, and Keras' networks often take 255"),
    "mean": ([0.485, 0.456, 0.406], "This is subtracted from each channel. The default is 0"),
    "std": ([0.229, 0.224, 0.225], "Then each channel is divided by this. The default is 1"),
}
AXES = (
    "NEEDED. Say where the input's axes point: RAS after MONAI's Orientation, or SPL for nnU-Net "
    "on BraTS. A 2D network has two, such as PL. Write nibabel or simpleitk for each file's own "
    "axes, as that library reads them"
)
TRANSPOSED = (
    "NEEDED. Say where the input's axes point. nnU-Net's plans turn the training files, so "
    "simpleitk would be wrong. The example holds for files whose axes are those of BraTS"
)
BY_SLICE = (
    "Set this, normalize, and the framing nnunet or monai if the slices were cut from normalized "
    "volumes. It says where the rows and then the columns advance"
)
OF_VOLUMES: Choices = {
    "axes": ("RAS", AXES),
    "normalize": ("zscore_nonzero", "NEEDED. Write zscore_nonzero, zscore, minmax or none"),
}
OF_WINDOWS: Choices = {
    "framing": (
        "monai",
        "NEEDED. Write monai or nnunet for a sliding window, or stretch to resize",
    ),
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
LAYOUT = (
    "NEEDED. Write corners if a row is left, top, right, bottom, score and class, or yolov5 if it "
    "is the centre's x and y, width, height, objectness and a class score"
)
SPACING = "Resample to this spacing, in the order of the axes. The default is not to resample"


def describe(weights: Path) -> str:
    """Return a description in YAML. Raises BundleError for a network that cannot be served."""
    network = _opened(weights)
    if (task := network.noted("task")) and network.is_yolo and task not in YOLO_TASKS:
        raise BundleError(f"its YOLO task is not one of {', '.join(YOLO_TASKS)}")
    name = re.sub(r"[^a-z0-9]+", "-", weights.stem.lower()).strip("-")[:36] or "model"
    planned, unplanned = _of_nnunet(weights.parent, network)
    dimensions = len(network.sides)
    size = network.size or tuple(planned.get("size_px", ()))
    tried = size or tuple(side or TRIAL_SIDES[dimensions] for side in network.sides)
    known, choices = _of_outputs(network, tried)
    known = {"name": f"my-{name}" if name in RESERVED_NAMES else name} | known
    known |= ({"size_px": size} if size else {}) | network.settings() | planned
    if dimensions == 3 and known["kind"] is Kind.CLASSIFIER:
        known["framing"] = Framing.STRETCH
    choices = _of_inputs(network, tried, known) | unplanned | choices | OF_THE_CARD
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
    if is_volume and known["kind"] is Kind.CLASSIFIER:
        return choices | OF_VOLUMES | {"interpolation": OF_PICTURES["interpolation"]}
    if is_volume:
        return choices | OF_VOLUMES | OF_WINDOWS | {"spacing_mm": ([1] * len(size), SPACING)}
    if channels == 3:
        choices["together"] = (True, "Set this only if its 3 channels are 3 sequences")
    by_channel = {name: (0.5, OF_PICTURES[name][1]) for name in ("mean", "std") if channels != 3}
    is_sliding = channels != 3 and known["kind"] is Kind.SEGMENTER
    return choices | OF_PICTURES | by_channel | ({"axes": ("PL", BY_SLICE)} if is_sliding else {})


def _of_outputs(network: OnnxFile, size: Size) -> tuple[Fields, Choices]:
    output, prototypes = network.trial(size, None)
    ending, choices = network.ending(network.outputs[0]), Choices()
    known: Fields = {"max_value": 255} if network.takes_bytes else {}
    if network.outputs[1:] and prototypes is None:
        choices["output"] = (network.outputs[0], f"Its outputs are {json.dumps(network.outputs)}")
    is_numbers = ending == "ArgMax" or output.shape[1:] == size
    if output.ndim == 3 and len(size) == 2 and not is_numbers:
        kind = Kind.DETECTOR if prototypes is None else Kind.SEGMENTER
        known |= {"threshold": ULTRALYTICS_SCORE} if network.is_yolo else {}
        extra = 0 if prototypes is None else prototypes.shape[1]
        layouts = _layouts(network, output.shape[1] - extra, output.shape[2] - extra)
        if len(layouts) == 1:
            ((known["layout"], count),) = layouts.items()
        else:
            count, choices["layout"] = 0, (Layout.CORNERS, LAYOUT)
    else:
        has_map = np.count_nonzero(np.array(output.shape[1:]) > 1) > 1
        kind = Kind.SEGMENTER if has_map else Kind.CLASSIFIER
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


def _layouts(network: OnnxFile, rows: int, columns: int) -> dict[Layout, int]:
    """Return the layouts that fit an output of boxes, each with its number of classes, or 0."""
    if network.has_nms:
        return {Layout.CORNERS: 0}
    if 4 < rows < columns or columns < 6:
        return {Layout.YOLOV8: rows - 4}
    return {Layout.YOLOV5: columns - 5} | ({Layout.CORNERS: 0} if columns == 6 else {})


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


def _of_nnunet(folder: Path, network: OnnxFile) -> tuple[Fields, Choices]:
    """Return what nnU-Net's own `plans.json` and `dataset.json` say, if they lie beside it."""
    try:
        plans, dataset = (
            json.loads((folder / x).read_bytes()) for x in ("plans.json", "dataset.json")
        )
        fitting = {
            name: each
            for name, each in plans["configurations"].items()
            if len(each.get("patch_size", ())) == len(network.sides)
            and network.size in (None, tuple(each["patch_size"]))
        }
        own, *others = sorted(fitting, key=lambda name: name not in ("3d_fullres", "2d"))
        spacings = {name: each["spacing"] for name, each in fitting.items()}
        planned, order = fitting[own], plans.get("transpose_forward", [0, 1, 2])
        is_turned_to_ras = plans.get("image_reader_writer", "").endswith("WithReorient")
        as_read = "SAR" if is_turned_to_ras else "SPL"
        axes = "".join(as_read[axis] for axis in order)[-len(network.sides) :]
        channels = [dataset["channel_names"][str(n)] for n in range(network.channels)]
        classes = {name: x for name, x in dataset["labels"].items() if name != "ignore"}
        fields = {"framing": Framing.NNUNET, "size_px": planned["patch_size"]}
        is_zscore = set(planned["normalization_schemes"]) == {"ZScoreNormalization"}
        (is_masked,) = set(planned["use_mask_for_norm"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}, {}  # they are absent, or of another network
    choices: Choices = {"axes": (axes, AXES if order == [0, 1, 2] else TRANSPOSED)}
    fields |= {"axes": axes} if is_turned_to_ras else {}
    if all(spacings[name] == spacings[own] for name in others):
        fields["spacing_mm"] = spacings[own]
    else:  # the configurations of low and of full resolution often share their patch size
        advice = f"NEEDED. Give the trained configuration's spacing: {json.dumps(spacings)}"
        choices["spacing_mm"] = (spacings[own], advice)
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
    return fields | {
        "activation": Activation.SIGMOID if has_regions else Activation.SOFTMAX
    }, choices
