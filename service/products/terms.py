"""What the names and codes in a product's object mean. Nothing of their text is kept."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from enum import StrEnum, auto

from pydicom import Dataset

from candidscan.data.readers.dicom.values import text
from candidscan.data.vocabulary import Label
from candidscan.service.storage.keyed_hashes import plain


class Structure(StrEnum):
    """What a segment, a region or a measurement is of."""

    TUMOUR = auto()
    """With no word on which part of it."""
    CORE = auto()
    ENHANCING = auto()
    NON_ENHANCING = auto()
    NECROSIS = auto()
    OEDEMA = auto()
    WHOLE = auto()
    OTHER = auto()
    """Anatomy, another disease, a cavity, or a margin for radiotherapy."""
    UNNAMED = auto()
    """A writer's default, such as "Segment 1"."""
    UNKNOWN = auto()

    @property
    def is_lesion(self) -> bool:
        return self not in (Structure.OTHER, Structure.UNNAMED, Structure.UNKNOWN)


CORE_PARTS = (Structure.ENHANCING, Structure.NON_ENHANCING, Structure.NECROSIS)
GLIOMA = r"glio(ma|bl|m\b)|\b(gbm|[hl]gg)\b|astrocyt|oligodendro"
TUMOUR = (
    rf"tumou?r|tumeur|neoplas|\bmass(es)?\b(?! effect)|raumforderung|metasta|\b(mets?|bm)\b|\bgtv|"
    rf"{GLIOMA}|meninge?iom|adenom|schwannom|neur(in)?om(a|\b)|lymphom|blastom|ependymom|"
    r"craniopharyng|cancer|carcinom"
)
LESION = r"la?esion|lasion|abnormalit|nodule"
OEDEMA = r"o?edem|odem"
NO_TUMOUR = (
    r"\b[cpi]tv|\bprv\b|margin|\bring$|cavity|resect|^rc$|\bbed\b|isodose|\bminus\b|\bbrain gtv|"
    r"\bgtv and mm\b|\bnormal\b|healthy|\bnon ?(tumo|neopl|lesion)|\b(prior|previous)\b|"
    r"\bb?box\b|uncertainty|heat ?map|saliency"
)
OTHER_DISEASE = (
    r"\bms\b|sclero|periventric|juxtacort|infarct|stroke|\bisch|h[ae]+m(orr|at)|bleed|aneurys|"
    r"radiation|radionec"
)
WHITE_MATTER = r"white matter|\bwmh?\b"
ANATOMY = (
    r"brain|cereb|cranial|skull|ventric|\bcsf\b|matter|cortex|cortical|\blobe|hemisph|hippocamp|"
    r"thalam|amygdal|caudate|putamen|pallid|callos|\bpons\b|pituitary|chiasm|optic|nerve|\beye|"
    r"\blens|orbit|cochlea|cord\b|vessel|arter|\bvein|sinus|\bskin|scalp|\bbone|\bhead\b|\bbody\b|"
    r"external|background|\borgan\b|anatomical|avoidance|support|marker"
)
DEFAULT_NAME = r"segment(ation)?|roi|label|region|structure|tissue|group|mask|prediction|foreground"
STRUCTURES = (
    (NO_TUMOUR, Structure.OTHER),
    (rf"^(?!.*({TUMOUR})).*({OTHER_DISEASE})", Structure.OTHER),
    (rf"^wt$|\bwhole\b.*({TUMOUR}|{LESION})|({TUMOUR}).*\b(whole|flair)\b", Structure.WHOLE),
    (rf"({TUMOUR}|{LESION}|core)\w* (and|with|plus|incl\w*) ({OEDEMA})", Structure.WHOLE),
    (rf"({TUMOUR}|{LESION})\w* (without|excl\w*) ({OEDEMA})", Structure.CORE),
    (rf"{OEDEMA}|^ed$|\bsnfh\b|peri ?tumo|flair lesion", Structure.OEDEMA),
    (r"(flair|non ?enhancing t) (hyper|abnorm|signal)", Structure.OEDEMA),
    (r"(?<!non )\benhancing\b.* and (ne[ck]ro|non)|ne[ck]ro\w* and enhanc", Structure.CORE),
    (r"(non ?|un)enhanc|^(ncr )?netc?$", Structure.NON_ENHANCING),
    (r"enhanc|kontrast|^et$", Structure.ENHANCING),
    (r"ne[ck]ro|cystic (component|part|portion)|^ncr$", Structure.NECROSIS),
    (r"^tc$|^core\b|(tumou?r|lesion) core", Structure.CORE),
    (TUMOUR, Structure.TUMOUR),
    (WHITE_MATTER, Structure.OTHER),
    (LESION, Structure.TUMOUR),
    (ANATOMY, Structure.OTHER),
    (rf"^(({DEFAULT_NAME}) ?)*$", Structure.UNNAMED),
)
"""The first that fits decides."""
TYPES = {
    Label.GLIOMA: GLIOMA,
    Label.MENINGIOMA: r"meninge?iom",
    Label.PITUITARY: r"pituitar|hypoph",
}
FAILURE = (
    r"\bfail|\berror|unable|unsupported|\baborted|rejected|\bno result|inconclusive|"
    r"(in|un)determin|non ?diagnostic|\b(not|cannot) (be )?(process|analy|evalu|assess|perform)"
)
NEGATION = r"\b(no|not|without(?! o?edem| ne[ck]ro)|absent|absence|negative|none|free)\b"
SNOMED_MEANINGS = {
    "108369006": "neoplasm",
    "86049000": "neoplasm",
    "14799000": "metastasis",
    "4147007": "mass",
    "52988006": "lesion",
    "79654002": "edema",
    "6574001": "necrosis",
    "17621005": "normal",
    "2667000": "absent",
    "52101004": "present",
}
"""For the codes whose meaning a product may write in another language."""


def words_of(name: str) -> str:
    """Lower the case, drop accents, and split at any sign or digit, and within "TumorCore"."""
    split = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    split = re.sub(r"\bno\W*\d", " ", re.sub("[+&]", " and ", split))  # as in "Lesion No. 1"
    bare = (
        each for each in unicodedata.normalize("NFKD", split) if not unicodedata.combining(each)
    )
    return " ".join(re.findall(r"[^\W\d_]+", "".join(bare)))


def meaning(holder: Dataset, keyword: str) -> str:
    """Return what the code in a code sequence means, or "" if there is none."""
    for code in holder.get(keyword) or []:
        stated = text(code, "CodeMeaning")
        is_snomed = text(code, "CodingSchemeDesignator") == "SCT"
        known = SNOMED_MEANINGS.get(text(code, "CodeValue")) if is_snomed else None
        return known if known and structure_named(stated) is Structure.UNKNOWN else stated
    return ""


def structure_named(name: str) -> Structure:
    words = words_of(name)
    fitting = (structure for pattern, structure in STRUCTURES if re.search(pattern, words))
    return next(fitting, Structure.UNKNOWN)


def is_anatomy(name: str) -> bool:
    """Whether a name says only where in the head something is."""
    words = words_of(name)
    return next((each for each, _ in STRUCTURES if re.search(each, words)), None) == ANATOMY


def structure_of(name: str, kind: str, category: str, lesion_names: Collection[str]) -> Structure:
    """Weigh a structure's own name against its coded type and category.

    Writers often leave a default code beside a true name, so a name that says tumour is believed.
    """
    by_name, by_kind = structure_named(name), structure_named(kind)
    if {plain(name), plain(kind)} & set(map(plain, lesion_names)):
        return by_name if by_name.is_lesion else Structure.TUMOUR
    if re.search(NEGATION, words_of(name)):
        return Structure.UNKNOWN
    if by_name.is_lesion:
        is_other_disease = re.search(f"{OTHER_DISEASE}|{WHITE_MATTER}", words_of(kind))
        if by_name is Structure.TUMOUR and is_other_disease:
            return by_kind
        return by_kind if by_name is Structure.TUMOUR and by_kind.is_lesion else by_name
    if by_kind.is_lesion:
        is_contradicted = by_name is Structure.OTHER and words_of(name) != Label.PITUITARY
        return Structure.UNKNOWN if is_contradicted else by_kind
    if Structure.OTHER in (by_name, by_kind, structure_named(category)):
        return Structure.OTHER
    return by_name if by_name is by_kind else Structure.UNKNOWN


def tells_of_failure(name: str) -> bool:
    return bool(re.search(FAILURE, words_of(name)))


def label_of(names: Iterable[str]) -> Label:
    """Return the one type of tumour that these names of lesions give, or else `TUMOUR`."""
    words = " ".join(map(words_of, names))
    named = [label for label, pattern in TYPES.items() if re.search(pattern, words)]
    return named[0] if len(named) == 1 else Label.TUMOUR
