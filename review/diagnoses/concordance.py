"""How often the model agrees with imported diagnoses. It is no accuracy: see the manual."""

from dataclasses import dataclass
from typing import Self

import pandas as pd
from scipy import stats

from candidscan.data.vocabulary import TUMOUR_TYPES, Label
from candidscan.models.card import FEWEST_PATIENTS
from candidscan.review.field_accuracy.estimate import Share
from candidscan.service.vocabulary import Source

APART = (
    "Concordance is kept apart from the blind audit. Cases get a diagnosis for a reason, and are "
    "no random sample. A report's author may have seen the model's answer. A diagnosis that was "
    "extracted from text may have been misread."
)


@dataclass(frozen=True)
class Tally:
    agreeing: int
    cases: int

    @property
    def share(self) -> Share | None:
        """With its Clopper-Pearson 95% interval. None with too few cases to tell."""
        if self.cases < FEWEST_PATIENTS:
            return None
        low, high = stats.binomtest(self.agreeing, self.cases).proportion_ci()
        return Share(self.agreeing / self.cases, float(low), float(high))


@dataclass(frozen=True)
class Concordance:
    """Refused cases count in `cases` and `refused`, and in no tally."""

    cases: int
    refused: int
    refused_tumours: int
    disagreements: int
    finding: Tally
    sensitivity: Tally
    specificity: Tally
    type_agreement: Tally
    """Where the model names one of its three types, and the diagnosis any kind of tumour."""

    @classmethod
    def of(cls, diagnosed: pd.DataFrame) -> Self:
        """Of any rows of `diagnosed_cases`."""
        refused = diagnosed.label.isna()
        answered = diagnosed[~refused]
        right = (answered.label != Label.NONE) == answered.true_finding
        named = answered.true_finding & (answered.diagnosis != Label.TUMOUR)
        typed = answered[named & answered.label.isin(TUMOUR_TYPES)]
        return cls(
            cases=len(diagnosed),
            refused=int(refused.sum()),
            refused_tumours=int((refused & diagnosed.true_finding).sum()),
            disagreements=int(diagnosed.disagrees.sum()),
            finding=_tally(right),
            sensitivity=_tally(right[answered.true_finding]),
            specificity=_tally(right[~answered.true_finding]),
            type_agreement=_tally(~typed.disagrees),
        )


def by_source(diagnosed: pd.DataFrame) -> dict[Source, Concordance]:
    """Stated and extracted diagnoses are never pooled."""
    return {source: Concordance.of(diagnosed[diagnosed.source == source]) for source in Source}


def _tally(agrees: "pd.Series[bool]") -> Tally:
    return Tally(int(agrees.sum()), len(agrees))
