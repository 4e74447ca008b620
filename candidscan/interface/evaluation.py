"""`candidscan.evaluate` and `candidscan.compare`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from candidscan.bench.scoring import evaluate as engine
from candidscan.bench.scoring.evaluation_report.results import Evaluation
from candidscan.bench.scoring.inputs.forms.arrays import Arrays
from candidscan.bench.scoring.inputs.forms.gathering import Source
from candidscan.bench.scoring.inputs.sources import Layout
from candidscan.data.errors import OptionError
from candidscan.data.tables.spreadsheet import cell_text
from candidscan.interface.arguments import PathLike, as_path, as_pixels, own_errors

Table: TypeAlias = PathLike | pd.DataFrame | ArrayLike | Mapping[str, ArrayLike]
LISTS = ("by", "negative", "regions", "prediction_column", "patients", "classes", "names")
OPTION_NAMES = {
    **{f"--{name}": f"the option {name}" for name in ("negative", "threshold", "stacked")},
    **{f"--{x}-column": f"the option {x}_column" for x in ("truth", "prediction", "patient")},
    **{"--region": "the option regions", "--class": "the option classes"},
    "--name": "the option names",
}


class Options(TypedDict, total=False):
    """The options of `evaluate` and `compare`."""

    truth_column: str
    """The column with the reference, where one table holds the predictions too."""
    prediction_column: str | Iterable[str]
    """That table's column of labels or scores, or a list with one for each model. `pred,prob_*`
    names several columns of one model."""
    patient_column: str
    """The reference's column that names the patient, unless it has a usual name."""
    patients: Iterable[str | int]
    """The patient of each case, in order, for arrays."""
    classes: Iterable[str]
    """The names of the classes 0, 1, 2 and so on, and so of the columns of a matrix of scores."""
    names: str | Iterable[str]
    """The models' names in the report, in order."""
    threshold: float
    """The lowest score that counts as a finding: 0.5 for a column of scores, and 0 for YOLO."""
    stacked: bool
    """Whether a 3D array holds a 2D mask for each case, instead of one volume."""
    pixel_mm: float
    """The pixel size of arrays and pictures. Without it, no distance is given in millimetres."""
    slice_mm: float
    """The distance between the slices of 3D arrays."""
    negative: str | int | Iterable[str | int]
    """Further labels that mean no tumour."""
    by: str | Iterable[str]
    """Further columns of the reference to group by."""
    cross: int
    """How many factors a subgroup may combine, from 1 to 3."""
    regions: str | Iterable[str] | Mapping[str, Iterable[int]]
    """Labels to score as one: `"brats"`, `"core=1,4"`, a list of such, or `{"core": [1, 4]}`."""
    nsd_mm: float
    """The tolerance of the normalized surface Dice."""
    smallest_lesion_mm3: float
    """No lesion of this volume or less is counted, true or false."""
    lesion_dilation: int
    """In voxels, instead of that of `lesion_rules`."""
    lesion_rules: str
    """BraTS 2023's rules for lesion-wise scores: `glioma`, `meningioma` or `metastasis`."""


def evaluate(
    truth: Table, predictions: Table | None = None, **options: Unpack[Options]
) -> Evaluation:
    """Score predictions against a reference. Nothing is written until the result's `save`.

    Each side is one of these:

    - A CSV, a workbook or a DataFrame. With `truth_column`, one table holds both sides.
    - A folder of masks, or of YOLO's text files.
    - An array with a label or a score for each case, or a matrix of scores by case and class.
    - Masks of (row, column) or (slice, row, column): one, a list, or a dict by case_id.
    - A .npy or .npz file of such arrays.

    Raises UnreadableError for what cannot be read for certain, and OptionError for a wrong option.
    A case that cannot be scored is named in the result's `report.problems`.
    """
    return _evaluate(truth, [] if predictions is None else [predictions], options)


def compare(
    truth: Table, predictions: Table, against: Table, *more: Table, **options: Unpack[Options]
) -> Evaluation:
    """As `evaluate`, for two models or more, with every pair's difference in `comparisons`."""
    return _evaluate(truth, [predictions, against, *more], options)


@own_errors()
def _evaluate(truth: Table, models: Sequence[Table], options: Options) -> Evaluation:
    chosen: dict[str, Any] = dict(options)
    if unknown := chosen.keys() - Options.__optional_keys__:
        known = ", ".join(Options.__annotations__)
        raise OptionError(f"there is no option {min(unknown)}; there are {known}")
    _check_order([truth, *models, chosen.get("patients")])
    if isinstance(regions := chosen.get("regions"), Mapping):
        chosen["regions"] = [f"{name}={','.join(_texts(regions[name]))}" for name in regions]
    chosen |= {name: _texts(chosen[name]) for name in LISTS if name in chosen}
    chosen["prediction_columns"] = chosen.pop("prediction_column", ())
    layout = Layout(**{x.name: chosen.pop(x.name) for x in fields(Layout) if x.name in chosen})
    settings = engine.Options(**chosen, layout=layout, option_names=OPTION_NAMES)
    sources = [_source(each, f"model {number}") for number, each in enumerate(models, start=1)]
    return engine.evaluate(_source(truth, "truth"), sources, settings)


def _check_order(columns: Sequence[object]) -> None:
    """Refuse Series that pair up otherwise by their index than by their position."""
    indexes = [each.index for each in columns if isinstance(each, pd.Series)]
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and set(index) == set(indexes[0]):
            raise OptionError(
                "the Series have one index in different orders; align them with reindex, or pair "
                "them by position with to_numpy"
            )


def _texts(given: Any) -> tuple[str, ...]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(map(cell_text, given if is_several else [] if given is None else [given]))


def _source(table: Any, name: str) -> Source:
    if isinstance(table, str | os.PathLike):
        return as_path(table)
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, Sequence) and any(np.ndim(each) > 1 for each in table):
        table = dict(enumerate(table))  # masks may differ in size
    if isinstance(table, Mapping):
        masks = {str(key): as_pixels(mask, f"{name}[{key!r}]") for key, mask in table.items()}
        return Arrays(name, masks)
    try:
        return Arrays(name, np.asarray(table))
    except ValueError as error:
        raise OptionError(f"{name} must have rows of one length") from error
