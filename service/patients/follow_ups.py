"""Comparing two stored series. A worker registers them, and the outcome is kept for a day."""

from typing import Any

import numpy as np
from pydantic import BaseModel

from candidscan.inference.follow.changes import LesionChange
from candidscan.inference.follow.follow_up import FollowUp, follow
from candidscan.inference.follow.words import follow_up_lines
from candidscan.inference.measure.comparison import NOT_A_VERDICT
from candidscan.inference.registration.fit import Fit
from candidscan.inference.series_choice import SeriesChoice, best_of_each_sequence
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError, ThrottledError
from candidscan.service.intake.analyses import GONE
from candidscan.service.records import Records
from candidscan.service.storage.tables import Comparison, StoredAnalysis


class _Outcome(BaseModel):
    """A `FollowUp` without its two analyses."""

    fit: Fit
    later_to_earlier_mm: list[list[float]] | None
    compared: bool
    lesions: tuple[LesionChange, ...]
    different_people: bool
    warnings: tuple[str, ...]


def work_out(records: Records, earlier_id: str, later_id: str) -> None:
    """Register two analysed series, match their lesions and store that. Only workers call it.

    Raises DamagedScanError, or SiteError if either case is gone.
    """
    with records.database.session() as session:
        if session.get(Comparison, (earlier_id, later_id)):
            return
        earlier, later = (session.get(StoredAnalysis, each) for each in (earlier_id, later_id))
    if earlier is None or later is None:
        raise SiteError(GONE)
    found = follow(records.analyses.result_of(earlier), records.analyses.result_of(later))
    matrix = None if found.later_to_earlier_mm is None else found.later_to_earlier_mm.tolist()
    outcome = _Outcome.model_validate(vars(found) | {"later_to_earlier_mm": matrix})
    with records.database.writing(earlier_id, later_id) as session:
        if not all(session.get(StoredAnalysis, each) for each in (earlier_id, later_id)):
            raise SiteError(GONE)
        fields = outcome.model_dump(mode="json")
        session.merge(Comparison(earlier_id=earlier_id, later_id=later_id, outcome=fields))


def follow_up_of(
    records: Records, user: User, earlier: StoredAnalysis, later: StoredAnalysis
) -> FollowUp:
    """Return what changed between two series that the user may see, waiting for it if need be.

    Raises ThrottledError, or SiteError if a scan is damaged or no worker could compare them.
    """
    found = _stored(records, earlier, later)
    if found is None:
        records.jobs.await_success(user, records.inbox.take_comparison(user, earlier.id, later.id))
        found = _stored(records, earlier, later)
    if found is None:
        raise SiteError(GONE)
    return found


def since_prior(
    records: Records, user: User, stored: StoredAnalysis, *, later_sizes: bool = True
) -> tuple[str, ...]:
    """Plain sentences on the change since the patient's last earlier study with this sequence.

    There are none without such a study, and for anyone but the owner. It waits as `follow_up_of`.
    """
    visits = records.links.visits(user, stored.case_id)
    today = next((each.day for each in visits if each.case.row.id == stored.case_id), None)
    for prior in reversed(visits):
        if today is None or prior.day is None or prior.day >= today:
            continue
        best = best_of_each_sequence([each.analysis for each in prior.case.series])
        index = best.get(stored.analysis.sequence)
        if index is None:
            continue
        days = today - prior.day
        named = f"Prior: case {prior.case.row.code}, {days:,} day{'s' * (days > 1)} earlier."
        if prior.case.row.answer_hidden:
            return named, "Its answer is hidden until it has been read."
        try:
            found = follow_up_of(records, user, prior.case.series[index], stored)
        except ThrottledError:
            raise
        except SiteError as error:  # a damaged prior must not withhold today's PDF
            return named, f"They are not compared. {error}"
        return named, *follow_up_lines(found, later_sizes=later_sizes), NOT_A_VERDICT
    return ()


def change_since_prior(records: Records, user: User, series: list[StoredAnalysis]) -> list[str]:
    """`since_prior` for a study's best series. With several, each sentence names its sequence."""
    if len(series) == 1:
        return list(since_prior(records, user, series[0]))
    best = [series[index] for index in SeriesChoice.of([each.analysis for each in series]).best]
    return [
        f"{each.sequence}: {line}"
        for each in best
        for line in since_prior(records, user, each, later_sizes=False)
    ]


def _stored(records: Records, earlier: StoredAnalysis, later: StoredAnalysis) -> FollowUp | None:
    with records.database.session() as session:
        comparison = session.get(Comparison, (earlier.id, later.id))
    if comparison is None:
        return None
    outcome = _Outcome.model_validate(comparison.outcome)
    matrix = None if outcome.later_to_earlier_mm is None else np.array(outcome.later_to_earlier_mm)
    fields: dict[str, Any] = dict(outcome) | {"later_to_earlier_mm": matrix}
    return FollowUp(earlier.analysis, later.analysis, **fields)
