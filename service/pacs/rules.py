"""Which images are worth analysing, by their headers. The gate judges the pixels afterwards."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from pydicom import Dataset

from candidscan.data.readers.dicom.header import image_type, is_secondary_capture, storage_class
from candidscan.data.readers.dicom.naming import modality
from candidscan.data.readers.dicom.values import text
from candidscan.inference.product import NAME

OWN_RESULT = f"It is a result of {NAME}'s own."
NO_IMAGE = "It is a report, a segmentation or another object that is no scan."
NOT_MRI = "It is not MRI."
SCREENSHOT = "It is a screenshot or another secondary capture."
PHANTOM = "It is a phantom or a quality control scan."
NOT_HEAD = "It is not of the head."
QUALITY_CONTROL = ("QualityControlImage", "QualityControlSubject")
BRAIN = (
    r"brain|cereb|cerve(au|l)|ence(ph|f)al|hirn|hersen|beyin|hj[ae]rn|mozg|"
    r"\b(intra)?[ck]rani|\b(crane|craneo|craneal|skull|sch(ae|a)del|neuro[ck]rani)|"
    r"pituitar|h[yi]po(ph|f)[yi]s|ipofis|\bsellar?\b|\borbit|\biacs?\b|hippo[ck]amp|"
    r"\bcircle ?of ?willis|\bfmri\b|\bmotor\b|\btapping\b|головного|головы|脳|脑|腦|頭|头|颅"
)
HEAD = r"\b(head|kopf|tete|cabeza|cabeca|testa|hoofd|glow[ay])\b"
BONES_WITH_A_HEAD = (
    r"\b(femur|femor|humer|omer[oa]|fibul|metatars|metacarp|pan[ck]rea)|"
    r"\b(radial head|radius|tete radiale)\b"
)
OTHER_STEMS = (
    *("spinal", "rachi", "wirbel", "wervel", "colonn", "column[ae]", "coluna", "cervi[cx]"),
    *("lumb", "lomb", "thora[cxk]", "tora[cx]", "sacr[aou]", "myelon", "bra(ch|qu)ial"),
    *("caroti", "aort", "chest", "breast", "mamm", "heart", "cardia", "coronary"),
    *("abdom", "addom", "oberbauch", "pelvi", "becken", "bassin", "prostat", "uter[iou]"),
    *("rect(um|al|o)", "kidney", "enterogra", "shoulder", "schulter", "schouder", "epaule"),
    *("hombro", "spall[ae]", "elbow", "ell(en)?bogen", "forearm", "wrist", "handgelenk"),
    *("poignet", "muneca", "finger", "thumb", "hue?ft", "cadera", "hanche", "thigh", "knee"),
    *("knie", "genou", "rodilla", "ginocch", "joelho", "ankle", "sprunggel", "cheville"),
    *("tobillo", "cavigli", "extremit", "whole ?body", "ganzko", "позвоноч", "колен"),
)
OTHER_WORDS = (
    *(r"\w*spine", "[hbl]ws", "[ctl]wk", "neck", "hals", "cou", "cuello", "collo", "liver"),
    *("leber", "foie", "higado", "fegato", "mrcp", "herz", "coeur", "seins?", "mamas?", "hands?"),
    *("mano", "hips?", "anca", "legs?", "calf", "foot", "feet", "fuss", "pieds?", "piede", "ombro"),
    *("coude", "codo", "gomito", "polso", "tmj", "upper arm", "^arm$", "neckchest"),
)
OTHER = (
    rf"\b({'|'.join(OTHER_STEMS)})|\b({'|'.join(OTHER_WORDS)})\b|"
    r"脊|椎|膝|肩|腹|骨盤|盆腔|乳|肝|前立腺|前列腺"
)
UNBORN = r"\b(f[oe]?etal|f[oe]?etus|placent)"
# Coils that serve for both head and neck, and words of technique that look like anatomy.
NO_SIGN = (
    r"\bhead ?(and )?neck\b|\bkopf ?(und )?hals\b|\b(head|feet|foot) first\b|"
    r"\b(head|foot|feet) to (head|foot|feet)\b|\b\w+ coil\b|\b(cardiac|heart) (gat|trig)\w*|"
    r"\bcerebro ?spinal fluid\b"
)


def reason_to_skip(dataset: Dataset) -> str | None:
    """Return why an image is not analysed, or None. It is stored, so it never quotes the header."""
    if text(dataset, "Manufacturer").casefold() == NAME.casefold():
        return OWN_RESULT
    if not _is_image(dataset):
        return NO_IMAGE
    if not _is_mri(dataset):
        return NOT_MRI
    if is_secondary_capture(dataset) or "SCREEN SAVE" in image_type(dataset):
        return SCREENSHOT
    is_marked = any(text(dataset, keyword).upper() == "YES" for keyword in QUALITY_CONTROL)
    return PHANTOM if is_marked else None


def names_no_head(dataset: Dataset) -> bool:
    """Whether the header's words name another body part, or a phantom.

    Words are often wrong, so such a series is skipped only if the input check refuses it too.
    """
    if text(dataset, "BodyPartExamined").upper() == "PHANTOM":
        return True
    signs = (names_head(words) for words in _namings(dataset))
    return not next((sign for sign in signs if sign is not None), True)


def _is_image(dataset: Dataset) -> bool:
    """Segmentations, dose grids and spectra have rows too, so a known class decides."""
    kind = storage_class(dataset)
    return "Image Storage" in kind.name if kind.keyword else "Rows" in dataset


def _is_mri(dataset: Dataset) -> bool:
    stated = modality(dataset)
    return stated == "MR" if stated else " MR " in f" {storage_class(dataset).name}"


def _namings(dataset: Dataset) -> Iterator[str]:
    """Yield texts that may name the body part, the most particular first: a study may cover two."""
    yield text(dataset, "SeriesDescription")
    shared = _items(dataset, "SharedFunctionalGroupsSequence")
    holders = [dataset, *(each for item in shared for each in _items(item, "FrameAnatomySequence"))]
    regions = (_meanings(holder, "AnatomicRegionSequence") for holder in holders)
    yield " ".join([text(dataset, "BodyPartExamined"), *regions])
    yield text(dataset, "ProtocolName")
    yield " ".join(
        [
            text(dataset, "StudyDescription"),
            text(dataset, "PerformedProcedureStepDescription"),
            text(dataset, "RequestedProcedureDescription"),
            _meanings(dataset, "ProcedureCodeSequence"),
        ]
    )


def _meanings(holder: Dataset, keyword: str) -> str:
    return " ".join(text(code, "CodeMeaning") for code in _items(holder, keyword))


def _items(holder: Dataset, keyword: str) -> list[Dataset]:
    """Anonymizers leave text where a sequence belongs."""
    return [item for item in holder.get(keyword) or [] if isinstance(item, Dataset)]


@lru_cache(maxsize=1024)
def names_head(text: str) -> bool | None:
    """Whether a text names the head (True) or another part (False). None for neither or both."""
    words = re.sub(NO_SIGN, " ", _plain_words(text))
    if re.search(UNBORN, words):
        return False
    is_bone = bool(re.search(BONES_WITH_A_HEAD, words))
    is_head = bool(re.search(BRAIN, words) or (re.search(HEAD, words) and not is_bone))
    is_other = is_bone or bool(re.search(OTHER, words))
    return None if is_head == is_other else is_head


def _plain_words(text: str) -> str:
    """Lower the case, drop accents, and split at any sign or digit, and within "HeadNeck"."""
    split = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).casefold().replace("ł", "l")
    letters = unicodedata.normalize("NFKD", split)
    bare = "".join(each for each in letters if not unicodedata.combining(each))
    return " ".join(re.findall(r"[^\W\d_]+", bare))
