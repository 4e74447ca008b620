"""Patient-level splits of the corpus."""

import csv
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from candidscan.bench.datasets.partition import Split, split_strata
from candidscan.data.errors import UnreadableError
from candidscan.data.tables.manifest import Case, cases_from, read_manifest
from candidscan.data.tables.table import read_table

SPLITS_FILE = Path(__file__).parents[1] / "splits.csv"
BRAIN_SOURCES = ("cheng", "lgg", "brats18", "ixi", "other-disease")
WRONG_UPLOADS = "not-brain-mri"
HASHED_SOURCES = (*BRAIN_SOURCES, WRONG_UPLOADS, "teaching")
"""Their patients are split by `assign_patients`."""
WHOLE_HEADS = "heads"
"""Whole tumour-free studies: the volumes in one folder are one study."""
PRESPLIT_SOURCES = (
    *("feltrin", "tumour-free", "rsna-boxes", "brats-planes"),
    *(WHOLE_HEADS, "ixi-sharp", "ms-cyprus", "msd"),
)
"""Their manifests state each row's split."""
TUMOUR_SOURCES = (*BRAIN_SOURCES, *PRESPLIT_SOURCES)
DEVELOPMENT_SOURCES = (*TUMOUR_SOURCES, WRONG_UPLOADS, "teaching")
BOXED = "rsna-boxes"
"""Its masks are boxes."""
EXTERNAL_SOURCES = ("brats-africa", "web", "ms-baghdad")
UNSEEN_KINDS = ("germinoma", "medulloblastoma")
"""Nothing is fitted on these diagnoses, so that they show what an unknown tumour gets called."""
REPEATED_PATIENTS = ("tabriz-9925",)
"""Validation patients who are also among the training patients, under another ID."""
TEST_SHARE = 0.18
VALIDATION_SHARE = 0.12
SMALLEST_SPLIT_STRATUM = 4


def read_sources(corpus: Path, sources: Iterable[str] = DEVELOPMENT_SOURCES) -> list[Case]:
    return [case for name in sources for case in read_source(corpus / name / "manifest.csv")]


def read_source(manifest: Path) -> list[Case]:
    """The cases of one manifest. A row that repeats another in every cell counts once."""
    rows = read_table(manifest, ["case_id", "image"])
    return cases_from(list({tuple(row.cells.items()): row for row in rows}.values()))


def assign_patients(cases: Iterable[Case]) -> dict[str, Split]:
    """Split each stratum in the order of hashed patient IDs, so nobody chooses the test patients.

    A patient who appears in two sources gets one split.
    """
    return split_strata(
        {case.patient_id: _stratum(case) for case in cases},
        test_share=TEST_SHARE,
        validation_share=VALIDATION_SHARE,
        smallest=SMALLEST_SPLIT_STRATUM,
    )


def _stratum(case: Case) -> tuple[str, str]:
    dataset = case.text("dataset")
    column = {"cheng": "label", "lgg": "site", "not-brain-mri": "note", "other-disease": "note"}
    return dataset, case.text(column.get(dataset, "dataset"))


def split_of(case: Case, *, unstated: Split | None = None) -> Split | None:
    """The case's split, by the committed split file or else by its manifest's own column.

    None for what nothing may be fitted on although it is not a test case.
    """
    stated = "" if case.dataset in HASHED_SOURCES else case.row.word("split")
    if stated and stated not in list(Split):
        return None
    split = Split(stated) if stated else _committed_splits().get(case.patient_id, unstated)
    is_reserved = case.text("note") in UNSEEN_KINDS or case.patient_id in REPEATED_PATIENTS
    return None if is_reserved and split is not Split.TEST else split


@cache
def _committed_splits() -> dict[str, Split]:
    with SPLITS_FILE.open(encoding="utf-8") as file:
        return {row["patient_id"]: Split(row["split"]) for row in csv.DictReader(file)}


def cases_in(split: Split, cases: Iterable[Case]) -> list[Case]:
    return [case for case in cases if split_of(case) is split]


def unseen_kinds(cases: Iterable[Case]) -> list[Case]:
    """The cases of `UNSEEN_KINDS`, whatever their split."""
    return [case for case in cases if case.text("note") in UNSEEN_KINDS]


def without_test_patients(cases: list[Case]) -> list[Case]:
    reserved = {case.case_id for case in cases_in(Split.TEST, cases)}
    return [case for case in cases if case.case_id not in reserved]


def trainable_cases(manifest: Path) -> list[Case]:
    """What a study may train on: no external set, and no test patient of the shipped models."""
    cases = read_manifest(manifest)
    for name in {case.dataset for case in cases} & set(EXTERNAL_SOURCES):
        cause = f"{name} is an external test set, which nothing may train on"
        raise UnreadableError(str(manifest), cause)
    return without_test_patients(cases)
