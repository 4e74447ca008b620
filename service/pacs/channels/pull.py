"""Fetching studies from a DICOMweb server: QIDO-RS finds them, and WADO-RS brings each series."""

import io
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian
from requests.exceptions import ChunkedEncodingError
from sqlmodel import col, select

from candidscan.data.readers.dicom.origin import StudyKey
from candidscan.data.readers.dicom.values import calendar_date, text, whole_number
from candidscan.service.errors import ServerError, SiteError
from candidscan.service.pacs import rules
from candidscan.service.pacs.channels.negotiation import DECODED
from candidscan.service.pacs.channels.transfer import (
    LOG,
    MAX_OBJECT_BYTES,
    TOO_LARGE,
    Failure,
    Transfer,
)
from candidscan.service.pacs.channels.web_session import web_session
from candidscan.service.pacs.received_studies import series_hash
from candidscan.service.site_storage import SiteStorage
from candidscan.service.storage.keyed_hashes import plain
from candidscan.service.storage.queue_tables import Job, ReceivedSeries, ReceivedStudy
from candidscan.service.vocabulary import OPEN_JOB, Channel

PAGE = 100
TIMEOUT_SECONDS = 60
BETWEEN_IMAGES = timedelta(seconds=TIMEOUT_SECONDS)
"""The quiet period while a study is being fetched. Once it is whole, it need not wait."""
AS_STORED = "*"
DECLINED_SYNTAX = (400, 406, 415)
WHOLE_SERIES_REASONS = (rules.OWN_RESULT, rules.NOT_MRI, rules.NOT_HEAD, rules.PHANTOM)
"""One image with such a reason speaks for its series, whose others are not fetched."""
NO_PAGING = "The server ignores the offset of a search. Ask for fewer days at a time."


class PullError(SiteError):
    """The server failed. The message never holds a URL, which would name a study."""

    def __init__(self, words: str, status: int | None = None) -> None:
        super().__init__(words)
        self.status = status


@dataclass(frozen=True)
class Search:
    first: date | None = None
    last: date | None = None
    accession: str = ""

    @property
    def filters(self) -> dict[str, str]:
        """The query. It leaves out the modality, which Orthanc 1.10 applies after the limit."""
        days = "-".join(f"{day:%Y%m%d}" if day else "" for day in (self.first, self.last))
        asked = {"StudyDate": days if days != "-" else "", "AccessionNumber": self.accession}
        return {key: each for key, each in asked.items() if each}

    def matches(self, study: Dataset) -> bool:
        """Whether a study fits. A server that ignores a filter would hand over its archive."""
        day = calendar_date(study, "StudyDate")
        is_in_range = day is not None and (self.first or day) <= day <= (self.last or day)
        is_named = plain(self.accession) in ("", plain(text(study, "AccessionNumber")))
        has_mri = "MR" in (text(study, "ModalitiesInStudy").upper() or "MR")
        return has_mri and is_named and (is_in_range or not (self.first or self.last))


@dataclass
class Pulled:
    """Counts of studies."""

    found: int = 0
    unchanged: int = 0
    problems: list[str] = field(default_factory=list)
    """One for each study that did not come whole."""
    study_ids: set[str] = field(default_factory=set)

    @property
    def counts(self) -> dict[str, int]:
        failed = len(self.problems)
        fetched = self.found - self.unchanged - failed
        return {
            "found": self.found,
            "fetched": fetched,
            "unchanged": self.unchanged,
            "failed": failed,
        }


def dicomweb_client(
    url: str, *, token: str = "", user: str = "", password: str = "", ca_file: Path | None = None
) -> DICOMwebClient:
    """Make a client that follows no redirect and uses no proxy. Raises ValueError for a bad URL."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("give the server's DICOMweb root, such as https://pacs/dicom-web")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("it must hold no user, password or query")
    session = web_session()
    session.verify = str(ca_file) if ca_file else True
    if token:
        session.headers["Authorization"] = f"Bearer {token}"
    elif user:
        session.auth = requests.auth.HTTPBasicAuth(user.encode(), password.encode())
    root = parts.geturl().rstrip("/")
    client = DICOMwebClient(root, session, permissive_uid=True, timeout=TIMEOUT_SECONDS)
    client.set_http_retry_params(retry=False)
    return client


class Puller:
    def __init__(self, storage: SiteStorage, client: DICOMwebClient) -> None:
        self._storage, self._client = storage, client
        self._fetched: dict[str, int | None] = {}
        """Image counts by series, also of those that are skipped or still wait for a worker."""

    def pull(self, search: Search, is_stopped: Callable[[], bool] = lambda: False) -> Pulled:
        """Fetch what is new of the matching studies into the inbox.

        Raises PullError if the search fails, and ServerError if the site cannot store.
        """
        pulled = Pulled()
        ask = partial(
            self._client.search_for_studies,
            search_filters=search.filters,
            fields=["PatientBirthDate", "ModalitiesInStudy"],
        )
        for study in filter(search.matches, _all(ask, "StudyInstanceUID")):
            if is_stopped():
                break
            pulled.found += 1
            transfer, is_whole = (
                Transfer(self._storage.inbox, Channel.WADO, BETWEEN_IMAGES),
                False,
            )
            try:
                pulled.unchanged += not self._fetch_study(study, transfer)
                is_whole = True
            except PullError as error:
                LOG.warning("study not fetched", extra={"cause": str(error)})
                pulled.problems.append(str(error))
            finally:
                if is_whole:
                    pulled.study_ids |= transfer.open_studies
                    transfer.rest(timedelta(0))
                transfer.end(in_good_order=is_whole)
            if is_whole and transfer.failed:
                pulled.problems.append("Some of its files could not be read.")
        return pulled

    def waiting(self, pulled: Pulled) -> int:
        """Count the studies that a worker still has to do, but for those that wait to retry."""
        query = select(Job.study_id).where(col(Job.state).in_(OPEN_JOB), Job.problem == "")
        with self._storage.database.session() as session:
            return len(pulled.study_ids.intersection(session.exec(query)))

    def _fetch_study(self, study: Dataset, transfer: Transfer) -> bool:
        """Fetch a study's new series. Return False if it has none."""
        study_uid, analysed, is_new = text(study, "StudyInstanceUID"), self._analysed(study), False
        ask = partial(self._client.search_for_series, study_uid)
        for series in _all(ask, "SeriesInstanceUID"):
            own = series_hash(self._storage.hashes, series)
            key = self._storage.hashes.of("fetched", study_uid, own)
            count = whole_number(series, "NumberOfSeriesRelatedInstances")
            is_known = count and count in (analysed[own], self._fetched.get(key))
            if not is_known and text(series, "Modality").upper() in ("MR", ""):
                self._fetch_series(study_uid, text(series, "SeriesInstanceUID"), transfer)
                self._fetched[key], is_new = count, True
        return is_new

    def _analysed(self, study: Dataset) -> Counter[str]:
        """Count the images of a study that were analysed, by series hash."""
        key, counts = StudyKey.of(study), Counter[str]()
        own = ReceivedStudy.study_hash == self._storage.hashes.of(
            "study", key.study_uid, *key.patient
        )
        with self._storage.database.session() as session:
            for part in session.exec(select(ReceivedSeries).join(ReceivedStudy).where(own)):
                counts[part.series_hash] += len(part.image_hashes)
        return counts

    def _fetch_series(self, study_uid: str, series_uid: str, transfer: Transfer) -> None:
        """Fetch a series as it is stored, or else converted by the server."""
        try:
            if self._fetch_as(AS_STORED, study_uid, series_uid, transfer):
                return
        except PullError as error:
            if error.status not in DECLINED_SYNTAX:
                raise
        self._fetch_as(ExplicitVRLittleEndian, study_uid, series_uid, transfer)

    def _fetch_as(self, syntax: str, study_uid: str, series_uid: str, transfer: Transfer) -> bool:
        """Fetch a series in one syntax. Return False if that cannot be decoded here."""
        for content, sent_as in self._files(syntax, study_uid, series_uid):
            if syntax == AS_STORED and sent_as not in DECODED:
                return False
            is_too_large = len(content) > MAX_OBJECT_BYTES
            outcome = transfer.refuse(TOO_LARGE) if is_too_large else transfer.take(content)
            if isinstance(outcome, Failure):
                if outcome.is_ours:
                    raise ServerError(f"The pull was broken off, since {outcome.cause}.")
            elif outcome.skipped in WHOLE_SERIES_REASONS:
                break
        return True

    def _files(self, syntax: str, study_uid: str, series_uid: str) -> Iterator[tuple[bytes, str]]:
        """Yield each file with its syntax. The client parses them, so they are written back."""
        with _faults_named():
            media = (("application/dicom", syntax),)
            for dataset in self._client.iter_series(study_uid, series_uid, media):
                content = io.BytesIO()
                dataset.save_as(content)
                yield content.getvalue(), dataset.file_meta.TransferSyntaxUID


def _all(ask: Callable[..., list[dict[str, Any]]], uid_keyword: str) -> list[Dataset]:
    """Read every page of a search. A server may give a short page, and still have more."""
    found: dict[str, Dataset] = {}
    offset = 0
    while True:
        with _faults_named():
            page = [Dataset.from_json(each) for each in ask(limit=PAGE, offset=offset)]
        known, offset = len(found), offset + len(page)
        found |= {text(each, uid_keyword): each for each in page}
        if len(found) == known:
            if len(page) == PAGE:
                raise PullError(NO_PAGING)
            return list(found.values())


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
    except Exception as error:  # a damaged answer can raise nearly anything in pydicom
        raise PullError("The server's answer is not valid DICOMweb.") from error
