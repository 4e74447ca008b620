"""Every model's figures at this site, from one reading of its results."""

from collections.abc import Iterable
from functools import cache

import pandas as pd

from candidscan.models.lineup import SiteModel
from candidscan.review.comparison.paired import Paired
from candidscan.review.diagnoses.concordance import Concordance, by_source, read_diagnosed
from candidscan.review.field_accuracy.accuracy import Accuracy, Field
from candidscan.review.statistics.models import AnswerCounts, answered_by
from candidscan.review.statistics.studies import read_results, read_studies
from candidscan.service.storage.database import Database
from candidscan.service.vocabulary import Source

Comparison = dict[Source | None, Paired]
"""By the audit, under None, and then by each source of diagnoses that has a case of both models."""


class Scoreboard:
    """Models are named as their results name them."""

    def __init__(self, database: Database) -> None:
        results = read_results(database, with_shadows=True)
        self._database = database
        self.studies = read_studies(database, results)
        self._diagnosed = cache(lambda model: read_diagnosed(database, results, model))

    def field(self, model: str) -> tuple[Accuracy | None, AnswerCounts]:
        own = answered_by(self._database, self.studies, model)
        return Field(own).overall(), AnswerCounts.of(own)

    def concordance(self, model: str) -> dict[Source, Concordance]:
        """Return it for each source that has diagnosed a case which the model answered."""
        found = by_source(self._diagnosed(model))
        return {source: each for source, each in found.items() if each.finding.cases}

    def compare(self, first: str, second: str) -> Comparison:
        diagnosed = pd.concat([self._diagnosed(first), self._diagnosed(second)])
        comparison: Comparison = {None: Paired.of(self.studies, first, second)}
        for source in Source:
            paired = Paired.of_diagnosed(diagnosed[diagnosed.source == source], first, second)
            if paired.studies:
                comparison[source] = paired
        return comparison


def rival_of(name: str, sequences: Iterable[str], models: Iterable[SiteModel]) -> str | None:
    """Return the other model that serves most of these sequences, or else most of all."""
    wanted = set(sequences)
    rivals = [each for each in models if each.serves and each.short_name != name]
    rivals.sort(key=lambda each: (len(wanted.intersection(each.serves)), len(each.serves)))
    return rivals[-1].short_name if rivals else None
