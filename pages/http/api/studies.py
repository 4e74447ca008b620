"""A case's stored result, its earlier versions, other models' answers, and its exports."""

from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, File, Form, HTTPException, UploadFile
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from candidscan.data.vocabulary import Export
from candidscan.inference.analysis import ModelUsed
from candidscan.inference.exports.kinds import study_fields
from candidscan.inference.fusion.answer import StudyAnswer
from candidscan.pages.http.api.analyses import LimitedRoute, as_input_file
from candidscan.pages.http.api.context import Call, Caller, Page, Paging
from candidscan.pages.http.exporting import export_response, wait_for_result
from candidscan.pages.http.faults import stop_if_gone
from candidscan.service.products.posting import PostedAnswer, post_answer
from candidscan.service.storage.tables import Cause, ResultStatus, StoredResult
from candidscan.service.vocabulary import Role

router = APIRouter(tags=["studies"], route_class=LimitedRoute)


class Provenance(BaseModel):
    """Which result an answer is, and where it came from."""

    result_id: str
    version: int = Field(description="From 1 in each case.")
    status: ResultStatus = Field(description="One result of each case is `served`.")
    cause: Cause = Field(description="Why it was made.")
    created_at: datetime
    model: str = Field(description="Its name, and the start of its hash or a product's version.")
    models: list[ModelUsed] = Field(description="All that took part.")
    analysis_ids: list[str] = Field(description="The answer names a series by its index here.")


class ResultOut(StudyAnswer, Provenance):
    id: str = Field(description="The same as `result_id`.")


class ResultPage(Page[ResultOut]):
    no_answer: dict[str, str] = Field(
        description="For an admin: the products that gave this received study none, and why."
    )


def _require_admin(call: Call) -> None:
    call.user.require(Role.ADMIN)


@router.get("/cases/{case_id}/study")
def get_study(call: Call, case_id: str) -> dict[str, Any]:
    """The served result: the fields of `analyze --study --json`, and those of its provenance."""
    result = _served(call, case_id)
    series = (stored.analysis for stored in call.site.results.series_of(result))
    return study_fields(result.answer, series) | _provenance(result).model_dump(mode="json")


@router.get("/cases/{case_id}/results")
def list_results(call: Call, window: Paging, case_id: str) -> ResultPage:
    """Every result of the case, oldest first. An admin also gets shadow models' and products'."""
    _served(call, case_id, to_compare=True)
    is_admin = call.user.is_at_least(Role.ADMIN)
    results = call.site.results.of_case(case_id, with_shadows=is_admin)
    items = [_described(result) for result in results[window.offset :][: window.limit]]
    no_answer = call.site.products.problems_of_case(call.user, case_id) if is_admin else {}
    return ResultPage(**dict(window.page(items, len(results))), no_answer=no_answer)


@router.post("/cases/{case_id}/results", status_code=201, dependencies=[Depends(_require_admin)])
def add_result(
    call: Call,
    request: Request,
    case_id: str,
    model: Annotated[str, Form(description="The name of a registered product.")],
    finding: Annotated[bool, Form(description="Whether it found a lesion.")],
    version: Annotated[str, Form(description="The product's software version.")] = "",
    label: Annotated[str, Form(max_length=200, description="The type of tumour.")] = "",
    mask: Annotated[UploadFile | None, File(description="NIfTI, NRRD, DICOM SEG or PNG.")] = None,
    series: Annotated[int | None, Form(ge=0, description="The mask's series, from 0.")] = None,
) -> ResultOut:
    """Store a product's answer. Sending its latest one again returns that, so a retry is safe."""
    site, served = call.site, _served(call, case_id, to_compare=True)
    file = as_input_file(mask) if mask else None
    posted = PostedAnswer(f"{model} {version}", finding, label, file, series)
    main = site.results.series_of(served)[served.answer.reference or 0]
    with site.turn_to_export(call.user, main, partial(stop_if_gone, request)):
        return _described(post_answer(site, call.user, served, posted))


@router.get("/cases/{case_id}/study/export/{kind}", response_class=Response)
def get_study_export(
    call: Call, request: Request, case_id: str, kind: Literal["pdf", "json", "mask"]
) -> Response:
    """`mask` is a label map on the reference series' grid: 1 core, 2 rest of the abnormality."""
    response = export_response(call.site, request, Export(kind), _served(call, case_id))
    if response is None:
        raise HTTPException(404, "Not found.")
    return response


def _served(call: Caller, case_id: str, *, to_compare: bool = False) -> StoredResult:
    case = call.site.cases.open(call.user, case_id, to_compare=to_compare)
    if case is None:
        raise HTTPException(404, "Not found.")
    return wait_for_result(call.site, call.user, case)


def _described(result: StoredResult) -> ResultOut:
    return ResultOut(id=result.id, **dict(_provenance(result)), **dict(result.answer))


def _provenance(result: StoredResult) -> Provenance:
    return Provenance.model_validate(result.model_dump() | {"result_id": result.id})
