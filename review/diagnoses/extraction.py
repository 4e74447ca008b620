"""What a stated diagnosis or an English report says that a scan shows, where that is certain."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

from candidscan.bench.datasets.metadata.table import LONGEST_REPORT
from candidscan.data.tables.cells import means_no_tumour
from candidscan.data.vocabulary import Label
from candidscan.review.diagnoses.assertion import (
    EARLIER,
    HEDGE,
    NEGATION,
    Assertion,
    assertion_of,
)
from candidscan.review.diagnoses.rows import Reason
from candidscan.review.diagnoses.terms import Mention, Vague, mentions_in
from candidscan.review.readings import Diagnosis, Reading, as_reading, label_of, narrowest

LONGEST_SENTENCE = 1000
SECTIONS = {
    "other": r"(?:clinical|referr\w+|admi\w+|pre-?\w+|provisional|working|past|family)(?: \w+){1,2}"
    r"|history|indications?|reason(?: \w+){0,3}|question|technique|protocol|comparisons?"
    r"|exam(?:ination)?|procedure|recommendations?",
    "conclusion": r"impressions?|conclusions?|opinion|summary|(?:final )?diagnosis",
    "findings": r"findings?|report|description",
}
HEADING = re.compile(
    "|".join(rf"(?P<{name}>\b(?:{words}) ?:|^(?:{words})$)" for name, words in SECTIONS.items()),
    re.M,
)
AMENDED = re.compile(r"\b(?:addend\w+|amend\w+|erratum|correction ?:)")
# A line that is merely wrapped must not part "no evidence of" from what it denies.
SENTENCE_END = re.compile(r"(?<!\bvs)(?<!\bposs)(?<!\bprob)[.;](?:\s|$)|\n\n|\n(?=\d\d?[.)] )")
NORMAL = re.compile(
    r"[^\w?]*(?:(?:normal|unremarkable|negative)(?: (?:mri?|of|the|brain|head|study|scan|exam\w*"
    r"|appearances?|for age|with|and|without|contrast))*|(?:(?:mri?|of|the|brain|head|study|scan"
    r"|exam\w*|appearances?|is|are) )*(?:normal|unremarkable|within normal limits))[^\w?]*"
)
EXPLAINED = re.compile(r"\b(?:(?:consistent|compatible|keeping) with|represent\w*|typical of)\b")
ANY_TUMOUR = re.compile(
    r"tumou?r|neoplasm|mass|lesion|abnormalit|pathology|space|metasta|recurren|residu"
)

Asserted = list[tuple[Mention, Assertion]]


def stated_reading(cell: str) -> Reading | Reason:
    """One of the project's own words, or else whatever `extracted_reading` makes of it."""
    words = " ".join(_plain(cell).replace("_", " ").split()).rstrip(".")
    with suppress(ValueError):
        return as_reading(words.replace("tumor", "tumour"))
    if "?" not in words and means_no_tumour(words):
        return Label.NONE
    return extracted_reading(words)


def extracted_reading(report: str) -> Reading | Reason:
    """The conclusion decides, unless it passes over a tumour in the findings.

    The history and the indication are never read.
    """
    if len(report) > LONGEST_REPORT:
        return Reason.TOO_LONG
    text = _plain(report)
    if AMENDED.search(text):
        return Reason.AMENDED
    sections = _sections(text)
    findings = sections["findings"] or ([] if sections["conclusion"] else sections[""])
    deciding = sections["conclusion"] or findings
    if any(len(sentence) > LONGEST_SENTENCE for sentence in (*deciding, *findings)):
        return Reason.TOO_LONG
    found = _decided(deciding)
    if deciding is findings or (found is not Reason.NO_DIAGNOSIS and not _is_clear(found)):
        return found
    in_findings = _asserted(findings)
    if any(_may_be_tumour(each) for each, how in in_findings if how is not Assertion.ABSENT):
        return Reason.UNCERTAIN
    if found is Reason.NO_DIAGNOSIS and _denies_a_tumour(in_findings) and _is_calm(deciding):
        return Label.NONE
    return found


def _plain(text: str) -> str:
    lines = unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'").splitlines()
    return "\n".join(" ".join(line.split()) for line in lines)


def _sections(text: str) -> dict[str, list[str]]:
    """The sentences under each kind of heading. Those before any are under ""."""
    sections: dict[str, list[str]] = defaultdict(list)
    headings = list(HEADING.finditer(text))
    names = ["", *(str(each.lastgroup) for each in headings)]
    starts, ends = [0, *(each.end() for each in headings)], [each.start() for each in headings]
    for name, start, end in zip(names, starts, [*ends, len(text)], strict=True):
        sentences = (" ".join(each.split()) for each in SENTENCE_END.split(text[start:end]))
        sections[name] += filter(None, sentences)
    return sections


def _asserted(sentences: list[str]) -> Asserted:
    return [(each, assertion_of(each)) for words in sentences for each in mentions_in(words)]


def _decided(sentences: list[str]) -> Reading | Reason:
    asserted = _asserted(sentences)
    present, doubtful, past, absent = (
        [mention for mention, how in asserted if how is wanted]
        for wanted in (Assertion.PRESENT, Assertion.DOUBTFUL, Assertion.PAST, Assertion.ABSENT)
    )
    tumours = _readings([each for each in present if _is_tumour(each)])
    if tumours:
        if any(each.meaning is not Vague.LESION and not _is_tumour(each) for each in doubtful):
            return Reason.UNCERTAIN
        if _denies_what_is_left(absent) or {Label.TUMOUR, *tumours} & set(_readings(absent)):
            return Reason.UNCERTAIN
        named = narrowest([*tumours, *_readings(doubtful)])
        return named if named in tumours else Label.TUMOUR
    if any(map(_may_be_tumour, doubtful)) or any(map(_is_unexplained, present)):
        return Reason.UNCERTAIN
    is_denied = _denies_a_tumour(asserted)
    if any(map(_may_be_tumour, past)) and not _denies_what_is_left(absent):
        return Reason.HISTORY
    diseases = _readings(present)
    if diseases:
        # Changes after treatment do not say whether any tumour is left.
        if is_denied or not (doubtful or Diagnosis.TREATMENT_CHANGE in diseases):
            return narrowest(diseases) or Label.NONE
        return Reason.UNCERTAIN
    if is_denied or any(map(NORMAL.fullmatch, sentences)):
        return Label.NONE
    return Reason.UNCERTAIN if doubtful else Reason.HISTORY if past else Reason.NO_DIAGNOSIS


def _readings(mentions: Collection[Mention]) -> list[Reading]:
    return [each.meaning for each in mentions if not isinstance(each.meaning, Vague)]


def _is_clear(found: Reading | Reason) -> bool:
    return not isinstance(found, Reason) and label_of(found) is Label.NONE


def _is_tumour(mention: Mention) -> bool:
    return not isinstance(mention.meaning, Vague) and not _is_clear(mention.meaning)


def _may_be_tumour(mention: Mention) -> bool:
    return _is_tumour(mention) or _is_unexplained(mention)


def _is_unexplained(mention: Mention) -> bool:
    """A "lesion consistent with an abscess" is explained, and a "mass with a bleed" is not."""
    if mention.meaning is not Vague.LESION:
        return False
    explanation = EXPLAINED.split(mention.after, maxsplit=1)[1:]
    return not (explanation and _readings(mentions_in(explanation[0])))


def _denies_a_tumour(asserted: Asserted) -> bool:
    """ "No glioma", "no acute abnormality" and "no enhancing mass" do not."""
    absent = [mention for mention, how in asserted if how is Assertion.ABSENT]
    return _denies_what_is_left(absent) or any(
        ANY_TUMOUR.match(each.words) and not re.search(r"(acute|enhancing) (\w+ )?$", each.before)
        for each in absent
    )


def _denies_what_is_left(absent: list[Mention]) -> bool:
    return any(
        re.search("residu|recurren", each.before + each.words)
        for each in absent
        if _may_be_tumour(each)
    )


def _is_calm(sentences: list[str]) -> bool:
    """Whether a conclusion only denies things, as "No acute abnormality" does."""
    return all(
        NEGATION.match(each) and not (HEDGE.search(each) or EARLIER.search(each))
        for each in sentences
    )
