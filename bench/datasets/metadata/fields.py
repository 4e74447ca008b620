"""The fields that can be extracted, and the values that each may take."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from candidscan.data.errors import CandidScanError
from candidscan.data.limits import COARSEST_MM, FINEST_MM

AGE, SEX, RACE, PHASE, THICKNESS = FIELDS = (
    "age", "sex", "race", "contrast_phase", "slice_thickness_mm",
)  # fmt: skip
CHOICES = {
    SEX: ("M", "F"),
    RACE: ("White", "Black", "Asian", "Hispanic", "Native American", "Pacific Islander"),
    PHASE: ("non-contrast", "arterial", "portal venous", "delayed", "multiphase", "enhanced"),
}
RANGES = {AGE: (0.0, 120.0), THICKNESS: (FINEST_MM, COARSEST_MM)}


@dataclass(frozen=True)
class Statement:
    value: str
    words: str
    """The part of the report that says so."""


class UnusableReplyError(CandidScanError):
    """No answer for one report, which does not mean that the report states nothing."""


Extractor = Callable[[str], dict[str, Statement]]
"""From a report to the fields that it states."""


def checked_value(field: str, value: object) -> str | None:
    """Return the value in the manifest's spelling, or None if the field cannot take it."""
    text = str(value).strip().lower()
    if field in CHOICES:
        text = {"male": "m", "female": "f"}.get(text, text)
        return next((choice for choice in CHOICES[field] if choice.lower() == text), None)
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    low, high = RANGES[field]
    return f"{round(number, 3):g}" if low <= number <= high else None


def same_value(field: str, extracted: str, stated: str) -> bool:
    """Whether an extracted value agrees with the stated one.

    An infant's age in months may stand rounded either way in a table of whole years.
    """
    own, other = checked_value(field, extracted), checked_value(field, stated)
    if field == AGE and own and other:
        return abs(float(own) - float(other)) < 1
    return own is not None and own == other
