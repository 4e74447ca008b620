"""A folder of YOLO's text files, one for each picture, as a reference or as predictions."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_masks

from candidscan.bench.datasets.importers.detection import Annotation, yolo_line
from candidscan.bench.datasets.importers.draft import images_under, plain_label
from candidscan.bench.datasets.importers.yolo_description import class_names, read_description
from candidscan.bench.scoring.boxes import LesionBox, boxes_cell
from candidscan.bench.scoring.inputs.forms.arrays import mask_file
from candidscan.bench.scoring.inputs.labels import listed
from candidscan.bench.scoring.inputs.memory import RowWithFiles
from candidscan.bench.scoring.inputs.scores import SCORE_PREFIX
from candidscan.bench.scoring.inputs.sources import IMAGE_SUFFIX, Predictions
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.label_maps import read_label_map
from candidscan.data.readers.reading import read_one
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.table import Row
from candidscan.data.vocabulary import Label

FIRST_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*\d+(\.0+)?([ \t]+[-+\d.eE]+){4}")
NOT_LABELS = re.compile(r"\..*|readme.*|(classes|labels|train|val|valid|test)\.txt", re.I)
FORMAT = (
    "a class, a box (x, y, width, height) or polygon in shares of the picture, and a confidence"
)
# The overlap of boxes does not depend on the picture's size, and that of polygons hardly does.
NOMINAL_SIZE = (640, 640)
EDGE_TOLERANCE = 0.05

Size = tuple[int, int]
"""Width and height."""
Names = Mapping[int, str]


@dataclass(frozen=True)
class YoloFolder:
    folder: Path
    """The one that holds the text files themselves."""
    files: dict[str, Path]
    """By the name of the picture, without its extension."""

    @classmethod
    def under(cls, root: Path) -> "YoloFolder | None":
        """Return None if no text file there is YOLO's. Raises UnreadableError for several sets."""
        texts = [
            path for path in sorted(root.rglob("*.txt")) if not NOT_LABELS.fullmatch(path.name)
        ]
        folders: list[Path] = []
        for path in texts:
            if path.parent not in folders and is_yolo_file(path):
                folders.append(path.parent)
        if len(folders) > 1:
            names = listed(each.relative_to(root) for each in folders)
            raise UnreadableError(str(root), f"{names} each hold YOLO's text files; give one")
        if not folders:
            return None
        return cls(folders[0], {path.stem: path for path in texts if path.parent == folders[0]})

    def names(self, given: Sequence[str]) -> Names:
        """Return the classes by number: as given, or as in a data.yaml or classes.txt nearby."""
        if given:
            return dict(enumerate(map(plain_label, given)))
        for root in (self.folder, self.folder.parent, self.folder.parent.parent):
            if (root / "data.yaml").is_file() or (root / "dataset.yaml").is_file():
                return class_names(root, read_description(root))
        return class_names(self.folder, {})

    def images(self) -> dict[str, Path]:
        """Return a data set's pictures, which lie in `images` instead of `labels`, or beside."""
        steps: list[str] = []
        place = self.folder
        while place.name != "labels" and len(steps) < 2:
            place, steps = place.parent, [place.name, *steps]
        apart = place.parent.joinpath("images", *steps)
        found = images_under(apart if place.name == "labels" and apart.is_dir() else self.folder)
        return {path.stem: path for path in found}


def is_yolo_file(path: Path) -> bool:
    with path.open("rb") as stream:
        return bool(FIRST_LINE.match(stream.read(200)))


def reference_rows(labels: YoloFolder, names: Names) -> tuple[list[Row], list[str]]:
    """Return a manifest's row for each picture and each text file, and how they were read."""
    images, rows = labels.images(), list[Row]()
    for line, stem in enumerate(sorted({*images, *labels.files}), start=1):
        file, image = labels.files.get(stem), images.get(stem)
        size = (file and _size(image, None)) or NOMINAL_SIZE
        lesions = _read(file, names, size) if file else []
        if any(each["score"] is not None for each in lesions):
            raise UnreadableError(str(file), "it has confidences, so it is no reference")
        kinds = {each["label"] for each in lesions} or {Label.NONE}
        label = kinds.pop() if len(kinds) == 1 else Label.TUMOUR
        cells = {"case_id": stem, "label": str(label), "lesions": _boxes(lesions, labelled=True)}
        is_outlined = all("segmentation" in each for each in lesions)
        mask = _mask(labels.folder / stem, lesions, size) if is_outlined else None
        rows.append(RowWithFiles.of(labels.folder, line, cells, image=image, mask=mask))
    if images:
        return rows, ["The reference is YOLO's labels. A picture without a file has no lesion."]
    return rows, [
        "The reference is YOLO's labels, without their pictures. So each text file is a case, and "
        f"is drawn on {NOMINAL_SIZE[0]} × {NOMINAL_SIZE[1]} pixels."
    ]


def yolo_predictions(
    name: str, outputs: YoloFolder, cases: Sequence[Case], names: Names, threshold: float | None
) -> Predictions:
    """Return an answer for every case, since YOLO writes no file where it detects nothing."""
    files = _by_case(outputs, cases)
    sizes = {case.case_id: _case_size(case) for case in cases if case.case_id in files}
    found = {key: _read(file, names, sizes.get(key, NOMINAL_SIZE)) for key, file in files.items()}
    every = [each for lesions in found.values() for each in lesions]
    scored = {each["score"] is not None for each in every}
    if False in scored and (True in scored or threshold is not None):
        cause = "some lines have no confidence; run YOLO again with save_conf=True"
        raise UnreadableError(str(outputs.folder), cause)
    has_polygons = any("segmentation" in each for each in every)
    labelled = bool(names) or any(case.label.startswith("class_") for case in cases)
    rows = list[Row]()
    for line, key in enumerate(dict.fromkeys([*(case.case_id for case in cases), *found]), start=1):
        lesions = sorted(found.get(key, []), key=lambda each: -(each["score"] or 0))
        kept = [each for each in lesions if (each["score"] or 0) >= (threshold or 0)]
        cells = {"case_id": key, "finding": str(bool(kept))}
        cells["lesions"] = _boxes(kept, labelled=labelled)
        if labelled:
            cells["label"] = str(kept[0]["label"] if kept else Label.NONE)
        if True in scored:
            cells[SCORE_PREFIX + Label.TUMOUR] = repr(lesions[0]["score"] if lesions else 0)
        size = sizes.get(key, NOMINAL_SIZE)
        masks = {"mask": _mask(outputs.folder / key, kept, size)} if has_polygons else {}
        rows.append(RowWithFiles.of(outputs.folder, line, cells, **masks))
    silent = sum(case.case_id not in files for case in cases)
    reading = [
        f"YOLO's text files are read as {'polygons' if has_polygons else 'boxes'}. Cases without a "
        f"file, in which nothing was detected: {silent:,} of {len(cases):,}.",
        f"YOLO's classes from 0 are {listed(names.values())}."
        if names
        else "YOLO's classes have no names. To give them, use --class.",
    ]
    if True in scored and threshold is None:
        lowest = min(each["score"] for each in every)
        reading.append(f"Confidences go down to {lowest:g}. To drop weak boxes, use --threshold.")
    rule = "Every detection" + f" with a confidence of {threshold or 0:g} or more" * bool(threshold)
    rule += " counted as a finding"
    rule += ", and a case's score was its highest confidence" * (True in scored)
    return Predictions(name, rows, reading, f"{rule}.", is_certain=True, has_threshold=True)


def _by_case(outputs: YoloFolder, cases: Sequence[Case]) -> dict[str, Path]:
    """Return the files by case_id. YOLO names each after its picture; a stray keeps its name."""
    stems = {
        case.case_id: case.image.stem if case.has_image else IMAGE_SUFFIX.sub("", case.case_id)
        for case in cases
    }
    counts, owners = Counter(stems.values()), {stem: key for key, stem in stems.items()}
    for stem, file in outputs.files.items():
        if counts[stem] > 1 and stem not in stems:
            cause = f"{counts[stem]} cases have a picture of this name; name the files by case_id"
            raise UnreadableError(str(file), cause)
    files = {
        owners[stem] if counts[stem] == 1 else stem: file for stem, file in outputs.files.items()
    }
    strays = [key for key in files if key not in stems]
    if 2 * len(strays) > len(files):
        example = f"it has {strays[0]}.txt, and the reference {next(iter(owners))!r}"
        cause = f"{len(strays):,} of its {len(files):,} files are named after no case's picture"
        raise UnreadableError(str(outputs.folder), f"{cause}: {example}")
    return files


def _case_size(case: Case) -> Size:
    if size := _size(case.row.file("image"), case.mask):
        return size
    if case.text("lesions") not in ("", "[]") and not isinstance(case.row, RowWithFiles):
        cause = f"line {case.row.line} has boxes in pixels, so its image or a mask must be readable"
        raise UnreadableError(str(case.row.table), cause)
    return NOMINAL_SIZE


def _size(image: Path | None, mask: Path | None) -> Size | None:
    """Return the size of the first that can be read. Scoring names what cannot."""
    for path, read in ((image, read_one), (mask, read_label_map)):
        shape = None
        with suppress(UnreadableError):
            scan = read(path) if path else None
            shape = scan.to_source_slices(scan.voxels).shape if scan else None
        if shape and shape[0] > 1:
            raise UnreadableError(str(path), "it is a volume, and YOLO's text is for pictures")
        if shape:
            return shape[2], shape[1]
    return None


def _read(file: Path, names: Names, size: Size) -> list[Annotation]:
    """Return a file's lesions in pixels. A class whose name means no tumour marks none."""
    lesions = []
    for number, line in enumerate(file.read_bytes().decode("utf-8-sig", "replace").splitlines(), 1):
        if not (words := line.split()):
            continue
        try:
            lesions.append(_lesion(words, names, size))
        except KeyError as error:
            cause = f"line {number} has the class {words[0]}, but {len(names)} classes have names"
            raise UnreadableError(str(file), f"{cause}; name each in --class") from error
        except (ValueError, OverflowError) as error:
            raise UnreadableError(str(file), f"line {number} is not {FORMAT}") from error
    return [each for each in lesions if each["label"] != Label.NONE]


def _lesion(words: list[str], names: Names, size: Size) -> Annotation:
    """Coordinates come in pairs, so a number that is left over is the confidence."""
    score = float(words.pop()) if len(words) % 2 == 0 else None
    lesion = yolo_line(words, dict(names), size)
    corner, extent = np.reshape(lesion["bbox"], (2, 2)) / size
    is_inside = corner.min() > -EDGE_TOLERANCE and (corner + extent).max() < 1 + EDGE_TOLERANCE
    if not (is_inside and extent.min() >= 0 and 0 <= (score or 0) <= 1):
        raise ValueError("not within the picture")
    return lesion | {"score": score}


def _boxes(lesions: Sequence[Annotation], *, labelled: bool) -> str:
    def box(lesion: Annotation) -> LesionBox:
        x, y, width, height = map(float, lesion["bbox"])
        label = str(lesion["label"]) * labelled
        return LesionBox((0, y, x), (1, y + height, x + width), lesion["score"], label)

    return boxes_cell(map(box, lesions))


def _mask(stem: Path, lesions: Sequence[Annotation], size: Size) -> Path | None:
    polygons = [polygon for each in lesions for polygon in each.get("segmentation", ())]
    if not polygons:
        return None
    filled = coco_masks.decode(coco_masks.merge(coco_masks.frPyObjects(polygons, *size[::-1])))
    return mask_file(str(stem), filled)
