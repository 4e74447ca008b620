"""A researcher's files: outlined slices, a table of two models' labels, and a toy network."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from PIL import Image

from candidscan.data.phantom import NO_MASS, STEPS_MM, phantom, some_mass
from candidscan.data.tables.spreadsheet import write_table
from candidscan.data.vocabulary import Label, Sequence

OUTLINED_PATIENTS, LABELLED_PATIENTS = 20, 120
SLICE_THROUGH_THE_MASS = range(12, 13)
RIGHT_SHARES = {"old_model": 0.7, "new_model": 0.9}
TOY_NETWORK = """
<ir_version: 9, opset_import: ["" : 18]>
toy (float[batch, 1, 224, 224] image) => (float[batch, 1, 224, 224] tumour)
<float bright = {0.76}, float steepness = {40}> {
    smooth = AveragePool <kernel_shape = [9, 9], pads = [4, 4, 4, 4]> (image)
    excess = Sub (smooth, bright)
    logits = Mul (excess, steepness)
    tumour = Sigmoid (logits)
}"""
"""It marks whatever is still bright after smoothing. Nothing in it was learned."""


def write_dataset(folder: Path) -> None:
    """Write `manifest.csv` with its images and masks, `labels.csv` and `toy.onnx`."""
    rng = np.random.default_rng(0)
    for name in ("images", "masks"):
        (folder / name).mkdir()
    slices = [_write_slice(folder, number, rng) for number in range(OUTLINED_PATIENTS)]
    write_table(folder / "manifest.csv", list(slices[0]), slices)
    labels = [_labels(number, rng) for number in range(LABELLED_PATIENTS)]
    write_table(folder / "labels.csv", list(labels[0]), labels)
    onnx.save(onnx.parser.parse_model(TOY_NETWORK), folder / "toy.onnx")


def _write_slice(folder: Path, number: int, rng: np.random.Generator) -> dict[str, object]:
    name, has_tumour = f"synthetic-{number:02}", number < OUTLINED_PATIENTS // 2
    mass = some_mass(rng) if has_tumour else NO_MASS
    head = phantom(mass, seed=number, slices=SLICE_THROUGH_THE_MASS)
    paths = {"image": f"images/{name}.png", "mask": f"masks/{name}.png"}
    Image.fromarray(head.images[Sequence.FLAIR][0]).save(folder / paths["image"])
    Image.fromarray(head.abnormality[0]).convert("L").save(folder / paths["mask"])
    return {
        "case_id": name,
        "patient_id": name,
        **paths,
        "label": Label.TUMOUR if has_tumour else Label.NONE,
        "sequence": Sequence.FLAIR,
        "pixel_mm": STEPS_MM[1],
        "sex": "FM"[number % 2],
    }


def _labels(number: int, rng: np.random.Generator) -> dict[str, object]:
    """Return a made-up diagnosis, and each made-up model's answer."""
    labels = [Label.NONE, Label.GLIOMA, Label.MENINGIOMA, Label.PITUITARY]
    truth = labels.pop(number % len(labels))
    answers = {
        model: truth if rng.random() < share else labels[rng.integers(len(labels))]
        for model, share in RIGHT_SHARES.items()
    }
    return {"case_id": f"made-up-{number:03}", "diagnosis": truth, **answers}
