"""The governance report. It holds only figures that may be passed around."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pandas as pd
from pydantic import TypeAdapter
from sqlmodel import col, select

from candidscan.data.vocabulary import Label
from candidscan.inference.product import VERSION
from candidscan.inference.wording import RESEARCH_ONLY
from candidscan.review.diagnoses.concordance import read_diagnosed
from candidscan.review.governance.figures import accuracy, history, limits, patterns
from candidscan.review.governance.figures.accuracy import FieldAccuracy, SourceConcordance
from candidscan.review.governance.figures.chosen_model import ChosenModel
from candidscan.review.governance.figures.counts import (
    ReportCounts,
    StudyCounts,
    UploadCounts,
    count_reasons,
    count_reports,
    count_uploads,
)
from candidscan.review.governance.figures.findings import (
    Findings,
    Scanner,
    Step,
    count_findings,
    describe_scanners,
    follow_course,
)
from candidscan.review.governance.figures.turnaround import Turnaround, measure_turnaround
from candidscan.review.patterns.ranking import FACTORS, pattern_names, random_sample
from candidscan.review.readings import Diagnosis
from candidscan.review.statistics.arrivals import Population, read_received
from candidscan.review.statistics.drift import Drift, Stream, find_drift
from candidscan.review.statistics.models import answered_by, models_without_none
from candidscan.review.statistics.period import Period
from candidscan.review.statistics.studies import (
    UNANSWERED,
    has_cases_without_result,
    read_results,
    read_studies,
)
from candidscan.service.accounts.user import User
from candidscan.service.policy import Policies
from candidscan.service.storage.database import Database
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.storage.review_tables import DeletedResult
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import UNKNOWN, Outcome, Role, Source

OF_A_RECEIVED_STUDY = ("scanner", "sex", "age")
OF_EVERY_CASE = ("sequence", "model")
IN_REPORTS, IN_THE_SAMPLE = "confirmed reports", "wrong answers in the audit's sample"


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
    reports: ReportCounts


@dataclass(frozen=True)
class GovernanceReport:
    """Its fields are those of the JSON. Times are in UTC, and None is hidden or too few to tell."""

    made_at: datetime
    version: str
    notice: str
    simulated: bool
    is_upgrading: bool
    """Cases of an earlier release still wait for their results, and are in no figure."""
    period: Period
    model: ChosenModel | None
    """None in a report on the served answers. Otherwise, every finding and figure is this one's."""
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
    """What the fields below speak of. It is the uploads only if no study was received."""
    field_accuracy: FieldAccuracy
    concordance: dict[Source, SourceConcordance]
    reports: ReportCounts
    uploads_apart: Performance | None
    """Of the manual uploads, where the population is the received studies."""
    patterns: dict[str, patterns.PatternSearch]
    """By what went wrong: confirmed reports, or disagreements with a source of diagnoses."""
    drift: Drift
    models: list[history.ModelUse]
    changes: list[history.Change]

    def as_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = TypeAdapter(GovernanceReport).dump_python(self, mode="json")
        return fields

    @property
    def file_stem(self) -> str:
        """Such as "governance-2026-03-01-to-2026-03-31-made-2026-04-02"."""
        period, made = self.period, self.made_at.astimezone(self.period.zone).date()
        days = f"{period.first or 'start'}-to-{period.last or made}"
        model = re.sub(r"[^A-Za-z0-9.]+", "-", f"{self.model.name}-") if self.model else ""
        return f"{'simulated-' if self.simulated else ''}governance-{model}{days}-made-{made}"


@dataclass(frozen=True, eq=False)
class _Cases:
    """One population's studies and imported diagnoses, with a column for each of `factors`."""

    studies: pd.DataFrame
    diagnosed: pd.DataFrame
    reports: ReportCounts
    model: str | None
    traits: tuple[str, ...] = ()

    @property
    def factors(self) -> tuple[str, ...]:
        return (*self.traits, *OF_EVERY_CASE)

    def of(self, source: Source) -> pd.DataFrame:
        return self.diagnosed[self.diagnosed.source == source]

    def performance(self, factors: tuple[str, ...]) -> Performance:
        return Performance(
            accuracy.field_accuracy(self.studies, factors),
            {source: accuracy.concordance(self.of(source), factors) for source in Source},
            self.reports,
        )

    def patterns(self, names: Mapping[tuple[str, str], str]) -> dict[str, patterns.PatternSearch]:
        wrong = random_sample(self.studies) if self.model else self.studies
        reviewed = patterns.search(wrong, (*self.traits, *FACTORS), names)
        answered = self.diagnosed[self.diagnosed.answered]
        disagreements = answered.assign(confirmed=answered.disagrees)
        return {IN_THE_SAMPLE if self.model else IN_REPORTS: reviewed} | {
            f"disagreements with {source} diagnoses": patterns.search(
                disagreements[answered.source == source], self.factors, names
            )
            for source in Source
        }


def make_governance_report(
    admin: User, database: Database, period: Period, model: str | None = None
) -> GovernanceReport:
    """Compute a period's figures, holding no writer up. Raises PermissionError but for an admin.

    They are of the served answers, or of `model`, which is a name from `find_model`. The site's
    turnaround, failures and refusals say nothing of a chosen model, and are then left out.
    """
    admin.require(Role.ADMIN)
    made_at, policy = now(), Policies(database).current
    studies = read_received(database, period.holds(ReceivedStudy.received_at))
    outcomes = studies.outcome.astype(object)
    counts = StudyCounts.of(Counter(outcomes.where(outcomes.notna(), None)))
    every = read_results(database, with_shadows=model is not None)
    results, names = every[~every.shadow], history.card_names(database)
    is_upload = _is_upload_in(period, results)
    uploaded = results[is_upload].drop_duplicates("case_id", keep="last")
    uploads, settings = count_uploads(database, period, uploaded), history.setting_changes(database)
    is_manual = bool(uploads.cases and not counts.received)
    population = Population.UPLOADS if is_manual else Population.RECEIVED
    traits = _traits_of_received(database, period, studies)
    received, manual = _split_cases(database, period, every, traits, model)
    cases = manual if is_manual else received
    measured = cases.performance(cases.factors)
    minutes = policy.limit_minutes_to_result
    punctual = limits.in_time(studies, minutes, made_at) if minutes else None
    refused = limits.refused_share(studies, uploaded if is_manual else None)
    shares = limits.measured_shares(
        studies, refused, punctual, measured.field_accuracy, measured.concordance
    )
    arrivals = results["at"][is_upload] if is_manual else studies.received_at
    began = period.start or (arrivals.min() if len(arrivals) else None)
    judged = limits.judge_limits(policy, shares, settings, began)
    case_ids = {*results.case_id[is_upload], *traits.case_id}
    used = every[every.case_id.isin(case_ids)]
    chosen, answers = None, studies
    if model:
        can_say_none = model not in models_without_none(database)
        chosen = ChosenModel.of(model, cases.studies, can_say_none=can_say_none)
        answers = _as_received(received.studies)
        judged = [each for each in judged if each.name not in limits.OF_THE_SITE]
    return GovernanceReport(
        made_at=made_at,
        version=VERSION,
        notice=RESEARCH_ONLY,
        simulated=policy.simulated,
        is_upgrading=has_cases_without_result(database),
        period=period,
        model=chosen,
        studies=counts,
        uploads=uploads,
        mode=Modes(
            history.mode_in(began or made_at, period.end, settings, policy),
            history.mode_of(policy.send_to),
            delivered=int(studies.delivered_at.notna().sum()),
        ),
        limits=judged,
        reasons={
            each: count_reasons(database, period, each)
            for each in (Outcome.SKIPPED, Outcome.FAILED)
        },
        turnaround=Turnaround(None, None) if model else measure_turnaround(studies),
        findings=count_findings(answers),
        scanners=describe_scanners(answers),
        course=[] if model else follow_course(studies),
        population=population,
        field_accuracy=measured.field_accuracy,
        concordance=measured.concordance,
        reports=measured.reports,
        uploads_apart=manual.performance(()) if uploads.cases and not is_manual else None,
        patterns=cases.patterns(pattern_names(database)),
        drift=find_drift(Stream.read(database, period, population, model)),
        models=history.use_of(model, used, names) if model else history.models_used(used, names),
        # A deleted result's time is too coarse to say which model answered first.
        changes=history.list_changes(period, results[~results.deleted], names, settings),
    )


def _traits_of_received(database: Database, period: Period, received: pd.DataFrame) -> pd.DataFrame:
    """Return `case_id` and the traits of each received case. A deleted one has no sex or age."""
    stored = received[["case_id", *OF_A_RECEIVED_STUDY]].dropna(subset="case_id")
    gone = select(DeletedResult.case_id, DeletedResult.scanner).distinct()
    deleted = database.frame(
        gone.where(col(DeletedResult.received), period.holds(DeletedResult.at))
    )
    both = (stored, deleted.assign(sex=UNKNOWN, age=UNKNOWN))
    return pd.concat([each.astype(object) for each in both])


def _as_received(studies: pd.DataFrame) -> pd.DataFrame:
    """Give rows of `answered_by` the columns of `read_received` that findings are counted from."""
    own = studies[~studies.other_version].sort_values("at")
    label = own.answer.replace({Diagnosis.OTHER_TUMOUR: Label.TUMOUR, UNANSWERED: None})
    finding = (label != Label.NONE).astype(object).where(label.notna())
    return own.assign(label=label, finding=finding, received_at=own["at"], outcome=Outcome.ANALYSED)


def _split_cases(
    database: Database,
    period: Period,
    results: pd.DataFrame,
    traits: pd.DataFrame,
    model: str | None,
) -> tuple[_Cases, _Cases]:
    """Return the cases of the period's received studies, and those of its manual uploads."""
    scored = read_studies(database, results)
    tables = (
        answered_by(database, scored, model) if model else scored,
        read_diagnosed(database, results, model),
    )
    studies, diagnosed = (rows.merge(traits, on="case_id") for rows in tables)
    uploaded, uploads_diagnosed = (rows[_is_upload_in(period, rows)] for rows in tables)
    own = results[results.model == model] if model else results
    on_received = count_reports(database, own.case_id[own.case_id.isin(traits.case_id)])
    on_uploads = count_reports(database, own.case_id[_is_upload_in(period, own)])
    return (
        _Cases(studies, diagnosed, on_received, model, OF_A_RECEIVED_STUDY),
        _Cases(uploaded, uploads_diagnosed, on_uploads, model),
    )


def _is_upload_in(period: Period, rows: pd.DataFrame) -> pd.Series:
    at = rows["at"]
    return ~rows.received & at.between(period.start or at, period.end or at)
