"""YOLO and COCO labels. Boxes go to the `lesions` column; polygons and run lengths become masks."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_masks

from candidscan.bench.datasets.importers.draft import (
    Draft,
    images_under,
    laid_out_as,
    plain_label,
    read_json,
    split_among,
)
from candidscan.bench.datasets.importers.yolo_description import (
    class_names,
    read_description,
    stated_splits,
)
from candidscan.bench.scoring.boxes import LesionBox, boxes_cell
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.reading import read_one
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import Label

IMAGE_FOLDERS = ("images", "jpegimages")
Annotation = dict[str, Any]
"""As in COCO, but with the class's name under `label`."""


def import_coco(labels: Path, draft: Draft, *, images: Path) -> None:
    """Add the images of a COCO file to the draft.

    `images` is the folder that the file names in `labels` are relative to.
    """
    content = read_json(labels)
    with laid_out_as("COCO labels", labels):
        names = {str(each["id"]): plain_label(each["name"]) for each in content["categories"]}
        by_image = defaultdict(list)
        for each in content["annotations"]:
            label = names[str(each["category_id"])]
            by_image[str(each["image_id"])].append(each | {"label": label})
        if len({str(entry["id"]) for entry in content["images"]}) < len(content["images"]):
            raise UnreadableError(str(labels), "two of its images have the same id")
        for entry in content["images"]:
            annotations = by_image.pop(str(entry["id"]), [])
            path = images / entry["file_name"].replace("\\", "/")
            with draft.going_on(), laid_out_as(f"COCO labels for {path.name}", labels):
                scan = read_one(path)
                stated = (entry["height"], entry["width"])
                if stated != scan.voxels.shape[1:]:
                    cause = f"its labels are for another size, {stated[1]} × {stated[0]}"
                    raise UnreadableError(str(path), f"{cause}, so it is left out")
                _add(draft, entry["file_name"], path, scan, annotations)
    draft.problems += [f"{labels}: image_id {name} has labels but no image" for name in by_image]


def import_yolo(root: Path, draft: Draft) -> None:
    """Add the images of a YOLO folder to the draft.

    An image without a label file has no lesion, as in YOLO, unless no image has one.
    """
    description = read_description(root)
    names, splits = class_names(root, description), stated_splits(root, description, draft)
    label_files = {image: _label_file(root, image) for image in images_under(root)}
    if label_files and not any(label_files.values()):
        raise UnreadableError(str(root), "no image has a label file, in labels/ or beside it")
    for image, labels in label_files.items():
        inside = image.relative_to(root)
        with draft.going_on(), laid_out_as("YOLO labels", labels or image):
            scan, text = read_one(image), labels.read_text("utf-8-sig") if labels else ""
            lines = [line.split() for line in text.splitlines() if line.strip()]
            found = [yolo_line(line, names, scan.voxels.shape[:0:-1]) for line in lines]
            split = splits.get(image) or split_among(inside.parts)
            _add(draft, inside.as_posix(), image, scan, found, split=split)
    every = {path for path in root.rglob("*.txt") if "labels" in path.relative_to(root).parts}
    strays = sorted(path for path in every - {*label_files.values()} if path.name != "classes.txt")
    draft.problems += [f"{path}: no image belongs to it" for path in strays]
    if unlabelled := list(label_files.values()).count(None):
        draft.notes.append(
            f"{unlabelled:,} images have no label file, which YOLO reads as no lesion."
        )


def _label_file(root: Path, image: Path) -> Path | None:
    parts = image.relative_to(root).parts
    apart = root.joinpath(*("labels" if part.lower() in IMAGE_FOLDERS else part for part in parts))
    places = (apart.with_suffix(".txt"), image.with_suffix(".txt"))
    return next((path for path in places if path.exists()), None)


def yolo_line(words: list[str], names: dict[int, str], size: Sequence[int]) -> Annotation:
    """Parse one line of a YOLO label file.

    It holds a class, then a centre and a size or the corners of a polygon, as shares of the image.
    """
    number, shares = int(re.sub(r"\.0+$", "", words[0])), np.array(words[1:], float)
    if len(shares) < 4 or len(shares) % 2 or not ((shares > -0.01) & (shares < 1.01)).all():
        raise ValueError(f"{' '.join(words)[:60]!r} is not a class and shares of the image")
    label, points = names[number] if names else f"class_{number}", shares.reshape(-1, 2) * size
    if len(points) == 2:
        return {"label": label, "bbox": [*(points[0] - points[1] / 2), *points[1]]}
    box = [*points.min(axis=0), *np.ptp(points, axis=0)]
    return {"label": label, "bbox": box, "segmentation": [points.ravel().tolist()]}


def _add(
    draft: Draft, name: str, image: Path, scan: Scan, annotations: list[Annotation], **cells: object
) -> None:
    """Add one image with its annotations to the draft.

    A COCO crowd region, which its scoring ignores, becomes the uncertain region.
    """
    crowds = [each for each in annotations if each.get("iscrowd")]
    lesions = [
        each for each in annotations if not each.get("iscrowd") and each["label"] != Label.NONE
    ]
    outlines = [found for each in lesions if (found := _filled(each, scan)) is not None]
    boxes = [_box(each, scan) for each in lesions]
    if outlines and len(outlines) == len(lesions):
        cells["mask"] = draft.new_mask(name, scan, np.any(outlines, axis=0))
    elif outlines:
        draft.notes.append(f"{name}: some lesions have only a box, so it gets boxes and no mask.")
    if crowds:
        uncertain = np.zeros(scan.voxels.shape, bool)
        for each in crowds:
            region = _filled(each, scan)
            uncertain[_box(each, scan).index if region is None else region] = True
        cells["uncertain"] = draft.new_mask(name, scan, uncertain)
    classes = {box.label for box in boxes} or {Label.NONE}
    label = classes.pop() if len(classes) == 1 else Label.TUMOUR
    draft.add(name, image, label=label, lesions=boxes_cell(boxes), **cells)


def _box(annotation: Annotation, scan: Scan) -> LesionBox:
    stated = annotation.get("bbox") or ()
    if not any(stated) and (outline := _filled(annotation, scan)) is not None:
        stated = coco_masks.toBbox(coco_masks.encode(np.asfortranarray(outline[0], np.uint8)))
    (x, y, width, height), (rows, cols) = map(float, stated), scan.voxels.shape[1:]
    if min(width, height) <= 0 or max(width, height) < 1 or x >= cols or y >= rows:
        raise ValueError(f"the box {list(stated)} is not x, y, width and height in its pixels")
    return LesionBox((0, y, x), (1, y + height, x + width), label=annotation["label"])


def _filled(annotation: Annotation, scan: Scan) -> NDArray[np.bool_] | None:
    """Return the annotation's outline as a mask on the picture's grid.

    Return None for a box alone, which tools also write as `[[]]`.
    """
    shape, (rows, cols) = annotation.get("segmentation") or [], scan.voxels.shape[1:]
    if isinstance(shape, list):
        is_one_polygon = shape and not isinstance(shape[0], list)
        polygons = [each for each in ([shape] if is_one_polygon else shape) if len(each) >= 6]
        if not polygons:
            return None
        shape = coco_masks.merge(coco_masks.frPyObjects(polygons, rows, cols))
    elif list(shape["size"]) != [rows, cols]:
        raise ValueError(f"its run lengths are for the size {shape['size']}")
    elif isinstance(shape["counts"], list):
        shape = coco_masks.frPyObjects(shape, rows, cols)
    filled = np.asarray(coco_masks.decode(shape), bool)[None]
    return filled if filled.any() else None
