"""Finding leaks: a patient, a series or a copy of an image that is in two splits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from candidscan.bench.datasets.importers.draft import SPLIT_NAMES
from candidscan.bench.datasets.partition import image_sha256
from candidscan.data.tables.manifest import Case
from candidscan.data.tables.table import require_cells

HASH_COLUMN = "image_sha256"


def stated_splits(cases: Sequence[Case]) -> dict[str, str]:
    """Return each case's split by case_id.

    That is its `split` column, or else the manifest that it stands in.
    """
    require_cells((case.row for case in cases if "split" in case.row.cells), "split")
    for case in cases:
        if case.row.text("split") and not case.text("split"):
            raise case.row.wrong("split", "the name of a split")
    names = {case.case_id: case.row.word("split") or str(case.row.table) for case in cases}
    return {case_id: SPLIT_NAMES.get(name, name) for case_id, name in names.items()}


def find_leaks(cases: Sequence[Case], duplicates: Iterable[tuple[str, str]]) -> Iterator[str]:
    """One sentence for each leak."""
    splits, seen_in = stated_splits(cases), defaultdict(set)
    for case in cases:
        seen_in[f"patient {case.patient_id}"].add(splits[case.case_id])
        if series := case.text("series_id"):
            seen_in[f"series {series}"].add(splits[case.case_id])
        stated_hash = case.has_image and case.text(HASH_COLUMN).lower()
        if stated_hash and stated_hash != image_sha256(case):
            yield f"{case.case_id}: its image has changed since the split was made"
    for name, own in seen_in.items():
        if len(own) > 1:
            yield f"{name} is in {' and '.join(sorted(own))}"
    for first, second in duplicates:
        if splits[first] != splits[second]:
            yield f"{first} in {splits[first]} is a copy of {second} in {splits[second]}"
