"""Fetching studies from a DICOMweb server: QIDO-RS finds them, and WADO-RS brings each series."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit

import requests
from pydicom import Dataset
from sqlmodel import col, select

from candidscan.data.readers.dicom.values import calendar_date, text, whole_number
from candidscan.service.pacs.channels.study_fetch import TIMEOUT_SECONDS, StudyFetch
from candidscan.service.pacs.channels.transfer import LOG
from candidscan.service.pacs.channels.web_archive import PullError, WebArchive
from candidscan.service.pacs.channels.web_session import web_session
from candidscan.service.pacs.received_studies import series_hash, study_hashes
from candidscan.service.products.statements import Kind
from candidscan.service.site_storage import SiteStorage
from candidscan.service.storage.keyed_hashes import plain
from candidscan.service.storage.queue_tables import Job, ReceivedSeries, ReceivedStudy
from candidscan.service.vocabulary import OPEN_JOB

NO_PAGING = (
    "The server ignores the offset of a search, so its list of studies may be cut short. Ask for "
    "fewer days at a time, or by accession number."
)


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
    may_be_cut: bool = False
    """Whether the server may hold more matching studies than it listed."""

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
) -> WebArchive:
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
    client = WebArchive(root, session, permissive_uid=True, timeout=TIMEOUT_SECONDS)
    client.set_http_retry_params(retry=False)
    return client


class Puller:
    def __init__(self, storage: SiteStorage, archive: WebArchive) -> None:
        self._storage, self._archive = storage, archive
        self._fetched: dict[str, int] = {}
        """Image counts by series, also of those that are skipped or still wait for a worker."""

    def pull(self, search: Search, is_stopped: Callable[[], bool] = lambda: False) -> Pulled:
        """Fetch what is new of the matching studies into the inbox.

        Raises PullError if the search fails, and ServerError if the site cannot store.
        """
        matches = self._archive.studies(search.filters)
        pulled = Pulled(may_be_cut=matches.may_be_cut)
        if matches.may_be_cut:
            LOG.warning("search not complete", extra={"cause": NO_PAGING})
        for study in filter(search.matches, matches.rows):
            if is_stopped():
                break
            pulled.found += 1
            fetch = StudyFetch(self._storage, self._archive, text(study, "StudyInstanceUID"))
            has_ended = False
            try:
                is_new = self._fetch_study(study, fetch)
                pulled.unchanged += not (is_new or fetch.problems)
                has_ended = True
            except PullError as error:
                fetch.problems.append(str(error))
            finally:
                study_ids = fetch.end(in_good_order=has_ended)
            pulled.study_ids |= study_ids if has_ended else set()
            if fetch.problems:
                pulled.problems.append(" ".join(dict.fromkeys(fetch.problems)))
                LOG.warning("study not fetched", extra={"cause": pulled.problems[-1]})
        return pulled

    def waiting(self, pulled: Pulled) -> int:
        """Count the studies that a worker still has to do, but for those that wait to retry."""
        query = select(Job.study_id).where(col(Job.state).in_(OPEN_JOB), Job.problem == "")
        with self._storage.database.session() as session:
            return len(pulled.study_ids.intersection(session.exec(query)))

    def _fetch_study(self, study: Dataset, fetch: StudyFetch) -> bool:
        """Fetch a study's new series. Return False if it has none."""
        listed, analysed = self._archive.series(fetch.study_uid), self._analysed(study)
        stated = whole_number(study, "NumberOfStudyRelatedSeries")
        fetch.note_listing(is_whole=len(listed.rows) >= stated if stated else not listed.may_be_cut)
        taken = self._storage.inbox.product_objects.counts(study)
        wanted, answers = {}, {}
        for series in listed.rows:
            modality = text(series, "Modality").upper()
            is_answer = taken is not None and modality in list(Kind)
            if modality not in ("MR", "") and not is_answer:
                continue
            uid = text(series, "SeriesInstanceUID")
            count = whole_number(series, "NumberOfSeriesRelatedInstances") or 0
            count = count or len(self._archive.instance_uids(fetch.study_uid, uid))
            own = series_hash(self._storage.hashes, uid)
            key = self._storage.hashes.of("fetched", fetch.study_uid, own)
            known = taken if taken is not None and is_answer else analysed
            if count and count in (known[own], self._fetched.get(key)):
                continue
            if is_answer:
                answers[key] = uid, count
            else:
                wanted[key] = uid, count
                fetch.expect(uid, count)
        for key, (uid, count) in wanted.items():
            if fetch.fetch_series(uid, count):
                self._fetched[key] = count
        has_answer = False
        for key, (uid, count) in answers.items():
            if (is_a_products := fetch.fetch_answers(uid)) is not None:
                self._fetched[key] = count
                has_answer |= is_a_products
        return bool(wanted) or has_answer

    def _analysed(self, study: Dataset) -> Counter[str]:
        """Count the images of a study that were analysed, by series hash."""
        own = col(ReceivedStudy.study_hash).in_(study_hashes(self._storage.hashes, study))
        counts = Counter[str]()
        with self._storage.database.session() as session:
            for part in session.exec(select(ReceivedSeries).join(ReceivedStudy).where(own)):
                counts[part.series_hash] += len(part.image_hashes)
        return counts
