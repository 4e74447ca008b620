"""The worked example: drawn discs and two made-up models, one with a planted weakness."""

import io
import zipfile
from functools import cache

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from candidscan.bench.scoring.boxes import LesionBox, boxes_around, boxes_cell
from candidscan.bench.scoring.uploads.archive import AGAINST, MANIFEST, PREDICTIONS

NOTE = (
    "This example is synthetic: the images are drawn discs, and no model made the predictions. "
    "A weakness was planted for vendor B, which the second made-up model lacks."
)
PATIENTS, SLICES, SIDE_PX, PIXEL_MM = 90, 2, 96, 1.5
LABELS = ("none", "round", "oval")
WEAK_VENDOR = "B"


@cache
def example_zip() -> bytes:
    rng, files = np.random.default_rng(0), {"README.txt": NOTE.encode()}
    tables: dict[str, list[dict[str, object]]] = {MANIFEST: [], PREDICTIONS: [], AGAINST: []}
    for patient in range(PATIENTS):
        vendor = "ABC"[patient % 3]
        label = str(rng.choice(LABELS, p=(0.2, 0.4, 0.4)))
        facts = {
            "patient_id": f"synthetic-{patient:02}",
            "dataset": f"synthetic {1 + (patient % 5 > 1)}",
            "label": label,
            "age": rng.integers(20, 80),
            "sex": rng.choice(["F", "M"]),
            "vendor": vendor,
            "pixel_mm": PIXEL_MM,
        }
        for number in range(SLICES):
            name = f"{facts['patient_id']}-{number}"
            shape = np.append(rng.uniform(25, 70, 2), rng.uniform(3, 15)) * (label != "none")
            truth = _disc(shape, label)
            image = rng.normal(80, 10, truth.shape) + 0.3 * truth
            paths = {"image": f"images/{name}.png", "mask": f"masks/{name}.png"}
            files |= {paths["image"]: _png(image), paths["mask"]: _png(truth)}
            tables[MANIFEST].append({"case_id": name, **paths, **facts})
            for table in (PREDICTIONS, AGAINST):
                error = 3.0 if table == PREDICTIONS and vendor == WEAK_VENDOR else 0.9
                marked = _disc(shape + rng.normal(0, error, 3) * (1, 1, 0.5), label)
                mask = f"{table.removesuffix('.csv')}/{name}.png"
                files[mask] = _png(marked)
                answer = _answer(rng, marked, label, error)
                tables[table].append({"case_id": name, "mask": mask, **answer})
    files |= {
        name: pd.DataFrame(rows).to_csv(index=False).encode() for name, rows in tables.items()
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def _disc(shape: NDArray[np.float64], label: str) -> NDArray[np.uint8]:
    x, y, radius = shape.round().astype(int).tolist()
    mask = np.zeros((SIDE_PX, SIDE_PX), np.uint8)
    if radius > 1:
        axes = (radius, round(0.7 * radius) if label == "oval" else radius)
        cv2.ellipse(mask, (x, y), axes, 0, 0, 360, (255,), cv2.FILLED)
    return mask


def _answer(
    rng: np.random.Generator, marked: NDArray[np.uint8], label: str, error: float
) -> dict[str, object]:
    scores = special.softmax(3 * np.equal(LABELS, label) + rng.normal(0, 0.5 + error / 2, 3)).round(
        3
    )
    boxes = [
        LesionBox(box.start, box.stop, round(1 - float(scores[0]), 3))
        for box in boxes_around(marked[None] > 0)
    ]
    columns = {f"p_{name}": score for name, score in zip(LABELS, scores, strict=True)}
    return {"label": LABELS[scores.argmax()], "lesions": boxes_cell(boxes), **columns}


def _png(pixels: NDArray[np.generic]) -> bytes:
    return cv2.imencode(".png", pixels.astype(np.uint8))[1].tobytes()
