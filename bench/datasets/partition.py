"""Splitting any manifest by hashes, so that nobody chooses the test cases."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from enum import StrEnum

from scipy.cluster.hierarchy import DisjointSet

from candidscan.data.readers.files import files_under
from candidscan.data.tables.manifest import Case

FOLDS = 3


class Split(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


def hashed_order(names: Iterable[str], salt: str = "") -> list[str]:
    """The distinct names, in an order that nobody chose and that every machine repeats."""
    return sorted(set(names), key=lambda name: hashlib.sha256((salt + name).encode()).digest())


def held_out_fold(names: Iterable[str], seed: int) -> set[str]:
    """A third of the names. Seeds 0 to 2 hold out each name once, as do 3 to 5, and so on."""
    return set(hashed_order(names, f"{seed // FOLDS}:")[seed % FOLDS :: FOLDS])


def cut(ordered: Sequence[str], *, test_share: float, validation_share: float) -> dict[str, Split]:
    tests, validations = (
        max(1, round(share * len(ordered))) if share else 0
        for share in (test_share, validation_share)
    )
    return (
        dict.fromkeys(ordered, Split.TRAIN)
        | dict.fromkeys(ordered[:tests], Split.TEST)
        | dict.fromkeys(ordered[tests : tests + validations], Split.VALIDATION)
    )


def split_strata(
    stratum_of: Mapping[str, Hashable],
    *,
    test_share: float,
    validation_share: float,
    salt: str = "",
    smallest: int = 1,
) -> dict[str, Split]:
    """Return each name's split.

    Each stratum is cut alone, and one below `smallest` is all for training.
    """
    strata = defaultdict(list)
    for name in hashed_order(stratum_of, salt):
        strata[stratum_of[name]].append(name)
    splits = dict.fromkeys(stratum_of, Split.TRAIN)
    for names in strata.values():
        if len(names) >= smallest:
            splits |= cut(names, test_share=test_share, validation_share=validation_share)
    return splits


def split_cases(
    cases: Sequence[Case],
    duplicates: Iterable[tuple[str, str]],
    *,
    test_share: float,
    validation_share: float,
    seed: int,
) -> dict[str, Split]:
    """Return each case's split, by case_id.

    Each dataset is cut alone, and patients joined by a duplicate stay together.
    """
    patient_of = {case.case_id: case.patient_id for case in cases}
    joined = DisjointSet(patient_of.values())
    for first, second in duplicates:
        joined.merge(patient_of[first], patient_of[second])
    unit_of = {patient: min(group) for group in joined.subsets() for patient in group}
    by_dataset = sorted(cases, key=lambda case: case.dataset)
    dataset_of = {unit_of[case.patient_id]: case.dataset for case in by_dataset}
    splits = split_strata(
        dataset_of, test_share=test_share, validation_share=validation_share, salt=f"{seed}:"
    )
    return {case.case_id: splits[unit_of[case.patient_id]] for case in cases}


def image_sha256(case: Case) -> str:
    """Hash the image's bytes, or a folder's files in the order of their names."""
    digest = hashlib.sha256()
    for file in files_under(case.image):
        with file.open() as stream:
            hashlib.file_digest(stream, lambda: digest)  # type: ignore[call-overload]
    return digest.hexdigest()


def split_sha256(assignments: Iterable[tuple[str, str]]) -> str:
    """One hash of which case is in which split, whatever the order of the rows."""
    lines = sorted(f"{case_id}\t{split}\n" for case_id, split in assignments)
    return hashlib.sha256("".join(lines).encode()).hexdigest()
