"""Regions: sets of a label map's labels that are scored as one outline."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from candidscan.data.errors import OptionError, UnreadableError

# More labels than this are numbered lesions or an atlas, and are not scored one by one.
MOST_SCORED_LABELS = 16
LABEL_PREFIX = "label_"
# Two ways to save a mask with one label, which a set may mix.
BINARY = [1, 255]


@dataclass(frozen=True)
class Region:
    name: str
    labels: tuple[int, ...]
    is_brats: bool = False

    @classmethod
    def of_label(cls, label: int) -> Self:
        return cls(f"{LABEL_PREFIX}{label}", (label,))

    @property
    def is_one_label(self) -> bool:
        return self.name.startswith(LABEL_PREFIX)


# The enhancing tumour was label 4 until 2022, and has been 3 since.
BRATS = (
    Region("whole", (1, 2, 3, 4), is_brats=True),
    Region("core", (1, 3, 4), is_brats=True),
    Region("enhancing", (3, 4), is_brats=True),
)
# Since 2024, label 4 is the resection cavity.
CAVITY = 4
BRATS_2024 = tuple(replace(region, labels=region.labels[:-1]) for region in BRATS)


def parse_regions(texts: Iterable[str]) -> tuple[Region, ...]:
    """Parse regions from texts such as `core=1,4` and `brats`. Raises OptionError."""
    regions: dict[str, Region] = {}
    for text in texts:
        found = re.fullmatch(r"\s*(\w[\w-]{0,39})\s*=\s*(\d{1,9}(\s*[,+]\s*\d{1,9})*)\s*", text)
        labels = sorted(set(map(int, re.findall(r"\d+", found[2])))) if found else []
        if text.strip().lower() == "brats":
            named: Sequence[Region] = BRATS
        elif found and 0 not in labels and not found[1].startswith(LABEL_PREFIX):
            named = [Region(found[1], tuple(labels))]
        else:
            cause = "give brats, or a name of your own and labels above 0, as in core=1,4"
            raise OptionError(f"region {text!r}: {cause}")
        for region in named:
            if regions.setdefault(region.name, region) != region:
                raise OptionError(f"the region {region.name} is given twice")
    return tuple(regions.values())


def brats_doubt(labels: Sequence[int]) -> str | None:
    """Why one map's labels cannot be read as BraTS's, if they cannot."""
    if others := [label for label in labels if label > 4]:
        return f"holds the label {others[0]}, which BraTS does not use"
    return None


def has_cavity(table: pd.DataFrame, source: str) -> bool:
    """Whether 4 is the resection cavity in a set of BraTS masks, and not the enhancing tumour.

    Raises UnreadableError where the set may be either, or a mixture of both.
    """
    columns, both = ("true_mask_labels", "mask_labels"), {3, CAVITY}
    true, marked = (both.intersection(labels_in(table, column)) for column in columns)
    true_together, marked_together = (
        any(both <= set(map(int, cell.split())) for cell in cells.dropna())
        for _, cells in table.reindex(columns=columns).items()
    )
    if true_together or (marked_together and CAVITY not in true):
        return True
    if true == both or marked_together or (marked == both and CAVITY not in true):
        cause = (
            "the masks hold both 3 and 4, so 4 may be the enhancing tumour or the resection "
            "cavity; give each region its labels in --region, as in enhancing=3"
        )
        raise UnreadableError(source, cause)
    return False


def labels_in(table: pd.DataFrame, column: str) -> list[int]:
    """Every label that a column such as `true_mask_labels` names in any case."""
    cells = table.reindex(columns=[column])[column].dropna().unique()
    return sorted({int(label) for cell in cells for label in cell.split()})


def label_regions(table: pd.DataFrame, named: Sequence[Region]) -> list[Region]:
    """Return a region for each reference label, if there are several and any is predicted."""
    true, marked = labels_in(table, "true_mask_labels"), labels_in(table, "mask_labels")
    is_binary = true == BINARY or (len(marked) == 1 and marked[0] not in true)
    if is_binary or not 1 < len(true) <= MOST_SCORED_LABELS:
        return []
    # To BraTS, 3 and 4 are one label, so neither is wrong where the other stands.
    alike = BRATS[-1].labels if BRATS[-1] in named else ()
    return [Region.of_label(label) for label in true if label not in alike]
