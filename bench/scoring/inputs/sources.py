"""A table, a folder of masks or a DataFrame, as rows."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from candidscan.data.errors import UnreadableError
from candidscan.data.tables.frames import rows_of
from candidscan.data.tables.table import Row, read_table, require_unique

Source: TypeAlias = Path | pd.DataFrame
IMAGE_SUFFIX = re.compile(r"\.(nii(\.gz)?|png|tiff?|bmp|gif|jpe?g|webp|dcm|nrrd|mh[ad])$", re.I)
MASK_WORD = re.compile(r"[-_. ](seg(mentation)?|mask|labels?|gt|truth|pred(iction|icted)?)$", re.I)


def read_rows(source: Source, name: str, case_ids: Collection[str] = ()) -> list[Row]:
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
    if not files:
        raise UnreadableError(str(folder), "it holds no mask file, such as NIfTI or PNG")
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
