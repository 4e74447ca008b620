"""A manifest in the making, with the files written for it and what went wrong."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from candidscan.bench.running.jobs import Track
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.masks import read_mask, safe_stem, write_mask
from candidscan.data.readers.reading import IMAGE_SUFFIXES, read_one
from candidscan.data.scan import Scan
from candidscan.data.tables.cells import means_no_tumour
from candidscan.data.tables.manifest import read_manifest, write_manifest
from candidscan.data.tables.table import column_name
from candidscan.data.vocabulary import Label

Key = TypeVar("Key")
EVERY_PART = "all"
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass
class Draft:
    out: Path
    dataset: str
    patient: re.Pattern[str] | None = None
    """Finds the patient in a case's name, where the layout does not state one."""
    rows: list[dict[str, object]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _files: int = 0

    def add(self, case_id: str, image: Path, **cells: object) -> None:
        patient = cells.pop("patient_id", None)
        if self.patient and (found := self.patient.search(case_id)):
            patient = found[found.lastindex or 0]
        elif self.patient:
            self.problems.append(f"{case_id}: --patient finds nothing in this name")
        row = {"case_id": case_id, "patient_id": patient, "dataset": self.dataset, "image": image}
        self.rows.append(row | cells)

    @contextmanager
    def going_on(self) -> Iterator[None]:
        """Record an unreadable file among the problems, so that it does not stop the others."""
        try:
            yield
        except UnreadableError as error:
            self.problems.append(str(error))

    def new_file(self, name: str, suffix: str = "") -> Path:
        """Return a new path in the manifest's own folder, so that no source is overwritten."""
        folder = self.out.with_name(f"{self.out.stem}-files")
        folder.mkdir(parents=True, exist_ok=True)
        self._files += 1
        return folder / (safe_stem(self._files, name) + suffix)

    def new_mask(self, name: str, scan: Scan, mask: NDArray[np.bool_]) -> Path:
        path = self.new_file(name)
        return write_mask(scan, mask, path.parent, path.name)

    def write(self, source: Path, track: Track) -> None:
        """Write the manifest, then read every image and mask back as scoring will."""
        if not self.rows:
            raise UnreadableError(str(source), "; ".join(["no case was found", *self.problems[:5]]))
        write_manifest(self.out, self.rows)
        cases = read_manifest(self.out)
        for case in track(cases, "Checking", len(cases)):
            with self.going_on():
                scan = read_one(case.image)
                if case.mask:
                    read_mask(case.mask, scan)
        if unnamed := sum(not case.text("patient_id") for case in cases):
            self.notes.append(
                f"{unnamed:,} cases have no patient_id. If a patient has several, give --patient; "
                "otherwise splits leak and intervals are too narrow."
            )


def images_under(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        if path.name.lower().endswith(IMAGE_SUFFIXES)
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UnreadableError(str(path), f"it is not valid JSON ({error})") from error


@contextmanager
def laid_out_as(layout: str, path: Path) -> Iterator[None]:
    """Turns a missing or mistyped field of a description file into a message."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"it is not laid out as {layout} ({type(error).__name__}: {error})"
        raise UnreadableError(str(path), cause) from error


def plain_label(name: str) -> str:
    """`no_tumor` becomes `none`, `yes` becomes `tumour`, and `Glioma Tumor` becomes `glioma`."""
    name = column_name(name)
    if means_no_tumour(name):
        return Label.NONE
    if name in ("yes", "tumor", "positive"):
        return Label.TUMOUR
    return re.sub(r"_tumou?r$", "", name)


def split_among(names: Iterable[str]) -> str | None:
    return next((SPLIT_NAMES[name.lower()] for name in names if name.lower() in SPLIT_NAMES), None)


def kept_parts(source: Path, parts: Mapping[Key, str], keep: Sequence[str]) -> list[Key]:
    """Which of several outlined structures make up the lesion. That is never guessed."""
    wanted = {name.casefold() for name in keep}
    if EVERY_PART in wanted or (not wanted and len(parts) == 1):
        return list(parts)
    if chosen := [key for key, name in parts.items() if name.casefold() in wanted]:
        return chosen
    names = ", ".join(map(repr, parts.values())) or "nothing"
    cause = f"it outlines {names}; choose with --keep NAME, or --keep {EVERY_PART}"
    raise UnreadableError(str(source), cause)
