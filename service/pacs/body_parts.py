"""Whether free text names the head or another part of the body, in several languages."""

import re
import unicodedata
from functools import lru_cache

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


@lru_cache(maxsize=1024)
def names_head(text: str) -> bool | None:
    """False if it names only another part. None if it names neither, or both."""
    words = re.sub(NO_SIGN, " ", _plain_words(text))
    if re.search(UNBORN, words):
        return False
    is_bone = bool(re.search(BONES_WITH_A_HEAD, words))
    is_head = bool(re.search(BRAIN, words) or (re.search(HEAD, words) and not is_bone))
    is_other = is_bone or bool(re.search(OTHER, words))
    return None if is_head == is_other else is_head


def _plain_words(text: str) -> str:
    """In lower case with no accents, split at any sign or digit, and within "HeadNeck"."""
    split = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).casefold().replace("ł", "l")
    letters = unicodedata.normalize("NFKD", split)
    bare = "".join(each for each in letters if not unicodedata.combining(each))
    return " ".join(re.findall(r"[^\W\d_]+", bare))
