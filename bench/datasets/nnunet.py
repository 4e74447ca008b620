"""A split in nnU-Net's raw format, with the two tables that score its predictions."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.typing import NDArray

from candidscan.bench.datasets.checks.leaks import stated_splits
from candidscan.bench.datasets.partition import Split
from candidscan.bench.running.jobs import Track
from candidscan.bench.running.predictions import PREDICTIONS_FILE
from candidscan.bench.running.uploads import read_upload
from candidscan.bench.scoring.overlap import true_mask
from candidscan.data.errors import UnreadableError
from candidscan.data.readers.masks import read_mask, safe_stem
from candidscan.data.scan import Scan
from candidscan.data.tables.manifest import Case, write_manifest

TEST_MANIFEST, FOLDS_FILE, PREDICTED_FOLDER = "test.csv", "splits_final.json", "predictionsTs"
ENDING = ".nii.gz"
# nnU-Net's own readers give a lone slice this spacing, which makes it plan in 2D.
LONE_SLICE_MM = 999.0
IGNORE_VALUE = 2


def export_split(cases: Sequence[Case], out: Path, track: Track) -> list[str]:
    """Write the cases as an nnU-Net data set, one for each row.

    Returns the rows that could not be exported.
    """
    splits = stated_splits(cases)
    for name in set(splits.values()) - set(Split):
        cause = f"its split column must say train, validation or test, not {name!r}"
        raise UnreadableError(str(cases[0].row.table), cause)
    names: dict[str, list[str]] = {split: [] for split in Split}
    tests, problems, doubts = [], [], False
    for number, case in enumerate(track(cases, "Cases", len(cases)), start=1):
        name, split = safe_stem(number, case.case_id), splits[case.case_id]
        try:
            scan = read_upload([case]).scan
            if split == Split.TEST:
                tests.append((case, out / PREDICTED_FOLDER / f"{name}{ENDING}"))
            else:
                labels = _labels(case, scan)
                _save(scan, labels, out / "labelsTr" / f"{name}{ENDING}")
                doubts |= bool(labels.max() == IGNORE_VALUE)
        except UnreadableError as error:
            problems.append(str(error))
            continue
        folder = "imagesTs" if split == Split.TEST else "imagesTr"
        _save(scan, scan.voxels, out / folder / f"{name}_0000{ENDING}")
        names[split].append(name)
    is_ct = all(case.text("modality").upper() == "CT" for case in cases)
    description = {
        "channel_names": {"0": "CT" if is_ct else "MRI"},
        "labels": {"background": 0, "lesion": 1} | ({"ignore": IGNORE_VALUE} if doubts else {}),
        "numTraining": len(names[Split.TRAIN] + names[Split.VALIDATION]),
        "file_ending": ENDING,
    }
    out.mkdir(parents=True, exist_ok=True)
    (out / "dataset.json").write_text(json.dumps(description, indent=2), "utf-8")
    fold = {"train": names[Split.TRAIN], "val": names[Split.VALIDATION]}
    (out / FOLDS_FILE).write_text(json.dumps([fold], indent=2), "utf-8")
    write_manifest(out / TEST_MANIFEST, [case.cells for case, _ in tests])
    write_manifest(
        out / PREDICTIONS_FILE, [{"case_id": case.case_id, "mask": mask} for case, mask in tests]
    )
    return problems


def _labels(case: Case, scan: Scan) -> NDArray[np.uint8]:
    truth = true_mask(case, scan)
    if truth is None:
        raise UnreadableError(case.case_id, "it has no outline to train on, and is left out")
    labels = truth.astype(np.uint8)
    if uncertain := case.row.file("uncertain"):
        labels[read_mask(uncertain, scan)] = IGNORE_VALUE
    return labels


def _save(scan: Scan, displayed: NDArray[Any], path: Path) -> None:
    spacing = scan.spacing
    between_slices = (len(displayed) > 1 and spacing.between_slices) or LONE_SLICE_MM
    unplaced = np.diag([spacing.between_cols or 1, spacing.between_rows or 1, between_slices, 1])
    affine = scan.grid.source_to_ras_mm if scan.grid else unplaced
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(scan.to_source(displayed), affine), path)
