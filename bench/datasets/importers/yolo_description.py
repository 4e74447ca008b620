"""What a YOLO dataset says of itself, in Ultralytics' YAML or Darknet's `.data` and `.names`."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from candidscan.bench.datasets.importers.draft import (
    SPLIT_NAMES,
    Draft,
    images_under,
    laid_out_as,
    plain_label,
)
from candidscan.data.errors import UnreadableError

Description = dict[str, Any]


def read_description(root: Path) -> Description:
    """Read the data set's YAML description, which is empty if there is none.

    Other YAML files, such as a run's settings, are passed over.
    """
    found = {}
    for path in sorted([*root.glob("*.y*ml"), *root.glob("*.data")]):
        with laid_out_as("a YOLO dataset's description", path):
            text = path.read_text("utf-8-sig")
            if path.suffix == ".data":
                text = re.sub(r"\s*=\s*", ": ", text)
            try:
                content = yaml.load(text, yaml.BaseLoader)  # all as text, so a class "no" stays so
            except yaml.YAMLError as error:
                raise ValueError("not valid YAML") from error
        if isinstance(content, dict) and content.keys() & {"names", "train"}:
            found[path.name] = content
    if len(found) > 1 and "data.yaml" not in found:
        raise UnreadableError(str(root), f"{' and '.join(found)} each describe it; keep one")
    return found.get("data.yaml") or next(iter(found.values()), {})


def class_names(root: Path, description: Description) -> dict[int, str]:
    """Return each class's name by its number. The result is empty if nothing names the classes."""
    names = description.get("names")
    with laid_out_as("YOLO class names", root):
        if not isinstance(names, dict | list):
            files = sorted([*root.rglob("*.names"), *root.rglob("classes.txt")])
            file = (names and _locate(root, names)) or next(iter(files), None)
            names = file.read_text("utf-8-sig").rstrip().splitlines() if file else []
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(number): plain_label(name) for number, name in numbered}


def stated_splits(root: Path, description: Description, draft: Draft) -> dict[Path, str]:
    """Return each image's split.

    It comes from the folders or lists that the description names, or else from `train.txt` and the
    like.
    """
    splits: dict[Path, str] = {}
    stated = {key: value for key, value in description.items() if key in SPLIT_NAMES and value}
    stated = stated or {path.stem: path.name for path in root.glob("*.txt")}
    for key, split in SPLIT_NAMES.items():
        entries = stated.get(key, [])
        with laid_out_as("a YOLO dataset", root):
            listed = [entries] if isinstance(entries, str) else entries
            images = [image for entry in listed for image in _images(root, entry, draft)]
        if twice := [image for image in images if splits.setdefault(image, split) != split]:
            earlier = splits[twice[0]]
            draft.problems.append(
                f"{root}: {len(twice):,} images of {split} are also in {earlier}, where they stay"
            )
    return splits


def _images(root: Path, entry: str, draft: Draft) -> Iterator[Path]:
    path = _locate(root, entry)
    if path is None:
        draft.notes.append(f"{entry} is named as a split, but is not in {root}.")
    elif path.is_dir():
        yield from images_under(path)
    else:
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
        found = {line: _locate(path.parent, line) or _locate(root, line) for line in lines}
        draft.problems += [f"{path}: {line} is not here" for line in found if not found[line]]
        yield from filter(None, found.values())


def _locate(root: Path, stated: str) -> Path | None:
    """The longest end of the path that exists here, since it was written on another machine."""
    parts = [part for part in PurePosixPath(stated.replace("\\", "/")).parts if part.strip("./")]
    ends = (root.joinpath(*parts[start:]) for start in range(len(parts) or 1))
    return next((path for path in ends if path.exists()), None)
