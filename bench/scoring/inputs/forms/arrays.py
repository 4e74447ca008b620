"""NumPy arrays, in memory or in .npy and .npz files: labels, scores or masks."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candidscan.bench.scoring.inputs.labels import listed
from candidscan.bench.scoring.inputs.memory import MemoryPath, RowWithFiles, memory_file
from candidscan.bench.scoring.inputs.sources import Layout
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.arrays import without_channels
from candidscan.data.readers.masks import safe_stem
from candidscan.data.tables.frames import rows_of
from candidscan.data.tables.spreadsheet import cell_text
from candidscan.data.tables.table import Row, column_name

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Arrays:
    name: str
    content: Array | Mapping[str, Array]
    """One array, or several by case_id or by column."""

    @property
    def holds_labels(self) -> bool:
        """Whether this is one class for each case, and not a mask."""
        array = self.content
        return isinstance(array, np.ndarray) and (_is_vector(array) or _is_one_hot(array))


def _is_vector(array: Array) -> bool:
    return array.ndim == 1 or array.shape[1:] == (1,)


def _is_one_hot(array: Array) -> bool:
    is_tall = array.ndim == 2 and array.dtype.kind in "biuf" and len(array) > array.shape[1]
    return is_tall and bool(np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all())


def as_columns(truth: Arrays, models: Sequence[Arrays], layout: Layout) -> tuple[Arrays, Layout]:
    """Put arrays of labels and scores side by side, as if one .npz file had held them."""
    columns = {}
    names = ["truth", *(f"model_{number}" for number in range(1, len(models) + 1))]
    for name, each in zip(names, (truth, *models), strict=True):
        if not isinstance(each.content, np.ndarray):
            cause = (
                f"it holds the arrays {listed(each.content)}, and not one array of labels or scores"
            )
            raise UnreadableError(each.name, cause)
        columns[name] = each.content
    together = Arrays(" and ".join(each.name for each in (truth, *models)), columns)
    return together, replace(layout, truth_column=names[0], prediction_columns=tuple(names[1:]))


def column_rows(arrays: Arrays, layout: Layout) -> tuple[list[Row], Layout]:
    """Return named arrays as the rows of a table, and the layout of that table.

    A model's matrix of scores becomes a column for each class.
    """
    given = arrays.content if isinstance(arrays.content, Mapping) else {}
    named = {column_name(key): array for key, array in given.items()}
    truth, asked = (
        column_name(layout.truth_column),
        list(map(column_name, layout.prediction_columns)),
    )
    if absent := [key for key in (truth, *asked) if key not in named]:
        cause = (
            f"it has no array named “{absent[0]}”; it has {listed(named) or 'one without a name'}"
        )
        raise UnreadableError(arrays.name, cause)
    if _is_one_hot(named[truth]) and not _is_vector(named[truth]):
        named[truth] = named[truth].argmax(axis=1)
    count, models = named[truth].shape[:1], []
    columns = {key: x.ravel() for key, x in named.items() if _is_vector(x) and x.shape[:1] == count}
    for key in (truth, *asked, *named.keys() & {"patient_id"}):
        array = named[key]
        is_matrix = key in asked and array.ndim == 2 and array.shape[:1] == count
        if not (key in columns or is_matrix) or not array.size:
            shapes = f"{key} has the shape {array.shape}, and {truth} {named[truth].shape}"
            raise UnreadableError(arrays.name, f"{shapes}; each needs one row for each case")
    for key in asked:
        if key not in columns:
            matrix = named[key]
            classes = _matrix_classes(arrays.name, named[truth].ravel(), matrix.shape[1], layout)
            if _is_one_hot(matrix):
                columns[key] = np.take(classes, matrix.argmax(axis=1))
            else:
                columns |= {f"{key}_p_{name}": matrix[:, n] for n, name in enumerate(classes)}
        models.append(key if key in columns else f"{key}_p_*")
    frame = pd.DataFrame(
        {key: x.astype(str) if x.dtype.kind == "S" else x for key, x in columns.items()}
    )
    table = MemoryPath(arrays.name)  # so that no cell can name a file on this machine
    rows = rows_of(frame, arrays.name, ())
    rows = [replace(row, table=table, line=n) for n, row in enumerate(rows, start=1)]
    return rows, replace(layout, prediction_columns=tuple(models))


def _matrix_classes(source: str, truth: Array, width: int, layout: Layout) -> list[str]:
    """Return the class of each column of scores: as named, or in order as in scikit-learn."""
    present = sorted(pd.Series(truth).dropna().drop_duplicates().tolist())
    if len(layout.classes) == width or (not layout.classes and set(present) <= set(range(width))):
        return list(layout.classes or map(str, range(width)))
    if not layout.classes and len(present) == width:
        return list(map(cell_text, present))
    cause = f"the scores have {width} columns, for {len(layout.classes or present)} classes"
    raise UnreadableError(source, f"{cause}; name the class of each column in --class")


def mask_rows(arrays: Arrays, layout: Layout) -> tuple[list[Row], list[str]]:
    """Return a row for each mask, and a sentence where the shape could mean something else."""
    content, reading = arrays.content, []
    if not isinstance(content, Mapping):
        content = without_channels(arrays.name, content, (0,) if content.ndim > 3 else (0, -1))
        if content.ndim > 3 or (content.ndim == 3 and layout.stacked):
            content = {str(n): mask.squeeze() for n, mask in enumerate(content)}
        else:
            if content.ndim == 3:
                reading.append(
                    f"An array of {len(content):,} slices is one case. If each slice is a case of "
                    "its own, use --stacked."
                )
            content = {"0": content}
    rows: list[Row] = []
    for number, (case_id, given) in enumerate(content.items()):
        mask = without_channels(arrays.name, given)
        if mask.dtype.kind not in "biuf" or mask.ndim not in (2, 3) or not mask.size:
            cause = f"{case_id!r} is an array of {mask.dtype} and shape {mask.shape}, and no mask"
            advice = "labels need a reference array too, or --truth-column in an .npz file"
            raise UnreadableError(arrays.name, f"{cause}; {advice}")
        file = mask_file(f"{arrays.name}/{safe_stem(number, case_id)}", mask)
        cells = {"case_id": case_id, "dataset": "arrays"}
        rows.append(RowWithFiles.of(Path(arrays.name), number + 1, cells, mask=file))
    if not rows:
        raise UnreadableError(arrays.name, "it holds no array")
    return rows, reading


def mask_file(stem: str, mask: Array) -> Path:
    """Hold a mask as a compressed file in memory, so that it is scored exactly as files are."""
    content = io.BytesIO()
    np.savez_compressed(content, mask)
    return memory_file(f"{stem}.npz", content.getvalue())
