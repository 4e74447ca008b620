"""DICOMweb's Store transaction, STOW-RS (PS3.18 10.5)."""

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from candidscan.data.limits import MAX_FILES
from candidscan.pages.http.api.context import Call, Caller
from candidscan.service.pacs.channels.store_request import StoreRequest
from candidscan.service.pacs.channels.transfer import (
    MAX_OBJECT_BYTES,
    NO_MEMORY,
    TOO_LARGE,
    Failure,
    Transfer,
)
from candidscan.service.vocabulary import Channel

DICOM_JSON = "application/dicom+json"
WRONG_TYPE = 'Send multipart/related; type="application/dicom", with no Content-Encoding.'
MALFORMED = "The multipart body is empty, malformed or cut short."
DESCRIPTION: dict[str, Any] = {
    "responses": {
        status: {"description": words, "content": {DICOM_JSON: {}}}
        for status, words in (
            (200, "Every file was taken."),
            (202, "Some files were refused."),
            (409, "Every file was refused."),
            (503, "The server could not store a file. Send them all again."),
        )
    },
    "response_class": Response,
    "openapi_extra": {"requestBody": {"required": True, "content": {"multipart/related": {}}}},
}
Reference = Annotated[
    str, Query(max_length=200, description="Your own name for it. Only a keyed hash is kept.")
]

router = APIRouter(prefix="/dicomweb", tags=["dicomweb"])


@router.post("/studies", **DESCRIPTION)
async def store_instances(call: Call, request: Request, reference: Reference = "") -> Response:
    """STOW-RS. The studies belong to the site, like those that a PACS sends by C-STORE."""
    return await _store(call, request, reference, None)


@router.post("/studies/{study_uid}", **DESCRIPTION)
async def store_instances_of_study(
    call: Call, request: Request, study_uid: str, reference: Reference = ""
) -> Response:
    """STOW-RS. A file of another study is refused."""
    return await _store(call, request, reference, study_uid)


async def _store(call: Caller, request: Request, reference: str, study: str | None) -> Response:
    site, is_whole = call.site, False
    transfer = Transfer(
        site.inbox,
        Channel.STOW,
        site.quiet,
        sender=call.user.id,
        reference=reference,
        account=call.user,
    )
    store = StoreRequest(transfer, study)
    try:
        parts = _Parts(_boundary(request))
        async for chunk in request.stream():
            for content in parts.completed_by(chunk):
                await run_in_threadpool(store.add, content)
        is_whole = parts.has_ended and parts.count > 0
    except (FormParserError, ClientDisconnect):
        pass
    finally:
        await run_in_threadpool(transfer.end, in_good_order=is_whole)
    if not is_whole:
        raise HTTPException(400, MALFORMED)
    retry = {"Retry-After": "60"} if transfer.is_broken else None
    return JSONResponse(store.answer(), store.http_status, retry, DICOM_JSON)


def _boundary(request: Request) -> bytes:
    kind, options = parse_options_header(request.headers.get("content-type"))
    inner = options.get(b"type", b"application/dicom").lower()
    is_packed = request.headers.get("content-encoding", "identity").lower() != "identity"
    if (kind.strip(), inner) != (b"multipart/related", b"application/dicom") or is_packed:
        raise HTTPException(415, WRONG_TYPE)
    if not options.get(b"boundary"):
        raise HTTPException(400, "The Content-Type names no boundary.")
    return options[b"boundary"]


class _Parts:
    """A multipart body, of which only the part in transit is held."""

    def __init__(self, boundary: bytes) -> None:
        self.count, self.has_ended = 0, False
        self._content: bytearray | Failure = bytearray()
        self._completed: list[bytes | Failure] = []
        self._parser = MultipartParser(
            boundary,
            {"on_part_data": self._extend, "on_part_end": self._complete, "on_end": self._end},
        )

    def completed_by(self, chunk: bytes) -> Iterator[bytes | Failure]:
        """A Failure stands for a part that could not be held."""
        self._parser.write(chunk)
        while self._completed:
            if self.count == MAX_FILES:
                raise HTTPException(413, f"A request holds at most {MAX_FILES:,} files.")
            self.count += 1
            yield self._completed.pop(0)

    def _extend(self, data: bytes, start: int, end: int) -> None:
        if isinstance(self._content, Failure):
            return
        if len(self._content) + end - start > MAX_OBJECT_BYTES:
            self._content = TOO_LARGE
            return
        try:
            self._content += data[start:end]
        except MemoryError:
            self._content = NO_MEMORY

    def _complete(self) -> None:
        content, self._content = self._content, bytearray()
        try:
            self._completed.append(content if isinstance(content, Failure) else bytes(content))
        except MemoryError:
            self._completed.append(NO_MEMORY)

    def _end(self) -> None:
        self.has_ended = True
