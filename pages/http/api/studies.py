"""A case's stored result, its earlier versions, and its exports."""

from datetime import datetime
from typing import Any, Literal

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from candidscan.data.vocabulary import Export
from candidscan.inference.analysis import ModelUsed
from candidscan.inference.exports.kinds import study_fields
from candidscan.inference.fusion.answer import StudyAnswer
from candidscan.pages.http.api.context import Call, Caller, Page, Paging
from candidscan.pages.http.exporting import export_response, wait_for_result
from candidscan.service.storage.tables import Cause, ResultStatus, StoredResult
from candidscan.service.vocabulary import Role

router = APIRouter(tags=["studies"])


class Provenance(BaseModel):
    """Which result an answer is, and where it came from."""

    result_id: str
    version: int = Field(description="From 1 in each case.")
    status: ResultStatus = Field(description="One result of each case is `served`.")
    cause: Cause = Field(description="Why it was made.")
    created_at: datetime
    model: str = Field(description="The one that gave it: its name and the start of its hash.")
    models: list[ModelUsed] = Field(description="All that took part.")
    analysis_ids: list[str] = Field(description="The answer names a series by its index here.")


class ResultOut(StudyAnswer, Provenance):
    id: str = Field(description="The same as `result_id`.")


@router.get("/cases/{case_id}/study")
def get_study(call: Call, case_id: str) -> dict[str, Any]:
    """The served result: the fields of `analyze --study --json`, and those of its provenance."""
    result = _served(call, case_id)
    series = (stored.analysis for stored in call.site.results.series_of(result))
    return study_fields(result.answer, series) | _provenance(result).model_dump(mode="json")


@router.get("/cases/{case_id}/results")
def list_results(call: Call, window: Paging, case_id: str) -> Page[ResultOut]:
    """Every result of the case, oldest first."""
    _served(call, case_id)
    results = call.site.results.of_case(case_id, with_shadows=call.user.is_at_least(Role.ADMIN))
    items = [
        ResultOut(id=result.id, **dict(_provenance(result)), **dict(result.answer))
        for result in results[window.offset :][: window.limit]
    ]
    return window.page(items, len(results))


@router.get("/cases/{case_id}/study/export/{kind}", response_class=Response)
def get_study_export(
    call: Call, request: Request, case_id: str, kind: Literal["pdf", "json", "mask"]
) -> Response:
    """`mask` is a label map on the reference series' grid: 1 core, 2 rest of the abnormality."""
    response = export_response(call.site, request, Export(kind), _served(call, case_id))
    if response is None:
        raise HTTPException(404, "Not found.")
    return response


def _served(call: Caller, case_id: str) -> StoredResult:
    case = call.site.cases.open(call.user, case_id)
    if case is None:
        raise HTTPException(404, "Not found.")
    return wait_for_result(call.site, call.user, case)


def _provenance(result: StoredResult) -> Provenance:
    return Provenance.model_validate(result.model_dump() | {"result_id": result.id})
