"""Reading what people type in a cell: numbers with a point or a comma, and diagnoses."""

import re
from collections.abc import Iterable

# "1,016" and "1.016" are each a decimal in some countries and a thousand and sixteen in others.
EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
DECIMAL = re.compile(r"[+-]?\d*([.,])\d+")
GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([.,' \u2019])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?")

_LESION = r"(brain)?(tumou?r(s|al|ous)?|lesions?|cancer(ous)?|findings?|disease|mass|abnormality)"
_NO_TUMOUR = re.compile(
    rf"(no|non|not|without){_LESION}|{_LESION}(free|negative|absent)"
    r"|(normal|healthy)(brain|controls?)?|controls?|none|no|neg(ative)?|absent|background"
    r"|unremarkable"
)
_DIAGNOSIS = re.compile(
    r"oma|tumou?r|lesion|cancer|neoplas|metasta|cyst|abscess|stroke|infarct|ha?emorrhag|bleed"
    r"|sclerosis|benign|malignan|abnormal|grade|pituitary|nodule|polyp"
    r"|\b(mass|mets?|ms|[lh]gg|gbm)\b"
)
_DENIAL = re.compile(
    r"\b(no[nt]?|kein\w*|ohne|sin|sans|sem|senza|pas|geen|without)\b|free|frei|neg|absen|0\b"
)


def decimal_marks(cells: Iterable[str]) -> frozenset[str]:
    """The marks that stand in some cell where they can only be decimal."""
    found = (DECIMAL.fullmatch(cell) for cell in cells)
    return frozenset(each[1] for each in found if each and not EITHER_WAY.fullmatch(each[0]))


def is_ambiguous(text: str, marks: frozenset[str]) -> bool:
    """Whether the text may be a decimal or thousands, in a table that shows these decimal marks.

    A point is decimal unless the table shows only commas, and a comma is decimal only then.
    """
    found = EITHER_WAY.fullmatch(text)
    return found is not None and (found[1] == ",") != (marks == {","})


def parse_number(text: str) -> float:
    """Parse a typed number, taking a lone point or comma as decimal.

    Raises ValueError for what is no number.
    """
    text = text.strip().replace("\u2212", "-")
    if not DECIMAL.fullmatch(text) and (grouped := GROUPED.fullmatch(text)):
        text = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
    return float(text.replace(",", "."))


def means_no_tumour(label: str) -> bool:
    """True for `none`, `notumor`, `No tumour`, `normal` and the like, but not for a number."""
    return bool(_NO_TUMOUR.fullmatch(re.sub(r"[\W_]", "", label.lower())))


def names_a_lesion(label: str) -> bool:
    """True where the word is surely a lesion. A label may be neither this nor "no tumour"."""
    words = label.lower().replace("_", " ")
    return bool(_DIAGNOSIS.search(words)) and not (_DENIAL.search(words) or means_no_tumour(words))
