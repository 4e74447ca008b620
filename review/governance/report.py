"""The governance report. It holds only figures that may be passed around."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

import pandas as pd
from pydantic import TypeAdapter
from sqlmodel import col

from candidscan.inference.product import VERSION
from candidscan.inference.wording import RESEARCH_ONLY
from candidscan.review.diagnoses.diagnosed import diagnosed_cases
from candidscan.review.governance.figures import accuracy, frames, history, limits, patterns
from candidscan.review.governance.figures.accuracy import FieldAccuracy, SourceConcordance
from candidscan.review.governance.figures.changes import Change, list_changes
from candidscan.review.governance.figures.counts import (
    StudyCounts,
    UploadCounts,
    count_reasons,
    count_uploads,
)
from candidscan.review.governance.figures.drift import PeriodDrift, find_drift
from candidscan.review.governance.figures.findings import (
    Findings,
    Scanner,
    Step,
    count_findings,
    describe_scanners,
    follow_course,
)
from candidscan.review.governance.figures.turnaround import Turnaround, measure_turnaround
from candidscan.review.patterns.ranking import FACTORS
from candidscan.review.statistics.period import Period
from candidscan.review.statistics.uploads import read_uploads
from candidscan.service.accounts.user import User
from candidscan.service.policy import Policies
from candidscan.service.storage.database import Database
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.storage.review_tables import Profile
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import Outcome, Role, Source

EARLIER_STUDIES = 1000
OF_EVERY_CASE = ("sequence", "model")
IN_REPORTS = "confirmed reports"


class Population(StrEnum):
    """What accuracy, concordance, patterns and drift speak of."""

    RECEIVED = "received studies"
    UPLOADS = "manual uploads"
    """Only in a period with uploads and without received studies."""


@dataclass(frozen=True)
class Modes:
    in_period: history.Mode
    now: history.Mode
    delivered: int
    """The period's studies whose results have reached the PACS."""


@dataclass(frozen=True)
class Performance:
    field_accuracy: FieldAccuracy
    concordance: dict[Source, SourceConcordance]


@dataclass(frozen=True)
class GovernanceReport:
    """Its fields are those of the JSON. Times are in UTC, and None is hidden or too few to tell."""

    made_at: datetime
    version: str
    notice: str
    simulated: bool
    period: Period
    studies: StudyCounts
    uploads: UploadCounts
    mode: Modes
    limits: list[limits.JudgedLimit]
    reasons: dict[str, dict[str, int | None]]
    turnaround: Turnaround
    findings: Findings
    scanners: list[Scanner]
    course: list[Step]
    population: Population
    field_accuracy: FieldAccuracy
    concordance: dict[Source, SourceConcordance]
    uploads_apart: Performance | None
    """Of the manual uploads, where the population is the received studies."""
    patterns: dict[str, patterns.PatternSearch]
    """By what went wrong: confirmed reports, or disagreements with a source of diagnoses."""
    drift: PeriodDrift
    models: list[history.ModelUse]
    changes: list[Change]

    def as_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = TypeAdapter(GovernanceReport).dump_python(self, mode="json")
        return fields

    @property
    def file_stem(self) -> str:
        """Such as "governance-2026-03-01-to-2026-03-31-made-2026-04-02"."""
        period, made = self.period, self.made_at.astimezone(self.period.zone).date()
        days = f"{period.first or 'start'}-to-{period.last or made}"
        return f"{'simulated-' if self.simulated else ''}governance-{days}-made-{made}"


@dataclass(frozen=True, eq=False)
class _Cases:
    """One population's series and imported diagnoses, with a column for each of `factors`."""

    series: pd.DataFrame
    diagnosed: pd.DataFrame
    traits: tuple[str, ...] = ()

    @property
    def factors(self) -> tuple[str, ...]:
        return (*self.traits, *OF_EVERY_CASE)

    def of(self, source: Source) -> pd.DataFrame:
        return self.diagnosed[self.diagnosed.source == source]

    def performance(self, factors: tuple[str, ...]) -> Performance:
        return Performance(
            accuracy.field_accuracy(self.series, factors),
            {source: accuracy.concordance(self.of(source), factors) for source in Source},
        )

    def patterns(self) -> dict[str, patterns.PatternSearch]:
        reported = patterns.in_reports(self.series, (*self.traits, *FACTORS))
        return {IN_REPORTS: reported} | {
            f"disagreements with {source} diagnoses": patterns.in_disagreements(
                self.of(source), self.factors
            )
            for source in Source
        }


def make_report(admin: User, database: Database, period: Period) -> GovernanceReport:
    """It holds no writer up. Raises PermissionError for anyone but an admin."""
    admin.require(Role.ADMIN)
    made_at, policy = now(), Policies(database).current
    studies = frames.read_studies(database, period.holds(ReceivedStudy.received_at))
    outcomes = studies.outcome.astype(object)
    counts = StudyCounts.of(Counter(outcomes.where(outcomes.notna(), None)))
    uploads, settings = count_uploads(database, period), history.setting_changes(database)
    is_manual = bool(uploads.cases and not counts.received)
    received, manual = _read_cases(database, period, studies)
    cases = manual if is_manual else received
    measured = cases.performance(cases.factors)
    stream, earlier = _uploaded(database, period) if is_manual else _came(database, period, studies)
    minutes = policy.limit_minutes_to_result
    punctual = limits.in_time(studies, minutes, made_at) if minutes else None
    shares = limits.measured_shares(counts, punctual, measured.field_accuracy, measured.concordance)
    arrivals = (stream if is_manual else studies).received_at
    began = period.start or (arrivals.iloc[0] if len(arrivals) else None)
    answers = frames.of_received_studies(period) | frames.of_manual_uploads(period)
    return GovernanceReport(
        made_at=made_at,
        version=VERSION,
        notice=RESEARCH_ONLY,
        simulated=policy.simulated,
        period=period,
        studies=counts,
        uploads=uploads,
        mode=Modes(
            history.mode_in(began or made_at, period.end, settings, policy),
            history.mode_of(policy.send_to),
            delivered=int(studies.delivered_at.notna().sum()),
        ),
        limits=limits.judge_limits(policy, shares, settings, began),
        reasons={
            each: count_reasons(database, period, each)
            for each in (Outcome.SKIPPED, Outcome.FAILED)
        },
        turnaround=measure_turnaround(studies),
        findings=count_findings(studies),
        scanners=describe_scanners(studies),
        course=follow_course(studies),
        population=Population.UPLOADS if is_manual else Population.RECEIVED,
        field_accuracy=measured.field_accuracy,
        concordance=measured.concordance,
        uploads_apart=manual.performance(()) if uploads.cases and not is_manual else None,
        patterns=cases.patterns(),
        drift=find_drift(stream, earlier),
        models=history.models_used(database, answers),
        changes=list_changes(period, history.model_changes(database, period), settings),
    )


def _read_cases(database: Database, period: Period, studies: pd.DataFrame) -> tuple[_Cases, _Cases]:
    """Of the received studies, and of the manual uploads."""
    after = period.end and period.end + timedelta(microseconds=1)
    diagnosed = diagnosed_cases(database, period.start, after)
    diagnosed["sequence"] = diagnosed.case_id.map(frames.sequences_of_diagnosed(database))
    series = frames.with_traits(read_uploads(database, frames.of_received_studies(period)), studies)
    uploaded = read_uploads(database, frames.of_manual_uploads(period))
    return (
        _Cases(series, frames.with_traits(diagnosed, studies), frames.TRAITS),
        _Cases(uploaded, diagnosed[diagnosed.study_id.isna()]),
    )


def _came(
    database: Database, period: Period, studies: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The period's analysed studies, and the latest before it."""
    before = period.follows(ReceivedStudy.received_at)
    earlier = before & col(ReceivedStudy.outcome).in_(frames.ANALYSED)
    analysed = studies[studies.outcome.isin(frames.ANALYSED)]
    return analysed, frames.read_studies(database, earlier, latest=EARLIER_STUDIES)


def _uploaded(database: Database, period: Period) -> tuple[pd.DataFrame, pd.DataFrame]:
    """As `_came`, of manual uploads."""
    at = Profile.created_at
    earlier = frames.read_uploaded_cases(database, period.follows(at), latest=EARLIER_STUDIES)
    return frames.read_uploaded_cases(database, period.holds(at)), earlier
