"""One answer for a case of several series, and its exports."""

import mimetypes
from functools import partial
from typing import Any, Literal

from fastapi import APIRouter, HTTPException
from starlette.requests import Request
from starlette.responses import Response

from candidscan.data.errors import UnreadableError
from candidscan.data.vocabulary import Export
from candidscan.inference.exports.kinds import NO_FIELD_ACCURACY, export, study_fields
from candidscan.pages.http.api.context import Call, Caller
from candidscan.pages.http.departure import stop_if_gone
from candidscan.pages.transparency.field import public_field
from candidscan.service.errors import SiteError
from candidscan.service.intake.cases import UserCase
from candidscan.service.patients.follow_ups import study_change

router = APIRouter(tags=["studies"])


@router.get("/cases/{case_id}/study")
def get_study(call: Call, request: Request, case_id: str) -> dict[str, Any]:
    """The fields that `candidscan analyze --study --json` prints, and each series' analysis ID."""
    case = _opened(call, case_id)
    with call.site.turn_to_export(call.user, case.main_series, partial(stop_if_gone, request)):
        answer = call.site.studies.of(case.series).answer
        fields = study_fields(answer, (stored.analysis for stored in case.series))
    return fields | {"analysis_ids": [stored.id for stored in case.series]}


@router.get("/cases/{case_id}/study/export/{kind}", response_class=Response)
def get_study_export(
    call: Call, request: Request, case_id: str, kind: Literal["pdf", "json", "mask"]
) -> Response:
    """`mask` is a label map on the reference series' grid: 1 core, 2 rest of the abnormality."""
    site, case = call.site, _opened(call, case_id)
    main, code = case.main_series, case.row.code
    change = study_change(site, call.user, case) if kind == "pdf" else []
    with site.turn_to_export(call.user, main, partial(stop_if_gone, request)):
        study = site.studies.of(case.series)
        cards = [card for each in case.series for card in site.analyses.cards_of(each.analysis)]
        accuracy = kind == "pdf" and public_field(site).words(main.model)
        try:
            files = export(
                Export(kind),
                study,
                cards,
                f"case {code}",
                field_accuracy=accuracy or NO_FIELD_ACCURACY,
                change=change,
            )
        except UnreadableError as error:
            raise SiteError(f"Sorry, {error.cause}.") from error
    if not files:
        raise HTTPException(404, "Not found.")
    name = f"{code}-study{files[0].suffix}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
    return Response(files[0].content, headers=headers, media_type=media_type)


def _opened(call: Caller, case_id: str) -> UserCase:
    if case := call.site.cases.open(call.user, case_id):
        return case
    raise HTTPException(404, "Not found.")
