"""What the classes of someone else's network mean here."""

import re
from enum import StrEnum

from candidscan.data.tables.cells import may_be_no_lesion, means_no_tumour, sets_aside
from candidscan.data.vocabulary import TUMOUR_TYPES, Label


class Part(StrEnum):
    """The sub-regions of a tumour, as a segmenter's labels."""

    CORE = "core"
    """Counts towards the core, and so towards the whole abnormality too."""
    WHOLE = "whole"
    """Counts towards the whole abnormality only, as oedema does."""


_TUMOUR = "(tumou?r)"
USUAL_NAMES: dict[str, str] = {
    "bg|false": Label.NONE,
    f"(brain)?{_TUMOUR}s?|yes|true|positive": Label.TUMOUR,
    **{f"{name}{_TUMOUR}?": name for name in TUMOUR_TYPES},
}
USUAL_PARTS: dict[str, str] = {
    f"wt|whole{_TUMOUR}?|ed|snfh|(peritumou?ral)?o?edema": Part.WHOLE,
    f"tc|et|ncr|netc?|ncrnet|{_TUMOUR}?core|(non)?enhancing{_TUMOUR}?|necro(sis|tic)(core)?": (
        Part.CORE
    ),
}
KEEPABLE = re.compile(r"[A-Za-z][A-Za-z0-9 _()/,+-]{0,39}")


def usual_label(name: str, *, of_segmenter: bool) -> str | None:
    """Return our label for a usual spelling of one, such as `no_tumor` or `WT`, and else None."""
    if means_no_tumour(name):
        return Label.NONE
    letters = re.sub(r"[\W_]", "", name.lower())
    known = USUAL_NAMES | (USUAL_PARTS if of_segmenter else {})
    return next((ours for usual, ours in known.items() if re.fullmatch(usual, letters)), None)


def why_not_kept(name: str) -> str | None:
    """Say why a name cannot stand in a result as a kind of lesion. None if it can."""
    if not KEEPABLE.fullmatch(name):
        return "is not up to 40 plain letters, digits and spaces that start with a letter"
    return "may not be a lesion" if may_be_no_lesion(name) or sets_aside(name) else None
