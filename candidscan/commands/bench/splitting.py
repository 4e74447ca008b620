"""`candidscan split`: make, check and export splits."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from candidscan.commands.options import (
    Manifest,
    Manifests,
    OutFile,
    failures_named,
    finish,
    keep_inputs,
)
from candidscan.data.errors import UnreadableError
from candidscan.terminal import print_lines, tell, track

if TYPE_CHECKING:
    from candidscan.data.tables.manifest import Case

app = typer.Typer(help="Make, check and export splits.", no_args_is_help=True)

CHECKED_BY = ("patient_id", "series_id", "image")
Duplicates = Annotated[
    Path | None, Option(help="What `audit duplicates` wrote. Without it, copies are searched for.")
]


def _copies(cases: list["Case"], listed: Path | None) -> list[tuple[str, str]]:
    from candidscan.bench.datasets.checks.duplicates import find_duplicates, read_pairs

    if listed:
        known = {case.case_id for case in cases}
        return [pair for pair in read_pairs(listed) if known.issuperset(pair)]
    pairs, errors = find_duplicates(cases, track=track)
    for error in errors:
        tell(error)
    if errors:
        raise typer.Exit(1)
    return [(pair.first.case_id, pair.second.case_id) for pair in pairs]


def _describe(cases: list["Case"], splits: dict[str, str]) -> None:
    from candidscan.bench.datasets.partition import split_sha256

    for name, count in sorted(Counter(splits.values()).items()):
        patients = {case.patient_id for case in cases if splits[case.case_id] == name}
        print_lines(f"{name}: {count:,} cases of {len(patients):,} patients")
    print_lines(f"SHA-256 of the split: {split_sha256(splits.items())}")
    if unnamed := sum(not case.text("patient_id") for case in cases):
        tell(f"{unnamed:,} cases have no patient_id, so their patients cannot be kept apart.")


@app.command()
@failures_named()
def make(
    manifests: Manifests,
    out: OutFile,
    test_share: Annotated[float, Option(min=0, max=1, help="Of each dataset's patients.")] = 0.2,
    validation_share: Annotated[
        float, Option(min=0, max=1, help="Of each dataset's patients.")
    ] = 0.1,
    seed: Annotated[int, Option(min=0, help="Salts the hashes.")] = 0,
    duplicates: Duplicates = None,
) -> None:
    """Write the manifest again with a split by hashed patient, and each image's hash."""
    from candidscan.bench.datasets.checks.leaks import HASH_COLUMN
    from candidscan.bench.datasets.partition import image_sha256, split_cases
    from candidscan.data.tables.manifest import read_manifests, write_manifest

    if not test_share + validation_share < 1:
        raise typer.BadParameter("the two shares leave nothing to train on")
    keep_inputs(out, *manifests)
    cases = read_manifests(manifests)
    splits = split_cases(
        cases,
        _copies(cases, duplicates),
        test_share=test_share,
        validation_share=validation_share,
        seed=seed,
    )
    added = ({"split": splits[case.case_id], HASH_COLUMN: image_sha256(case)} for case in cases)
    write_manifest(out, [case.cells | cells for case, cells in zip(cases, added, strict=True)])
    _describe(cases, dict(splits))
    finish(out)


@app.command()
@failures_named()
def check(manifests: Manifests, duplicates: Duplicates = None) -> None:
    """Exit 1 if a patient, a series or a copy crosses a split.

    The splits are those of the split column, or else the manifests themselves.
    """
    from candidscan.bench.datasets.checks.leaks import find_leaks, stated_splits
    from candidscan.data.tables.manifest import read_manifests

    cases = read_manifests(manifests, needs_images=False)
    splits = stated_splits(cases)
    if len(set(splits.values())) < 2:
        cause = "it has only one split; add a split column, or give a manifest for each"
        raise UnreadableError(str(manifests[0]), cause)
    if not duplicates and not any(case.text(key) for case in cases for key in CHECKED_BY):
        cause = "nothing can be checked without a patient_id, series_id or image column"
        raise UnreadableError(str(manifests[0]), cause)
    _describe(cases, splits)
    compared = cases if duplicates else [case for case in cases if case.has_image]
    if unseen := len(cases) - len(compared):
        tell(f"{unseen:,} cases have no image, so their copies cannot be found.")
    leaks = list(find_leaks(cases, _copies(compared, duplicates) if compared else []))
    checked = "patient or series" if unseen else "patient, series or copy"
    print_lines(*leaks or [f"No {checked} crosses a split."])
    if leaks:
        raise typer.Exit(1)


@app.command()
@failures_named()
def export(
    manifest: Manifest,
    out: Annotated[Path, Option(file_okay=False, help="Such as nnUNet_raw/Dataset501_Name.")],
) -> None:
    """Write a split manifest in nnU-Net's raw format."""
    from candidscan.bench.datasets.nnunet import (
        FOLDS_FILE,
        PREDICTED_FOLDER,
        TEST_MANIFEST,
        export_split,
    )
    from candidscan.bench.running.predictions import PREDICTIONS_FILE
    from candidscan.data.tables.manifest import read_manifest

    if out.is_dir() and any(out.iterdir()):
        cause = "it must be empty, or nnU-Net would also train on what an earlier split left"
        raise typer.BadParameter(cause, param_hint="--out")
    problems = export_split(read_manifest(manifest), out, track)
    tell(f"Copy {FOLDS_FILE} to the preprocessed folder, or nnU-Net's folds will mix patients.")
    tell(f"Predict into {PREDICTED_FOLDER}, then evaluate {TEST_MANIFEST} with {PREDICTIONS_FILE}.")
    finish(out, problems)
