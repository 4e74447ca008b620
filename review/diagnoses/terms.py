"""The English terms by which a report names what a scan shows."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from candidscan.data.vocabulary import Label
from candidscan.review.readings import Diagnosis, Reading


class Vague(Enum):
    LESION = auto()
    """Something that may or may not be a tumour."""
    HARMLESS = auto()
    """A phrase that only looks like another term, as "mass effect" does."""


# Where two begin at one place, the earlier one wins.
TERMS: dict[Reading | Vague, str] = {
    Vague.HARMLESS: r"mass[- ]effect|symptoma\w+|coma|glaucoma|atheroma\w*|(?:pituitary|sellar) "
    r"(?:gland|fossa|stalk)(?! (?:adenoma|tumou?r))|tumou?r (?:board|markers?|protocol)",
    Diagnosis.OTHER_DISEASE: r"pseudotumou?r cerebri|hydrocephalus|encephalitis|meningitis"
    r"|(?:leuko)?encephalopathy|encephalomalacia|atrophy|small[- ]vessel (?:ischa?emic )?"
    r"(?:disease|changes?)|microangiopath\w+|(?:mesial temporal|hippocampal) sclerosis"
    r"|cortical dysplasia|chiari|contusions?|(?:sinus|venous) thrombosis|toxoplasmosis"
    r"|(?:neuro)?cysticercosis|(?:neuro)?sarcoidosis|tuberculomas?",
    Label.GLIOMA: r"gliomas?|glioblastomas?|gbm|[lh]gg|(?:oligo|xantho)?astrocytomas?"
    r"|oligodendrogliomas?|gliosarcomas?|gliomatosis|glial (?:tumou?r|neoplasm)s?",
    Label.MENINGIOMA: r"meningiomas?",
    Label.PITUITARY: r"pituitary (?:gland )?(?:(?:macro|micro)?-?adenoma|(?:neuroendocrine )?"
    r"tumou?r|neoplasm)s?|(?:macro|micro)-?adenomas?|prolactinomas?|pitnets?",
    Diagnosis.METASTASIS: r"metastas[ie]s|metastatic(?: disease| lesions?| deposits?)?|mets",
    Diagnosis.SCHWANNOMA: r"schwannomas?|acoustic neur(?:in)?omas?",
    Diagnosis.LYMPHOMA: r"lymphomas?|pcnsl",
    Diagnosis.MEDULLOBLASTOMA: r"medulloblastomas?",
    Diagnosis.CRANIOPHARYNGIOMA: r"craniopharyngiomas?",
    Diagnosis.OTHER_TUMOUR: r"(?:ha?emangioblastoma|ha?emangiopericytoma|germinoma|neurocytoma"
    r"|pineo(?:cyt|blast)oma|chordoma|plexus (?:papilloma|carcinoma))s?",
    # Classifications differ on whether these are gliomas, so they are given no type.
    Label.TUMOUR: r"(?:(?:sub)?ependymoma|ganglioglioma|tumou?r|neoplasm)s?",
    Diagnosis.ABSCESS: r"abscess(?:es)?|empyemas?",
    Diagnosis.STROKE: r"infarct(?:ion)?s?|strokes?",
    Diagnosis.HAEMORRHAGE: r"ha?emorrhages?|ha?ematomas?|bleeds?",
    Diagnosis.DEMYELINATION: r"multiple sclerosis|demyelinati(?:on|ng(?: disease| lesions?| "
    r"plaques?)?)|adem",
    Diagnosis.VASCULAR_MALFORMATION: r"(?:cavernoma|cavernous (?:ha?em)?angioma|(?:cavernous"
    r"|arteriovenous|vascular) malformation|avm|aneurysm)s?",
    Diagnosis.CYST: r"(?:arachnoid|colloid|pineal|epidermoid|dermoid|cleft|neuroglial) cysts?",
    Diagnosis.TREATMENT_CHANGE: r"radiation necrosis|radionecrosis"
    r"|(?:post-?(?:operative|surgical|treatment)|treatment(?:[- ]related)?) changes?",
    Vague.LESION: r"mass(?:es)?|lesions?|nodules?|cancers?|malignan\w+|neoplas\w+|tumou?r\w+"
    r"|recurren(?:ce|t disease)|residu(?:um|al disease)|progression|abnormalit(?:y|ies)|pathology"
    r"|enhancement|expansile|infiltrative|space[- ]occupying \w+|\w+oma(?:s|ta|tosis)?",
}
ANY_TERM = re.compile("|".join(rf"\b({pattern})\b" for pattern in TERMS.values()))
_MEANINGS = list(TERMS)


@dataclass(frozen=True)
class Mention:
    meaning: Reading | Vague
    words: str
    before: str
    after: str
    """The rest of its sentence, like `before`."""


def mentions_in(sentence: str) -> list[Mention]:
    """`sentence` is in lower case, with single spaces."""
    found = (
        Mention(
            _MEANINGS[(match.lastindex or 1) - 1],
            match[0],
            sentence[: match.start()],
            sentence[match.end() :],
        )
        for match in ANY_TERM.finditer(sentence)
    )
    return [mention for mention in found if mention.meaning is not Vague.HARMLESS]
