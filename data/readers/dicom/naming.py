"""What kind of series a header describes. Free text is read here, and only a category leaves."""

import re

from pydicom import Dataset

from candidscan.data.readers.dicom.header import image_type, is_secondary_capture
from candidscan.data.readers.dicom.values import decimal, text
from candidscan.data.scan import ContrastClues
from candidscan.data.vocabulary import VENDORS, Purpose, Sequence

DIFFUSION_WORDS = r"\b([ei]?so)?([ed]?dwi|dti|diff|diffusion|[ed]?adc|tracew)\d*\b"
OTHER_WORDS = r"\b(r?s?fmri|bold|swi|swan|tof|mra|angio|perf|perfusion|asl)\b"
T1_WORDS = r"(?<![a-z])(s|e|v|d|ax|tra|sag|cor|se|fs)?t1(?!\d)|mp ?rage|spgr|bravo"
# Names in several languages. They are only ever a hint, so a miss costs no more than a caution.
AGENT = r"(c|ce|km|cm|gd|gad\w*|contr\w*|kontr\w*|mdc|cte|inj\w*|iv|pdc)"
WITHOUT_CONTRAST = (
    rf"\b(no|non|not|ohne|o|sans|ss|sin|sem|senza|zonder|uten|utan|bez|without|w o|wo|s|before"
    rf"|vor|avant) ?{AGENT}\b|\bpre ?{AGENT}?\b(?! ?(op|surg|rt|treat))|\b(w o|wo)\b"
    r"|\b(nati[vf]\w*|plain|unenhanced|non ?enhanced)\b"
)
# "Post" also means after treatment, and is short for posterior.
AFTER_CONTRAST = (
    r"(?<!fosse )(?<!\bant )post\b(?! *(op|surg|x?rt|srs|rad(?!ial)|treat|tx|ther|chemo|resec"
    r"|biop|bx|embol|ictal|trauma|partum|mortem|foss|cran|circ|cereb|pit|horn))"
)
WITH_CONTRAST = (
    rf"\bpost ?{AGENT}\b|\b{AFTER_CONTRAST}|\+ ?c\b|\bc\+"
    r"|\b(ce|km|gd|gad|gado\w*|[ck]ontrast\w*|mdc)\b"
)
NO_AGENT = r"n|no|non|none|nein|keine?s?|ohne|sans|nativ\w*|without|false|0+|no contrast"
UNKNOWN_AGENT = r"[\W_x]*|n\W?a|unknown|anon\w*|removed|redacted|deleted|null|empty|dummy"
LOCALIZER_WORDS = r"locali[sz]er|scout|survey|\b(loc|pilot|calibration)\b"
# Anonymizers and archives mark ordinary series DERIVED, so that word alone is not enough.
DERIVED_TYPES = r"MIP|PROJECTION|PJN|MPR|REFORMAT|RESAMPLED|SUB|SCREEN|ADC|TRACE|\bFA\b"
DERIVED_WORDS = r"\b(mip|minip|sub|subtraction|reformat|rfmt|screen ?save)\b"
# The defined terms of PS3.3 C.7.3.1.1.1 that come with pixels. Anything else could be a name.
IMAGE_MODALITIES = re.compile(
    "BDUS|BI|BMD|CFM|CR|CT|DG|DMS|DOC|DX|ES|GM|IO|IVOCT|IVUS|LS|MG|MR|NM|OCT|OP|OPM|OPT|OT|PA|PT|"
    "PX|RF|RG|RTDOSE|RTIMAGE|SC|SEG|SM|TG|US|XA|XC"
)


def modality(dataset: Dataset) -> str | None:
    stated = text(dataset, "Modality").upper().replace("MRI", "MR")
    return stated if IMAGE_MODALITIES.fullmatch(stated) else "OT" if stated else None


def known_vendor(stated: str) -> str | None:
    """The entry of `VENDORS` that free text names, if any."""
    words = re.sub(r"\bUIH\b", "United Imaging", stated.replace("_", " "))
    return next((name for name in VENDORS if re.search(rf"\b{name}\b", words, re.I)), None)


def vendor(dataset: Dataset) -> str | None:
    stated = text(dataset, "Manufacturer")
    return known_vendor(stated) or ("other" if stated else None)


def purpose(dataset: Dataset) -> Purpose:
    name, types = _name(dataset), image_type(dataset)
    if "LOCALIZER" in types or re.search(LOCALIZER_WORDS, name):
        return Purpose.LOCALIZER
    computed = types[:1] == ["DERIVED"] and re.search(DERIVED_TYPES, " ".join(types[2:]))
    if computed or re.search(DERIVED_WORDS, name) or is_secondary_capture(dataset):
        return Purpose.DERIVED
    return Purpose.DIAGNOSTIC


def stated_sequence(dataset: Dataset) -> Sequence | None:
    """The sequence where the header leaves no doubt. The rest is left to the pixels.

    A name alone never says whether a T1 series has contrast: that takes the contrast tags.
    """
    name = _name(dataset)
    if {"DIFFUSION", "ADC"} & set(image_type(dataset)) or re.search(DIFFUSION_WORDS, name):
        return Sequence.DWI
    clues = contrast_clues(dataset)
    if clues.is_named_t1:
        return clues.settled
    if re.search(r"flair|dark ?fluid", name):
        return Sequence.FLAIR
    if re.search(OTHER_WORDS, name) or "EP" in text(dataset, "ScanningSequence"):
        return Sequence.OTHER
    return None


def contrast_clues(dataset: Dataset) -> ContrastClues:
    name = _name(dataset)
    words = " ".join(re.sub(r"t1w?|[^\w+]|\d", " ", re.sub(r"t1c\b", " ce ", name)).split())
    denied = re.search(WITHOUT_CONTRAST, words)
    return ContrastClues(
        is_named_t1=bool(re.search(T1_WORDS, name)),
        by_tags=_agent_given(dataset),
        by_name=False if denied else True if re.search(WITH_CONTRAST, words) else None,
    )


def _agent_given(dataset: Dataset) -> bool | None:
    """Whether contrast was given, by the Contrast/Bolus modules (PS3.3 C.7.6.4).

    Anonymizers remove them, so their absence gives None.
    """
    for level in ("Shared", "PerFrame"):
        for groups in (dataset.get(f"{level}FunctionalGroupsSequence") or [])[:1]:
            if uses := groups.get("ContrastBolusUsageSequence"):
                return any(text(use, "ContrastBolusAgentAdministered") == "YES" for use in uses)
    agent = text(dataset, "ContrastBolusAgent").lower()
    if re.fullmatch(NO_AGENT, agent):
        return False
    doses = (decimal(dataset, f"ContrastBolus{dose}") for dose in ("Volume", "TotalDose"))
    is_named = dataset.get("ContrastBolusAgentSequence") or not re.fullmatch(UNKNOWN_AGENT, agent)
    return True if is_named or any(doses) else None


def _name(dataset: Dataset) -> str:
    return re.sub(r"[_\-/.\\]", " ", text(dataset, "SeriesDescription")).lower()
