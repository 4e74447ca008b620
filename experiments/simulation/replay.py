"""Labelled cases played through the real review loop, with simulated reporters and readers."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from sqlalchemy import bindparam
from sqlmodel import col, select, update

from candidscan.bench.running.jobs import Track
from candidscan.bench.running.uploads import read_upload
from candidscan.data.errors import UnreadableError
from candidscan.data.scan import Scan
from candidscan.data.tables.manifest import Case
from candidscan.data.vocabulary import Label, labels_conflict
from candidscan.inference.pipeline import Pipeline
from candidscan.review.field_accuracy.accuracy import Field
from candidscan.review.records import RecordsWithReview
from candidscan.review.reports.decisions import Seen
from candidscan.review.reports.filing import Claim
from candidscan.service.accounts.accounts import as_user
from candidscan.service.accounts.user import OPERATOR, User
from candidscan.service.errors import SiteError
from candidscan.service.intake.receiving import Intake
from candidscan.service.storage.review_tables import Report, StudyProfile
from candidscan.service.storage.tables import Account, Cause, StoredResult
from candidscan.service.vocabulary import Consent, Reporters, ReportKind, ReportStatus, Role

AUDITED_SHARE = 1 / 3
RIGHT_ANSWERS_REPORTED = 0.02


NOTICED = {
    Reporters.EVEN: dict.fromkeys(ReportKind, 0.3),
    Reporters.BIASED: {
        ReportKind.MISSED_TUMOUR: 0.8,
        ReportKind.WRONG_TYPE: 0.3,
        ReportKind.NORMAL_MARKED: 0.05,
    },
}
"""The chance that an error of each kind is reported."""


@dataclass(frozen=True)
class Played:
    result: StoredResult
    answer: str | None
    truth: Label

    @property
    def error(self) -> ReportKind | None:
        if self.answer is None or not labels_conflict(self.answer, self.truth):
            return None
        if self.answer == Label.NONE:
            return ReportKind.MISSED_TUMOUR
        return ReportKind.NORMAL_MARKED if self.truth is Label.NONE else ReportKind.WRONG_TYPE


@dataclass(frozen=True)
class Replayed:
    seed: int
    true_error: float
    report_rate: float
    estimate: float
    low: float
    high: float
    rows: int
    answered: int
    audited: int


def simulated_account(records: RecordsWithReview, name: str, role: Role) -> User:
    """Make an account without a password, so that nobody can sign in as it."""
    with records.database.writing() as session:
        account = Account(name=name, role=role, password_hash="")
        session.add(account)
    return as_user(account)


def labelled_scans(cases: Sequence[Case]) -> Iterator[tuple[Scan, Label]]:
    for case in cases:
        if case.label not in list(Label):
            cause = f"{case.case_id} needs a label: one of {', '.join(Label)}"
            raise UnreadableError(str(case.row.table), cause)
    return ((read_upload([case]).scan, Label(case.label)) for case in cases)


def upload(
    records: RecordsWithReview, owner: User, scan: Scan, truth: Label, at: datetime | None = None
) -> Played:
    intake = Intake(records.analyses, owner, consent=Consent.REVIEW)
    intake.at = at or intake.at
    stored = intake.add(scan)
    result = records.results.update(stored.case_id, first=Cause.FIRST)
    return Played(result, stored.analysis.label, truth)


def report(
    records: RecordsWithReview,
    owner: User,
    played: Iterable[Played],
    reporters: Reporters,
    rng: np.random.Generator,
) -> list[tuple[Report, Played]]:
    filed = []
    for each in (each for each in played if each.answer):
        kind = each.error
        if rng.random() < (NOTICED[reporters][kind] if kind else RIGHT_ANSWERS_REPORTED):
            claim = (
                Claim(kind=kind, stated_label=each.truth) if kind else Claim(kind=ReportKind.OTHER)
            )
            filed.append((records.reports.file(owner, each.result, claim), each))
    return filed


def decide(
    records: RecordsWithReview, reviewer: User, filed: Iterable[tuple[Report, Played]]
) -> None:
    for sent, each in filed:
        status = ReportStatus.CONFIRMED if each.error else ReportStatus.DISMISSED
        records.triage.decide(reviewer, Seen.of(sent), status, each.truth)


def draw_audit(records: RecordsWithReview, rng: np.random.Generator) -> None:
    """Give the studies evenly spaced, shuffled draws, so that the seed decides the audit sample."""
    study = col(StudyProfile.study)
    with records.database.writing() as session:
        studies = session.exec(select(study).distinct().order_by(study)).all()
        draws = ((rng.permutation(len(studies)) + 1) / len(studies)).tolist()
        this = update(StudyProfile).where(study == bindparam("own"))
        drawn = [{"own": own, "drawn": draw} for own, draw in zip(studies, draws, strict=True)]
        session.connection().execute(this.values(audit_draw=bindparam("drawn")), drawn)
    records.policies.change(OPERATOR, audit_share=AUDITED_SHARE)


def read_blind(
    records: RecordsWithReview, reader: User, truths: Mapping[str, Label], *, leave: int = 0
) -> None:
    for _ in range(records.reads.owed(reader)[1] - leave):
        result = records.reads.next_for(reader)
        assert result
        records.reads.record(reader, result, truths[result.id])


def replay(
    pipeline: Pipeline, cases: Sequence[Case], seeds: range, reporters: Reporters, track: Track
) -> Iterator[Replayed]:
    """The rows are analysed once. Each seed reports and audits in its own copy of the database."""
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)

        def opened(database: str) -> RecordsWithReview:
            url = f"sqlite:///{home / database}"
            return RecordsWithReview(pipeline, database_url=url, scan_folder=home / "scans")

        records = opened("uploads.db")
        owner = simulated_account(records, "simulated clinician", Role.CLINICIAN)
        reviewer = simulated_account(records, "simulated reviewer", Role.REVIEWER)
        scans = track(labelled_scans(cases), "Uploads", len(cases))
        played = [upload(records, owner, scan, truth) for scan, truth in scans]
        records.database.engine.dispose()
        for seed in seeds:
            shutil.copyfile(home / "uploads.db", home / "seed.db")
            records = opened("seed.db")
            yield _review(records, owner, reviewer, played, reporters, seed)
            records.database.engine.dispose()


def _review(
    records: RecordsWithReview,
    owner: User,
    reviewer: User,
    played: list[Played],
    reporters: Reporters,
    seed: int,
) -> Replayed:
    rng, answered = np.random.default_rng(seed), [each for each in played if each.answer]
    draw_audit(records, rng)
    filed = report(records, owner, played, reporters, rng)
    decide(records, reviewer, filed)
    read_blind(records, reviewer, {each.result.id: each.truth for each in played})
    field = Field.of(records.database).overall()
    if field is None:
        raise SiteError("No row was answered, so there is no error to estimate.")
    error = field.figures.error
    true_error = sum(each.error is not None for each in answered) / len(answered)
    return Replayed(
        seed=seed,
        true_error=true_error,
        report_rate=len(filed) / len(played),
        estimate=error.value,
        low=error.low,
        high=error.high,
        rows=len(played),
        answered=len(answered),
        audited=field.audited,
    )
