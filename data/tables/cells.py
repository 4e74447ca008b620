"""Reading what people type in a cell: numbers with a point or a comma, and diagnoses."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# "1,016" and "1.016" are each a decimal in some countries and a thousand and sixteen in others.
EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
DECIMAL = re.compile(r"[+-]?\d*([.,])\d+")
GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([.,' \u2019])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?")

_LESION = r"(brain)?(tumou?r(s|al|ous)?|lesions?|cancer(ous)?|findings?|disease|mass|abnormality)"
_SEEN = r"(seen|found|detected|identified|present|visible)"
_NO_TUMOUR = re.compile(
    rf"(no|non|not|without|no(evidence|signs?)of|negativefor){_LESION}{_SEEN}?"
    rf"|{_LESION}(free|negative|absent|not{_SEEN})"
    r"|(normal|healthy)(brain|controls?)?|controls?|none|no|neg(ative)?|absent|background"
    r"|unremarkable"
)
_DIAGNOSIS = re.compile(
    r"oma|tumou?r|lesion|cancer|neoplas|metasta|cyst|abscess|stroke|infarct|ha?emorrhag|bleed"
    r"|sclerosis|benign|malignan|abnormal|grade|pituitary|nodule|polyp"
    r"|itis|osis|pathy|plasia|malform|aneurysm|o?edema|ischa?emi|demyelin|infect|pneumo|fractur"
    r"|effusion|contusion|hydroceph|megaly|ectasi|emboli|consolidation|covid"
    r"|\b(mass|mets?|ms|[lh]gg|gbm|[dp]net|dipg|dmg|atrt|pcnsl|avm)\b"
)
_DENIAL = re.compile(
    r"\b(no[nt]?|kein\w*|ohne|sin|sans|sem|senza|pas|geen|without)\b|free|frei|neg|absen|0\b"
)


# A denial counts at either end only: "non-Hodgkin lymphoma" and "glioma, not graded" are lesions.
_MAY_DENY = re.compile(
    r"^(no|not|nothing|nil|never|neg|negative?|normal\w*|healthy|clear|clean|ok|nad|ned|wnl"
    r"|kein\w*|ohne|sin|sans|sem|senza|pas|geen|without)\b"
    r"|^non ?(tumo|lesion|neoplas|cancer|patholog)|\b(none|normal|healthy|unremarkable)\b"
    rf"|(free|frei|absent|ruled out|excluded|resolved|not {_SEEN}|\bno)$"
)
_NO_WORDS = ("none", "normal", "healthy", "negative", "control", "notumor", "notumour", "nolesion")
_UNDECIDED = re.compile(
    r"\?|^-\d+$|^9{2,}$|\b(un(clear|certain|sure|decided|determined|known|specified)|indeterminate"
    r"|equivocal|inconclusive|ambiguous|doubtful|maybe|possibl[ey]|r/o|rule out|arte?i?facts?)\b"
)
_SET_ASIDE = re.compile(
    r"^(exclu\w*|excl|skip\w*|ignore\w*|omit\w*|drop(ped)?|discard\w*|remove\w*|delete\w*"
    r"|reject\w*|withdrawn|duplicate|invalid|corrupt\w*|un(readable|usable|label+ed|read|rated)"
    r"|non ?diagnostic|(poor|bad|low) quality|do not use|tb[dc]|to ?do|pending)\b"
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


def sets_aside(label: str) -> bool:
    """True for `exclude`, `unreadable`, `pending` and the like, which are no class at all."""
    return bool(_SET_ASIDE.search(_spaced(label)))


def may_be_no_lesion(label: str) -> bool:
    """True for a label that denies a lesion, leaves it open, or looks like a misspelt `none`."""
    words, letters = _spaced(label), re.sub(r"[\W_]", "", label.lower())
    words = re.sub(r"^(clear cell|normal pressure) ", "", words)
    if _MAY_DENY.search(words) or _UNDECIDED.search(words):
        return True
    if letters in ("bone", "node", "nodes", "tumor", "tumour", "lesion") or "abnormal" in letters:
        return False
    is_shuffled = any(sorted(letters) == sorted(word) for word in _NO_WORDS)
    alike = get_close_matches(letters, _NO_WORDS, cutoff=0.75)
    return is_shuffled or any(
        abs(len(word) - len(letters)) < 2 and (word[0] == letters[0] or word[1:] in letters)
        for word in alike
    )


def _spaced(label: str) -> str:
    return re.sub(r"_|(?<=\w)-", " ", label.lower()).strip()
