"""What an evaluation is given, and a table, a folder of masks or a DataFrame as rows."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from candidscan.data.errors import OptionError, UnreadableError
from candidscan.data.limits import COARSEST_MM, FINEST_MM
from candidscan.data.tables.frames import rows_of
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.table import Row, read_table, require_unique

IMAGE_SUFFIX = re.compile(r"\.(nii(\.gz)?|png|tiff?|bmp|gif|jpe?g|webp|dcm|nrrd|mh[ad]|npy)$", re.I)
MASK_WORD = re.compile(r"[-_. ](seg(mentation)?|mask|labels?|gt|truth|pred(iction|icted)?)$", re.I)


@dataclass(frozen=True)
class Layout:
    """What tables, arrays and YOLO's files do not say of themselves. Raises OptionError."""

    truth_column: str = ""
    """With it, one table holds the reference and all predictions."""
    prediction_columns: tuple[str, ...] = ()
    """One entry for each model: a column, or several as in `pred,prob_*`."""
    patient_column: str = ""
    patients: tuple[str, ...] = ()
    """One for each case of the reference, in order."""
    classes: tuple[str, ...] = ()
    """The names of the classes 0, 1, 2 and so on."""
    names: tuple[str, ...] = ()
    """The names of the models."""
    threshold: float | None = None
    stacked: bool = False
    """Whether the first axis of a 3D array counts cases, and not slices."""
    pixel_mm: float | None = None
    slice_mm: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= (self.threshold or 0) <= 1:
            raise OptionError("threshold must be from 0 to 1")
        for name, value in self.spacing.items():
            if not FINEST_MM <= float(value) <= COARSEST_MM:
                raise OptionError(f"{name} must be from {FINEST_MM:g} to {COARSEST_MM:g}")

    @property
    def spacing(self) -> dict[str, str]:
        """As a manifest's cells."""
        stated = {"pixel_mm": self.pixel_mm, "slice_mm": self.slice_mm}
        return {name: f"{value:.6f}" for name, value in stated.items() if value is not None}


@dataclass(frozen=True, eq=False)
class Predictions:
    """One model's answers, as the rows of a predictions table."""

    name: str
    rows: list[Row]
    reading: Sequence[str] = ()
    """Sentences on how its source was read."""
    rule: str = ""
    """A sentence on how its scores became answers, if they did."""
    is_certain: bool = False
    """Whether each column is known to be the model's, so that none is looked for or doubted."""
    has_threshold: bool = False


@dataclass(frozen=True, eq=False)
class Inputs:
    cases: list[Case]
    models: list[Predictions]
    reading: Sequence[str]
    """Sentences on how the reference was read."""
    notes: Sequence[str] = ()
    vouches_for_lesions: bool = False
    """Whether every label but `none` is known to be a lesion."""


def read_rows(source: Path | pd.DataFrame, name: str, case_ids: Collection[str] = ()) -> list[Row]:
    """Read a table, a DataFrame or a folder of masks as rows.

    There is at least one, and each has a case_id of its own. `name` stands for a DataFrame in
    messages. A folder's files are paired with `case_ids`. Raises UnreadableError.
    """
    if isinstance(source, pd.DataFrame):
        rows = rows_of(source, f"the {name} DataFrame", ["case_id"])
    elif source.is_dir():
        rows = _of_folder(source.resolve(), case_ids)
    else:
        rows = read_table(source, ["case_id"])
    if not rows:
        shown = source if isinstance(source, Path) else f"the {name} DataFrame"
        kind = "cases" if name == "truth" else "predictions"
        raise UnreadableError(str(shown), f"it has a header but no {kind}")
    require_unique(rows, "case_id")
    return rows


def _of_folder(folder: Path, case_ids: Collection[str]) -> list[Row]:
    """Return a row for each mask in a folder.

    A file is named by its stem, with its subfolder where stems repeat.
    """
    files = [
        path.relative_to(folder)
        for path in sorted(folder.rglob("*"))
        if IMAGE_SUFFIX.search(path.name) and not path.is_dir()
    ]
    files = [path for path in files if not any(part.startswith(".") for part in path.parts)]
    # Beside pictures or volumes, arrays are a network's raw scores.
    files = [path for path in files if path.suffix.lower() != ".npy"] or files
    if not files:
        cause = "it holds no mask file, such as NIfTI or PNG, and no text file of YOLO's"
        raise UnreadableError(str(folder), cause)
    names = [IMAGE_SUFFIX.sub("", path.name) for path in files]
    with_folders = [IMAGE_SUFFIX.sub("", path.as_posix()) for path in files]
    if len(set(names)) < len(names) or any(name in case_ids for name in {*with_folders} - {*names}):
        names = with_folders
    cells = [
        {"case_id": name, "mask": str(folder / path), "dataset": folder.name}
        for name, path in zip(_paired(names, case_ids), files, strict=True)
    ]
    for name, count in Counter(each["case_id"] for each in cells).most_common(1):
        if count > 1:
            same = (Path(each["mask"]).name for each in cells if each["case_id"] == name)
            raise UnreadableError(str(folder), f"{' and '.join(same)} are both the case {name}")
    return [Row(folder, line, each) for line, each in enumerate(cells, start=1)]


def _paired(names: list[str], case_ids: Collection[str]) -> list[str]:
    """Return the case_id for each file's name.

    `a_pred` is the case `a_seg` or `a`, unless a case has exactly its name.
    """
    stems = {each: MASK_WORD.sub("", each) for each in case_ids}
    counts = Counter(stems[each] for each in case_ids)
    by_stem = {stem: each for each, stem in stems.items() if counts[stem] == 1}
    return [name if name in stems else by_stem.get(MASK_WORD.sub("", name), name) for name in names]
