"""One folder for each class, perhaps inside train, validation and test folders."""

import re
from pathlib import Path

from candidscan.bench.datasets.importers.draft import (
    SPLIT_NAMES,
    Draft,
    images_under,
    plain_label,
    split_among,
)

NO_CLASS = {*SPLIT_NAMES, "images", "image", "imgs"}
MASK = re.compile(r"(^|/)(masks?|labels|annotations)/|[_-](mask|seg)(_\d+)?\.", re.IGNORECASE)


def import_folders(root: Path, draft: Draft) -> None:
    """Add each image under `root` to the draft, labelled by its folder.

    The first folder that is neither a split nor `images` is the class. Masks are no cases.
    """
    masks = []
    for image in images_under(root):
        inside = image.relative_to(root)
        folders = [name for name in inside.parts[:-1] if name.lower() not in NO_CLASS]
        if MASK.search(inside.as_posix()):
            masks.append(inside)
        elif folders:
            split = split_among(inside.parts[:-1])
            draft.add(inside.as_posix(), image, label=plain_label(folders[0]), split=split)
        else:
            draft.problems.append(f"{image}: it is in no class folder, and is left out")
    if masks:
        draft.notes.append(f"Left out, such as {masks[0]}: {len(masks):,} files named as masks.")
