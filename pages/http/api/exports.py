"""An admin's downloads: tables that are safe in a spreadsheet, and the governance report."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query
from starlette.responses import Response

from candidscan.data.tables.spreadsheet import frame_text
from candidscan.pages.http.api.context import PREFIX, Call
from candidscan.review.governance.governance_report import make_governance_report
from candidscan.review.governance.layout.formats import MEDIA_TYPES, Format, governance_file
from candidscan.review.reports.queue import Filters
from candidscan.review.statistics.models import find_model
from candidscan.review.statistics.period import Period
from candidscan.service.vocabulary import Role

router = APIRouter(tags=["exports"])
Table = Literal["reports", "patterns", "audit-log"]
Model = Annotated[
    str | None, Query(description="A model or outside product. By default, the served answers.")
]


def export_url(table: Table, model: str | None = None) -> str:
    return f"{PREFIX}/exports/{table}.csv" + (f"?{urlencode({'model': model})}" if model else "")


def governance_url(period: Period, kind: Format, model: str | None = None) -> str:
    asked = {"from": period.first, "to": period.last, "time_zone": period.time_zone, "model": model}
    return f"{PREFIX}/governance/report.{kind}?" + urlencode({k: v for k, v in asked.items() if v})


@router.get(
    "/governance/report.{kind}",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}}},
)
def export_governance_report(
    call: Call,
    kind: Format,
    first: Annotated[str | None, Query(alias="from", description="Such as 2026-03-01.")] = None,
    last: Annotated[str | None, Query(alias="to", description="The day is included.")] = None,
    time_zone: str = "UTC",
    model: Model = None,
) -> Response:
    """For admins. Without dates, it covers all time."""
    call.user.require(Role.ADMIN)
    period, database = Period.of(first, last, time_zone), call.site.database
    model = find_model(database, model) if model else None
    name, content = governance_file(
        make_governance_report(call.user, database, period, model), kind
    )
    call.site.audit_log.add(call.user, "downloaded", name)
    return _attachment(name, content, MEDIA_TYPES[kind])


@router.get(
    "/exports/{table}.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}}
)
def export_table(call: Call, table: Table, model: Model = None) -> Response:
    """For admins."""
    site, admin = call.site, call.user
    admin.require(Role.ADMIN)
    model = find_model(site.database, model) if model else None
    if table == "audit-log":
        frame = site.audit_log.search(admin)
    elif table == "patterns":
        frame = site.patterns.ranked(admin, model=model)
    elif model:
        frame = site.queue.beside(admin, model)
    else:
        frame = site.queue.with_comments(admin, Filters())
    site.audit_log.add(admin, "downloaded", table)
    name = f"{'simulated-' if site.simulated else ''}{table}.csv"
    # The byte order mark makes Excel read it as UTF-8.
    return _attachment(name, frame_text(frame).encode("utf-8-sig", "replace"), "text/csv")


def _attachment(name: str, content: bytes, media_type: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    return Response(content, headers=headers, media_type=media_type)
