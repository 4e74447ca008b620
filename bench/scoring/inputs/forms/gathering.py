"""From whatever a researcher has to a reference and the predictions of each model."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from candidscan.bench.scoring.inputs.forms.arrays import (
    Arrays,
    as_columns,
    column_rows,
    mask_rows,
)
from candidscan.bench.scoring.inputs.forms.side_by_side import no_column, split_table
from candidscan.bench.scoring.inputs.forms.yolo import (
    Names,
    YoloFolder,
    reference_rows,
    yolo_predictions,
)
from candidscan.bench.scoring.inputs.memory import ROOT
from candidscan.bench.scoring.inputs.sources import Inputs, Layout, Predictions, read_rows
from candidscan.data.errors import OptionError, UnreadableError
from candidscan.data.readers.arrays import ARRAY_SUFFIXES, read_arrays
from candidscan.data.tables.frames import rows_of
from candidscan.data.tables.manifest import Case, cases_from
from candidscan.data.tables.table import Row, column_name, column_names, read_table

Source: TypeAlias = Path | pd.DataFrame | Arrays
WITHOUT_IMAGES = (
    "The images are not here, so the grid and the spacing are those of the masks, or else "
    "pixel_mm and slice_mm."
)


def read_inputs(
    truth: Source | Sequence[Case],
    sources: Sequence[Source],
    layout: Layout,
    *,
    by: Collection[str],
    negative: Collection[str],
) -> Inputs:
    """Read the reference and every model's predictions, and give each model a name of its own.

    Raises UnreadableError for what cannot be read for certain, and OptionError for a layout that
    does not fit the sources.
    """
    is_one_table = bool(layout.truth_column)
    if is_one_table != bool(layout.prediction_columns) or is_one_table == bool(sources):
        raise OptionError(
            "give either a reference and predictions, or one table with --truth-column and "
            "--prediction-column"
        )
    if len({*map(column_name, layout.prediction_columns)}) < len(layout.prediction_columns):
        raise OptionError("--prediction-column names a column twice")
    names = [_short_name(source, number) for number, source in enumerate(sources)]
    names = names or list(layout.prediction_columns)
    if len(layout.names) not in (0, len(names)) or len({*layout.names}) < len(layout.names):
        raise OptionError(f"--name needs {len(names)} different names, one for each model")
    reference = truth if isinstance(truth, Sequence) else _loaded(truth)
    models = list(map(_loaded, sources))
    if isinstance(reference, Arrays) and reference.holds_labels and models:
        arrays = [each for each in models if isinstance(each, Arrays)]
        if len(arrays) < len(models):
            raise OptionError("an array of labels has no case IDs, so predictions must be arrays")
        reference, layout = as_columns(reference, arrays, layout)
    if layout.truth_column and not isinstance(reference, Sequence):
        inputs = split_table(*_table_rows(reference, layout), by=by, negative=negative)
    else:
        inputs = _read_apart(reference, models, layout)
    if layout.threshold is not None and not any(each.has_threshold for each in inputs.models):
        raise OptionError("--threshold needs a model with one column of scores, or YOLO's outputs")
    names = list(layout.names or names)
    numbered = (f"{x} ({n})" if names.count(x) > 1 else x for n, x in enumerate(names, start=1))
    named = [replace(each, name=name) for each, name in zip(inputs.models, numbered, strict=True)]
    return _without_absent_images(replace(inputs, models=named))


def _loaded(source: Source) -> Source:
    if isinstance(source, Path) and source.suffix.lower() in ARRAY_SUFFIXES:
        return Arrays(str(source), read_arrays(source))
    return source


def _short_name(source: Source, number: int) -> str:
    """The name includes the folder, since most tables are called predictions.csv."""
    if not isinstance(source, Path):
        return f"model {number + 1}"
    path = source.resolve()
    parts = (path.relative_to(ROOT) if path.is_relative_to(ROOT) else path).parts
    return "/".join(parts[-2:]) or f"model {number + 1}"


def _table_rows(source: Source, layout: Layout) -> tuple[list[Row], Layout]:
    truth = column_name(layout.truth_column)
    if isinstance(source, Arrays):
        name, (rows, layout) = source.name, column_rows(source, layout)
    elif isinstance(source, pd.DataFrame):
        name, rows = "the DataFrame", rows_of(source, "the DataFrame", [truth])
    else:
        try:
            name, rows = str(source), read_table(source, [truth])
        except UnreadableError as error:
            if error.cause.startswith("no header row"):
                raise no_column(str(source), truth, column_names(source)) from error
            raise
    if not rows:
        raise UnreadableError(name, "it has a header but no cases")
    return _with_stated_cells(rows, replace(layout, patient_column="")), layout


def _read_apart(
    truth: Source | Sequence[Case], sources: Sequence[Source], layout: Layout
) -> Inputs:
    labels = _yolo_folder(truth)
    names = labels.names(layout.classes) if labels else None
    reading: list[str] = []
    if isinstance(truth, Sequence):
        cases = list(truth)
    else:
        if labels:
            rows, reading = reference_rows(labels, names or {})
        elif isinstance(truth, Arrays):
            rows, reading = mask_rows(truth, layout)
        else:
            rows = read_rows(truth, "truth")
        cases = cases_from(_with_stated_cells(rows, layout))
    models = [_predictions(n, each, cases, names, layout) for n, each in enumerate(sources)]
    return Inputs(cases, models, reading, vouches_for_lesions=bool(labels))


def _without_absent_images(inputs: Inputs) -> Inputs:
    images = [case.image for case in inputs.cases if case.has_image]
    if not images or any(image.exists() for image in images):
        return inputs
    notes = [WITHOUT_IMAGES] * any(case.mask for case in inputs.cases)
    return replace(inputs, cases=[case.with_cells(image="") for case in inputs.cases], notes=notes)


def _yolo_folder(source: object) -> YoloFolder | None:
    if isinstance(source, Path) and source.is_dir():
        return YoloFolder.under(source.resolve())
    return None


def _with_stated_cells(rows: Sequence[Row], layout: Layout) -> list[Row]:
    """Add the patients and the spacing that the options give."""
    if len(layout.patients) not in (0, len(rows)):
        raise OptionError(f"there are {len(layout.patients):,} patients for {len(rows):,} cases")
    column = column_name(layout.patient_column)
    if column and column not in rows[0].cells:
        raise no_column(str(rows[0].table), column, rows[0].cells)
    stated = []
    for number, row in enumerate(rows):
        cells = {name: mm for name, mm in layout.spacing.items() if not row.stated(name)}
        if layout.patients or column:
            cells["patient_id"] = row.text(column) if column else layout.patients[number]
        stated.append(replace(row, cells={**row.cells, **cells}))
    return stated


def _predictions(
    number: int, source: Source, cases: Sequence[Case], names: Names | None, layout: Layout
) -> Predictions:
    if outputs := _yolo_folder(source):
        own = outputs.names(layout.classes) if names is None else names
        return yolo_predictions("", outputs, cases, own, layout.threshold)
    if isinstance(source, Arrays):
        return Predictions("", *mask_rows(source, layout))
    case_ids = {case.case_id for case in cases}
    return Predictions("", read_rows(source, "against" if number else "predictions", case_ids))
