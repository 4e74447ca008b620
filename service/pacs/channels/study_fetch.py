"""Bringing one study's series from a DICOMweb server to the inbox, and noting what did not come."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from http import HTTPStatus

from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.dicom import header
from candidscan.data.readers.files import InputFile
from candidscan.service.errors import ServerError
from candidscan.service.jobs.inbox import Taken
from candidscan.service.pacs import rules
from candidscan.service.pacs.channels.negotiation import DECODED
from candidscan.service.pacs.channels.transfer import MAX_OBJECT_BYTES, TOO_LARGE, Failure, Transfer
from candidscan.service.pacs.channels.web_archive import PullError, WebArchive
from candidscan.service.pacs.received_studies import note_awaited, series_hash
from candidscan.service.site_storage import SiteStorage
from candidscan.service.vocabulary import Channel

TIMEOUT_SECONDS = 60
BETWEEN_IMAGES = timedelta(seconds=TIMEOUT_SECONDS)
"""The quiet period while a study is being fetched. Once it has been, it need not wait."""
AS_STORED = "*"
SYNTAXES = (AS_STORED, ExplicitVRLittleEndian, ImplicitVRLittleEndian)
"""PS3.18 8.7.3 rules the last out, but some servers hold it and convert nothing."""
DECLINED_SYNTAX = (400, 406, 415, 500, 501)
WHOLE_SERIES_REASONS = (rules.OWN_RESULT, rules.NOT_MRI, rules.PHANTOM)
"""One image with such a reason speaks for its series, whose others are not fetched."""
UNLISTED = "unlisted"
"""Stands among the awaited series for those that the server may not have listed."""

LIST_CUT = "The server's list of its series may be cut short."
NOT_FETCHED = "A series was not fetched. {}"
SHORT = "The server handed over only {} of a series' images."
PARTIAL_ANSWER = "The server handed over only part of a product's series."
UNREAD = "Some of its files could not be read."


@dataclass(repr=False)
class _Arrived:
    """What has come of one series in one syntax."""

    digests: set[bytes] = field(default_factory=set)
    """Of the files, since several can share a UID."""
    instance_uids: set[str] = field(default_factory=set)
    is_skipped: bool = False


class StudyFetch:
    """`problems` holds a sentence for each way in which the study did not come whole."""

    def __init__(self, storage: SiteStorage, archive: WebArchive, study_uid: str) -> None:
        self._storage, self._archive, self.study_uid = storage, archive, study_uid
        self._transfer = Transfer(storage.inbox, Channel.WADO, BETWEEN_IMAGES)
        self._awaited: dict[str, int] = {}
        self._noted: set[str] = set()
        self.problems: list[str] = []

    def note_listing(self, *, is_whole: bool) -> None:
        self._awaited[UNLISTED] = int(not is_whole)
        self.problems += [] if is_whole else [LIST_CUT]

    def expect(self, series_uid: str, count: int) -> None:
        """Count a series as lacking until it has come, so that a crash leaves no plain answer."""
        self._awaited[series_hash(self._storage.hashes, series_uid)] = max(count, 1)

    def fetch_series(self, series_uid: str, count: int) -> bool:
        """Fetch a series of `count` images, or 0 if unknown. Return whether it came whole.

        Raises PullError if the other series would fail too, and ServerError if the site cannot
        store.
        """
        own = series_hash(self._storage.hashes, series_uid)
        for syntax in SYNTAXES:
            arrived = _Arrived()
            try:
                least = self._fetch_as(syntax, series_uid, count, arrived)
            except PullError as error:
                self._awaited[own] = max(count, len(arrived.digests) + 1)
                if error.status in (None, HTTPStatus.UNAUTHORIZED):
                    raise
                if error.status in DECLINED_SYNTAX and syntax != SYNTAXES[-1]:
                    continue
                self.problems.append(NOT_FETCHED.format(error))
                return False
            is_whole = arrived.is_skipped or len(arrived.digests) >= least
            self._awaited[own] = 0 if is_whole else least
            self.problems += [] if is_whole else [SHORT.format(len(arrived.digests))]
            return is_whole
        raise AssertionError

    def fetch_answers(self, series_uid: str) -> bool | None:
        """Fetch a series of SEGs, SRs or RTSTRUCTs, and return whether it is a product's.

        Another maker's is dropped unread. None is a failure, which leaves the images complete.
        """
        for syntax in SYNTAXES:
            try:
                retrieved = self._archive.retrieve(syntax, self.study_uid, series_uid)
                for content in retrieved.files:
                    if not self._storage.inbox.product_objects.is_wanted(content):
                        return False
                    self._hand_in(content)
            except PullError as error:
                if error.status in (None, HTTPStatus.UNAUTHORIZED):
                    raise
                if error.status in DECLINED_SYNTAX and syntax != SYNTAXES[-1]:
                    continue
                self.problems.append(NOT_FETCHED.format(error))
                return None
            self.problems += [PARTIAL_ANSWER] if retrieved.is_partial else []
            return None if retrieved.is_partial else True
        raise AssertionError

    def end(self, *, in_good_order: bool) -> set[str]:
        """Note what is lacking, and return the study's IDs. In good order, its job is now due."""
        transfer, study_ids = self._transfer, set(self._transfer.open_studies)
        self.problems += [UNREAD] if transfer.failed else []
        try:
            self._note(study_ids)
            if in_good_order:
                transfer.rest(timedelta(0))
        finally:
            transfer.end(in_good_order=in_good_order)
        return study_ids

    def _fetch_as(self, syntax: str, series_uid: str, count: int, arrived: _Arrived) -> int:
        """Fetch a series, and then one by one what was left out. Return its least image count."""
        is_partial = self._take(syntax, arrived, series_uid)
        least = count or len(arrived.digests) + is_partial or 1
        if not arrived.is_skipped and (is_partial or len(arrived.digests) < least):
            listed = self._archive.instance_uids(self.study_uid, series_uid)
            least = max(least, len(listed))
            for instance_uid in (uid for uid in listed if uid not in arrived.instance_uids):
                try:
                    self._take(syntax, arrived, series_uid, instance_uid)
                except PullError as error:
                    if error.status is None:
                        raise
        if is_partial and syntax == AS_STORED and not arrived.digests:
            raise _declined()
        return least

    def _take(self, syntax: str, arrived: _Arrived, *uids: str) -> bool:
        """Hand in what one request brings. Return whether the server says that it is partial."""
        retrieved = self._archive.retrieve(syntax, self.study_uid, *uids)
        for content in retrieved.files:
            if syntax == AS_STORED and not _can_decode(content):
                raise _declined()
            if (outcome := self._hand_in(content)) is None:
                continue
            self._note(self._transfer.open_studies - self._noted)
            arrived.digests.add(hashlib.sha256(content).digest())
            arrived.instance_uids.add(outcome.instance_uid)
            if outcome.skipped in WHOLE_SERIES_REASONS:
                arrived.is_skipped = True
                break
        return retrieved.is_partial

    def _hand_in(self, content: bytes) -> Taken | None:
        is_too_large = len(content) > MAX_OBJECT_BYTES
        outcome = self._transfer.refuse(TOO_LARGE) if is_too_large else self._transfer.take(content)
        if not isinstance(outcome, Failure):
            return outcome
        if outcome.is_ours:
            raise ServerError(f"The pull was broken off, since {outcome.cause}.")
        return None

    def _note(self, study_ids: set[str]) -> None:
        self._noted |= study_ids
        for study_id in study_ids:
            note_awaited(self._storage.database, study_id, self._awaited)


def _declined() -> PullError:
    return PullError("It cannot be had as it is stored.", HTTPStatus.NOT_ACCEPTABLE)


def _can_decode(content: bytes) -> bool:
    """A file that cannot be read at all is left for the inbox to refuse."""
    with suppress(UnreadableError), header.damage_named(""):
        dataset = header.read_dataset(InputFile.from_bytes("", content), pixels=False)
        return dataset.file_meta.TransferSyntaxUID in DECODED
    return True
