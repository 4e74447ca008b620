"""The choices that stand both on the upload form and on an open case."""

from typing import NamedTuple


class Choice(NamedTuple):
    label: str
    help: str


AFTER_TREATMENT = Choice(
    "After treatment",
    "After surgery, radiation or chemotherapy. The result then calls for caution.",
)
CHILD = Choice("Under 18", "The result then calls for caution. A DICOM file's own age counts too.")
READ_FIRST = Choice("Read first", "Hides the model's answer until you ask for it.")
