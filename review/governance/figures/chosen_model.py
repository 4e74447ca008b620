"""What a report on one model says of that model, beside the figures that every report has."""

from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from candidscan.review.statistics.models import AnswerCounts
from candidscan.review.statistics.small_groups import may_show
from candidscan.review.statistics.studies import UNANSWERED, conflicts


@dataclass(frozen=True)
class ChosenModel:
    name: str
    can_say_none: bool
    studies: AnswerCounts
    """Its two counts of reviews are 0 where they would give a small group away."""
    reports_settled: int
    """The reported studies that it answered, and of which reviewers have said what they show."""
    reports_wrong: int
    """Those of `reports_settled` on which it was wrong."""

    @classmethod
    def of(cls, name: str, studies: pd.DataFrame, *, can_say_none: bool) -> Self:
        """Count rows of `answered_by`."""
        counts = AnswerCounts.of(studies)
        tumours = counts.no_answer_tumours
        if not may_show(tumours, counts.no_answer_reviewed - tumours):
            counts = replace(counts, no_answer_reviewed=0, no_answer_tumours=0)
        is_settled = studies.reported & studies.true_label.notna() & (studies.answer != UNANSWERED)
        is_wrong = conflicts(studies.answer, studies.true_label) & is_settled
        return cls(name, can_say_none, counts, int(is_settled.sum()), int(is_wrong.sum()))
