"""Field accuracy and concordance for a period, each overall and by group, and never mixed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

from candidscan.review.diagnoses.concordance import Concordance
from candidscan.review.field_accuracy.accuracy import Accuracy, Field
from candidscan.review.statistics.intervals import Share
from candidscan.review.statistics.small_groups import hidden_groups, shown_count

ALL = "all"


@dataclass(frozen=True)
class FieldFigures:
    """None stands for what is hidden, or too few to tell."""

    cases_read: int | None = None
    error: Share | None = None
    sensitivity: Share | None = None
    specificity: Share | None = None


@dataclass(frozen=True)
class FieldAccuracy:
    answers: int
    reads_owed: int
    is_overdue: bool
    """So many reads are owed that those done may be no fair sample."""
    overall: FieldFigures
    by: dict[str, dict[str, FieldFigures]]


@dataclass(frozen=True)
class ConcordanceFigures:
    """None stands for what is hidden, or too few to tell."""

    cases: int | None = None
    agreement: Share | None = None
    """On whether there is a tumour."""
    sensitivity: Share | None = None
    specificity: Share | None = None


@dataclass(frozen=True)
class SourceConcordance:
    """With the diagnoses of one source."""

    overall: ConcordanceFigures
    type_agreement: Share | None
    refused: int | None
    """Cases with a diagnosis and no answer, which count in no share."""
    by: dict[str, dict[str, ConcordanceFigures]]


def field_accuracy(studies: pd.DataFrame, factors: Iterable[str]) -> FieldAccuracy:
    """Compute it for rows of `read_studies` that have a column for each factor."""
    field = Field(studies)
    whole = field.overall()
    if whole is None:
        return FieldAccuracy(0, 0, False, FieldFigures(0), {})
    factors = factors if whole.error else ()
    return FieldAccuracy(
        whole.studies,
        whole.owed,
        is_overdue=whole.reads_overdue > 0,
        overall=_field_figures({ALL: whole})[ALL],
        by={factor: _field_figures(field.by(factor)) for factor in factors},
    )


def concordance(diagnosed: pd.DataFrame, factors: Iterable[str]) -> SourceConcordance:
    """Compute it for one source's rows of `read_diagnosed`, with a column for each factor."""
    whole, answered = Concordance.of(diagnosed), diagnosed[diagnosed.answered]
    overall = _concordance_figures({ALL: whole})[ALL]
    by = {
        factor: _concordance_figures(
            {str(name): Concordance.of(own) for name, own in answered.groupby(factor)}
        )
        for factor in (factors if overall.agreement else ())
    }
    types = whole.type_agreement.share if overall.sensitivity else None
    return SourceConcordance(overall, types, shown_count(whole.refused), by)


def _field_figures(groups: Mapping[str, Accuracy]) -> dict[str, FieldFigures]:
    sizes = {name: (of.tumour_patients, of.clear_patients) for name, of in groups.items()}
    small, split = _hidden({name: of.patients_audited for name, of in groups.items()}, sizes)
    return {
        name: FieldFigures()
        if name in small
        else FieldFigures(
            of.cases_read, of.error, *(() if name in split else (of.sensitivity, of.specificity))
        )
        for name, of in sorted(groups.items(), key=_in_order)
    }


def _concordance_figures(groups: Mapping[str, Concordance]) -> dict[str, ConcordanceFigures]:
    sizes = {name: (of.sensitivity.cases, of.specificity.cases) for name, of in groups.items()}
    small, split = _hidden({name: of.finding.cases for name, of in groups.items()}, sizes)
    return {
        name: ConcordanceFigures()
        if name in small
        else ConcordanceFigures(
            of.finding.cases,
            of.finding.share,
            *(() if name in split else (of.sensitivity.share, of.specificity.share)),
        )
        for name, of in sorted(groups.items(), key=_in_order)
    }


def _hidden(
    cases: Mapping[str, int], with_and_without: Mapping[str, tuple[int, int]]
) -> tuple[set[str], set[str]]:
    """Return the groups to hide whole, and those to show without sensitivity and specificity.

    These two go together, since an interval tells how many cases had a tumour, or had none.
    """
    small = hidden_groups({name: [count] for name, count in cases.items()})
    small |= {name for name, count in cases.items() if not count and name != ALL}
    return small, hidden_groups(with_and_without, already=small)


def _in_order(group: tuple[str, object]) -> tuple[bool, str]:
    """Sort by name, with the age band "under 18" first."""
    return not group[0].startswith("under"), group[0]
