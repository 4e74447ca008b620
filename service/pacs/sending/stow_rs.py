"""Sending by STOW-RS (PS3.18 10.5), one object in each request.

dicomweb-client hides the status, and gives the same empty answer for a login page as for success.
"""

import secrets
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus

import httpx2
from pydicom import Dataset

from candidscan.inference.exports.dicom import encoded
from candidscan.service.jobs.jobs import TryLaterError
from candidscan.service.pacs.sending.destination import DUPLICATE, Destination, RefusedError, Store
from candidscan.service.pacs.sending.settings import SendSettings

NO_SUCH_STUDY = "2.25.0"
OF_ONE_OBJECT = (400, 409, 413, 415)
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
        raise _failure(response.status_code)
    return []


@contextmanager
def _client(to: Destination, settings: SendSettings) -> Iterator[httpx2.Client]:
    headers = {"Accept": "application/dicom+json"}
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
    response = client.post("studies", content=body, headers={"Content-Type": media_type})
    answer, status = _answer(response), response.status_code
    for failed in answer.get("FailedSOPSequence") or ():
        reason = failed.get("FailureReason")
        if reason == DUPLICATE:
            return
        raise RefusedError.of(reason) if isinstance(reason, int) else RefusedError(f"HTTP {status}")
    stored = (
        each.get("ReferencedSOPInstanceUID") for each in answer.get("ReferencedSOPSequence") or ()
    )
    if _is_plain_success(response) or (response.is_success and dataset.SOPInstanceUID in stored):
        return
    raise RefusedError(f"HTTP {status}") if status in OF_ONE_OBJECT else _failure(status)


def _answer(response: httpx2.Response) -> Dataset:
    """Read a response's body, which is empty unless it is DICOM JSON."""
    try:
        return Dataset.from_json(response.text)
    except (ValueError, TypeError, KeyError, AttributeError):
        return Dataset()


def _is_plain_success(response: httpx2.Response) -> bool:
    """A proxy's login page has the status 200 too."""
    is_dicom = "dicom" in response.headers.get("Content-Type", "") or response.content in (
        b"",
        b"[]",
    )
    return response.status_code in (HTTPStatus.OK, HTTPStatus.NO_CONTENT) and is_dicom


def _failure(status: int) -> TryLaterError:
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return TryLaterError(NOT_ALLOWED.format(status))
    if httpx2.codes.is_redirect(status):
        return TryLaterError(REDIRECTED.format(status))
    is_fault = httpx2.codes.is_server_error(status) or status == HTTPStatus.TOO_MANY_REQUESTS
    return TryLaterError((FAULT if is_fault else NOT_DICOMWEB).format(status))
