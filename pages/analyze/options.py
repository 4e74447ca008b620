"""The choices that stand both on the upload form and on an open case."""

from typing import NamedTuple

from candidscan.service.storage.erasure import BRIEF_HOURS
from candidscan.service.vocabulary import Consent


class Choice(NamedTuple):
    label: str
    help: str


AFTER_TREATMENT = Choice(
    "After treatment",
    "After surgery, radiation or chemotherapy. The result then calls for caution.",
)
CHILD = Choice("Under 18", "The result then calls for caution. A DICOM file's own age counts too.")
READ_FIRST = Choice("Read first", "Hides the model's answer until you ask for it.")
CONSENTS = {
    Consent.BRIEF: Choice(
        f"For {BRIEF_HOURS} hours",
        f"Only you see it, and it is deleted {BRIEF_HOURS} hours after the upload.",
    ),
    Consent.PRIVATE: Choice("For me only", "Only you see it, unless you report a result."),
    Consent.REVIEW: Choice(
        "For review",
        "This site's reviewers may read it, to measure how often the model is right here.",
    ),
    Consent.TRAINING: Choice(
        "For review and training",
        "Reviewers may read it, and it may then be used to train or test a model.",
    ),
}
