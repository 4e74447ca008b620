"""Filing, listing and deciding reports."""

from datetime import datetime
from typing import Annotated, Literal, Self

from fastapi import APIRouter, HTTPException, Path
from pydantic import BaseModel, Field, model_validator

from candidscan.pages.http.api.context import LARGEST_NUMBER, Call, Caller, Page, Paging
from candidscan.review.readings import Reading
from candidscan.review.reports.decisions import Seen
from candidscan.review.reports.filing import LONGEST_COMMENT, NO_RESULT, Claim
from candidscan.review.reports.identifiers import identifiers_in
from candidscan.review.reports.queue import Filters
from candidscan.service.errors import SiteError
from candidscan.service.storage.review_tables import Report
from candidscan.service.vocabulary import Priority, ReportStatus, Role

router = APIRouter(tags=["reports"])
Number = Annotated[int, Path(ge=1, le=LARGEST_NUMBER)]


class ReportIn(Claim, frozen=True, extra="forbid"):
    case_id: str | None = None
    result_id: str | None = Field(default=None, description="By default, the case's latest.")
    analysis_id: str | None = Field(default=None, description="Names one series of the study.")

    @model_validator(mode="after")
    def _names_a_case(self) -> Self:
        if self.case_id is None and (self.analysis_id is None or self.result_id):
            raise ValueError("Give case_id")
        return self


class ReportOut(Claim, frozen=True):
    id: int
    case_id: str
    result_id: str | None
    analysis_id: str = Field(description="The series that it names, or else the study's main one.")
    names_series: bool
    created_at: datetime
    status: ReportStatus
    priority: Priority
    true_label: Reading | None = Field(description="What the reviewer found.")
    reply: str
    decided_at: datetime | None
    version: int
    imported: bool = Field(description="Made from an imported diagnosis, and not by a person.")
    possible_identifiers: list[str] = Field(description="What the comment seems to hold.")


class Decision(BaseModel, extra="forbid"):
    version: int = Field(description="As you last read it. Another answers 409.")
    status: Literal[ReportStatus.CONFIRMED, ReportStatus.DISMISSED]
    true_label: Reading | None = Field(description="What the study shows; null if you cannot tell.")
    reply: str = Field(default="", max_length=LONGEST_COMMENT)


@router.post("/reports", status_code=201)
def file_report(call: Call, report: ReportIn) -> ReportOut:
    """On a case that you may open. Sending it again returns the first report.

    With `analysis_id` alone, it is about the latest result that holds that analysis.
    """
    reports, claim = call.site.reports, Claim.model_validate(report.model_dump())
    if report.case_id is None:
        stored = call.analysis(report.analysis_id or "")
        return _out(call, reports.file_on_series(call.user, stored, claim))
    if call.site.cases.open(call.user, report.case_id) is None:
        raise HTTPException(404, "Not found.")
    results = call.site.results.of_case(report.case_id)
    results = [each for each in results if report.result_id in (None, each.id)]
    if not results:
        raise SiteError("This case has no such result." if report.result_id else NO_RESULT)
    return _out(call, reports.file(call.user, results[-1], claim, report.analysis_id))


@router.get("/reports")
def list_reports(call: Call, window: Paging, status: ReportStatus | None = None) -> Page[ReportOut]:
    """By number: your own, or everyone's for a reviewer."""
    queue, filters = call.site.queue, Filters(statuses=(status,) if status else ())
    rows, total = queue.page(call.user, filters, skip=window.offset, count=window.limit)
    if rows and call.user.is_at_least(Role.REVIEWER):
        call.site.audit_log.add(call.user, "listed", f"reports {rows[0].id} to {rows[-1].id}")
    return window.page(list(map(_described, rows, call.site.reports.series_to_show(rows))), total)


@router.get("/reports/{number}")
def get_report(call: Call, number: Number) -> ReportOut:
    return _out(call, _visible(call, number))


@router.delete("/reports/{number}", status_code=204)
def withdraw_report(call: Call, number: Number) -> None:
    """Your own, for good, whether or not it is decided."""
    _visible(call, number)
    call.site.reports.withdraw(call.user, number)


@router.post("/reports/{number}/decision")
def decide_report(call: Call, number: Number, decision: Decision) -> ReportOut:
    """For reviewers. It answers 422 while a second read is awaited, or if it contradicts itself."""
    _visible(call, number)
    seen = Seen(number, decision.version)
    return _out(
        call,
        call.site.triage.decide(
            call.user, seen, decision.status, decision.true_label, decision.reply
        ),
    )


def _visible(call: Caller, number: int) -> Report:
    report = call.site.reports.numbered(number)
    if report is None or (report.imported and not call.user.is_at_least(Role.REVIEWER)):
        raise HTTPException(404, "Not found.")
    (analysis_id,) = call.site.reports.series_to_show([report])
    call.analysis(analysis_id)  # answers 404 unless the user may see it
    call.site.reports.note_seen(call.user, report)
    return report


def _out(call: Caller, report: Report) -> ReportOut:
    return _described(report, *call.site.reports.series_to_show([report]))


def _described(report: Report, analysis_id: str) -> ReportOut:
    added = {
        "analysis_id": analysis_id,
        "names_series": report.analysis_id is not None,
        "reply": report.sent_reply,
        "possible_identifiers": identifiers_in(report.comment),
    }
    return ReportOut.model_validate(report.model_dump() | added)
