"""The site's own acceptance limits, each judged by its figure's 95% interval."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

import pandas as pd

from candidscan.review.governance.figures.accuracy import FieldAccuracy, SourceConcordance
from candidscan.review.statistics.arrivals import ANALYSED
from candidscan.review.statistics.intervals import Share, share_of
from candidscan.review.statistics.studies import UNANSWERED
from candidscan.service.policy import Policy
from candidscan.service.storage.review_tables import SettingChange
from candidscan.service.vocabulary import Outcome, Source

MINUTES = "limit_minutes_to_result"
OF_RECEIVED_ONLY = ("limit_failed", MINUTES)
OF_THE_SITE = (*OF_RECEIVED_ONLY, "limit_refused")
"""The limits that say nothing of a chosen model."""
IN_TIME = 0.9


@dataclass(frozen=True)
class Kind:
    subject: str
    is_ceiling: bool = False


KINDS = {
    "limit_failed": Kind("Studies that failed, of those not skipped", is_ceiling=True),
    "limit_refused": Kind("Studies that the gate refused, of those analysed", is_ceiling=True),
    MINUTES: Kind("Studies with a result in time"),
    "limit_field_error": Kind("Wrong answers in the blind audit", is_ceiling=True),
    "limit_field_sensitivity": Kind("Sensitivity in the blind audit"),
    "limit_field_specificity": Kind("Specificity in the blind audit"),
    "limit_stated_agreement": Kind("Agreement with stated diagnoses"),
    "limit_stated_sensitivity": Kind("Sensitivity against stated diagnoses"),
    "limit_stated_specificity": Kind("Specificity against stated diagnoses"),
    "limit_extracted_agreement": Kind("Agreement with diagnoses extracted from reports"),
}
"""By their names in `Policy`."""


class Status(StrEnum):
    MET = "met"
    MISSED = "missed"
    TOO_FEW = "too few to tell"


@dataclass(frozen=True)
class JudgedLimit:
    name: str
    subject: str
    limit: float
    wanted: str
    measured: Share | None
    status: Status
    set_at: datetime | None
    set_after_start: bool
    """Whoever set it could already see how the period was going."""


def judge(measured: Share | None, limit: float, *, is_ceiling: bool) -> Status:
    """Judge a limit as met or missed only if the whole interval says so."""
    if measured is None:
        return Status.TOO_FEW
    if measured.high <= limit if is_ceiling else measured.low >= limit:
        return Status.MET
    is_missed = measured.low > limit if is_ceiling else measured.high < limit
    return Status.MISSED if is_missed else Status.TOO_FEW


def wanted_words(name: str, limit: float) -> str:
    """Put a limit into words, such as "at most 5%"."""
    if name == MINUTES:
        return f"at least {IN_TIME:.0%} within {limit:g} minute{'' if limit == 1 else 's'}"
    return f"{'at most' if KINDS[name].is_ceiling else 'at least'} {100 * limit:g}%"


def in_time(studies: pd.DataFrame, minutes: float, now: datetime) -> Share | None:
    """Return the share with a result in time. One that failed or has waited longer is late."""
    allowed = pd.Timedelta(minutes=minutes)
    analysed, waiting = studies.outcome.isin(ANALYSED), studies.outcome.isna()
    punctual = analysed & (studies.finished_at - studies.last_image_at <= allowed)
    overdue = waiting & (studies.last_image_at < now - allowed)
    due = analysed | overdue | (studies.outcome == Outcome.FAILED)
    return share_of(punctual[due], studies.patient[due])


def refused_share(studies: pd.DataFrame, uploads: pd.DataFrame | None) -> Share | None:
    """Return that of the analysed studies, or else of uploads with a row of `read_results` each."""
    if uploads is not None:
        return share_of(uploads.answer == UNANSWERED, uploads.patient)
    analysed = studies[studies.outcome.isin(ANALYSED)]
    return share_of(analysed.outcome == Outcome.REFUSED, analysed.patient)


def measured_shares(
    studies: pd.DataFrame,
    refused: Share | None,
    punctual: Share | None,
    field: FieldAccuracy,
    concordance: Mapping[Source, SourceConcordance],
) -> dict[str, Share | None]:
    """Return each limit's figure. None is a hidden one, so a verdict gives nothing away."""
    stated, audit = concordance[Source.STATED].overall, field.overall
    tried = studies[studies.outcome.isin((*ANALYSED, Outcome.FAILED))]
    audited = {
        "limit_field_error": audit.error,
        "limit_field_sensitivity": audit.sensitivity,
        "limit_field_specificity": audit.specificity,
    }
    return {
        "limit_failed": share_of(tried.outcome == Outcome.FAILED, tried.patient),
        "limit_refused": refused,
        MINUTES: punctual,
        **(dict.fromkeys(audited) if field.is_overdue else audited),
        "limit_stated_agreement": stated.agreement,
        "limit_stated_sensitivity": stated.sensitivity,
        "limit_stated_specificity": stated.specificity,
        "limit_extracted_agreement": concordance[Source.EXTRACTED].overall.agreement,
    }


def judge_limits(
    policy: Policy,
    measured: Mapping[str, Share | None],
    changes: list[SettingChange],
    began: datetime | None,
) -> list[JudgedLimit]:
    """Judge the limits that are set today. `began` is None for an open period without a case."""
    limits = {name: getattr(policy, name) for name in KINDS}
    set_at = {change.name: change.at for change in changes}
    return [
        JudgedLimit(
            name,
            KINDS[name].subject,
            limit,
            wanted_words(name, limit),
            measured[name],
            judge(
                measured[name],
                IN_TIME if name == MINUTES else limit,
                is_ceiling=KINDS[name].is_ceiling,
            ),
            set_at.get(name),
            set_after_start=bool(began and name in set_at and set_at[name] > began),
        )
        for name, limit in limits.items()
        if limit is not None
    ]
