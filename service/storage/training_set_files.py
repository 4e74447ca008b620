"""An exported training set on disk: two manifests, and a folder of files for each scan."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from candidscan.data.tables.spreadsheet import write_table
from candidscan.data.tables.table import read_table
from candidscan.service.vocabulary import SetPart

COLUMNS = (
    *("case_id", "image", "mask", "label", "patient_id", "dataset", "split", "sequence", "plane"),
    *("pixel_mm", "slice_mm", "vendor", "basis", "model", "model_label", "diagnosis"),
    "outlined_by",
)
SCANS = "scans"


def manifest_of(folder: Path, part: SetPart) -> Path:
    return folder / f"{part}.csv"


def write_part(folder: Path, part: SetPart, rows: Sequence[Mapping[str, object]]) -> None:
    partial = manifest_of(folder, part).with_suffix(".partial")
    write_table(partial, list(dict.fromkeys([*COLUMNS, *(rows[0] if rows else ())])), rows)
    partial.replace(manifest_of(folder, part))


def remove_from_set(folder: Path, scan_id: str) -> None:
    if (folder / SCANS / scan_id).exists():
        shutil.rmtree(folder / SCANS / scan_id)
    for part in SetPart:
        if manifest_of(folder, part).exists():
            rows = read_table(manifest_of(folder, part), ("case_id",))
            write_part(folder, part, [row.cells for row in rows if row.text("case_id") != scan_id])
