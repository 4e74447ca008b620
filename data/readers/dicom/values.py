"""The values of tags as scanners and anonymizers really write them, which PS3.5 often forbids."""

import re
from datetime import date

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.multival import MultiValue


def text(holder: Dataset, keyword: str) -> str:
    """A value as it was typed, or "". pydicom would split it at each backslash."""
    value = holder.get(keyword)
    if isinstance(value, bytes):
        return value.decode("latin-1").strip(" \0")
    parts = value if isinstance(value, MultiValue | list) else [value]
    return "\\".join("" if part is None else str(part) for part in parts).strip(" \0")


def decimals(holder: Dataset, keyword: str, count: int) -> NDArray[np.float64] | None:
    """`count` finite numbers, also with decimal commas or stored as text; otherwise None."""
    stated = text(holder, keyword)
    parts = re.split(r"\s*[\\,;]\s*|\s+" if "." in stated else r"\s*[\\;]\s*|\s+", stated)
    try:
        numbers = np.array([float(part.replace(",", ".")) for part in parts])
    except ValueError:
        return None
    return numbers if len(numbers) == count and np.isfinite(numbers).all() else None


def decimal(holder: Dataset, keyword: str) -> float | None:
    """One number, read as `decimals` does."""
    numbers = decimals(holder, keyword, 1)
    return None if numbers is None else float(numbers[0])


def whole_number(holder: Dataset, keyword: str) -> int | None:
    """Return the tag's one whole number of up to six digits, or else None."""
    stated = text(holder, keyword)
    return int(stated) if re.fullmatch(r"[-+]?\d{1,6}", stated) else None


def calendar_date(holder: Dataset, keyword: str) -> date | None:
    """Parse year, month and day in that order, with or without separators, or return None."""
    digits = re.sub(r"^(\d{4})[-./](\d\d)[-./](\d\d)$", r"\1\2\3", text(holder, keyword))
    try:
        return date.fromisoformat(digits) if digits.isdigit() else None
    except ValueError:
        return None


def clock_time(holder: Dataset, keyword: str) -> str | None:
    """Return the time as a valid TM (PS3.5 6.2), also from one with colons, or else None."""
    digits = re.sub(r"^(\d):", r"0\1", text(holder, keyword)).replace(":", "").replace(",", ".")
    valid = re.match(r"([01]\d|2[0-3])([0-5]\d(([0-5]\d|60)(\.\d{1,6})?)?)?", digits)
    return valid[0] if valid and re.fullmatch(r"(\d\d){1,3}(\.\d*)?", digits) else None
