"""Reading what a product says in a structured report (PS3.16 TID 1500)."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pydicom import Dataset

from candidscan.data.readers.dicom.values import decimal, text
from candidscan.data.vocabulary import Label
from candidscan.inference.fusion.answer import Volumes
from candidscan.service.products import terms
from candidscan.service.products.statements import Kind, NotUnderstoodError, Statement
from candidscan.service.products.terms import CORE_PARTS, Structure, meaning, words_of

GROUP, IMAGE_LIBRARY, TRACKING_ID, FINDING = "125007", "111028", "112039", "121071"
FINDING_CATEGORY, FINDING_SITE, TIME_POINT = "276214006", "363698007", "C2348792"
SEGMENT_REFERENCES = ("121191", "121214")
ML_PER_UNIT = {"mm3": 1e-3, "ul": 1e-3, "cm3": 1.0, "ml": 1.0, "cc": 1.0, "dm3": 1e3, "l": 1e3}
SAME_VOLUME = 0.05
"""Two methods may differ by this share."""
SIZE = r"volum|diameter|\baxis\b|length|\barea\b|\bsize\b"
NOT_A_SIZE = (
    r"prior|previous|baseline|change|differen|growth|doubling|relative|percent|threshold|"
    r"\bratio\b|fraction|densit|voxel size"
)
OPTIONAL_PARTS = (Structure.OEDEMA, *CORE_PARTS)
"""A tumour need not have these, so their absence says nothing about it."""
TOTAL = r"\b(total|sum|summary|overall|cumulative|combined|burden|load|all)\b"
STATISTIC = r"\b(largest|smallest|mean|average|median|max(imum)?|min(imum)?)\b"
SOMETHING = (
    r"((significant|suspicious|abnormal|relevant|enhancing|intracranial|brain) )*"
    r"(findings?|lesions?|tumou?rs?|mass(es)?|neoplasms?|metastas[ie]s|abnormalit(y|ies))"
)
SEEN = r"(present|presence|detected|detection|found|seen|identified|marked|segmented)"
NOTHING_FOUND = (
    rf"(no (evidence of )?|negative for |absence of ){SOMETHING}( (is|was|are|were))?( {SEEN})?|"
    rf"{SOMETHING} (absent|not {SEEN})"
)
ASKS_FOR_LESION = rf"(presence of )?{SOMETHING}( {SEEN}| status)?"
ASKS_FOR_FINDING = (
    r"((ai|overall|study|algorithm|qualitative) )?(findings?( context)?|impressions?|conclusions?|"
    r"results?|diagnosis|assessment|evaluation|summary|classification|presence|normality)"
)
WHOLE_STUDY = r"\b(whole )?(brain|head)\b(?! stem)"
COUNT = rf"(total )?(number of {SOMETHING}( {SEEN})?|{SOMETHING} count)"
YES = rf"yes|true|positive|(known )?{SEEN}"
NO = rf"no|false|negative|none|(known )?absent|not {SEEN}|normal( study| finding)?|unremarkable"

FAILED = "the report says that the product could not assess the study"
SAYS_NOTHING = "the report states neither a lesion nor the absence of one in words that are known"
SEVERAL_TIMES = "the report covers several time points"
NO_SIZE = "the report holds a size that is no number, or is negative"
NO_VOLUME = "Its report gives no volume for some lesion, or gives several, so none is shown."


class _Measure(NamedTuple):
    structure: Structure
    is_total: bool
    """Whether it is of all lesions together."""


@dataclass
class _Group:
    """What one measurement group says, or all that stands outside the groups."""

    name: str = ""
    verdicts: set[bool] = field(default_factory=set)
    lesions: list[str] = field(default_factory=list)
    """The words for what it finds, which may name a type."""
    volumes_ml: dict[_Measure, list[float]] = field(default_factory=dict)
    is_measured: bool = False
    measures_unknown: bool = False


def read_report(dataset: Dataset, lesion_names: Collection[str]) -> Statement:
    """Return what a report says. Raises NotUnderstoodError unless that is plain."""
    items = list(_walk(dataset))
    if len({text(each, "TextValue") for each in items if _code(each) == TIME_POINT}) > 1:
        raise NotUnderstoodError(SEVERAL_TIMES)
    containers = [each for each in items if _code(each) == GROUP]
    groups = [_group(each, lesion_names, is_alone=len(containers) == 1) for each in containers]
    outside = _Group()
    for item in _walk(dataset, leaving=GROUP):
        _take(outside, item, Structure.UNNAMED)
    groups.append(outside)

    marking = [each for each in groups if True in each.verdicts]
    if marking:
        volumes = _volumes(marking)
        is_measured = any(each.is_measured for each in marking)
        return Statement(
            kind=Kind.SR,
            finding=True,
            label=terms.label_of(words for each in marking for words in each.lesions),
            volumes_ml=volumes,
            warnings=(NO_VOLUME,) if is_measured and volumes == Volumes() else (),
            names=tuple(each.name for each in marking if each.name and not _is_total(each.name)),
            structures=tuple(
                sorted({one.structure for each in marking for one in each.volumes_ml})
            ),
        )
    if any(terms.tells_of_failure(_value(each)) for each in items if not _is_comment(each)):
        raise NotUnderstoodError(FAILED)
    if any(each.measures_unknown for each in groups) or not any(each.verdicts for each in groups):
        raise NotUnderstoodError(SAYS_NOTHING)
    return Statement(kind=Kind.SR, finding=False, label=Label.NONE)


def _group(container: Dataset, lesion_names: Collection[str], *, is_alone: bool) -> _Group:
    items = list(_walk(container))
    stated = {_code(each): _value(each) for each in reversed(items)}
    name, kind = stated.get(TRACKING_ID, ""), stated.get(FINDING, "")
    # Unlike a segment's, a group's finding is chosen on purpose, so it outweighs a name.
    is_place = terms.is_anatomy(name) and terms.structure_named(kind).is_lesion
    category = stated.get(FINDING_CATEGORY, "")
    structure = terms.structure_of("" if is_place else name, kind, category, lesion_names)
    is_of_study = re.fullmatch(WHOLE_STUDY, words_of(name)) and not kind
    places = (words_of(each) for each in (name, stated.get(FINDING_SITE, "")))
    is_of_a_part = any(terms.is_anatomy(re.sub(WHOLE_STUDY, "", each)) for each in places)
    if structure is Structure.UNNAMED and is_alone:
        structure = Structure.TUMOUR
    group = _Group(name, lesions=[name, kind] if structure.is_lesion else [])
    if any(re.fullmatch(NOTHING_FOUND, words_of(each)) for each in (name, kind)):
        group.verdicts.add(False)
    # Its first finding only names what it is about. The other items say whether that was found.
    subject = next((each for each in items if _code(each) == FINDING), None)
    others = [each for each in items if each is not subject and _code(each) != FINDING_CATEGORY]
    for item in others:
        if is_of_study or structure is not Structure.OTHER or item.ValueType == "NUM":
            _take(group, item, structure)
    if structure in OPTIONAL_PARTS:
        group.verdicts.discard(False)
    elif not group.verdicts and not any(map(_may_qualify, others)):
        _take_words(group, "finding", kind, is_coded=True)
    if is_of_a_part:
        group.verdicts.discard(False)  # the rest of the brain may hold one
    return group


def _may_qualify(item: Dataset) -> bool:
    """Whether an item, such as a probability or a SEG, may say that a finding is not there."""
    value = _value(item) if item.ValueType == "CODE" else ""
    is_doubt = re.search(terms.NEGATION, words_of(value)) or terms.tells_of_failure(value)
    return bool(is_doubt) or item.ValueType == "NUM" or _code(item) in SEGMENT_REFERENCES


def _take(group: _Group, item: Dataset, structure: Structure) -> None:
    concept = meaning(item, "ConceptNameCodeSequence")
    if item.ValueType == "NUM":
        _take_number(group, item, concept, structure)
    elif item.ValueType in ("CODE", "TEXT"):
        modifiers = (words_of(_value(each)) for each in item.get("ContentSequence") or [])
        is_denied = any(re.fullmatch(NO, each) for each in modifiers)
        is_lesion = terms.structure_named(_value(item)) is Structure.TUMOUR
        value = "absent" if is_denied and is_lesion else _value(item)
        _take_words(group, words_of(concept), value, is_coded=item.ValueType == "CODE")


def _take_words(group: _Group, question: str, value: str, *, is_coded: bool) -> None:
    """Free text counts only if all of it is one known phrase, since "no new lesion" is not none."""
    words = words_of(value)
    is_asked = re.fullmatch(f"{ASKS_FOR_LESION}|{ASKS_FOR_FINDING}", question)
    is_plain = not (re.search(terms.NEGATION, words) or terms.tells_of_failure(value))
    names_lesion = is_coded and is_plain and terms.structure_named(value).is_lesion
    is_of_other = terms.structure_named(question) is Structure.OTHER
    is_plain_no = re.fullmatch(NOTHING_FOUND, words) and not is_of_other
    if is_plain_no or (is_asked and re.fullmatch(f"{NO}|{NOTHING_FOUND}", words)):
        group.verdicts.add(False)
    elif is_asked and (names_lesion or re.fullmatch(f"{YES}|{SOMETHING} {SEEN}", words)):
        group.verdicts.add(True)
        group.lesions.append(value)
    elif names_lesion and re.search(r"\b(type|class|histolog)", question):
        group.lesions.append(value)


def _take_number(group: _Group, item: Dataset, concept: str, structure: Structure) -> None:
    words = words_of(concept)
    is_count = re.fullmatch(COUNT, words)
    is_size = re.search(SIZE, words) and not re.search(NOT_A_SIZE, words)
    if not (item.get("MeasuredValueSequence") and (is_count or is_size)):
        return
    measured = item.MeasuredValueSequence[0]
    number = decimal(measured, "NumericValue")
    if number is None or number < 0:
        raise NotUnderstoodError(NO_SIZE)
    if structure is Structure.OTHER and not re.search(terms.TUMOUR, words):
        return
    own = terms.structure_named(re.sub(f"volumes?|{TOTAL}", "", words))
    # The "total volume" of "Lesion 2" is that of its own parts.
    is_numbered = structure.is_lesion and re.search(r"\d", group.name)
    is_total = _is_total(group.name) or (_is_total(concept) and not is_numbered)
    is_vague = own is Structure.TUMOUR and structure.is_lesion
    if (own.is_lesion or own is Structure.OTHER) and not is_vague:
        structure = own
    if is_count:
        group.verdicts.add(number > 0)
    elif structure.is_lesion:
        if number or structure not in OPTIONAL_PARTS:
            group.verdicts.add(number > 0)
        if "volum" in words and re.search(STATISTIC, f"{words_of(group.name)} {words}"):
            return
        group.is_measured = True
        unit = text(measured.MeasurementUnitsCodeSequence[0], "CodeValue")
        if "volum" in words:
            ml = number * ML_PER_UNIT.get(re.sub(r"[\s^]", "", unit.lower()), math.nan)
            group.volumes_ml.setdefault(_Measure(structure, is_total), []).append(ml)
    elif structure is not Structure.OTHER and number:
        group.measures_unknown = True


def _is_total(name: str) -> bool:
    return bool(re.search(TOTAL, words_of(name)))


def _volumes(groups: Iterable[_Group]) -> Volumes:
    """Add up the lesions' volumes. A stated total, core or whole is not added to its own parts."""
    parts: dict[Structure, float] = defaultdict(float)
    totals: dict[Structure, float] = defaultdict(float)
    for group in groups:
        if group.is_measured and not group.volumes_ml:
            parts[Structure.TUMOUR] = math.nan
        for (structure, is_total), stated in group.volumes_ml.items():
            agree = all(math.isclose(each, stated[0], rel_tol=SAME_VOLUME) for each in stated)
            is_second_total = is_total and structure in totals
            sums = totals if is_total else parts
            sums[structure] += stated[0] if agree and not is_second_total else math.nan
    found = parts | totals
    tumour, oedema = found.get(Structure.TUMOUR), found.get(Structure.OEDEMA)
    core_parts = [found[each] for each in CORE_PARTS if each in found]
    core = found.get(Structure.CORE)
    if core is None and core_parts:
        # Beside only necrosis, a plain "tumour" may or may not include it.
        is_complete = tumour is None or Structure.ENHANCING in found
        core = sum(core_parts) if is_complete else math.nan
    elif core is None and (oedema is not None or Structure.WHOLE in found):
        core = tumour
    whole = found.get(Structure.WHOLE, tumour if oedema is None else oedema + (core or 0))
    return Volumes(core=_rounded(core), whole=_rounded(whole))


def _rounded(ml: float | None) -> float | None:
    return None if ml is None or math.isnan(ml) else round(ml, 3)


def _walk(holder: Dataset, leaving: str = IMAGE_LIBRARY) -> Iterator[Dataset]:
    """Yield every content item below this one, but for the image library."""
    for item in holder.get("ContentSequence") or []:
        if "ValueType" in item and _code(item) not in (IMAGE_LIBRARY, leaving):
            yield item
            yield from _walk(item, leaving)


def _code(item: Dataset) -> str:
    concepts = item.get("ConceptNameCodeSequence")
    return text(concepts[0], "CodeValue") if concepts else ""


def _value(item: Dataset) -> str:
    return meaning(item, "ConceptCodeSequence") or text(item, "TextValue")


def _is_comment(item: Dataset) -> bool:
    """Whether it is long text, such as a disclaimer, which may speak of errors in general."""
    return len(text(item, "TextValue")) > 120
