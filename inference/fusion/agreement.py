"""What it means when a study's series agree on a lesion, or do not."""

from enum import StrEnum

from candidscan.data.vocabulary import Sequence

DROPPED_BELOW_ML = 1.0
"""Of five false marks on the validation patients, four were smaller."""
OVERRULED_BY = {
    Sequence.T1: (Sequence.T1C, Sequence.FLAIR, Sequence.T2),
    Sequence.T2: (Sequence.FLAIR,),
}
"""The sequences that show whatever tumour another one shows, and show it more plainly."""


class Support(StrEnum):
    CONFIRMED = "confirmed"
    """Marked on two sequences or more."""
    CONTRADICTED = "contradicted"
    """Another sequence scanned the place and marks nothing there."""
    UNCHECKED = "unchecked"


def is_dropped(support: Support, volume_ml: float | None) -> bool:
    """Only ever asked of a lesion beside a larger one, so a finding is never turned into none."""
    is_small = volume_ml is not None and volume_ml < DROPPED_BELOW_ML
    return support is Support.CONTRADICTED and is_small
