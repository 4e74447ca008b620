"""Whether a sentence affirms what it mentions. What fits no known pattern is a doubt."""

import re
from enum import Enum, auto

from candidscan.bench.datasets.metadata.rules import RELATIVE
from candidscan.review.diagnoses.terms import ANY_TERM, Mention


class Assertion(Enum):
    PRESENT = auto()
    ABSENT = auto()
    DOUBTFUL = auto()
    PAST = auto()
    """Or someone else's, or the reason for the scan."""


# All that may stand between "no" and what it denies. "No change in the glioma" denies nothing.
DENIED_TOO = re.compile(
    r"\b(?:evidence|signs?|features?|findings?|of|for|to suggest|or|nor|an?|any|mri?|imaging|acute"
    r"|definite|convincing|significant|suspicious|focal|abnormal|pathologic(?:al)?|enhancing"
    r"|intracranial|intra-?axial|extra-?axial|parenchymal|brain|cerebral|residual|recurrent"
    r"|midline shift|o?edema|(?:fluid )?collections?|restricted diffusion|vestibular)\b|[\s,/]"
)
DENIAL = re.compile(r".*\b(?:no|without|negative for|free of|absence of)\b(?P<between>.*)")
DENIED_AFTER = re.compile(
    r"[\s:-]*(?:(?:is|are|was|were|has been) )?(?:not (?:seen|identified|present|demonstrated"
    r"|detected)|ruled out|excluded|absent|free|none|no|negative)[^\w?]*"
)
NARROWED = re.compile(
    r" (?:growth|progress|enlarge|increase|change|shrink|regress|response|size|invasion|extension"
    r"|infiltration|enhancement|necrosis|spread)|.*\b(?:elsewhere|other than|apart|except|besides)"
)
"""After a denied term: "no tumour growth" and "no mass elsewhere" leave the tumour where it is."""
# With those of other languages, which share many names of tumours with English.
NEGATION = re.compile(
    r"\b(?:no|not|non(?!-?(?:enhanc|function|secret|small|hodgkin))|none|nor|neither|never|nil"
    r"|without|negative|absen\w+|free|kein\w*|ohne|sin|sem|senza|sans|pas|geen|nessun\w*|n[aã]o)\b"
    r"|n't\b"
)
HARMLESS_AFTER = re.compile(r"(?:\bwithout|\bwith no|, (?:and )?no|\band no) (?=\w)")
HEDGE = re.compile(
    r"\b(?:poss?i[bv]\w*|poss|probab\w+|prob|(?:un)?likel\w+|s[ou]spe\w+|suspic\w+|sug+es\w+|may"
    r"|might|could|would|should|perhaps|presum\w+|favou?r\w*|concern\w*|worri\w+|question\w*|query"
    r"|consider\w*|equivocal|indeterminate|un(?:certain|clear|confirmed)|differential|ddx?|versus"
    r"|vs|or|either|if|whether|rul\w+[- ]out|r/o|exclu\w+|mimic\w*|simulat\w+|resembl\w+|like"
    r"|rather|instead|against|atypical for|risk|pending|await\w+|thought|potential\w*|provisional"
    r"|preliminary|verdacht|doubt\w*|apparent|artifact\w*|artefact\w*)\b|\?"
)
EARLIER = re.compile(
    r"\b(?:histor\w+|hx|h/o|pmh\w*|status[- ]post|s/p|post|after|following|previous\w*|prior|past"
    r"|former|known|resect\w+|excis\w+|remov\w+|debulk\w+|operat\w+|surgery|craniotomy|treated"
    r"|irradiated|remission|resol\w+|follow[- ]?up|surveillance|screen\w+|staging|evaluat\w+"
    r"|assess\w*|work[- ]?up|refer\w+|present(?:s|ed|ing)|diagnosed|patient|pt|(?:year|yr)s?[- ]old"
    rf"|y/?o|famil\w+|bed|cavity|{RELATIVE})\b"
)
COURSE = re.compile(r"\b(?:stable|unchanged|gr[eo]w|enlarg|larger|smaller|[di][en]creas|persist)")
STILL_THERE = re.compile(r"\b(?:residual|recurrent|recurrence of(?: the)?) (?:[\w-]+ ){0,3}$")
ELSEWHERE = re.compile(
    r"\b(?:lungs?|pulmonary|liver|hepatic|breast|renal|kidney|adrenal|colon\w*|prostat\w+|thyroid"
    r"|pancrea\w+|ovar\w+|abdom\w+|pelvi\w+|chest|bon[ey]|osseous|skull(?! base)|calvari\w+|scalp"
    r"|spin(?:e|al)|vertebra\w*|cord|neck|parotid|orbit\w*|\w*pharyn(?:x|geal)|systemic|nod(?:al|es?))\b"
)
IN_THE_BRAIN = re.compile(r"\b(?:brain|cerebr\w+|cerebell\w+|intracranial)\b")


def assertion_of(mention: Mention) -> Assertion:
    """A doubt anywhere in the sentence is a doubt of all that it does not plainly deny."""
    before, after = mention.before, mention.after
    sentence = f"{before} {after}"
    if _is_denied(mention):
        is_partial = NARROWED.match(after) or _is_elsewhere(sentence)
        return Assertion.DOUBTFUL if is_partial else Assertion.ABSENT
    goes_on = HARMLESS_AFTER.split(after)[0]
    if NEGATION.search(before) or NEGATION.search(goes_on) or HEDGE.search(before + goes_on):
        return Assertion.DOUBTFUL
    if EARLIER.search(sentence) and not STILL_THERE.search(before):
        return Assertion.DOUBTFUL if COURSE.search(sentence) else Assertion.PAST
    return Assertion.DOUBTFUL if _is_elsewhere(sentence) else Assertion.PRESENT


def _is_denied(mention: Mention) -> bool:
    if DENIED_AFTER.fullmatch(mention.after):
        return not (NEGATION.search(mention.before) or HEDGE.search(mention.before))
    denial = DENIAL.match(mention.before)
    if denial is None:
        return False
    between = denial["between"]
    if DENIED_TOO.sub("", ANY_TERM.sub("", between)):
        return False
    # "No bleed, meningioma" is two statements, and "no bleed, meningioma or cyst" is one.
    return "," not in between or bool(re.search(r"\bn?or\b", between + mention.after))


def _is_elsewhere(sentence: str) -> bool:
    return bool(ELSEWHERE.search(sentence)) and not IN_THE_BRAIN.search(sentence)
