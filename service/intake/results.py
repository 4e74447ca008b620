"""The stored answer about a study. A worker fuses and writes it, and all else reads it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlmodel import Session, col, select

from candidscan.data.vocabulary import our_label
from candidscan.inference.analysis import Analysis
from candidscan.inference.fusion.answer import Region, StudyAnswer, StudyResult
from candidscan.inference.fusion.fuse import fuse, lacking
from candidscan.service.errors import SiteError
from candidscan.service.intake import profiles
from candidscan.service.intake.analyses import GONE, TICK, Analyses, existing_case
from candidscan.service.intake.fused import (
    FusedStudy,
    ShadowAnswer,
    StoredRegistration,
    fuse_despite_damage,
)
from candidscan.service.storage.database import Database
from candidscan.service.storage.scans import DamagedScanError, ScanStore
from candidscan.service.storage.tables import (
    Cause,
    ResultStatus,
    StoredAnalysis,
    StoredCase,
    StoredResult,
    now,
)

OnServed = Callable[[Session, StoredResult, Sequence[StoredAnalysis]], None]
"""Told of each new served result and its series, in the transaction that stores it."""
IS_SERVED = col(StoredResult.status) == ResultStatus.SERVED
REPLACED = "A series of this version has since been replaced, so it can no longer be drawn."


class Results:
    """Writes and reads results. Nothing here checks access: `Cases.open` does that."""

    def __init__(
        self, database: Database, scans: ScanStore, analyses: Analyses, on_served: OnServed
    ) -> None:
        self._database, self._scans, self._analyses = database, scans, analyses
        self._on_served = on_served

    def fuse(self, series: Sequence[StoredAnalysis], missing: Sequence[str] = ()) -> FusedStudy:
        """Register and fuse a case's series, given by position. It is slow: only workers call it.

        `missing` says which series the study is known to lack. Raises DamagedScanError.
        """
        study = fuse([self._analyses.result_of(each) for each in series])
        return FusedStudy.of(series, lacking(study, missing))

    def add(self, session: Session, case_id: str, fused: FusedStudy, cause: Cause) -> StoredResult:
        """Store the next version of a case's result, which is now served.

        The transaction must lock the case or the site, unless the case is still hidden. Raises
        SiteError if the case is gone, and OSError if the disk is full.
        """
        existing_case(session, case_id)  # or files would be left in a deleted folder
        earlier, study, ids = results_of(session, case_id), fused.study, ids_of(fused.series)
        analyses = [each.analysis for each in study.series]
        result = StoredResult(
            **_columns(study.answer, analyses, fused.main),
            case_id=case_id,
            status=ResultStatus.SERVED,
            cause=cause,
            model=fused.model,
            analysis_ids=ids,
            registrations={
                ids[index]: StoredRegistration.of(each).model_dump(mode="json")
                for index, each in study.registrations.items()
            },
            lacks_series=fused.lacks_series,
        )
        if earlier:
            earlier[-1].status = ResultStatus.SUPERSEDED
            session.flush()
        self._store(session, result, earlier, fused.series, fused.outline_files)
        profiles.enter_result(session, result, fused.series, fused.main, analyses)
        self._on_served(session, result, fused.series)
        return result

    def add_shadow(
        self, session: Session, served: StoredResult, shadow: ShadowAnswer
    ) -> StoredResult:
        """Store another model's answer about the series of a served result. Only admins see it.

        Each model's versions are numbered on their own. The transaction must lock the case or the
        site. Raises SiteError if the case or a series is gone, and OSError if the disk is full.
        """
        existing_case(session, served.case_id)
        ids, answer = served.analysis_ids, shadow.answer
        series = [stored for each in ids if (stored := session.get(StoredAnalysis, each))]
        if len(series) < len(ids):
            raise SiteError(REPLACED)
        every = results_of(session, served.case_id, with_shadows=True)
        own = (ResultStatus.SHADOW, shadow.model)
        earlier = [each for each in every if (each.status, each.model) == own]
        links = {ids[i]: each.model_dump(mode="json") for i, each in shadow.registrations.items()}
        used = {*shadow.outline_files, *shadow.registrations, answer.reference}
        # The served ones reach more series, so its outline can be laid on those too.
        if all(ids[index] in served.registrations for index in used if index is not None):
            links = served.registrations
        known = (shadow.main, answer.reference, served.answer.reference, 0)
        main = next(index for index in known if index is not None)
        result = StoredResult(
            **_columns(answer, shadow.analyses, main),
            case_id=served.case_id,
            status=ResultStatus.SHADOW,
            cause=served.cause if earlier else Cause.FIRST,
            model=shadow.model,
            analysis_ids=ids,
            registrations=links,
        )
        self._store(session, result, earlier, series, shadow.outline_files)
        profiles.enter_result(session, result, series, main, shadow.analyses)
        return result

    def _store(
        self,
        session: Session,
        result: StoredResult,
        earlier: Sequence[StoredResult],
        series: Sequence[StoredAnalysis],
        outline_files: Mapping[int, bytes],
    ) -> None:
        result.version = len(earlier) + 1
        result.outlined = [series[index].id for index in sorted(outline_files)]
        if earlier:  # two machines' clocks can differ
            result.created_at = max(now(), earlier[-1].created_at + TICK)
        for index, content in outline_files.items():
            self._scans.add_result_outlines(series[index].scan_id, result.id, content)
        session.add(result)
        session.flush()

    def update(self, case_id: str, *, first: Cause = Cause.UPGRADE) -> StoredResult:
        """Return the case's served result, after adding one if that is missing or out of date.

        A case without one gets a version for each state that corrections left it in, all with the
        cause `first`. With a damaged series, only the stored findings count. This may fuse, so
        only workers call it. Raises SiteError if the case is gone.
        """
        together: list[str] = []
        while True:
            with self._database.session() as session:
                states, served = _states(session, case_id), served_result(session, case_id)
            if served is None:
                cause = first
            elif served.analysis_ids != ids_of(states[-1]):
                cause = _cause(self.series_of(served), states[-1])
            elif self.is_restored(served):
                cause = Cause.RESTORED_SCAN
            else:
                return served
            if cause not in (Cause.UPGRADE, Cause.RESTORED_SCAN) and together != ids_of(states[-1]):
                together = ids_of(states[-1])
                with suppress(DamagedScanError):
                    together = ids_of(self._analyses.read_together(states[-1]))
                continue
            missing, wanted = (served.answer.missing, states[-1:]) if served else ((), states)
            versions = [fuse_despite_damage(self._analyses, series, missing) for series in wanted]
            with self._database.writing(case_id) as session:
                is_latest = ids_of(latest_analyses(session, case_id)) == ids_of(states[-1])
                if is_latest and _id(served_result(session, case_id)) == _id(served):
                    added = [self.add(session, case_id, fused, cause) for fused in versions]
                    return added[-1]

    def lacking(self) -> list[str]:
        """Return the IDs of the cases that wait for `update`, the newest first.

        Those are cases from an earlier release, and cases whose damaged scans are whole again.
        """
        has_result = select(StoredResult.id).where(StoredResult.case_id == StoredCase.id).exists()
        old = select(StoredCase.id).where(~col(StoredCase.arriving), ~has_result)
        partial = select(StoredResult).where(IS_SERVED, StoredResult.lacks_series)
        with self._database.session() as session:
            old_ids = session.exec(old.order_by(col(StoredCase.created_at).desc())).all()
            partial_results = session.exec(partial).all()
        return [*old_ids, *(each.case_id for each in partial_results if self.is_restored(each))]

    def complete(self) -> None:
        """Give every case that is `lacking` its result now, for a command that counts cases."""
        for case_id in self.lacking():
            with suppress(SiteError):  # it was deleted meanwhile
                self.update(case_id)

    def is_restored(self, result: StoredResult) -> bool:
        """Whether it lacks a series, although all of them can be read now."""
        if result.lacks_series:
            with suppress(SiteError):
                for stored in self.series_of(result):
                    self._analyses.result_of(stored)
                return True
        return False

    def outline_on(self, result: StoredResult, stored: StoredAnalysis) -> NDArray[np.bool_] | None:
        """Return all that a result outlines, on the displayed grid of one series of its case.

        It is None if the result draws no outlines, or none that can be laid on this series. Raises
        as `load` does.
        """
        scan_ids = [each.scan_id for each in self.series_of(result)]
        if stored.scan_id not in scan_ids:
            return None
        labels = self.load(result).labels_on(scan_ids.index(stored.scan_id))
        is_undrawn = result.finding is not False and not result.outlined
        return None if labels is None or is_undrawn else labels > 0

    def served(self, case_id: str) -> StoredResult:
        """Return the result that a case serves. Raises SiteError if it has none."""
        with self._database.session() as session:
            result = served_result(session, case_id)
        if result is None:
            raise SiteError(GONE)
        return result

    def resting_on(self, stored: StoredAnalysis) -> StoredResult | None:
        """The latest result whose only series is this analysis, if there is one."""
        newest_first = reversed(self.of_case(stored.case_id))
        return next((each for each in newest_first if each.analysis_ids == [stored.id]), None)

    def of_case(self, case_id: str, *, with_shadows: bool = False) -> list[StoredResult]:
        """Return every result of a case, oldest first."""
        with self._database.session() as session:
            return results_of(session, case_id, with_shadows=with_shadows)

    def series_of(self, result: StoredResult) -> list[StoredAnalysis]:
        """Return the analyses that it rests on, in its order. Raises SiteError if one is gone."""
        series = self.remaining_series(result)
        if len(series) < len(result.analysis_ids):
            raise SiteError(GONE if result.status == ResultStatus.SERVED else REPLACED)
        return series

    def remaining_series(self, result: StoredResult) -> list[StoredAnalysis]:
        """Return those of its analyses that no late series has replaced, in its order."""
        query = select(StoredAnalysis).where(col(StoredAnalysis.id).in_(result.analysis_ids))
        with self._database.session() as session:
            found = {stored.id: stored for stored in session.exec(query)}
        return [found[each] for each in result.analysis_ids if each in found]

    def load(self, result: StoredResult) -> StudyResult:
        """Read a result with its scans and outlines, to draw or export it. Nothing is worked out.

        Raises DamagedScanError, or SiteError if one of its series is gone.
        """
        answer, stored_series = result.answer, self.series_of(result)
        series = tuple(self._analyses.result_of(stored) for stored in stored_series)
        registrations = {}
        parts: dict[Region, dict[int, NDArray[Any]]] = {region: {} for region in Region}
        for index, stored in enumerate(stored_series):
            if stored.id in result.registrations:
                kept = StoredRegistration.model_validate(result.registrations[stored.id])
                reference = series[answer.reference or 0].scan
                registrations[index] = kept.between(reference, series[index].scan)
            if stored.id in result.outlined:
                for name, numbers in self._scans.result_outlines(stored.scan_id, result.id).items():
                    parts[Region[name]][index] = numbers
        return StudyResult(answer, series, registrations, parts)


def served_result(session: Session, case_id: str) -> StoredResult | None:
    """Return a case's served result. One from an earlier release may have none yet."""
    query = select(StoredResult).where(StoredResult.case_id == case_id, IS_SERVED)
    return session.exec(query).first()


def results_of(session: Session, case_id: str, *, with_shadows: bool = False) -> list[StoredResult]:
    """Every result of a case, oldest first."""
    query = select(StoredResult).where(StoredResult.case_id == case_id)
    if not with_shadows:
        query = query.where(StoredResult.status != ResultStatus.SHADOW)
    return list(session.exec(query.order_by(col(StoredResult.created_at))))


def latest_analyses(session: Session, case_id: str) -> list[StoredAnalysis]:
    """The newest analysis of each series of a case, by position."""
    order = (col(StoredAnalysis.position), col(StoredAnalysis.created_at))
    query = select(StoredAnalysis).where(StoredAnalysis.case_id == case_id).order_by(*order)
    return list({stored.position: stored for stored in session.exec(query)}.values())


def _states(session: Session, case_id: str) -> list[list[StoredAnalysis]]:
    """A case's series by position, as they stood before each correction and as they stand now.

    A correction of several series counts once. Raises SiteError if the case is gone.
    """
    query = select(StoredAnalysis).where(StoredAnalysis.case_id == case_id)
    states: list[dict[int, StoredAnalysis]] = []
    latest: dict[int, StoredAnalysis] = {}
    for stored in session.exec(query.order_by(col(StoredAnalysis.created_at))):
        replaced = latest.get(stored.position)
        if replaced and not (states and states[-1].get(stored.position) is replaced):
            states.append(dict(latest))
        latest[stored.position] = stored
    if not latest:
        raise SiteError(GONE)
    return [[state[position] for position in sorted(state)] for state in (*states, latest)]


def _cause(before: Sequence[StoredAnalysis], after: Sequence[StoredAnalysis]) -> Cause:
    if len(after) != len(before):
        return Cause.LATE_SERIES
    pairs = zip(before, after, strict=True)
    is_corrected = any(old.analysis.supplied != new.analysis.supplied for old, new in pairs)
    return Cause.CORRECTION if is_corrected else Cause.NEW_MODEL


def _columns(answer: StudyAnswer, analyses: Sequence[Analysis], main: int) -> dict[str, Any]:
    """Return the columns of a result that follow from its answer."""
    models = dict.fromkeys(used for each in analyses for used in each.models)
    return {
        **answer.model_dump(include={"finding", "verdict", "headline"}),
        "label": answer.label and our_label(answer.label),
        "models": [used.model_dump(mode="json") for used in models],
        "error_risk": analyses[main].error_risk if analyses else None,
        "answer_json": answer.model_dump(mode="json"),
    }


def ids_of(series: Sequence[StoredAnalysis]) -> list[str]:
    return [stored.id for stored in series]


def _id(result: StoredResult | None) -> str | None:
    return result.id if result else None
