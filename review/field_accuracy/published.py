"""Which of a site's field figures anyone may see."""

from dataclasses import dataclass
from typing import Self

from candidscan.review.field_accuracy.accuracy import (
    READS_FOR_A_GROUP,
    READS_TO_PUBLISH,
    Accuracy,
    Field,
)
from candidscan.service.storage.database import Database
from candidscan.service.vocabulary import Factor


@dataclass(frozen=True)
class PublishedField:
    """Holds no figure that rests on too few reads. Models are named by their short name."""

    by_model: dict[str, Accuracy]
    groups: dict[str, dict[str, Accuracy]]
    """For each published model, by sequence or verdict."""
    _missing: dict[str, int]

    @classmethod
    def of(cls, database: Database) -> Self:
        """As the database stands now."""
        field = Field.of(database)
        every = field.by(Factor.MODEL)
        missing = {model: whole.reads_missing() for model, whole in every.items()}
        published = {model: whole for model, whole in every.items() if not missing[model]}
        return cls(published, {model: _groups(field, model) for model in published}, missing)

    def reads_missing(self, model: str) -> int:
        """Blind reads that a model needs before its figures are published; 0 once they are."""
        return self._missing.get(model, READS_TO_PUBLISH)

    def group(self, model: str, value: str) -> Accuracy | None:
        """Of one sequence or verdict; None while it is not published."""
        return self.groups.get(model, {}).get(value)

    def words(self, model: str) -> str | None:
        """One sentence for an export; None while nothing is published for the model."""
        if (own := self.by_model.get(model)) is None:
            return None
        return (
            f"Field accuracy at this site, on all sequences: {own.error} of answers were wrong "
            f"(95% interval; {own.audited:,} blind reads)."
        )


def _groups(field: Field, model: str) -> dict[str, Accuracy]:
    return {
        value: accuracy
        for factor in (Factor.SEQUENCE, Factor.VERDICT)
        for value, accuracy in field.by(factor, model=model).items()
        if not accuracy.reads_missing(READS_FOR_A_GROUP)
    }
