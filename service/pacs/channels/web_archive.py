"""Asking a DICOMweb server: every page of a QIDO-RS search, and WADO-RS files as they were sent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset
from requests.exceptions import ChunkedEncodingError

from candidscan.data.readers.dicom.values import text
from candidscan.service.errors import SiteError

PAGE = 100
DICOM_PARTS = 'multipart/related; type="application/dicom"'
STUDY_FIELDS = ["PatientBirthDate", "ModalitiesInStudy", "NumberOfStudyRelatedSeries"]


class PullError(SiteError):
    """The server failed. The message never holds a URL, which would name a study."""

    def __init__(self, words: str, status: int | None = None) -> None:
        super().__init__(words)
        self.status = status


@dataclass(frozen=True, repr=False)
class Matches:
    rows: list[Dataset]
    may_be_cut: bool
    """The server ignores offsets, and may have held matches back."""


@dataclass(frozen=True, repr=False)
class Retrieved:
    files: Iterator[bytes]
    is_partial: bool
    """The server says that it left something out (status 206, PS3.18 10.4.3.1)."""


class WebArchive(DICOMwebClient):
    """Its own methods, and the files that they give, raise PullError."""

    _longest_page = 1

    def studies(self, filters: dict[str, str]) -> Matches:
        ask = partial(self.search_for_studies, search_filters=filters, fields=STUDY_FIELDS)
        return self._every_page(ask, "StudyInstanceUID")

    def series(self, study_uid: str) -> Matches:
        return self._every_page(partial(self.search_for_series, study_uid), "SeriesInstanceUID")

    def instance_uids(self, study_uid: str, series_uid: str) -> list[str]:
        """Return those that the server lists, or none if it does not answer such a search."""
        ask = partial(self.search_for_instances, study_uid, series_uid)
        with suppress(PullError):
            rows = self._every_page(ask, "SOPInstanceUID").rows
            return [text(row, "SOPInstanceUID") for row in rows]
        return []

    def retrieve(self, syntax: str, *uids: str) -> Retrieved:
        """Ask for a series or an instance, by its UIDs from the study's down.

        The library's own retrieval hides the status, cannot ask for implicit VR, and parses each
        file, so that one odd file would end the series.
        """
        levels = zip(("studies", "series", "instances"), uids, strict=False)
        url = self.base_url + "".join(f"/{level}/{quote(uid, safe='')}" for level, uid in levels)
        accept = {"Accept": f"{DICOM_PARTS}; transfer-syntax={syntax}"}
        with _faults_named():
            response = self._http_get(url, headers=accept, stream=True)
        return Retrieved(self._files(response), response.status_code == HTTPStatus.PARTIAL_CONTENT)

    def _files(self, response: requests.Response) -> Iterator[bytes]:
        with _faults_named(), response:
            kind = response.headers.get("Content-Type", "")
            if kind.startswith("application/dicom"):
                yield response.content
            elif response.status_code != HTTPStatus.NO_CONTENT:
                yield from map(bytes, self._decode_multipart_message(response, stream=True))

    def _every_page(self, ask: Callable[..., list[dict[str, Any]]], uid_keyword: str) -> Matches:
        """A server may give a short page and still have more, so only an empty one is the end.

        One that repeats itself instead has given all only if it has given a longer page before.
        """
        found: dict[str, Dataset] = {}
        offset = 0
        while True:
            with _faults_named():
                page = [_row(each) for each in ask(limit=PAGE, offset=offset)]
            known, offset = len(found), offset + len(page)
            found |= {uid: row for row in page if (uid := text(row, uid_keyword))}
            if len(found) == known:
                may_be_cut = len(page) > 1 and len(page) >= self._longest_page
                self._longest_page = max(self._longest_page, len(page))
                return Matches(list(found.values()), may_be_cut)


def _row(fields: dict[str, Any]) -> Dataset:
    """Read one match. A value that is empty, or not valid for its VR, counts as not stated."""
    row = Dataset()
    for tag, element in fields.items():
        with suppress(ValueError, TypeError, KeyError, AttributeError, OverflowError):
            values = [each for each in element.get("Value") or [] if each not in (None, "")]
            if values:
                row.update(Dataset.from_json({tag: element | {"Value": values}}))
    return row


@contextmanager
def _faults_named() -> Iterator[None]:
    try:
        yield
    except requests.HTTPError as error:
        status = None if error.response is None else error.response.status_code
        advice = " Check the token, or the user and password." if status in (401, 403) else ""
        raise PullError(f"The server answered with status {status}.{advice}", status) from error
    except requests.TooManyRedirects as error:
        raise PullError("The server redirects. Give the address that it redirects to.") from error
    except requests.exceptions.SSLError as error:
        raise PullError("TLS failed. Is the server's certificate signed by a known CA?") from error
    except (requests.ConnectionError, requests.Timeout, ChunkedEncodingError) as error:
        raise PullError("The server cannot be reached, or broke off its answer.") from error
    except MemoryError:
        raise
    except Exception as error:  # a damaged answer can raise nearly anything in pydicom
        raise PullError("The server's answer is not valid DICOMweb.") from error
