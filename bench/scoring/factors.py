"""A case's subgroups, from manifest cells as people type them and from its reference lesion."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from candidscan.data.limits import COARSEST_MM
from candidscan.data.readers.dicom.naming import known_vendor
from candidscan.data.tables.manifest import Case, first_spellings
from candidscan.data.tables.table import NOT_STATED

UNSTATED = "not stated"
GROUP_PREFIX = "group_"
"""Of the columns of a per-case table that hold a factor."""
AGE_BANDS = {0: "under 18", 18: "18 to 39", 40: "40 to 59", 60: "60 to 79", 80: "80 and over"}
SIZE_BANDS = {0: "under 10 mm", 10: "10 to 30 mm", 30.000001: "over 30 mm"}
THICKNESS_BANDS = {0: "up to 1.5 mm", 1.500001: "1.5 to 4 mm", 4.000001: "over 4 mm"}
STRONGEST_TESLA = 30
SEXES = {"m": "male", "man": "male", "f": "female", "w": "female", "woman": "female"}
FACTORS = (
    *("dataset", "age", "sex", "race", "lesion_size", "location", "sequence", "contrast_phase"),
    *("slice_thickness", "vendor", "field_strength", "year", "site"),
)
FACTOR_COLUMNS = (
    *(name for name in FACTORS if name not in ("lesion_size", "slice_thickness")),
    *("slice_thickness_mm", "slice_mm", "manufacturer", "scanner", "study_date"),
)
"""The manifest's columns that the factors come from."""
OF_THE_LESION = ("lesion_size", "location")
"""Every lesion-free case lacks these, so lacking them makes no group: its precision would be 0."""
ORDER = [*AGE_BANDS.values(), *SIZE_BANDS.values(), *THICKNESS_BANDS.values()]


def case_factors(case: Case, extra: Iterable[str] = ()) -> dict[str, str]:
    """Return the case's level of each factor, which is blank where the manifest does not say."""
    row = case.row

    def stated(*columns: str) -> str:
        texts = (case.text(column) for column in columns)
        return next((text for text in texts if text.lower() not in NOT_STATED), "")

    thickness = row.measure("slice_thickness_mm", unit="mm", most=COARSEST_MM) or case.slice_mm
    # No magnet has a thousand tesla, so a comma here is a decimal one.
    tesla = replace(row, decimal_marks=frozenset(",")).measure(
        "field_strength", unit="t|tesla", most=STRONGEST_TESLA
    )
    plain = ("race", "location", "sequence", "contrast_phase", "site", *extra)
    return {name: stated(name) for name in plain} | {
        "dataset": case.dataset,
        "age": band(case.age, AGE_BANDS),
        "sex": stated("sex") and SEXES.get(row.word("sex"), row.word("sex")),
        "slice_thickness": band(thickness, THICKNESS_BANDS),
        "vendor": _vendor(stated("vendor", "manufacturer", "scanner")),
        "field_strength": f"{round(tesla, 1):g} T" if tesla else "",
        "year": _year(case, "year" if stated("year") else "study_date"),
    }


def band(value: float | None, bands: Mapping[float, str] | Mapping[int, str]) -> str:
    """The name of the band, given each band's lower edge; "" for a missing value."""
    if value is None or pd.isna(value):
        return ""
    return list(bands.values())[max(bisect_right(list(bands), value) - 1, 0)]


def _vendor(text: str) -> str:
    return known_vendor(text) or text


def _year(case: Case, column: str) -> str:
    if case.text(column).lower() in NOT_STATED:
        return ""
    found = re.search(r"(?<!\d)((?:19|20)\d\d)(?:\d{4})?(?!\d)", case.text(column))
    if not found:
        raise case.row.wrong(column, "a date with a year of four digits")
    return found[1]


def factor_table(cases: Sequence[Case], extra: Sequence[str] = ()) -> pd.DataFrame:
    """Return each case's factors, by case_id, each level in its first spelling."""
    table = pd.DataFrame([case_factors(case, extra) for case in cases], dtype=object)
    for name, column in table.items():
        table[name] = pd.Series(first_spellings(column), dtype=object)
    return table.set_axis([case.case_id for case in cases])


def with_lesion_factors(factors: pd.DataFrame, lesions: pd.DataFrame) -> pd.DataFrame:
    """Adds what the reference outlines say, given a table of the same cases in the same order."""
    factors = factors.set_axis(lesions.index)
    factors["lesion_size"] = [band(size, SIZE_BANDS) for size in lesions.lesion_mm]
    if (factors.location == "").all():
        factors["location"] = lesions.lesion_position.astype(object).fillna("")
    return factors[list(dict.fromkeys([*FACTORS, *factors]))]


def in_order(levels: Iterable[str]) -> list[str]:
    """Sort levels: bands from low to high, anything else by name, and the unstated last."""
    return sorted(
        set(levels),
        key=lambda name: (
            name == UNSTATED,
            ORDER.index(name) if name in ORDER else 0,
            name.lower(),
        ),
    )
