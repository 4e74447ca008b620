"""Sending by STOW-RS (PS3.18 10.5), one object in each request.

dicomweb-client hides the status, and gives the same empty answer for a login page as for success.
"""

import secrets
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import partial
from http import HTTPStatus

import httpx2
from pydicom import Dataset

from candidscan.inference.exports.dicom import encoded
from candidscan.service.jobs.jobs import TryLaterError
from candidscan.service.pacs.sending.destination import (
    BROKE_OFF,
    DUPLICATE,
    Destination,
    RefusedError,
    Store,
)
from candidscan.service.pacs.sending.settings import SendSettings
from candidscan.service.pacs.sending.stow_receipt import StowReceipt

NO_SUCH_STUDY = "2.25.0"
OF_ONE_OBJECT = (400, 408, 409, 413, 415, 422)
ALREADY_STORED = (DUPLICATE, 0xB00E)
"""Failure reasons. The second is how Azure's DICOM service says that it has the object."""
MAX_ANSWER_BYTES = 1024**2
NOT_LISTED = "its answer (HTTP {}) does not list it as stored"
UNREACHABLE = "The PACS cannot be reached, broke off, or did not answer in time."
NO_TLS = "TLS with the PACS failed: check both sides' certificates."
NOT_ALLOWED = "The PACS refused the credentials (HTTP {}). Check the CANDIDSCAN_SEND_ variables."
REDIRECTED = "The PACS redirects (HTTP {}), which is never followed. Give its final address."
NOT_DICOMWEB = "The destination did not answer as a DICOMweb service (HTTP {})."
FAULT = "The PACS is busy or has a fault (HTTP {})."


@contextmanager
def connected(to: Destination, settings: SendSettings) -> Iterator[Store]:
    """Hold one HTTP session for the block. Raises ServerError for a bad TLS file."""
    with _client(to, settings) as client:
        yield partial(_store, client)


def check(to: Destination, settings: SendSettings) -> list[str]:
    """Send a search that finds nothing. It cannot tell what is refused. Raises TryLaterError."""
    with _client(to, settings) as client:
        response = client.get("studies", params={"StudyInstanceUID": NO_SUCH_STUDY})
    if not _is_plain_success(response):
        raise _failure(response)
    return []


@contextmanager
def _client(to: Destination, settings: SendSettings) -> Iterator[httpx2.Client]:
    headers = {"Accept": "application/dicom+json", "Accept-Encoding": "identity"}
    if token := settings.token.get_secret_value():
        headers["Authorization"] = f"Bearer {token}"
    basic = (settings.user, settings.password.get_secret_value())
    try:
        with httpx2.Client(
            base_url=str(to),
            headers=headers,
            auth=basic if settings.user and not token else None,
            verify=settings.tls(),
            timeout=settings.timeout_seconds,
            follow_redirects=False,
            trust_env=False,
        ) as client:
            yield client
    except httpx2.RequestError as error:
        raise TryLaterError(NO_TLS if _is_of_tls(error) else UNREACHABLE) from error


def _is_of_tls(error: BaseException | None) -> bool:
    if error is None or isinstance(error, ssl.SSLError):
        return error is not None
    return _is_of_tls(error.__cause__ or error.__context__)


def _store(client: httpx2.Client, dataset: Dataset) -> None:
    boundary = secrets.token_hex(16)
    head, tail = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n", f"\r\n--{boundary}--"
    media_type = f'multipart/related; type="application/dicom"; boundary={boundary}'
    body = head.encode() + encoded(dataset) + tail.encode()
    try:
        response, receipt = _post(client, body, media_type)
    except (httpx2.ConnectError, httpx2.ConnectTimeout):
        raise
    except httpx2.RequestError as error:
        if _is_of_tls(error):
            raise
        raise RefusedError(BROKE_OFF) from error
    _require_stored(dataset.SOPInstanceUID, response, receipt)


def _post(
    client: httpx2.Client, body: bytes, media_type: str
) -> tuple[httpx2.Response, StowReceipt]:
    headers, answer = {"Content-Type": media_type}, b""
    with client.stream("POST", "studies", content=body, headers=headers) as response:
        for piece in response.iter_bytes():
            answer += piece
            if len(answer) > MAX_ANSWER_BYTES:
                return response, StowReceipt()
    return response, StowReceipt.parse(answer)


def _require_stored(instance_uid: str, response: httpx2.Response, receipt: StowReceipt) -> None:
    """A status alone proves nothing: the answer must name the object (PS3.18 10.5.3.3)."""
    status = response.status_code
    if _asks_to_wait(response):
        raise _failure(response)
    for named in (instance_uid, ""):
        if named in receipt.failed:
            reason = receipt.failed[named]
            if reason in ALREADY_STORED:
                return
            raise RefusedError.of(reason) if reason else RefusedError(f"HTTP {status}")
    if response.is_success and instance_uid in receipt.stored:
        return
    if response.is_success and "html" not in response.headers.get("Content-Type", ""):
        raise RefusedError(NOT_LISTED.format(status))
    if status in OF_ONE_OBJECT:
        raise RefusedError(f"HTTP {status}")
    if response.is_server_error:
        raise RefusedError(f"it is busy or has a fault (HTTP {status})")
    raise _failure(response)


def _asks_to_wait(response: httpx2.Response) -> bool:
    has_pause = response.is_server_error and "Retry-After" in response.headers
    return has_pause or response.status_code == HTTPStatus.TOO_MANY_REQUESTS


def _seconds_to_wait(response: httpx2.Response) -> float:
    """Read Retry-After, which is seconds or a date (RFC 9110 10.2.3)."""
    stated = response.headers.get("Retry-After", "").strip()
    with suppress(ValueError, OverflowError):
        if stated.isdecimal():
            return float(stated)
        return parsedate_to_datetime(stated).timestamp() - time.time()
    return 0


def _is_plain_success(response: httpx2.Response) -> bool:
    """A proxy's login page has the status 200 too."""
    is_dicom = "dicom" in response.headers.get("Content-Type", "") or response.content in (
        b"",
        b"[]",
    )
    return response.status_code in (HTTPStatus.OK, HTTPStatus.NO_CONTENT) and is_dicom


def _failure(response: httpx2.Response) -> TryLaterError:
    status = response.status_code
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return TryLaterError(NOT_ALLOWED.format(status))
    if httpx2.codes.is_redirect(status):
        return TryLaterError(REDIRECTED.format(status))
    if response.is_server_error or status == HTTPStatus.TOO_MANY_REQUESTS:
        return TryLaterError(FAULT.format(status), pause_seconds=_seconds_to_wait(response))
    return TryLaterError(NOT_DICOMWEB.format(status))
