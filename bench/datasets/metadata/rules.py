"""Extraction by rules, for radiology reports in English. It needs no model and no network."""

import re
from collections.abc import Iterator, Mapping

from candidscan.bench.datasets.metadata.fields import (
    AGE,
    PHASE,
    RACE,
    SEX,
    THICKNESS,
    Statement,
    checked_value,
)

ONES = "one two three four five six seven eight nine".split()  # noqa: SIM905
TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()  # noqa: SIM905
TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
NUMBER_WORDS = {word: number for number, word in enumerate(ONES + TEENS, start=1)} | {
    word: 10 * number for number, word in enumerate(TENS, start=2)
}
SPELLED = rf"(?:{'|'.join(TENS)})(?:[\s-](?:{'|'.join(ONES)}))?|{'|'.join(TEENS + ONES)}"
NUMBER = rf"(?<![\w.])(?P<number>\d{{1,3}}(?:\.\d)?|{SPELLED})"
DECIMAL = r"(?<![\d.,])(?P<number>\d{1,2}(?:[.,]\d{1,3})?)"
GAP = r"[\s-]{0,4}"
YEARS_PER_UNIT = {"y": 1, "m": 1 / 12, "w": 1 / 52, "d": 1 / 365}
MALE, FEMALE = "male|man|boy|gentleman", "female|woman|girl|lady"
PERSON = rf"(?:{MALE}|{FEMALE}|patient|infant|child|baby)\b"
YEARS_OLD = r"(?:y\s?/\s?o|y\.\s?o\b\.?|yo|yr?\.?\s?old)"
RELATIVE = r"(?:mother|father|sister|brother|son|daughter|wife|husband|aunt|uncle|sibling|donor)"
OF_SOMEONE_ELSE = re.compile(
    rf"\b(?:his|her|their|whose|'s|with an?|has an?)\s+(?:\S+\s+){{0,2}}$"
    rf"|\b{RELATIVE}\W+(?:\w+\W+){{0,3}}$"
    r"|\b(?:gestational|bone|since|until|at|by)\s+(?:the\s+)?$",
    re.I,
)

AGES = (
    rf"{NUMBER}{GAP}(?P<unit>y(?:ea)?rs?|months?|mos?|weeks?|wks?|days?)\.?{GAP}(?:old|of age)",
    rf"{NUMBER}{GAP}{YEARS_OLD}(?=[WBAH]{{0,2}}[MF]?\b|{PERSON})",
    rf"{NUMBER}{GAP}(?P<unit>y(?:ea)?rs?|y|months?|mo?|m/o)\.?{GAP}(?:\w+ )?(?={PERSON})",
    rf"\baged?\b\s*[:=]?\s*{NUMBER}\b(?:\s*(?P<unit>years?|months?|weeks?|days?))?",
    rf"\b(?:{MALE}|{FEMALE}) of {NUMBER}\b(?![\s-]*(?:[ck]?[mg]\b|lb|week|month|day))",
    rf"\b(?:mrs?|ms)\.? \w+\.?, {NUMBER},",
    rf"^\W*{NUMBER}\s?y?\s?(?=(?-i:[MF])\b|{PERSON})",
)
# A shorthand such as "WF" or "M" counts only straight after an age.
AFTER_AGE = rf"(?:(?:\d{GAP}{YEARS_OLD}|\bold\b)[\s,]*|^\W*\d{{1,3}}\s?y?\s?)"
SEXES = (
    {
        "M": rf"\b(?:{MALE})\b|{AFTER_AGE}(?-i:[WBAH]{{0,2}}M)\b|\b(?:sex|gender)\W+m\b",
        "F": rf"\b(?:{FEMALE})\b|{AFTER_AGE}(?-i:[WBAH]{{0,2}}F)\b|\b(?:sex|gender)\W+f\b",
    },
    {"M": r"\b(?:he|his|him|mr\.)(?!\w)", "F": r"\b(?:she|her|mrs)\b"},
)


def _race(plain: str, needs_person: str = "(?!)", initials: str = "(?!)") -> str:
    """Return the pattern that finds one race in a report.

    White matter and black holes are not races, so those words need a person or a heading.
    """
    described = (
        rf"\b(?:{needs_person})[\s,]+(?:\w+ )?{PERSON}|\b(?:race|ethnicity)\W+(?:{needs_person})\b"
    )
    return rf"\b(?:{plain})\b|{described}|{AFTER_AGE}(?-i:(?:{initials})[MF])\b"


RACES = {
    "White": _race("caucasian", r"white(?! matter)", "W"),
    "Black": _race(r"(?:african|afro)[\s-](?:american|caribbean)", "black", "AA|B"),
    "Asian": _race("asian", "chinese|japanese|korean|vietnamese|filipin[oa]"),
    "Hispanic": _race(r"(?<!non-)(?<!not )hispanic|latin[oa]", initials="H"),
    "Native American": _race(r"native american|american indian|alaska native"),
    "Pacific Islander": _race(r"pacific islander|native hawaiian", "samoan"),
}
AGENT = r"(?:(?:iv|i\.v\.|intravenous|iodinated)\s+)*(?:contrast|gadolinium)"
PHASES = {
    "multiphase": r"\b(?:multi|tri|bi|dual|triple|three|four)[\s-]?phas(?:e|ic)\b",
    "arterial": r"\barterial[\s-]phase|\bphase\W+arterial|\bCT angiogra\w+|(?-i:\bCTA\b)",
    "portal venous": r"\b(?:portal[\s-]?)?(?:venous|portal)[\s-]phase|\bphase\W+(?:portal|venous)",
    "delayed": r"\b(?:delayed|excretory|equilibrium)[\s-](?:phase|imag\w+)|\bphase\W+delayed",
    "enhanced": rf"\b(?:with and without|without and with|with|after|post|following)[\s-]{AGENT}"
    r"(?! allergy)|(?<!non-)(?<!non )\b(?:contrast|gadolinium)[\s-]enhanced",
    "non-contrast": rf"\b(?:without|no|non)[\s-]?{AGENT}(?! (?:allergy|enhancement|extravasation))"
    r"|\b(?:un|non-?)enhanced\b|\bplain CT\b",
}
LISTED_PHASES = r"\b(?:arterial|venous|delayed)\b[\w\s,-]{0,40}\bphases\b"
SLICES = r"(?:slice|section|image|cut|reconstruction|reformat|collimation)s?"
THICKNESSES = (
    rf"\b{SLICES}\s+(?:thickness|width)\b(?:\W|of|was|is){{0,8}}{DECIMAL}\s?mm\b",
    rf"{DECIMAL}{GAP}mm{GAP}(?:(?:thick|thin|axial|coronal|sagittal|contiguous)\s+){{0,3}}{SLICES}\b",
    rf"\b(?:reconstructed|acquired|{SLICES})\s+(?:at|of|were|are)\s+{DECIMAL}\s?mm\b",
    rf"\bthin[\s-]{SLICES}(?: \w+)? \({DECIMAL}\s?mm\)",
)


def extract_by_rules(report: str) -> dict[str, Statement]:
    sex = next(filter(None, (_earliest(each, report) for each in SEXES)), None)
    found = {
        AGE: _number(AGE, AGES, report),
        SEX: sex,
        RACE: _earliest(RACES, report),
        PHASE: _phase(report),
        THICKNESS: _number(THICKNESS, THICKNESSES, report),
    }
    return {field: statement for field, statement in found.items() if statement}


def _about_the_patient(pattern: str, report: str) -> Iterator[re.Match[str]]:
    for match in re.finditer(pattern, report, re.I):
        before = re.split(r"[.\n;]", report[max(match.start() - 40, 0) : match.start()])[-1]
        if not OF_SOMEONE_ELSE.search(before) or not re.match(rf"\d|age|{PERSON}", match[0], re.I):
            yield match


def _earliest(patterns: Mapping[str, str], report: str) -> Statement | None:
    firsts = (
        (match.start(), value, match[0].strip())
        for value, pattern in patterns.items()
        if (match := next(_about_the_patient(pattern, report), None))
    )
    return next((Statement(value, words) for _, value, words in sorted(firsts)), None)


def _number(field: str, patterns: tuple[str, ...], report: str) -> Statement | None:
    search = _about_the_patient if field == AGE else lambda p, text: re.finditer(p, text, re.I)
    for match in sorted((m for each in patterns for m in search(each, report)), key=re.Match.start):
        words = re.split(r"[\s-]", match["number"].lower())
        amount = sum(NUMBER_WORDS.get(word) or float(word.replace(",", ".")) for word in words)
        unit = (match.groupdict().get("unit") or "y")[0].lower()
        if value := checked_value(field, amount * YEARS_PER_UNIT[unit]):
            return Statement(value, match[0].strip())
    return None


def _phase(report: str) -> Statement | None:
    """The most specific phase named; several timed phases are multiphase."""
    found = {name: m for name, each in PHASES.items() if (m := re.search(each, report, re.I))}
    timed = [found[name][0] for name in ("arterial", "portal venous", "delayed") if name in found]
    if listed := re.search(LISTED_PHASES, report, re.I):
        return Statement("multiphase", listed[0])
    if len(timed) > 1:
        return Statement("multiphase", "; ".join(timed))
    return next((Statement(name, match[0]) for name, match in found.items()), None)
