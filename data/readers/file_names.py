"""What the names of NIfTI files say: the sequence of each, and which are of different people."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import PurePath

from candidscan.data.readers.dicom.naming import AFTER_CONTRAST
from candidscan.data.vocabulary import Sequence

# BIDS entities that name a person or a visit, as in `ses-t1`.
LABELS = r"\b(sub|ses|run|task) \w+"
CONTRAST = rf"c|ce|gd|gad|km|contrast|{AFTER_CONTRAST}"
WORDS = {
    Sequence.FLAIR: r"(t2w? ?)?flair|t2f",
    Sequence.T1C: rf"t1w? ?({CONTRAST})|ce ?t1w?|ce .+ t1w",
    Sequence.OTHER: r"t2 ?starw?|bold|swi|asl|angio|tof",
    Sequence.DWI: r"dwi|adc|dti",
    Sequence.T1: r"t1[wn]?|mprage",
    Sequence.T2: r"t2w?",
}
"""Each takes its words out of the name, so the longer forms come first."""
STATED_SUBJECT = r"\b(?:sub|ses)-[^\W_]+|\b(?:subj|subject|pat|patient|pt|case)[ -]?\d[^\W_]*"
TECHNIQUE = (
    r"ax|axial|tra|sag|sagittal|cor|coronal|[23]d|\d+mm|[tf]?se|fs|iso|pre|post|mri?|brain|head"
    r"|raw|reg|n4|seg|mask|nii|gz"
)


def named_sequence(source: str) -> Sequence | None:
    """Return the sequence that a file's name gives, or None if it gives none or several.

    A word such as `_flair` or `-t1c` counts, and so does a BIDS suffix.
    """
    name, named = re.sub(LABELS, " ", _words(source)), []
    for sequence, words in WORDS.items():
        name, count = re.subn(rf"\b({words})\b", " ", name)
        named += [sequence] * bool(count)
    return named[0] if len(named) == 1 else None


def named_subjects(sources: Collection[str]) -> dict[str, str]:
    """Return for each file of one folder whose it is. All are "" unless the names show several.

    They do if they state different subjects or visits, as `sub-01` and `patient2` do, or if one
    sequence comes under several beginnings, as in `BraTS_001_flair` and `BraTS_002_flair`.
    """
    stated = {source: _stated_subject(source) for source in sources}
    if len(set(stated.values()) - {""}) > 1:
        return stated
    beginnings = {source: _beginning(source) for source in sources}
    by_sequence = defaultdict(set)
    for source, beginning in beginnings.items():
        if beginning and (sequence := named_sequence(source)):
            by_sequence[sequence].add(beginning)
    is_several = any(len(each) > 1 for each in by_sequence.values())
    return beginnings if is_several else dict.fromkeys(sources, "")


def _words(source: str) -> str:
    return re.sub(r"[\W_]+", " ", PurePath(source).name.lower())


def _stated_subject(source: str) -> str:
    return " ".join(re.findall(STATED_SUBJECT, PurePath(source).name.lower().replace("_", " ")))


def _beginning(source: str) -> str:
    """Return the first word and those with digits, up to the sequence, but for technique."""
    before = re.split(rf"\b(?:{'|'.join(WORDS.values())})\b", _words(source))[0]
    words = [word for word in before.split() if not re.fullmatch(TECHNIQUE, word)]
    beginning = " ".join([*words[:1], *(word for word in words[1:] if re.search(r"\d", word))])
    is_series_number = re.fullmatch(r"(series|s)? ?\d\d?", beginning)
    return "" if is_series_number else beginning
