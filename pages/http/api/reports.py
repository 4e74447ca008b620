"""Filing, listing and deciding reports."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Path
from pydantic import BaseModel, Field

from candidscan.pages.http.api.context import LARGEST_NUMBER, Call, Caller, Page, Paging
from candidscan.review.readings import Reading
from candidscan.review.reports.decisions import Seen
from candidscan.review.reports.filing import LONGEST_COMMENT, Claim
from candidscan.review.reports.identifiers import identifiers_in
from candidscan.review.reports.queue import Filters
from candidscan.service.storage.audit_log import SAW_ANSWER
from candidscan.service.storage.review_tables import Report
from candidscan.service.vocabulary import Priority, ReportStatus, Role

router = APIRouter(tags=["reports"])
Number = Annotated[int, Path(ge=1, le=LARGEST_NUMBER)]


class ReportIn(Claim, frozen=True, extra="forbid"):
    analysis_id: str


class ReportOut(Claim, frozen=True):
    id: int
    analysis_id: str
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
    true_label: Reading | None = Field(description="What the scan shows; null if you cannot tell.")
    reply: str = Field(default="", max_length=LONGEST_COMMENT)


@router.post("/reports", status_code=201)
def file_report(call: Call, report: ReportIn) -> ReportOut:
    """On an analysis of a case that you may open. Sending it again returns the first report."""
    return _out(call.site.reports.file(call.user, call.analysis(report.analysis_id), report))


@router.get("/reports")
def list_reports(call: Call, window: Paging, status: ReportStatus | None = None) -> Page[ReportOut]:
    """By number: your own, or everyone's for a reviewer."""
    queue, filters = call.site.queue, Filters(statuses=(status,) if status else ())
    rows, total = queue.page(call.user, filters, skip=window.offset, count=window.limit)
    if rows and call.user.is_at_least(Role.REVIEWER):
        call.site.audit_log.add(call.user, "listed", f"reports {rows[0].id} to {rows[-1].id}")
    return window.page(list(map(_out, rows)), total)


@router.get("/reports/{number}")
def get_report(call: Call, number: Number) -> ReportOut:
    return _out(_visible(call, number))


@router.delete("/reports/{number}", status_code=204)
def withdraw_report(call: Call, number: Number) -> None:
    """Your own, for good, whether or not it is decided."""
    _visible(call, number)
    call.site.reports.withdraw(call.user, number)


@router.post("/reports/{number}/decision")
def decide_report(call: Call, number: Number, decision: Decision) -> ReportOut:
    """For reviewers. It answers 422 while the report awaits its blind second read."""
    _visible(call, number)
    seen = Seen(number, decision.version)
    return _out(
        call.site.triage.decide(
            call.user, seen, decision.status, decision.true_label, decision.reply
        )
    )


def _visible(call: Caller, number: int) -> Report:
    report = call.site.reports.numbered(number)
    if report is None or (report.imported and not call.user.is_at_least(Role.REVIEWER)):
        raise HTTPException(404, "Not found.")
    call.site.audit_log.saw(call.user, SAW_ANSWER, call.analysis(report.analysis_id))
    return report


def _out(report: Report) -> ReportOut:
    found = {"possible_identifiers": identifiers_in(report.comment)}
    return ReportOut.model_validate(report.model_dump() | found | {"reply": report.sent_reply})
