"""Uploading scans, and reading or deleting their analyses."""

import io
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Annotated, Any

from fastapi import APIRouter, File, Form, HTTPException, UploadFile
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException as RouteError
from starlette.requests import Request
from starlette.responses import Response

from candidscan.data.errors import OptionError
from candidscan.data.limits import COARSEST_MM, FINEST_MM, MAX_BYTES
from candidscan.data.readers.files import InputFile
from candidscan.data.vocabulary import Plane, Sequence
from candidscan.inference.supplied import GivenSequences, Supplied
from candidscan.pages.http.api.answers import AnalysisOut, analysis_out
from candidscan.pages.http.api.context import PREFIX, Call, Caller, Page, Paging
from candidscan.pages.http.api.jobs import JobOut, job_out
from candidscan.pages.http.faults import stop_if_gone
from candidscan.service.errors import ServerError, SiteError
from candidscan.service.jobs.inbox import LONGEST_REFERENCE, Order
from candidscan.service.jobs.jobs import failure_of
from candidscan.service.jobs.receipts import collect_receipt
from candidscan.service.storage.audit_log import SAW_ANSWER
from candidscan.service.storage.disk import NO_FILES
from candidscan.service.storage.encryption import Key
from candidscan.service.storage.queue_tables import Job
from candidscan.service.vocabulary import Consent

Distance = Annotated[float | None, Form(ge=FINEST_MM, le=COARSEST_MM)]


class LimitedRoute(APIRoute):
    """Refuses a body that is too large before any of it is read."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def limited(request: Request) -> Response:
            if "transfer-encoding" in request.headers:
                raise HTTPException(411, "Send a Content-Length.")
            if int(request.headers.get("content-length", 0)) > MAX_BYTES:
                raise HTTPException(413, f"An upload holds at most {MAX_BYTES >> 30} GB.")
            try:
                return await handle(request)
            except RouteError as error:
                # FastAPI blames the client when the body's temporary file has no room.
                if isinstance(error.__cause__, OSError):
                    raise error.__cause__ from None
                raise

        return limited


router = APIRouter(tags=["analyses"], route_class=LimitedRoute)


class Correction(BaseModel, extra="forbid"):
    sequence: Sequence | None = Field(description="Null lets it be recognized again.")


class Uploaded(BaseModel):
    analyses: list[AnalysisOut]
    errors: list[str] = Field(description="Files that could not be read, each with its cause.")
    skipped: list[str] = Field(description="Files that are not scans.")


@router.post(
    "/analyses",
    status_code=201,
    response_model=None,
    responses={201: {"model": Uploaded}, 202: {"model": JobOut}},
)
def upload(
    call: Call,
    request: Request,
    response: Response,
    files: Annotated[list[UploadFile], File(description="Up to 1,000; zip a larger study.")],
    consent: Annotated[Consent, Form()] = Consent.PRIVATE,
    sequence: Annotated[Sequence | None, Form()] = None,
    sequence_of: Annotated[
        list[str] | None, Form(description="NAME=SEQUENCE, for one file or DICOM series number.")
    ] = None,
    after_treatment: Annotated[bool, Form()] = False,
    child: Annotated[bool, Form()] = False,
    pixel_mm: Distance = None,
    slice_mm: Distance = None,
    plane: Annotated[Plane | None, Form()] = None,
    reference: Annotated[
        str,
        Form(
            max_length=LONGEST_REFERENCE,
            description="Your own name for it. Only a keyed hash is kept.",
        ),
    ] = "",
    wait: Annotated[bool, Form(description="False answers 202 with a job, at once.")] = True,
) -> Uploaded | JobOut:
    """Analyse each series. It answers 422 if none could be read, and 429 if the queue is full."""
    supplied = Supplied(
        sequence=sequence,
        after_treatment=after_treatment,
        child=child,
        pixel_mm=pixel_mm,
        slice_mm=slice_mm,
        plane=plane,
    )
    try:
        GivenSequences(sequence_of or [])
    except OptionError as error:
        raise HTTPException(422, f"sequence_of: {error}.") from error
    key = Key.generate()
    order = Order(
        supplied=supplied,
        sequence_of=sequence_of or [],
        consent=consent,
        reference=reference,
        receipt_for=key.public if wait else None,
    )
    job = call.site.inbox.take_upload(
        call.user,
        order,
        list(map(as_input_file, files)),
        watch=partial(stop_if_gone, request),
        sent_bytes=sum(each.size or 0 for each in files),
    )
    if wait:
        return _answer(call, request, job, key)
    response.status_code, response.headers["Location"] = 202, f"{PREFIX}/jobs/{job.id}"
    return job_out(call, job)


def _answer(call: Caller, request: Request, job: Job, key: Key) -> Uploaded:
    try:
        job = call.site.jobs.wait_for(call.user, job, lambda _: stop_if_gone(request))
    except SiteError:
        call.site.jobs.cancel(call.user, job.id)
        raise
    receipt = collect_receipt(call.site.spool, job.id, key)
    errors = list(map(str, receipt.received.errors)) if receipt else []
    if receipt and not receipt.analysis_ids:
        raise HTTPException(422, "; ".join(errors))
    if (failure := failure_of(job)) or receipt is None:
        raise failure or ServerError(NO_FILES)
    return Uploaded(
        analyses=[analysis_out(call, call.analysis(each)) for each in receipt.analysis_ids],
        errors=[*errors, *receipt.unused_names],
        skipped=list(map(str, receipt.skipped)),
    )


@router.get("/analyses")
def list_analyses(call: Call, window: Paging) -> Page[AnalysisOut]:
    """Your own, oldest first."""
    rows, total = call.site.analyses.owned(call.user, skip=window.offset, count=window.limit)
    return window.page([analysis_out(call, stored) for stored in rows], total)


@router.get("/analyses/{analysis_id}")
def get_analysis(call: Call, analysis_id: str) -> AnalysisOut:
    """Your own; for a reviewer, also one that was reported."""
    call.site.audit_log.saw(call.user, SAW_ANSWER, stored := call.analysis(analysis_id))
    return analysis_out(call, stored)


@router.patch("/analyses/{analysis_id}")
def correct_analysis(call: Call, analysis_id: str, correction: Correction) -> AnalysisOut:
    """Analyse your series again with another sequence. The answer has a new ID."""
    stored = call.analysis(analysis_id)
    if call.site.cases.get(call.user, stored.case_id) is None:
        raise HTTPException(404, "Not found.")
    call.site.analyses.correct([stored], sequence=correction.sequence)
    call.site.update_case(call.user, stored.case_id)
    case = call.site.cases.get(call.user, stored.case_id)
    if case is None:
        raise HTTPException(404, "Not found.")
    return analysis_out(call, case.series[stored.position])


@router.post("/analyses/{analysis_id}/confirmation", status_code=204)
def confirm_result(call: Call, analysis_id: str) -> None:
    """Say that your result is right."""
    reports, stored = call.site.reports, call.analysis(analysis_id)
    reports.confirm_result(call.user, reports.result_holding(stored), stored.id)


@router.delete("/cases/{case_id}", status_code=204)
def delete_case(call: Call, case_id: str) -> None:
    """For good, with its analyses, reports and place in any training set."""
    if not call.site.cases.delete(call.user, case_id):
        raise HTTPException(404, "Not found.")


def as_input_file(upload: UploadFile) -> InputFile:
    """It stays in its temporary file while the upload waits for a turn."""
    name, content = upload.filename or "file", cache(upload.file.read)
    return InputFile(name, lambda: io.BytesIO(content()), chosen="/" not in name)
