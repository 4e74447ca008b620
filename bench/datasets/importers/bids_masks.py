"""Which of a BIDS folder's masks outline a lesion. Most derived masks outline anatomy."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from candidscan.bench.datasets.importers.draft import Draft, kept_parts
from candidscan.data.readers.label_maps import read_label_map
from candidscan.data.tables.table import read_table

MASK_SUFFIXES = ("mask", "msk", "roi", "dseg", "seg")
LESION = re.compile(
    r"lesion|tumou?r|gliom|mening.om|metast|stroke|infarct|edema|necro|enhanc"
    r"|^(l|wt|tc|et|ed|ncr|gtv|core|wmh)$",
    re.IGNORECASE,
)
ANATOMY = re.compile(
    r"brain|head|skull|face|tissue|aseg|aparc|ribbon|cort|ventric|^(gm|wm|csf|icv|bet|sc)$",
    re.IGNORECASE,
)
TEMPLATE = re.compile(r"MNI|ICBM|Talairach|fsaverage|OASIS", re.IGNORECASE)


@dataclass(frozen=True)
class Name:
    """A BIDS file name: key-value entities, then a suffix."""

    path: Path
    entities: dict[str, str]
    suffix: str

    @classmethod
    def of(cls, path: Path) -> Self:
        *parts, suffix = path.name.partition(".")[0].split("_")
        return cls(path, dict(part.partition("-")[::2] for part in parts), suffix)

    def agrees_with(self, other: "Name", *keys: str) -> bool:
        return all(self.entities.get(key) == other.entities.get(key) for key in keys)

    def inherited(self, root: Path, extension: str) -> Iterator[Path]:
        """Yield the file's metadata files by BIDS' inheritance principle.

        A later one overrides an earlier one.
        """
        for folder in reversed(self.path.relative_to(root).parents):
            paths = (root / folder).glob(f"*{self.suffix}{extension}")
            for name in map(Name.of, sorted(paths, key=lambda path: len(path.name))):
                if name.suffix == self.suffix and name.agrees_with(self, *name.entities):
                    yield name.path


def may_be_lesion(root: Path, mask: Name) -> bool:
    """Whether a mask may outline a lesion.

    A `dseg` holds tissue classes unless its name or its look-up table says otherwise.
    """
    if TEMPLATE.match(mask.entities.get("space", "")):
        return False
    words = [mask.entities.get(key, "") for key in ("label", "desc", "seg", "atlas")]
    if any(map(LESION.search, [*words, *_structures(root, mask).values()])):
        return True
    names_a_structure = "label" in mask.entities or any(map(ANATOMY.search, words))
    return mask.suffix != "dseg" and not names_a_structure


def lesion_of(root: Path, mask: Name, keep: Sequence[str], draft: Draft) -> Path:
    """The mask itself, or the kept structures of one whose look-up table names other things too."""
    structures = _structures(root, mask)
    if not structures or (not keep and all(map(LESION.search, structures.values()))):
        return mask.path
    kept, labels = kept_parts(mask.path, structures, keep), read_label_map(mask.path)
    return draft.new_mask(mask.path.name.partition(".")[0], labels, np.isin(labels.voxels, kept))


def _structures(root: Path, mask: Name) -> dict[float, str]:
    tables = list(mask.inherited(root, ".tsv"))
    rows = read_table(tables[-1], ["index", "name"]) if tables else []
    return {index: row.text("name") for row in rows if (index := row.number("index"))}
