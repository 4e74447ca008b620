"""`candidscan.evaluate` and `candidscan.compare`."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from candidscan.bench.scoring import evaluate as engine
from candidscan.bench.scoring.evaluation_report.results import Evaluation
from candidscan.data.errors import OptionError
from candidscan.data.readers.masks import safe_stem
from candidscan.interface.arguments import PathLike, as_path, as_pixels, own_errors

Masks = NDArray[Any] | Sequence[NDArray[Any]] | Mapping[str, NDArray[Any]]
Table: TypeAlias = PathLike | pd.DataFrame | Masks
SPACING: tuple[str, ...] = ("pixel_mm", "slice_mm")
OPTION_NAMES = {"--negative": "the option negative", "--region": "the option regions"}


class Options(TypedDict, total=False):
    """Those of the `evaluate` command, and the spacing of arrays."""

    nsd_mm: float
    by: str | Iterable[str]
    cross: int
    negative: str | int | Iterable[str | int]
    regions: str | Iterable[str] | Mapping[str, Iterable[int]]
    smallest_lesion_mm3: float
    lesion_dilation: int
    lesion_rules: str
    pixel_mm: float
    slice_mm: float


def evaluate(truth: Table, predictions: Table, **options: Unpack[Options]) -> Evaluation:
    """Score predictions against a reference. Nothing is written until the result's `save`.

    Each side is a CSV or workbook, a folder of masks, a DataFrame with the same columns, or label
    arrays: one, a list, or a dict by case_id, each (row, column) or (slice, row, column).
    Raises UnreadableError for a table that cannot be read for certain, and OptionError for a wrong
    option. A case that cannot be scored is named in the result's `report.problems`.
    """
    return _evaluate(options, truth=truth, predictions=predictions)


def compare(
    truth: Table, predictions: Table, against: Table, **options: Unpack[Options]
) -> Evaluation:
    """As `evaluate`, with the paired difference from a second model's predictions in `summary`."""
    return _evaluate(options, truth=truth, predictions=predictions, against=against)


@own_errors()
def _evaluate(options: Options, **tables: Table) -> Evaluation:
    chosen: dict[str, Any] = dict(options)
    if unknown := chosen.keys() - Options.__optional_keys__:
        known = ", ".join(Options.__annotations__)
        raise OptionError(f"there is no option {min(unknown)}; there are {known}")
    spacing = {name: chosen.pop(name) for name in SPACING if name in chosen}
    if spacing and isinstance(tables["truth"], str | os.PathLike | pd.DataFrame):
        raise OptionError("pixel_mm and slice_mm go with arrays; a table has them as columns")
    if isinstance(regions := chosen.get("regions"), Mapping):
        chosen["regions"] = [f"{name}={','.join(_texts(regions[name]))}" for name in regions]
    chosen |= {name: _texts(chosen[name]) for name in chosen.keys() & {"by", "negative", "regions"}}
    with tempfile.TemporaryDirectory(prefix="candidscan-arrays-") as scratch:
        facts: dict[str, dict[str, object]] = {"truth": {"dataset": "arrays", **spacing}}
        truth, predictions, *against = (
            _source(table, Path(scratch, name), facts.get(name, {}))
            for name, table in tables.items()
        )
        settings = engine.Options(
            **chosen, hidden_prefix=scratch + os.sep, option_names=OPTION_NAMES
        )
        return engine.evaluate(truth, predictions, settings, against=next(iter(against), None))


def _texts(given: Any) -> tuple[str, ...]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(map(str, given if is_several else [] if given is None else [given]))


def _source(table: Table, folder: Path, cells: Mapping[str, object]) -> Path | pd.DataFrame:
    """Arrays become files, so that they are scored exactly as files are."""
    if isinstance(table, str | os.PathLike):
        return as_path(table)
    if isinstance(table, pd.DataFrame):
        return table
    if not isinstance(table, Mapping):
        arrays = table if isinstance(table, Sequence) else [table]
        table = {str(number): array for number, array in enumerate(arrays)}
    folder.mkdir()
    rows = []
    for number, (case_id, array) in enumerate(table.items()):
        labels = as_pixels(array, f"{folder.name}[{case_id!r}]").astype(np.float32)
        first, *rest = map(Image.fromarray, labels.reshape(-1, *labels.shape[-2:]))
        path = folder / f"{safe_stem(number, str(case_id))}.tif"
        first.save(path, save_all=True, append_images=rest)
        rows.append({"case_id": case_id, "mask": path, **cells})
    return pd.DataFrame(rows)
